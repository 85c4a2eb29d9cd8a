import os
import subprocess
import sys

import pytest

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.errors import UnreadableError, UsageError


def test_default_rates_are_polite_to_common_crawl_alone():
    urls = [
        "https://data.commoncrawl.org/a",
        "https://index.commoncrawl.org/b",
        "s3://commoncrawl/c",
        "http://x.example/",
    ]
    assert [Archive().rate_for(url) for url in urls] == [10, 1, 2000, 0]
    assert Archive().rate_for("s3://commoncrawl-copy/c") == 0
    assert [Archive(rate=50).rate_for(url) for url in urls] == [50, 1, 50, 50]
    assert [Archive(rate=0).rate_for(url) for url in urls] == [0, 0, 0, 0]


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/../x", "a\\..\\..\\x", "", "a\0b", "http://"])
@pytest.mark.parametrize("root", ["http://127.0.0.1:1/root", "/data/root"])
def test_a_name_cannot_climb_out_of_the_root(root, name):
    with pytest.raises(UnreadableError) as caught:
        Archive(root).url(name)
    assert caught.value.reason == "bad_location"


def test_names_stay_text_and_absolute_urls_stay_as_they_are():
    archive = Archive("http://127.0.0.1:1/root")
    assert archive.url("%2e%2e/a b?c#d") == "http://127.0.0.1:1/root/%252e%252e/a%20b%3Fc%23d"
    assert archive.url("s3://other/x") == "s3://other/x"
    assert Archive("/data").url("/data/a/x") == Archive("/data").url("a/x") == "file:///data/a/x"


def test_credentials_are_not_shown():
    archive = Archive("https://me:secret@x.example/", token="secret", storage_options={"secret": "secret"})
    assert "secret" not in repr(archive)


def test_the_hub_token_is_taken_for_the_hub_alone(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_x")
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    assert Archive("https://huggingface.co/buckets/a/b/resolve/").token == "hf_x"
    assert Archive("https://huggingface.co.example/").token is None


@pytest.mark.parametrize(
    "wrong", [{"rate": -1}, {"rate": float("nan")}, {"retries": -1}, {"user_agent": "a\r\nX: b"}]
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        Archive(**wrong)


@pytest.mark.parametrize("library", ["", "import sys; sys.modules['huggingface_hub'] = None"])
def test_the_hub_token_is_found_in_the_cache_folder_with_or_without_its_library(tmp_path, library):
    (tmp_path / "huggingface").mkdir()
    (tmp_path / "huggingface/token").write_text("hf_saved\n")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))
    }
    environment |= {
        "XDG_CACHE_HOME": str(tmp_path),
        "HF_ENDPOINT": "http://127.0.0.1:1",
        "HF_HUB_OFFLINE": "1",
    }
    code = f"{library}\nfrom ccrawl_dask.archive.config import Archive\nprint(Archive('http://127.0.0.1:1/x').token)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"hf_saved\n"
