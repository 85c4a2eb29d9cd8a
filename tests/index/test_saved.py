import pandas as pd
import pytest

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.formats import text
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.routes import saved
from ccrawl_dask.index.search import open_route


@pytest.mark.parametrize(
    ("suffix", "files", "cores", "starts"),
    [("parquet", 12, 2, False), ("parquet", 12, 8, True), ("parquet", 65, 2, True), ("csv", 12, 2, True)],
)
def test_parquet_is_reduced_on_threads_while_one_process_can_hold_it(
    suffix, files, cores, starts, tmp_path, monkeypatch
):
    monkeypatch.setattr(saved, "CPU_COUNT", cores)
    monkeypatch.setattr(text, "BLOCK_LINES", 1)
    rows = pd.DataFrame({"url": ["https://a.test/"], "timestamp": "20240101000000"})
    for number in range(files):
        getattr(rows, f"to_{suffix}")(tmp_path / f"{number}.{suffix}", index=False)
    started = []
    selection = Selection.of(input=tmp_path, latest_only=True)
    open_route(selection, Archive(str(tmp_path)), start_cluster=lambda: started.append(True)).frame()
    assert bool(started) == starts
