"""This module opens a run folder for reading."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.tables import TRIALS, WINNERS, conformed
from sweep.core.workload import Entry, Timing
from sweep.store import merge
from sweep.store.files import Files
from sweep.store.journal import Contents, Outcomes, read_journal, segment_names
from sweep.store.manifest import FORMAT_VERSION, NAME
from sweep.store.manifest_types import ManifestContent
from sweep.store.merge import LIBRARIES, MERGED_THROUGH, RESULTS, WINNERS_PARQUET

_REMEDY = "give the folder or URI that `sweep run` wrote"


def _problem(stored: Mapping[str, Any]) -> Problem:
    """Rebuilds a problem. A field that an older folder lacks takes its default."""
    values = {field.name: stored[field.name] for field in fields(Problem) if field.name in stored}
    values["extras"] = tuple(stored.get("extras", "").split())
    return Problem(**values)


def _entry(stored: Mapping[str, Any]) -> Entry:
    """Rebuilds an entry without its kernel spaces, which the manifest lists separately."""
    return Entry(
        _problem(stored),
        Timing(**stored.get("timing", {})),
        stored.get("calls", 1),
        from_rocblas=stored.get("from_rocblas", False),
        other_calls=stored.get("other_calls", 0),
        signatures=tuple(stored.get("signatures", ())),
    )


class StoredRun:
    """A StoredRun is a run folder that is open for reading, without a lock.

    Opening anything else raises SweepError.

    A run that is unfinished, or still being written, reads as its journal stood at the opening.
    """

    def __init__(self, location: str | Files, journal: Contents | None = None) -> None:
        """Opens the folder. Its writer passes its own `journal`, which saves reading it again."""
        if journal:
            self._journal = journal
        try:
            self.files = Files(location) if isinstance(location, str) else location
        except InputError as error:
            raise InputError("RUN", error.message) from None
        self.location = self.files.location  # without a URI's secrets
        if self.files.local and not self.files.local.is_dir():
            raise InputError(self.location, f"is no folder; {_REMEDY}")
        # Listed first, so that the manifest knows every device in them.
        self._segments = segment_names(self.files)
        if (data := self.files.read(NAME)) is None:
            raise InputError(self.location, f"has no {NAME}, so it holds no run; {_REMEDY}")
        try:
            self.manifest: ManifestContent = json.loads(data)
            if (version := self.manifest["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    self.location,
                    f"has format version {version}, and this gemm-sweep reads up to "
                    f"{FORMAT_VERSION}; upgrade it",
                )
            stored = self.manifest["problems"]
            self.entries = [_entry(each) for each in stored.values()]
            self.problems = {id: e.problem for id, e in zip(stored, self.entries, strict=True)}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                self.location, f"has a {NAME} that is not gemm-sweep's; {_REMEDY}"
            ) from error

    @cached_property
    def winners(self) -> pa.Table:
        merged = self._merged(WINNERS_PARQUET, WINNERS)
        return merge.derive_winners(self._journal, self.entries) if merged is None else merged

    @cached_property
    def libraries(self) -> pa.Table:
        """Returns a winner's row for each library: its best solution against its own default."""
        merged = self._merged(LIBRARIES, WINNERS)
        return merge.derive_libraries(self._journal, self.entries) if merged is None else merged

    @cached_property
    def results(self) -> pa.Table:
        if (merged := self._merged(RESULTS, TRIALS)) is not None:
            return merged
        return pa.concat_tables([TRIALS.empty_table(), *merge.derive_results(self._journal)])

    @cached_property
    def sequences(self) -> list[dict[str, Any]]:
        names = self.manifest.get("sequences")
        return merge.derive_sequences(self._journal, names) if names else []

    def result_batches(self, columns: list[str]) -> Iterator[pa.Table]:
        """Yields `results` piece by piece, in bounded memory."""
        with self._current(RESULTS, TRIALS) as merged:
            if merged:
                for group in range(merged.num_row_groups):
                    yield merged.read_row_group(group, columns)
            else:
                yield from (each.select(columns) for each in merge.derive_results(self._journal))

    @cached_property
    def _journal(self) -> Contents:
        return read_journal(self.files, self._segments)

    @property
    def outcomes(self) -> Outcomes:
        return self._journal.outcomes

    def _merged(self, name: str, schema: pa.Schema) -> pa.Table | None:
        with self._current(name, schema) as merged:
            return conformed(merged.read().replace_schema_metadata(), schema) if merged else None

    @contextmanager
    def _current(self, name: str, schema: pa.Schema) -> Iterator[parquet.ParquetFile | None]:
        """Yields a derived table, or None if it is absent or lacks newer rows or columns."""
        if name not in self.files.names():
            yield None
            return
        with self.files.open(name) as source:
            try:
                table = parquet.ParquetFile(source)
                through = (table.schema_arrow.metadata or {}).get(MERGED_THROUGH, b"").decode()
                is_older = self._segments and set(schema.names) - set(table.schema_arrow.names)
                yield None if is_older or through < max(self._segments, default="") else table
            except (pa.ArrowException, OSError) as error:
                raise InputError(
                    self.location,
                    f"has a damaged {name}; remove that file, or run the sweep's command again",
                ) from error
