"""Integers, complex numbers, scales and E on a real GPU. Skipped where there is none."""

import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from sweep.core.errors import Unsupported
from sweep.core.layout import reference_layout
from sweep.core.operands import Matrix, host_bytes
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint
from sweep.worker.operands.validator import Validator
from sweep.worker.runner import ProblemRunner
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)
from tests.worker.epilogues import COMPLEX, PROBLEMS, defined, into, problem_of

pytestmark = pytest.mark.gpu
SCALARS = {"scale_a": "scalar", "scale_b": "scalar"}
VECTORS = {"scale_a": "vector", "scale_b": "vector"}


def aligned(dtype, k=1024, **fields):
    """As the libraries' 8-bit kernels want it."""
    return problem_of(dtype, (256, 128, k), **{"trans_a": "T"} | fields)


IN_BOTH_LIBRARIES = [
    aligned("i8", 8192, **into("i32"), beta=1),
    aligned("i8", beta=1),
    aligned("f8", **into("bf16"), **SCALARS, bias_type="bf16"),
    aligned("f8", **into("bf16"), **VECTORS),
    aligned("f16", activation="gelu", bias_type="f16", e_type="f16", lde=264),
]
IN_SOME = [
    problem_of("f32_c", (130, 70, 333), trans_a="C", trans_b="T", batch=2, **COMPLEX),
    problem_of("f64_c", (130, 70, 333), trans_b="C", **COMPLEX),
    aligned("f32_c", 16384, trans_a="N"),
    aligned("i8", **into("i32"), alpha=3, beta=-2),
    aligned("i8", compute_type="f32", alpha=0.5),
    aligned("i8", compute_type="f32", alpha_vector=True, bias_type="f32", activation="relu"),
    aligned("i8", **into("f32"), compute_type="f32", alpha=0.3, beta=1),
    aligned("f8", b_type="bf8", c_type="bf16", **SCALARS, scale_d="scalar", beta=1),
    aligned("f8", **SCALARS, scale_c="scalar", scale_d="scalar", beta=2),
    aligned("f8", **into("f16"), scale_a="vector"),
    aligned("f16", a_type="f8", compute_type="f32_f16"),
    aligned("bf16", alpha_vector=True, beta=1),
    aligned("f32", activation="gelu", e_type="f32", batch=2),
    aligned("f16", activation="swish", bias_type="f16"),
    aligned("f16", activation="sigmoid"),
    aligned("f16", activation="clamp", clamp_low=-1, clamp_high=6),
    aligned("f8", **into("bf16"), **VECTORS, batch=3),
]


@pytest.fixture(scope="module")
def context(request):
    device = request.getfixturevalue("runtime")
    return DeviceContext(device, load_providers([], device)[:1], Settings())


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_the_devices_reference_is_the_definition(context, problem):
    gpu, footprint = context.runtime, Footprint(problem, 0, validated=True)
    with (
        closing(Buffers(gpu, problem, footprint, 1, seed=0)) as buffers,
        closing(Buffers(CpuRuntime(), problem, footprint, 1, seed=0)) as host,
    ):
        validator = Validator(gpu, problem, buffers)
        host_bytes(*host.first_inputs)[:] = gpu.read(buffers.first_inputs)
        host_bytes(*host.exact)[:] = gpu.read(buffers.exact)
        exact = Matrix(host.exact.address, reference_layout(problem.layout("d"))).array().copy()
        expected, _ = defined(problem, host.operands(0))
        validator.repair()
        fault = validator.fault(lambda operands: None)
    assert expected.std() > 0.1
    np.testing.assert_allclose(exact, expected, rtol=1e-11, atol=1e-11)
    assert f"{exact.size:,} elements not written" in fault


@pytest.mark.parametrize("problem", IN_BOTH_LIBRARIES + IN_SOME, ids=str)
def test_the_vendors_solutions_pass_validation(context, problem):
    try:
        runner = ProblemRunner(context, problem, Timing(rotating_bytes=0))
    except Unsupported as refusal:
        if problem in IN_BOTH_LIBRARIES:
            raise
        pytest.skip(f"{problem}: {refusal}")
    with closing(runner):
        keys, default = list(runner.candidates.listed), runner.candidates.default
        tried = {default or keys[0], *random.Random(0).sample(keys, min(len(keys), 24))}
        runner.check(sorted(tried))
    print(
        f"\n{problem}: {len(keys)} solutions, {len(tried)} tried, "
        f"{runner.validator.worst_passing_error:.2f} of the tolerance, default {default}, "
        f"{dict(Counter(why.status for why in runner.failures.values()))}"
    )
    for key, why in list(runner.failures.items())[:4]:
        print(f"  {key}: {why.reason}")
    assert not {key: why for key, why in runner.failures.items() if why.status != "unsupported"}
    if problem in IN_BOTH_LIBRARIES:
        assert default and default not in runner.failures
