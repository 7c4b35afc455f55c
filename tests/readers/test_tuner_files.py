"""TransformerEngine's algorithm cache, and the configs of hipBLASLt's find_exact.py."""

import pytest

from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Timing
from tests.readers.samples import ALGORITHM_CACHE, FIND_EXACT

SCALED = {"a_type": "f8", "b_type": "bf8", "scale_a": "scalar", "scale_b": "scalar"}
FP8 = "float8e4m3,float8e5m2"


def product(dtype="bf16", **fields):
    return Problem.create(96, 24, 48, dtype, trans_a="T", **fields)


@pytest.mark.parametrize(
    ("cells", "fields"),
    [
        ("bfloat16,bfloat16,bfloat16,-,48,48,96,0,bias", {"bias_type": "bf16"}),
        ("bfloat16,bfloat16,bfloat16,-,50,48,99,2,-", {"lda": 50, "ldc": 99, "ldd": 99}),
        (
            "bfloat16,bfloat16,bfloat16,float32,48,48,96,0,geluauxbias",
            {"activation": "gelu", "bias_type": "f32", "e_type": "bf16"},
        ),
        (
            "bfloat16,bfloat16,bfloat16,-,48,48,96,0,dgelu",
            {"activation": "dgelu", "e_type": "bf16"},
        ),
        (f"{FP8},bfloat16,-,48,48,96,0,-", SCALED),
        (
            f"{FP8},bfloat16,-,48,48,96,2,-",
            {"a_type": "f8", "b_type": "bf8", "scale_a": "mx32", "scale_b": "mx32"},
        ),
        (
            f"{FP8},float8e4m3,-,48,48,96,0,-",
            SCALED | {"c_type": "f8", "d_type": "f8", "scale_d": "scalar", "amax": True},
        ),
    ],
)
def test_an_algorithm_caches_row(problems, cells, fields):
    text = ALGORITHM_CACHE.replace("bfloat16,bfloat16,bfloat16,-,48,48,96,0,-", cells)
    assert problems(text) == [product(**fields)]


def test_an_algorithm_caches_columns_are_found_by_name(read):
    rows = [line.split(",")[::-1] for line in ALGORITHM_CACHE.splitlines()]
    [entry] = read("".join(";".join(row) + "\n" for row in [*rows, rows[1]])).entries.values()
    assert (entry.problem, entry.calls, entry.timing.workspace_bytes) == (product(), 1, 4096)


def test_find_exacts_defaults(read):
    [entry] = read("Bench:\n  ProblemSizes: [[1, 2, 3, 4], [1, 2, 3, 4]]\n").entries.values()
    assert (entry.problem, entry.calls) == (Problem.create(1, 2, 4, batch=3), 1)
    assert entry.timing == Timing(20, 100, 512 * MIB)


def test_find_exact_converts_inputs_that_differ_from_the_multiplied_type(read):
    settings = "    DataTypeA: fp8\n    UseBias: True\n  TestConfig: {Iter: 7, RotatingBuffer: 0}\n"
    text = FIND_EXACT.replace(": b", ": h").replace("CreateLogic", f"{settings}CreateLogic")
    [entry] = read(text).entries.values()
    assert entry.problem == product("f16", a_type="f8", compute_type="f32_f16", bias_type="f16")
    assert entry.timing == Timing(20, 7, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIND_EXACT.replace("1, 48", "48"), "in:3: a size has four numbers"),
        (FIND_EXACT.replace("DataTypeC: b", "DataTypeC: q"), "in:6: DataTypeC is 'q'"),
        ("CreateLogic: {}\n", "in:1: the file lacks Bench"),
    ],
)
def test_find_exacts_errors(refusal, text, message):
    assert refusal(text).startswith(message)
