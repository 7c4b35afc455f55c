"""This module plans a kernel's launch on a problem: its grids, arguments and workspace."""

from ctypes import Structure, c_double, c_int32, c_int64, c_uint32
from typing import NamedTuple

from sweep.core.dtypes import size_of
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import kernel_types
from sweep.kernels.geometry import lds_bytes, stored_along_k
from sweep.kernels.kernel import Kernel
from sweep.kernels.program import FINISH_THREADS
from sweep.kernels.targets import Target

# These are in the order of epilogue.hip. Each is a field of Operands.
POINTERS = (
    *("a", "b", "c", "d", "bias", "scale_a", "scale_b", "scale_c", "scale_d"),
    *("alpha_vector", "workspace"),
)
_LAYOUT = tuple(f"{kind}{name}" for kind in ("ld", "stride_") for name in "abcd")
_SCALARS = ("alpha", "alpha_imag", "beta", "beta_imag")
_SIZES = ("m", "n", "k", "batch")
_LARGEST_TILE_FOR_TWO = 128 * 128  # workgroups on one compute unit


class KernelArguments(Structure):
    """KernelArguments is the struct that the kernel takes by value, laid out as in work.hip."""

    _fields_ = (
        *((name, c_int64) for name in _LAYOUT),
        *((name, c_double) for name in _SCALARS),
        *((name, c_uint32) for name in _SIZES),
        ("mapping", c_int32),
        *((name, c_uint32) for name in ("chiplets", "chiplet_group")),
        *((name, c_uint32) for name in ("stagger", "stagger_bytes", "stagger_by")),
        *((name, c_uint32) for name in ("split_tiles", "shares", "shares_first", "unused")),
    )


class Step(NamedTuple):
    """A Step is the launch of one function of a kernel's code."""

    function: str
    blocks: int
    threads: int
    dynamic_lds_bytes: int = 0


class LaunchPlan(NamedTuple):
    """A LaunchPlan holds the steps, arguments and workspace that run one kernel on one problem."""

    steps: tuple[Step, ...]
    call: KernelArguments
    workspace_bytes: int
    requirements: dict[str, int]  # for other sizes: what each argument must be a multiple of


class Split(NamedTuple):
    """A Split says how a problem's tiles are divided among workgroups.

    The slices of `split_tiles` tiles are cut into `shares`. Each other tile has one workgroup.
    """

    tiles: int
    split_tiles: int = 0
    shares: int = 0
    workspace_bytes: int = 0

    @property
    def blocks(self) -> int:
        return self.tiles - self.split_tiles + self.shares


def split_of(kernel: Kernel, problem: Problem, target: Target) -> Split:
    rows, columns, depth = kernel.macro_tile
    tiles = split_tiles = -(-problem.m // rows) * -(-problem.n // columns) * problem.batch
    if not kernel.splits_k:
        return Split(tiles)
    arithmetic = kernel_types(problem, target.arch, kernel.on_matrix_cores)
    shares = tiles * kernel.global_split
    if kernel.stream_k:
        two_fit = 2 * lds_bytes(kernel, arithmetic) <= target.lds_bytes
        per_unit = 2 if two_fit and rows * columns <= _LARGEST_TILE_FOR_TWO else 1
        shares = target.compute_units * per_unit
        if kernel.stream_k > 1 and tiles > shares:
            # With one full round beside the ragged one, no tile is cut more than once.
            split_tiles = tiles % shares and tiles % shares + shares
        shares = min(shares, split_tiles * -(-problem.k // depth))
    if not shares:
        return Split(tiles)
    slots = shares if shares % split_tiles == 0 else 2 * shares
    return Split(tiles, split_tiles, shares, slots * rows * columns * size_of(arithmetic.sum))


def _requirements(kernel: Kernel, problem: Problem) -> dict[str, int]:
    widths = dict(zip("ab", kernel.global_read, strict=True)) | dict.fromkeys("cd", kernel.store)
    if not problem.reads_c:
        del widths["c"]
    a_along_k, b_along_k = stored_along_k(problem)
    lines = {"a": "k" if a_along_k else "m", "b": "k" if b_along_k else "n", "c": "m", "d": "m"}
    found: dict[str, int] = {}
    for name, width in widths.items():
        for argument in lines[name], f"ld{name}", f"stride_{name}":
            found[argument] = max(found.get(argument, 1), width)
    return {argument: width for argument, width in found.items() if width > 1}


def plan_launch(kernel: Kernel, problem: Problem, target: Target) -> LaunchPlan:
    split, (rows, columns, _) = split_of(kernel, problem, target), kernel.macro_tile
    arithmetic = kernel_types(problem, target.arch, kernel.on_matrix_cores)
    dynamic_bytes = 0 if target.is_amd else lds_bytes(kernel, arithmetic)
    steps = [Step("gemm", split.blocks, kernel.threads(target.wave), dynamic_bytes)]
    if split.shares:
        per_tile = -(-rows * columns // kernel.store // FINISH_THREADS)
        steps.append(Step("add_partials", split.split_tiles * per_tile, FINISH_THREADS))
    call = KernelArguments(
        *(getattr(problem, name) for name in (*_LAYOUT, *_SCALARS, *_SIZES)),
        *(kernel.mapping, *kernel.chiplets, *kernel.stagger),
        split_tiles=split.split_tiles,
        shares=split.shares,
        shares_first=kernel.stream_k == 2,
    )
    return LaunchPlan(tuple(steps), call, split.workspace_bytes, _requirements(kernel, problem))
