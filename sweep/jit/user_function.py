"""This module defines `sweep.kernel`, and gives a user's functions their arguments by name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from inspect import Parameter, signature
from typing import Any

from sweep.core.errors import Unsupported, suggest
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.core.tensor import ELEMENT_TYPES, Tensor
from sweep.jit.linear import for_triton, multiplicand
from sweep.jit.program import Config

_OF_PROBLEM = "m", "n", "k", "batch", "alpha", "beta"
_VECTORS = "bias", "alpha_vector", "scale_a", "scale_b", "scale_c", "scale_d"
_ABOUT_PROBLEM = "problem", *_OF_PROBLEM
_FOR_LAUNCH = *_ABOUT_PROBLEM, *"abcd", *_VECTORS, "workspace", "operands", "stream"


@cache
def _parameters(function: Callable[..., Any]) -> tuple[frozenset[str], bool]:
    """Returns the names that a function takes, and whether it takes any other too."""
    found = signature(function).parameters.values()
    names = frozenset(each.name for each in found if each.kind != Parameter.VAR_KEYWORD)
    return names, len(names) < len(found)


def _require_known(function: Callable[..., Any], known: Iterable[str]) -> None:
    for name, parameter in signature(function).parameters.items():
        is_needed = parameter.default is Parameter.empty and parameter.kind != Parameter.VAR_KEYWORD
        if is_needed and name not in known:
            remedy = suggest(name, known)
            raise TypeError(f"{function.__name__} has the unknown parameter {name}; {remedy}")


def _call(function: Callable[..., Any], given: Callable[[str], Any], config: Config) -> Any:
    names, takes_others = _parameters(function)
    arguments = {name: given(name) for name in _FOR_LAUNCH if name in names}
    return function(**arguments, **{k: v for k, v in config.items() if takes_others or k in names})


def _about(problem: Problem, name: str) -> Any:
    return problem if name == "problem" else getattr(problem, name)


@dataclass(frozen=True)
class UserKernel:
    """A UserKernel is a function that `sweep.kernel` has marked, with its space."""

    function: Callable[..., Any]
    space: Mapping[str, tuple[Any, ...]]
    constraint: Callable[..., Any] | None
    default: Config | None
    accepts: Callable[..., Any] | None
    eager: bool

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def allows(self, problem: Problem, config: Config) -> bool:
        constraint = self.constraint
        return not constraint or bool(_call(constraint, lambda name: _about(problem, name), config))

    def require_takes(self, problem: Problem) -> None:
        if self.accepts and not _call(self.accepts, lambda name: _about(problem, name), {}):
            raise Unsupported("its `accepts` says no")
        names, _ = _parameters(self.function)
        missing = [each for each in _needs(problem) if each not in names]
        if missing and "operands" not in names:
            raise Unsupported(f"its function has no parameter {missing[0]}")

    def launch(self, problem: Problem, operands: Operands, config: Config, stream: int = 0) -> None:
        is_batched = "batch" in _parameters(self.function)[0]

        def given(name: str) -> Any:
            if name in _ABOUT_PROBLEM:
                return _about(problem, name)
            if name in ("operands", "stream"):
                return operands if name == "operands" else stream
            if name == "workspace":
                address, size_bytes = operands.workspace
                return Tensor(
                    address, ELEMENT_TYPES["uint8"], (size_bytes,), (1,), operands.d.runtime
                )
            if not (matrix := getattr(operands, name)):
                return None
            tensor = (
                multiplicand(problem, operands, name) if name in ("a", "b") else for_triton(matrix)
            )
            if name in _VECTORS and name.removeprefix("scale_") not in problem.blocks:
                return replace(tensor, shape=(tensor.numel(),), strides=(1,))
            return tensor if is_batched else tensor[0]

        _call(self.function, given, config)


def _needs(problem: Problem) -> Iterator[str]:
    """Yields the parameters without which a function cannot compute the problem."""
    is_odd = problem.experts or problem.e_type or problem.swizzle_a or problem.swizzle_b
    is_odd = is_odd or problem.amax or problem.permuted_scales or problem.bias_gradient != "none"
    needs = {
        "operands": is_odd,
        "problem": problem.activation != "none" or problem.alpha_imag or problem.beta_imag,
        "batch": problem.batch > 1,
        "alpha": problem.alpha != 1,
        "beta": problem.beta,
        "c": problem.reads_c,
        "bias": problem.bias_type,
    }
    yield from (name for name, is_needed in needs.items() if is_needed)
    yield from problem.scales


def kernel(
    space: Mapping[str, Iterable[Any]] | None = None,
    *,
    constraint: Callable[..., Any] | None = None,
    default: Config | None = None,
    accepts: Callable[..., Any] | None = None,
    eager: bool = False,
) -> Callable[[Callable[..., Any]], UserKernel]:
    """Marks a function that computes a GEMM, for `sweep run --kernel FILE` to race.

    The function, `constraint` and `accepts` get whichever arguments they name, as
    docs/own-kernels.md lists. The function launches Triton kernels or those of a `Source`, and is
    run once for each config. With `eager`, it may do anything, and is run for every launch.
    """
    if callable(space):
        raise TypeError("sweep.kernel needs its parentheses: write @sweep.kernel()")
    values = {key: tuple(listed) for key, listed in (space or {}).items()}
    for key, listed in values.items():
        if key in _FOR_LAUNCH or not listed:
            raise ValueError(f"the space's {key} has no values, or an argument's name; change it")
    if default is not None and default.keys() != values.keys():
        raise ValueError(f"the default needs the space's keys, which are {', '.join(values)}")

    def mark(function: Callable[..., Any]) -> UserKernel:
        if not hasattr(function, "__code__"):
            raise TypeError("sweep.kernel marks the plain function that launches a kernel")
        _require_known(function, [*_FOR_LAUNCH, *values])
        for check, keys in (constraint, values), (accepts, ()):
            if check:
                _require_known(check, [*_ABOUT_PROBLEM, *keys])
        return UserKernel(function, values, constraint, default, accepts, eager)

    return mark
