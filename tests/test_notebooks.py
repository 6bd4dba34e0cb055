from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))

# What each notebook's text tells its reader, checked in its kernel after the last cell.
CLAIMS = {
    "1-first-analysis": "assert accuracy['gebv'] > 0.4 and gain > 0.3",
    "2-new-candidates": "assert accuracy > 0.4 and same_alone and sparse_accuracy < accuracy",
    "3-wheat": "assert ours.between(0.45, 0.6).all() and len(ours) == 5",
    "4-score-ensembles": "assert results['r in new samples'].min() > 0.3 and results['causal found'].min() >= 10",
    "5-cluster": "assert stored > sum(limits) and max(peaks) < min(limits) and accuracy > 0.4",
}


@pytest.fixture(params=NOTEBOOKS, ids=lambda path: path.stem)
def path(request):
    return request.param


def test_it_is_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)


def test_it_runs_and_shows_what_it_says(path, request, tmp_path, tmp_path_factory, monkeypatch):
    if "wheat" in path.stem:
        monkeypatch.setenv("ELPGV_SHARED", str(request.getfixturevalue("data").parent))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    # With no folders of kernels to look in, Jupyter starts this very Python.
    sockets = {"transport": "ipc", "ip": str(tmp_path_factory.mktemp("ipc") / "kernel")}
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **sockets)
    client = NotebookClient(notebook, kernel, timeout=900, resources={"metadata": {"path": str(tmp_path)}})
    client.execute(cleanup_kc=True)
