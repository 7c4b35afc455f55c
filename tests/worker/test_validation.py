import itertools
import math

import numpy as np
import pytest

from sweep.core.operands import Span
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.support.engine import LEAN, scripted_context, sweep_inline, workload_of
from tests.support.scripted import rivals_of

PROBLEMS = [
    Problem.create(13, 7, 300, "f32", trans_b="T", alpha=-1.5, beta=0.5),
    Problem.create(9, 5, 6, "f64", trans_a="T", trans_b="T", beta=2),
    Problem.create(140, 3, 9, "f16", lda=150, ldb=11, ldc=141, ldd=160, beta=1),
    Problem.create(8, 6, 5, "f16", bias_type="f32", activation="gelu"),
    Problem.create(8, 6, 5, "bf16", trans_a="T", bias_type="bf16", activation="relu"),
    Problem.create(4, 5, 6, "bf16", batch=3, stride_a=0),
    Problem.create(4, 5, 6, "f32", batch=3, stride_b=0, stride_d=50, beta=1),
    Problem.create(6, 4, 40, "f8_fnuz", b_type="bf8_fnuz", c_type="f16", d_type="f16"),
    Problem.create(6, 4, 40, "f8"),
]


def numpy_runner(problem):
    runtime = CpuRuntime()
    return ProblemRunner(DeviceContext(runtime, [NumpyBlocks(runtime)], Settings()), problem, LEAN)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("writes_nothing", "120 elements not written"),
        ("skips_far_edge", "1 element not written (first at row 11, column 9)"),
        ("returns_nan", "1 element NaN or infinite (first at row 1, column 1)"),
        ("drops_last_k", "times the tolerance"),
        ("writes_past_end", "4 bytes written outside the output"),
        ("writes_padding", "1 byte written outside the output"),
        ("writes_inputs", "it wrote to its inputs"),
    ],
)
def test_a_wrong_solution_loses_although_it_is_fastest(fault, reason):
    context = scripted_context(solutions={fault: 1, "honest": 50})
    swept = sweep_inline(context, workload_of(Problem.create(12, 10, 24, ldd=16)))
    assert (swept.result.winner, swept.result.validated) == ("scripted:honest", True)
    (failure,) = [trial for trial in swept.trials if trial.status != "ok"]
    assert (failure.key, failure.status) == (f"scripted:{fault}", "wrong")
    assert reason in failure.reason


def test_wrong_solutions_do_not_eliminate_the_best_right_one():
    context = scripted_context(solutions={"writes_nothing": 1} | rivals_of(300, 60))
    swept = sweep_inline(context)
    assert swept.result.winner == "scripted:rival_0"
    # Had the wrong one set the pace, only the least number would have gone on.
    assert sum(trial.stage == "heat" for trial in swept.trials) > 100


def test_slow_solutions_are_checked_only_on_request():
    solutions = rivals_of(20, 60) | {"returns_nan": 900}
    for validate, status in [("contenders", "ok"), ("all", "wrong")]:
        swept = sweep_inline(scripted_context(Settings(validate=validate), solutions=solutions))
        assert [trial.status for trial in swept.of("returns_nan")] == [status]


def test_without_validation_the_winner_says_so():
    context = scripted_context(Settings(validate="off"), solutions={"writes_nothing": 1})
    result = sweep_inline(context).result
    assert (result.winner, result.validated) == ("scripted:writes_nothing", False)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("k", [8, 4096])
def test_one_product_dropped_from_each_sum_is_caught(dtype, k):
    context = scripted_context(solutions={"drops_last_k": 1})
    runner = ProblemRunner(context, Problem.create(48, 48, k, dtype), LEAN)
    runner.check(runner.candidates.listed)
    assert {key: failure.status for key, failure in runner.failures.items()} == {
        "scripted:drops_last_k": "wrong"
    }


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_every_numpy_blocking_passes(problem):
    runner = numpy_runner(problem)
    runner.check(runner.candidates.listed)
    assert (len(runner.candidates.listed), runner.failures) == (6, {})


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_reference_is_the_definition_in_float64(problem):
    runner, runtime = numpy_runner(problem), CpuRuntime()
    operands = runner.buffers.operands(0)

    def reader(matrix):
        raw = runtime.read(Span(matrix.address, matrix.layout.span_bytes))
        values = raw.view(matrix.array().dtype).astype(np.float64)
        return lambda at, row, col: values[at * matrix.layout.stride + col * matrix.layout.ld + row]

    a, b, c = map(reader, operands[:3])
    expected = []
    for at, j, i in itertools.product(*map(range, (problem.batch, problem.n, problem.m))):
        x = problem.alpha * sum(
            (a(at, i, p) if problem.trans_a == "N" else a(at, p, i))
            * (b(at, p, j) if problem.trans_b == "N" else b(at, j, p))
            for p in range(problem.k)
        )
        x += problem.beta * c(at, i, j) if problem.beta else 0
        x += reader(operands.bias)(0, i, 0) if operands.bias else 0
        gelu = x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        expected.append({"none": x, "relu": max(x, 0), "gelu": gelu}[problem.activation])
    assert np.std(expected) > 0.1
    found = runtime.read(runner.buffers.exact).view(np.float64)[: len(expected)]
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
