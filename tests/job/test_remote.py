"""A scheduler and workers started as their own programs, which share no folder with anyone."""

import contextlib
import ipaddress
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid

import pytest
import yaml
from distributed import Client
from moto.server import ThreadedMotoServer

import ccrawl_dask as cc
from ccrawl_dask.sample.build import build_archive
from tests import commands
from tests.archives import page
from tests.faults import Stall
from tests.servers import serve

CRAWLS = {"CC-MAIN-2024-10": "20240301000000", "CC-MAIN-2025-33": "20250805000000"}


class Loopback:
    address = "127.0.0.1"

    def prefix(self, number):
        return []


class Namespaces:
    """Each worker gets a network of its own on a private bridge, and cannot see the test's files."""

    def __init__(self, stack, hidden):
        self.name, self.hidden = f"cc{uuid.uuid4().hex[:6]}", hidden
        self.network = ipaddress.ip_network(f"10.213.{os.getpid() % 250}.0/24")
        self.address, self.stack = str(self.network[1]), stack
        if (
            os.geteuid()
            or not shutil.which("ip")
            or self.ip(f"link add {self.name} type bridge", check=False)
        ):
            pytest.skip("network namespaces need root and iproute2")
        stack.callback(self.ip, f"link del {self.name}")
        self.ip(f"addr add {self.address}/24 dev {self.name}")
        self.ip(f"link set {self.name} up")

    def ip(self, line, check=True):
        return subprocess.run(["ip", *line.split()], check=check).returncode

    def prefix(self, number):
        space = f"{self.name}w{number}"
        self.ip(f"netns add {space}")
        self.stack.callback(self.ip, f"netns del {space}")
        self.ip(f"link add {space} type veth peer name eth0 netns {space}")
        self.ip(f"link set {space} master {self.name} up")
        self.ip(f"-n {space} addr add {self.network[2 + number]}/24 dev eth0")
        for link in ("eth0", "lo"):
            self.ip(f"-n {space} link set {link} up")
        hide = 'mount -t tmpfs none "$0" && mkdir -p "$TMPDIR" && exec "$@"'
        return ["ip", "netns", "exec", space, "unshare", "--mount", "sh", "-c", hide, str(self.hidden)]


def start_dask(stack, folder, prefix, *arguments):
    folder.mkdir()
    command = [*prefix, sys.executable, "-m", "dask", *map(str, arguments), "--no-dashboard"]
    environment = {**os.environ, "TMPDIR": str(folder)}
    process = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


@pytest.mark.parametrize("isolated", [False, True], ids=["private folders", "namespaces"])
@pytest.mark.slow
def test_a_job_on_separate_workers_survives_a_kill_and_equals_one_process(tmp_path, isolated):
    import s3fs

    pages = {
        crawl: [page(n % 150, url=f"https://site.example/{n}", timestamp=time) for n in range(200 - 50 * age)]
        for age, (crawl, time) in enumerate(CRAWLS.items())
    }
    pages["CC-MAIN-2024-10"] += [page(n, timestamp="20240302000000") for n in range(200, 300)]
    build_archive(tmp_path / "archive", pages, files=6, block_lines=20, wet=False)
    (tmp_path / "urls.txt").write_text("".join(f"https://site.example/{n}\n" for n in range(290)))
    with contextlib.ExitStack() as stack:
        hosts = Namespaces(stack, tmp_path) if isolated else Loopback()
        server = stack.enter_context(serve(tmp_path / "archive", host=hosts.address))
        store = ThreadedMotoServer(hosts.address, 0, verbose=False)
        store.start()
        stack.callback(store.stop)
        options, bucket = (
            {"endpoint_url": "http://{}:{}".format(*store.get_host_and_port())},
            uuid.uuid4().hex,
        )
        s3fs.S3FileSystem(**options).mkdir(bucket)

        found = tmp_path / "scheduler.json"
        listen = ["--host", hosts.address, "--port", 0, "--dashboard-address", f"{hosts.address}:0"]
        scheduler = start_dask(
            stack, tmp_path / "scheduler", [], "scheduler", *listen, "--scheduler-file", found
        )
        commands.wait_until(lambda: found.exists() and found.read_text().endswith("}"), scheduler)
        address = json.loads(found.read_text())["address"]
        local = [] if isolated else ["--host", hosts.address, "--dashboard-address", f"{hosts.address}:0"]
        workers = [
            start_dask(
                stack,
                tmp_path / f"w{n}",
                hosts.prefix(n),
                "worker",
                address,
                "--no-nanny",
                "--nthreads",
                1,
                *local,
            )
            for n in range(2)
        ]

        search = {
            "urls": str(tmp_path / "urls.txt"),
            "crawls": list(CRAWLS),
            "latest_only": True,
            "max_buffer": 100,
        }
        job = {"search": search, "out": f"s3://{bucket}/out", "storage_options": options, "part_size": 100}
        job |= {"data_url": server.data_url, "index_url": server.index_url, "dedup_digest": True}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
        cc.run(tmp_path / "job.yaml", out=tmp_path / "alone")
        with Client(address, set_as_default=False) as watcher:
            watcher.wait_for_workers(2, timeout=120)
            assert set(watcher.run(os.path.exists, str(found)).values()) == {not isolated}
        if isolated:
            refused = commands.run(
                "run", tmp_path / "job.yaml", "--scheduler", address, "--set", f"out={tmp_path}/o"
            )
            assert refused.code == 2 and "cannot see the output folder" in refused.errors

        def kill_midway(request):
            if (
                request.path.endswith(".warc.gz")
                and sum(r.path.endswith(".warc.gz") for r in server.log) == 4
            ):
                workers[0].send_signal(signal.SIGKILL)
                return Stall(0.2)
            return None

        server.reset()
        server.fault = kill_midway
        result = commands.run("run", tmp_path / "job.yaml", "--set", f"cluster={address}")
        assert result.code == 0, result.errors
        assert workers[0].poll() == -signal.SIGKILL
        for skipped, count in ((False, 240), (True, 50)):
            remote = cc.read_dataset(job["out"], skipped=skipped, storage_options=options).compute()
            assert len(remote) == count and remote.equals(
                cc.read_dataset(tmp_path / "alone", skipped=skipped).compute()
            )
