"""This module has a checkout build a batch of forks on one core, whatever a fork does to it."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweep.core.errors import InputError, SweepError
from sweep.core.trials import Failure
from sweep.tensile.build import Build, Fork, Generated, pack
from sweep.tensile.checkout import CREATE_LIBRARY, GENERATE, Checkout
from sweep.tensile.library import open_library, solution_names
from sweep.tensile.logic import logic_text, new_header
from sweep.tensile.programs import Limits, ProgramFailed, run_program
from sweep.tensile.yaml_data import dump_yaml, load_yaml

REJECTED = Failure("unsupported", "the generator rejects it, or it repeats another fork")
# Solutions do not say which fork they came from. Neither generator checks or uses this key in a
# fork, and both copy it into the solution, so it carries the fork's number.
_TAG = "ProblemSizes"
_CAPABILITIES = "capabilities.yaml"
_NONE_VALID = re.compile(r"\b0 valid so|No valid solutions found")
_INVALID_VALUE = re.compile(r"Invalid parameter value: (\S+) = (.*)")
_FAILURES_OF_A_BROKEN_CHECKOUT = 8
_FORKS_PER_TIMEOUT = 4  # bounds a program that prints for ever
# In place of the benchmark client. Tensile only needs the file of results to exist.
_NO_CLIENT = """touch "$(sed -n 's/^results-file=//p' "$2")" """


def _script(path: Path, text: str) -> Path:
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def _benchmark_arguments(problem_type: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns what Tensile insists on knowing for its benchmark. No kernel depends on it."""
    arguments: list[dict[str, Any]] = [{"ProblemSizes": [{"Exact": [256, 256, 1, 256]}]}]
    if problem_type.get("UseBias"):
        usual = problem_type.get("ComputeDataType", "S")
        arguments.append({"BiasTypeArgs": (problem_type.get("BiasDataTypeList") or [usual])[:1]})
    if problem_type.get("ActivationType") in ("all", "hipblaslt_all"):
        arguments.append({"ActivationArgs": [[{"Enum": "none"}]]})
    return arguments


def generate_command(
    checkout: Checkout, arch: str, forks: Sequence[Fork], scratch: Path, settings: dict[str, Any]
) -> list[str]:
    """Writes a config of these forks into `scratch`, and returns the command to run there."""
    arch_program = _script(scratch / "arch", f"echo {arch}")
    options = checkout.generator.generate_options(
        checkout.flags[GENERATE], arch, arch_program, scratch / _CAPABILITIES
    )
    step = load_yaml(forks[0].template, "a template").data
    problem_type = step.pop("ProblemType")
    group = [{**fork.parameters, _TAG: number} for number, fork in enumerate(forks)]
    step["ForkParameters"] = [{"Groups": [group]}]
    step["BenchmarkFinalParameters"] = _benchmark_arguments(problem_type)
    # Without Architecture, the helper kernels are compiled for every known GPU.
    usual = {"Architecture": arch, "LibraryFormat": "msgpack"}
    config = {
        "GlobalParameters": usual | options.global_parameters | settings,
        "BenchmarkProblems": [[problem_type, step]],
    }
    (scratch / "config.yaml").write_text(dump_yaml(config))
    client = "--prebuilt-client", str(_script(scratch / "client", _NO_CLIENT))
    return [*checkout.command(GENERATE), "config.yaml", "out", *client, *options.arguments]


class Builder:
    """A Builder turns forks of one problem type into builds. Threads may share it.

    A batch that fails is halved until the forks that are to blame stand alone.
    """

    def __init__(self, checkout: Checkout, timeout_s: float) -> None:
        self._checkout, self._timeout_s = checkout, timeout_s
        self._has_built = False
        self._capabilities = b""  # the assembler's, as the generator wrote them down

    def build(self, arch: str, forks: Sequence[Fork]) -> list[Build]:
        """Returns builds that account for every fork. Raises SweepError if nothing can be built."""
        builds, failures, waiting = [], dict[str, Failure](), [list(forks)]
        while waiting:
            batch = waiting.pop()
            try:
                builds.append(self._attempt(arch, batch))
            except ProgramFailed as failed:
                if _NONE_VALID.search(failed.output):
                    failures |= {fork.name: REJECTED for fork in batch}
                elif invalid := _with_invalid_value(batch, failed.output):
                    failures |= invalid
                    waiting += filter(None, [[f for f in batch if f.name not in invalid]])
                elif len(batch) > 1:
                    waiting += batch[len(batch) // 2 :], batch[: len(batch) // 2]
                else:
                    failures[batch[0].name] = Failure("compile_failed", str(failed))
                    self._require_working(list(failures.values()), failed)
            except OSError as error:
                raise SweepError(
                    f"kernels cannot be built in {tempfile.gettempdir()} ({error.strerror}); "
                    "make room there, or set TMPDIR"
                ) from error
        return [*builds, Build(arch, failures=failures)] if failures else builds

    def _require_working(self, failures: list[Failure], failed: ProgramFailed) -> None:
        alike = sum(each.reason == str(failed) for each in failures)
        if alike >= _FAILURES_OF_A_BROKEN_CHECKOUT and not self._has_built:
            raise SweepError(
                f"{self._checkout.package} has built nothing, and with {alike} forks in turn "
                f"{failed}. If `sweep doctor --tensile` passes, the config is the cause"
            )

    def _attempt(self, arch: str, forks: list[Fork]) -> Build:
        limits = Limits(self._timeout_s, self._timeout_s * (2 + len(forks) / _FORKS_PER_TIMEOUT))
        templates = [load_yaml(fork.template, "a template").data for fork in forks]
        with tempfile.TemporaryDirectory(prefix="sweep-tensile-") as folder:
            scratch, library = Path(folder), None
            if "Solution" in templates[0]:
                generated = {
                    fork.name: Generated(each["Solution"], each["Name"])
                    for fork, each in zip(forks, templates, strict=True)
                }
            else:
                generated, step = self._generate(arch, forks, scratch, limits)
                if self._checkout.generator.loads_benchmark_library:
                    library = next(step.rglob("TensileLibrary.dat"), step / "absent").parent
            library = library or self._create_library(arch, generated, scratch, limits)
            try:
                library = open_library(str(library)).folder_for(arch)
                indexes = sorted(solution_names(library))
            except InputError as error:
                raise ProgramFailed("the generator leaves no library that can be read") from error
            if len(indexes) != len(generated):
                raise ProgramFailed("the library does not hold the solutions that it was given")
            archive = pack(
                [path for path in sorted(library.iterdir()) if path.is_file()], generated
            )
        self._has_built = True
        rejected = {fork.name: REJECTED for fork in forks if fork.name not in generated}
        return Build(arch, dict(zip(generated, indexes, strict=True)), rejected, archive)

    def _generate(
        self, arch: str, forks: list[Fork], scratch: Path, limits: Limits
    ) -> tuple[dict[str, Generated], Path]:
        """Runs `Tensile`. Returns the valid forks in the library's order, and its step's folder."""
        capabilities = scratch / _CAPABILITIES
        if self._capabilities:
            capabilities.write_bytes(self._capabilities)
        command = generate_command(self._checkout, arch, forks, scratch, {"CpuThreads": 1})
        run_program(GENERATE, command, scratch, limits)
        if capabilities.exists():
            self._capabilities = capabilities.read_bytes()

        if not (path := next(scratch.glob("out/1_*/*/Data/00_Final.yaml"), None)):
            raise ProgramFailed(f"{GENERATE} leaves no list of solutions")
        problem_name = path.parents[1].name.rpartition("_")[0]
        items = load_yaml(path.read_text(), path.name).data
        solutions = [each for each in items if "ProblemType" in each]
        if not solutions:
            raise ProgramFailed(f"{GENERATE} rejects every fork", "0 valid solutions")
        if not all(_TAG in each for each in solutions):
            raise ProgramFailed(
                f"this revision's {GENERATE} does not say which fork gave a solution"
            )
        generated = {
            forks[each.pop(_TAG)].name: Generated(each, problem_name) for each in solutions
        }
        return generated, path.parents[1]

    def _create_library(
        self, arch: str, generated: dict[str, Generated], scratch: Path, limits: Limits
    ) -> Path:
        checkout, logic = self._checkout, scratch / "logic"
        logic.mkdir()
        solutions, names = zip(*generated.values(), strict=True)
        header = new_header(checkout.generator, checkout.version, arch, solutions[0]["ProblemType"])
        # A library lists only the solutions that some row uses, so each gets a size of its own.
        rows = {(position + 1, 1, 1, 1): position for position in range(len(solutions))}
        (logic / f"{header.schedule}_{names[0]}.yaml").write_text(
            logic_text(header, solutions, rows)
        )
        command = checkout.library_command(arch, logic, scratch / "built", "--jobs", "1")
        run_program(CREATE_LIBRARY, command, scratch, limits)
        return scratch / "built"


def _with_invalid_value(forks: list[Fork], output: str) -> dict[str, Failure]:
    """Returns the forks that have the value which made the generator refuse the whole config."""
    if not (found := _INVALID_VALUE.search(output)):
        return {}
    name, value = found[1], found[2].strip()
    failure = Failure("unsupported", f"the generator takes no {name} of {value}")
    return {fork.name: failure for fork in forks if str(fork.parameters.get(name)) == value}
