"""The kernel's AMD variant, run on the host with software MFMA, against float64 numpy."""

import mmap
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from sweep.core.operands import Matrix, Operands, Span
from sweep.core.problem import Problem
from sweep.kernels import program
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import split_of
from sweep.kernels.resolve import Resolver
from sweep.kernels.targets import target_for
from sweep.providers.base import Solution
from sweep.providers.kernel import HipKernels
from sweep.runtimes.cpu import CpuRuntime
from tests.standin.child import hip_runtime, on_standin
from tests.support.kernel_cases import TYPES, draw_cases, fault_of

# So few that Stream-K has both whole and shared tiles on a small problem.
COMPUTE_UNITS = 3
SEEDS = {"gfx942": 0, "gfx950": 1}


@cache
def cases(arch):
    return draw_cases(target_for(arch, COMPUTE_UNITS), len(TYPES), SEEDS[arch], longest=72)


def provider_and_target():
    runtime = hip_runtime()
    runtime.device = replace(runtime.device, compute_units=COMPUTE_UNITS)
    return HipKernels(runtime), target_for(runtime.device.arch, COMPUTE_UNITS)


def check_case(number):
    provider, target = provider_and_target()
    problem, kernel = cases(target.arch)[number]
    assert fault_of(provider, target, problem, kernel, CpuRuntime()) == "", kernel.name


def test_the_cases_vary_every_parameter():
    drawn = [each for arch in SEEDS for each in cases(arch)]
    for name in set(Kernel._fields) - {"direct_to_lds"}:
        values = [np.atleast_1d(getattr(kernel, name)) for _, kernel in drawn]
        assert np.ptp(values, axis=0).all(), name
    assert {kernel.stream_k for _, kernel in drawn} == {0, 1, 2, 3}
    assert {kernel.instruction[0] for _, kernel in drawn} == {0, 16, 32}
    pipelines = {(kernel.prefetch, kernel.buffers) for _, kernel in drawn}
    assert pipelines == {(0, 1), (1, 1), (1, 2), (2, 1), (2, 2)}
    assert all(problem.m % kernel.macro_tile[0] for problem, kernel in drawn if problem.m % 2)


@pytest.mark.parametrize("number", range(len(TYPES)))
@on_standin(arch="gfx950")
def test_gfx950(number):
    check_case(number)


@pytest.mark.parametrize("number", range(len(TYPES)))
@on_standin(arch="gfx942")
def test_gfx942(number):
    check_case(number)


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("    if (BUFFERS == 1) barrier();\n", ""),
        ("sum / ADJACENT_SUMS * ADJACENT_SUMS * GROUPS + sum % ADJACENT_SUMS", "sum"),
    ],
    ids=["a missing barrier", "a wrong accumulator layout"],
)
@on_standin(arch="gfx942")
def test_the_host_run_would_notice(right, wrong):
    provider, target = provider_and_target()
    problem = Problem.create(64, 64, 64, "bf16")
    settings = {"MatrixInstruction": (32, 32, 8, 1, 1, 1, 1, 2, 2), "DepthU": 16, "1LDSBuffer": 1}
    kernel, source = Resolver(problem, target).resolve(settings), program.fixed_source()
    assert source.count(right) == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "fixed_source", lambda: source.replace(right, wrong))
        assert "element" in fault_of(provider, target, problem, kernel, CpuRuntime())


@pytest.mark.parametrize("trans", ["N", "T"])
@on_standin(arch="gfx942")
def test_offsets_past_two_to_the_32(trans):
    """Only the pages that hold an element are ever touched."""
    provider, target = provider_and_target()
    far = dict.fromkeys(["lda", "ldb", "ldc", "ldd"], 2**27)
    far |= {f"stride_{name}": 2**32 + 64 for name in "abcd"}
    problem = Problem.create(
        36, 35, 40, "f16", batch=2, beta=1, trans_a=trans, trans_b=trans, **far
    )
    kernel = Resolver(problem, target).resolve({"DepthU": 8, "StreamK": 1, "WorkGroup": (8, 8, 1)})
    unreserved = mmap.MAP_PRIVATE | 0x4000  # MAP_NORESERVE
    with closing(mmap.mmap(-1, 2**37, flags=unreserved)) as memory:
        start = np.frombuffer(memory, np.uint8).ctypes.data
        a, b, c, d = (Matrix(start + i * 2**35, problem.layout(x)) for i, x in enumerate("abcd"))
        for matrix in a, b, c:
            matrix.array()[...] = np.random.default_rng(0).integers(-2, 3, matrix.array().shape)
        workspace = np.empty(split_of(kernel, problem, target).workspace_bytes, np.uint8)
        launch = provider.prepare(problem, Solution("", handle=kernel))
        launch(Operands(a, b, c, d, None, Span(workspace.ctypes.data, workspace.size)))
        provider.runtime.synchronize()
        left, right = (x.array().astype(float) for x in (a, b))
        exact = (left @ right if trans == "N" else left.mT @ right.mT) + c.array()
        assert np.array_equal(d.array(), exact)
