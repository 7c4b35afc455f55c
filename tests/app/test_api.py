"""The commands as Python functions."""

import subprocess
import sys

import pytest

import sweep
from tests.app.test_reuse import A, measured
from tests.servers.test_files import DENSE, saved, whole
from tests.support.command import ROOT, environment
from tests.support.scripted import NAME, script


def test_plan_takes_what_run_takes():
    plan = sweep.plan(
        [ROOT / "configs/serving.yaml", (8, 8, 8)], only="n=8", dtype="f4", arch="gfx942"
    )
    assert [(each.problem.op, bool(each.unsupported)) for each in plan.problems] == [
        ("gemm", False),
        ("moe", False),
        ("gemm", True),
    ]
    with pytest.raises(TypeError, match="'budget' is not an option for reading"):
        sweep.plan((8, 8, 8), budget=1)


def test_check_returns_the_faults(tmp_path):
    [fault] = sweep.check(saved(tmp_path, DENSE, whole(BLOCK_SIZE_K=256))).faults
    assert (fault.kind, len(fault.lines)) == ("wrong", 18)


def test_export_and_compare_take_a_run_or_its_folder(tmp_path):
    measured(tmp_path / "a", A)
    measured(tmp_path / "b", A, per_row=True)
    run = sweep.open_run(tmp_path / "a")
    assert sweep.compare(run, run).regressions == 0
    assert sweep.compare(run, tmp_path / "b", threshold="5%").regressions == 1
    assert sweep.export(run, "tensile-csv", tmp_path / "out.csv").is_written
    assert "12" in (tmp_path / "out.csv").read_text()
    with pytest.raises(sweep.SweepError, match="did you mean vllm"):
        sweep.export(run, "vlm", tmp_path / "out")


@pytest.mark.slow
def test_verify_returns_what_held(tmp_path):
    program = (
        "import sweep\n"
        f"run = sweep.run((8, 8, 8), 'r', device='cpu', providers={NAME!r}, workers=1)\n"
        "[found] = sweep.verify(run, load='burst', workers=1)\n"
        "assert (round(found.held.speedup, 2), found.faults) == (2, []), found"
    )
    env = environment(**script(solutions={"fast": 50}))
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env).returncode == 0
