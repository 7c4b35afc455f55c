"""Pruning, and the race between sparse and dense solutions, on the CPU."""

import io
from dataclasses import replace

import pytest
from rich.console import Console

from sweep.app.replay.recording import Recording
from sweep.app.replay.replay import play
from sweep.core.options import Settings
from sweep.core.tables import winner_row
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.report.summary import print_summary
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from tests.export.made_up import MadeUpRun
from tests.support.command import shared
from tests.support.engine import sweep_inline, workload_of
from tests.support.rivals import rival_context
from tests.support.scripted import rivals_of
from tests.support.sparse import TO_PRUNE, assert_pruned_in_strips, small_rows, sparse

PROBLEM = sparse("f32", (12, 10, 24))


def race(sparse_us, dense_us, **settings):
    context = rival_context(Settings(**settings), hipblaslt=dense_us, sparse=sparse_us)
    return sweep_inline(context, workload_of(PROBLEM))


@pytest.mark.parametrize("problem", TO_PRUNE, ids=str)
def test_the_two_largest_of_each_strip_stay(problem):
    assert_pruned_in_strips(CpuRuntime(), problem)


def test_dense_solutions_neither_win_nor_eliminate_sparse_ones():
    swept = race(rivals_of(3, 80, 5), rivals_of(200, 10, 0.05) | {"returns_nan": 5})
    result = swept.result
    assert (result.winner, result.default) == ("sparse:rival_0", "sparse:default")
    assert (result.dense, result.dense_time_us) == ("hipblaslt:rival_0", pytest.approx(10))
    assert (result.speedup, result.speedup_over_dense) == pytest.approx((1.25, 0.125))
    finalists = {trial.key for trial in swept.trials if trial.stage == "final"}
    assert finalists == {result.winner, result.default, result.dense}


def test_a_lone_sparse_default_is_still_set_against_the_best_dense_solution():
    result = race({}, {"default": 400, "tuned": 300}).result
    assert (result.winner, result.dense) == ("sparse:default", "hipblaslt:tuned")
    row = winner_row(workload_of(PROBLEM).entries[PROBLEM], "cpu", result)
    assert (row["sparse"], row["dense_provider"]) == ("a", "hipblaslt")
    console = Console(file=io.StringIO(), width=200)
    print_summary(console, workload_of(PROBLEM), MadeUpRun({PROBLEM: result}))
    words = " ".join(console.file.getvalue().split())
    assert "12x10x24 NN f32 sparse=a 300.00 100.00 3.000x (3.000-3.000) 1 tuned" in words


def test_without_a_sound_sparse_solution_there_is_no_winner():
    result = race({"returns_nan": 50}, {"tuned": 10}, deny=("sparse:default",)).result
    assert (result.winner, result.dense) == (None, None)
    assert "every solution failed (1 wrong); returns_nan" in result.reason


def test_a_limited_search_starts_with_what_can_win_and_the_dense_default():
    dense_us = {"default": 150} | rivals_of(300, 200)
    result = race(rivals_of(9, 80, 5), dense_us, search="random", max_trials=12).result
    assert (result.winner, result.dense) == ("sparse:rival_0", "hipblaslt:default")
    assert result.tried == 12


def test_a_replay_keeps_dense_solutions_from_winning():
    cells = {"hipsparselt:config=0": [100.0], "hipsparselt:config=1": [80.0], "hipblaslt:a": [10.0]}
    scaled = replace(PROBLEM, alpha_vector=True)  # a replay has no memory to fill or to prune
    recording = Recording("replay", {scaled: cells}, {scaled: "hipsparselt:config=0"})
    *_, last = play(recording, Settings(validate="off"))
    result = last.effects.outcome
    assert (result.winner, result.dense) == ("hipsparselt:config=1", "hipblaslt:a")


def on_numpy(*problems):
    runtime = CpuRuntime()
    context = DeviceContext(runtime, load_providers([], runtime), Settings())
    return sweep_inline(context, workload_of(*problems))


def test_sparse_matrices_that_overlap_are_refused():
    result = on_numpy(sparse(batch=2, stride_a=34)).result
    assert "with stride_a 34 the sparse matrices overlap" in result.reason


def test_the_small_rows_of_the_spmm_sample_run_on_the_cpu():
    problems = small_rows(read_files([str(shared("samples/spmm_strided_batched_sizes.yaml"))]))
    results = on_numpy(*problems).outcomes.values()
    assert len(results) >= 3 and {problem.sparse for problem in problems} == {"a"}
    assert all(each.winner and each.validated and not each.dense for each in results)
