from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_notebook_runs_and_shows_explanations_graphs_and_plots(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "examples" / "backprop.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
    pages = [data["text/html"] for data in shown if "text/html" in data]
    assert "h = tn.tanh(w * x + b)" in pages[1] and "<iframe" in pages[2]
    assert "feature_maps" in pages[4] and "forget_gate_3" in pages[6]
    assert sum("image/png" in data for data in shown) == 4
