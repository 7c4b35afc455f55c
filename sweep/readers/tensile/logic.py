"""This module reads library logic as an input: its sizes, types, and solutions to try first."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from sweep.core.errors import InputError
from sweep.core.kernel_spaces import Forks
from sweep.core.values import LARGEST_EXTENT
from sweep.core.workload import Timing, WarmStart, Workload
from sweep.readers.fields import Fields
from sweep.readers.tensile.problem_type import ProblemType
from sweep.readers.tensile.size_groups import SizeGroup
from sweep.readers.tensile.sizes import Sizes
from sweep.readers.text.yaml_nodes import parse_yaml
from sweep.tensile.logic import KINDS_WITHOUT_SIZES, Logic, Row, parse_logic
from sweep.tensile.yaml_data import dump_yaml

# The generator works these out from the others, or they shape only its own kernels.
_DERIVED = ("Assigned", "Index", "Indices", "NumIndices", "Tensor", "Tile", "TLU", "Total")
_WITHOUT_EFFECT = """
    ActivationComputeDataType ActivationHPA ActivationFuncCall ActivationNoGuard AllowNoFreeDims
    BetaOnlyUseBias DataTypeAmaxD DataTypeMetadata DataTypeMXSA DataTypeMXSB MetadataLayout
    SilentHighPrecisionAccumulate SupportUserArgs UseInitialStridesAB UseInitialStridesCD
"""
_LEADING = "ldd", "ldc", "lda", "ldb"


def _letter(logic: Logic, number: Any) -> Any:
    letters = logic.header.generator.type_letters
    return letters[number] if type(number) is int and 0 <= number < len(letters) else number


def _kind(logic: Logic, workload: Workload) -> Fields | None:
    """Reads the ProblemType as a config's, which has letters for types and nothing derived."""
    stated, own = logic.header.problem_type, {}
    for key, value in stated.items():
        if key == "BiasDataTypeList" or str(key).startswith(_DERIVED):
            continue
        if key not in _WITHOUT_EFFECT.split():
            is_type = "DataType" in str(key) or key == "F32XdlMathOp"
            own[key] = _letter(logic, value) if is_type else value
    text = "\n" * (logic.document.line(stated) - 1) + json.dumps(own)
    problem_type = ProblemType(parse_yaml(text, logic.document.file), workload)
    if not problem_type.is_gemm:
        workload.skipped.add(logic.document.file, f"{problem_type.operation} is not a GEMM")
        return None
    return problem_type.kinds({})[0]


def _size(row: Row) -> dict[str, int]:
    has_batch = len(row.key) % 4 == 0
    names = ("m", "n", "batch", "k") if has_batch else ("m", "n", "k")
    return dict(zip((*names, *_LEADING), row.key, strict=False))


def _space(logic: Logic, position: int) -> Forks:
    name = Path(logic.document.file).stem.removeprefix(f"{logic.header.schedule}_")
    solution = logic.whole_solution(position)
    solution.pop("SolutionIndex", None)
    return Forks((), dump_yaml({"Solution": solution, "Name": name}))


def read_logic(text: str, file: str, workload: Workload, for_tensile: bool) -> list[SizeGroup]:
    """Returns a size group for each solution that a row names."""
    logic = parse_logic(text, file)
    if logic.kind in KINDS_WITHOUT_SIZES:
        workload.skipped.add(file, f"{logic.kind} logic lists no single sizes")
    for line in logic.malformed_rows:
        workload.skipped.add(
            f"{file}:{line}", "this row is not `[[m, n, batch, k], [index, speed]]`"
        )
    sizes: dict[int | None, list[Sizes]] = defaultdict(list)
    for row in logic.rows:
        place = f"{file}:{row.line}"
        if max(row.key) > LARGEST_EXTENT:
            raise InputError(place, f"this size is over {LARGEST_EXTENT:,}; correct the row")
        if not (is_known := 0 <= row.position < len(logic.solutions)):
            workload.notes.add(place, "this row names no solution; its size is tuned all the same")
        sizes[row.position if is_known else None].append(Sizes(place, 1, [_size(row)]))
    if not (kind := _kind(logic, workload)):
        return []
    groups = []
    for position, own in sizes.items():
        space, warm_starts = None, []
        if position is not None and (name := logic.solution_name(position)):
            warm_starts.append(WarmStart(name, arch=logic.header.arch, from_logic=True))
        if position is not None and for_tensile:
            space = _space(logic, position)
        groups.append(
            SizeGroup(
                own[0].place, [kind], lambda _: Timing(), space, own,
                generator=logic.header.generator, warm_starts=tuple(warm_starts),
            )
        )  # fmt: skip
    return groups
