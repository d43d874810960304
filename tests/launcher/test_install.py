"""A wheel and a git URL each install a command that works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cofollow
from support import ROOT

pytestmark = pytest.mark.slow
UV = Path(sys.prefix, "bin", "uv")
README = (ROOT / "README.md").read_text()
README_JOB = README.split("./submit.sh ")[1].split("```")[0].replace("\\", "").split()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_into_a_clean_environment_runs_the_example(origin, tmp_path):
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("PY", "SPARK_HOME"))
    }

    def run(*words, cwd=tmp_path):
        subprocess.run(words, cwd=cwd, env=environment, check=True, timeout=500)

    copy = tmp_path / "checkout"
    for folder in ("app", "conf"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    if origin == "wheel":
        run(UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "A copy"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words, cwd=copy)
        package = f"git+{copy.as_uri()}"
    run(UV, "venv", "--quiet", "--python", sys.executable, "an env")
    locked = ("--constraint", "checkout/conf/locks/run.txt")
    install = (UV, "pip", "install", "--quiet", "--python", "an env/bin/python", *locked)
    install += (f"cofollow[spark] @ {package.as_uri() if origin == 'wheel' else package}",)
    try:
        run(*install, "--offline")  # online, some indexes make uv build PySpark again
    except subprocess.CalledProcessError:
        run(*install)
    shutil.rmtree(copy)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    no_archive = ("--driver-java-options", "-XX:TieredStopAtLevel=1")
    run(tmp_path / "an env" / "bin" / "cofollow", *no_archive, *README_JOB)
    facts = json.loads((tmp_path / "out" / "similar" / "run.json").read_text())
    assert f"Wrote {facts['rows']} rows" in README
    key = "spark.shuffle.sort.bypassMergeThreshold"
    assert facts["settings"][key] == cofollow.spark_defaults()[key]
