import contextlib
import gc
import logging
import os
import shutil
import signal
import socket
import subprocess
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.sample_fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job starts with SIGINT ignored and passes that on, which would hang the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)

# By default every Dask process watches itself many times a second, even while it is idle.
os.environ.update(
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False",
    DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL="2s",
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL="500ms",
    DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL="5s",
    DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED="False",
)


def pytest_collection_finish():
    """Spare the garbage collector from going through the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow or slow_cases")


def pytest_collection_modifyitems(config, items):
    """Leave out the slowest tests, and of those marked `slow_cases` all cases but the first."""
    seen, left_out = set(), []
    for item in items if not config.getoption("--slow") else ():
        if item.get_closest_marker("slow"):
            left_out.append(item)
        elif item.get_closest_marker("slow_cases"):
            if item.function in seen:
                left_out.append(item)
            seen.add(item.function)
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """Keep every test, and every process that it starts, away from real services and the user's folders."""
    home = tmp_path_factory.mktemp("home")
    os.environ.update(
        XDG_CACHE_HOME=str(home / "cache"),
        HF_HOME=str(home / "hf"),
        HF_HUB_OFFLINE="1",
        HF_DATASETS_OFFLINE="1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        # A client that is given no endpoint by mistake still reaches nothing but this machine.
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_DEFAULT_REGION="us-east-1",
    )


@pytest.fixture(scope="session")
def real_data():
    """The folder of real archives, index lines and labelled pages."""
    folder = os.environ.get("CCRAWL_DASK_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CCRAWL_DASK_TEST_DATA does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shared_cluster(offline):
    """Two worker processes for all tests, each with a scratch folder of its own."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(shared_cluster):
    from distributed import Client

    with Client(shared_cluster) as client:
        yield client


@pytest.fixture
def quick_retries(monkeypatch):
    """Shorten the waits between tries in this process, but not those that a server asks for."""
    from ccrawl_dask.archive import budget, retry

    monkeypatch.setattr(retry, "_backoff", lambda attempt, error: 0.01)
    monkeypatch.setattr(budget, "_SLOWEST", 100.0)


@pytest.fixture(scope="session")
def s3_endpoint(offline):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture(scope="session")
def minio_endpoint(offline, tmp_path_factory):
    """A real S3 server, whose errors differ from those of AWS and moto."""
    from tests.commands import wait_until

    if not shutil.which("minio"):
        pytest.skip("minio is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    folder = tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": "testing", "MINIO_ROOT_PASSWORD": "testing-secret"}
    # No web console, and no check for a newer version.
    settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(folder)}
    command = ["minio", "server", "--quiet", "--address", address, folder / "data"]
    server = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL)

    def is_ready():
        with contextlib.suppress(OSError), urlopen(f"http://{address}/minio/health/cluster"):
            return True

    try:
        wait_until(is_ready, server)
        yield f"http://{address}"
    finally:
        server.kill()
        server.wait()


def new_bucket(options):
    import s3fs

    system, bucket = s3fs.S3FileSystem(**options, use_listings_cache=False), f"b{uuid.uuid4().hex}"
    system.mkdir(bucket)
    return SimpleNamespace(system=system, bucket=bucket, options=options)


@pytest.fixture
def s3(s3_endpoint):
    """A new bucket on a local S3 server."""
    return new_bucket({"endpoint_url": s3_endpoint})


@pytest.fixture
def minio(minio_endpoint):
    """As `s3`, on a real MinIO."""
    return new_bucket({"endpoint_url": minio_endpoint, "key": "testing", "secret": "testing-secret"})
