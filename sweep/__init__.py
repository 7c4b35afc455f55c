"""This package finds the fastest correct GEMM solution for every problem in a workload.

The names below are the public interface. Everything in a submodule may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sweep.core.errors import SweepError, Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.core.version import VERSION as __version__
from sweep.providers.base import Provider, Solution
from sweep.providers.grid import Grid

if TYPE_CHECKING:
    from sweep.app.api import check, compare, export, plan, verify
    from sweep.app.run import run
    from sweep.jit.source import Source
    from sweep.jit.user_function import kernel
    from sweep.store.run import Run, open_run

# Every worker imports this package as it starts, and seldom needs these.
_ON_DEMAND = {"run": "sweep.app.run", "Run": "sweep.store.run", "open_run": "sweep.store.run"}
_ON_DEMAND |= {"kernel": "sweep.jit.user_function", "Source": "sweep.jit.source"}
_ON_DEMAND |= dict.fromkeys(("check", "compare", "export", "plan", "verify"), "sweep.app.api")

__all__ = [
    "Grid",
    "Operands",
    "Problem",
    "Provider",
    "Run",
    "Solution",
    "Source",
    "SweepError",
    "Unsupported",
    "__version__",
    "check",
    "compare",
    "export",
    "kernel",
    "open_run",
    "plan",
    "run",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_DEMAND[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
