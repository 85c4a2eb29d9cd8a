"""Whatever a release's user docs show must keep working. Each release adds a `stored/interface-COMMIT.json`."""

import importlib
import inspect
import json
import re
from pathlib import Path

import click
import pytest

import ccrawl_dask as cc
from ccrawl_dask.cli.main import program

RELEASES = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("stored/interface-*"))]


def released(section):
    return [pytest.param(*item, id=item[0]) for release in RELEASES for item in release[section].items()]


def unknown_names(call):
    """The names that `call` refuses as unknown."""
    with pytest.raises(cc.UsageError) as refusal:
        call()
    return set(re.findall(r"(\w+): there is no such (?:key|option)", str(refusal.value)))


@pytest.mark.parametrize(("name", "flags"), released("commands"))
def test_a_command_takes_its_released_flags(name, flags):
    command = program
    for word in name.split():
        command = command.get_command(click.Context(command), word)

    def parse(*arguments):
        return command.make_parser(click.Context(command)).parse_args(list(arguments))

    for flag, takes in flags.items():
        if takes in ("switch", "optional value"):
            assert parse(flag)[0], flag
        if takes != "switch":
            assert any("x" in (value or ()) for value in parse(flag, "x")[0].values()), flag
        if takes == "values":
            assert ["x", "y"] in parse(flag, "x", flag, "y")[0].values(), flag


@pytest.mark.parametrize("release", RELEASES)
def test_a_job_file_takes_the_released_keys(release, tmp_path):
    job = tmp_path / "job.yaml"
    for key in release["search_keys"]:
        job.write_text(json.dumps({"search": {key: "1", "not_a_search_key": "1"}}))
        assert unknown_names(lambda: cc.run(job)) == {"not_a_search_key"}
    if keys := release.get("curate_keys"):
        job.write_text(json.dumps({"curate": dict.fromkeys([*keys, "not_a_curate_key"], "1")}))
        assert unknown_names(lambda: cc.run(job)) == {"not_a_curate_key"}
    job.write_text(json.dumps(dict.fromkeys([*release["job_keys"], "not_a_key"], "1")))
    assert unknown_names(lambda: cc.run(job)) == {"not_a_key"}


@pytest.mark.parametrize("release", RELEASES)
def test_search_and_export_know_the_released_keywords(release):
    keywords = dict.fromkeys([*release["search_keywords"], "not_a_keyword"], "1")
    assert unknown_names(lambda: cc.search(**keywords)) == {"not_a_keyword"}
    named = inspect.signature(cc.export_markdown).parameters
    assert set(release["python"]["ccrawl_dask.export_markdown"]["keywords"].split()) <= set(named)


@pytest.mark.parametrize(("name", "offered"), released("python"))
def test_a_public_name_takes_its_released_arguments(name, offered):
    module, _, attribute = name.rpartition(".")
    assert attribute in importlib.import_module(module).__all__
    value = getattr(importlib.import_module(module), attribute)
    positional, keywords, required, attributes = (
        offered.get(kind, "").split() for kind in ("positional", "keywords", "required", "attributes")
    )
    assert set(attributes) <= {*dir(value), *getattr(value, "__dataclass_fields__", ())}
    if positional or keywords:
        signature = inspect.signature(value)
        assert list(signature.bind_partial(*positional).arguments) == positional
        signature.bind(**dict.fromkeys(positional + keywords))
        signature.bind(**dict.fromkeys(required))
