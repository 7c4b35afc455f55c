"""One problem's buffers and validator, on the CPU or on the stand-in GPU."""

from dataclasses import replace

import pytest

from sweep.providers.groups import providers_for
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint
from sweep.worker.operands.validator import Validator
from tests.standin.child import hip_runtime

# The stand-in's device memory is the host's, so numpy can play the solution there too.
either_runtime = pytest.mark.parametrize("name", ["cpu", "hip"])


class Rig:
    def __init__(self, name, problem):
        self.runtime, self.problem = CpuRuntime() if name == "cpu" else hip_runtime(), problem
        problem.operation.require_measurable()
        self.buffers = Buffers(self.runtime, problem, Footprint(problem, 0, True), 1, seed=0)
        self.validator = Validator(self.runtime, problem, self.buffers)
        self.validator.repair()
        self.operands = self.buffers.operands(0)

    def fault(self, launch):
        return self.validator.fault(lambda operands: (self.runtime.synchronize(), launch(operands)))

    def gemm(self, position=1, **changes):
        problem = replace(self.problem, **changes)
        [provider] = providers_for(problem, [NumpyBlocks(self.runtime)])
        return provider.prepare(problem, provider.solutions(problem, 0)[position])

    def fault_with(self, **changes):
        return self.fault(lambda operands: self.gemm()(operands._replace(**changes)))
