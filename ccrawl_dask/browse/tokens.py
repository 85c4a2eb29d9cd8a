"""Documents as token files in Megatron's format: a `.bin` of bare tokens, and an `.idx` of where each document is."""

from __future__ import annotations

import contextlib
import logging
import re
import struct
from collections import Counter
from collections.abc import Iterable
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ccrawl_dask.browse.outputs import whole_file_in
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.dataset.history import description_of
from ccrawl_dask.dataset.open import Dataset
from ccrawl_dask.errors import UsageError
from ccrawl_dask.runner.shared_files import file_digest
from ccrawl_dask.spellings import counted
from ccrawl_dask.text.tokenizer import Tokenizer, tokenizer_file

log = logging.getLogger("ccrawl_dask")

COLUMNS = pa.schema({"markdown": pa.string(), "split": pa.string()})
# Megatron's numbers for the types of a token.
_TYPE_CODES = {"uint16": 8, "int32": 4}


class TokenFiles:
    def __init__(self, name: str, end_token: str | None, dataset: Dataset) -> None:
        self.tokenizer = Tokenizer(path := tokenizer_file(name))
        self.end_token, self.end = self.tokenizer.end_of_text(end_token)
        self.type = np.dtype("<u2" if self.tokenizer.largest_id() < 1 << 16 else "<i4")
        self.description = f"tokenizer {(digest := file_digest(path) or '')}, end {self.end}"
        mixed_with, _, start = description_of(dataset).history.settings.get("tokenizer", "").rpartition("#")
        if not digest.startswith(start):
            log.warning(
                "%s was mixed with another tokenizer, %s, so its counts differ", dataset.name, mixed_with
            )
        self._unknown = 0
        self._files, self._tokens = Counter[str](), Counter[str]()

    def write(self, folder: Folder, part: Iterable[pa.Table]) -> None:
        """Write a pair of files for each split that this part has."""
        with contextlib.ExitStack() as stack:
            bins: dict[str, tuple[IO[bytes], list[int]]] = {}
            for table in part:
                splits = pc.fill_null(table["split"], "train")
                for split in pc.unique(splits).to_pylist():
                    if split not in bins:
                        name = f"{self._stem(split)}.bin"
                        bins[split] = stack.enter_context(whole_file_in(folder, name)), []
                    file, lengths = bins[split]
                    for ids in self.tokenizer.encode(
                        table["markdown"].filter(pc.equal(splits, split)).to_pylist()
                    ):
                        file.write(np.array([*ids, self.end], self.type).tobytes())
                        self._unknown += ids.count(self.tokenizer.unknown)
                        lengths.append(len(ids) + 1)
        for split, (_, lengths) in bins.items():
            with whole_file_in(folder, f"{self._stem(split)}.idx") as file:
                file.write(self._index(np.array(lengths, np.int64)))
            self._files[split] += 1
            self._tokens[split] += sum(lengths)

    def say_totals(self) -> None:
        for split, tokens in self._tokens.items():
            ending = f"with {self.end_token} after each document"
            log.info("%s: %s as %s, %s", split, counted(tokens, "token"), self.type.name, ending)

        if self._unknown:
            share = f"{self._unknown / self._tokens.total():.2%}"
            log.warning(
                "%s of the tokens stand for text that the tokenizer does not know, and which is lost", share
            )

    def _stem(self, split: str) -> str:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", split):
            raise UsageError(
                f"the column split has the value {split[:60]!r}, which cannot start a file's name: use lower-case "
                "words such as train and validation"
            )
        return f"{split}-{self._files[split]:05d}"

    def _index(self, lengths: np.ndarray) -> bytes:
        head = struct.pack(
            "<9sQBQQ", b"MMIDIDX\0\0", 1, _TYPE_CODES[self.type.name], len(lengths), len(lengths) + 1
        )
        offsets = (lengths.cumsum() - lengths) * self.type.itemsize
        arrays = lengths.astype("<i4"), offsets.astype("<i8"), np.arange(len(lengths) + 1, dtype="<i8")
        return head + b"".join(array.tobytes() for array in arrays)
