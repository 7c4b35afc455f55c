"""This module turns one combination of Tensile's parameters into a kernel for a problem.

A width that the problem or the tile does not allow is lowered, and a choice that changes nothing
gets a fixed value. So combinations which would run alike give equal kernels.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from sweep.core.dtypes import size_of
from sweep.core.kernel_spaces import Setting
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import is_conjugated, kernel_types, require_supported
from sweep.kernels.geometry import lds_bytes, line_of, read_geometry, stored_along_k
from sweep.kernels.kernel import NO_INSTRUCTION, Kernel, Pair, Triple
from sweep.kernels.parameters import AUTO, Parameters, Rejected
from sweep.kernels.targets import Target

_WIDEST_BYTES, _BANKS_BYTES, _MOST_THREADS = 16, 128, 1024
_REGISTERS_BESIDE_SUMS = 40
# These keep a compilation within seconds.
_MOST_LOADS, _MOST_UNROLLED = 64, 4096
_LEAST_SLICES_PER_SPLIT = 8
_NO_STAGGER, _STAGGER_BY_NOTHING = (0, 0, 0), 4


def _alignment(problem: Problem, name: str) -> int:
    dtype, rows, _, ld, stride, _ = problem.layout(name)
    return math.gcd(_WIDEST_BYTES // size_of(dtype), rows, ld, stride)


def _width(asked: int, default: int, *multiples: int) -> int:
    """Returns the greatest power of two that divides all `multiples` and is at most `asked`.

    Where `asked` is not positive, `default` takes its place.
    """
    return math.gcd(1 << (max(asked if asked > 0 else default, 1).bit_length() - 1), *multiples)


class Resolver:
    """A Resolver turns combinations of parameters into kernels, for one problem on one GPU.

    Creating one raises Unsupported if no kernel can run the problem.
    """

    def __init__(self, problem: Problem, target: Target) -> None:
        require_supported(problem)
        self.problem, self.target = problem, target
        self.stored_along_k = stored_along_k(problem)
        self.load_alignments = _alignment(problem, "a"), _alignment(problem, "b")
        outputs = "cd" if problem.reads_c else "d"
        self.store_alignment = min(_alignment(problem, name) for name in outputs)

    def resolve(self, given: Mapping[str, Setting]) -> Kernel:
        """Returns the kernel that these settings give. Raises Rejected if they give none."""
        return _Draft(self, Parameters(given)).kernel()


class _Staging(NamedTuple):
    """A _Staging says how one operand, A or B, passes through LDS."""

    vector: int
    global_read: int
    along_k: int
    pad: int
    pad_block_bytes: int
    swizzle: int
    wave_separate: int


class _Draft:
    """A _Draft works out one kernel's choices from one combination of parameters."""

    def __init__(self, resolver: Resolver, parameters: Parameters) -> None:
        self._resolver, self._parameters = resolver, parameters
        self._problem, self._target = problem, target = resolver.problem, resolver.target
        wants_cores = bool(parameters.numbers("MatrixInstruction"))
        self._arithmetic = kernel_types(problem, target.arch, wants_cores)
        self._geometry = geometry = read_geometry(parameters, self._arithmetic, target)
        self._on_cores = geometry.instruction != NO_INSTRUCTION
        self._uses_mma = self._on_cores and not target.is_amd
        self._threads = math.prod(geometry.work_group) * (target.wave if self._on_cores else 1)
        self._staged_size = size_of(self._arithmetic.staged[0])
        self._chunk = _WIDEST_BYTES // self._staged_size
        self._macro_tile: Triple = (*geometry.tile, self._depth())
        self._require_room_in_registers()

    def _depth(self) -> int:
        geometry = self._geometry
        least = geometry.groups * geometry.per_lane * geometry.work_group[2]
        usual = 64 // self._staged_size if self._on_cores else 16
        asked = self._parameters.number("DepthU")
        depth = asked if asked > 0 else math.lcm(least, usual)
        if depth % least:
            raise Rejected("DepthU is no multiple of the instruction's depth times the local split")
        return depth

    def _require_room_in_registers(self) -> None:
        geometry, (rows, columns, depth) = self._geometry, self._macro_tile
        if self._threads > _MOST_THREADS:
            raise Rejected(f"a workgroup has over {_MOST_THREADS} threads")
        teams = geometry.work_group[2]
        sums = rows * columns * teams * size_of(self._arithmetic.sum) // 4 // self._threads
        if sums + _REGISTERS_BESIDE_SUMS > self._target.registers(self._threads):
            raise Rejected("a thread's sums do not fit its registers")
        steps = depth // (teams * geometry.groups * geometry.per_lane)
        if geometry.strips(0) * geometry.strips(1) * steps > _MOST_UNROLLED:
            raise Rejected(f"the unrolled loop has over {_MOST_UNROLLED:,} multiplications")

    def _along_k(self, side: int) -> int:
        transpose = self._parameters.number("TransposeLDS")
        transpose = int(self._on_cores) if transpose == AUTO else transpose
        return int(transpose == 2 or (transpose == 1 and self._resolver.stored_along_k[side]))

    def _local_read(self) -> int:
        geometry = self._geometry
        per_lane = self._macro_tile[2] // geometry.work_group[2] // geometry.groups
        natural = max(4 // self._staged_size, 1) if self._uses_mma else geometry.per_lane
        if not (self._along_k(0) or self._along_k(1)):
            return natural
        default = natural if self._uses_mma else self._chunk
        asked = self._parameters.number("LocalReadVectorWidth")
        return _width(asked, default, per_lane, 2 * self._chunk)

    def _vector(self, side: int) -> int:
        along_k, default = self._along_k(side), self._chunk
        if self._uses_mma and self._staged_size == 2 and not along_k:
            default = 1  # so that the transposing block read can serve
        elif self._on_cores and along_k:
            # Interleaving A's strips gives a lane enough adjacent rows for the widest store.
            default = 1 if side else self._resolver.store_alignment // self._geometry.adjacent_sums
        asked = self._parameters.of_side("VectorWidth", "AB"[side])
        return _width(asked, default, self._geometry.strips(side))

    def _padding(self, side: int, vector: int) -> Triple:
        """Returns the pad, its block in bytes, and whether a swizzle takes its place."""
        along_k = self._along_k(side)
        line_bytes = line_of(self._macro_tile, side, along_k) * self._staged_size
        pad = self._parameters.of_side("LdsPad", "AB"[side])
        block_bytes = max(self._parameters.of_side("LdsBlockSizePerPad", "AB"[side]), 0)
        if pad == AUTO:
            by_lines = along_k or (self._uses_mma and self._staged_size == 2 and vector == 1)
            can_swizzle = line_bytes in (32, 64) or line_bytes % _BANKS_BYTES == 0
            if by_lines and can_swizzle and not block_bytes:
                return 0, 0, 1
            conflicts = along_k or self._on_cores or self._resolver.stored_along_k[side]
            pad = self._chunk if conflicts else 0
        if block_bytes % self._staged_size:
            raise Rejected("LdsBlockSizePerPad is no multiple of an element's size")
        return pad, block_bytes if pad and block_bytes != line_bytes else 0, 0

    def _staging(self, side: int, direct: bool) -> _Staging | None:
        """Returns None if a direct copy to LDS is asked for and is not possible."""
        resolver, letter, along_k = self._resolver, "AB"[side], self._along_k(side)
        stored, elements = self._problem.types[side], self._macro_tile[side] * self._macro_tile[2]
        width = _width(
            self._parameters.of_side("GlobalReadVectorWidth", letter),
            max(elements // self._threads, 4 // size_of(stored)),
            resolver.load_alignments[side],
            line_of(self._macro_tile, side, resolver.stored_along_k[side]),
        )
        vector = self._vector(side)
        pad, block_bytes, swizzle = self._padding(side, vector)
        if direct:
            transposes = along_k != resolver.stored_along_k[side]
            width = 1 if transposes else math.gcd(width, pad, block_bytes // self._staged_size)
            altered = stored != self._arithmetic.staged[side] or is_conjugated(self._problem, side)
            if altered or width * self._staged_size < 4:
                return None
        loads = -(-elements // width // self._threads)
        if loads > _MOST_LOADS:
            raise Rejected(f"a thread makes over {_MOST_LOADS} loads per operand and slice")
        several_waves = self._threads > self._target.wave and not self._threads % self._target.wave
        wants_separate = self._parameters.of_side("WaveSeparateGlobalRead", letter)
        separate = wants_separate and several_waves and loads > 1
        return _Staging(vector, width, along_k, pad, block_bytes, swizzle, int(separate))

    def _global_split(self) -> int:
        problem, (rows, columns, depth) = self._problem, self._macro_tile
        slices, asked = -(-problem.k // depth), self._parameters.number("GlobalSplitU")
        if asked == AUTO:
            tiles = -(-problem.m // rows) * -(-problem.n // columns) * problem.batch
            asked = min(self._target.compute_units // tiles, slices // _LEAST_SLICES_PER_SPLIT)
        return 1 if self._parameters.number("StreamK") else max(min(asked, slices), 1)

    def _chiplets(self) -> Pair:
        parameters = self._parameters
        chiplets = parameters.number("StreamKXCCMapping") if parameters.number("StreamK") else 0
        chiplets = chiplets if chiplets > 1 else parameters.number("WorkGroupMappingXCC")
        chiplets = self._target.chiplets if chiplets == AUTO else chiplets
        group = parameters.number("WorkGroupMappingXCCGroup")
        group = self._target.compute_units if group == AUTO else group or 2**30
        return (chiplets, group) if 1 < chiplets < group else (1, 0)

    def _stagger(self) -> Triple:
        starts = self._parameters.number("StaggerU")
        by = self._parameters.number("StaggerUMapping")
        if starts < 2 or by == _STAGGER_BY_NOTHING:
            return _NO_STAGGER
        slice_bytes = self._macro_tile[2] * size_of(self._problem.a_type)
        slices = max(self._parameters.number("StaggerUStride") // slice_bytes, 1)
        return starts, slices * slice_bytes, by

    def kernel(self) -> Kernel:
        parameters, geometry = self._parameters, self._geometry
        prefetch = parameters.number("PrefetchGlobalRead")
        direct = bool(parameters.number("DirectToLds") and prefetch and not self._target.is_amd)
        a, b = self._staging(0, direct), self._staging(1, direct)
        if not (a and b):
            direct, a, b = False, self._staging(0, False), self._staging(1, False)
        assert a and b
        single = parameters.number("1LDSBuffer")
        if direct:
            buffers = prefetch + 1
        else:
            prefetch = min(prefetch, 2)
            buffers = 1 if single == 1 or not prefetch else 2
        adjacent_rows = geometry.adjacent_sums * a.vector
        kernel = Kernel(
            macro_tile=self._macro_tile,
            instruction=geometry.instruction,
            work_group=geometry.work_group,
            vector=(a.vector, b.vector),
            global_read=(a.global_read, b.global_read),
            local_read=self._local_read(),
            store=_width(
                parameters.number("StoreVectorWidth"),
                adjacent_rows,
                adjacent_rows,
                self._resolver.store_alignment,
            ),
            along_k=(a.along_k, b.along_k),
            pad=(a.pad, b.pad),
            pad_block_bytes=(a.pad_block_bytes, b.pad_block_bytes),
            swizzle=(a.swizzle, b.swizzle),
            wave_separate=(a.wave_separate, b.wave_separate),
            prefetch=prefetch,
            prefetch_local=min(parameters.number("PrefetchLocalRead"), 1),
            buffers=buffers,
            direct_to_lds=int(direct),
            global_split=self._global_split(),
            stream_k=parameters.number("StreamK"),
            mapping=parameters.number("WorkGroupMapping") or 1,
            chiplets=self._chiplets(),
            stagger=self._stagger(),
        )
        if single == AUTO and not direct and not self._fits_lds(kernel):
            kernel = kernel._replace(buffers=1)
        if not self._fits_lds(kernel):
            raise Rejected(f"it needs more than {self._target.lds_bytes // 1024} KiB of LDS")
        return kernel

    def _fits_lds(self, kernel: Kernel) -> bool:
        return lds_bytes(kernel, self._arithmetic) <= self._target.lds_bytes
