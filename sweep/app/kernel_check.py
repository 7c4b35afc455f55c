"""This module finds mistakes in `--kernel` files before a sweep starts.

The files run in a process of their own, since they may import PyTorch, crash or hang.
"""

import pickle
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice

from sweep.compiler.code import CompileFailed
from sweep.compiler.process import CompilerProcess
from sweep.compiler.toolchains import PYTHON_CALL, Toolchain
from sweep.core.errors import InputError, SweepError, Unsupported
from sweep.core.problem import Problem
from sweep.jit import compiling
from sweep.jit.kernel_file import KernelFile, UserProgram
from sweep.jit.mistakes import explain
from sweep.kernels.targets import Target, target_for
from sweep.providers.offer import Offer
from sweep.providers.recorded import INTERPRETED_ARCH
from sweep.providers.user_kernels import programs_of
from sweep.runtimes import runtime_class
from sweep.runtimes.gpu import GpuRuntime

_DEADLINE_S = 180.0
_TRIED_CONFIGS = 3  # one that fails may be just a bad config


def local_arch(runtime: str) -> str | None:
    """Returns the architecture of this machine's first GPU, if that is known."""
    with suppress(SweepError, Unsupported):
        if runtime in ("hip", "cuda") and issubclass(kind := runtime_class(runtime), GpuRuntime):
            return target_for(kind.compile_target().partition(":")[0]).arch
    return None


def check_kernel_files(
    files: Sequence[KernelFile], problems: Sequence[Problem], arch: str | None, is_remote: bool
) -> None:
    """Raises SweepError for a mistake. With `arch`, each kernel is compiled once too."""
    check = pickle.dumps(partial(_check, files, problems, arch, is_remote))
    with closing(CompilerProcess(0)) as process:
        try:
            _, mistake = process.compile(Toolchain(PYTHON_CALL, "", "", ()), check, _DEADLINE_S)
        except CompileFailed as error:
            raise InputError("--kernel", f"a file does not load, since {error}") from error
    if mistake:
        raise SweepError(mistake)


def _check(
    files: Sequence[KernelFile], problems: Sequence[Problem], arch: str | None, is_remote: bool
) -> tuple[bytes, str]:
    try:
        for program in programs_of(files):
            target = target_for(arch or INTERPRETED_ARCH)
            offer = _first_offer(program, [each.for_arch(target.arch) for each in problems], target)
            if not program.kernel.eager:
                _try_configs(offer, compiles=bool(arch))
    except Exception as error:
        # A cluster's workers may have packages that this machine lacks.
        if not (is_remote and isinstance(error.__cause__, ImportError)):
            return b"", explain(error)
    return b"", ""


def _first_offer(program: UserProgram, problems: Sequence[Problem], target: Target) -> Offer:
    reasons = []
    for problem in problems:
        try:
            if (offer := Offer(program, problem, target)).grid:
                return offer
            reasons.append("its constraint leaves no config")
        except Unsupported as refusal:
            reasons.append(str(refusal))
    raise InputError(
        program.file.path, f"{program.name} takes no problem; on {problems[0]}, {reasons[0]}"
    )


def _try_configs(offer: Offer, compiles: bool) -> None:
    failures = []
    for solution in [*filter(None, [offer.default]), *islice(offer.grid, _TRIED_CONFIGS)]:
        try:
            recording = offer.record(solution.handle)
            if compiles:
                compiling.build(recording)
            return
        except Exception as error:
            failures.append(f"{explain(error)} (with {solution.name})")
    raise SweepError(failures[0])
