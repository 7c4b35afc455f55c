import json
import re

import pytest
from typer.testing import CliRunner

from sweep.cli import app
from sweep.core.problem import Problem
from tests.support.command import ROOT, sweep

SCRIPT = """\
hipblaslt-bench -m 1000 -n 2000 -k 300 -r f8_r --c_type h --d_type h --lda 1 --rotating 64 --flush
hipblaslt-bench -m 1 -n 2 -k 3 --scaleA 4 --alpha 3 --batch_count 2 --stride_b 0 --any_stride
rocblas-bench -f axpy -n 5
"""
TOO_SMALL = "--lda is too small for the matrix, and is raised as the bench program does"


def plan(*arguments):
    result = CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "[red]in").write_text(SCRIPT)
    return "[red]in"


def test_json_has_the_promised_keys():
    sizes = {"m": 2, "n": 3, "k": 5, "batch": 7, "trans_a": "T", "trans_b": "N"}
    layout = {"lda": 5, "ldb": 5, "ldc": 2, "ldd": 2}
    layout |= {"stride_a": 10, "stride_b": 15, "stride_c": 6, "stride_d": 6}
    types = {f"{name}_type": "f32" for name in (*"abcd", "compute")}
    rest = {"alpha": 1, "beta": 0, "bias_type": None, "activation": "none", "extras": ""}
    rest |= {f"scale_{name}": "none" for name in "abcd"} | {"alpha_vector": False}
    rest |= {"alpha_imag": 0, "beta_imag": 0, "clamp_low": 0, "clamp_high": None}
    rest |= {"e_type": None, "lde": 0, "stride_e": 0, "sparse": "none"}
    rest |= {"op": "gemm", "members": "", "bias_gradient": "none", "amax": False}
    rest |= {"experts": 0, "top_k": 0, "routing": "uniform"}
    rest |= {"permuted_scales": False, "swizzle_a": False, "swizzle_b": False}
    timing = {
        "cold": 2,
        "hot": 10,
        "rotating_bytes": None,
        "workspace_bytes": 2**27,
        "flush": False,
        "least_rotating_bytes": None,
    }
    problem_id = Problem.create(**sizes).id
    added = {"problem_id": problem_id, "calls": 2, "timing": timing}
    added |= {"solutions": None, "unsupported": None, "layers": [], "from_rocblas": False}
    assert json.loads(plan(*["--size", "2x3x5x7"] * 2, "--trans", "TN", "--json")) == {
        "entries": 2,
        "problems": [sizes | layout | types | rest | added],
        "sequences": [],
        "fork_combinations": None,
        "spaces": [],
        "skipped": [],
        "notes": [],
    }


def test_json_reports_what_is_noted_left_out_or_cannot_run(script):
    found = json.loads(plan(script, "--json"))
    assert [(each["a_type"], each["unsupported"]) for each in found["problems"]] == [
        ("f8", None),
        ("f16", "gemm-sweep does not support scaleA=4"),
    ]
    assert found["notes"] == [{"place": f"{script}:1", "reason": TOO_SMALL, "count": 1}]
    assert found["skipped"] == [
        {"place": f"{script}:3", "reason": "axpy is not a GEMM", "count": 1}
    ]


def test_the_text(script):
    assert [
        re.sub("  +", "|", line.strip()) for line in plan(script, "--arch", "gfx942").splitlines()
    ] == [
        "problem|compute|ld a/b/c/d|calls|GFLOP|timing",
        "1000x2000x300 NN f8_fnuz->f16|f32|1000/300/1000/1000|1|1.200|"
        "2 cold + 10 hot, rotating 64.0 MiB, flush",
        "1x2x3x2 NN f16 scaleA=4 alpha=3 stride_b=0|f32|1/3/1/1|1|0.000|2 cold + 10 hot",
        "2 distinct problems from 2 listed",
        "cannot run 1x2x3x2 NN f16 scaleA=4: gemm-sweep does not support scaleA=4",
        f"left out: {script}:3: axpy is not a GEMM",
        f"note: {script}:1: {TOO_SMALL}",
    ]


@pytest.mark.parametrize(
    ("dtype", "arch", "reason"),
    [
        ("f8_ocp", "gfx942", "gfx942 has no f8_ocp, since its fp8 is FNUZ; use f8_fnuz"),
        ("bf8_fnuz", "gfx950", "gfx950 has no bf8_fnuz, since its fp8 is OCP; use bf8_ocp"),
        ("f8_fnuz", "sm_90", "sm_90 has no f8_fnuz"),
        ("f8", "gfx90a", "gfx90a has no fp8"),
        ("f8_ocp", "gfx1100", "gfx1100 has no fp8"),
        ("f8", "sm_80", "sm_80 has no fp8"),
        ("f8", "gfx942", None),
        ("f8_ocp", "gfx1201", None),
        ("bf16", "gfx90a", None),
    ],
)
def test_a_type_that_the_gpu_lacks_cannot_run(dtype, arch, reason):
    arguments = "--size", "64x64x64", "--dtype", dtype, "--arch", arch
    [problem] = json.loads(plan(*arguments, "--json"))["problems"]
    assert problem["unsupported"].startswith(reason) if reason else problem["unsupported"] is None
    assert ("cannot run" in plan(*arguments)) == bool(reason)


def test_long_lists_say_how_much_is_not_shown(tmp_path):
    (tmp_path / "in").write_text("m: 1..103\nn: 1\nk: 1\ndtype: f16_c\n")
    lines = plan(tmp_path / "in").splitlines()
    assert lines[101] == "... and 3 more, which --json lists"
    assert lines[203:] == ["... and 3 more that cannot run"]


def test_layers_refer_to_problems_by_id():
    path = ROOT / "configs/sequence.yaml"
    found = json.loads(plan(path, "--json"))
    ids = [problem["problem_id"] for problem in found["problems"]]
    assert [layer["problem_id"] for layer in found["sequences"][0]["layers"]] == [*ids, None]
    assert plan(path).endswith(f"{path}: 3 layers timed as one pass, by separate launches\n")


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.*")), ids=lambda path: path.name)
def test_every_example_plans_cleanly(path):
    found = json.loads(plan(path, "--json"))
    assert {problem["unsupported"] for problem in found["problems"]} == {None}
    # These formats leave things to be assumed, or show a line that is no GEMM.
    if path.name not in ("profile.yaml", "spmm_sizes.yaml", "aiter.csv", "tunableop.csv"):
        assert found["skipped"] == found["notes"] == []


def test_planning_imports_neither_ray_nor_a_gpu_library():
    result = sweep("plan", ROOT / "configs/bench.sh", env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert imported & {"sweep", "ray", "actors", "rocm", "hip", "cuda"} == {"sweep"}


def test_a_mistake_is_one_line_on_standard_error(tmp_path):
    (tmp_path / "in").write_text("sizes: 1x2x3\nbias: 2\n")
    result = sweep("plan", "in", "--json", status=2, cwd=tmp_path)
    assert (result.stdout, result.stderr) == (
        "",
        "error: in:2: bias is '2', which is not a boolean; write true or false\n",
    )
