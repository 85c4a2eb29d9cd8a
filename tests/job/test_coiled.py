"""Coiled cannot be reached, so its real `Cluster` is given a local scheduler in place of its start."""

import copy
import inspect
import json
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import dask
import pytest
import yaml
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

import ccrawl_dask as cc
from ccrawl_dask.job.cluster import open_cluster
from tests import commands


@pytest.fixture
def service(shared_cluster, monkeypatch):
    import coiled
    import distributed
    from coiled.v2.core import CloudV2

    service = SimpleNamespace(started=[], cloud=mock.create_autospec(CloudV2, instance=True), secrets=[])
    signature, real_client = inspect.signature(coiled.Cluster), distributed.Client

    class Cluster(coiled.Cluster):
        loop = shared_cluster.loop

        def __init__(self, **options):
            signature.bind(**options)
            distributed.deploy.Cluster.__init__(self, loop=self.loop)
            self.cloud, self.cluster_id, self.workspace = service.cloud, 1, "me"
            # As its `_start` decides.
            self.shutdown_on_close = options.get("shutdown_on_close", options.get("name") != "running")
            service.started.append(options)
            service.config = copy.deepcopy(dask.config.config)

        async def _flush_cluster_events(self):
            pass

        def send_private_envs(self, env, raise_on_error=None):
            service.secrets.append(env)

    monkeypatch.setattr(coiled, "Cluster", Cluster)
    connect = mock.Mock(side_effect=lambda cluster: real_client(shared_cluster), current=real_client.current)
    monkeypatch.setattr(distributed, "Client", connect)
    return service


def test_a_new_cluster_is_deleted_however_the_run_ends_and_gets_no_keys(service):
    with pytest.raises(KeyboardInterrupt), open_cluster("coiled", 7, {"spot_policy": "spot"}):
        raise KeyboardInterrupt
    (started,) = service.started
    assert (started["region"], started["n_workers"], started["spot_policy"]) == ("us-east-1", 7, "spot")
    assert (service.cloud._delete_cluster.await_count, service.secrets) == (1, [])
    with pytest.raises(cc.UsageError, match="spot_polcy"), open_cluster("coiled", None, {"spot_polcy": "x"}):
        pass


@pytest.mark.parametrize("options", [{"name": "running"}, {"shutdown_on_close": False}])
def test_a_cluster_that_is_the_users_to_delete_keeps_running(service, options):
    with open_cluster("coiled", None, options):
        pass
    service.cloud._delete_cluster.assert_not_awaited()


@pytest.mark.parametrize(
    ("archive", "options", "size"),
    [
        (cc.Archive(), {}, 4),
        (cc.Archive("s3://commoncrawl/"), {}, 20),
        (cc.Archive("s3://commoncrawl/", rate=50), {"n_workers": [2, 90]}, 2),
        (cc.Archive("s3://commoncrawl/"), {"n_workers": [2, 90]}, 90),
    ],
)
def test_the_size_is_fixed_by_what_limits_the_job(service, archive, options, size):
    with open_cluster("coiled", None, options, archive):
        assert service.started[0]["n_workers"] == size


def test_a_local_output_is_refused_before_any_machine_starts(service, sample, tmp_path):
    job = {
        "cluster": "coiled",
        "locations": str(sample.root / "locations.jsonl"),
        "out": str(tmp_path / "out"),
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    result = commands.run("run", tmp_path / "job.yaml", *commands.flags(sample.server))
    assert result.code == 2 and "cannot write to the local folder" in result.errors
    assert not service.started


def test_a_machine_runs_a_single_threaded_worker_on_each_core_with_our_settings(service):
    with open_cluster("coiled", None, {"worker_options": {"resources": {"mine": 1}}}):
        (started,) = service.started
    assert dask.config.get("distributed.p2p.comm.buffer", config=service.config) == "32MiB"
    assert dask.config.get("distributed.scheduler.allowed-failures", config=service.config) == 10
    options = {
        **started["worker_options"],
        "name": "m",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    spec = json.dumps({"cls": started["worker_class"], "opts": options})
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
        subprocess.Popen(
            [sys.executable, "-m", "dask", "spec", "--spec", spec, client.scheduler.address]
        ) as machine,
    ):
        try:
            client.wait_for_workers(min(CPU_COUNT, 2), timeout=120)
            workers = client.scheduler_info()["workers"].values()
        finally:
            machine.terminate()
        assert all((worker["nthreads"], worker["resources"]) == (1, {"mine": 1}) for worker in workers)
        commands.wait_until(lambda: not client.nthreads())
