"""This module provides Tensile's assembly kernels: those of a config, and of a built library."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property

from sweep.compiler.code import CompileFailed, CompileRequest
from sweep.core.errors import InputError, Unsupported
from sweep.core.kernel_spaces import KernelSpace
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.providers import BUILT, TENSILE
from sweep.providers.base import Launch, Provider, Solution
from sweep.providers.compile_hook import GridHook
from sweep.providers.copies import LoadedLibrary, LoadingGuard, node_folder
from sweep.providers.grid import LARGEST_LISTED_GRID
from sweep.providers.kinds import BuiltKernels, ForkKernels
from sweep.providers.tensile_forks import ForkGrid, ForkNames, fork_grid
from sweep.runtimes.base import Runtime
from sweep.tensile.build import Build
from sweep.tensile.checkout import Checkout
from sweep.tensile.generator import Generator
from sweep.tensile.library import open_library, solution_names

# Each takes a copy of the stock library's file, which cannot be unloaded.
_MOST_LOADED_LIBRARIES = 32


def _loader_fault(generator: Generator, what: str) -> str:
    library = generator.library_title
    return (
        f"{library} cannot load {what}. The files' format changes between revisions, so use the "
        f"{generator.title} that the installed {library} was built with, which `sweep doctor` names"
    )


class TensileKernels(ForkKernels):
    """TensileKernels is the provider of the forks that the user's checkout builds."""

    name = TENSILE

    def __init__(self, runtime: Runtime, checkout: Checkout, guard: LoadingGuard) -> None:
        super().__init__(runtime)
        if (arch := runtime.device.arch) not in checkout.archs:
            raise InputError(
                "--tensile",
                f"{checkout.package} does not know {arch}; give a later revision, or run on "
                f"another GPU (it knows {', '.join(checkout.archs)})",
            )
        self._checkout, self._guard, self.stock = checkout, guard, checkout.generator.provider
        self._builds: dict[str, Build] = {}  # by fork
        self._libraries: dict[str, LoadedLibrary] = {}  # by the build's id
        self._workspace_bytes: dict[Problem, int] = {}  # allowed
        self._withheld: dict[Problem, str] = {}

    def build(self) -> str:
        return self._checkout.identity

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        return self.solutions_in_spaces(problem, (), workspace_bytes)

    def solutions_in_spaces(
        self, problem: Problem, spaces: tuple[KernelSpace, ...], workspace_bytes: int
    ) -> Sequence[Solution]:
        if not spaces:
            raise Unsupported("no config gives it forks")
        self._workspace_bytes[problem] = workspace_bytes
        grids = [fork_grid(each, problem, self._checkout, self.runtime.device) for each in spaces]
        largest = max(grids, key=lambda each: each.size)
        if largest.size <= LARGEST_LISTED_GRID:
            return [solution for grid in grids for solution in grid]
        if len(grids) > 1:
            self._withheld[problem] = (
                f"{problem}: a search takes only one space of over {LARGEST_LISTED_GRID:,} forks, "
                "so its other configs and logic files are left out; run those apart"
            )
        return largest

    def withheld(self, problem: Problem) -> str:
        return self._withheld.pop(problem, "")

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution]:
        self._workspace_bytes[problem] = workspace_bytes
        return [Solution(name) for name in names if name in self._builds]

    def compile_request(self, problem: Problem, solution: Solution) -> CompileRequest | None:
        names: ForkNames | None = solution.handle
        return names.request(problem, solution, solution.name) if names else None

    def grid_hook(self, grid: Sequence[Solution]) -> GridHook:
        assert isinstance(grid, ForkGrid) and isinstance(grid.names, ForkNames)
        return grid.names

    def take_builds(self, builds: Sequence[Build]) -> None:
        for build in builds:
            self._builds |= dict.fromkeys(build.indexes, build)
            self._builds = dict.fromkeys(build.failures, build) | self._builds

    def _library(self, build: Build) -> LoadedLibrary:
        if build.id not in self._libraries:
            generator, folder = self._checkout.generator, build.unpack(node_folder("libraries"))
            fault = _loader_fault(generator, f"what {self._checkout.package} builds")
            loaded = LoadedLibrary(generator, folder, self.runtime, self._guard, fault)
            self._libraries[build.id] = loaded
            self.needs_new_process = len(self._libraries) > _MOST_LOADED_LIBRARIES
        return self._libraries[build.id]

    def _find(self, problem: Problem, name: str) -> tuple[LoadedLibrary, Solution]:
        if not (build := self._builds.get(name)):
            raise Unsupported("it was not built in time")
        if failure := build.failures.get(name):
            is_rejected = failure.status == "unsupported"
            raise (Unsupported if is_rejected else CompileFailed)(failure.reason)
        library = self._library(build)
        fitting = library.solutions(problem, self._workspace_bytes[problem])
        if not (solution := fitting.get(build.indexes[name])):
            raise Unsupported("the library does not offer it for this size and workspace")
        return library, solution

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        library, its_solution = self._find(problem, solution.name)
        return library.prepare(problem, its_solution)

    def workspace_of(self, problem: Problem, solution: Solution) -> int:
        with suppress(Unsupported):
            if (build := self._builds.get(solution.name)) and build.id in self._libraries:
                return self._find(problem, solution.name)[1].workspace_bytes
        return 0

    def release(self, problem: Problem) -> None:
        for library in self._libraries.values():
            library.release(problem)


class BuiltLibrary(BuiltKernels):
    """BuiltLibrary is the provider of the kernels in a folder from TensileCreateLibrary."""

    name = BUILT

    def __init__(self, runtime: Runtime, settings: Settings, guard: LoadingGuard) -> None:
        super().__init__(runtime)
        library = open_library(settings.library)
        if library.digest != settings.library_digest:
            raise InputError(
                "--library",
                f"{settings.library} has changed, or differs between nodes; "
                "give every GPU's node the folder that the run began with",
            )
        self._digest, self.stock = library.digest, library.generator.provider
        self._folder = library.folder_for(runtime.device.arch)
        fault = _loader_fault(library.generator, f"the library in {settings.library}")
        self._library = LoadedLibrary(library.generator, self._folder, runtime, guard, fault)

    def build(self) -> str:
        return self._digest

    @cached_property
    def _names(self) -> dict[int, str]:
        return solution_names(self._folder)

    def solutions(self, problem: Problem, workspace_bytes: int) -> Sequence[Solution]:
        # rocBLAS gives no names, and a kernel may serve several solutions.
        return [
            replace(each, name=f"{self._names.get(index, '')}#{index}")
            for index, each in self._library.solutions(problem, workspace_bytes).items()
        ]

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        return self._library.prepare(problem, solution)

    def release(self, problem: Problem) -> None:
        self._library.release(problem)


def needs_amd_gpu(settings: Settings) -> InputError:
    return InputError(
        "--tensile" if settings.tensile else "--library",
        "Tensile's kernels run only on AMD GPUs; run where there is one, or leave this option out",
    )


def start_tensile_providers(
    runtime: Runtime,
    settings: Settings,
    checkout: Checkout | None,
    guard: LoadingGuard = lambda _: nullcontext(),
) -> list[Provider]:
    """Starts the providers that --tensile and --library ask for."""
    started: list[Provider] = [TensileKernels(runtime, checkout, guard)] if checkout else []
    started += [BuiltLibrary(runtime, settings, guard)] if settings.library else []
    for provider in started:
        provider.joins_unasked = provider.generates_kernels  # not every problem has a config
    return started
