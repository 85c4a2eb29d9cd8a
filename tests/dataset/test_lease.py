"""One run at a time in a folder on an object store."""

import contextlib
import dataclasses
import json
import subprocess
import sys
import time
from functools import partial

import pytest
from botocore.exceptions import ClientError
from s3fs.errors import translate_boto_error

import ccrawl_dask as cc
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.runner.lock import locked
from tests.archives import numbered


def foreign_lease(age):
    return json.dumps({"machine": "elsewhere", "pid": 1, "renewed": time.time() - age}).encode()


class Interrupted:
    """A file system on which another run starts just before the call with this number."""

    def __init__(self, system, number, other_run):
        self.system, self.left, self.other_run = system, number, other_run

    def __getattr__(self, name):
        if callable(found := getattr(self.system, name)):
            self.left -= 1
            if self.left == -1:
                self.other_run()
        return found


@pytest.mark.parametrize("store", ["s3", "minio"])
@pytest.mark.parametrize("expired", [False, True], ids=["new folder", "expired lease"])
@pytest.mark.slow_cases
def test_of_two_runs_exactly_one_gets_the_folder_however_their_calls_interleave(store, expired, request):
    s3 = request.getfixturevalue(store)

    def start(stack, holders, folder):
        with contextlib.suppress(cc.UsageError):
            holders.append(stack.enter_context(locked(folder)))

    for number in range(10):
        folder, holders = Folder.at(f"s3://{s3.bucket}/{number}", s3.options), []
        if expired:
            s3.system.pipe_file(folder.path(".state/lock"), foreign_lease(1000))
        with contextlib.ExitStack() as stack:
            system = Interrupted(folder.system, number, partial(start, stack, holders, folder))
            start(stack, holders, dataclasses.replace(folder, system=system))
            system.left = -2
            assert len(holders) == 1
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


HOLD_THE_LOCK = """
import json, sys
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.runner.lock import locked

with locked(Folder.at(sys.argv[1], json.loads(sys.argv[2]))):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_on_minio_a_live_run_keeps_the_folder_and_a_killed_one_does_not(minio, server, export, client):
    locations, url = numbered(server.root, 1, 4), f"s3://{minio.bucket}/out"
    command = [sys.executable, "-c", HOLD_THE_LOCK, url, json.dumps(minio.options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with (
            pytest.raises(cc.UsageError, match="in use by another run"),
            locked(Folder.at(url, minio.options)),
        ):
            pass
        holder.kill()
    assert export(locations, out=url, storage_options=minio.options).documents == 4


@pytest.mark.parametrize("was_written", [False, True])
def test_a_409_from_aws_is_no_reason_to_give_up_a_free_folder(s3, monkeypatch, was_written):
    folder = Folder.at(f"s3://{s3.bucket}/out", s3.options)
    reply = {"Error": {"Code": "ConditionalRequestConflict"}, "ResponseMetadata": {"HTTPStatusCode": 409}}
    write = folder.system.pipe_file

    def conflict_once(*arguments, **options):
        monkeypatch.undo()
        if was_written:  # by an attempt whose reply was lost
            write(*arguments, **options)
        raise translate_boto_error(ClientError(reply, "PutObject"))

    monkeypatch.setattr(folder.system, "pipe_file", conflict_once)
    with locked(folder) as held:
        held.write_text("a", "")
    assert s3.system.find(folder.root) == [folder.path("a")]
