"""The Hub cannot be reached, so the real client works out each commit and a subclass keeps it in memory."""

import errno
import io
import shutil
from collections import Counter
from types import SimpleNamespace

import httpx2
import huggingface_hub
import pyarrow.parquet as pq
import pytest
import yaml
from huggingface_hub.hf_api import RepoStorageInfo

import ccrawl_dask as cc
from ccrawl_dask.dataset import publish
from tests import commands
from tests.archives import numbered, save
from tests.curation.test_curate import dataset, doc

REPO = "me/pages"


def refusal(status, text=""):
    error = OSError(f"{status} {text}")
    error.response = SimpleNamespace(status_code=status)
    return error


def wrapped(cause):
    error = RuntimeError("Error while uploading")
    error.__cause__ = cause
    return error


class Hub(huggingface_hub.HfApi):
    def __init__(self):
        super().__init__(endpoint="http://127.0.0.1:1")
        self.files, self.commits, self.failures = {}, [], []
        self.deletions = []
        self.user, self.private, self.used, self.may_write = {"name": "me", "isPro": False}, True, 0, True

    def whoami(self):
        return self.user

    def create_repo(self, repo_id, *, repo_type, private, exist_ok):
        assert private and exist_ok

    def auth_check(self, repo_id, *, repo_type, write):
        if not self.may_write:
            raise refusal(403)

    def repo_info(self, repo_id, *, repo_type):
        return huggingface_hub.DatasetInfo(id=repo_id, private=self.private)

    def list_user_repos(self, namespace=None):
        details = {"id": "me/other", "type": "dataset", "updatedAt": "2026-01-01T00:00:00.000Z"}
        return [RepoStorageInfo(**details, visibility="private", storage=self.used)]

    def list_repo_tree(self, repo_id, **options):
        return [
            huggingface_hub.RepoFile(path=name, size=len(data), oid="") for name, data in self.files.items()
        ]

    def _validate_yaml(self, content, **options):
        assert yaml.safe_load(content.split("---")[1])["configs"]

    def create_commit(self, *, operations, **options):
        if self.failures and (failure := self.failures.pop(0)):
            raise failure
        self.commits.append([])
        self.deletions.append([])
        for operation in operations:
            if isinstance(operation, huggingface_hub.CommitOperationDelete):
                del self.files[operation.path_in_repo]
                self.deletions[-1].append(operation.path_in_repo)
            else:
                with operation.as_file() as file:
                    self.files[operation.path_in_repo] = file.read()
                self.commits[-1].append(operation.path_in_repo)


@pytest.fixture
def hub(monkeypatch):
    hub = Hub()
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: hub)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    return hub


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shared_cluster):
    """An archive, its locations, and their dataset of five parts."""
    from distributed import Client

    root = tmp_path_factory.mktemp("publish")
    save(root / "l.jsonl", numbered(root / "archive", 1, 5))
    with Client(shared_cluster):
        cc.export_markdown(root / "l.jsonl", root / "out", archive=cc.Archive(root / "archive"), part_size=1)
    return root


@pytest.fixture
def push(finished, tmp_path, client):
    def push(out=None, **options):
        out = out or shutil.copytree(finished / "out", tmp_path / "out", dirs_exist_ok=True)
        archive = cc.Archive(finished / "archive")
        return cc.export_markdown(
            finished / "l.jsonl", out, archive=archive, part_size=1, push=True, repo=REPO, **options
        )

    return push


def published(folder):
    paths = [*folder.glob("data/*"), *folder.glob("skipped/*"), folder / "README.md", folder / "report.json"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def test_an_upload_that_broke_is_finished_by_the_same_call(hub, push, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "_BATCH_FILES", 2)
    hub.files["report.json"] = b'{"complete": true}'
    hub.failures = [None, ConnectionError("lost https://cdn.example/x?signature=secret")]
    with pytest.raises(cc.IncompleteError, match=rf"{REPO} stopped \(lost https://cdn.example/x"):
        push()
    assert "report.json" not in hub.files
    assert push().requests == 0
    assert hub.files == published(finished / "out")
    assert [len(commit) for commit in hub.commits] == [2, 2, 1, 2]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_stale_parts_go_and_other_files_stay(hub, push, finished):
    ours, mine = published(finished / "out"), {"data/mine.csv": b"1", "LICENSE": b"2"}
    same_size = bytes(len(ours["data/part-00000.parquet"]))
    stale = ["data/part-00007.parquet", "data/001/part-10000.parquet", "skipped/part-00001.parquet"]
    hub.files = {**mine, **dict.fromkeys(stale, b"old"), "data/part-00000.parquet": same_size}
    push(replace=True)
    assert hub.files == ours | mine


def test_many_stale_parts_go_in_small_commits_after_the_old_report(hub, push, finished, monkeypatch):
    monkeypatch.setattr(publish, "_BATCH_FILES", 3)
    hub.files = {f"data/part-{n:05d}.parquet": b"old" for n in range(20)} | {"report.json": b"{}"}
    push(replace=True)
    assert hub.files == published(finished / "out")
    assert max(map(len, hub.deletions)) == 3 and "report.json" in hub.deletions[0]


def test_a_full_account_is_no_obstacle_if_there_is_nothing_to_send(hub, push, finished):
    hub.files, hub.used = published(finished / "out"), 10**11
    push()
    assert hub.files == published(finished / "out")


def test_too_many_parts_for_one_folder_go_into_subfolders_that_still_load(hub, push, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(publish, "_MOST_IN_A_FOLDER", 2)
    push()
    folders = Counter(name.rpartition("/")[0] for name in hub.files if "/" in name)
    assert folders == {"data/000": 2, "data/001": 2, "data/002": 1}
    for name, data in hub.files.items():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / name).write_bytes(data)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    assert (
        len(datasets.load_dataset(str(tmp_path / "clone"), split="train", cache_dir=tmp_path / "cache")) == 5
    )


def test_a_remote_dataset_is_uploaded(hub, push, s3):
    push(f"s3://{s3.bucket}/out", storage_options=s3.options)
    assert len(hub.files) == 7
    assert all(s3.system.cat_file(f"{s3.bucket}/out/{name}") == data for name, data in hub.files.items())


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (refusal(503), 75),
        (refusal(429), 75),
        (httpx2.ReadTimeout("timed out"), 75),
        (wrapped(httpx2.ConnectError("no route")), 75),
        (httpx2.ConnectError("[SSL: CERTIFICATE_VERIFY_FAILED]"), 1),
        (huggingface_hub.errors.OfflineModeIsEnabled("HF_HUB_OFFLINE is set"), 1),
        (RuntimeError("an unknown failure"), 1),
        (OSError(errno.EROFS, "Read-only file system"), 1),
        (refusal(501), 1),
        (refusal(400, "too many files"), 1),
        (refusal(403, "Private repository storage limit reached"), 1),
        (RuntimeError("storage quota exceeded"), 1),
    ],
)
def test_exit_75_is_only_for_failures_that_a_rerun_can_help(hub, push, failure, code):
    hub.failures = [failure]
    with pytest.raises(cc.CcrawlError) as caught:
        push()
    assert caught.value.exit_code == code


def test_a_dataset_past_the_quota_is_refused_before_the_upload(hub, push):
    hub.used = 100 * 10**9 - 1000
    with pytest.raises(cc.CcrawlError, match="has room for 1000 B") as caught:
        push()
    assert (caught.value.exit_code, hub.commits) == (1, [])
    hub.user["isPro"] = True
    push()
    hub.user["isPro"], hub.private, hub.files = False, False, {}
    push()
    assert len(hub.files) == 7


def test_a_job_that_is_unlikely_to_fit_is_warned_once_it_is_planned(hub, push, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(publish, "_DOCUMENT_BYTES", 10**11)
    push(tmp_path / "new")
    assert "the dataset may reach about" in caplog.text


@pytest.mark.parametrize(
    ("setting", "message"), [({"may_write": False}, "may not write"), ({"used": 10**11}, "storage is full")]
)
def test_what_can_be_checked_is_checked_before_the_work(hub, sample, tmp_path, setting, message):
    vars(hub).update(setting)
    flags = ["--out", tmp_path / "out", "--push", "--repo", REPO, *commands.flags(sample.server)]
    result = commands.run("markdown", "export", "--locations", sample.root / "locations.jsonl", *flags)
    assert result.code == 2 and message in result.errors
    assert not sample.server.log and not (tmp_path / "out").exists()


def test_another_datasets_repository_is_refused_before_any_work_and_ones_own_is_not(
    hub, push, finished, tmp_path
):
    hub.files = before = {"data/part-00000.parquet": b"theirs", "README.md": b"theirs"}
    with pytest.raises(cc.UsageError, match=r"holds another dataset.*--replace"):
        push(tmp_path / "new")
    assert hub.files == before and not (tmp_path / "new").exists()
    push(tmp_path / "new", replace=True)
    # Neither the record of the push nor the part is needed while the other is there.
    (tmp_path / "new/data/part-00001.parquet").unlink()
    push(tmp_path / "new")
    (tmp_path / "new/.state/pushed.json").unlink()
    push(tmp_path / "new")
    assert hub.files == published(tmp_path / "new")


def test_the_hub_gets_no_withheld_url_no_unknown_licence_and_no_filtered_view(hub, tmp_path, client):
    pages = [
        doc(f"{host}.example/", "x", language=code)
        for host, code in (("a", "eng"), ("b", "deu"), ("bad", "eng"))
    ]
    source = dataset(tmp_path / "in", [*pages, doc("no.example/", "x", opt_out="noai", language="eng")])
    (tmp_path / "block").write_text("bad.example")
    options = {"quality": "off", "dedup": "off", "block": tmp_path / "block", "license": "CC0"}
    cc.curate(source, tmp_path / "out", push=True, repo=REPO, **options)
    skipped = pq.read_table(io.BytesIO(hub.files["skipped/part-00000.parquet"])).to_pylist()
    assert [list(filter(None, row.values())) for row in skipped] == [["blocked"], ["opt_out"]]
    header = yaml.safe_load(hub.files["README.md"].decode().split("---\n")[1])
    assert header["license"] == "cc0-1.0" and [one["config_name"] for one in header["configs"]] == ["default"]


def test_a_mix_is_pushed_with_both_splits(hub, tmp_path, client, shared_sample):
    documents = dataset(tmp_path / "in", [doc(f"h{n}.example/", f"Text {n}") for n in range(10)])
    options = {"tokenizer": shared_sample.root / "tokenizer.json", "validation": "20%"}
    cc.mix(documents, tmp_path / "out", push=True, repo=REPO, **options)
    assert {"data/train-00000.parquet", "data/validation-00001.parquet"} < hub.files.keys()
    [config] = yaml.safe_load(hub.files["README.md"].decode().split("---")[1])["configs"]
    assert [one["path"] for one in config["data_files"]] == [
        "data/train-*.parquet",
        "data/validation-*.parquet",
    ]
