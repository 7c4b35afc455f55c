"""Random problems are written in the ROCm libraries' formats, and read back unchanged."""

import random
from collections import Counter

import pytest
import yaml

from sweep.core.layout import stored_shapes
from sweep.core.problem import Problem
from sweep.readers import read_files
from tests.support.command import ROOT

ROCBLAS_TYPES = ["f16", "f32", "f64", "f32_c", "f64_c"]
STORAGE = [f"{key}{name}" for key in ("ld", "stride_") for name in "abcd"]


def random_problem(rng, library, **fixed):
    m, n, k = (rng.randint(1, 5000) for _ in range(3))
    fields = {
        "batch": rng.choice([1, 2, 37]),
        "trans_a": rng.choice("NT"),
        "trans_b": rng.choice("NT"),
        "alpha": rng.choice([1, -1, 0.25]),
        "beta": rng.choice([0, 1, -1.5]),
        "dtype": rng.choice(ROCBLAS_TYPES if library == "rocblas" else ["f16", "bf16"]),
    }
    if library != "rocblas":
        fields["bias_type"] = rng.choice([None, "f32"])
        fields["activation"] = rng.choice(["none", "relu", "sigmoid"])
    if library == "hipblaslt":
        fields["scale_a"] = rng.choice(["none", "scalar", "vector"])
        fields |= rng.choice([{}, {"swizzle_a": True}, {"amax": True}, {"scale_b": "mx32"}])
    if library == "hipsparselt":
        fields["sparse"] = rng.choice("ab")
    fields |= fixed
    for name, (rows, cols) in stored_shapes(m, n, k, fields["trans_a"], fields["trans_b"]).items():
        ld = fields[f"ld{name}"] = rows + rng.choice([0, 8])
        fields[f"stride_{name}"] = rng.choice([ld * cols, ld * cols + 64] + [0] * (name in "ab"))
    return Problem.create(m, n, k, **fields)


def spelled(dtype):
    return dtype if dtype.endswith("_c") else f"{dtype}_r"


def size_keys(problem):
    sizes = {"M": problem.m, "N": problem.n, "K": problem.k, "batch_count": problem.batch}
    return sizes | {key: getattr(problem, key) for key in STORAGE}


def keys(problem, library):
    row = size_keys(problem) | {"transA": problem.trans_a, "transB": problem.trans_b}
    row |= {"alpha": problem.alpha, "beta": problem.beta}
    row |= {f"{name}_type": spelled(problem.a_type) for name in "abcd"}
    if library == "rocblas":
        return row | {"compute_type": spelled(problem.compute_type)}
    row |= {"compute_type": "c_f32_r", "activation_type": problem.activation}
    row |= {"bias_vector": bool(problem.bias_type), "bias_type": "f32_r"}
    if library == "hipsparselt":
        return row | {"function": "spmm_strided_batched", "sparse_b": problem.sparse == "b"}
    row |= {"function": "matmul", "any_stride": True}
    row |= {"scaleA": ["none", "scalar", "vector"].index(problem.scale_a)}
    row |= {"scaleB": 3 * (problem.scale_b == "mx32")}
    return row | {"swizzleA": problem.swizzle_a, "amaxD": problem.amax}


def flow(row):
    return "{ " + ", ".join(f"{key}: {value}" for key, value in row.items()) + " }"


@pytest.fixture(params=range(3))
def rng(request):
    return random.Random(request.param)


@pytest.mark.parametrize("library", ["rocblas", "hipblaslt", "hipsparselt"])
def test_gtest(read, rng, library):
    written = [random_problem(rng, library) for _ in range(25)]
    rocblas = {"function": "gemm_strided_batched_ex", "outofplace": True}
    tests = [keys(each, library) for each in written]
    tests = [rocblas | each for each in tests] if library == "rocblas" else tests
    workload = read(yaml.safe_dump({"Tests": tests}, default_flow_style=rng.choice([None, False])))
    assert list(workload.entries) == written
    assert {each.from_rocblas for each in workload.entries.values()} == {library == "rocblas"}


@pytest.mark.parametrize("library", ["rocblas", "hipblaslt"])
def test_profile_rows(read, rng, library):
    distinct, written, lines = [random_problem(rng, library) for _ in range(25)], Counter(), []
    named = (
        {"rocblas_function": '"rocblas_gemm_strided_batched_ex"'} if library == "rocblas" else {}
    )
    for problem in rng.choices(distinct, k=80):
        written[problem] += (calls := rng.randint(1, 10**6))
        lines += [f"- {flow(named | keys(problem, library) | {'call_count': calls})}", "a step"]
    workload = read("\n".join(lines))
    assert {problem: entry.calls for problem, entry in workload.entries.items()} == written
    assert workload.listed == 80


def test_size_lists(problems, rng):
    given = {"dtype": rng.choice(["f16", "bf16"]), "trans": rng.choice(["NN", "NT", "TN", "TT"])}
    plain = {"alpha": 1, "beta": 0, "bias_type": None, "activation": "none", "sparse": "a"}
    plain |= {"dtype": given["dtype"], "trans_a": given["trans"][0], "trans_b": given["trans"][1]}
    written = [random_problem(rng, "hipsparselt", **plain) for _ in range(25)]
    lists = [f"- &list{at}\n  - {flow(size_keys(each))}\n" for at, each in enumerate(written)]
    assert problems("Spmm Sizes:\n" + "".join(lists), **given) == written


def test_hipsparselt_bench(problems, rng):
    written, lines = [random_problem(rng, "hipsparselt") for _ in range(25)], []
    renamed = {name: f"size{name.lower()}" for name in "MNK"}
    renamed |= {"transA": "transposeA", "transB": "transposeB"}
    for problem in written:
        options = [
            f"--{renamed.get(key, key)} {'' if value is True else value}"
            for key, value in keys(problem, "hipsparselt").items()
            if value is not False
        ]
        rng.shuffle(options)
        lines.append(f"./hipsparselt-bench {' '.join(options)}\n")
    assert problems("".join(lines)) == written


@pytest.mark.parametrize(
    ("name", "count"),
    [("gtest.yaml", 12), ("profile.yaml", 2), ("spmm_sizes.yaml", 3), ("spmm_bench.sh", 2)],
)
def test_the_examples(name, count):
    assert len(read_files([ROOT / "configs" / name]).entries) == count
