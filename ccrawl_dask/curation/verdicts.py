"""The step over the whole dataset that finds duplicates, and its verdicts in `.state/duplicates/`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from ccrawl_dask.compute.engine import store, task
from ccrawl_dask.compute.tasks import computed
from ccrawl_dask.curation.by_part import for_each_part
from ccrawl_dask.curation.duplicates import INPUT_SCHEMA, KEY_FIELDS, RESULT_SCHEMA, find_duplicates
from ccrawl_dask.curation.inputs import RowRange
from ccrawl_dask.curation.stages import CLUSTER_SIZE, without_rules
from ccrawl_dask.curation.work import fetch_times, through_stages
from ccrawl_dask.dataset.folder import STATE, Folder, part_name
from ccrawl_dask.dataset.fragments import fragments_of, read_outcomes
from ccrawl_dask.errors import DamagedError
from ccrawl_dask.schema import METADATA, document_fields
from ccrawl_dask.stages.pipeline import Pipeline

VERDICTS = f"{STATE}/duplicates"
_COMPARED = [*KEY_FIELDS, *document_fields("url crawl_date fetch_time"), METADATA.field("canonical_url")]


def decide_duplicates(folder: Folder, pipeline: Pipeline, parts: int, against: Sequence[RowRange]) -> None:
    """Compare the documents in the fragments of all parts, and save each part's verdicts."""
    own = [task("read-keys", partial(_saved_keys, folder, number)) for number in range(parts)]
    keys = store([*own, *against_keys(pipeline, against)], INPUT_SCHEMA)
    found = find_duplicates(keys, pipeline.settings()["dedup"])
    keys.release()
    calls = {number: partial(_save, folder, number) for number in range(parts)}
    list(for_each_part("save-duplicates", found, calls))
    found.release()


def against_keys(pipeline: Pipeline, against: Sequence[RowRange]) -> list[Delayed]:
    """Tasks that give the keys of an earlier corpus, whose text is first edited as the new one's is."""
    chunks = [chunk for rows in against for chunk in rows.split(rows.chunk_rows)]
    return [
        task("hash-against", partial(_new_keys, without_rules(pipeline), *one)) for one in enumerate(chunks)
    ]


def keys_of_kept(outcomes: pa.Table, number: int, against: bool = False) -> pa.Table:
    """The input of `find_duplicates` for the rows that the stages kept."""
    kept = outcomes.filter(pc.is_null(outcomes["reason"]))
    made = {
        "part": np.full(len(kept), number),
        "against": np.full(len(kept), against),
        "fetch_time": fetch_times(kept),
    }
    columns = {name: made[name] if name in made else kept[name] for name in INPUT_SCHEMA.names}
    return pa.table(columns).cast(INPUT_SCHEMA)


def have_verdicts(folder: Folder, numbers: Iterable[int]) -> bool:
    """Whether all of these parts have verdicts that can be read."""
    return all(computed(task("check-duplicates", _is_readable, folder, number) for number in numbers))


def read_with_verdicts(
    number: int, folder: Folder, names: Sequence[str], fields: Sequence[pa.Field]
) -> pa.Table:
    """As `read_outcomes`, with the duplicates of part `number` marked."""
    outcomes = read_outcomes(folder, names, [*fields, CLUSTER_SIZE])
    verdicts = folder.read_table(part_name(VERDICTS, number), RESULT_SCHEMA.names)
    found = verdicts.take(pc.index_in(outcomes["rank"], verdicts["rank"].combine_chunks()))
    reason, survivor = found["reason"].cast(pa.string()), found["duplicate_of"].cast(pa.string())
    # A document of a curated dataset already stands for the copies that were removed then.
    size = pc.add(outcomes["cluster_size"], pc.subtract(pc.fill_null(found["cluster_size"], 1), 1))
    detail = pc.binary_join_element_wise("one of", found["cluster_size"].cast(pa.string()), "copies", " ")
    decided = {
        "reason": pc.coalesce(outcomes["reason"], reason),
        "detail": pc.if_else(pc.is_valid(reason), detail, None),
        "duplicate_of": survivor,
        "cluster_size": size,
    }
    return pa.table({**{name: outcomes[name] for name in outcomes.column_names}, **decided})


def _saved_keys(folder: Folder, number: int) -> pa.Table:
    return keys_of_kept(read_outcomes(folder, fragments_of(folder, number), _COMPARED), number)


def _new_keys(pipeline: Pipeline, number: int, rows: RowRange) -> pa.Table:
    return pa.concat_tables(
        keys_of_kept(table, number, True) for table in through_stages(pipeline, rows, 0, {})
    )


def _save(folder: Folder, number: int, verdicts: Iterable[pa.Table]) -> None:
    folder.write_table(part_name(VERDICTS, number), pa.concat_tables(verdicts))


def _is_readable(folder: Folder, number: int) -> bool:
    with contextlib.suppress(DamagedError):
        folder.read_table(part_name(VERDICTS, number), RESULT_SCHEMA.names)
        return True
    return False
