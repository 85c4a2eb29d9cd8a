"""One run at a time in a folder on an object store."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import ccrawl_dask as cc
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.lock import locked
from tests.archives import numbered


def foreign_lease(age):
    return json.dumps({"machine": "elsewhere", "pid": 1, "renewed": time.time() - age}).encode()


@pytest.mark.parametrize("expired", [False, True], ids=["new folder", "expired lease"])
def test_of_runs_that_start_together_exactly_one_gets_the_folder(s3, expired):
    def start(folder, delay, everyone_has_tried):
        time.sleep(delay)
        try:
            with locked(folder):
                everyone_has_tried.wait()
                return 1
        except cc.UsageError:
            everyone_has_tried.wait()
            return 0

    with ThreadPoolExecutor(3) as threads:
        for number in range(8):
            folder, barrier = (
                Folder.at(f"s3://{s3.bucket}/{number}", s3.options),
                threading.Barrier(3, timeout=60),
            )
            if expired:
                s3.system.pipe_file(folder.path(".state/lock"), foreign_lease(1000))
            runs = [threads.submit(start, folder, run * number / 500, barrier) for run in range(3)]
            assert sum(run.result() for run in runs) == 1
            assert not s3.system.find(folder.root)


def test_a_run_that_has_lost_its_lease_stops_and_leaves_the_new_lease_alone(server, export, s3, client):
    locations, url, taken = numbered(server.root, 2, 4), f"s3://{s3.bucket}/out", foreign_lease(0)
    server.fault = lambda request: s3.system.pipe_file(f"{url}/.state/lock", taken) and None
    with pytest.raises(cc.IncompleteError, match="lost its lock"):
        export(locations, out=url, storage_options=s3.options)
    assert s3.system.cat_file(f"{url}/.state/lock") == taken
    assert not s3.system.find(f"{url}/data") and not s3.system.find(f"{url}/.state/fragments")
    server.reset()
    s3.system.pipe_file(f"{url}/.state/lock", foreign_lease(1000))
    assert export(locations, out=url, storage_options=s3.options).documents == 8


def test_a_claim_left_by_a_run_that_was_killed_while_taking_over_expires_too(s3, monkeypatch):
    folder = Folder.at(f"s3://{s3.bucket}/[out]", s3.options)
    s3.system.pipe_file(folder.path(".state/lock"), stale := foreign_lease(1000))
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "remove", lambda *names: None)
        with locked(folder):
            pass
    [claim] = [name for name in s3.system.find(folder.root) if "lock-" in name]
    s3.system.pipe_file(claim, foreign_lease(1000))
    s3.system.pipe_file(folder.path(".state/lock"), stale)
    with locked(folder) as held:
        held.write_text("a", "")
    assert s3.system.find(folder.root) == [folder.path("a")]
