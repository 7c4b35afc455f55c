"""This module writes the command with which a vendor's own bench program times a solution."""

from contextlib import suppress

from sweep.core.errors import InputError
from sweep.core.fields import MX, SCALES
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import GPU_ROTATING_BYTES, Timing
from sweep.providers import HIPBLASLT, ROCBLAS
from sweep.readers.rocm.bench_calls import BenchCall
from sweep.readers.rocm.bench_kinds import bench_scale
from sweep.readers.rocm.bench_options import read_call


def _type(dtype: str) -> str:
    return dtype if dtype.endswith("_c") else f"{dtype.removesuffix('_ocp')}_r"


def _common(problem: Problem, transpose: str) -> list[str]:
    words = [f"-m {problem.m} -n {problem.n} -k {problem.k}"]
    words += [f"{transpose}A {problem.trans_a} {transpose}B {problem.trans_b}"]
    words += (f"--{name}_type {_type(getattr(problem, f'{name}_type'))}" for name in "abcd")
    words += [f"--compute_type {_type(problem.compute_type)}"]
    words += (f"--ld{name} {problem.layout(name).ld}" for name in "abcd")
    if problem.batch > 1:
        words += [f"--batch_count {problem.batch}"]
        words += (f"--stride_{name} {problem.layout(name).stride}" for name in "abcd")
    return [*words, f"--alpha {problem.alpha!r} --beta {problem.beta!r}"]


def _hipblaslt(problem: Problem, timing: Timing, index: int) -> list[str]:
    words = _common(problem, "--trans")
    for name in "ab":
        if getattr(problem, f"scale_{name}") in (*SCALES[1:3], MX):
            words += [f"--scale{name.upper()} {bench_scale(problem, name)}"]
    switches = {
        "--scaleC": problem.scale_c != "none",
        "--scaleD": problem.scale_d != "none",
        "--scaleAlpha_vector": problem.alpha_vector,
        "--swizzleA": problem.swizzle_a,
        "--swizzleB": problem.swizzle_b,
        "--amaxD": problem.amax,
        "--use_e": problem.e_type,
        "--flush": timing.flush,
    }
    words += (flag for flag, is_set in switches.items() if is_set)
    if problem.bias_type:
        words += [f"--bias_vector --bias_type {_type(problem.bias_type)}"]
    if problem.activation != "none":
        words += [f"--activation_type {problem.activation}"]
    rotating_bytes = GPU_ROTATING_BYTES if timing.rotating_bytes is None else timing.rotating_bytes
    words += [f"--rotating {rotating_bytes // MIB} --workspace {timing.workspace_bytes}"]
    return [*words, f"--use_gpu_timer --algo_method index --solution_index {index}"]


def _rocblas(problem: Problem, index: int) -> list[str]:
    function = "gemm_strided_batched_ex" if problem.batch > 1 else "gemm_ex"
    words = [f"-f {function}", *_common(problem, "--transpose")]
    return [*words, f"--algo {int(index != 0)} --solution_index {index}"]


def bench_command(library: str, problem: Problem, timing: Timing, index: int | None) -> str | None:
    """Returns None unless a command can be written that reads back as this very problem."""
    if library not in (HIPBLASLT, ROCBLAS) or index is None:
        return None
    words = _rocblas(problem, index) if library == ROCBLAS else _hipblaslt(problem, timing, index)
    # The bench rotates through no more copies than it has launches.
    options = " ".join([*words, "--cold_iters 1000 --iters 1000"])
    with suppress(InputError):
        call = read_call(library, options.split(), "")
        if isinstance(call, BenchCall) and _unflavoured(call.problem) == _unflavoured(problem):
            return f"{library}-bench {options}"
    return None


def _unflavoured(problem: Problem) -> Problem:
    """Returns the problem with plain f8 as OCP's, which the bench spells alike."""
    return problem.for_arch("gfx950")
