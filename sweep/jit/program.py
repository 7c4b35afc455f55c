"""This module defines a kernel with a space of configs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sweep.core.fields import MX
from sweep.core.operands import Form, Operands
from sweep.core.problem import Problem
from sweep.kernels.targets import Target

Config = Mapping[str, Any]

# A thread that holds more sums than this spills, and takes up to half a minute to compile.
_MOST_SUMS_PER_THREAD = 256


class ConfigSpace(NamedTuple):
    """A ConfigSpace is every combination of some keys' values that a constraint allows."""

    values: Mapping[str, Sequence[Any]]
    constraint: Callable[[dict[str, Any]], bool] | None = None


class Program(ABC):
    """A Program launches one or more kernels for a problem. It is pickled for the compilers.

    Any method may raise Unsupported.
    """

    @abstractmethod
    def identity(self) -> str:
        """Identifies the source and its compiler, as they are on this node."""

    @abstractmethod
    def space(self, problem: Problem, target: Target) -> ConfigSpace: ...

    @abstractmethod
    def default(self, problem: Problem, target: Target) -> Config | None: ...

    @abstractmethod
    def launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        """Makes the launches, which are being recorded."""

    def forms(self, problem: Problem) -> Sequence[Form]:
        return ()


def fits_registers(problem: Problem, target: Target, config: Config) -> bool:
    """Says whether a tile's sums fit the registers of its threads."""
    sums = config["BLOCK_SIZE_M"] * config["BLOCK_SIZE_N"]
    if set(problem.blocks.values()) - {MX}:
        sums *= 2  # each step's product is held apart, to be scaled
    threads = config["num_warps"] * target.wave
    return bool(sums <= _MOST_SUMS_PER_THREAD * threads)
