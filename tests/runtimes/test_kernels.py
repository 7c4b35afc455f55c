"""The device kernels: their AMD branch executed on the host, and compiled for real targets."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from sweep.core.arithmetic import GUARD_BYTE, Tolerance
from sweep.core.dtypes import (
    MATRIX_TYPES,
    is_complex,
    is_integer,
    is_measurable,
    is_sub_byte,
    limits,
    numpy_type,
)
from sweep.core.layout import Layout
from sweep.core.operands import Matrix, Operands, Span, host_bytes
from sweep.core.problem import Problem
from sweep.runtimes.gpu import kernel_source
from tests.standin.child import hip_runtime, on_standin

# tests/worker/test_epilogues.py and test_packing.py have the others.
MEASURABLE_TYPES = [each for each in MATRIX_TYPES if is_measurable(each) and not is_sub_byte(each)]
REAL_FLOATS = [dtype for dtype in MEASURABLE_TYPES if not (is_integer(dtype) or is_complex(dtype))]
every_type = pytest.mark.parametrize("dtype", REAL_FLOATS)
EXACT = Tolerance(absolute=1e-300, relative=0)


def guarded(layout):
    """A matrix, and a span of guard bytes that holds it. Device memory is host memory here."""
    size_bytes = (layout.span_bytes + 512) // 8 * 8
    span = Span(hip_runtime().allocate(size_bytes), size_bytes)
    host_bytes(*span)[:] = GUARD_BYTE
    return Matrix(span.address + 256, layout), span


def random_matrix(layout, seed):
    matrix, _ = guarded(layout)
    values = np.random.default_rng(seed).uniform(-2, 2, layout.span)
    host_bytes(matrix.address, layout.span_bytes).view(numpy_type(layout.dtype))[:] = values
    return matrix


def as_f64(matrix):
    hip_runtime().synchronize()
    with np.errstate(invalid="ignore"):
        return matrix.array().astype(np.float64)


def packed(values):
    """Float64 values (batch, rows, cols) as the kernels keep a reference."""
    batch, rows, cols = values.shape
    matrix, _ = guarded(Layout("f64", rows, cols, rows, rows * cols, batch))
    matrix.array()[:] = values
    return matrix


def assert_reference_matches_numpy(problem):
    a, b, c, d = (random_matrix(problem.layout(name), ord(name)) for name in "abcd")
    column = Layout(problem.bias_type, problem.m, 1, problem.m, 0, 1)
    bias = problem.bias_type and random_matrix(column, 0)
    result = packed(np.full((problem.batch, problem.m, problem.n), np.nan))
    if not problem.beta:
        c.array()[:] = np.nan
    operands = Operands(a, b, c, d, bias, Span(0, 0))
    hip_runtime().arithmetic.reference(problem, operands, result.address)

    left = as_f64(a) if problem.trans_a == "N" else as_f64(a).mT
    right = as_f64(b) if problem.trans_b == "N" else as_f64(b).mT
    x = problem.alpha * left @ right + (problem.beta * as_f64(c) if problem.beta else 0)
    x += as_f64(bias) if bias else 0
    gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    expected = {"none": x, "relu": np.maximum(x, 0), "gelu": gelu}[problem.activation]
    np.testing.assert_allclose(as_f64(result), expected, rtol=1e-11, atol=1e-11)


@every_type
@on_standin()
def test_reference_matches_numpy_for_every_type(dtype):
    # Sizes just past a tile, so that edges and the loop over tiles are reached.
    problem = Problem.create(67, 65, 19, dtype, alpha=-1.5, beta=0.25, bias_type=dtype)
    assert_reference_matches_numpy(problem)


@pytest.mark.parametrize(
    "fields",
    [
        *({"trans_a": a, "trans_b": b} for a, b in ("NN", "NT", "TN", "TT", "CC")),
        {"lda": 40, "ldb": 23, "ldc": 50, "beta": 2},
        {"batch": 40, "stride_a": 0, "stride_c": 0, "beta": 1},  # more tiles than blocks
        {"batch": 3, "stride_b": 0, "stride_a": 1000, "trans_b": "T"},
        {"a_type": "f8_fnuz", "c_type": "bf16", "beta": 1, "bias_type": "f32"},
        {"activation": "relu", "bias_type": "f16"},
        {"activation": "gelu"},
        {"activation": "gelu", "alpha": 1000},
    ],
    ids=str,
)
@on_standin()
def test_reference_matches_numpy_for_every_layout_and_epilogue(fields):
    assert_reference_matches_numpy(Problem.create(33, 7, 18, "f16", **fields))


@every_type
@on_standin()
def test_fill_is_uniform_seeded_and_free_of_subnormals(dtype):
    def filled(seed):
        matrix, span = guarded(Layout(dtype, 100, 150, 100, 15000, 2))
        hip_runtime().arithmetic.fill(matrix, 0.5, seed)
        around = np.delete(hip_runtime().read(span), slice(256, 256 + matrix.layout.span_bytes))
        assert (around == GUARD_BYTE).all()
        return as_f64(matrix)

    values = filled(seed=1)
    assert 0.4 < values.max() <= 0.5 and -0.5 <= values.min() < -0.4
    assert abs(values.mean()) < 0.01
    assert values.std() == pytest.approx(0.5 / np.sqrt(3), rel=0.1)
    assert np.abs(values[values != 0]).min() >= float(limits(dtype).smallest_normal)
    assert (filled(seed=1) == values).all()
    assert abs(np.corrcoef(filled(seed=2).ravel(), values.ravel())[0, 1]) < 0.05


@every_type
@on_standin()
def test_compare_decodes_bit_patterns_as_numpy_does(dtype):
    size = numpy_type(dtype).itemsize
    output, span = guarded(Layout(dtype, 256, 256, 256, 0, 1))
    every_pattern = np.arange(2**16).astype(f"u{size}").view(np.uint8)
    some_patterns = np.random.default_rng(0).integers(256, size=size * 2**16)
    host_bytes(output.address, size * 2**16)[:] = every_pattern if size <= 2 else some_patterns
    values = as_f64(output)
    mismatches = hip_runtime().arithmetic.compare(output, packed(values).address, EXACT, [span])
    assert (
        mismatches.unwritten + mismatches.not_finite == np.count_nonzero(~np.isfinite(values)) > 0
    )
    assert (mismatches.inaccurate, mismatches.worst_error, mismatches.stray_bytes) == (0, 0, 0)


@every_type
@on_standin()
def test_poison_covers_the_output_and_spares_its_padding(dtype):
    output, span = guarded(Layout(dtype, 70, 50, 73, 4000, 3))
    arithmetic = hip_runtime().arithmetic
    arithmetic.poison(output, reference=0)
    assert np.isnan(as_f64(output)).all()
    mismatches = arithmetic.compare(output, packed(np.zeros((3, 70, 50))).address, EXACT, [span])
    assert (mismatches.unwritten, mismatches.first_bad, mismatches.stray_bytes) == (
        3 * 70 * 50,
        0,
        0,
    )


@every_type
@on_standin()
def test_compare_counts_errors_and_strays_and_places_the_first(dtype):
    output, span = guarded(Layout(dtype, 70, 50, 73, 4000, 3))
    output.array()[:] = 2
    expected = np.full((3, 70, 50), 2.0)
    expected[0, 3, 4] = 1.5  # just within 0.25 + 0.25 * 1.5
    expected[1, 5, 6] = 1  # twice the tolerance
    expected[2, 69, 49] = -1  # six times
    padding = 256 + 70 * output.layout.element_bytes
    host_bytes(*span)[[0, padding, -2, -1]] = 0
    mismatches = hip_runtime().arithmetic.compare(
        output, packed(expected).address, Tolerance(absolute=0.25, relative=0.25), [span]
    )
    assert mismatches._asdict() == {
        "unwritten": 0,
        "not_finite": 0,
        "inaccurate": 2,
        "first_bad": (1 * 50 + 6) * 70 + 5,
        "worst_error": 6,
        "stray_bytes": 4,
    }


@on_standin()
def test_checksum_sees_one_bit_and_an_exchange():
    span = Span(hip_runtime().allocate(80_000), 80_000)
    words, checksum = host_bytes(*span).view(np.uint64), hip_runtime().arithmetic.checksum
    words[:] = np.arange(len(words)) * 7
    sums = [checksum(span)]
    assert checksum(span) == sums[0]
    words[-1] ^= 1
    sums.append(checksum(span))
    words[[1, 257]] = words[[257, 1]]
    assert checksum(span) not in sums and sums[0] != sums[1]


def clang_for(arch):
    for name in (*(f"clang-{version}" for version in range(30, 17, -1)), "clang", "amdclang"):
        if path := shutil.which(name):
            listing = [path, "--target=amdgcn-amd-amdhsa", "-nogpulib", "-print-supported-cpus"]
            if arch in subprocess.run(listing, capture_output=True, text=True).stderr.split():
                return path
    pytest.skip(f"no clang on PATH knows {arch}")


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_kernels_compile_for_amd(arch):
    options = "-x hip --offload-device-only -nogpulib -nogpuinc -O3 -Wall -Werror -S -o - -"
    compiled = subprocess.run(
        [clang_for(arch), f"--offload-arch={arch}", *options.split()],
        input=(source := kernel_source("timing.hip", "arithmetic.hip", "reference.hip")),
        capture_output=True,
        text=True,
    )
    assert compiled.returncode == 0, compiled.stderr
    assembly = compiled.stdout
    kernels = re.findall(r"^KERNEL\(\w+\) (\w+)", source, re.MULTILINE)
    assert re.findall(r"\.amdhsa_kernel (\w+)", assembly) == kernels
    # A kernel's first use of scratch memory makes the runtime allocate, which can stall the gate.
    assert set(re.findall(r"\.private_segment_fixed_size: (\d+)", assembly)) == {"0"}
    gate = assembly.partition("\ngate:")[2].partition("s_endpgm")[0]
    assert re.search(r"global_load_dword .* sc0 sc1", gate), "it must poll past the GPU's caches"
    assert "s_icache_inv" in assembly
