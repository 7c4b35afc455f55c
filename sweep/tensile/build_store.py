"""This module keeps builds: in the run's folder, and in a cache that later runs draw on."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import msgspec

from sweep.core.errors import SweepError
from sweep.core.trials import Failure
from sweep.core.units import count
from sweep.tensile.build import Build

FOLDER = "builds"


class Folder(Protocol):
    """A Folder holds files that appear whole or not at all. It raises SweepError."""

    def names(self, folder: str = "") -> list[str]: ...
    def read(self, name: str) -> bytes | None: ...
    def write(self, name: str, data: bytes) -> None: ...
    def make_folder(self, name: str = "") -> None: ...


class _Summary(msgspec.Struct):
    """A _Summary is a build without its archive, so that many can be searched quickly."""

    arch: str
    indexes: dict[str, int]
    failures: dict[str, Failure]
    scope: str


@dataclass
class _Stored:
    """A _Stored says where a build lies, and whether it has been read back whole."""

    id: str
    summary: _Summary
    folder: Folder
    is_checked: bool = False

    def read(self) -> Build | None:
        own, archive = self.summary, None
        with suppress(SweepError):
            archive = self.folder.read(f"{FOLDER}/{self.id}.zip") if own.indexes else b""
        build = Build(own.arch, own.indexes, own.failures, archive or b"")
        return build if build.id == self.id else None


class BuildStore:
    """A BuildStore finds the build that holds a fork. A damaged build counts as absent.

    A generator does not say whether it dropped a fork as invalid or as another's repeat. So the
    cache vouches for a rejection only within one `scope`, which stands for the same configs.
    """

    def __init__(self, run: Folder, cache: Folder | None = None, scope: str = "") -> None:
        self._run, self._cache, self._scope = run, cache, scope
        self._by_fork: dict[tuple[str, str], _Stored] = {}  # by architecture and name
        self._outcomes: dict[tuple[str, str], str] = {}  # of the forks that this command needed
        if cache:
            with suppress(SweepError):
                self._load(cache)
        self._load(run)

    def _load(self, folder: Folder) -> None:
        for name in folder.names(FOLDER):
            id, _, suffix = name.partition(".")
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                if suffix == "json" and (data := folder.read(f"{FOLDER}/{name}")):
                    self._index(_Stored(id, msgspec.json.decode(data, type=_Summary), folder))

    def _index(self, stored: _Stored) -> None:
        own, is_cached = stored.summary, stored.folder is self._cache
        self._by_fork |= {(own.arch, name): stored for name in own.indexes}
        for name, failure in own.failures.items():
            # The machine may have caused a crash, so another run tries again.
            if not is_cached or (failure.status == "unsupported" and own.scope == self._scope):
                self._by_fork.setdefault((own.arch, name), stored)

    def _write(self, folder: Folder, build: Build) -> _Stored:
        summary = _Summary(build.arch, dict(build.indexes), dict(build.failures), self._scope)
        folder.make_folder(FOLDER)
        if build.archive:
            folder.write(f"{FOLDER}/{build.id}.zip", build.archive)
        folder.write(f"{FOLDER}/{build.id}.json", msgspec.json.encode(summary))
        return _Stored(build.id, summary, folder, is_checked=True)

    def add(self, build: Build) -> None:
        stored = self._write(self._run, build)
        self._by_fork |= {(build.arch, name): stored for name in (*build.indexes, *build.failures)}
        self._outcomes |= {(build.arch, name): "built" for name in build.indexes}
        for name, failure in build.failures.items():
            is_rejected = failure.status == "unsupported"
            self._outcomes[build.arch, name] = "rejected" if is_rejected else "failed"
        if self._cache:
            with suppress(SweepError):
                self._write(self._cache, build)

    def _find(self, arch: str, name: str) -> _Stored | None:
        if not (stored := self._by_fork.get((arch, name))) or stored.is_checked:
            return stored
        if not (build := stored.read()):
            self._by_fork = {key: each for key, each in self._by_fork.items() if each is not stored}
            return None
        if stored.folder is self._cache:
            vouched = {
                n: f for n, f in build.failures.items() if self._by_fork.get((arch, n)) is stored
            }
            copy = self._write(self._run, replace(build, failures=vouched))
            stored.id, stored.summary, stored.folder = copy.id, copy.summary, copy.folder
        stored.is_checked = True
        return stored

    def has(self, arch: str, name: str) -> bool:
        """Says whether the fork needs no building, since it is built or cannot be."""
        if found := bool(self._find(arch, name)):
            self._outcomes.setdefault((arch, name), "from the cache")
        return found

    def builds_of(
        self, arch: str, names: Iterable[str], without: Iterable[str] = ()
    ) -> list[Build]:
        """Returns the builds that hold these forks, but for those whose ids are in `without`."""
        found = {each.id: each for name in names if (each := self._find(arch, name))}
        return [build for id in found.keys() - without if (build := found[id].read())]

    def describe(self) -> str:
        """Returns what became of the forks that this command needed, if it needed any."""
        counts = Counter(self._outcomes.values())
        kinds = "built", "from the cache", "rejected", "failed"
        parts = ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds)
        return f"{count(len(self._outcomes), 'fork')}: {parts}" if self._outcomes else ""
