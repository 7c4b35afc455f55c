"""Block scales, swizzles, groups and gradients: their references, and what loses against them."""

from dataclasses import replace

import numpy as np
import pytest

from sweep import Problem, Provider, Solution, Unsupported
from sweep.core.operands import host_bytes
from sweep.core.options import Settings
from sweep.core.packing import unpack
from sweep.core.workload import Timing, Workload
from sweep.providers.groups import providers_for
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.standin.child import on_standin
from tests.support.command import rows
from tests.support.engine import sweep_context_into
from tests.support.operations import (
    BLOCK_SCALED,
    DEEPSEEK,
    GRADIENTS,
    GROUPS,
    MX,
    PERMUTED,
    SWIZZLED,
    defined,
)
from tests.support.rig import Rig, either_runtime


@either_runtime
@pytest.mark.parametrize("problem", BLOCK_SCALED + SWIZZLED + GRADIENTS + GROUPS, ids=str)
@on_standin()
def test_the_reference_is_the_definition_and_numpy_passes(name, problem):
    rig = Rig(name, problem)
    rig.runtime.synchronize()
    each_part = rig.operands.members or [rig.operands]
    for part, operands, exact in zip(problem.parts, each_part, rig.buffers.references, strict=True):
        expected = defined(part, operands)
        assert expected.keys() == exact.keys() and expected["d"].std() > 0.01
        for output, values in expected.items():
            np.testing.assert_allclose(exact[output].array(), values, rtol=1e-7, atol=1e-7)
    assert [rig.fault(rig.gemm(position)) for position in (0, 1)] == ["", ""]


def test_a_provider_sees_block_scales_in_the_operands_orientation():
    rig = Rig("cpu", Problem.create(300, 5, 260, "f8_ocp", **DEEPSEEK, batch=2))
    operands = rig.operands
    for scales, shape in (operands.scale_a, (2, 3, 3)), (operands.scale_b, (2, 3, 5)):
        values = scales.array()
        assert (values.shape, values.dtype, len(np.unique(values))) == (shape, "f4", values.size)
    # In memory they are as cuBLASLt reads them: K padded to four blocks, and tokens side by side.
    assert operands.scale_a.array().strides == (48, 16, 4)
    assert operands.scale_b.array().strides == (60, 20, 4)


class Given:
    """A Given stands for a matrix that a faulty kernel reads as these values."""

    def __init__(self, matrix, values):
        self.layout, self.array = matrix.layout, lambda: values


def reading(name, misread):
    def change(operands):
        matrix = getattr(operands, name)
        return operands._replace(**{name: Given(matrix, misread(matrix))})

    return change


def as_stored(matrix, swap_nibbles=False, **form):
    data = host_bytes(matrix.address, matrix.size_bytes)
    data = data << 4 | data >> 4 if swap_nibbles else data
    return unpack(data, matrix.packing._replace(**form), matrix.layout)


def writing_elsewhere(name):
    def change(operands):
        matrix = getattr(operands, name)
        return operands._replace(**{name: Given(matrix, matrix.array().copy())})

    return change


FP8 = Problem.create(256, 8, 256, "f8_ocp", **DEEPSEEK)
MISTAKES = {
    "one scale for all of k": (
        FP8,
        reading("scale_b", lambda scales: scales.array()[:, [0, 0]]),
        "off by",
    ),
    "one MX scale for all of k": (
        Problem.create(16, 16, 128, "f4", **MX),
        reading("scale_a", lambda scales: scales.array()[:, :, [0] * 4]),
        "off by",
    ),
    "transposed scales": (FP8, reading("scale_a", lambda scales: scales.array().mT), "off by"),
    "scales taken for plain ones": (
        Problem.create(32, 32, 256, "f4", **PERMUTED),
        reading("scale_b", lambda scales: as_stored(scales, order="columns")),
        "off by",
    ),
    "swapped nibbles": (
        Problem.create(16, 16, 128, "f4", **MX),
        reading("a", lambda a: as_stored(a, swap_nibbles=True)),
        "off by",
    ),
    "an ignored swizzle": (
        Problem.create(32, 8, 64, "bf16", trans_a="T", swizzle_a=True),
        reading("a", lambda a: as_stored(a, order="columns")),
        "off by",
    ),
    "the last group skipped": (
        GROUPS[0],
        lambda given: given._replace(
            members=(*given.members[:-1], writing_elsewhere("d")(given.members[-1]))
        ),
        "768 elements not written (first at row 0, column 0 of member 5)",
    ),
    "E unwritten": (GRADIENTS[-1], writing_elsewhere("e"), "auxiliary elements not written"),
    "amax unwritten": (GRADIENTS[-1], writing_elsewhere("amax"), "1 amax value not written"),
    "the bias gradient unwritten": (
        GRADIENTS[1],
        writing_elsewhere("bias_gradient"),
        "40 bias gradients not written",
    ),
    "the derivative of another E": (GRADIENTS[2], reading("e", lambda e: -e.array()), "off by"),
}


class Clocked(CpuRuntime):
    """Clocked is the CPU with a clock that launches advance by what they say that they cost."""

    clock_us = 0.0

    def time_us(self, bursts):
        times_us = []
        for burst in bursts:
            started_us = self.clock_us
            burst.enqueue()
            times_us.append(self.clock_us - started_us)
        return times_us


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_loses_although_it_is_fastest(tmp_path, mistake):
    problem, change, reason = MISTAKES[mistake]

    class Rivals(Provider):
        name, runs_groups = "rivals", True

        def solutions(self, problem, workspace_bytes):
            times_us = {"default": 100, "right": 50, "mistaken": 10}
            return [Solution(name, handle=time_us) for name, time_us in times_us.items()]

        def default(self, problem, workspace_bytes):
            return self.solutions(problem, 0)[0]

        def prepare(self, problem, solution):
            [numpy] = providers_for(problem, [NumpyBlocks(self.runtime)])
            gemm = numpy.prepare(problem, numpy.default(problem, 0))

            def launch(operands):
                self.runtime.clock_us += solution.handle
                gemm(change(operands) if solution.name == "mistaken" else operands)

            return launch

    workload, runtime = Workload(), Clocked()
    workload.add(problem, Timing(rotating_bytes=0))
    context = DeviceContext(runtime, [Rivals(runtime)], Settings(load="burst"))
    sweep_context_into(tmp_path, context, workload)
    [winner] = rows(tmp_path, "winners")
    assert (winner["solution"], winner["speedup"], winner["validated"]) == ("right", 2, True)
    *_, last = (row for row in rows(tmp_path, "results") if row["solution"] == "mistaken")
    assert last["status"] == "wrong" and reason in last["reason"]


@pytest.mark.parametrize("output", ["bias_gradient", "amax"])
def test_a_reduction_that_misses_a_column_is_caught(output):
    problem = replace(GRADIENTS[1], amax=True)
    rig = Rig("cpu", problem)

    def launch(operands):
        rig.gemm()(operands)
        d = operands.d.array().astype(float)
        kept = np.delete(d, np.abs(d).max(axis=1).argmax(), axis=2)
        wrong = kept.sum(axis=2, keepdims=True) if output == "bias_gradient" else np.abs(kept).max()
        getattr(operands, output).array()[...] = wrong

    assert output.replace("_", " ") in rig.fault(launch)


def test_a_member_stays_described_while_another_open_problem_has_it():
    released = []

    class Watched(NumpyBlocks):
        def release(self, problem):
            released.append(problem)

    runtime, group = CpuRuntime(), GROUPS[0]
    context = DeviceContext(runtime, [Watched(runtime)], Settings())
    shared, timing = group.parts[0], Timing(rotating_bytes=0)
    of_group, alone = (ProblemRunner(context, each, timing) for each in (group, shared))
    of_group.close()
    assert set(released) == set(group.parts) - {shared}
    alone.close()
    assert released[-1] == shared


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"swizzle_a": True}, "a swizzled A that is not transposed"),
        ({"swizzle_b": True, "trans_b": "T"}, "a swizzled B that is transposed"),
        ({"dtype": "f6", **MX, "swizzle_a": True}, "swizzled f6"),
        ({"dtype": "f4"}, "f4 other than in A and B"),
        ({"dtype": "f32_c", "amax": True}, "amax with complex numbers"),
        ({"dtype": "i8", "bias_gradient": "a", "bias_type": "i32"}, "gradients of integers"),
        ({"sparse": "a", "amax": True}, "sparsity with amax"),
        ({"sparse": "a", **MX}, "sparsity with block scales"),
        ({"sparse": "a", "members": ["8x8x8"]}, "sparsity with groups"),
    ],
)
def test_what_has_no_meaning_is_refused(fields, reason):
    with pytest.raises(Unsupported, match=reason):
        Problem.create(8, 8, 32, **fields).operation.require_measurable()
