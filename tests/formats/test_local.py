import gc
import gzip
import json
import threading

import pytest

from ccrawl_dask.compute.tasks import some_client
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats import text
from ccrawl_dask.formats.read import read_locations, skipped_lines
from tests import commands


@pytest.fixture
def locations(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_LINES", 10)
    lines = [
        json.dumps({"filename": "a.gz", "offset": n, "length": 1}) if n % 8 else "note" for n in range(40)
    ]
    (tmp_path / "list").write_text("\n".join(lines) + "\n")
    return tmp_path / "list"


@pytest.fixture
def distant_client(client):
    """A client whose workers see none of its files."""

    def set_blind(blind):
        from ccrawl_dask.formats.sources import InputFile

        if blind:
            InputFile.seeing, InputFile.is_here = InputFile.is_here, lambda file: False
        else:
            InputFile.is_here = InputFile.seeing

    client.run(set_blind, True)
    yield client
    client.run(set_blind, False)


@pytest.mark.parametrize("is_older", [False, True], ids=["client first", "frame first"])
@pytest.mark.parametrize("cluster", ["client", "distant_client"])
def test_rows_reach_the_workers_and_skipped_lines_the_client(cluster, is_older, locations, request, caplog):
    frame = read_locations(locations) if is_older else None
    request.getfixturevalue(cluster)
    frame = frame if is_older else read_locations(locations)
    for _ in range(2):  # as after a worker's death
        assert frame["offset"].compute().tolist() == [n for n in range(40) if n % 8]
    assert skipped_lines(frame).lines == 5
    warnings = [record.message for record in caplog.records if record.name == "ccrawl_dask"]
    assert warnings == [f"Skipped 5 lines that are not locations (first: {locations}, line 1)"]


def test_an_error_in_shipped_rows_names_its_line(locations, distant_client):
    locations.write_text(locations.read_text().replace(": 35,", ": -35,"))
    with pytest.raises(UsageError, match="line 36: offset '-35' is negative"):
        read_locations(locations).compute()


def test_a_worker_stops_waiting_for_rows_when_its_task_is_cancelled(locations, distant_client, monkeypatch):
    asked, cancelled = threading.Event(), threading.Event()

    def answer_too_late(*arguments):
        asked.set()
        cancelled.wait(120)

    frame = read_locations(locations)
    monkeypatch.setattr(text.TextBlock, "read", answer_too_late)
    future = distant_client.compute(frame)
    assert asked.wait(60)
    future.cancel()
    for worker in distant_client.nthreads():
        assert distant_client.submit(len, worker, workers=[worker]).result(60) == len(worker)
    cancelled.set()


def test_a_graph_is_served_after_its_frame_is_gone(locations, distant_client):
    locations.write_bytes(gzip.compress(locations.read_bytes()))
    future = distant_client.compute(read_locations(locations)["offset"].count())
    gc.collect()
    assert future.result() == 35


def test_scratch_files_go_with_the_client_that_used_them(locations, tmp_path, monkeypatch):
    locations.write_bytes(gzip.compress(locations.read_bytes()))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with some_client():
        assert len(read_locations(locations)) == 35
        gc.collect()
        assert len(list(tmp_path.iterdir())) == 3  # with the cluster's own folder
    commands.wait_until(lambda: gc.collect() >= 0 and list(tmp_path.iterdir()) == [locations], seconds=30)


def test_scratch_files_go_with_the_frame(locations, tmp_path, monkeypatch):
    locations.write_bytes(gzip.compress(locations.read_bytes()))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    frame = read_locations(locations)
    assert len(frame.compute()) == 35
    assert len(list(tmp_path.iterdir())) == 2
    del frame
    gc.collect()
    assert list(tmp_path.iterdir()) == [locations]
