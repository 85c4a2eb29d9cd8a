"""The stage behind `--block`."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from ccrawl_dask.runner.shared_files import SharedFile
from ccrawl_dask.runner.steps import Stage, dropping
from ccrawl_dask.stages.blocklist import Blocklist


class DropBlocked(Stage):
    sentence = "The pages on a block list were removed."

    def __init__(self, blocklist: Blocklist) -> None:
        self.description, self.file = blocklist.description, SharedFile.holding(blocklist)

    @property
    def reasons(self) -> dict[str, str]:
        return {"blocked": "The URL is on a block list"}

    @property
    def shared_files(self) -> list[SharedFile]:
        return [self.file]

    def settings(self) -> dict[str, Any]:
        return {"block": self.description}

    def setup(self) -> None:
        self.blocklist: Blocklist = self.file.value()

    def run(self, batch: pa.Table) -> pa.Table:
        return dropping(batch, "blocked", list(map(self.blocklist.match, batch["url"].to_pylist())))
