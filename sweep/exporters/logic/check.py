"""This module finds what Tensile's loader or merge tool would refuse or drop in a logic file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from sweep.exporters.overrides import FileFault
from sweep.tensile.checkout import LITE
from sweep.tensile.logic import EQUALITY, KINDS_WITHOUT_SIZES, Logic

_LITE_KINDS = EQUALITY, "GridBased", *KINDS_WITHOUT_SIZES
_DISTANCES = EQUALITY, "GridBased", "Euclidean", "JSD", "Manhattan", "Ratio", "Random"
_INDEX_LETTERS = "ijklmnopqrstuvwxyz"


def _rows(logic: Logic) -> Iterator[FileFault]:
    if logic.malformed_rows:
        why = "a row is `[[m, n, batch, k], [solution index, speed]]`; correct it"
        yield FileFault("row", logic.malformed_rows, why)
    lines_of: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for key, position, line in logic.rows:
        # The merge cuts the leading dimensions off.
        lines_of[tuple(key[:-4] if len(key) > 4 else key)].append(line)
        if not 0 <= position < len(logic.solutions):
            why = f"it names solution {position}, and the file has {len(logic.solutions)}, from 0"
            yield FileFault("no_solution", [line], f"{why}; correct or remove the row")
    for size, lines in lines_of.items():
        if len(lines) > 1:
            why = f"the size {list(size)} is repeated, and only one row takes effect; keep the best"
            yield FileFault("collision", lines, why)


def _solutions(logic: Logic) -> Iterator[FileFault]:
    used, header_type = {row.position for row in logic.rows}, logic.header.problem_type
    for position, solution in enumerate(logic.solutions):
        line = [logic.document.line(solution)]
        if position not in used and logic.kind not in KINDS_WITHOUT_SIZES:
            why = (
                "no row names this solution, so the merge drops it, and the library never offers it"
            )
            yield FileFault("unused", line, why)
        if solution.get("SolutionIndex", position) != position:
            why = "its SolutionIndex is not its position, by which rows go; renumber them from 0"
            yield FileFault("solution_index", line, why)
        own = solution.get("ProblemType")
        shared = own.keys() & header_type.keys() if isinstance(own, dict) else ()
        if differing := sorted(str(key) for key in shared if own and own[key] != header_type[key]):
            why = f"its ProblemType differs from the file's in {', '.join(differing)}"
            yield FileFault("problem_type", line, f"{why}, which the library builder refuses")
    if logic.header.generator is LITE and logic.document.alias_lines:
        why = "TensileLite's library builder dies on YAML aliases; write their values out"
        yield FileFault("alias", logic.document.alias_lines, why)


def _kind(logic: Logic, path: Path) -> Iterator[FileFault]:
    generator, data = logic.header.generator, logic.document.data
    kinds = _LITE_KINDS if generator is LITE else _DISTANCES
    where = f"item {generator.kind_position + 1}" if isinstance(data, list) else "LibraryType"
    stray = [item for item in data[8:] if item in kinds] if isinstance(data, list) else []
    line = [logic.document.last_line]
    if stray and logic.kind not in stray:
        effect = (
            "refuses the file" if generator is LITE else "ignores it, and takes the nearest size"
        )
        why = f"{stray[0]} is not {where} of the list, so {generator.title} {effect}; move it there"
        yield FileFault("table_kind", line, why)
    elif logic.kind not in kinds and (logic.kind or generator is LITE):
        why = f"{where} must name the kind of table, which is one of {', '.join(kinds)}"
        yield FileFault("table_kind", line, why)
    elif generator is LITE and path.parent.name in kinds[:2] and path.parent.name != logic.kind:
        why = f"it is {logic.kind} logic in a folder called {path.parent.name}; move it"
        yield FileFault("table_kind", line, why)


def _type_pattern(logic: Logic) -> tuple[str, str]:
    """Returns how the problem type's name begins, and a pattern for all its usual spellings."""
    stated, letters = logic.header.problem_type, logic.header.generator.type_letters
    words = ["C" + _INDEX_LETTERS[: stated["NumIndicesC"]]]
    for side in "AB":
        indexes = "".join(_INDEX_LETTERS[each] for each in stated[f"IndexAssignments{side}"])
        words.append(side + indexes + ("C" if stated.get(f"ComplexConjugate{side}") else ""))
    start, letter = "_".join(words), letters[stated["DataType"]]
    return f"{start}_{letter}", rf"{start}_(\w+_)?{letter}"


def _name(logic: Logic, path: Path) -> Iterator[FileFault]:
    header, generator = logic.header, logic.header.generator
    schedule = generator.schedule(header.arch)
    if path.suffix != ".yaml":
        yield FileFault("file_name", [1], "the merge and the builder read only *.yaml; rename it")
    if generator is not LITE and schedule not in path.name:
        why = f"Tensile builds {header.arch} only from files whose names have {schedule}; rename it"
        yield FileFault("file_name", [1], why)
        return
    try:
        start, pattern = _type_pattern(logic)
    except (KeyError, IndexError, TypeError):
        why = "it lacks the numbers and indexes that Tensile writes; copy the generator's own"
        yield FileFault("problem_type", [logic.document.line(header.problem_type)], why)
        return
    if not re.search(pattern, path.name):
        why = "the merge pairs files by name, and passes over this one or gives it another type's"
        yield FileFault("file_name", [1], f"{why}; begin the name with {header.schedule}_{start}")


def logic_faults(logic: Logic) -> list[FileFault]:
    path = Path(logic.document.file).absolute()
    return [*_rows(logic), *_solutions(logic), *_kind(logic, path), *_name(logic, path)]
