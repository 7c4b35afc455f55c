"""This module reads a HIPBLASLT_TUNING_OVERRIDE_FILE as the problems that it was tuned for."""

import re
from collections.abc import Mapping

from sweep.core.errors import InputError
from sweep.core.values import Value
from sweep.core.workload import Workload
from sweep.readers.rocm.bench_calls import NUMBERS, BenchCall, LeftOut
from sweep.readers.rocm.bench_kinds import Options, read_kind
from sweep.readers.text.table import column_key, header_keys, is_table, table_rows, whole
from sweep.readers.text.table_damage import is_usable

# This is the only layout that the positional reader of 2024 takes. Later files have more columns.
COLUMNS = (
    *("transA", "transB", "grouped_gemm", "batch_count", "m", "n", "k", "alpha", "lda", "stride_a"),
    *("beta", "ldb", "stride_b", "ldc", "stride_c", "ldd", "stride_d"),
    *("a_type", "b_type", "c_type", "d_type", "compute_type"),
    *("scaleA", "scaleB", "scaleC", "scaleD", "amaxD", "activation_type"),
    *("bias_vector", "bias_type", "rotating_buffer", "hipblaslt-Gflops", "hipblaslt-GB/s", "us"),
    *("solution_index", "gcnArchName", "CUs"),
)
# This maps a column's key to the hipblaslt-bench option that means the same.
PROBLEM_COLUMNS = {column_key(name): name for name in COLUMNS[: COLUMNS.index("rotating_buffer")]}
PROBLEM_COLUMNS |= {"swizzlea": "swizzleA", "swizzleb": "swizzleB"}
_SWITCHES = ("grouped_gemm", "bias_vector", "amaxD", "swizzleA", "swizzleB")
_NEEDED = ("transA", "transB", "m", "n", "k", "a_type", "b_type", "c_type")
_STAMPED = re.compile(r"\W{0,9}Git Version:", re.I)
_IDENTIFYING_KEYS = {"transa", "ctype", "solutionindex"}


def is_stamped(text: str) -> bool:
    return bool(_STAMPED.match(text))


def is_hipblaslt_override(text: str) -> bool:
    return is_stamped(text) or _IDENTIFYING_KEYS.issubset(header_keys(text))


def read_entry(cells: Mapping[str, str], place: str) -> BenchCall | LeftOut:
    options = Options(any_stride=Value("1", "", place))  # the strides are those that were timed
    for title, text in cells.items():
        if (name := PROBLEM_COLUMNS.get(column_key(title))) and text:
            value = Value(text.strip(), title, place)
            value = value if name in ("alpha", "beta") else whole(value)
            if name not in _SWITCHES or value.integer(least=0):
                options[name] = value
    if missing := [name for name in _NEEDED if name not in options]:
        raise InputError(place, f"this entry has no {', '.join(missing)}; complete or remove it")
    options.setdefault("d_type", options["c_type"])
    numbers = {name: options[name].integer(0, NUMBERS[name]) for name in NUMBERS if name in options}
    return read_kind("hipblaslt", "matmul", options).sized(numbers)


def read_hipblaslt_override(text: str, file: str, workload: Workload) -> None:
    if not is_table(text):
        raise InputError(file, "has no entry under a header; give a file that lists GEMMs")
    for row in table_rows(text, file):
        if row.is_text:
            continue
        if "solutionindex" in row.header and "solutionindex" not in row.cells:
            workload.skipped.add(row.place, "this entry ends before its solution_index")
            continue
        if not is_usable(row, PROBLEM_COLUMNS, workload):
            continue
        call = read_entry({cell.name: cell.text for cell in row.cells.values()}, row.place)
        if isinstance(call, LeftOut):
            workload.skipped.add(row.place, call.reason)
            continue
        call.add_to(workload, row.place, calls=1, listed=1)
        if name := row.cells.get("solutionname"):
            workload.add_warm_start(call.problem, name.text, "hipblaslt")
    workload.notes.add(file, "an override file records no calls, so each entry counts once")
