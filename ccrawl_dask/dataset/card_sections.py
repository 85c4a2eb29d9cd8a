"""The sections of a dataset's card. Each gives its paragraphs and tables."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ccrawl_dask.dataset.card_text import code, plain, settings, table
from ccrawl_dask.dataset.glossary import COLUMNS, meaning
from ccrawl_dask.dataset.manifest import KEPT_RECORDS, Manifest
from ccrawl_dask.dataset.report import Report, added
from ccrawl_dask.dataset.totals import Totals
from ccrawl_dask.reasons import UNFETCHABLE
from ccrawl_dask.schema import DOCUMENTS
from ccrawl_dask.spellings import counted, format_size

_OPT_OUTS = {
    "noai": "`noai` in a robots meta tag or in `X-Robots-Tag`",
    "tdm": "`tdm-reservation`, which reserves text and data mining",
    "noindex": "`noindex` in a robots meta tag or in `X-Robots-Tag`",
}
_TYPES = {field.name: str(field.type) for field in DOCUMENTS} | {
    "language_confidence": "float64",
    "fetch_time": "timestamp",
    "cluster_size": "int64",
}
_MOST_INPUTS = 20


def size(report: Report, totals: Totals | None) -> Iterator[str]:
    rows: list[tuple[str, str | int]] = [("Documents", report.documents)]
    if totals:
        rows.append(("Words, counted between spaces", totals.words))
        rows.append(
            ("Bytes of Markdown", f"{totals.markdown_bytes:,} ({format_size(totals.markdown_bytes)})")
        )
        if totals.days:
            rows.append(("Crawled", " to ".join(map(plain, dict.fromkeys(totals.days)))))
    rows.append(("Crawls", ", ".join(map(code, report.crawls)) or "none named"))
    yield table(("Figure", "Value"), rows)


def loading(languages: list[str]) -> Iterator[str]:
    yield "## Loading\n"
    lines = [
        'documents = load_dataset(path, split="train")  # the path of this folder, or ORG/NAME on the Hub'
    ]
    lines += [f'one_language = load_dataset(path, "{first}", split="train")' for first in languages[:1]]
    yield "\n".join(["```python", "from datasets import load_dataset", "", *lines, "```\n"])
    yield "The documents are the Parquet files `data/*.parquet`, which DuckDB, Dask and pandas read too.\n"


def languages(report: Report) -> Iterator[str]:
    if report.languages:
        yield "## Languages\n"
        rows = [
            (plain(name) or "unknown", count, f"{count / report.documents:.1%}")
            for name, count in report.languages.items()
        ]
        yield table(("Language", "Documents", "Share"), rows)


def source(manifest: Manifest, report: Report) -> Iterator[str]:
    yield "## Source\n"
    if not manifest.curated:
        yield from _export_source(manifest.source)
        if first := manifest.card.get("first_sources"):
            yield "That export read:\n"
            for described in first:
                yield from _export_source(described)
        for number, one in enumerate(report.additions, 1):
            yield f"### Addition {number}\n"
            yield from _export_source(one["source"])
            held = f" The dataset already had {one['already_held']:,} more." if one["already_held"] else ""
            yield f"It added {added(one)}, from part {one['first_part']} on.{held}\n"
    elif inputs := manifest.card.get("inputs"):
        for number, one in enumerate(inputs[:_MOST_INPUTS], 1):
            yield f"### Input {number}: {plain(one['description'])}\n"
            yield from _input(one)
        if len(inputs) > _MOST_INPUTS:
            yield f"That leaves out {counted(len(inputs) - _MOST_INPUTS, 'more input')}.\n"
    else:
        yield settings(manifest.source)
    yield "## Options\n"
    options = dict(manifest.options)
    if manifest.curated:
        # The thresholds stand beside what they removed.
        options["quality"] = options["quality"]["base"]
    yield settings(options)


def _export_source(described: Mapping[str, Any]) -> Iterator[str]:
    if "locations_fingerprint" in described:
        yield "A list of locations in the archive:\n"
    elif KEPT_RECORDS in described:
        yield "The records that an earlier export kept:\n"
    elif described.keys() & {"shards", "files"}:
        yield "Whole files of the archive:\n"
    elif "crawls" in described or "input" in described:
        yield "The captures that this query of the index found:\n"
    yield settings(described)


def _input(one: Mapping[str, Any]) -> Iterator[str]:
    if "source" not in one:
        yield "Its folder does not say how it was made.\n"
        return
    if "datasets" in one["source"]:
        yield "A curated dataset, whose own card says what was removed from it. It was made from:\n"
        for earlier in one.get("inputs", ())[:_MOST_INPUTS]:
            yield f"**{plain(earlier['description'])}**\n"
            yield from _input(earlier)
        return
    for described in (one["source"], *one.get("more_sources", ())):
        yield from _export_source(described)
    yield "It was exported with:\n"
    yield settings(one["options"])


def removed(manifest: Manifest, report: Report, totals: Totals | None) -> Iterator[str]:
    yield "## What was removed\n"
    yield (
        f"The input had {report.inputs}. Each is counted once, under the first rule that removed it. "
        "`skipped/` lists them with the reason, and without their text.\n"
    )
    found = dict(totals.rules if totals else report.skipped)
    rules = _rules_in_force(manifest.options, by_rule=totals is not None)
    if "opt_out" not in manifest.columns:
        rules.pop("opt_out", None)
    named = {rule.partition(":")[0] for rule in found} - found.keys()
    counts = {rule: 0 for rule in rules if rule not in named} | found
    rows = [
        (
            rule if re.fullmatch(r"[a-z0-9_:]+", rule) else code(rule),
            count,
            f"{count / max(1, report.locations):.1%}",
            meaning(rule) + rules.get(rule, ""),
        )
        for rule, count in sorted(counts.items(), key=lambda item: -item[1])
    ]
    kept = ("documents", report.documents, f"{report.documents / max(1, report.locations):.1%}", "Kept")
    yield table(("Outcome", report.unit.capitalize(), "Share", "Why"), [kept, *rows])


def _rules_in_force(options: Mapping[str, Any], by_rule: bool) -> dict[str, str]:
    """The rules that the job turned on, which are listed even if they removed nothing, with their limits."""
    switches = {
        "blocked": options.get("block"),
        "opt_out": options.get("respect", "none") != "none",
        "robots_txt": options.get("robots_agents"),
        "language": options.get("lang"),
        "filtered": options.get("filter"),
        "duplicate_digest": options.get("dedup_digest"),
        "duplicate_text": options.get("dedup") in ("text", "near"),
        "near_duplicate": options.get("dedup") == "near",
    }
    limits: dict[str, list[str]] = {}
    if by_rule and (quality := options.get("quality")):
        for language, thresholds in {"": quality["thresholds"], **quality["languages"]}.items():
            for rule, limit in thresholds.items():
                if limit is not None or rule in limits:
                    where = f" for {language}" if language else ""
                    limits.setdefault(rule, []).append(("none" if limit is None else f"{limit:g}") + where)
    return {
        **{rule: "" for rule, on in switches.items() if on},
        **{f"quality:{rule}": f" (limit {', '.join(texts)})" for rule, texts in limits.items()},
    }


def opt_outs(manifest: Manifest, report: Report, totals: Totals | None) -> Iterator[str]:
    yield "## Opt-outs\n"
    options, inputs = manifest.options, manifest.card.get("inputs", ())
    respected = options.get("respect", "").split(",")
    if "opt_out" not in manifest.columns:
        yield "The opt-outs that pages declare, such as `noai`, were not recorded, so **none was respected**.\n"
    else:
        if not manifest.curated:
            yield (
                "**No page was removed for opting out.** The column `opt_out` has what each declares, and "
                "`ccrawl-dask curate` removes those.\n"
            )
        rows = [
            (
                text,
                "yes" if name in respected else "no",
                totals.opt_outs.get(name, 0) if totals else "not counted",
            )
            for name, text in _OPT_OUTS.items()
        ]
        yield table(("Opt-out", "Respected", "Documents here that declare it"), rows)
        if any(not one["has_opt_outs"] for one in inputs):
            yield "Some of the input had no record of opt-outs, so **its pages were kept whatever they declare**.\n"
    if agents := options.get("robots_agents"):
        yield (
            f"A page was removed if its site's robots.txt forbids it to any of {plain(agents.replace(',', ', '))}. "
            f"The files are those in {', '.join(map(code, manifest.robots.get('crawls', ())))}, and a site "
            "may have changed its own since. The pages of a site with none there were kept.\n"
        )
        if report.robots_hosts:
            yield table(("robots.txt", "Hosts"), report.robots_hosts.items())
    else:
        yield "Common Crawl's crawler obeys robots.txt. A site's rules for other crawlers were not applied here.\n"


def columns(manifest: Manifest) -> Iterator[str]:
    yield "## Columns\n"
    known = [name for name in manifest.columns if name in COLUMNS]
    yield table(
        ("Column", "Type", "Content"),
        [(code(name), _TYPES.get(name, "string"), COLUMNS[name]) for name in known],
    )
    if others := [name for name in manifest.columns if name not in COLUMNS]:
        what = (
            "The signals that the quality rules read, and any other columns" if manifest.curated else "Also"
        )
        yield f"{what}: {', '.join(map(code, others))}.\n"


def terms(license: str | None) -> Iterator[str]:
    yield "## Licence and terms\n"
    stated = f"The dataset's licence is {code(license)}." if license else "The dataset states no licence."
    yield (
        f"{stated} The pages remain their authors', and a licence for the collection grants no rights in them. "
        "Content from Common Crawl is also under its [Terms of Use](https://commoncrawl.org/terms-of-use).\n"
    )


def limits(manifest: Manifest, report: Report, totals: Totals | None) -> Iterator[str]:
    yield "## Known limits\n"
    options = manifest.options
    points = [
        "A crawl has only a sample of the web and of each site, as it was then, and runs no JavaScript.",
        "Text, language and metadata were found automatically. Some documents keep boilerplate or lack content.",
        "Nothing was checked for being true, lawful or inoffensive.",
        "E-mail addresses and public IP addresses in the text are masked. Names, telephone numbers and other "
        "personal data are not."
        if options.get("mask_pii")
        else "Personal data was not removed.",
    ]
    if not manifest.curated:
        points.append("No quality rules were applied, and the same text may occur more than once.")
    elif options["dedup"] != "near":
        points.append(
            f"{'Near duplicates' if options['dedup'] == 'text' else 'Duplicates'} were not removed."
        )
    if totals and totals.truncated:
        points.append(f"The crawler cut {totals.truncated:,} of the documents short; see `truncated`.")
    if lost := sum(report.skipped.get(reason, 0) for reason in UNFETCHABLE):
        points.append(f"The archive gave no usable record for {lost:,} of the locations.")
    if report.languages.keys() & {"zho", "jpn", "tha", "lao", "khm", "mya", "bod"}:
        points.append("The count of words is too low for languages that are written without spaces.")
    yield "".join(f"- {point}\n" for point in points)
