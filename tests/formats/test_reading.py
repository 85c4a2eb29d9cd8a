import json
import threading

import pytest

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats import text
from ccrawl_dask.formats.read import read_locations
from ccrawl_dask.formats.reading import Reading, reading_inputs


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
        from ccrawl_dask.formats.sources import LocalFile

        if blind:
            LocalFile.seeing, LocalFile.is_here = LocalFile.is_here, lambda file: False
        else:
            LocalFile.is_here = LocalFile.seeing

    client.run(set_blind, True)
    yield client
    client.run(set_blind, False)


@pytest.mark.parametrize("cluster", ["client", "distant_client"])
def test_rows_reach_the_workers_and_skipped_lines_the_client(cluster, locations, request, caplog):
    with reading_inputs() as inputs:
        frame = read_locations(locations)
        request.getfixturevalue(cluster)  # a frame may be older than its client
        for _ in range(2):  # as after a worker's death
            assert frame["offset"].compute().tolist() == [n for n in range(40) if n % 8]
        assert inputs.skipped_lines == 5
    warnings = [record.message for record in caplog.records if record.name == "ccrawl_dask"]
    assert warnings == [f"Skipped 5 lines that are not locations (first: {locations}, line 1)"]


def test_an_error_in_shipped_rows_names_its_line(locations, distant_client):
    locations.write_text(locations.read_text().replace(": 35,", ": -35,"))
    with pytest.raises(UsageError, match="line 36: offset '-35' is negative"):
        read_locations(locations).compute()


def test_a_worker_stops_waiting_for_rows_when_its_task_is_cancelled(locations, distant_client, monkeypatch):
    asked = threading.Event()

    async def never_answer(*arguments):
        asked.set()

    monkeypatch.setattr(Reading, "_answer", never_answer)
    future = distant_client.compute(read_locations(locations))
    assert asked.wait(60)
    future.cancel()
    for worker in distant_client.nthreads():
        assert distant_client.submit(len, worker, workers=[worker]).result(60) == len(worker)
