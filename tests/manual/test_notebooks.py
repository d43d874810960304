"""Run each notebook, and hold the output that it shows to that. UPDATE_NOTEBOOKS=1 rewrites it."""

import base64
import io
import os
import re
import shutil

import nbformat
import numpy as np
import pytest
from matplotlib.image import imread
from nbclient import NotebookClient

from support import QUICK_SPARK, ROOT

pytestmark = pytest.mark.slow


def shown(cell):
    """Its text, and a mark for each picture. A cell tagged `measured` may have other figures."""
    parts = [
        "picture"
        if "image/png" in one.get("data", ())
        else one.get("text") or one.data["text/plain"]
        for one in cell.get("outputs", ())
    ]
    text = re.sub(r"(?<=\.\d\d)\d+|[\s\\-]", "", "".join(parts))  # last digits vary by processor
    if "measured" in cell.metadata.get("tags", ()):
        return re.sub(r"[\d.,]+([kMG]?B)?", "", text)
    return text


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("notebooks/*.ipynb")))
def test_the_notebook_gives_the_output_that_it_shows(name, tmp_path, monkeypatch):
    quick = " ".join(f"--conf '{key}={value}'" for key, value in QUICK_SPARK.items())
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{quick} pyspark-shell")
    for folder in ("notebooks", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    path = ROOT / "notebooks" / name
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True).execute(
        cwd=tmp_path / "notebooks"
    )
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:  # Spark's log names this machine
        cell.outputs = [one for one in cell.outputs if one.get("name") != "stderr"]
    stored = nbformat.read(path, as_version=4)
    if os.environ.get("UPDATE_NOTEBOOKS"):
        stored.cells = notebook.cells
        nbformat.write(stored, path)
    assert list(map(shown, stored.cells)) == list(map(shown, notebook.cells))
    data = [one.get("data", {}) for cell in code for one in cell.outputs]
    pictures = [one["image/png"] for one in data if "image/png" in one]
    assert pictures
    for picture in pictures:  # empty axes are only black and white
        pixels = imread(io.BytesIO(base64.b64decode(picture)))[..., :3]
        assert (np.ptp(pixels, axis=2) > 0.2).sum() > 300
