"""Files that every worker needs, such as a model. Those that cannot see one get it through the output folder."""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from ccrawl_dask.compute.scratch import Scratch, writing_to
from ccrawl_dask.dataset.folder import UNFINISHED, Folder
from ccrawl_dask.errors import DamagedError


def file_digest(path: str) -> str | None:
    """The SHA-256 of a local file's content, or None if it cannot be read here."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@dataclass
class SharedFile:
    """A file on the client. Only its name and its digest are sent with a task."""

    path: str
    digest: str
    # The folder that has a copy, if some worker cannot see the file itself.
    folder: Folder | None = None
    # Holds a file that this process made or downloaded, for as long as this object lives.
    scratch: Scratch | None = field(default=None, repr=False)

    @classmethod
    def holding(cls, value: object) -> SharedFile:
        """A new file, from which `value` gives the object back."""
        scratch = Scratch()
        with writing_to(scratch.path.parent), open(scratch.path / "value", "wb") as file:
            cloudpickle.dump(value, file)
        return cls(file.name, file_digest(file.name) or "", scratch=scratch)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "scratch": None}

    @property
    def _copy(self) -> str:
        return f"{UNFINISHED}/shared-{self.digest}"

    def is_here(self) -> bool:
        return os.path.isfile(self.path) and file_digest(self.path) == self.digest

    def copy_to(self, folder: Folder) -> None:
        with open(self.path, "rb") as file, folder.writing(self._copy) as copy:
            shutil.copyfileobj(file, copy)
        self.folder = folder

    def local_path(self) -> str:
        """Where this process can read the content, which is checked against its digest."""
        if self.is_here():
            return self.path
        if self.folder is not None:
            self.scratch = Scratch()
            path = str(self.scratch.path / os.path.basename(self.path))
            self.folder.system.get_file(self.folder.path(self._copy), path)
            if file_digest(path) == self.digest:
                return path
        raise DamagedError(f"a worker cannot read {self.path}, or it has changed: run the same command again")

    def value(self) -> Any:
        with open(self.local_path(), "rb") as file:
            return pickle.load(file)
