"""This module runs a grouped problem on a provider of plain GEMMs, one member after another."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.providers.base import GroupedCall, Launch, Provider, Solution
from sweep.providers.grid import Grid

LOOP = "loop"  # the name of the loop in which each member has its default
_MOST_LOOPS = 16
_CAPABILITIES = """name capturable is_sparse is_library generates_kernels takes_rocblas_calls
    joins_unasked stock lasting_name"""


def providers_for(problem: Problem, providers: Sequence[Provider]) -> Sequence[Provider]:
    if not problem.members:
        return providers
    return [each if each.runs_groups else GroupProvider(each, problem) for each in providers]


class _Loop(dict[Problem, Solution]):
    """A _Loop is the handle of a solution that launches each member by itself."""


class GroupProvider(Provider):
    """A GroupProvider stands for another provider on one group.

    It offers loops of that provider's solutions, and the library's own grouped call.
    """

    def __init__(self, plain: Provider, group: Problem) -> None:
        super().__init__(plain.runtime)
        vars(self).update({name: getattr(plain, name) for name in _CAPABILITIES.split()})
        self._plain = plain
        self._members = sorted(dict.fromkeys(group.parts), key=lambda each: -each.flops)
        self._call: GroupedCall | None = None
        self._given: Iterable[Operands] = ()
        self._withheld = ""

    def _require_loops(self) -> None:
        if self._plain.compiles_kernels or self._plain.compiles_at_launch:
            raise Unsupported("kernels that are compiled during the run take no groups")
        if self._plain.forms(self._members[0]):
            raise Unsupported("it wants an input in a form of its own, which a group does not have")

    def _offered(
        self, member: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Iterable[Solution]:
        """Returns the named solutions of a member or, with no names, its first choices."""
        found = self._plain.shortlisted_solutions(member, workspace_bytes, names)
        found = found or self._plain.solutions(member, workspace_bytes)
        if not names:
            return islice(found, _MOST_LOOPS)
        if isinstance(found, Grid):
            return map(found.solution, filter(found.has, names))
        return (each for each in found if each.name in names)

    def _loops(self, workspace_bytes: int) -> list[Solution]:
        """Returns a loop for each of the largest member's first choices that all members have."""
        largest, *others = self._members
        loops = {s.name: _Loop({largest: s}) for s in self._offered(largest, workspace_bytes, ())}
        for member in others:
            if loops:
                found = self._offered(member, workspace_bytes, loops)
                loops = {each.name: _Loop(loops[each.name] | {member: each}) for each in found}
        return [_as_solution(f"{LOOP}={name}", loop) for name, loop in loops.items()]

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        self._require_loops()
        try:
            self._call = self._call or self._plain.grouped_call(problem)
            grouped = self._call.solutions(workspace_bytes)
        except Unsupported as refusal:
            if self.is_library:
                self._withheld = f"{problem}: {self.name} runs only loops, since {refusal}"
            return self._loops(workspace_bytes)
        with suppress(Unsupported):
            return [*self._loops(workspace_bytes), *grouped]
        return grouped

    def withheld(self, problem: Problem) -> str:
        return self._withheld

    def default(self, problem: Problem, workspace_bytes: int) -> Solution | None:
        self._require_loops()
        loop = _Loop()
        for member in self._members:
            if not (default := self._plain.default(member, workspace_bytes)):
                return None
            loop[member] = default
        return _as_solution(LOOP, loop)

    def take_operands(self, copies: Iterable[Operands]) -> None:
        self._given = copies

    @cached_property
    def _copies(self) -> list[Operands]:
        return list(self._given)

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        if not isinstance(loop := solution.handle, _Loop):
            assert self._call
            return self._call.prepare(solution, self._copies)
        prepared = {member: self._plain.prepare(member, each) for member, each in loop.items()}
        launches = [prepared[member] for member in problem.parts]

        def launch(operands: Operands) -> None:
            for launch_member, its_operands in zip(launches, operands.members, strict=True):
                launch_member(its_operands)

        return launch

    def release(self, problem: Problem) -> None:
        """Drops the grouped call. Other open problems may still use the members."""
        if self._call:
            self._call.close()


def _as_solution(name: str, loop: _Loop) -> Solution:
    needed_bytes = max(each.workspace_bytes for each in loop.values())
    return Solution(name, handle=loop, workspace_bytes=needed_bytes)
