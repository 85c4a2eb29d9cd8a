import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def kernel():
    """One for all notebooks, because importing Dask takes longer than most of them do."""
    manager = AsyncKernelManager()
    yield manager
    if manager.has_kernel:
        run_sync(manager.shutdown_kernel)(now=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.slow_cases
def test_a_notebook_runs_offline_and_previews_an_article(path, kernel, tmp_path):
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"%reset_selective -f .\n%cd -q {tmp_path}"))
    runner = NotebookClient(notebook, kernel, timeout=200)
    try:
        runner.execute()
    finally:
        if runner.kc:
            runner.kc.stop_channels()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    article = (
        "stars.example/notes|portal.example/sky" if "subject" in path.stem else "en.news.example/science/"
    )
    assert any(re.search(article, page) and "<h1>" in page for page in pages)
    assert not any("Traceback" in output.get("text", "") for output in outputs)
    links = [link for cell in notebook.cells for link in re.findall(r"\]\(([\w./-]+)[#)]", cell.source)]
    assert [link for link in links if not (path.parent / link).exists()] == []
