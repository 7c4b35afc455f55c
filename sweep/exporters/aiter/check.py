"""This module reads one of aiter's 8-bit or 4-bit tables as aiter does, for `sweep check`."""

import csv
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from sweep.core.dtypes import resolve_fp8
from sweep.core.errors import SweepError
from sweep.core.workload import Entry, Timing
from sweep.exporters.aiter.rows import (
    Cells,
    Key,
    backend_of,
    cells_of,
    key_of,
    missing_columns,
    split_rows,
    table_named,
)
from sweep.exporters.c_parsing import c_integer
from sweep.exporters.overrides import (
    FileFault,
    FileReader,
    Item,
    Loaded,
    LoggedCalls,
    LogReading,
)
from sweep.servers.aiter_catalog import Catalog, Kernel
from sweep.servers.aiter_tables import A8W8_SHUFFLED, ASSEMBLY, WEIGHT_TYPES, Table, problem_of

_ARCHS = "gfx942", "gfx950"
_TYPES = {name: dtype for dtype, name in WEIGHT_TYPES.items()}
_LOGGED = re.compile(
    r"shape (?:is )?M:(?P<M>[0-9]+), N:(?P<N>[0-9]+), K:(?P<K>[0-9]+),?"
    r"(?: q_dtype_w:(?P<weights>[\w.]+),)? "
    r"(?:found padded_M: (?P<row>[0-9]+), N:[0-9]+, K:[0-9]+ is tuned(?: on cu_num = [0-9]+|,)"
    r"|not found tuned config) in (?P<file>.+?)(?: ?, (?:kernel name|will use)|!)"
)
_TUNE_AGAIN = "give the file to `sweep run` to tune it again"


class TableReader(FileReader):
    """A TableReader reads one table. It asks the installed aiter, if any, for its kernels."""

    title = "aiter"
    on_collision = "aiter raises an error for that, so keep one"
    log_recipe = "AITER_LOG_TUNED_CONFIG=1"

    def __init__(self, table: Table, path: str) -> None:
        self.table, self._name = table, Path(path).name
        self._kernels = cache(lambda arch: Catalog().kernels(table, arch))

    def load(self, text: str) -> Loaded:
        loaded = Loaded()
        try:
            (first, header), *rows = split_rows(text)
        except csv.Error as error:
            loaded.drop(1, f"it is no CSV: {error}")
            return loaded
        loaded.entries = len(rows)
        if missing := missing_columns(self.table, header):
            columns = ",".join(self.table.columns)
            why = f"aiter fails without {', '.join(missing)}; begin with {columns}"
            loaded.faults.append(FileFault("header", [first], why))
            return loaded
        # aiter drops a row that repeats another in every cell.
        for cells, line in {tuple(cells): line for line, cells in reversed(rows)}.items():
            try:
                row = cells_of(header, list(cells))
                loaded.items.append(Item(line, key := self._key(row), None, -1, None))
                self._check_kernel(key, row, line, loaded)
            except ValueError as fault:
                loaded.drop(line, str(fault))
        loaded.items.reverse()
        return loaded

    def _key(self, row: Cells) -> Key:
        table, key = self.table, key_of(self.table, row)
        backend, known = backend_of(table, row), (*table.lists, *table.other_backends)
        if backend not in known:
            raise ValueError(f"libtype is {backend[:40]!r}; use one of {', '.join(known)}")
        if c_integer(row["splitK"], "splitK") < 0 and backend != ASSEMBLY:
            raise ValueError("splitK is negative; use 0 for no split")
        if table.is_typed and key.arch in _ARCHS:
            own = WEIGHT_TYPES["i8"], WEIGHT_TYPES[resolve_fp8("f8", key.arch)]
            if key.weights not in own:
                raise ValueError(f"q_dtype_w is {key.weights[:40]!r}; use {' or '.join(own)}")
            if table is A8W8_SHUFFLED and (backend == ASSEMBLY) != (key.weights == own[0]):
                raise ValueError(f"aiter takes assembly for int8 alone, and always; {_TUNE_AGAIN}")
        return key

    def _check_kernel(self, key: Key, row: Cells, line: int, loaded: Loaded) -> None:
        listed = self.table.lists.get(backend := backend_of(self.table, row))
        if not listed or key.arch not in _ARCHS:
            return
        try:
            kernel: Kernel | None = self._kernels(key.arch).get(row["kernelName"])
        except SweepError as error:
            loaded.notes[f"Not checked for stale kernels, since {error}"] = None
            return
        if not kernel or kernel.backend != backend:
            why = f"this machine's aiter has no such {backend} kernel for {key.arch}"
        elif listed.goes_by_id and c_integer(row["kernelId"], "kernelId") not in kernel.ids:
            why = "aiter goes by kernelId, which in this machine's is another kernel's"
        else:
            return
        loaded.faults.append(FileFault("stale", [line], f"{why}; {_TUNE_AGAIN}"))

    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading:
        """Counts all rows as used once one is, since a table keeps those of other models."""
        rows = {item.key[2:] for item in items if isinstance(item.key, Key)}
        calls = []
        for found in (each for line in log for each in _LOGGED.finditer(line)):
            file = Path(found["file"]).name
            if file != self._name and table_named(file) is not self.table:
                continue
            m, n, k = (int(found[name]) for name in "MNK")
            weights = found["weights"] or ""
            if min(m, n, k) > 0 and (weights in _TYPES or not self.table.is_typed):
                problem = problem_of(self.table, m, n, k, _TYPES.get(weights, "f8"))
                is_covered = bool(found["row"]) and (int(found["row"]), n, k, weights) in rows
                calls.append(LoggedCalls(Entry(problem, Timing(), from_aiter=True), is_covered))
        is_used = any(each.is_covered for each in calls)
        return LogReading({item.line for item in items if is_used} if calls else None, calls)
