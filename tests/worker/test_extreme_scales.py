"""Solutions that are right only at scales near 1."""

from contextlib import closing

import numpy as np
import pytest

from sweep import Problem
from sweep.core.options import Settings
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.support.engine import LEAN, scripted_context, sweep_inline, workload_of
from tests.support.scripted import Scripted
from tests.worker.epilogues import PROBLEMS, into, problem_of

SCALARS = {"scale_a": "scalar", "scale_b": "scalar"}
# What each makes of the product of the two scales.
FRAGILE = {
    "nan_when_tiny": lambda scale: np.nan if scale < 1e-4 else scale,
    "zero_when_tiny": lambda scale: 0 if scale < 1e-4 else scale,
    "overflows_f16": lambda scale: np.inf if scale > 65504 else scale,
}


class Fragile(Scripted):
    def prepare(self, problem, solution):
        gemm = super().prepare(problem, solution)

        def launch(operands):
            gemm(operands)
            scale = operands.scale_a.array().item() * operands.scale_b.array().item()
            operands.d.array()[...] *= FRAGILE.get(solution.name, float)(scale) / scale

        return launch


@pytest.mark.parametrize("name", FRAGILE)
def test_it_loses_although_it_is_fastest(name):
    context = scripted_context(provider=Fragile, solutions={name: 10, "sound": 50})
    swept = sweep_inline(context, workload_of(Problem.create(12, 10, 24, **SCALARS)))
    assert swept.result.winner == "scripted:sound"
    last = swept.of(name)[-1]
    assert last.status == "wrong" and last.reason.startswith("with scale_a near")


@pytest.mark.parametrize(
    "problem",
    [each for each in PROBLEMS if each.scales]
    + [problem_of("f8_ocp", **into(d), **SCALARS) for d in ("bf16", "f16", "f8_ocp")]
    + [problem_of("f8_ocp", **into("f8_ocp"), **SCALARS, scale_d="scalar", activation="gelu")]
    + [
        problem_of("f16", scale_a="vector", activation="sigmoid"),
        problem_of("f32", alpha=0, **SCALARS),
    ],
    ids=str,
)
def test_a_right_solution_passes_at_every_scale_and_afterwards(problem):
    context = DeviceContext(runtime := CpuRuntime(), [NumpyBlocks(runtime)], Settings())
    with closing(ProblemRunner(context, problem, LEAN)) as runner:
        keys = list(runner.candidates.listed)[:2]
        runner.check_thoroughly(keys)
        runner.check(keys)
        assert keys and not runner.failures
