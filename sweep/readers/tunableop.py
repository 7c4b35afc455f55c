"""This module reads PyTorch's TunableOp files, either untuned or with results.

Their sizes are already column-major.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.layout import stored_shapes
from sweep.core.problem import Problem
from sweep.core.values import Value
from sweep.core.workload import Entry, Timing, Workload
from sweep.readers.block_scales import MX_SCALES
from sweep.readers.fields import Fields, build_problem

TYPES = {
    "float": "f32",
    "double": "f64",
    "Half": "f16",
    "BFloat16": "bf16",
    "Float8_e4m3fn": "f8_ocp",
    "Float8_e5m2": "bf8_ocp",
    "Float8_e4m3fnuz": "f8_fnuz",
    "Float8_e5m2fnuz": "bf8_fnuz",
    "Float4_e2m1fn_x2": "f4",
    "c10::complex<float>": "f32_c",
    "c10::complex<double>": "f64_c",
}
TF32 = "tf32"  # f32 in memory, computed as xf32
PLAIN, WITH_BIAS, BATCHED, SCALED = KINDS = (
    "GemmTunableOp",
    "GemmAndBiasTunableOp",
    "GemmStridedBatchedTunableOp",
    "ScaledGemmTunableOp",
)
VALIDATOR = "Validator"
BLAS_PARAMS = "BLAS_PARAMS:"  # opens the last field under PYTORCH_TUNABLEOP_BLAS_LOG=1
_BLAS_PARAMS_IGNORED = (
    "BLAS_PARAMS is ignored, and only written back by `sweep export`; to tune with its alpha, "
    "beta and strides, add a log of the same calls"
)

# A bias's type is spelled as a ScalarType, which differs from the above in case alone.
_TYPES = {name.lower(): dtype for name, dtype in TYPES.items()} | {TF32: "f32"}
_TYPE = "|".join(map(re.escape, _TYPES))
_OP = re.compile(
    rf"(?P<kind>{'|'.join(KINDS)})_(?P<a>{_TYPE})(?:_(?P<b>{_TYPE})_(?P<d>{_TYPE}))?_[NT]{{2}}",
    re.I,
)
# Up to PyTorch 2.6 a signature ends before `_ld_`.
_PARAMS = re.compile(
    r"(?P<trans>[ntc]{2})_(?P<m>\d+)_(?P<n>\d+)_(?P<k>\d+)(?:_B_(?P<batch>\d+))?"
    r"(?:_ld_(?P<lda>\d+)_(?P<ldb>\d+)_(?P<ldc>\d+))?"
    rf"(?:_rw_(?P<rowwise>[01]))?(?:_bias_(?:None|(?P<bias>{_TYPE})))?",
    re.I,
)
_OWN_LINE = re.compile(r"""^[ \t"]*(?:\w*Gemm\w*TunableOp_|Validator"?[,;\t])""", re.M | re.I)
_CELL = re.compile(r'[^,;\s"]+')


class TunableOpRow(NamedTuple):
    """A TunableOpRow is one line of a TunableOp file, split into its fields.

    A validator's line has its key as `params`, and its value first in `rest`.
    """

    line: int
    op: str
    params: str
    rest: list[str]  # in a results file, the solution and its time in milliseconds


def is_tunableop(text: str) -> bool:
    return bool(_OWN_LINE.search(text))


def tunableop_rows(text: str) -> Iterator[TunableOpRow]:
    for number, line in enumerate(text.split("\n"), start=1):
        if (cells := _CELL.findall(line)) and not cells[0].startswith("#"):
            yield TunableOpRow(number, cells[0], "".join(cells[1:2]), cells[2:])


def read_signature(op: str, params: str, place: str) -> tuple[Problem | None, list[str]]:
    """Returns the problem (None if a size is 0), and notes on what was assumed or adjusted."""
    op_parts, param_parts = _OP.fullmatch(op), _PARAMS.fullmatch(params)
    kind = Value(op_parts["kind"], "", place).choice(KINDS) if op_parts else None
    if not op_parts or bool(op_parts["b"]) != (kind == SCALED):
        raise InputError(place, f"{op[:100]!r} is not a GEMM operator with types that are known")
    if not param_parts or bool(param_parts["batch"]) != (kind == BATCHED):
        raise InputError(place, f"its second field is not a whole signature of {kind}")
    fields: Fields = {
        name: Value(param_parts[name], name, place).integer(least=0)
        for name in ("m", "n", "k", "batch", "lda", "ldb", "ldc")
        if param_parts[name]
    }
    if 0 in (fields["m"], fields["n"], fields["k"], fields.get("batch")):
        return None, []
    trans, notes = param_parts["trans"].upper(), []
    for name, (rows, _) in stored_shapes(fields["m"], fields["n"], fields["k"], *trans).items():
        if fields.get(f"ld{name}", rows) < rows:
            fields[f"ld{name}"] = rows
            notes.append(f"ld{name} is too small for the matrix, and is raised")
    if "ldc" in fields:
        fields["ldd"] = fields["ldc"]
    else:
        notes.append("this signature has no leading dimensions, so the matrices are packed")
    dtype = _TYPES[op_parts["a"].lower()]
    fields |= {"trans": trans, "dtype": dtype, "d_type": dtype, "bias": kind == WITH_BIAS}
    if op_parts["a"].lower() == TF32:
        fields["compute_type"] = "xf32"
    if kind == SCALED:
        fields |= _scaled_fields(op_parts, param_parts, notes)
    return build_problem(fields, lambda _: place), notes


def _scaled_fields(op_parts: re.Match[str], param_parts: re.Match[str], notes: list[str]) -> Fields:
    fields: Fields = {f"{name}_type": _TYPES[op_parts[name].lower()] for name in "abd"}
    if param_parts["bias"]:
        fields |= {"bias": True, "bias_type": _TYPES[param_parts["bias"].lower()]}
    if fields["a_type"] == "f4":
        return fields | MX_SCALES
    if not param_parts["rowwise"]:
        notes.append("this signature does not say how it scales, so each matrix has one scale")
    mode = "vector" if param_parts["rowwise"] == "1" else "scalar"
    return fields | {"scale_a": mode, "scale_b": mode}


def read_tunableop(text: str, file: str, workload: Workload) -> None:
    rows = [row for row in tunableop_rows(text) if row.op.lower() != VALIDATOR.lower()]
    unended_line = len(lines := text.split("\n"))
    for row in rows:
        place = f"{file}:{row.line}"
        try:
            problem, notes = read_signature(row.op, row.params, place)
        except InputError as error:
            workload.skipped.add(place, error.message)
            continue
        # PyTorch appends as it runs. A cut signature looks like an older one, or has a short ldc.
        if notes and row.line == unended_line and not row.rest and "_ld_" in rows[0].params:
            workload.skipped.add(place, "the file ends within this line; if it is whole, end it")
        elif not problem:
            workload.skipped.add(place, "a size is 0")
        else:
            _, marker, blas_params = lines[row.line - 1].strip().partition(BLAS_PARAMS)
            signature = f"{row.op},{row.params}" + (f",{marker}{blas_params}" if marker else "")
            workload.add_entry(Entry(problem, Timing(), signatures=(signature,)), listed=1)
            if marker:
                notes.append(_BLAS_PARAMS_IGNORED)
            for note in notes:
                workload.notes.add(place, note)
    workload.notes.add(
        file,
        "a TunableOp signature has no alpha, beta, strides or calls, so they are 1, 0, packed, 1",
    )
