import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import ccrawl_dask as cc
from ccrawl_dask.archive.storage_options import without_http_options
from ccrawl_dask.errors import UsageError

BODY = b"filename,offset,length\na.gz,7,2\n"
S3_OPTIONS = {"key": "k", "secret": "s3cret", "anon": False, "client_kwargs": {"region_name": "us-east-1"}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(str(self.headers))
        path, _, target = self.path.partition("?to=")
        is_allowed = path != "/private" or self.headers["X-Api-Key"] == "hush"
        self.send_response(302 if target else 200 if is_allowed else 401)
        self.send_header("Location", target)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(BODY)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def servers():
    pair = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in pair:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield pair
    for server in pair:
        server.shutdown()
        server.server_close()


def offsets(url, options):
    return cc.read_locations(url, storage_options=options)["offset"].compute().tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"X-Api-Key": "hush"}},
        {"client_kwargs": {"headers": {"X-Api-Key": "hush"}}},
        {"http": {"headers": {"X-Api-Key": "hush"}}},
        {**S3_OPTIONS, "headers": {"X-Api-Key": "hush"}},
    ],
)
def test_headers_reach_the_server_also_after_a_redirect_within_it(options, servers):
    assert offsets(servers[0].url + "/private", options) == [7]
    assert offsets(servers[0].url + "/moved?to=/private", options) == [7]
    assert "s3cret" not in "".join(servers[0].seen)


def test_credentials_do_not_follow_a_redirect_to_another_server(servers):
    first, other = servers
    options = {"headers": {"X-Api-Key": "hush"}, "auth": ["me", "pw"], "cookies": {"id": "crumb"}}
    assert offsets(f"{first.url}/moved?to={other.url}/open", options) == [7]
    for secret in ("hush", "Basic bWU6cHc=", "crumb"):
        assert secret in first.seen[-1]
        assert secret not in "".join(other.seen)


def test_a_wrong_key_is_a_usage_error_that_does_not_show_it(servers):
    with pytest.raises(UsageError, match=r"/private cannot be read: HTTP 401$"):
        offsets(servers[0].url + "/private", {"headers": {"X-Api-Key": "wrong"}})
    with pytest.raises(UsageError) as refusal:
        offsets(servers[0].url + "/private", {"headers": {"X-Api-Key": "hush\n"}})
    assert "hush" not in str(refusal.value)


def test_options_of_one_protocol_do_not_reach_the_other(servers):
    assert offsets(servers[0].url + "/open", S3_OPTIONS) == [7]
    assert without_http_options("s3://bucket/list", {**S3_OPTIONS, "headers": {"A": "b"}}) == S3_OPTIONS
