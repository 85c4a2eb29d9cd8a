"""The source behind `budget`: only some of the locations, chosen in rounds. Each round is a batch, like an append."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from ccrawl_dask.compute.engine import StoredTable, store, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.dataset.folder import CANDIDATES, part_name
from ccrawl_dask.dataset.manifest import Manifest
from ccrawl_dask.dataset.results import read_result
from ccrawl_dask.errors import DamagedError, UsageError
from ccrawl_dask.runner.resume import clear_for
from ccrawl_dask.runner.source import Part
from ccrawl_dask.sources.archive import ArchiveSource
from ccrawl_dask.sources.candidates import Candidates, Fetched
from ccrawl_dask.sources.locations import Locations
from ccrawl_dask.sources.parts import describe_locations
from ccrawl_dask.sources.plan import unreadable_plans

log = logging.getLogger("ccrawl_dask")

# More rounds find hardly more, and each ends with the workers waiting for the last request.
_ROUNDS, _SMALLEST_ROUND = 16, 10
_SAVED_ROWS = 200_000


@dataclass(eq=False, kw_only=True)
class Budget(Locations):
    # Whether any step chooses pages by what they say. If not, there is nothing to learn.
    has_conditions: bool
    _rounds: list[Manifest] = field(default_factory=list)

    @property
    def budget(self) -> int:
        assert self.options.budget
        return self.options.budget

    @cached_property
    def candidates(self) -> Candidates:
        locations = self.locations()
        has_urls = locations.has_values("url")
        if not self.has_conditions:
            log.warning("there is no where, lang or filter to learn from, so the budget takes an even sample")
        elif not has_urls:
            log.warning("the locations have no column url to learn from, so the budget takes an even sample")
        return Candidates(locations, self.folder, self.has_conditions and has_urls, self.options.dedup_digest)

    def resume(self, manifest: Manifest) -> Manifest:
        if (
            self.batch_number is not None
            and (first := manifest.batches[self.batch_number].rounds_from) is not None
        ):
            self._rounds = [batch for batch in manifest.batches if batch.rounds_from == first]
        if self.batch_number is not None and not (self._rounds or manifest.was_complete):
            raise UsageError(
                f"{self.folder.name} was begun without a budget: finish it as it was, or choose another folder"
            )
        return super().resume(manifest)

    @property
    def unspent(self) -> int:
        return max(0, self.budget - sum(batch.locations for batch in self._rounds))

    @property
    def round_size(self) -> int:
        return max(_SMALLEST_ROUND, -(-self.budget // _ROUNDS)) if self.has_conditions else self.budget

    def parts_for(self, locations: int) -> int:
        return -(-locations // min(self.round_size, self.options.part_size))

    def has_more(self, manifest: Manifest) -> bool:
        return self.unspent > 0 and super().has_more(manifest)

    def stored(self, limit: int) -> StoredTable:
        """The captures of a search are saved with the first round, so that later runs need not search again."""
        if self.query and self._rounds:
            first = self._rounds[0]
            with contextlib.suppress(DamagedError, IndexError):
                names = list(self.folder.part_files(f"{CANDIDATES}/{first.first_part}").values())
                with self.folder.parquet(names[0]) as file:
                    schema = file.schema_arrow
                saved = store(
                    [task("read-candidates", self.folder.read_table, name) for name in names], schema
                )
                if describe_locations(saved, self.options.dedup_digest) == first.found:
                    return saved
            log.warning(
                "%s/%s is missing or damaged, so the search is made again", self.folder.name, CANDIDATES
            )
        return super().stored(limit)

    def plan(self) -> Manifest:
        self.refuse_if_empty()
        self.carry_from(self.locations().schema)
        rounds, first = self._rounds, self.first_part
        size = min(self.unspent, self.round_size) if self.candidates.learns else self.unspent
        clear_for(self, range(first, first - (-size // self.options.part_size)))
        if rounds:
            self._say_yield()
            described, found = rounds[0].source, rounds[0].found
        else:
            described, found = self.described(), self._fingerprint()
            self._save_candidates()
        chosen, unchosen = self.candidates.best(Fetched.read(self.folder, range(first)), size)
        batch = dataclasses.replace(
            self.write_plans(self.cut_into_parts(chosen, first)),
            source=described,
            found=found,
            rounds_from=rounds[0].first_part if rounds else first,
            unchosen=unchosen,
            keeps_records=self.options.keep_records,
            first_part=first,
            figures={"candidates": found["locations"]},
            **({} if rounds else self.damage),
        )
        if first and not rounds:
            batch = dataclasses.replace(batch, already_held=found["locations"] - batch.locations - unchosen)
        if not batch.parts:
            return self.announce(batch)
        rounds.append(batch)
        return batch

    def parts(self, manifest: Manifest, batch_number: int, numbers: Sequence[int]) -> dict[int, Part]:
        batch = manifest.batches[batch_number]
        if any(batch.first_part == one.first_part for one in self._rounds):
            if lost := unreadable_plans(self.folder, batch, numbers):
                self._restore_round(batch, set(lost))
            return ArchiveSource.parts(self, manifest, batch_number, numbers)
        return super().parts(manifest, batch_number, numbers)

    def conclude(self, manifest: Manifest) -> dict[str, Any]:
        if not (rounds := self._rounds):
            return {}
        self._say_yield()
        figures = {"candidates": rounds[0].found["locations"], "rounds": list(map(self._yield_of, rounds))}
        if manifest.figures.get("budget_lifted"):
            figures["budget_lifted"] = False
        if not self.candidates.learns:
            return {**figures, "wanted_left": None}
        fetched = Fetched.read(self.folder, range(manifest.all_parts))
        return {**figures, "wanted_left": self.candidates.wanted_left(fetched, rounds[0].first_part)}

    def _yield_of(self, batch: Manifest) -> dict[str, int]:
        results = filter(None, self.folder.each(partial(read_result, self.folder), batch.numbers))
        return {"locations": batch.locations, "documents": sum(result.documents for result in results)}

    def _say_yield(self) -> None:
        locations, documents = self._yield_of(self._rounds[-1]).values()
        kept = f"{documents:,} of {locations:,} ({documents / locations:.0%})"
        log.info("round %d: kept %s; %s of the budget left", len(self._rounds), kept, f"{self.unspent:,}")

    def _save_candidates(self) -> None:
        self.folder.remove(path := f"{CANDIDATES}/{self.first_part}")
        stored = self.locations()
        saving = (
            stored.rows_task("save-candidates", partial(self.folder.write_table, part_name(path, n)), *edges)
            for n, edges in enumerate(stored.ranges(_SAVED_ROWS) if self.query else ())
        )
        list(computed(saving))

    def _restore_round(self, batch: Manifest, numbers: Collection[int]) -> None:
        """The parts before a round give the same choice again."""
        log.warning(
            "the plan of part %d of %s is missing or damaged, so it is made again",
            min(numbers),
            self.folder.name,
        )
        chosen, _ = self.candidates.best(Fetched.read(self.folder, range(batch.first_part)), batch.locations)
        self.write_again(self.cut_into_parts(chosen, batch.first_part), batch, numbers)
