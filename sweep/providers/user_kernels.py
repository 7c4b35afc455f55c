"""This module provides the kernels of the files that `--kernel` names."""

import sys
from collections.abc import Collection, Iterable, Sequence

from sweep.compiler.code import CompileRequest
from sweep.core.errors import DeviceError, InputError, Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.kernel_file import KernelFile, UserProgram
from sweep.jit.mistakes import explain
from sweep.providers import BUILT_IN
from sweep.providers.base import Launch, Provider, Solution
from sweep.providers.compile_hook import GridHook
from sweep.providers.recorded import RecordedProvider
from sweep.runtimes.base import Runtime


class UserKernels(RecordedProvider):
    """UserKernels are the configs of one marked function, whose name the provider takes."""

    is_library = runs_moe = True

    def __init__(self, runtime: Runtime, program: UserProgram) -> None:
        super().__init__(runtime)
        self.program: UserProgram = program
        vars(self)["name"] = program.name

    def solution_named(self, problem: Problem, name: str) -> Solution | None:
        return None  # a name does not give the values' types

    def shortlisted_solutions(
        self, problem: Problem, workspace_bytes: int, names: Collection[str]
    ) -> Sequence[Solution] | None:
        return None


class EagerKernels(UserKernels):
    """EagerKernels run the user's function for every launch, on the operands themselves."""

    shares_code_between_sizes = False

    def __init__(self, runtime: Runtime, program: UserProgram) -> None:
        super().__init__(runtime, program)
        vars(self)["capturable"] = False
        # Only work on our stream is timed.
        if runtime.name != "cpu" and (torch := sys.modules.get("torch")):
            torch.cuda.set_stream(torch.cuda.ExternalStream(runtime.stream))

    def compile_request(self, problem: Problem, solution: Solution) -> CompileRequest | None:
        return None

    def grid_hook(self, grid: Sequence[Solution]) -> GridHook | None:
        return None

    def workspace_of(self, problem: Problem, solution: Solution) -> int:
        return 0

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        kernel, config = self.program.kernel, self.program.own(solution.handle)

        def launch(operands: Operands) -> None:
            try:
                kernel.launch(problem, operands, config, self.runtime.stream)
            except DeviceError:
                raise
            except Exception as error:
                self.runtime.synchronize()  # raises if the device is at fault
                raise Unsupported(explain(error)) from error

        return launch


def programs_of(files: Iterable[KernelFile]) -> list[UserProgram]:
    """Runs the files, and returns their kernels. Raises SweepError."""
    programs: dict[str, UserProgram] = {}
    for file in files:
        for name in file.kernels():
            if name in programs or name in BUILT_IN:
                raise InputError(file.path, f"{name} is the name of another provider; rename it")
            programs[name] = UserProgram(file, name)
    return list(programs.values())


def start_user_kernels(files: Iterable[KernelFile], runtime: Runtime) -> list[Provider]:
    return [
        (EagerKernels if program.kernel.eager else UserKernels)(runtime, program)
        for program in programs_of(files)
    ]
