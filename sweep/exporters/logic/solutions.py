"""This module finds a winner's whole solution, which a kernel's name is not enough to rebuild."""

from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.exporters.overrides import CannotHold, Choice
from sweep.providers import TENSILE
from sweep.providers.kinds import DenseLibrary
from sweep.providers.names import shared_parameters
from sweep.store.stored import StoredRun
from sweep.tensile.build import Generated
from sweep.tensile.build_store import BuildStore
from sweep.tensile.logic import load_logic
from sweep.tensile.yaml_data import load_yaml

_OPTION = "--match-table"
_REMEDY = "give the MatchTable.yaml and the logic of the very build that was tuned"


class MatchTable(NamedTuple):
    """A MatchTable is hipBLASLt's record of the logic that each of a build's indexes came from."""

    path: str
    logic: Path | None  # where that logic lies now
    provider: str  # whose indexes these are


class SolutionFinder:
    """A SolutionFinder takes forks from the run's builds, and other solutions from their logic."""

    def __init__(self, run: StoredRun, arch: str, match_table: MatchTable | None) -> None:
        self._builds, self._arch, self._table = BuildStore(run.files), arch, match_table
        self._generated: dict[str, Generated] = {}
        self._load_logic = cache(load_logic)

    def find(self, choice: Choice) -> Generated:
        """Raises CannotHold if the solution is not to be had."""
        if choice.library == TENSILE:
            return self._fork(choice.name)
        if not self._table or choice.library != self._table.provider:
            raise CannotHold(
                "its winner is from a library that was built before; for one of hipBLASLt's, give "
                "that build's MatchTable.yaml to --match-table"
            )
        return self._from_logic(choice, self._table)

    def _fork(self, name: str) -> Generated:
        if name not in self._generated:
            for build in self._builds.builds_of(self._arch, [name]):
                self._generated |= build.generated() if build.archive else {}
        if name not in self._generated:
            raise CannotHold("the run's folder has lost its build, which was in builds/")
        return self._generated[name]

    @cached_property
    def _places(self) -> dict[object, object]:
        assert self._table
        try:
            text = Path(self._table.path).expanduser().read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(
                _OPTION, f"{self._table.path} cannot be read ({error.strerror}); check the path"
            ) from error
        places = load_yaml(text, self._table.path).data
        return places if isinstance(places, dict) else {}

    def _from_logic(self, choice: Choice, table: MatchTable) -> Generated:
        index = choice.solution_index
        match self._places.get(index):
            case [str(file), int(position)]:
                logic = self._load_logic(path := _moved(Path(file), table.logic))
            case _:
                raise InputError(_OPTION, f"{table.path} has no index {index}; {_REMEDY}")
        # Indexes change with every build, while the library's revision may not.
        tuned = DenseLibrary.lasting_name(choice.name)
        is_there = 0 <= position < len(logic.solutions)
        name = logic.solution_name(position) if is_there else "nothing"
        if not is_there or (tuned and name and not shared_parameters(tuned, name)):
            raise InputError(
                _OPTION,
                f"index {index} was {tuned} in the run, and is {name} in {path}; {_REMEDY}",
            )
        problem_name = path.stem.removeprefix(f"{logic.header.schedule}_")
        return Generated(logic.whole_solution(position), problem_name)


def _moved(path: Path, logic: Path | None) -> Path:
    """Returns where a file of the build machine lies in `logic`: under most of its old path."""
    tails = (Path(*path.parts[start:]) for start in range(path.is_absolute(), len(path.parts)))
    found = [*(logic / tail for tail in tails), path] if logic else [path]
    if not (present := next((each for each in found if each.is_file()), None)):
        raise InputError("--logic", f"{path} is not here, nor under that folder; {_REMEDY}")
    return present
