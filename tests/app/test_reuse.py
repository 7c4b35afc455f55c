"""`--reuse`, `sweep merge` and `sweep show`, on scripted times."""

from contextlib import closing
from dataclasses import replace

import pytest

from sweep import Problem, SweepError
from sweep.app.merge import merge_runs
from sweep.app.reuse import Reuse
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.exporters.bench_command import bench_command
from sweep.messages import Ready
from sweep.report.console import make_console
from sweep.report.problem import find_problems, print_problem
from sweep.report.progress import Progress
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from tests.support.command import rows, sweep
from tests.support.engine import LEAN, scripted_context, sweep_context_into, workload_of
from tests.support.scripted import NAME, script

SOLUTIONS = {"fast": 50, "alike": 50.01, "slow": 200, "writes_nothing": 1}
A, B, C = (Problem.create(m, 10, 24) for m in (12, 13, 14))


def measured(folder, *problems, timing=LEAN, settings=None, **more):
    context = scripted_context(settings or Settings(validate="all"), solutions=SOLUTIONS, **more)
    return sweep_context_into(folder, context, workload_of(*problems, timing=timing))


def test_only_the_new_problem_is_launched(tmp_path):
    options = "--device", "cpu", "--provider", NAME, "--workers", 1, "--size", "8x8x8"
    sweep("run", *options, "-o", tmp_path / "old", env=script(solutions={"fast": 50}))
    more = "--size", "9x8x8", "--reuse", tmp_path / "old", "-o", tmp_path / "new"
    done = sweep("run", *options, *more, env=script(solutions={"fast": 25}))
    assert "reusing 1 problem of" in done.stderr
    assert {row["m"]: row["time_us"] for row in rows(tmp_path / "new", "winners")} == {8: 50, 9: 25}
    kept = [row for row in rows(tmp_path / "new", "results") if row["m"] == 8]
    assert kept == rows(tmp_path / "old", "results")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "reusing 1 problem"),
        ({"build": "2"}, "it had scripted 1, and not 2"),
        ({"timing": replace(LEAN, hot=99)}, "timed otherwise"),
        ({"load": "steady"}, "another --load"),
        ({"deny": ("fast", "alike")}, "now denied"),
        ({"device": "hip"}, "it was measured on cpu"),
    ],
)
def test_what_cannot_be_reused_has_its_reason(tmp_path, capsys, change, words):
    old, given = measured(tmp_path / "old", A), dict(change)
    workload = workload_of(A, B, timing=given.pop("timing", LEAN))
    device = replace(scripted_context().runtime.device, runtime=given.pop("device", "cpu"))
    ready = Ready(device, {"scripted": given.pop("build", "1")}, {})
    described = describe_sweep([], workload, Settings(validate="all", **given), "gpu")
    reuse = Reuse([old.location], workload, Progress(make_console(stderr=True)))
    with (
        open_folder(str(tmp_path / "new"), described) as folder,
        closing(JournalWriter(folder.contents, folder.guard)) as journal,
    ):
        assert list(reuse.take(ready, folder, journal)) == ([] if change else [A.id])
    assert words in " ".join(capsys.readouterr().err.split())


def test_a_merge_has_each_problem_once_and_the_later_run_wins(tmp_path):
    first, second = measured(tmp_path / "1", A, B), measured(tmp_path / "2", B, C, per_row=True)
    merged = merge_runs([first.location, second.location], str(tmp_path / "both"))
    times_us = {row["m"]: round(row["time_us"] / 50) for row in merged.winners.to_pylist()}
    assert times_us == {12: 1, 13: 13, 14: 14}
    own = [row for row in first.results.to_pylist() if row["m"] == 12]
    assert len(merged.results) == len(own) + len(second.results)
    with pytest.raises(SweepError, match="holds a run; name a new folder"):
        merge_runs([first.location, second.location], merged.location)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"build": "2"}, "it had scripted 2, and not 1"),
        ({"timing": replace(LEAN, hot=99)}, "both have 12x10x24 .* timed otherwise"),
        ({"settings": Settings(validate="off")}, "another --validate"),
    ],
)
def test_runs_that_are_not_comparable_are_not_merged(tmp_path, change, words):
    runs = measured(tmp_path / "1", A), measured(tmp_path / "2", A, **change)
    with pytest.raises(SweepError, match=words):
        merge_runs([each.location for each in runs], str(tmp_path / "both"))
    assert not (tmp_path / "both").exists()


def test_show_has_the_winner_the_others_and_the_failures(tmp_path, capsys):
    run = measured(tmp_path / "run", A, B)
    assert find_problems(run, "13x10x24") == find_problems(run, B.id[:6]) == [B.id]
    with pytest.raises(SweepError, match="has no problem '1x1x1'"):
        find_problems(run, "1x1x1")
    capsys.readouterr()
    print_problem(make_console(), run, B.id)
    shown = capsys.readouterr().out
    for words in (
        "2.000x",
        "Tied with: scripted:",
        "scripted:slow",
        "wrong: scripted:writes_nothing",
    ):
        assert words in shown


SCALED = {"scale_a": "scalar", "scale_b": "scalar", "c_type": "bf16", "d_type": "bf16"}


@pytest.mark.parametrize(
    ("library", "problem", "words"),
    [
        ("hipblaslt", Problem.create(8, 9, 16, "bf16", lda=24, batch=2, beta=1), "--stride_a 384"),
        ("hipblaslt", Problem.create(8, 9, 16, "f16", bias_type="f32", activation="gelu"), "gelu"),
        ("hipblaslt", Problem.create(8, 9, 16, "f8_fnuz", **SCALED), "f8_fnuz_r"),
        ("hipblaslt", Problem.create(8, 9, 16, "f8_ocp", **SCALED), "--scaleA 1"),
        ("rocblas", Problem.create(8, 9, 16, "f16", trans_a="T"), "--transposeA T"),
        ("rocblas", Problem.create(8, 9, 16, "f64", batch=3), "gemm_strided_batched_ex"),
    ],
)
def test_a_bench_command_names_the_solution(library, problem, words):
    command = bench_command(library, problem, Timing(), 77)
    assert command.startswith(f"{library}-bench") and words in command
    assert "--solution_index 77" in command


def test_no_command_is_better_than_one_for_another_problem():
    assert bench_command("rocblas", Problem.create(8, 8, 8, bias_type="f32"), Timing(), 1) is None
