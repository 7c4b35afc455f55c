"""Packed forms, against the vendors' published vectors and formulas, and against ml_dtypes."""

import numpy as np
import pytest

from sweep.core import packing
from sweep.core.dtypes import numpy_type
from sweep.core.layout import Layout, dense_layout
from sweep.core.operands import Matrix, Span, host_bytes
from sweep.runtimes.cpu import CpuRuntime
from tests.standin.child import hip_runtime, on_standin
from tests.support.rig import either_runtime

# The exponent's bits, the mantissa's, the bias and the largest value, from the OCP MX standard.
FORMATS = {"f4": (2, 1, 1, 6), "f6": (2, 3, 1, 7.5), "bf6": (3, 2, 3, 28)}


def runtime_named(name):
    return CpuRuntime() if name == "cpu" else hip_runtime()


def placed(runtime, layout, form=None):
    matrix = Matrix(0, layout, form)
    return matrix._replace(address=runtime.allocate(matrix.size_bytes + 8))


def packed_by(name, values, layout, form):
    runtime = runtime_named(name)
    plain, packed = placed(runtime, layout), placed(runtime, layout, form)
    plain.array()[...] = values
    host_bytes(packed.address, packed.size_bytes)[:] = 0xFF
    runtime.arithmetic.pack(plain, packed)
    data = runtime.read(Span(packed.address, packed.size_bytes))
    if form.bits > 1:
        assert packed.array().tobytes() == plain.array().tobytes()
    return data


def by_the_standard(code, dtype):
    exponent_bits, mantissa_bits, bias, _ = FORMATS[dtype]
    rest, mantissa = divmod(code, 2**mantissa_bits)
    sign, exponent = divmod(rest, 2**exponent_bits)
    fraction = mantissa / 2**mantissa_bits + (exponent > 0)
    return (-1) ** sign * fraction * 2.0 ** (max(exponent, 1) - bias)


@either_runtime
@pytest.mark.parametrize("dtype", FORMATS)
@on_standin()
def test_every_code_is_packed_low_bits_first_and_decoded_as_by_ml_dtypes(name, dtype):
    bits, runtime = 1 + sum(FORMATS[dtype][:2]), runtime_named(name)
    codes = np.arange(2**bits, dtype=np.uint8)
    values, layout = codes.view(numpy_type(dtype)), dense_layout(dtype, len(codes))
    expected = [by_the_standard(int(code), dtype) for code in codes]
    assert values.astype(float).tolist() == expected and max(expected) == FORMATS[dtype][3]
    data = packed_by(name, values[:, None], layout, packing.without_gaps(layout))
    assert int.from_bytes(data, "little") == sum(int(code) << bits * int(code) for code in codes)

    plain, sums = placed(runtime, layout), placed(runtime, dense_layout("f64", len(codes)))
    plain.array()[0, :, 0] = values
    runtime.arithmetic.sum_rows(plain, False, sums.address)
    runtime.synchronize()
    assert sums.array().ravel().tolist() == expected


@either_runtime
@on_standin()
def test_a_scale_byte_is_a_power_of_two(name):
    runtime = runtime_named(name)
    scales, sums = (placed(runtime, dense_layout(dtype, 255)) for dtype in ("e8m0", "f64"))
    host_bytes(scales.address, 255)[:] = range(255)
    runtime.arithmetic.sum_rows(scales, False, sums.address)
    runtime.synchronize()
    assert sums.array().ravel().tolist() == [2.0 ** (byte - 127) for byte in range(255)]
    runtime.arithmetic.fill_scales(scales, 0.25, 2, seed=0)
    assert set(runtime.read(Span(scales.address, 255))) == {125, 126, 127, 128}


@either_runtime
@pytest.mark.parametrize("dtype", FORMATS)
@on_standin()
def test_filling_uses_every_code(name, dtype):
    runtime = runtime_named(name)
    matrix = placed(runtime, dense_layout(dtype, 20_000))
    runtime.arithmetic.fill(matrix, FORMATS[dtype][3], seed=0)
    codes = set(runtime.read(Span(matrix.address, 20_000)))
    assert codes == set(range(2 ** (1 + sum(FORMATS[dtype][:2]))))


@either_runtime
@on_standin()
def test_the_published_vector_of_permuted_scales(name):
    layout, numbered = dense_layout("i32", 64, 16), np.arange(1024).reshape(64, 16)
    found = packed_by(name, numbered, layout, packing.permuted(layout, k_is_row=False)).view("i4")
    assert found[:8].tolist() == [0, 256, 4, 260, 16, 272, 20, 276]


@either_runtime
@pytest.mark.parametrize("k_is_row", [False, True])
@on_standin()
def test_permuted_scales_follow_the_formula_and_are_padded_with_zeros(name, k_is_row):
    r, c = np.indices((37, 11))
    numbered, expected = 1 + r * 11 + c, np.zeros(64 * 16)
    at = (r // 32 * 2 + c // 8) * 256 + c % 4 * 64 + r % 16 * 4 + c % 8 // 4 * 2 + r % 32 // 16
    expected[at] = numbered
    stored = numbered.T if k_is_row else numbered
    layout = dense_layout("i32", *stored.shape, batch=2)
    found = packed_by(name, stored, layout, packing.permuted(layout, k_is_row)).view("i4")
    assert found.tolist() == 2 * expected.tolist()


@either_runtime
@pytest.mark.parametrize(
    ("dtype", "run", "padded_k"), [("f16", 8, 96), ("f8_ocp", 16, 128), ("f4", 32, 128)]
)
@on_standin()
def test_swizzled_operands_follow_the_formula(name, dtype, run, padded_k):
    k, r = np.indices((70, 19))
    codes = np.random.default_rng(0).integers(1, 16, k.shape)
    expected = np.zeros(32 * padded_k, int)
    expected[r // 16 * 16 * padded_k + k // run * 16 * run + r % 16 * run + k % run] = codes
    layout, unsigned = Layout(dtype, 70, 19, 75, 0, 1), f"u{numpy_type(dtype).itemsize}"
    values = codes.astype(unsigned).view(numpy_type(dtype))
    found = packed_by(name, values, layout, packing.swizzled(layout)).view(unsigned)
    expected = expected[::2] + 16 * expected[1::2] if dtype == "f4" else expected
    assert found.tolist() == expected.tolist()


@either_runtime
@on_standin()
def test_a_mask_has_a_bit_for_each_positive_element(name):
    values, layout = np.random.default_rng(0).integers(-1, 2, (130, 3)), dense_layout("f16", 130, 3)
    data = packed_by(name, values, layout, packing.mask(layout, 128))
    bits = np.unpackbits(data, bitorder="little").reshape(3, 256)
    assert (bits == np.pad(values.T > 0, ((0, 0), (0, 126)))).all()
