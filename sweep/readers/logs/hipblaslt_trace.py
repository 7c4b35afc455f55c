"""This module reads the line that hipBLASLt logs for each matmul under HIPBLASLT_LOG_MASK=2."""

import re
from collections.abc import Iterator
from dataclasses import fields as fields_of
from operator import attrgetter, le

from sweep.core.dtypes import DTYPES
from sweep.core.errors import InputError
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.layout import stored_shapes
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.workload import Entry, Timing, Workload
from sweep.readers.block_scales import MX_SCALES
from sweep.readers.defaults import InputDefaults
from sweep.readers.fields import Fields, build_problem
from sweep.readers.logs.lines import CUT_OFF, LineReader, LoggedCall
from sweep.readers.rocm.bench_calls import LeftOut
from sweep.readers.rocm.epilogues import EPILOGUES

_MARKER = "[Trace][rocblaslt_matmul]"
_POINTER = re.compile(r"=0x[0-9a-f]+")
_FIELDS = [each.name for each in fields_of(Problem)]
_values_of = attrgetter(*_FIELDS)
_END = " stream="
_EXTENTS = re.compile(
    r" rows=([1-9][0-9]{0,8}) cols=([1-9][0-9]{0,8}) ld=([1-9][0-9]{0,8})(?=[] ])"
)
_PAIRS = r"(?:\w++=[^\s\[\]=]++ *+)++"
_RECORD = re.compile(
    "".join(rf" +{name.upper()}=\S+ {name.upper()}desc=\[(?P<{name}>{_PAIRS})\]" for name in "abcd")
    + rf" computeDesc=\[(?P<matmul>{_PAIRS})\] (?P<call>{_PAIRS})stream="
)
_TYPES = {
    **{f"R_{bits}F": f"f{bits}" for bits in (16, 32, 64)},
    "R_16BF": "bf16",
    "R_8I": "i8",
    "R_32I": "i32",
    "C_32F": "f32_c",
    "C_64F": "f64_c",
    "R_8F_E4M3_FNUZ": "f8_fnuz",
    "R_8F_E5M2_FNUZ": "bf8_fnuz",
    "R_8F_E4M3": "f8",
    "R_8F_E5M2": "bf8",  # older releases log both flavours so
    "R_6F_E2M3": "f6",
    "R_6F_E3M2": "bf6",
    "R_4F_E2M1": "f4",
}
_COMPUTE_TYPES = {
    **{f"COMPUTE_{bits}F": f"f{bits}" for bits in (16, 32, 64)},
    "COMPUTE_32XF": "xf32",
    "COMPUTE_32I": "i32",
    "COMPUTE_32F_16F": "f32_f16",
    "COMPUTE_32F_16BF": "f32_bf16",
}
_EPILOGUES = {f"EPILOGUE_{name}": each for name, each in EPILOGUES.items()}
_EPILOGUES |= {f"EPILOGUE_DGELU_{name}": EPILOGUES[name] for name in ("BGRADA", "BGRADB")}
_SMALLEST_FLOAT, _SMALLEST_NORMAL_FLOAT = 2.0**-149, 2.0**-126


class _Pairs(dict[str, Value]):
    """A _Pairs holds the `key=value` words of one part of a line."""

    def __init__(self, text: str, place: str) -> None:
        pairs = (word.partition("=") for word in text.split())
        super().__init__((key, Value(value, key, place)) for key, _, value in pairs)
        self._place = place

    def __missing__(self, key: str) -> Value:
        raise InputError(self._place, f"this trace line has no {key}; other output may be in it")

    def element_type(self, key: str, default: str | None = None) -> str:
        if default and (key not in self or self[key].text == "Invalid"):
            return default
        return _TYPES[self[key].choice(_TYPES)]


class HipblasltTrace(LineReader):
    """HipblasltTrace reads the matrices' layouts and the matmul's descriptor from each line."""

    marker = _MARKER

    def __init__(self, file: str, defaults: InputDefaults, workload: Workload) -> None:
        super().__init__(file, defaults, workload)
        # A log's lines differ in little but their extents, so the rest is read once.
        self._by_rest: dict[tuple[str, ...], LoggedCall] = {}

    def records(self, line: str) -> Iterator[str]:
        for piece in line.split(_MARKER)[1:]:
            end = piece.find(_END)
            yield "=0".join(_POINTER.split(piece[: end + len(_END)] if end >= 0 else piece))

    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut:
        parts = _EXTENTS.split(record)
        alike = self._by_rest.get(rest := tuple(parts[::4]))
        if alike and (problem := _resized(alike.entry.problem, parts)):
            return LoggedCall(Entry(problem, alike.entry.timing, repeats), alike.notes)
        call = self._read_whole(record, place, repeats)
        if isinstance(call, LoggedCall) and len(rest) == len("abcd") + 1:
            self._by_rest[rest] = call
        return call

    def _read_whole(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut:
        if not (found := _RECORD.fullmatch(record)):
            return CUT_OFF
        layouts = {name: _Pairs(found[name], place) for name in "abcd"}
        matmul, call = _Pairs(found["matmul"], place), _Pairs(found["call"], place)
        if isinstance(fields := _matrices(layouts, matmul), LeftOut):
            return fields
        notes: list[str] = []
        fields |= _epilogue(matmul, fields["d_type"], notes) | _scalars(call, fields, notes)
        if (bits := min(DTYPES[fields[name]].bits for name in ("a_type", "b_type"))) < 8:
            fields |= MX_SCALES
            notes.append("a trace records no scales, so these types are given plain MX ones")
        elif bits == 8:
            notes.append(
                "a trace records no scales of A and B, so none are assumed; "
                "HIPBLASLT_LOG_MASK=32 records them"
            )
        timing = Timing(workspace_bytes=call["workSpaceSizeInBytes"].integer(0, LARGEST_STRIDE))
        return LoggedCall(Entry(build_problem(fields, lambda _: place), timing, repeats), notes)


def _resized(problem: Problem, parts: list[str]) -> Problem | None:
    """Returns the problem with a line's extents, or None if they need a closer look."""
    rows, cols, lds = (list(map(int, parts[first::4])) for first in (1, 2, 3))
    m, n, k = rows[3], cols[3], cols[0] if problem.trans_a == "N" else rows[0]
    shapes = stored_shapes(m, n, k, problem.trans_a, problem.trans_b)
    agree = list(shapes.values()) == list(zip(rows, cols, strict=True)) and all(map(le, rows, lds))
    if not agree or problem.batch > 1 or problem.e_type:
        return None
    changes: Fields = {"m": m, "n": n, "k": k}
    for name, ld, columns in zip("abcd", lds, cols, strict=True):
        changes[f"ld{name}"], changes[f"stride_{name}"] = ld, ld * columns
    return Problem.from_all_fields(dict(zip(_FIELDS, _values_of(problem), strict=True)) | changes)


def _matrices(layouts: dict[str, _Pairs], matmul: _Pairs) -> Fields | LeftOut:
    """Returns the sizes, layouts and types."""
    compute = _COMPUTE_TYPES[matmul["computeType"].choice(_COMPUTE_TYPES)]
    trans = [matmul[f"trans{name}"].choice(("OP_N", "OP_T", "OP_C"))[-1] for name in "AB"]
    shapes = {
        name: (layout["rows"].integer(least=0), layout["cols"].integer(least=0))
        for name, layout in layouts.items()
    }
    (m, n), k = shapes["d"], shapes["a"][1 if trans[0] == "N" else 0]
    if 0 in (m, n, k):
        return LeftOut("a size of 0 leaves nothing to multiply")
    batches = {
        each["batch_count"].integer() if "batch_count" in each else 1 for each in layouts.values()
    }
    if shapes != stored_shapes(m, n, k, *trans) or len(batches) > 1:
        return LeftOut("the rows, columns or batch counts of its matrices do not agree")
    fields: Fields = {"m": m, "n": n, "k": k, "batch": batches.pop(), "compute_type": compute}
    fields["trans"] = "".join(trans)
    for name, layout in layouts.items():
        # The library has no name for i32.
        unnamed = "i32" if compute == "i32" and name in "cd" else None
        fields[f"{name}_type"] = layout.element_type("type", unnamed)
        fields[f"ld{name}"] = layout["ld"].integer()
        if fields["batch"] > 1:
            fields[f"stride_{name}"] = layout["batch_stride"].integer(0, LARGEST_STRIDE)
    return fields


def _epilogue(matmul: _Pairs, output: str, notes: list[str]) -> Fields:
    epilogue = _EPILOGUES[matmul["epilogue"].choice(_EPILOGUES)]
    fields = epilogue.fields(
        bias_type=matmul.element_type("biasType", output),
        e_type=matmul.element_type("epilogueAuxDataType", output),
    )
    ld = matmul.get("epilogueAuxLd")
    if epilogue.has_e and ld and ld.integer(least=0):
        fields["lde"] = ld.integer()
    if epilogue.activation == "clamp":
        notes.append("a trace records no bounds of a clamp, so 0 and infinity are assumed")
    return fields


def _scalars(call: _Pairs, fields: Fields, notes: list[str]) -> Fields:
    """Returns alpha and beta. The library prints their first four bytes as f32, in any type."""
    found: Fields = {"alpha_vector": "alphaVector" in call}
    compute = fields["compute_type"]
    if compute in ("f16", "f64") or fields["a_type"].endswith("_c"):
        notes.append("a trace garbles an alpha and beta that are not f32, so 1 and 0 are assumed")
        return found
    for name in ("beta",) if found["alpha_vector"] else ("alpha", "beta"):
        number = call[name].number()
        is_integer = compute == "i32" and 0 < number < _SMALLEST_NORMAL_FLOAT
        found[name] = round(number / _SMALLEST_FLOAT) if is_integer else number
    return found
