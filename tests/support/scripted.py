"""A simulated provider: it computes on the CPU, but its times are scripted and its faults to order.

A solution's name says what it does. The script comes as keyword arguments or, for worker
processes, as JSON in SWEEP_TEST_SCRIPT.
"""

import ctypes
import json
import os
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from sweep import Grid, Provider, Solution, Unsupported
from sweep.core.errors import DeviceError
from sweep.providers.numpy_blocks import NumpyBlocks

NAME = "tests.support.scripted:Scripted"
DEFAULT_US = 100.0
STALL_FACTOR = 50  # for the share of launches that the script gives as `stalls`


def script(**settings):
    return {"SWEEP_TEST_SCRIPT": json.dumps(settings)}


def rivals_of(count, fastest_us=120.0, step_us=0.1):
    return {f"rival_{number}": fastest_us + number * step_us for number in range(count)}


def _writes_nothing(gemm, operands):
    pass


def _skips_far_edge(gemm, operands):
    before = operands.d.array()[-1, -1, -1]
    gemm(operands)
    operands.d.array()[-1, -1, -1] = before


def _returns_nan(gemm, operands):
    gemm(operands)
    operands.d.array()[0, 1, 1] = np.nan


def _drops_last_k(gemm, operands):
    last = operands.a.array()[:, :, -1]
    kept, last[...] = last.copy(), 0
    gemm(operands)
    last[...] = kept


def _writes_past_end(gemm, operands):
    gemm(operands)
    ctypes.memset(operands.d.address + operands.d.layout.span_bytes, 0, 4)


def _writes_padding(gemm, operands):
    gemm(operands)
    layout = operands.d.layout
    ctypes.memset(operands.d.address + layout.rows * layout.element_bytes, 0, 1)


def _writes_inputs(gemm, operands):
    gemm(operands)
    operands.b.array()[0, 0, 0] = 7


def _aborts(gemm, operands):
    print("Memory access fault by GPU node-2", file=sys.stderr, flush=True)
    os.abort()


def _hangs(gemm, operands):
    time.sleep(600)


def _raises(gemm, operands):
    raise RuntimeError("a bug in the provider")


def _refuses(gemm, operands):
    raise Unsupported("not at this size")


BEHAVIOURS = {
    each.__name__.lstrip("_"): each
    for each in [
        *(_writes_nothing, _skips_far_edge, _returns_nan, _drops_last_k, _writes_past_end),
        *(_writes_padding, _writes_inputs, _aborts, _hangs, _raises, _refuses),
    ]
}


class Scripted(Provider):
    name = "scripted"
    keeps_code_loaded = True

    def __init__(self, runtime, **settings):
        super().__init__(runtime)
        self.script = settings or json.loads(os.environ["SWEEP_TEST_SCRIPT"])
        if Path(self.script.get("lost_file", "absent")).exists():
            raise DeviceError("the device has fallen off the bus")
        self.times_us = {"default": DEFAULT_US} | self.script.get("solutions", {})
        self.launches = []
        self._noise = random.Random(self.script.get("seed", 0))
        self.clock_us, self._poisoned = 0.0, False
        self._odd_one = self._is_odd_one()
        runtime.time_us, runtime.synchronize = self._time_us, self._synchronize
        runtime.rest = self.rest
        # Like a GPU's, its faults then show only when the queue is awaited.
        runtime.asynchronous = self.script.get("queued", False)

    def _is_odd_one(self):
        """The first worker to start is the faulty device, whatever process serves it."""
        if "odd_one_file" not in self.script:
            return False
        path = Path(self.script["odd_one_file"])
        with suppress(FileExistsError):
            path.symlink_to(str(os.getppid()))
        return str(path.readlink()) == str(os.getppid())

    def rest(self, seconds):
        self.clock_us += 1e6 * seconds

    def _synchronize(self):
        if self._poisoned:
            raise DeviceError("an illegal memory access was encountered")

    def _time_us(self, bursts):
        times_us = []
        for burst in bursts:
            burst.announce()
            started_us = self.clock_us
            burst.enqueue()
            noise = self._noise.lognormvariate(0, self.script.get("noise", 0))
            times_us.append((self.clock_us - started_us) * noise)
        self._synchronize()
        return times_us

    def build(self):
        return self.script.get("build", "1")

    def solutions(self, problem, workspace_bytes):
        if problem.m == self.script.get("unsupported_m"):
            raise Unsupported("no kernel for this size")
        needs = self.script.get("workspace_bytes", {})
        return [
            Solution(name, index, workspace_bytes=needs.get(name, 0))
            for index, name in enumerate(self.times_us)
        ]

    def default(self, problem, workspace_bytes):
        return Solution("default", 0)

    def time_us(self, problem, solution):
        return self.times_us[solution.name] * (problem.m if self.script.get("per_row") else 1)

    def prepare(self, problem, solution):
        name, numpy = solution.name, NumpyBlocks(self.runtime)
        gemm = numpy.prepare(problem, numpy.default(problem, 0))
        behave = BEHAVIOURS.get(self.script.get("behaviours", {}).get(name, name))
        time_us, stalls = self.time_us(problem, solution), self.script.get("stalls", 0)

        def launch(operands):
            self.launches.append(name)
            stalled = stalls and self._noise.random() < stalls
            self.clock_us += time_us * (STALL_FACTOR if stalled else 1)
            self._poisoned |= name == "poisons"
            if self._odd_one and self.script.get("odd_one_aborts"):
                _aborts(gemm, operands)
            if wait_s := self.script.get("waits_s", {}).get(name, self.script.get("wait_s")):
                time.sleep(wait_s)
            if behave:
                behave(gemm, operands)
            elif self.script.get("computes", True):
                gemm(operands)

        return launch


class Bowl(Scripted):
    """A grid of 10^8 solutions. The nearer each digit is to 3, the faster."""

    name = "bowl"
    grid = Grid(dict.fromkeys("abcdefgh", range(10)))

    def __init__(self, runtime, **settings):
        super().__init__(runtime, **{"seed": 0} | settings)

    def solutions(self, problem, workspace_bytes):
        return self.grid

    def default(self, problem, workspace_bytes):
        return self.grid[66_666_666]

    def time_us(self, problem, solution):
        return 100.0 + sum((digit - 3) ** 2 for digit in solution.handle.values())
