"""This module defines what the tuner needs from a device."""

import ctypes
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweep.compiler.store import CodeStore
from sweep.core.dtypes import DTYPES, is_complex, numpy_type
from sweep.core.problem import Layout, Problem
from sweep.runtimes.sensors import Reading, Sensor, open_sensor

# Fills everything around an output. It is a finite number in every type, because adding to a
# NaN leaves its bits unchanged and would hide the write.
GUARD_BYTE = 0xA5
REPLAY_OF = "replay of "  # opens the name of a replayed device model


def poison_byte(dtype: str) -> int:
    """Returns the byte that, repeated, is a NaN of this floating-point type."""
    return 0x80 if DTYPES[dtype].nan == "negative_zero" else 0xFF


def host_bytes(address: int, size_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size_bytes).from_address(address)), np.uint8)


@dataclass(frozen=True)
class Device:
    """A Device describes one GPU, or the CPU."""

    runtime: str
    name: str
    arch: str
    compute_units: int
    memory_bytes: int
    bus_id: str = ""

    @property
    def model(self) -> str:
        """Devices of one model share winners. A partitioned GPU is a model of its own."""
        if self.runtime in ("cpu", "replay"):
            return "cpu" if self.runtime == "cpu" else self.name
        return f"{self.name} {self.arch} {self.compute_units}CU"


class Span(NamedTuple):
    """A Span is a range of bytes in the device's memory."""

    address: int
    size_bytes: int


class Matrix(NamedTuple):
    """A Matrix is a batch of matrices in the device's memory."""

    address: int
    layout: Layout

    def array(self) -> NDArray[Any]:
        """Returns a writable (batch, rows, cols) view. It works only on the CPU's memory."""
        dtype, rows, cols, ld, stride, batch = self.layout
        size = self.layout.element_bytes
        return np.ndarray(
            (batch, rows, cols),
            numpy_type(dtype),
            host_bytes(self.address, self.layout.span_bytes),
            strides=(stride * size, size, ld * size),
        )


def reference_layout(output: Layout) -> Layout:
    """Returns the layout of an output's exact values, which are packed and in float64."""
    dtype = "f64_c" if is_complex(output.dtype) else "f64"
    return output._replace(dtype=dtype, ld=output.rows, stride=output.rows * output.cols)


def strips(problem: Problem, matrix: Matrix) -> tuple[Matrix, bool]:
    """Returns the sparse operand without broadcast repeats, and whether K runs down its columns."""
    layout = matrix.layout if matrix.layout.stride else matrix.layout._replace(batch=1)
    k_is_row = problem.trans_a != "N" if problem.sparse == "a" else problem.trans_b == "N"
    return Matrix(matrix.address, layout), k_is_row


class Operands(NamedTuple):
    """Operands are what one launch reads and writes.

    When beta is 0, `c` may be `d` and must not be read.
    """

    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    bias: Matrix | None
    workspace: Span
    scale_a: Matrix | None = None
    scale_b: Matrix | None = None
    scale_c: Matrix | None = None
    scale_d: Matrix | None = None
    alpha_vector: Matrix | None = None
    e: Matrix | None = None
    compressed: Matrix | None = None  # a sparse library's own form of the pruned A or B, as bytes


class Tolerance(NamedTuple):
    """A Tolerance lets an element pass within `absolute + relative * |reference|`.

    For a complex number, the size is that of the larger part. For an integer, the reference is
    saturated and half a unit more is allowed; with no tolerance at all, ties must go to even.
    """

    absolute: float
    relative: float


class Mismatches(NamedTuple):
    """Mismatches counts the errors in an output, in elements unless the name says bytes."""

    unwritten: int
    not_finite: int
    inaccurate: int
    first_bad: int  # column-major index into the packed output; meaningless if none is bad
    worst_error: float  # as a multiple of the tolerance, or in units where there is none
    stray_bytes: int


class Burst(NamedTuple):
    """A Burst is a series of launches that are timed together."""

    enqueue: Callable[[], None]
    announce: Callable[[], None]  # called before the host issues them, and before it awaits them
    lead_in: Callable[[], None] | None = None  # runs just before, untimed


class Arithmetic(ABC):
    """An Arithmetic fills operands and checks outputs on the device that holds them."""

    @abstractmethod
    def fill(self, matrix: Matrix, amplitude: float, seed: int) -> None:
        """Fills the whole span with uniform values within the amplitude, none subnormal.

        For an integer type they are rounded to the nearest.
        """

    @abstractmethod
    def fill_scales(self, column: Matrix, low: float, high: float, seed: int) -> None:
        """Fills a column with uniform values between two bounds."""

    @abstractmethod
    def prune(self, problem: Problem, matrix: Matrix) -> None:
        """Keeps the two largest of every four elements along K. Of equals, the earlier stays."""

    @abstractmethod
    def reference(self, problem: Problem, operands: Operands, address: int) -> None:
        """Writes the exact D, neither rounded nor saturated, in `reference_layout`."""

    @abstractmethod
    def poison(self, output: Matrix, reference: int) -> None:
        """Sets every element, and none of the padding, to NaN.

        An integer has no NaN, and gets the end of its range that is further from the reference.
        """

    @abstractmethod
    def compare(
        self, output: Matrix, reference: int, tolerance: Tolerance, guarded: Sequence[Span]
    ) -> Mismatches:
        """Checks each element and overwrites it with GUARD_BYTE.

        Any byte of `guarded` that then differs from GUARD_BYTE is counted as stray.
        """

    @abstractmethod
    def checksum(self, span: Span) -> int:
        """Returns a digest of a span whose size is a multiple of eight."""


class Runtime(ABC):
    """A Runtime manages memory and times launches on one device, with one stream."""

    name: ClassVar[str]
    default_rotating_bytes: ClassVar[int]
    # Rates that no working GEMM falls below. Deadlines are derived from them.
    slowest_flops_per_s: ClassVar[float]
    slowest_elements_per_s: ClassVar[float]
    # How many launches and events may be queued as one timed group.
    queue_depth: ClassVar[int]
    asynchronous: ClassVar[bool]  # whether a launch returns before it has run
    # Under sustained load, launches are timed in slices of about this length and at most this many.
    slice_us: ClassVar[float]
    most_launches_per_slice: ClassVar[int]
    warm_up_s: ClassVar[float] = 0.0  # of sustained load, before blocks on an idle device count

    device: Device
    versions: dict[str, str]
    arithmetic: Arithmetic
    stream: int = 0
    flush_notice: str = ""  # set where `flush_instruction_cache` cannot do what AMD's does
    launch_cost_leaked = False  # whether some group's times include waiting for the host

    @cached_property
    def codes(self) -> CodeStore:
        return CodeStore()

    @classmethod
    @abstractmethod
    def device_count(cls) -> int:
        """Counts visible devices. Raises SweepError if vendor software is broken or absent."""

    @abstractmethod
    def allocate(self, size_bytes: int) -> int:
        """Returns an address aligned to 256 bytes. Raises OutOfMemory."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def set_bytes(self, span: Span, value: int) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: Span) -> None: ...

    @abstractmethod
    def read(self, span: Span) -> NDArray[np.uint8]:
        """Waits for the stream, and returns a copy of the bytes."""

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def time_us(self, bursts: Sequence[Burst]) -> list[float]:
        """Runs the bursts back to back, and returns how long the device spent on each."""

    def sustain(self, burst: Burst) -> Generator[float, None, None]:
        """Repeats a burst with no pause, and yields how long the device took each time.

        The last may still be running when the generator is closed.
        """
        while True:
            yield from self.time_us([burst])

    def rest(self, seconds: float) -> None:
        """Leaves the device idle, so that its clock recovers."""
        self.synchronize()
        time.sleep(seconds)

    def read_sensor(self) -> Reading:
        return self._sensor()

    @cached_property
    def _sensor(self) -> Sensor:
        return open_sensor(self.name, self.device.bus_id)

    @abstractmethod
    def flush_instruction_cache(self) -> None: ...

    @abstractmethod
    def capture(self, enqueue: Callable[[], None]) -> "Graph":
        """Records what `enqueue` launches, without running it. Raises Unsupported."""


class Graph(NamedTuple):
    """A Graph is a recorded series of launches that can be queued with one call."""

    launch: Callable[[], None]
    destroy: Callable[[], None]
