"""This module reads and writes hipBLASLt override files."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sweep.core.dtypes import size_of
from sweep.core.errors import InputError
from sweep.core.fields import MX
from sweep.core.gpus import fp8_flavour
from sweep.core.hipblaslt_releases import release_of
from sweep.core.problem import Problem
from sweep.core.units import MIB, format_bytes
from sweep.core.workload import Entry, Timing
from sweep.exporters.c_parsing import c_fields, c_integer, is_transposed, numbered_lines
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
    stamp_of,
)
from sweep.providers import HIPBLASLT
from sweep.readers.rocm.bench_calls import BenchCall
from sweep.readers.rocm.bench_kinds import bench_scale
from sweep.readers.rocm.bench_options import read_call
from sweep.readers.rocm.hipblaslt_override import COLUMNS, is_hipblaslt_override, read_entry

_STAMP = "Git Version: "
_SIZES, _OPERANDS = ("batch_count", "m", "n", "k"), ("a_type", "b_type", "c_type")
_NEEDED = ("transA", "transB", *_SIZES, *_OPERANDS, "compute_type", "solution_index")
_TYPES = "f32_r f64_r f16_r bf16_r i8_r i32_r f6_r bf6_r f4_r f8_r bf8_r f8_fnuz_r bf8_fnuz_r"
_COMPUTE_TYPES = "f32_r xf32_r f64_r i32_r f32_f16_r f32_bf16_r"
_FIRST_COMPUTE_TYPES = ("f32_r", "f64_r", "i32_r")  # those that ROCm 6.4 reads
_HIT = re.compile(r"Find solution with index: ([0-9]{1,18})")
_MISS = re.compile(r"No valid (?:solution index|entries) found in override file")
_LAUNCH = re.compile(r"hipblaslt-bench( .* --solution_index +([0-9]{1,18})\b.*)")


def _spelled(dtype: str) -> str:
    return f"{dtype.removesuffix('_ocp')}_r"


def _key_cells(problem: Problem) -> dict[str, str]:
    types = {name: _spelled(getattr(problem, name)) for name in (*_OPERANDS, "compute_type")}
    if problem.compute_type == "f16":
        types["compute_type"] = "f32_r"  # hipBLASLt computes, logs and looks it up as that
    sizes = map(str, (problem.batch, problem.m, problem.n, problem.k))
    cells = {"transA": problem.trans_a, "transB": problem.trans_b}
    return cells | dict(zip(_SIZES, sizes, strict=True)) | types


def _key(cells: dict[str, str]) -> Hashable:
    for name in (*_OPERANDS, "compute_type"):
        known = (_TYPES if name in _OPERANDS else _COMPUTE_TYPES).split()
        if cells[name] not in known:
            raise ValueError(
                f"{name} is {cells[name][:40]!r}, and hipBLASLt reads only {', '.join(known)}"
            )
    return (
        *(is_transposed(cells[name], name) for name in ("transA", "transB")),
        *(c_integer(cells[name], name) for name in _SIZES),
        *(cells[name] for name in (*_OPERANDS, "compute_type")),
    )


def _item(line: int, header: list[str], values: list[str]) -> Item:
    if header[-1] == f"{_NEEDED[-1]}\r":
        raise ValueError("a carriage return spoils its header's last name; use LF endings")
    ahead = iter(header)
    if missing := next((name for name in _NEEDED if name not in ahead), None):
        raise ValueError(f"its header lacks {missing}; name {', '.join(_NEEDED)} in this order")
    cells = dict(zip(header, values, strict=False))
    if "solution_index" not in cells:
        raise ValueError("it ends before solution_index; give it a value for each column")
    key, index = _key(cells), c_integer(cells["solution_index"], "solution_index")
    if index < 1:
        raise ValueError("its index is below 1; tune this problem again")
    problem = None
    with suppress(InputError):
        if isinstance(call := read_entry(cells, ""), BenchCall):
            problem = call.problem
    return Item(line, key, HIPBLASLT, index, problem, cells.get("solution_name", ""))


def _load_stamp(first: str, loaded: Loaded) -> None:
    _, found, stamp = first.partition(_STAMP)
    if found:
        loaded.stamps[HIPBLASLT] = stamp.strip(), 1
    if stamp.endswith("\r"):
        why = "a carriage return spoils the stamp, so the whole file is ignored; use LF endings"
        loaded.faults.append(FileFault("line_ending", [1], why))
    if not (found and re.fullmatch(r"\S*\r?", stamp)):
        why = f"the whole file is ignored; begin it with '{_STAMP}REVISION', with no further blanks"
        loaded.faults.append(FileFault("stamp", [1], why))


def _row(choice: Choice, origin: Origin) -> str:
    problem = choice.problem
    moved = map(problem.layout, "abcd" if problem.reads_c else "abd")
    moved_bytes = problem.batch * sum(size_of(each.dtype, each.rows * each.cols) for each in moved)
    cells: dict[str, object] = {
        **problem.as_dict(),
        **_key_cells(problem),
        **{f"scale{x.upper()}": bench_scale(problem, x) for x in "abcd"},
        "grouped_gemm": 0,
        "amaxD": int(problem.amax),
        "alpha": repr(problem.alpha).removesuffix(".0"),
        "beta": repr(problem.beta).removesuffix(".0"),
        "d_type": _spelled(problem.d_type),
        "activation_type": problem.activation,
        "bias_vector": int(bool(problem.bias_type)),
        "bias_type": _spelled(problem.bias_type or problem.d_type),
        "rotating_buffer": (choice.entry.timing.rotating_bytes or 0) // MIB,
        "hipblaslt-Gflops": f"{problem.flops / choice.time_us / 1e3:.6g}",
        "hipblaslt-GB/s": f"{moved_bytes / 2**30 / choice.time_us * 1e6:.6g}",
        "us": f"{choice.time_us:.6g}",
        "solution_index": choice.solution_index,
        "gcnArchName": origin.target,
        "CUs": origin.compute_units,
    }
    row = ",".join(str(cells[name]) for name in COLUMNS)
    return (
        row
        if release_of(origin.builds[HIPBLASLT]).override_has_all_types
        else row.replace("_fnuz", "")
    )


class HipblasltFormat(OverrideFormat):
    """HipblasltFormat is the file that HIPBLASLT_TUNING_OVERRIDE_FILE names."""

    title = "hipBLASLt"
    libraries = (HIPBLASLT,)
    on_collision = "up to ROCm 10.0 hipBLASLt tries only one of them, which in 6.4 is the last"
    log_recipe = "HIPBLASLT_LOG_MASK=32"
    _has_all_types = True

    def recognises(self, text: str) -> bool:
        return is_hipblaslt_override(text)

    def load(self, text: str) -> Loaded:
        loaded, header = Loaded(), None
        _load_stamp(text.partition("\n")[0], loaded)
        for number, line in numbered_lines(text):
            fields, above, header = c_fields(line.lstrip()), header, None
            if "transA" in line and above is None:
                header = fields
            elif "transA" not in line and len(fields) > 1:
                loaded.entries += 1
                try:
                    if above is None:
                        raise ValueError(
                            "no header is read directly above it, so only builds from before "
                            "May 2025 load it; put one header before every entry"
                        )
                    loaded.items.append(_item(number, above, fields))
                except ValueError as fault:
                    loaded.drop(number, str(fault))
            elif number > 1 and _STAMP in line:
                later = line.partition(_STAMP)[2].strip()
                if later != loaded.stamps.get(HIPBLASLT, ("",))[0]:
                    why = "only line 1 is compared, and another build's entries follow; remove them"
                    loaded.faults.append(FileFault("stamp", [number], why))
        return loaded

    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading:
        """Prefers the log's launch lines, which name the problem; a hit has only the index."""
        hits, logged = set(), False
        commands: Counter[tuple[str, int]] = Counter()
        for line in log:
            if hit := _HIT.search(line):
                hits.add(int(hit[1]))
            elif launch := _LAUNCH.search(line):
                commands[launch[1], int(launch[2])] += 1
            logged = logged or bool(hits or commands or _MISS.search(line))
        line_of = {(item.key, item.solution_index): item.line for item in items}
        reading = LogReading(used := set[int](), [])
        for (arguments, index), calls in commands.items():
            with suppress(InputError):
                if isinstance(call := read_call(HIPBLASLT, arguments.split(), ""), BenchCall):
                    row = line_of.get((self._key_or_none(call.problem), index))
                    used.update(filter(None, [row]))
                    reading.calls.append(
                        LoggedCalls(Entry(call.problem, Timing(), calls), bool(row))
                    )
        if reading.calls:
            return reading
        lines = {item.line for item in items if item.solution_index in hits}
        return LogReading(lines if logged else None, [])

    def _key_or_none(self, problem: Problem) -> Hashable:
        with suppress(CannotHold):
            return self.key(problem)
        return None

    def dropped_by(self, item: Item, builds: Mapping[str, str]) -> str:
        assert isinstance(item.key, tuple)
        *operands, compute_type = item.key[-len(_OPERANDS) - 1 :]
        if release_of(builds[HIPBLASLT]).override_has_all_types:
            if {"f8_r", "bf8_r"} & set(operands) and fp8_flavour(builds["arch"]) == "fnuz":
                return "since ROCm 7.0 f8_r means OCP, which this GPU lacks; write f8_fnuz_r"
        elif any("fnuz" in each for each in operands):
            return "ROCm 6.4 has no names with fnuz; write f8_r or bf8_r"
        elif compute_type not in _FIRST_COMPUTE_TYPES:
            return f"ROCm 6.4 does not read {compute_type}; remove the entry"
        return ""

    def prepare(self, origin: Origin, like: Loaded | None, workspace_bytes: int | None) -> None:
        super().prepare(origin, like, workspace_bytes)
        self._has_all_types = release_of(origin.builds[HIPBLASLT]).override_has_all_types

    def key(self, problem: Problem) -> Hashable:
        cells = _key_cells(problem)
        if others := sorted(set(problem.blocks.values()) - {MX}):
            raise CannotHold(f"hipBLASLt has no {' or '.join(others)} scales")
        if not self._has_all_types:
            if cells["compute_type"] not in _FIRST_COMPUTE_TYPES:
                raise CannotHold("ROCm 6.4 does not read its compute type in an override file")
            cells["b_type"] = cells["a_type"]  # it is not compared
        try:
            return _key(cells)
        except ValueError:
            raise CannotHold("the override file has no names for its types") from None

    def render(
        self, choices: Sequence[Choice], others: Sequence[Problem], origin: Origin, path: Path
    ) -> ExportOutput:
        build = origin.builds[HIPBLASLT]
        stamp = stamp_of(HIPBLASLT, build)
        if not (stamp or release_of(build).override_takes_empty_stamp):
            raise InputError(
                origin.model,
                f"its hipBLASLt ({build}) has no git revision for the file's stamp; "
                "deploy through --format tunableop or aiter",
            )
        # These columns, with a header above each row, suit the positional reader and the later one.
        header = ",".join(COLUMNS)
        entries = "".join(f"    {header}\n    {_row(each, origin)}\n" for each in choices)
        notes = ["Keep the file on a local disk: hipBLASLt may open it again at every query."]
        if need := max(each.workspace_bytes for each in choices):
            notes.append(
                f"A solution is passed over unless the application gives it its workspace, which "
                f"is up to {format_bytes(need)}."
            )
        if not stamp:
            notes.append(
                f"This build ({build}) has no git revision, so another such build would take the "
                "file too, and misread its indexes. Remove the file when you upgrade."
            )
        variables = {"HIPBLASLT_TUNING_OVERRIDE_FILE": str(path)}
        return ExportOutput({path: f"{_STAMP}{stamp}\n{entries}"}, variables, notes)
