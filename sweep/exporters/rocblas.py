"""This module reads and writes rocBLAS override files."""

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep.core.dtypes import size_of
from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.workload import Entry, Timing
from sweep.exporters.c_parsing import c_fields, c_integer, is_transposed, numbered_lines
from sweep.exporters.overrides import (
    CannotHold,
    Choice,
    ExportOutput,
    Item,
    Loaded,
    LoggedCalls,
    LogReading,
    Origin,
    OverrideFormat,
)
from sweep.providers import ROCBLAS
from sweep.providers.base import Solution
from sweep.providers.kinds import has_signed_indexes
from sweep.readers.rocm.bench_calls import BenchCall
from sweep.readers.rocm.bench_options import read_call
from sweep.readers.rocm.rocblas_override import LAYOUTS, STRIDES, is_rocblas_override, read_row

_RESERVED = 10  # API indexes -1 to -10 are not Tensile's
# Each type has one name in the file, and another in Tensile's log.
_TYPES = {
    "f16": ("f16_r", "Half"),
    "bf16": ("bf16_r", "BFloat16"),
    "f32": ("f32_r", "Float"),
    "f64": ("f64_r", "Double"),
    "f32_c": ("f32_c", "ComplexFloat"),
    "f64_c": ("f64_c", "ComplexDouble"),
    "i8": ("i8_r", "Int8"),
    "i32": ("i32_r", "Int32"),
}
_READ_TYPES = {names[0]: dtype for dtype, names in _TYPES.items()}
_READ_TYPES |= {"h": "f16", "s": "f32", "d": "f64", "c": "f32_c", "z": "f64_c"}
_BETAS = (0, 1, -1, 2)  # Tensile is told 2 for every other beta
_FOUND, _TAKEN = "Override found for problem:", "Using solution:"
_COMMAND = re.compile(r"rocblas-bench( .*)")
_TENSOR = re.compile(r"[ABC]: 3-tensor<(\w+)>\( sizes\(([0-9, ]+)\), strides\(([0-9, ]+)\)")


class _Key(NamedTuple):
    transposed: tuple[bool, ...]
    sizes: tuple[int, ...]  # m, n, k and batch
    beta: float
    lds: tuple[int, ...]
    strides: tuple[int, ...]
    types: tuple[str, str]
    accumulates_wider: bool


def _key(cells: dict[str, str]) -> _Key:
    def integers(*names: str) -> tuple[int, ...]:
        return tuple(c_integer(cells[name], name) for name in names)

    for name in (names := ("input_type", "output_type", "compute_type")):
        if cells[name] not in _READ_TYPES:
            raise ValueError(f"{name} is {cells[name][:40]!r}; use one of {', '.join(_READ_TYPES)}")
    inputs, output, compute = (_READ_TYPES[cells[name]] for name in names)
    try:
        beta = float(cells["beta"])
    except ValueError:
        raise ValueError(f"beta is {cells['beta'][:40]!r}; write a number") from None
    if beta not in _BETAS:
        raise ValueError("rocBLAS looks up every beta but 0, 1 and -1 as 2; write 2")
    a, b = transposed = tuple(is_transposed(cells[name], name) for name in ("transA", "transB"))
    m, n, k, batch = sizes = integers("M", "N", "K", "batch_count")
    lda, ldb, ldc = lds = integers("lda", "ldb", "ldc")
    packed = lda * (m if a else k), ldb * (k if b else n), ldc * n
    strides = integers(*STRIDES) if STRIDES[0] in cells else packed if batch > 1 else (1, 1, 1)
    wider = size_of(compute) > size_of(inputs)
    return _Key(transposed, sizes, beta, lds, strides, (inputs, output), wider)


def _cells(problem: Problem) -> dict[str, str]:
    compute = problem.compute_type.removeprefix("x")
    if problem.a_type != problem.b_type or not {*problem.types, compute} <= _TYPES.keys():
        raise CannotHold("the override file has no names for its types")
    plain_beta = problem.beta in _BETAS and not problem.beta_imag
    cells = problem.as_dict() | {
        **{name: getattr(problem, name.lower()) for name in "MNK"},
        "transA": problem.trans_a,
        "transB": problem.trans_b,
        "batch_count": problem.batch,
        "alpha": repr(problem.alpha).removesuffix(".0"),
        "beta": int(problem.beta) if plain_beta else 2,
        "input_type": _TYPES[problem.a_type][0],
        "output_type": _TYPES[problem.c_type][0],
        "compute_type": _TYPES[compute][0],
    }
    return {name: str(cells[name]) for name in LAYOUTS[18 if problem.batch > 1 else 15][:-1]}


def _file_index(index: int, build: str, lists_negatives: bool) -> int:
    """Converts the API's index to the file's, which is Tensile's index plus one."""
    if index < -_RESERVED:
        return -index - _RESERVED
    if index <= 0:
        raise CannotHold("its solution is rocBLAS's own kernel, and the file names only Tensile's")
    if has_signed_indexes(build, lists_negatives):
        raise CannotHold(
            "rocBLAS hands it to hipBLASLt, which this file does not steer; see --format hipblaslt"
        )
    return index


def _item(line: int, fields: list[str]) -> Item:
    if len(fields) not in LAYOUTS:
        raise ValueError(f"it has {len(fields)} fields; write 15, or 18 with the strides")
    cells = dict(zip(LAYOUTS[len(fields)], fields, strict=True))
    key, index = _key(cells), c_integer(cells["solution_index"], "solution_index")
    if index < -_RESERVED:
        raise ValueError(
            "its index is the API's negative one, which releases up to 7.2 drop; "
            f"write -index - {_RESERVED}"
        )
    if index < 1:
        raise ValueError("its index is not one of Tensile's; remove the row")
    problem = None
    with suppress(InputError):
        problem = read_row(cells, "")
    return Item(line, key, ROCBLAS, index, problem)


def _zero_lone_stride(tensor: tuple[str, str, str]) -> tuple[str, str, str]:
    """Zeroes an unbatched stride, so that a problem's rows for gemm and gemm_ex count as one."""
    dtype, sizes, strides = tensor
    return dtype, sizes, f"{strides.rpartition(',')[0]}, 0" if sizes.endswith(", 1") else strides


def _as_logged(key: _Key) -> Hashable:
    """Returns a key as Tensile logs it: each tensor's type, sizes and strides, without beta."""
    (m, n, k, batch), (a, b), (inputs, output) = key.sizes, key.transposed, key.types
    shapes = (k, m) if a else (m, k), (n, k) if b else (k, n), (m, n)
    return tuple(
        (_TYPES[dtype][1], f"{rows}, {cols}, {batch}", f"1, {ld}, {stride if batch > 1 else 0}")
        for dtype, (rows, cols), ld, stride in zip(
            (inputs, inputs, output), shapes, key.lds, key.strides, strict=True
        )
    ), f"_A{'lik' if a else 'ilk'}_B{'jlk' if b else 'ljk'}"


def _logged_calls(commands: Mapping[str, int], used: set[_Key]) -> Iterator[LoggedCalls]:
    for arguments, calls in commands.items():
        with suppress(InputError):
            if isinstance(call := read_call(ROCBLAS, arguments.split(), ""), BenchCall):
                is_covered = False
                with suppress(CannotHold):
                    is_covered = _key(_cells(call.problem)) in used
                yield LoggedCalls(
                    Entry(call.problem, Timing(), calls, from_rocblas=True), is_covered
                )


class RocblasFormat(OverrideFormat):
    """RocblasFormat is the file that ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH names."""

    title = "rocBLAS"
    libraries = (ROCBLAS,)
    on_collision = "rocBLAS keeps only the last"
    log_recipe = "TENSILE_DB=0x40000 ROCBLAS_LAYER=2, and keep both output streams"

    def recognises(self, text: str) -> bool:
        return is_rocblas_override(text)

    def load(self, text: str) -> Loaded:
        loaded = Loaded()
        for number, line in numbered_lines(text):
            if "," in line and "transA" not in line and not line.startswith("#"):
                loaded.entries += 1
                try:
                    loaded.items.append(_item(number, c_fields(line)))
                except ValueError as fault:
                    loaded.drop(number, str(fault))
        return loaded

    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading:
        taken, logged = set(), False
        commands: Counter[str] = Counter()
        recent: deque[str] = deque(maxlen=6)  # the operation, A to D, and an empty line
        for line in log:
            logged = logged or _FOUND in line
            if command := _COMMAND.search(line):
                commands[command[1]] += 1
                continue
            if _TAKEN in line:
                block = "".join(recent)
                if layout := re.search(r"_A\w{3}_B\w{3}", block):
                    taken.add((tuple(map(_zero_lone_stride, _TENSOR.findall(block))), layout[0]))
            recent.append(line)
        keys = {item.line: item.key for item in items if isinstance(item.key, _Key)}
        used = {line: key for line, key in keys.items() if _as_logged(key) in taken}
        calls = list(_logged_calls(commands, set(used.values())))
        return LogReading(set(used) if logged else None, calls)

    def find_solution(self, item: Item, offered: Sequence[Solution], build: str) -> Solution | None:
        negatives = any((each.index or 0) < 0 for each in offered)
        for each in offered:
            with suppress(CannotHold):
                if _file_index(each.index or 0, build, negatives) == item.solution_index:
                    return each
        return None

    def key(self, problem: Problem) -> Hashable:
        if problem.bias_type or problem.activation != "none" or problem.scales or problem.e_type:
            raise CannotHold("rocBLAS has no epilogue or scales")
        if problem.features:
            raise CannotHold(f"rocBLAS has no {' or '.join(problem.features)}")
        return _key(_cells(problem))

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        _index_for(choice, origin)

    def render(
        self, choices: Sequence[Choice], others: Sequence[Problem], origin: Origin, path: Path
    ) -> ExportOutput:
        rows: dict[int, list[str]] = {15: [], 18: []}
        for each in choices:
            cells = _cells(each.problem) | {"solution_index": str(_index_for(each, origin))}
            forms = [cells]
            # A short row stands for gemm_ex's strides of 1. sgemm and its like pass 0.
            types = {cells[name] for name in ("input_type", "output_type", "compute_type")}
            if each.problem.batch == 1 and len(types) == 1:
                forms.append(cells | dict.fromkeys(STRIDES, "0"))
            for form in forms:
                rows[len(form)].append(",".join(form[name] for name in LAYOUTS[len(form)]))
        lines = [
            line for size in rows if rows[size] for line in (",".join(LAYOUTS[size]), *rows[size])
        ]
        notes = [
            f"The file has no stamp, and holds only for rocBLAS {origin.builds[ROCBLAS]} "
            f"on {origin.arch}."
        ]
        variables = {"ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH": str(path)}
        return ExportOutput({path: "\n".join(lines) + "\n"}, variables, notes)


def _index_for(choice: Choice, origin: Origin) -> int:
    build = origin.builds[ROCBLAS]
    return _file_index(choice.solution_index, build, origin.rocblas_lists_negatives)
