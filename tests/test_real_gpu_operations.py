"""Block scales, packed forms, groups and gradients on a real GPU. Skipped where there is none."""

import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from sweep import Problem, Unsupported
from sweep.core.operands import host_bytes
from sweep.core.workload import Timing
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint
from sweep.worker.operands.validator import Validator
from sweep.worker.runner import ProblemRunner
from tests.support.operations import (
    BLOCK_SCALED,
    DEEPSEEK,
    GRADIENTS,
    GROUPS,
    MX,
    SWIZZLED,
    defined,
)
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)
from tests.test_real_gpu_types import context  # noqa: F401 (a fixture)

pytestmark = pytest.mark.gpu
SIZE = 512, 128, 1024
BIAS = {"bias_type": "bf16"}
FOR_VENDORS = [
    *(Problem.create(576, tokens, 7168, "f8", **DEEPSEEK) for tokens in (1, 2, 4, 16, 130)),
    Problem.create(*SIZE, "f8", **DEEPSEEK, beta=1, alpha=2),
    Problem.create(*SIZE, "f8", **DEEPSEEK, **BIAS),
    Problem.create(*SIZE, "f8", **DEEPSEEK, batch=2),
    Problem.create(*SIZE, "f8", **DEEPSEEK | {"d_type": "f8"}),
    Problem.create(*SIZE, "f8", **DEEPSEEK | {"scale_a": "block1x128"}),
    Problem.create(*SIZE, "f4", **MX),
    Problem.create(*SIZE, "f16", trans_a="T", swizzle_a=True),
    *(
        Problem.create(*SIZE, "bf16", activation=name, e_type="bf16", **more)
        for name in ("dgelu", "drelu")
        for more in ({}, BIAS | {"bias_gradient": "d"})
    ),
    *(
        Problem.create(*SIZE, "bf16", **BIAS, bias_gradient=source, trans_a=a, trans_b=b)
        for source in "ab"
        for a, b in ("NT", "TN")
    ),
    Problem.create(*SIZE, "f8", trans_a="T", c_type="bf16", amax=True, scale_d="scalar"),
    Problem.create(*SIZE, "bf16", amax=True),
    Problem.create_group([(512, n, 1024) for n in (64, 0, 7, 200)], "bf16", trans_a="T"),
]


@pytest.mark.parametrize("problem", BLOCK_SCALED + SWIZZLED + GRADIENTS + GROUPS, ids=str)
def test_the_devices_packing_and_reference_are_the_definition(context, problem):  # noqa: F811
    gpu, footprint = context.runtime, Footprint(problem, 0, validated=True)
    with (
        closing(Buffers(gpu, problem, footprint, 1, seed=0)) as buffers,
        closing(Buffers(CpuRuntime(), problem, footprint, 1, seed=0)) as host,
    ):
        Validator(gpu, problem, buffers)
        host_bytes(*host.first_inputs)[:] = gpu.read(buffers.first_inputs)
        host_bytes(*host.exact)[:] = gpu.read(buffers.exact)
        each_part = host.operands(0).members or [host.operands(0)]
        for part, operands, exact in zip(problem.parts, each_part, host.references, strict=True):
            for output, values in defined(part, operands).items():
                assert np.allclose(exact[output].array(), values, rtol=1e-7, atol=1e-7), output


@pytest.mark.parametrize("problem", FOR_VENDORS, ids=str)
def test_the_vendors_first_choices_pass_validation(context, problem):  # noqa: F811
    try:
        runner = ProblemRunner(context, problem, Timing(rotating_bytes=0))
    except Unsupported as refusal:
        assert "answers" not in str(refusal), "the refusal does not name a rule"
        pytest.skip(f"{problem}: {refusal}")
    with closing(runner):
        keys, first = list(runner.candidates.listed), runner.candidates.first_choices()
        first = keys if problem.members else first  # a group has only a few
        runner.check_thoroughly(first)
        runner.check(random.Random(0).sample(keys, min(len(keys), 40)))
    statuses = Counter(each.status for each in runner.failures.values())
    print(f"\n{problem}: {len(keys)} solutions, {statuses}")
    assert first and runner.working(first) == first
    # cuBLASLt lists some block-scaled kernels that are wrong, as docs/operations.md says.
    assert set(statuses) <= {"unsupported", *(["wrong"] if problem.blocks else [])}
