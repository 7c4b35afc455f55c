"""This module opens the real libraries, over a HIP runtime that records launches and runs none."""

import ctypes
import json
import os
import subprocess
import zlib
from functools import cache
from pathlib import Path

from sweep.core.operands import Matrix, Operands, Span
from sweep.core.options import RunOptions, Settings
from sweep.core.units import MIB
from sweep.providers.hipblaslt import HipblasLt
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.providers.rocblas import Rocblas
from sweep.runtimes.base import Device
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from tests.support.engine import sweep_context_into

FOLDER = Path(os.environ["SWEEP_REAL_ROCM"])
WORKSPACE_BYTES = 128 * MIB
_hip = ctypes.CDLL(FOLDER / "lib/libamdhip64.so")
_hip.take_recording.restype = ctypes.c_char_p


class Host(CpuRuntime):
    """Host poses as the GPU. Its clock advances by what each launch says that it costs."""

    def __init__(self):
        super().__init__()
        self.device, self.clock_us = Device("hip", "MI210", "gfx90a", 104, 2**36), 0.0

    def time_us(self, bursts):
        times_us = []
        for burst in bursts:
            burst.announce()
            started_us = self.clock_us
            burst.enqueue()
            times_us.append(self.clock_us - started_us)
        return times_us


@cache
def library(name):
    return {"hipblaslt": HipblasLt, "rocblas": Rocblas}[name](Host())


def launch_of(provider, problem, solution):
    """Returns what the library asks of HIP for one launch, a line for each call."""
    names = "a", "b", "c", "d", "bias", "e", "bias_gradient", "amax", *problem.scales
    operands = {name: Matrix(at << 32, None) for at, name in enumerate(names, 1)}  # never read
    recorded()
    launch = provider.prepare(problem, solution)
    launch(Operands(**operands, workspace=Span(99 << 32, WORKSPACE_BYTES)))
    return recorded()


def recorded():
    """Returns the calls to HIP since the last time."""
    return _hip.take_recording().decode().splitlines()


def kernel_in(launch):
    return next(word for line in launch for word in line.split() if "_MT" in word)


def sweep_with(name, workload, folder):
    """Runs a whole sweep. The library lists and launches, and numpy supplies the product.

    A time is made up from the kernel's name, and the default's is the longest.
    """

    class Timed(type(library(name))):
        def prepare(self, problem, solution):
            numpy = NumpyBlocks(self.runtime)
            gemm = numpy.prepare(problem, numpy.default(problem, 0))
            kernel, stock = (
                kernel_in(launch_of(library(name), problem, each))
                for each in (solution, library(name).default(problem, WORKSPACE_BYTES))
            )
            time_us = 2000 if kernel == stock else 100 + zlib.crc32(kernel.encode()) % 1000

            def launch(operands):
                self.runtime.clock_us += time_us
                gemm(operands)

            return launch

    workload.override_timing(RunOptions.parse({"rotating_mib": 0}))
    settings = Settings(load="burst", providers=(name,))
    context = DeviceContext(runtime := Host(), [Timed(runtime)], settings)
    return sweep_context_into(folder, context, workload)


def application(name, calls, **variables):
    """Runs application.py. Returns all that it printed, and the kernel of each call."""
    script = Path(__file__).with_name("application.py")
    done = subprocess.run(
        [FOLDER / "python", script, name, json.dumps(calls)],
        env=os.environ | {key: str(value) for key, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    lines = done.stdout.splitlines()
    return done.stdout, [line.split()[-1] for line in lines if line.startswith("launched")]
