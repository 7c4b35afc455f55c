from dataclasses import asdict

import pytest

from sweep.analysis.roofline import find_peaks, find_roof
from sweep.core.problem import Problem
from sweep.runtimes.base import Device


def peaks(name, compute_units=304, runtime="hip"):
    return find_peaks(asdict(Device(runtime, name, "", compute_units, 1)))


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        ("AMD GPU", "hip"),
        ("AMD Instinct MI308X", "hip"),
        ("Stand-in MI300X", "hip"),
        ("replay of AMD Instinct MI300X gfx942 304CU", "replay"),
        ("NVIDIA H100 PCIe", "cuda"),
        ("NVIDIA GH200 480GB", "cuda"),
        ("x86_64 CPU", "cpu"),
    ],
)
def test_no_peaks_are_invented(name, runtime):
    assert peaks(name, runtime=runtime) is None


def test_a_partition_gets_its_share():
    eighth = peaks("AMD Instinct MI300X", 38)
    assert (eighth.tflops["16-bit"], eighth.memory_tb_per_s) == (1307.4 / 8, 5.3 / 8)


@pytest.mark.parametrize(
    ("dtype", "given", "tflops"),
    [
        ("bf16", {}, 989.4),
        ("f8", {}, 1978.9),
        ("f8", {"b_type": "f16"}, 989.4),
        ("f32", {}, 66.9),
        ("f32", {"compute_type": "xf32"}, 494.7),
        ("f64_c", {}, 66.9),
        ("f16", {"sparse": "a"}, 2 * 989.4),
    ],
)
def test_a_large_problem_meets_the_peak_of_its_arithmetic(dtype, given, tflops):
    h100 = peaks("NVIDIA H100 80GB HBM3", 132, "cuda")
    assert find_roof(Problem.create(8192, 8192, 8192, dtype, **given), h100).tflops == tflops


def test_a_type_without_a_published_peak_has_no_roof():
    problem = Problem.create(8, 8, 8, compute_type="xf32")
    assert find_roof(problem, peaks("AMD Instinct MI355X", 256)) is None


@pytest.mark.parametrize(
    ("given", "moved_bytes"),
    [
        ({}, 2 * (64 * 32 + 32 + 64)),
        ({"beta": 1}, 2 * (64 * 32 + 32 + 2 * 64)),
        ({"batch": 3, "stride_a": 0}, 2 * (64 * 32 + 3 * 32 + 3 * 64)),
        ({"sparse": "a"}, 64 * 32 + 64 * 32 / 8 + 2 * (32 + 64)),
    ],
)
def test_a_thin_problem_is_limited_by_the_bytes_that_it_must_move(given, moved_bytes):
    problem = Problem.create(64, 1, 32, "f16", **given)
    roof = find_roof(problem, peaks("AMD Instinct MI300X"))
    assert roof.tflops == pytest.approx(5.3 * problem.flops / moved_bytes)
