"""This module implements `sweep export --format aiter`, which writes one or all of its tables."""

import csv
import io
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from sweep.core.errors import InputError, SweepError
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.core.units import count
from sweep.exporters.aiter.bf16 import AiterFormat
from sweep.exporters.aiter.layer_rows import Rows, layer_rows, with_added
from sweep.exporters.aiter.rows import Cells, Key, backend_of, read_rows, table_named
from sweep.exporters.base import ExportOptions, ExportResult
from sweep.exporters.deploy import MIN_GAIN, WinnersExport, choose_model
from sweep.exporters.servers.entries import Tuned
from sweep.exporters.writing import write_files
from sweep.providers import AITER, HIPBLASLT
from sweep.servers.aiter_catalog import Catalog, kernel_and_split
from sweep.servers.aiter_tables import ASSEMBLY, WEIGHT_TYPES, Table, table_for
from sweep.store.stored import StoredRun

T = TypeVar("T")

_BF16_FILE = "bf16_tuned_gemm.csv"
_REBUILD = (
    "aiter compiles a table's CK kernels into itself, and until then ignores a new row or raises "
    "an error. Start your application once with AITER_REBUILD=1, or give it an empty AITER_JIT_DIR."
)


class AiterExport(WinnersExport):
    """An AiterExport writes the table that a file is for, or every table into a folder."""

    def __init__(self) -> None:
        super().__init__(AiterFormat)

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        model = choose_model(run, options.model)
        tables = _Tables(run, model, MIN_GAIN if options.min_gain is None else options.min_gain)
        has_bf16 = HIPBLASLT in run.manifest["devices"][model]["builds"] and any(
            AiterFormat().holds(entry.problem.for_arch(tables.arch)) for entry in run.entries
        )
        if path.is_dir() or (tables.tuned and not path.suffix and not path.exists()):
            results = [tables.export(table, path / table.file_name) for table in tables.tuned]
            if has_bf16 or not results:
                results.append(super().export(run, path / _BF16_FILE, options))
            lines = [line for each in results for line in (*each.lines, "")][:-1]
            return ExportResult(lines, any(each.is_written for each in results))

        table = table_named(path.name) if tables.tuned else None
        if not table and tables.tuned and not has_bf16:
            table, *others = tables.tuned
            if others:
                names = ", ".join(each.name for each in tables.tuned)
                raise InputError("-o", f"the run has rows for {names}; name a folder")
        result = tables.export(table, path) if table else super().export(run, path, options)
        if unwritten := [each.name for each in tables.tuned if each is not table]:
            result.lines.insert(
                0, f"For the run's {' and '.join(unwritten)} too, give -o a folder."
            )
        return result


class _Tables:
    """_Tables holds what aiter's own kernels did in a run on one device model, by table."""

    def __init__(self, run: StoredRun, model: str, min_gain: float) -> None:
        self._device = device = run.manifest["devices"][model]
        self.arch = device["arch"]
        self.tuned: dict[Table, list[Tuned]] = defaultdict(list)
        self._unfinished: dict[Table, list[Problem]] = defaultdict(list)
        for id, entry in zip(run.problems, run.entries, strict=True):
            if not (table := table_for(problem := entry.problem.for_arch(self.arch))):
                continue
            result, tuned = run.outcomes.get(model, {}).get(id), None
            if isinstance(result, ProblemResult):
                tuned = Tuned.of(AITER, problem, entry.calls, result, min_gain)
            if tuned:
                self.tuned[table].append(tuned)
            else:
                self._unfinished[table].append(problem)

    def _catalog(self) -> Catalog:
        try:
            catalog = Catalog()
        except SweepError as error:
            raise SweepError(f"a table needs aiter's kernel ids and rows, but {error}") from error
        here, build = catalog.kernels_identity(self.arch), self._device["builds"][AITER]
        if not build.startswith(here):
            raise SweepError(
                f"the run had aiter {build}, and this machine has {here}; "
                "export where the run's is installed"
            )
        return catalog

    def _key(self, table: Table, problem: Problem) -> Key:
        weights = WEIGHT_TYPES[problem.a_type] if table.is_typed else ""
        units = self._device["compute_units"]
        return Key(self.arch, units, problem.n, problem.m, problem.k, weights)

    def _row(self, table: Table, catalog: Catalog, tuned: Tuned) -> Cells:
        problem, (name, split) = tuned.problem, kernel_and_split(tuned.chosen)
        kernel, time_us = catalog.kernels(table, self.arch)[name], tuned.chosen_us
        key = self._key(table, problem)
        cells = dict(zip(("gfx", "cu_num", "M", "N", "K", "q_dtype_w"), key, strict=True))
        cells |= {"libtype": kernel.backend, "kernelId": kernel.ids[0], "splitK": split}
        cells |= {"us": f"{time_us:.6g}", "kernelName": name, "errRatio": 0.0}
        cells["tflops"] = f"{problem.flops / time_us / 1e6:.2f}"
        cells["bw"] = f"{problem.operation.least_bytes / time_us / 1e3:.2f}"
        return {column: str(cells[column]) for column in table.columns}

    def export(self, table: Table, path: Path) -> ExportResult:
        if ":" in str(path := path.absolute()):
            raise InputError("-o", "aiter splits its variable at colons; choose a path without one")
        catalog, tuned = self._catalog(), _by_key(self.tuned[table], partial(self._key, table))
        sources = [path] if path.is_file() and path.stat().st_size else catalog.table_files(table)
        old = {key: cells for each in sources for key, cells in read_rows(table, each).items()}
        lines = [f"Left out, with no result of aiter: {p}" for p in self._unfinished[table]]
        lines += [
            f"{t.problem} keeps its default: {t.why_not}" for t in tuned.values() if t.why_not
        ]

        old_layers, added, gaining = _by_layer(old), Rows(), list[Tuned]()
        for layer, own in _by_layer(tuned).items():
            winners = {key: self._row(table, catalog, t) for key, t in own.items() if t.gains}
            rows = layer_rows(table, old_layers[layer], own, winners)
            added |= rows.copies | rows.winners
            gaining += map(own.__getitem__, rows.winners)
            lines += [
                f"Left out: {own[key].problem}, since aiter would use "
                + (
                    "the kernel of another type's row for it"
                    if other == key
                    else f"its row for {own[other].problem} too, which it was not shown to suit"
                )
                for key, other in rows.left_out.items()
            ]
        if not gaining:
            return ExportResult([*lines, f"No problem gains, so {path} was not written."], False)

        written = with_added(old, added)
        lines += write_files({path: _csv(table, written).encode()})
        before_us = sum(each.calls * each.default_us for each in tuned.values())
        after_us = before_us - sum(t.calls * (t.default_us - t.chosen_us) for t in gaining)
        whose = "that it had" if sources == [path] else "that aiter loads today"
        lines += [
            f"Wrote {count(len(gaining), 'solution')} to {path}, with "
            f"{count(len(written) - len(gaining), 'row')} {whose}",
            f"With these rows, the tuned calls take {after_us:,.2f} us instead of "
            f"{before_us:,.2f} us: {before_us / after_us:.3f}x",
            "aiter rounds M up to find a row, so a row may also serve sizes that were not tuned.",
        ]
        if any(backend_of(table, cells) != ASSEMBLY for cells in added.values()):
            lines.append(_REBUILD)
        if table_named(path.name) is not table:
            lines.append(
                f"Call it {table.file_name}, or aiter's miss lines will not say the types."
            )
        return ExportResult([*lines, "", f"export {table.variable}={shlex.quote(str(path))}"])


def _by_key(tuned: Iterable[Tuned], key_of: Callable[[Problem], Key]) -> dict[Key, Tuned]:
    """Returns the heaviest last. Problems that share a key are the same launch to aiter."""
    found: dict[Key, Tuned] = {}
    for each in sorted(tuned, key=lambda each: each.calls * each.default_us):
        lighter = found.pop(key := key_of(each.problem), None)
        found[key] = each._replace(calls=each.calls + (lighter.calls if lighter else 0))
    return found


def _by_layer(items: Mapping[Key, T]) -> dict[Key, dict[Key, T]]:
    layers: dict[Key, dict[Key, T]] = defaultdict(dict)
    for key, item in items.items():
        layers[key._replace(tokens=0, weights="")][key] = item
    return layers


def _csv(table: Table, rows: Rows) -> str:
    columns = dict.fromkeys([*table.columns, *(name for row in rows.values() for name in row)])
    writer = csv.DictWriter(text := io.StringIO(), list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(cells | {"gfx": key.arch} for key, cells in rows.items())
    return text.getvalue()
