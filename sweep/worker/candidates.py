"""This module collects the solutions that the providers offer for one problem."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sweep.compiler.code import CompileRequest
from sweep.core.errors import OutOfMemory, Unsupported, describe, origin
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.problem import Problem
from sweep.core.trials import is_denied, solution_key, split_key
from sweep.core.workload import WarmStart
from sweep.providers import kind_of
from sweep.providers.base import Provider, Solution
from sweep.providers.grid import LARGEST_LISTED_GRID, Grid
from sweep.providers.names import Params
from sweep.race.groups import Group, Grouping
from sweep.search.space import GridRequests, Space
from sweep.worker.provider_policy import ProviderRole, select_providers
from sweep.worker.warm_starts import find_warm_starts

_MOST_FALLBACK_TRIALS = 100  # of kernels that nobody asked for, each of which must be compiled
_UNNAMED_IN_SHORTLIST = 8


class Shortlist(NamedTuple):
    """A Shortlist asks the providers for only these keys and a few of their first solutions."""

    keys: tuple[str, ...]
    required: bool = False  # a key is worth making a library's full list for


def _offer_shortlist(
    provider: Provider,
    problem: Problem,
    spaces: tuple[KernelSpace, ...],
    workspace_bytes: int,
    shortlist: Shortlist,
) -> Sequence[Solution]:
    names = [name for owner, name in map(split_key, shortlist.keys) if owner == provider.name]
    found = provider.shortlisted_solutions(problem, workspace_bytes, names)
    if found and (not shortlist.required or {each.name for each in found}.issuperset(names)):
        return found
    offered = provider.solutions_in_spaces(problem, spaces, workspace_bytes)
    if isinstance(offered, Grid):
        named = [offered.solution(name) for name in names if offered.has(name)]
    else:
        named = [each for each in offered if each.name in names]
    return [*named, *islice(offered, _UNNAMED_IN_SHORTLIST)]


def provider_error(provider: Provider, error: Exception) -> str:
    """Describes what a provider raised. If the device is at fault, that raises in turn."""
    provider.runtime.synchronize()
    return f"it failed with {describe(error)} ({origin(error)})"


@contextmanager
def _guarded(provider: Provider, notices: list[str]) -> Iterator[None]:
    """Turns a provider's exception into a refusal, so that it costs the other providers nothing."""
    try:
        yield
    except (Unsupported, OutOfMemory):
        raise
    except Exception as error:
        why = provider_error(provider, error)
        notices.append(f"{provider.name} is passed over, since {why}")
        raise Unsupported(why) from error


def _launch_of(provider: Provider, solution: Solution) -> Hashable:
    """Returns what solutions share if they are provably the same launch, or else None."""
    if provider.namesakes_launch_alike and (name := provider.lasting_name(solution.name)):
        return provider, name, solution.workspace_bytes
    return None


class CandidateSet:
    """A CandidateSet holds every solution that may race on one problem, by key.

    Its default is that of the first provider to have one. Creating it raises Unsupported if no
    provider offers a solution.
    """

    def __init__(
        self,
        providers: Sequence[Provider],
        problem: Problem,
        workspace_bytes: int,
        deny: Sequence[str],
        default_only: bool = False,
        spaces: tuple[KernelSpace, ...] = (),
        rocblas_share: float = 0.0,
        warm_starts: Sequence[WarmStart] = (),
        shortlist: Shortlist | None = None,
    ) -> None:
        self.shortlist = shortlist
        self._problem, self._spaces, self._workspace_bytes = problem, spaces, workspace_bytes
        self._deny, self._default_only = tuple(deny), default_only
        self.notices: list[str] = []
        self.listed: dict[str, tuple[Provider, Solution]] = {}
        self._grids: dict[str, tuple[Provider, Grid]] = {}
        # Solutions that do not race, since a listed one is the same launch, and that one's key.
        self._repeats: dict[str, tuple[Provider, Solution]] = {}
        self._listed_for: dict[str, str] = {}
        self.default: str | None = None
        self._own_defaults: dict[str, str] = {}  # by provider
        self.denied: set[str] = set()  # the patterns that matched something, or may in a grid
        self._denied_launches: set[Hashable] = set()
        self._refusals: list[str] = []
        self.absent: list[str] = []  # the refusals of providers that were named, or that failed
        self._served = False  # some provider has offered a solution, even a denied one
        self._kernels_are_fallback = False
        roles = select_providers(providers, problem, bool(spaces), rocblas_share)
        self._baselines = [each for each, role in roles if role is ProviderRole.BASELINE]
        for provider, role in roles:
            if role in (ProviderRole.RACES, ProviderRole.BASELINE):
                self._add_provider(provider)
            elif role is ProviderRole.FALLBACK and not self._served:
                self._add_fallback(provider)
        if not (self.listed or self._grids):
            raise Unsupported(f"no solution ({'; '.join(self._refusals)})")
        racing = self.offering()
        for provider, role in roles:
            if role is ProviderRole.DENSE_COMPARISON and not default_only:
                with suppress(Unsupported):
                    self._add(provider, self._offered_by(provider))
                    self._add_default(provider)
        here = [each for each in warm_starts if each.arch in ("", providers[0].runtime.device.arch)]
        here = [self._added(each, () if default_only else racing) for each in here]
        warm_keys, self.old_winners = find_warm_starts(here, racing, self.listed, self.offers)
        self._set_repeats_aside()
        self.grouping = self._grouping(racing, tuple(dict.fromkeys(map(self._raced_as, warm_keys))))

    def _added(self, warm_start: WarmStart, providers: Sequence[Provider]) -> WarmStart:
        """Lists a warm start whose name says all about it, and returns it as it is spelled."""
        for provider in (each for each in providers if each.name == warm_start.provider):
            if solution := provider.solution_named(self._problem, warm_start.name):
                self._add(provider, [solution])
                return warm_start._replace(name=solution.name)
        return warm_start

    def _set_repeats_aside(self) -> None:
        """Leaves one solution listed for each launch: the default among them, or the first."""
        defaults = [key for key in self._own_defaults.values() if key in self.listed]
        first_of: dict[Hashable, str] = {}
        for key in dict.fromkeys([*defaults, *self.listed]):
            if (launch := _launch_of(*self.listed[key])) and first_of.setdefault(
                launch, key
            ) != key:
                self._repeats[key], self._listed_for[key] = self.listed.pop(key), first_of[launch]

    def _raced_as(self, key: str) -> str:
        return self._listed_for.get(key, key)

    def _offered_by(self, provider: Provider) -> Sequence[Solution]:
        problem, spaces, workspace_bytes = self._problem, self._spaces, self._workspace_bytes
        has_keys = self.shortlist and self.shortlist.required
        if self._default_only or (provider in self._baselines and not has_keys):
            return ()
        with _guarded(provider, self.notices):
            if self.shortlist:
                return _offer_shortlist(provider, problem, spaces, workspace_bytes, self.shortlist)
            return provider.solutions_in_spaces(problem, spaces, workspace_bytes)

    def offering(self) -> list[Provider]:
        """Returns the providers that have a solution here."""
        entries = *self.listed.values(), *self._grids.values()
        return list(dict.fromkeys(provider for provider, _ in entries))

    def offers(self, key: str) -> bool:
        return bool(self._known(key) or (self._grids and key in self.space()))

    def _known(self, key: str) -> tuple[Provider, Solution] | None:
        return self.listed.get(key) or self._repeats.get(key)

    def _grouping(self, racing: list[Provider], warm_keys: tuple[str, ...]) -> Grouping:
        libraries = tuple(
            Group(frozenset([each.name]), self._own_defaults.get(each.name))
            for each in racing
            if (each.is_library or each.generates_kernels) and len(racing) > 1
        )
        dense = frozenset(each.name for each in self.offering() if each not in racing)
        warm_keys = tuple(key for key in warm_keys if key not in self._own_defaults.values())
        overall = Group(frozenset(each.name for each in racing), self.default)
        return Grouping(overall, libraries, Group(dense) if dense else None, warm_keys)

    def _add_default(self, provider: Provider) -> str | None:
        with _guarded(provider, self.notices):
            if not (default := provider.default(self._problem, self._workspace_bytes)):
                return None
        self._add(provider, [default])
        self._own_defaults[provider.name] = solution_key(provider.name, default.name)
        return self._own_defaults[provider.name]

    def _add_provider(self, provider: Provider) -> None:
        problem, spaces = self._problem, self._spaces
        try:
            offered = self._offered_by(provider)
        except Unsupported as refusal:
            self._refusals.append(f"{provider.name}: {refusal}")
            if not provider.joins_unasked or refusal.__cause__:
                self.absent.append(self._refusals[-1])
            if provider.generates_kernels and spaces and self._served:
                self.notices.append(f"{problem}: its file's kernels do not race: {refusal}")
            return
        self._add(provider, offered)
        self.notices += filter(None, [provider.withheld(problem)])
        with suppress(Unsupported):
            if not self.default:
                self.default = self._add_default(provider)
            elif provider.is_library and not self._default_only:
                self._add_default(provider)  # one library's choice is no baseline for another
        self._served |= bool(offered or self.default)
        why = "all are denied" if offered else "none is offered"
        self._refusals.append(f"{provider.name}: {why}")
        if not (provider.joins_unasked or provider in self.offering()):
            self.absent.append(self._refusals[-1])

    def _add_fallback(self, provider: Provider) -> None:
        generates = provider.generates_kernels
        if generates and self._default_only:
            return  # a rough weight is not worth a compilation
        why = "; ".join(self._refusals)
        self._add_provider(provider)
        if self._served and not self._default_only:
            who = "generated kernels step" if generates else f"{provider.name} steps"
            self.notices.append(f"{self._problem}: {who} in ({why})")
            self._kernels_are_fallback = generates

    def _add(self, provider: Provider, offered: Sequence[Solution]) -> None:
        if isinstance(offered, Grid) and offered.size > LARGEST_LISTED_GRID:
            self._grids[provider.name] = provider, offered
            self.denied.update(self._deny)
            return
        for solution in offered:
            key = solution_key(provider.name, solution.name)
            if self._deny and is_denied(key, solution.index, self._deny):
                self.denied |= {p for p in self._deny if is_denied(key, solution.index, [p])}
                self._denied_launches.add(_launch_of(provider, solution))
            else:
                self.listed[key] = provider, solution
        if launches := self._denied_launches - {None}:
            self.listed = {
                k: each for k, each in self.listed.items() if _launch_of(*each) not in launches
            }

    @cached_property
    def _requests(self) -> dict[str, CompileRequest]:
        requests = {}
        for key, (provider, solution) in self.listed.items():
            # An error comes again when the solution is prepared, and is then its own alone.
            with suppress(Exception):
                # A default is compiled by the time that it is named.
                if key != self.default and (
                    found := provider.compile_request(self._problem, solution)
                ):
                    requests[key] = found
        return requests

    @property
    def needs_search(self) -> bool:
        """Says whether its solutions are too many to list, or have to be compiled first."""
        return bool(self._grids or self._requests)

    def own_default(self, key: str) -> str:
        """Returns the default of this solution's provider or, if that has none, `key` itself."""
        return self._own_defaults.get(split_key(key)[0], key)

    def deployable_defaults(self) -> tuple[str, ...]:
        """Returns the default of each library here that an exported file can steer."""
        return tuple(key for name, key in self._own_defaults.items() if kind_of(name).is_deployable)

    def needs_compiling(self, key: str) -> bool:
        return key in self._requests

    def first_choices(self) -> list[str]:
        """Returns the solutions that the libraries' own heuristics rank highest."""
        keys = []
        for provider in self.offering():
            with suppress(Unsupported), _guarded(provider, self.notices):
                first = provider.shortlisted_solutions(self._problem, self._workspace_bytes, ())
                keys += [solution_key(provider.name, each.name) for each in first or ()]
        return list(filter(self.offers, map(self._raced_as, keys)))

    def space(self, only: Provider | None = None) -> Space:
        """Returns the space of all the solutions, or of one provider's."""
        providers = [only] if only else self.offering()
        own_grids = {name: each for name, each in self._grids.items() if each[0] in providers}
        grids = {name: grid.names_with_constraint for name, (_, grid) in own_grids.items()}
        own = {key: each for key, each in self.listed.items() if each[0] in providers}
        requests = {key: request for key, request in self._requests.items() if key in own}
        in_grid = Space((), grids).in_grid
        listed = {key: each for key, (_, each) in own.items() if not (grids and in_grid(key))}
        return Space(
            tuple(listed),
            grids,
            default=self.default if self.default in own else None,
            deny=self._deny,
            params={key: each.params for key, each in listed.items() if each.params is not None},
            requests=requests,
            grid_requests={
                name: GridRequests(hook, self._problem)
                for name, (provider, grid) in own_grids.items()
                if (hook := provider.grid_hook(grid))
            },
            open_ended=not self._spaces and any(own[key][0].generates_kernels for key in requests),
            shares_code=any(each.shares_code_between_sizes for each in providers),
            has_forks=any(each.stock and each.generates_kernels for each in providers),
            most_trials=_MOST_FALLBACK_TRIALS if self._kernels_are_fallback else None,
        )

    def urgent(self) -> tuple[str, ...]:
        """Returns the keys that a limited search tries first.

        Where dense solutions run for comparison, these include every solution that can win.
        """
        keys = [*self.grouping.essential, *self._own_defaults.values()]
        keys += filter(self.grouping.overall.holds, self.listed) if self.grouping.dense else ()
        return tuple(filter(self.offers, dict.fromkeys(keys)))

    @property
    def size(self) -> int:
        return self.space().size if self._grids else len(self.listed)

    def find(self, key: str) -> tuple[Provider, Solution]:
        if found := self._known(key):
            return found
        with suppress(KeyError):
            provider, grid = self._grids[split_key(key)[0]]
            return provider, grid.solution(split_key(key)[1])
        raise Unsupported("it is not offered for this problem")

    def params_of(self, key: str) -> Params:
        name = split_key(key)[1]
        with suppress(Unsupported):
            provider, solution = self.find(key)
            return provider.params_from_name(name) if solution.params is None else solution.params
        return {}

    def index(self, key: str) -> int | None:
        return found[1].index if (found := self._known(key)) else None

    def workspace_bytes(self, key: str) -> int:
        with suppress(Unsupported):
            provider, solution = self.find(key)
            return provider.workspace_of(self._problem, solution)
        return 0

    def key_of_index(self, index: int) -> str | None:
        """Returns the key for a sequence's AlgoIndex, which is never rocBLAS's or --library's."""
        return next(
            (
                key
                for key, (provider, each) in (self.listed | self._repeats).items()
                if each.index == index and not (provider.takes_rocblas_calls or provider.stock)
            ),
            None,
        )
