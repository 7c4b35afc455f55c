"""This module finds the shipped logic file that new rows have to be merged into."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from sweep.core.gpus import PRODUCTS
from sweep.exporters.overrides import Origin
from sweep.tensile.checkout import LITE
from sweep.tensile.generator import Generator
from sweep.tensile.logic import EQUALITY, Fields, Header, load_header, new_header

_APU = PRODUCTS["MI300A"]


class Destination(NamedTuple):
    """A Destination is a file in the library's logic folder, which may not exist yet."""

    path: Path  # relative to that folder
    header: Header
    exists: bool = False
    is_equality: bool = True


def _serves(header: Header, origin: Origin) -> bool:
    is_apu = (origin.arch, origin.compute_units) == (_APU.arch, _APU.compute_units)
    device = {"CUCount": origin.compute_units, "IsAPU": int(is_apu)}
    return header.arch == origin.arch and header.conditions.items() <= device.items()


def _can_merge(shipped: Fields, new: Fields) -> bool:
    """Revisions add keys, and the merge tools pass over those that one side lacks."""
    return all(shipped[key] == new[key] for key in shipped.keys() & new.keys())


class ShippedLogic:
    """ShippedLogic is a library's logic folder, as one device model sees it."""

    def __init__(self, root: Path | None, generator: Generator, origin: Origin) -> None:
        self._root, self._generator, self._origin = root, generator, origin
        self._load_header = cache(load_header)

    def _files(self, problem_name: str) -> list[Destination]:
        """Returns the files for this device and these transposes, the most specific first."""
        indexes, found = "_".join(problem_name.split("_")[:3]), []
        for path in sorted(self._root.rglob(f"*{indexes}*.yaml")) if self._root else ():
            assert self._root
            relative = path.relative_to(self._root)
            is_built = not any(part.lower() == "experimental" for part in relative.parts)
            if is_built and (read := self._load_header(path)) and _serves(read[0], self._origin):
                found.append(Destination(relative, read[0], True, read[1]))
        return sorted(found, key=lambda each: (-len(each.header.conditions), not each.is_equality))

    def destination(self, problem_type: Fields, problem_name: str, version: str) -> Destination:
        """A more specific header outranks Equality, so new rows need the most specific one."""
        files = self._files(problem_name)
        alike = [each for each in files if _can_merge(each.header.problem_type, problem_type)]
        if self._generator is not LITE and alike:
            return alike[0]
        best = [each for each in files if each.header.conditions == files[0].header.conditions]
        exact = [each for each in best if each.is_equality]
        if partner := next((each for each in alike if each in exact), None):
            return partner
        header = new_header(self._generator, version, self._origin.arch, problem_type)
        folder = Path(EQUALITY)
        if beside := next(iter(exact or best), None):
            header = beside.header._replace(problem_type=problem_type)
            is_sorted_by_kind = self._generator is LITE
            folder = beside.path.parent.parent / folder if is_sorted_by_kind else beside.path.parent
        path = folder / f"{header.schedule}_{problem_name}.yaml"
        if self._root and (self._root / path).exists():  # a namesake of another problem type
            path = path.with_stem(f"{path.stem}_tuned")
        return Destination(path, header)
