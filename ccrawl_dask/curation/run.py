"""`curate` from start to end: check, plan or resume, run, and report."""

from __future__ import annotations

import dataclasses
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ccrawl_dask.archive.config import Archive
from ccrawl_dask.compute.tasks import some_client
from ccrawl_dask.compute.workers import check_workers
from ccrawl_dask.curation.blocklist import STORED, Blocklist
from ccrawl_dask.curation.drive import CurateDriver
from ccrawl_dask.curation.excerpts import lost_excerpts
from ccrawl_dask.curation.inputs import Dataset, RowRange, columns_of, open_dataset
from ccrawl_dask.curation.options import CurateOptions
from ccrawl_dask.curation.origin import origin
from ccrawl_dask.curation.quality import Rules, load_rules
from ccrawl_dask.curation.robots import ROBOTS, decide_robots
from ccrawl_dask.curation.stages import pipeline_of
from ccrawl_dask.curation.verdicts import VERDICTS, have_verdicts
from ccrawl_dask.curation.work import RESERVED
from ccrawl_dask.dataset.card import with_card_values
from ccrawl_dask.dataset.evidence import READING, steps_of
from ccrawl_dask.dataset.export import describe, run_driver
from ccrawl_dask.dataset.folder import CARD, DONE, FRAGMENTS, PLAN, SKIPPED, UNFINISHED, Folder, part_name
from ccrawl_dask.dataset.lock import locked, refuse_if_in_use
from ccrawl_dask.dataset.manifest import Manifest, changes, refuse_changes
from ccrawl_dask.dataset.preflight import agreed_versions, check_folder, check_workers_read, check_workers_see
from ccrawl_dask.dataset.publish import check_publishing, publish, warn_if_too_large
from ccrawl_dask.dataset.read import says_complete
from ccrawl_dask.dataset.report import Report
from ccrawl_dask.dataset.results import read_results, result_name
from ccrawl_dask.dataset.work import Export
from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.index.crawls import choose_crawls
from ccrawl_dask.stages.pipeline import Pipeline
from ccrawl_dask.warc.plan import Coalescing

log = logging.getLogger("ccrawl_dask")


@dataclass(frozen=True)
class Curation:
    """One job. Its input is opened only when it is needed, since an export may have yet to write it."""

    paths: Sequence[str]
    options: CurateOptions
    folder: Folder
    rules: Rules
    blocklist: Blocklist | None
    against: Sequence[Dataset]

    @classmethod
    def checked(cls, paths: Sequence[str], options: CurateOptions, dry_run: bool) -> Curation:
        """Refuse what can be refused without a cluster, and without the input."""
        storage = options.storage_options
        folder = Folder.at(options.out, storage)
        for path in (*paths, *(options.against or ())):
            if folder.is_inside(source := Folder.at(path, storage)):
                raise UsageError(
                    f"out {folder.name} is in the dataset {source.name}, which curate never changes: choose "
                    "another folder"
                )
        rules = load_rules(options.quality, storage)
        if not dry_run:
            check_folder(folder)
            refuse_if_in_use(folder)
        blocklist = Blocklist.read(options.block, storage) if options.block else None
        against = [open_dataset(path, storage) for path in options.against or ()]
        if options.push and options.repo and not dry_run:
            check_publishing(options.repo)
        return cls(paths, options, folder, rules, blocklist, against)

    @cached_property
    def datasets(self) -> list[Dataset]:
        datasets = [open_dataset(path, self.options.storage_options) for path in self.paths]
        for dataset in datasets:
            _check_columns(dataset, self.options)
        return datasets

    @cached_property
    def parts(self) -> list[RowRange]:
        return [part for dataset in self.datasets for part in dataset.parts]

    @property
    def against_parts(self) -> list[RowRange]:
        return [part for dataset in self.against for part in dataset.parts]

    def check_input(self) -> None:
        if not self.parts:
            raise UsageError("the input holds no document, so no curated dataset was written")

    def pipeline(self, blocklist: Blocklist | None = None) -> Pipeline:
        return pipeline_of(self.options, columns_of(self.datasets), self.rules, blocklist or self.blocklist)

    def run(self, archive: Archive, progress: bool | None = None) -> Report:
        """Write or finish the curated dataset."""
        started = time.monotonic()
        self.check_input()
        with locked(self.folder) as folder, some_client() as client:
            check_workers(client)
            check_workers_see(client, folder, None)
            for dataset in (*self.datasets, *self.against):
                for rows in dataset.parts[:1]:
                    check_workers_read(client, rows.folder, rows.name)
            archive = archive.for_run()
            manifest = self._manifest(folder, archive)
            results, damage = read_results(folder, manifest)
            damage |= lost_excerpts(folder, results.values())
            results = {number: result for number, result in results.items() if number not in damage}
            for problem in damage.values():
                log.warning("%s/%s, so that part is made again", folder.name, problem)
            report = Report.of(folder.name, manifest, results.values())
            manifest = with_card_values(folder, manifest, report, **self._for_the_card())
            if not (says_complete(folder, report) and folder.exists(CARD)):
                manifest.write(folder)
                pipeline = self.pipeline(self.blocklist and self.blocklist.stored_in(folder))
                unfinished = [number for number in range(manifest.parts) if number not in results]
                undecided = self.options.dedup != "off" and not have_verdicts(folder, unfinished)
                # Duplicates are found from the fragments of all parts, and a finished part has none left.
                again = {*damage, *(results if undecided else ())}
                results = {number: result for number, result in results.items() if number not in again}
                report = Report.of(folder.name, manifest, results.values())
                describe(folder, manifest, report := dataclasses.replace(report, complete=False))
                folder.remove(*map(result_name, again))
                versions = agreed_versions(client, pipeline)
                if self.options.respects_robots and unfinished:
                    manifest = self._with_robots(folder, manifest, archive, report)
                steps = tuple(step for step in steps_of(pipeline) if step != READING)
                # As with whole files, there is no plan of locations: every row is in a fragment.
                export = Export(
                    archive, folder, pipeline, versions, Coalescing(), False, True, unproven=steps
                )
                driver = CurateDriver(
                    *(client, export, manifest, results),
                    parts=self.parts,
                    against=self.against_parts,
                    duplicates_undecided=undecided,
                )
                report = run_driver(driver, progress, started)
            folder.remove(UNFINISHED, *([FRAGMENTS, STORED] if report.complete else []))
            return report

    def push(self) -> None:
        if self.options.push and self.options.repo:
            publish(self.folder, self.options.repo)

    def _for_the_card(self) -> dict[str, object]:
        options, inputs = self.options, zip(self.paths, self.datasets, strict=True)
        origins = [origin(path, dataset, options.storage_options) for path, dataset in inputs]
        return {"title": options.title, "license": options.license, "inputs": origins}

    def _manifest(self, folder: Folder, archive: Archive) -> Manifest:
        """The folder's manifest if it belongs to this job, and a new one if it has nothing to resume."""
        pipeline, counts = self.pipeline(), list(map(len, self.parts))
        source = {"datasets": [dataset.description for dataset in self.datasets]}
        settings = {**pipeline.settings(), "against": [one.description for one in self.against] or None}
        if (stored := Manifest.read(folder)) and not stored.void:
            if not stored.curated:
                raise UsageError(f"{folder.name} belongs to an export: choose another folder")
            refuse_changes(folder, "options", changes(stored.options, settings))
            refuse_changes(folder, "input", changes(stored.source, source))
            layouts = ({"columns": stored.columns}, {"columns": pipeline.documents.names})
            refuse_changes(folder, "columns", changes(*layouts))
            return stored
        if stored:
            failed = [part_name(SKIPPED, number) for number in read_results(folder, stored)[0]]
            folder.remove(*failed, DONE, FRAGMENTS, PLAN, ROBOTS, VERDICTS)
        if self.options.push and self.options.repo:
            warn_if_too_large(self.options.repo, sum(counts))
        # As ids, because `latest` means another crawl next month.
        robots = (
            {"crawls": choose_crawls(archive, self.options.robots_crawl)}
            if self.options.respects_robots
            else {}
        )
        columns = pipeline.documents.names
        return Manifest(
            settings, source, len(counts), sum(counts), [], columns, part_locations=counts, robots=robots
        )

    def _with_robots(self, folder: Folder, manifest: Manifest, archive: Archive, report: Report) -> Manifest:
        try:
            hosts = decide_robots(folder, self.parts, self.options.agents, archive, manifest.robots["crawls"])
        except IncompleteError as error:
            raise report.attached_to(error) from None
        except UsageError:
            # There is no such crawl, so the folder accepts the corrected job.
            if "hosts" not in manifest.robots:
                dataclasses.replace(manifest, void=True).write(folder)
            raise
        manifest = dataclasses.replace(manifest, robots={**manifest.robots, "hosts": hosts})
        manifest.write(folder)
        return manifest


def _check_columns(dataset: Dataset, options: CurateOptions) -> None:
    if taken := [name for schema in dataset.schemas for name in schema.names if name in RESERVED]:
        raise UsageError(f"{dataset.name} has a column {taken[0]}, a name that curate needs: rename it")
    if options.lang and not (dataset.has("language") and dataset.has("language_confidence")):
        raise UsageError(f"{dataset.name} lacks the column language or language_confidence, which lang needs")
    if options.opt_outs and not dataset.has("opt_out"):
        problem = f"{dataset.name} has no opt_out column, so {','.join(options.opt_outs)} cannot be respected"
        if options.respect is not None:
            raise UsageError(
                f"{problem}. Export the pages again with this version, or respect only robots or none"
            )
        log.warning("%s, and pages that opted out are kept", problem)
