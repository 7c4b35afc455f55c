"""Our providers against the real libraries' host code."""

import json
import os
import re
import subprocess
from collections import defaultdict

import pytest

from sweep import Problem, Unsupported
from sweep.core.fields import DERIVATIVES
from sweep.core.hipblaslt_releases import release_of
from sweep.readers import read_files
from tests.rocm.libraries import FOLDER, WORKSPACE_BYTES, application, kernel_in, launch_of, library

SIZE = 1024, 96, 2048
TYPES = [
    {"dtype": "f64"},
    {"dtype": "f32"},
    {"dtype": "f16"},
    {"dtype": "bf16"},
    {"dtype": "f16", "c_type": "f32", "d_type": "f32"},
    {"dtype": "f16", "compute_type": "f16"},
    {"dtype": "i8", "c_type": "i32", "d_type": "i32"},
]
LAYOUTS = [{"trans_a": a, "trans_b": b} for a in "NT" for b in "NT"]
LAYOUTS += [{"batch": 3, "beta": 1}, {"lda": 1032, "ldc": 1040, "ldd": 1040}]
both = pytest.mark.parametrize("name", ["hipblaslt", "rocblas"])


def listed(name, problem, workspace_bytes=WORKSPACE_BYTES):
    return library(name).solutions(problem, workspace_bytes)


@both
@pytest.mark.parametrize("fields", TYPES + [{"dtype": "f16"} | each for each in LAYOUTS], ids=str)
def test_every_listed_solution_launches_a_kernel_and_neither_waits_nor_allocates(name, fields):
    problem = Problem.create(*SIZE, **fields)
    solutions = listed(name, problem)
    assert len({each.name for each in solutions}) == len(solutions) > 1
    assert library(name).default(problem, WORKSPACE_BYTES).name in {each.name for each in solutions}
    for solution in solutions:
        launch = launch_of(library(name), problem, solution)
        assert kernel_in(launch) and not {"wait", "allocation"} & set(launch)


@both
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_our_default_is_what_an_application_gets(name, dtype):
    sizes = [SIZE, (64, 1000, 512), (8192, 256, 8192)]
    calls = [{"m": m, "n": n, "k": k, "dtype": dtype, "trans": "TN"} for m, n, k in sizes]
    problems = [Problem.create(*size, dtype, trans_a="T") for size in sizes]
    provider = library(name)
    ours = [launch_of(provider, p, provider.default(p, WORKSPACE_BYTES)) for p in problems]
    assert list(map(kernel_in, ours)) == application(name, calls)[1]


@pytest.mark.parametrize("workspace_bytes", [0, 2**22, WORKSPACE_BYTES])
def test_the_list_is_all_that_the_heuristic_can_give(workspace_bytes):
    problem = Problem.create(*SIZE, "bf16", trans_a="T")
    ours = listed("hipblaslt", problem, workspace_bytes)
    theirs = library("hipblaslt")._all_ranked(problem, workspace_bytes)
    assert {s.index: s.workspace_bytes for s in ours} == {
        s.index: s.workspace_bytes for s in theirs
    }


def test_xf32_without_its_own_kernels_lists_all_of_f32():
    plain, reduced = (Problem.create(*SIZE, compute_type=each) for each in ("f32", "xf32"))
    solutions = listed("hipblaslt", reduced)
    assert [each.index for each in solutions] == [s.index for s in listed("hipblaslt", plain)]
    assert all(kernel_in(launch_of(library("hipblaslt"), reduced, each)) for each in solutions)
    with pytest.raises(Unsupported, match="no xf32"):
        listed("rocblas", reduced)


@pytest.mark.parametrize(
    "problem",
    [
        Problem.create(4096, 256, 4096, "f16", trans_a="T"),
        Problem.create(1000, 33, 8192, "bf16", bias_type="bf16", beta=1),
        Problem.create(512, 512, 512, "f32", trans_b="T", batch=3),
    ],
    ids=str,
)
def test_solutions_of_one_name_are_the_same_launch_to_the_byte(problem):
    provider, launches = library("hipblaslt"), defaultdict(set)
    assert provider.namesakes_launch_alike
    for each in (solutions := listed("hipblaslt", problem)):
        key = provider.lasting_name(each.name), each.workspace_bytes
        launches[key].add(tuple(launch_of(provider, problem, each)))
    assert {len(each) for each in launches.values()} == {1}
    assert len(launches) < len(solutions)


def test_the_table_of_releases_has_the_epilogues_of_the_librarys_header():
    header = (FOLDER / "usr/include/hipblaslt/hipblaslt.h").read_text()
    theirs = {
        name.lower(): int(number)
        for name, number in re.findall(r"HIPBLASLT_EPILOGUE_(\w+?)(?:_EXT)? = (\d+)", header)
        if not re.search("DEFAULT|^BIAS$|GRAD|^D", name)
    }
    ours = {
        name + aux + bias: each.bit + 128 * bool(aux) + 4 * bool(bias)
        for name, each in release_of(library("hipblaslt").build()).activations.items()
        if name not in ("none", *DERIVATIVES)
        for aux in ["", "_aux"][: 1 + each.with_e]
        for bias in ["", "_bias"][: 1 + each.with_bias]
    }
    assert ours == theirs


def test_an_epilogue_that_the_library_lacks_is_refused():
    with pytest.raises(Unsupported, match="no epilogue with activation sigmoid"):
        listed("hipblaslt", Problem.create(*SIZE, "f16", activation="sigmoid"))


LAUNCH_EACH = """
import json, sys
from sweep import Problem
from sweep.providers import hipblaslt, rocblas_library
hipblaslt.unset_ignored_variables = rocblas_library.unset_ignored_variables = lambda: None
from tests.rocm.libraries import launch_of, library
provider = library(sys.argv[1])
for fields in json.loads(sys.argv[2]):
    problem = Problem.create(1024, 96, 2048, **fields)
    launch_of(provider, problem, provider.default(problem, 0))
"""
EPILOGUES = [
    {"activation": activation, "bias_type": bias}
    for activation in ("none", "relu", "gelu", "swish")
    for bias in (None, "f16", "f32")
]
EPILOGUES += [{"activation": "gelu", "e_type": "f16"}, {"alpha_vector": True}]


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("hipblaslt", {"HIPBLASLT_LOG_MASK": "2"}),
        ("hipblaslt", {"HIPBLASLT_LOG_MASK": "32"}),
        ("hipblaslt", {"HIPBLASLT_LOG_MASK": "64"}),
        ("rocblas", {"ROCBLAS_LAYER": "1"}),
        ("rocblas", {"ROCBLAS_LAYER": "2"}),
        ("rocblas", {"ROCBLAS_LAYER": "4"}),
    ],
    ids=str,
)
def test_the_librarys_log_of_our_launches_reads_back_as_the_problems(tmp_path, name, variables):
    extras = LAYOUTS + (EPILOGUES if name == "hipblaslt" else [])
    cases = TYPES + [{"dtype": "f16"} | each for each in extras]
    is_hipblaslt_trace = variables.get("HIPBLASLT_LOG_MASK") == "2"
    if is_hipblaslt_trace:
        cases.remove({"dtype": "f16", "alpha_vector": True})  # it reads that on the host
    command = [FOLDER / "python", "-c", LAUNCH_EACH, name, json.dumps(cases)]
    with (log := tmp_path / "log").open("w") as stream:
        subprocess.run(
            command, env=os.environ | variables, stdout=stream, stderr=stream, check=True
        )
    if name == "hipblaslt" and not is_hipblaslt_trace:
        cases.remove({"dtype": "f16", "compute_type": "f16"})  # which it logs as f32
    assert set(read_files([str(log)]).entries) == {Problem.create(*SIZE, **each) for each in cases}
