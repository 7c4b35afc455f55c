"""Integers, complex numbers, scales and the rarer epilogues, through hip-python to the stand-in."""

import numpy as np
import pytest

from sweep.core.errors import Unsupported
from sweep.core.options import Settings
from sweep.core.units import MIB
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.standin.child import hip_runtime, on_standin
from tests.worker.epilogues import COMPLEX, EVERY_SCALE, into, problem_of

SCALARS = {"scale_a": "scalar", "scale_b": "scalar"}


def provider():
    return load_providers(["hipblaslt"], hip_runtime())[0]


@pytest.mark.parametrize(
    "problem",
    [
        problem_of("i8", **into("i32"), alpha=3, beta=-2, bias_type="i32", activation="relu"),
        problem_of("i8", trans_a="T", beta=1),
        problem_of("f32_c", trans_a="C", trans_b="T", batch=2, **COMPLEX),
        problem_of("f64_c", trans_b="C", **COMPLEX),
        problem_of("f8", b_type="bf8", **into("bf16"), **SCALARS),
        problem_of("f8", **into("f32"), scale_b="vector"),
        problem_of("f8", bias_type="f32", **EVERY_SCALE),
        problem_of("f16", a_type="f8", compute_type="f32_f16", scale_a="scalar"),
        problem_of("f32", activation="swish", bias_type="f32", alpha_vector=True),
        problem_of("f16", activation="sigmoid"),
        problem_of("f32", activation="clamp", clamp_low=-1, clamp_high=2, e_type="f32"),
        problem_of("f16", activation="gelu", bias_type="f16", e_type="f32", lde=72, batch=2),
    ],
    ids=str,
)
@on_standin()
def test_solutions_pass_and_follow_the_rotating_operands(problem):
    runner = ProblemRunner(
        DeviceContext(hip_runtime(), [provider()], Settings()), problem, Timing(), copies=2
    )
    first, second = map(runner.buffers.operands, range(2))
    runner.check([runner.candidates.default, list(runner.candidates.listed)[-1]])
    assert runner.failures == {}

    def outputs_of(operands):
        provider, solution = runner.candidates.find(runner.candidates.default)
        provider.prepare(runner.problem, solution)(operands)
        hip_runtime().synchronize()
        return [each.array().copy() for each in (operands.d, operands.e) if each]

    expected = outputs_of(first)
    hip_runtime().set_bytes(runner.buffers.first_inputs, 0)
    assert all(map(np.array_equal, outputs_of(second), expected))
    runner.close()


@on_standin()
def test_the_support_check_is_told_of_the_scales():
    def count(**scales):
        return len(provider().solutions(problem_of("f8_fnuz", (8, 8, 64), **scales), MIB))

    assert (count(**SCALARS), count(scale_a="vector", scale_b="vector")) == (36, 24)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (problem_of("f16", activation="sigmoid", bias_type="f16"), "sigmoid and a bias"),
        (problem_of("f16", activation="swish", e_type="f16"), "swish and the output E"),
        (problem_of("f16", e_type="f16"), "none and the output E"),
        (problem_of("i8", alpha=0.5), "32-bit integers"),
        (problem_of("i8", beta=2**31), "32-bit integers"),
        (problem_of("i8", alpha_vector=True), "scales as i32"),
        (problem_of("f64", alpha_vector=True), "scales as f64"),
        (problem_of("f16", alpha_vector=True, alpha=2), "must be 1"),
        (problem_of("f8_fnuz", scale_a="scalar", scale_b="vector"), "both be scalars"),
        (problem_of("f16", **SCALARS), "no solution fits"),
    ],
    ids=str,
)
@on_standin()
def test_nothing_simpler_is_offered_for_what_the_library_lacks(problem, reason):
    with pytest.raises(Unsupported, match=reason):
        provider().solutions(problem, MIB)
