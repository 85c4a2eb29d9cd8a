"""The reference and the program name the same things."""

import inspect
import json
import re
import shlex
from pathlib import Path
from string import Template

import click
import pytest

import ccrawl_dask as cc
from ccrawl_dask.cli.main import COMMANDS, program
from ccrawl_dask.index.options import Selection
from ccrawl_dask.job.options import ExportOptions
from ccrawl_dask.job.spec import Job
from ccrawl_dask.schema import DOCUMENTS, METADATA
from tests import commands

ROOT = Path(__file__).parents[1]
COMMON = "Flags of every command that reads an archive"
WRITING, STEPS = "Flags of every command that writes a dataset", "Flags of an export and of curate"


def section(page, title=None):
    text = (ROOT / "docs" / page).read_text()
    return text if title is None else text.partition(f"## {title}\n")[2].partition("\n## ")[0]


def named(text, column=0):
    """The words in backticks in one column of the tables."""
    cells = [line.split("|")[column + 1] for line in text.splitlines() if line.startswith("|")]
    return {word for cell in cells for word in re.findall(r"`([^` ]+)[^`]*`", cell)}


def flags_of(*names):
    command = program
    for name in names:
        command = command.get_command(click.Context(command), name)
    if isinstance(command, click.Group):
        return {flag for name in command.commands for flag in flags_of(*names, name)}
    return {
        flag for option in command.params for flag in option.opts + option.secondary_opts if flag[0] == "-"
    }


@pytest.mark.parametrize("command", ["markdown export", "fetch", "run"])
def test_a_commands_flags_are_those_in_its_reference(command):
    own = section("commands.md", command)
    documented = named(own) | named(section("commands.md", COMMON)) | ({"--extractor"} & named(own, 2))
    if command == "markdown export":
        documented |= named(section("commands.md", WRITING)) | named(section("commands.md", STEPS))
    assert documented == flags_of(*command.split())


def test_the_index_commands_flags_are_those_in_their_reference():
    text = "\n".join(
        [*map(section, ["search.md", "columnar.md", "reductions.md"]), section("commands.md", COMMON)]
    )
    real = flags_of("search") | flags_of("columnar") | flags_of("crawls")
    assert {word for word in named(text) if word.startswith("-")} == real


def test_no_page_mentions_a_flag_that_does_not_exist():
    real = {flag for name in COMMANDS for flag in flags_of(name)} | {"--help"}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        if page.name not in ("benchmarks.md", "extraction.md"):  # these also name the flags of tools
            assert set(re.findall(r"`(--[a-z][a-z-]*)", page.read_text())) <= real, page


def test_job_keys_are_those_in_their_reference():
    flags = named(section("job-file.md", "Keys that are flags"), 1)
    assert flags | named(section("job-file.md", "Other keys")) == set(Job.model_fields)
    assert {f"--{key.replace('_', '-')}" for key in flags} <= flags_of("markdown", "export")
    search = {field.alias or name for name, field in Selection.model_fields.items()}
    assert named(section("job-file.md", "The search section"), 1) == search


def test_the_api_and_the_columns_are_those_in_their_reference():
    assert named(section("python.md").partition("\n## ")[0]) == {
        getattr(cc, name).__name__ for name in cc.__all__
    }
    assert set(ExportOptions.model_fields) <= set(inspect.signature(cc.export_markdown).parameters)
    assert named(section("dataset.md", "Columns")) == {*DOCUMENTS.names, "input_url", *METADATA.names}


def test_every_option_of_a_search_is_a_keyword_that_help_shows():
    keywords = set(inspect.signature(cc.search).parameters)
    assert keywords - {"archive", "storage_options"} == set(Selection.model_fields)
    assert all(f"{name}: " in cc.search.__doc__ for name in keywords)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(page, tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)), {})
    assert min(len(cc.read_dataset(out)) for out in (tmp_path / "out").iterdir()) > 0


def test_curates_flags_are_those_in_its_reference():
    documented = named(
        section("curate.md", "Flags")
        + "".join(section("commands.md", one) for one in (COMMON, WRITING, STEPS))
    )
    assert documented == flags_of("curate")


@pytest.mark.parametrize("command", ["inspect", "dump"])
def test_the_flags_of_inspect_and_dump_are_those_in_their_reference(command):
    documented = named(section("inspect-and-dump.md", command))
    assert {word for word in documented if word.startswith("-")} == flags_of(command)


def test_the_flags_of_train_and_mix_are_those_in_their_reference():
    assert {word for word in named(section("topics.md", "train")) if word[0] == "-"} == flags_of("train")
    own, common = (
        named(section("training.md", "mix")),
        section("commands.md", COMMON) + section("commands.md", WRITING),
    )
    assert own <= flags_of("mix") <= own | named(common)


def test_the_recipes_run(tmp_path, monkeypatch, client, shared_sample):
    monkeypatch.chdir(tmp_path)
    variables = {"ARCHIVE": " ".join(commands.flags(shared_sample.archive)), "SAMPLE": shared_sample.root}
    script = "".join(re.findall(r"```sh\n(.*?)```", section("recipes.md"), re.DOTALL)).replace("\\\n", "")
    for line in script.splitlines():
        result = commands.run(*shlex.split(Template(line).substitute(variables))[1:])
        assert result.code == 0, (line, result.errors)
    reports = {path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("*/report.json")}
    assert min(report["documents"] for report in reports.values()) > 0
    assert reports["site-2026"]["unchanged"] > 0 and reports["site-2026"]["changed"] > 0
    assert len(list(tmp_path.glob("site/**/*.md"))) == reports["site-2026"]["documents"]
    assert sorted(cc.read_dataset("listed")["score"].compute()) == [0.7, 0.8, 0.9]
    assert reports["sky"]["documents"] >= 20 and 14_000 <= reports["shards"]["tokens"] <= 15_000
    tokens = reports["shards"]["tokens"] + reports["shards"]["documents"]
    assert sum(path.stat().st_size for path in tmp_path.glob("tokens/*.bin")) == 2 * tokens
