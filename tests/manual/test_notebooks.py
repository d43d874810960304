import base64
import io
import shutil

import nbformat
import numpy as np
import pytest
from matplotlib.image import imread
from nbclient import NotebookClient

from support import QUICK_SPARK, ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("notebooks/*.ipynb")))
def test_the_notebook_runs_and_draws_a_picture(name, tmp_path, monkeypatch):
    quick = " ".join(f"--conf '{key}={value}'" for key, value in QUICK_SPARK.items())
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", f"{quick} pyspark-shell")
    for folder in ("notebooks", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    notebook = nbformat.read(tmp_path / "notebooks" / name, as_version=4)
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path / "notebooks")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output for output in outputs if output.output_type == "error"]
    pictures = [
        output.data["image/png"] for output in outputs if "image/png" in output.get("data", ())
    ]
    assert pictures
    for picture in pictures:  # empty axes are only black and white
        pixels = imread(io.BytesIO(base64.b64decode(picture)))[..., :3]
        assert (np.ptp(pixels, axis=2) > 0.2).sum() > 300
