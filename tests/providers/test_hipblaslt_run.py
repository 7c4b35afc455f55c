"""`sweep run` on stand-in AMD GPUs: the real command, Ray and hip-python, once per architecture."""

import json
from types import SimpleNamespace

import pytest
import yaml

from tests.standin import default_index, fastest_index, rocm_environment, solutions, time_us
from tests.standin.catalog import fitting
from tests.support.command import rows, sweep

# M tells the problems apart. `kind` is the stand-in's name for the types, where it is not `dtype`.
PROBLEMS = [
    {"m": 17, "dtype": "f32"},
    {"m": 18, "dtype": "f16", "trans": "NT", "alpha": -0.5},
    {"m": 19, "dtype": "bf16", "trans": "TN", "bias": True},
    {"m": 20, "dtype": "f64", "trans": "TT", "alpha": 3, "beta": 0.5},
    {"m": 21, "dtype": "f8", "trans": "TN"},
    {"m": 22, "dtype": "bf8", "bias_type": "f32", "activation": "relu"},
    {"m": 23, "dtype": "f8", "d_type": "f8", "beta": 1, "kind": "f8->f8"},
    {"m": 24, "dtype": "f16", "a_type": "f8", "compute_type": "f32_f16", "kind": "f8*f16->f16"},
    {"m": 25, "dtype": "bf16", "d_type": "f32", "activation": "gelu", "kind": "bf16->f32"},
    {"m": 26, "dtype": "f16", "lda": 40, "ldb": 71, "ldc": 27, "ldd": 32, "beta": 2},
    {"m": 27, "dtype": "f32", "batch": 3, "stride_a": 0, "stride_d": 1000},
    {"m": 28, "dtype": "bf16", "batch": 2, "stride_b": 0, "stride_c": 0, "beta": 1, "trans": "NT"},
    {"m": 29, "dtype": "f32", "k": 33},
    {"m": 130, "dtype": "f32", "timing": {"flush": True}},
    {"m": 200, "dtype": "f32", "timing": {"rotating_mib": 64}},  # more than the device has
]
N, K, FOREIGN_M, ROCBLAS_M = 12, 64, 31, 30
ROCBLAS_LINE = (
    f"rocblas-bench -f gemm -r s -m {ROCBLAS_M} -n {N} -k {K} "
    f"--workspace {2**20} --flush_memory_size {2**20}\n"
)
LAYER_MS, FILED_INDEX = (48, 56), default_index("f16", "TN") + 5
# By architecture: the device, and the fp8 that it lacks.
MACHINES = {
    "gfx942": ("Stand-in MI300X gfx942 4CU", "f8_ocp"),
    "gfx950": ("Stand-in MI355X gfx950 4CU", "f8_fnuz"),
}


def problems_file(foreign_fp8):
    problems = [{k: v for k, v in each.items() if k != "kind"} for each in PROBLEMS]
    problems.append({"m": FOREIGN_M, "dtype": foreign_fp8})
    timing = {"rotating_mib": 1, "workspace_mib": 1}
    return yaml.dump({"n": N, "k": K, "timing": timing, "problems": problems})


def sequence_file():
    gemm = {"LayerType": "GEMM", "Alpha": 1, "Beta": 0, "TransposeA": True, "TransposeB": False}
    gemm |= {f"DataType{name}": "f16_r" for name in "ABCD"} | {"ComputeType": "f32_r"}
    bias = {"Epilogue": "HIPBLASLT_EPILOGUE_BIAS", "BiasType": "f16_r"}
    settings = {"ColdIter": 3, "Iter": 10, "Rotating": 1, "MaxWorkspaceSize": 2**20}
    layers = [
        gemm | bias | {"Size": [LAYER_MS[0], N, K], "AlgoIndex": FILED_INDEX},
        {"LayerType": "FLUSH"},
        # The library has this index, but for other types.
        gemm | {"Size": [LAYER_MS[1], N, K], "AlgoIndex": default_index("f32")},
    ]
    return yaml.dump({"GeneralSettings": settings | {"UseGraphMode": True}, "Layers": layers})


@pytest.fixture(scope="module", params=MACHINES)
def run(request, tmp_path_factory):
    folder, arch = tmp_path_factory.mktemp("run"), request.param
    env = rocm_environment(arch, memory_mib=32, version=100203, revision="0a1b2c")
    (folder / "problems.yaml").write_text(problems_file(MACHINES[arch][1]))
    (folder / "sequence.yaml").write_text(sequence_file())
    (folder / "rocblas.log").write_text(ROCBLAS_LINE)
    # Status 1, since the other architecture's fp8 can have no winner.
    arguments = "problems.yaml", "sequence.yaml", "rocblas.log", "-o", "out", "--validate", "all"
    command = sweep("run", *arguments, env=env, cwd=folder, status=1)
    winners = {row["m"]: row for row in rows(folder / "out", "winners")}
    return SimpleNamespace(arch=arch, folder=folder / "out", command=command, winners=winners)


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda each: " ".join(map(str, each.values())))
def test_fastest_solution_wins(run, problem):
    size, batch = (problem["m"], N, problem.get("k", K)), problem.get("batch", 1)
    kind = problem.get("kind", problem["dtype"]), problem.get("trans", "NN")
    field = fitting(*size, *kind, batch)
    best, default = field[0], solutions(*kind)[0]
    best_us, default_us = (time_us(each.index, *size, batch) for each in (best, default))
    expected = {
        "device": MACHINES[run.arch][0],
        "provider": "hipblaslt",
        "solution": best.name,
        "solution_index": best.index,
        "time_us": pytest.approx(best_us, rel=1e-4),
        "default_solution": default.name,
        "default_solution_index": default.index,
        "speedup": pytest.approx(default_us / best_us, rel=1e-4),
        "validated": True,
        "solutions_tried": len({each.name for each in field}),
    }
    assert {name: run.winners[problem["m"]][name] for name in expected} == expected


def test_every_solution_passes_validation(run):
    trials = [row for row in rows(run.folder, "results") if row["m"] != FOREIGN_M]
    raced = [row for row in trials if row["stage"] != "weigh"]
    assert {(row["status"], row["validated"]) for row in raced} == {("ok", True)}


def test_other_architectures_fp8_has_no_winner(run):
    assert run.winners[FOREIGN_M]["solution"] is None
    assert f"no solution fits on {run.arch}" in run.winners[FOREIGN_M]["reason"]


def test_manifest_identifies_the_library_build(run):
    devices = json.loads((run.folder / "manifest.json").read_text())["devices"]
    assert list(devices) == [MACHINES[run.arch][0]]
    assert '"hipblaslt": "100203-0a1b2c"' in json.dumps(devices)
    assert devices[MACHINES[run.arch][0]]["builds"].keys() == {"hipblaslt", "rocblas"}


def test_a_line_from_rocblas_is_tuned_through_it(run):
    winner, best = run.winners[ROCBLAS_M], fastest_index(ROCBLAS_M, N, K)
    assert (winner["provider"], winner["solution_index"]) == ("rocblas", -best - 11)


def test_rotation_shrinks_with_a_notice_when_memory_is_short(run):
    (notice,) = (line for line in run.command.stderr.splitlines() if "memory is short" in line)
    assert f"200x{N}x{K}" in notice


def test_sequence_is_timed_as_filed_and_with_the_winners(run):
    (sequence,) = json.loads((run.folder / "sequences.json").read_text())
    first, flush, last = sequence["layers"]
    filed = FILED_INDEX, default_index("f16", "TN")
    tuned = [fastest_index(m, N, K, "f16", "TN") for m in LAYER_MS]
    graph_us = 20 / 10  # the stand-in's cost of one graph launch, shared by ten passes
    for column, chosen in ("time_us", filed), ("tuned_time_us", tuned):
        layers_us = [time_us(index, m, N, K) for index, m in zip(chosen, LAYER_MS, strict=True)]
        assert [first[column], last[column]] == pytest.approx(layers_us)
        assert sequence[column] == pytest.approx(sum(layers_us) + flush[column] + graph_us)
    assert (sequence["method"], flush["time_us"], first["reason"]) == (
        "graph",
        pytest.approx(3),
        "",
    )
    assert "AlgoIndex 1000 does not fit this library build" in last["reason"]
    assert last["reason"] in run.command.stderr


@pytest.mark.slow
def test_one_long_problem_is_shared_among_gpus_and_a_slower_one_changes_nothing(tmp_path):
    env = rocm_environment("gfx942", devices=2, slow_device=0, slow_factor=1.1, launch_wall_ms=18)
    done = sweep("run", "--size", "48x40x32", "--workers", 3, "-o", tmp_path, env=env)
    assert "3 workers share 2 GPUs, so their times disturb each other" in done.stderr
    assert len({row["worker"].partition(".")[0] for row in rows(tmp_path, "results")}) == 2
    assert rows(tmp_path, "winners")[0]["solution_index"] == fastest_index(48, 40, 32)
