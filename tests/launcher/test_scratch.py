"""Which scratch folders of other runs a new run removes."""

import os
from pathlib import Path

import pytest

from cofollow.launcher.scratch import own_scratch


@pytest.fixture(autouse=True)
def no_folders_from_the_environment(monkeypatch):
    monkeypatch.delenv("SPARK_LOCAL_DIRS", raising=False)


@pytest.mark.parametrize(
    ("files", "age", "removed"),
    [
        pytest.param(["lock", "shuffle"], "new", True, id="killed a moment ago"),
        pytest.param(["lock", "shuffle"], "old", True, id="killed long ago"),
        pytest.param(["lock"], "old", True, id="killed before Spark wrote"),
        pytest.param(["lock"], "new", False, id="about to take its lock"),
        pytest.param([], "new", False, id="about to make its lock"),
    ],
)
def test_a_folder_that_no_run_holds(tmp_path, files, age, removed):
    folder = tmp_path / "cofollow-scratch-other"
    folder.mkdir()
    for name in files:
        (folder / name).touch()
    modified = folder.stat().st_mtime + {"new": 3600, "old": -3600}[age]  # new on any slow machine
    os.utime(folder, (modified, modified))
    with own_scratch(str(tmp_path)):
        assert folder.exists() != removed


def test_a_live_run_keeps_its_files_until_it_ends(tmp_path):
    with own_scratch(str(tmp_path)) as first:
        Path(first, "shuffle").touch()
        with own_scratch(str(tmp_path)):
            assert Path(first, "shuffle").exists()
    assert list(tmp_path.iterdir()) == []
