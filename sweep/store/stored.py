"""This module opens a run folder for reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from sweep.core.errors import InputError
from sweep.core.tables import TRIALS, WINNERS, conformed
from sweep.store import merge
from sweep.store.files import Files
from sweep.store.journal import Contents, Outcomes, read_journal, segment_names
from sweep.store.manifest import NAME, read_manifest
from sweep.store.merge import LIBRARIES, MERGED_THROUGH, RESULTS, WINNERS_PARQUET

_REMEDY = "give the folder or URI that `sweep run` wrote"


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
        if not (found := read_manifest(self.files, _REMEDY)):
            raise InputError(self.location, f"has no {NAME}, so it holds no run; {_REMEDY}")
        self.manifest, self.entries = found
        ids = self.manifest["problems"]
        self.problems = {id: each.problem for id, each in zip(ids, self.entries, strict=True)}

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
                table = parquet.ParquetFile(source, page_checksum_verification=True)
                through = (table.schema_arrow.metadata or {}).get(MERGED_THROUGH, b"").decode()
                is_older = self._segments and set(schema.names) - set(table.schema_arrow.names)
                yield None if is_older or through < max(self._segments, default="") else table
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise InputError(
                    self.location,
                    f"has a damaged {name}; remove that file, or run the sweep's command again",
                ) from error
