"""This module reads and writes aiter's table of tuned bf16 GEMMs.

The table's sizes are row-major: its M is our n, and its N is our m.
"""

import csv
import io
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep.core.dtypes import is_fp8
from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.units import MIB, count
from sweep.core.workload import Entry, Timing
from sweep.exporters.c_parsing import c_integer
from sweep.exporters.overrides import (
    CannotHold,
    Choice,
    ExportOutput,
    FileFault,
    Item,
    Loaded,
    LoggedCalls,
    LogReading,
    Origin,
    OverrideFormat,
)
from sweep.providers import HIPBLASLT
from sweep.servers.aiter_tables import rounded_tokens

_KEY = ("gfx", "cu_num", "M", "N", "K", "bias", "dtype", "outdtype", "scaleAB", "bpreshuffle")
_RESULT = ("libtype", "solidx", "splitK", "us", "kernelName", "err_ratio", "tflops", "bw")
_UNTIMED = 0, 0, "", 0.0, 0, 0  # from splitK on
_LATER_COLUMNS = ("gfx", "bpreshuffle")
_LIBTYPES = ("hipblaslt", "torch", "asm", "skinny", "triton", "flydsl", "opus", "rocblas")
_NAMES = {
    "bf16": "torch.bfloat16",
    "f16": "torch.float16",
    "f32": "torch.float32",
    "f8_ocp": "torch.float8_e4m3fn",
    "f8_fnuz": "torch.float8_e4m3fnuz",
}
_TYPES = {name: dtype for dtype, name in _NAMES.items()}
_HIT = re.compile(
    r"dtype='(?P<dtype>[\w.]+)' otype='(?P<outdtype>[\w.]+)' bias=(?P<bias>\w+), "
    r"scaleAB=(?P<scaleAB>\w+), bpreshuffle=(?P<bpreshuffle>\w+) found padded_M: (?P<M>[0-9]+), "
    r"N:(?P<N>[0-9]+), K:(?P<K>[0-9]+) is tuned on cu_num = (?P<cu_num>[0-9]+)"
)
_ASKED = re.compile(
    r"shape is M:(?P<M>[0-9]+), N:(?P<N>[0-9]+), K:(?P<K>[0-9]+) dtype='(?P<dtype>[\w.]+)' "
    r"otype='(?P<outdtype>[\w.]+)' bias=(?P<bias>\w+), scaleAB=(?P<scaleAB>\w+), "
    r"bpreshuffle=(?P<bpreshuffle>\w+)"
)
_MISS = "not found tuned config in"


class _Shape(NamedTuple):
    """A _Shape is the key of a row, without the device."""

    tokens: int
    features: int
    depth: int
    bias: bool
    dtype: str
    outdtype: str
    scaled: bool
    shuffled: bool


def _shape(cells: dict[str, str]) -> _Shape:
    def switch(name: str) -> bool:
        # pandas reads these spellings as booleans, or as numbers that equal them.
        if (text := cells.get(name, "False")).lower() not in ("true", "false", "1", "0"):
            raise ValueError(f"{name} is {text[:40]!r}; write True or False")
        return text.lower() in ("true", "1")

    for name in ("dtype", "outdtype"):
        if not re.fullmatch(r"torch\.\w+", cells[name]):
            raise ValueError(f"{name} is {cells[name][:40]!r}; write it like torch.bfloat16")
    m, n, k = (c_integer(cells[name], name) for name in "MNK")
    bias, scaled, shuffled = switch("bias"), switch("scaleAB"), switch("bpreshuffle")
    return _Shape(m, n, k, bias, cells["dtype"], cells["outdtype"], scaled, shuffled)


def _problem(shape: _Shape) -> Problem | None:
    if shape.shuffled or min(shape[:3]) < 1 or not {shape.dtype, shape.outdtype} <= _TYPES.keys():
        return None
    output, scale = _TYPES[shape.outdtype], "scalar" if shape.scaled else "none"
    return Problem.fill(
        m=shape.features,
        n=shape.tokens,
        k=shape.depth,
        dtype=_TYPES[shape.dtype],
        trans_a="T",
        c_type=output,
        d_type=output,
        bias_type=output if shape.bias else None,
        scale_a=scale,
        scale_b=scale,
    )


def _shape_of(problem: Problem) -> _Shape:
    if problem.features:
        raise CannotHold(f"in this table of aiter's, hipBLASLt gets no {problem.features[0]}")
    if not {problem.a_type, problem.d_type} <= _NAMES.keys():
        raise CannotHold("aiter's table has no names for its types")
    dtype, outdtype = _NAMES[problem.a_type], _NAMES[problem.d_type]
    bias, scaled = bool(problem.bias_type), problem.scale_a != "none"
    shape = _Shape(problem.n, problem.m, problem.k, bias, dtype, outdtype, scaled, shuffled=False)
    if _problem(shape) != problem:
        raise CannotHold(
            "aiter's table holds only linear layers: TN, packed, with no batch, alpha, beta, "
            "activation or scale vectors, and a bias of the output's type"
        )
    return shape


def _item(line: int, cells: dict[str, str]) -> Item:
    shape, units = _shape(cells), c_integer(cells["cu_num"], "cu_num")
    if cells["libtype"] not in _LIBTYPES:
        raise ValueError(f"libtype is {cells['libtype'][:40]!r}; use one of {', '.join(_LIBTYPES)}")
    index = c_integer(cells["solidx"], "solidx") if cells["libtype"] == HIPBLASLT else -1
    device = cells.get("gfx", ""), units
    library = HIPBLASLT if index >= 0 else None
    return Item(line, (device, shape), library, index, _problem(shape), device=device)


def _roundings(shape: _Shape) -> list[_Shape]:
    """Returns the rows that aiter tries, in turn, for a shape that has no row of its own."""
    return [shape._replace(tokens=n) for n in rounded_tokens(shape.tokens, shape.features)]


def _rounded_onto(written: Iterable[_Shape], others: Iterable[Problem]) -> list[Problem]:
    """Returns the problems that aiter would round onto a row that was not made for them."""
    taken, found = set(written), []
    for problem in sorted(others, key=lambda each: -each.n):  # rounding only goes up
        if (shape := _shape_of(problem)) not in taken and not taken.isdisjoint(_roundings(shape)):
            taken.add(shape)
            found.append(problem)
    return found


def _is_skinny(problem: Problem, units: int) -> bool:
    """Returns whether aiter's default for this problem is one of its own kernels."""
    bounds = (1, 2 * units, 9216), (4, units, 9216), (8, units, 5120), (16, units, 256)
    narrow = problem.a_type == problem.d_type != "f32" and not is_fp8(problem.a_type)
    return (
        narrow
        and problem.k % 8 == 0
        and any(problem.n <= m and problem.m <= n and problem.k <= k for m, n, k in bounds)
    )


class AiterFormat(OverrideFormat):
    """AiterFormat is the CSV table that AITER_CONFIG_GEMM_BF16 names."""

    title = "aiter"
    libraries = (HIPBLASLT,)
    on_collision = "aiter raises an error for that, so keep one"
    log_recipe = "AITER_LOG_TUNED_CONFIG=1"
    workspace_bytes = 256 * MIB
    beyond_workspace = "would fail in aiter"

    def recognises(self, text: str) -> bool:
        return bool(re.search(r"^.{0,1000}\b(?:libtype|solidx)\b", text, re.M))

    def load(self, text: str) -> Loaded:
        loaded = Loaded()
        # pandas accepts a byte order mark and carriage returns.
        reader = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
        try:
            (first, header), *rows = [(reader.line_num, cells) for cells in reader if cells]
        except csv.Error as error:
            loaded.drop(reader.line_num, f"it is no CSV: {error}")
            return loaded
        loaded.entries = len(rows)
        needed = [name for name in (*_KEY, "libtype", "solidx") if name not in _LATER_COLUMNS]
        if missing := [name for name in needed if name not in header]:
            why = f"aiter fails without {', '.join(missing)}; begin with {','.join(_KEY + _RESULT)}"
            loaded.faults.append(FileFault("header", [first], why))
            return loaded
        if missing := [name for name in _LATER_COLUMNS if name not in header]:
            names = ", ".join(missing)
            why = f"current aiter fails on this file alone, as it lacks {names}; add it"
            loaded.faults.append(FileFault("header", [first], why))
        for number, cells in rows:
            try:
                if len(cells) > len(header):
                    raise ValueError("it has more cells than the header; remove the others")
                padded = cells + [""] * len(header)
                loaded.items.append(_item(number, dict(zip(header, padded, strict=False))))
            except ValueError as fault:
                loaded.drop(number, str(fault))
        return loaded

    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading:
        """aiter logs a shape once in each process, so these counts are not those of its calls."""
        line_of = {
            (item.device[1], item.key[1]): item.line
            for item in items
            if item.device and isinstance(item.key, tuple)
        }
        reading, logged = LogReading(used := set[int](), []), False
        for line in log:
            hit, asked, row = _HIT.search(line), _ASKED.search(line), None
            logged = logged or bool(hit) or _MISS in line
            with suppress(ValueError):  # other output may break into a line
                if hit and (row := line_of.get((int(hit["cu_num"]), _shape(hit.groupdict())))):
                    used.add(row)
                if asked and (problem := _problem(_shape(asked.groupdict()))):
                    reading.calls.append(LoggedCalls(Entry(problem, Timing()), bool(row)))
        return reading if logged else LogReading(None, [])

    def key(self, problem: Problem) -> Hashable:
        return _shape_of(problem)

    def holds(self, problem: Problem) -> bool:
        with suppress(CannotHold):
            return bool(_shape_of(problem))
        return False

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        if _is_skinny(choice.problem, origin.compute_units):
            raise CannotHold("aiter's default for it is a kernel of its own, which was not timed")

    def render(
        self, choices: Sequence[Choice], others: Sequence[Problem], origin: Origin, path: Path
    ) -> ExportOutput:
        if ":" in str(path):
            raise InputError("-o", "aiter splits its variable at colons; choose a path without one")
        lines, written = [",".join(_KEY + _RESULT)], {}
        for each in choices:
            problem, shape = each.problem, _shape_of(each.problem)
            written[shape] = problem
            # kernelName stays empty: aiter ignores a row unless that is the kernel's name, and
            # we have only the solution's.
            result = HIPBLASLT, each.solution_index, 0, f"{each.time_us:.6g}", "", 0.0
            moved_bytes = sum(problem.layout(name).span_bytes for name in "abd")
            speeds = problem.flops / each.time_us / 1e6, moved_bytes / each.time_us / 1e3
            cells = origin.arch, origin.compute_units, *shape, *result
            lines.append(",".join([*map(str, cells), *(f"{speed:.2f}" for speed in speeds)]))
        notes = [
            f"The file has no stamp, and holds only for hipBLASLt {origin.builds[HIPBLASLT]}.",
            "It replaces aiter's shipped tables, whose own kernels were not timed.",
        ]
        if shared := sum(shape in _roundings(shape) and shape.tokens > 2 for shape in written):
            notes.append(
                f"aiter rounds M up to find a row, so {count(shared, 'row')} will also serve "
                "sizes that were not checked."
            )
        if defaults := _rounded_onto(written, others):
            notes.append(
                f"aiter's own default is written for {count(len(defaults), 'problem')} of the run "
                "that would otherwise be rounded onto another's row."
            )
        for problem in defaults:
            own = ("skinny", 2) if _is_skinny(problem, origin.compute_units) else ("torch", 0)
            key = origin.arch, origin.compute_units, *_shape_of(problem)
            lines.append(",".join(map(str, (*key, *own, *_UNTIMED))))
        variables = {"AITER_CONFIG_GEMM_BF16": str(path)}
        return ExportOutput({path: "\n".join(lines) + "\n"}, variables, notes)
