"""Each command's list of steps, in order. A document is listed under the first that removes it."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import pyarrow as pa

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.dataset.history import description_of
from ccrawl_dask.dataset.open import Dataset, columns_of, open_input
from ccrawl_dask.dataset.opt_outs import rows_with_opt_outs
from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.sources import split_paths
from ccrawl_dask.job.options import CurateOptions, ExportOptions
from ccrawl_dask.passes.duplicates.step import KeepDuplicates, RemoveDuplicates
from ccrawl_dask.passes.opt_outs import RespectOptOuts
from ccrawl_dask.passes.paragraphs.step import RemoveRepeatedParagraphs
from ccrawl_dask.passes.robots.step import RespectRobots
from ccrawl_dask.runner.pipeline import Pipeline
from ccrawl_dask.runner.steps import Column, Step
from ccrawl_dask.stages.blocklist import Blocklist, DropBlocked
from ccrawl_dask.stages.decontaminate.files import read_benchmarks
from ccrawl_dask.stages.decontaminate.stage import DropContaminated
from ccrawl_dask.stages.edit import EditText
from ccrawl_dask.stages.language import KeepLanguages
from ccrawl_dask.stages.markdown import ExtractMarkdown
from ccrawl_dask.stages.own_code import Filter, Transform, Where
from ccrawl_dask.stages.quality import load_rules
from ccrawl_dask.stages.quality.signals import SIGNALS
from ccrawl_dask.stages.quality.stage import JudgeQuality
from ccrawl_dask.stages.score.stage import LATER_COLUMNS, Score, check_input_columns

log = logging.getLogger("ccrawl_dask")

# None stands for a step that the options leave out.
Steps = list[Step | None]


def export_steps(options: ExportOptions) -> list[Step]:
    languages = KeepLanguages(options.lang, options.min_lang_confidence) if options.lang else None
    steps: Steps = [
        ExtractMarkdown(languages.checked_early(options.conversion) if languages else options.conversion),
        languages,
        *own_steps(options),
    ]
    return list(filter(None, steps))


def curate_steps(options: CurateOptions, archive: Archive) -> list[Step]:
    """This reads the files that the options name, and not yet the input, which an export may have yet to write."""
    storage = options.storage_options
    against = [open_input(path, storage) for path in split_paths(options.against, storage)]
    edit = EditText(options.mask_pii, options.no_links) if options.mask_pii or options.no_links else None
    quality = JudgeQuality(load_rules(options.quality, storage))
    duplicates = RemoveDuplicates(options.threshold, against, edit)
    steps: Steps = [
        DropBlocked(Blocklist.read(split_paths(options.block, storage), storage)) if options.block else None,
        RespectOptOuts(options.opt_outs) if options.opt_outs else None,
        RespectRobots(options.agents, options.robots_crawl, archive) if options.respects_robots else None,
        KeepLanguages(options.lang, options.min_lang_confidence) if options.lang else None,
        DropContaminated(read_benchmarks(options.decontaminate, storage)) if options.decontaminate else None,
        RemoveRepeatedParagraphs(quality, duplicates) if options.dedup_paragraphs else None,
        quality,
        edit,
        *own_steps(options),
        KeepDuplicates() if options.dedup == "off" else duplicates,
    ]
    return list(filter(None, steps))


def own_steps(options: ExportOptions | CurateOptions) -> Steps:
    """The steps of both commands that come after the cheap rules."""
    return [
        Filter(options.filter) if options.filter else None,
        *(Score.opened(*one, options.batch_size, options.storage_options) for one in options.score.items()),
        *(Transform(one, number, options.batch_size) for number, one in enumerate(options.transform, 1)),
        Where(options.where) if options.where else None,
    ]


def check_columns(steps: Sequence[Step], source_columns: Sequence[Column], kept: Sequence[str] = ()) -> None:
    """Refuse a `where` that cannot work on the columns which it will get, and a step that replaces a `kept` one."""
    if later := [name for name in kept if name.lower() in LATER_COLUMNS]:
        raise UsageError(
            f"keep_columns: {later[0]} clashes with a column that curate or mix adds. Keep it under another name, as "
            f"in source_{later[0]}={later[0]}"
        )
    for place, step in enumerate(steps):
        if clashes := [
            column.name for column in step.columns if column.name in kept and column.name != "input_url"
        ]:
            raise UsageError(
                f"{clashes[0]} is both a kept column of the input and a new one: rename one of them"
            )
        if isinstance(step, Where):
            has_transforms = any(isinstance(one, Transform) for one in steps[:place])
            may_be_more = has_transforms or any(name in step.expression for name in kept)
            step.check(Pipeline(steps[:place], source_columns).documents, may_be_more)


def fit_to_input(steps: Sequence[Step], options: CurateOptions, datasets: Sequence[Dataset]) -> None:
    """Refuse an input that lacks a column which a step needs, and tell the pass for opt-outs what the inputs have."""
    check_input_columns(options.score, columns_of(datasets))
    for dataset in datasets:
        if "validation" in dataset.report.get("splits", ()):
            raise UsageError(
                f"{dataset.name} is a mix, and curating it would put its validation split among the rest: curate "
                "its input, and mix again"
            )
        _check_replaced_columns(dataset)
        if options.lang and not (dataset.has("language") and dataset.has("language_confidence")):
            raise UsageError(
                f"{dataset.name} lacks the column language or language_confidence, which lang needs"
            )
        if options.opt_outs and not dataset.has("opt_out"):
            problem = (
                f"{dataset.name} has no opt_out column, so {','.join(options.opt_outs)} cannot be respected"
            )
            if set(options.respect or ()) & set(options.opt_outs):
                raise UsageError(
                    f"{problem}. Export the pages again with this version, or leave them out of respect"
                )
            log.warning("%s, and pages that opted out are kept", problem)
    for step in steps:
        if isinstance(step, RespectOptOuts):
            against = [one for later in steps if isinstance(later, RemoveDuplicates) for one in later.against]
            step.removed_before = rows_with_opt_outs([*datasets, *against])
            step.are_recorded = all(one.has("opt_out") and _records_opt_outs(one) for one in datasets)


def _check_replaced_columns(dataset: Dataset) -> None:
    if dataset.has("text_length") and dataset.has("cluster_size"):  # curate wrote them
        return
    for field in columns_of([dataset]):
        if field.name in (*(signal.name for signal in SIGNALS), "cluster_size"):
            if not (pa.types.is_integer(field.type) or pa.types.is_floating(field.type)):
                raise UsageError(
                    f"{dataset.name} has a column {field.name}, a name that curate needs: rename it"
                )
            log.warning("the column %s of %s is replaced by a new one", field.name, dataset.name)


def _records_opt_outs(dataset: Dataset) -> bool:
    """A dataset that was curated from inputs with and without the column has nulls in it."""
    history = description_of(dataset).history
    return (
        history.command != "curate"
        or history.settings.get("respect") in (None, "none")
        or bool({"noai", "tdm", "noindex"} & set(history.topics))
    )
