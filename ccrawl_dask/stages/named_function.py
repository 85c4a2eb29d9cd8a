"""A user's function that is given as `MODULE:FUNCTION`, in a flag or a job file."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import operator
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from ccrawl_dask.errors import UsageError

_loading = threading.RLock()


@dataclass(frozen=True)
class NamedFunction:
    """Calls the function, which each process loads once for a job.

    A module that is a single file travels with its source. So workers need not have the file, and a cluster
    that stays up never runs an older version of it. A module of a package is imported by its name.
    """

    module: str
    name: str
    # The working directory in which the function was named. Imports look there first.
    folder: str
    path: str = ""
    source: bytes = field(default=b"", repr=False)
    # Each job loads the module anew, since a file that it reads when it is imported may have changed.
    job: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)

    @classmethod
    def parse(cls, text: str) -> NamedFunction:
        """From `my_filters:keep` or `path/to/my_filters.py:keep`. Raises `UsageError` if it cannot be loaded."""
        module, _, name = (word.strip() for word in text.rpartition(":"))
        if not (module and name):
            raise UsageError(f"{text!r} is not of the form MODULE:FUNCTION, such as my_filters:keep")
        try:
            path = _file_of(module)
            found = cls(module, name, os.getcwd(), path, Path(path).read_bytes() if path else b"")
        except OSError as error:
            raise UsageError(f"cannot read {module}: {error.strerror}") from None
        found.load()
        return found

    def load(self) -> Callable[..., Any]:
        with _loading:
            return _load(self)

    def __call__(self, *arguments: Any) -> Any:
        return self.load()(*arguments)


def _file_of(module: str) -> str:
    """The module's source file, or "" if it is not a single file outside any package."""
    if module.endswith(".py"):
        return os.path.abspath(os.path.expanduser(module))
    if "." in module:
        return ""
    with _importing_from(os.getcwd()):
        spec = importlib.util.find_spec(module)
    is_single = spec and spec.origin and spec.origin.endswith(".py") and not spec.submodule_search_locations
    return str(spec.origin) if spec and is_single else ""


@functools.lru_cache(16)
def _load(named: NamedFunction) -> Callable[..., Any]:
    try:
        with _importing_from(named.folder):
            module = _from_source(named) if named.path else importlib.import_module(named.module)
        function = operator.attrgetter(named.name)(module)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".replace(_private_name(named), named.module)
        raise UsageError(f"cannot load {named.module}:{named.name}: {cause}") from None
    if not callable(function):
        raise UsageError(f"{named.module}:{named.name} is not a function")
    return function


def _private_name(named: NamedFunction) -> str:
    return f"_ccrawl_dask_user_{hashlib.sha256(named.source).hexdigest()[:16]}"


def _from_source(named: NamedFunction) -> ModuleType:
    # Dataclasses look their module up by its name. This name cannot replace anyone else's module.
    module = sys.modules[_private_name(named)] = ModuleType(_private_name(named))
    module.__file__ = named.path
    exec(compile(named.source, named.path, "exec", dont_inherit=True), vars(module))
    return module


@contextlib.contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    """`python -m` looks for modules in the working directory, and an installed program does not."""
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)
