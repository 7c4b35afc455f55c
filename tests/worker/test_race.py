import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.race.elimination import StageBatch, TrialIndex
from sweep.worker.runner import ProblemRunner
from sweep.worker.stages import StageTimer
from tests.support.engine import LEAN, SMALL, scripted_context, sweep_inline, workload_of
from tests.support.scripted import rivals_of


def test_a_race_spends_its_launches_on_the_contenders():
    context = scripted_context(solutions=rivals_of(300, 50, step_us=1))
    timing = replace(LEAN, cold=700, hot=900)
    result = sweep_inline(context, workload_of(timing=timing)).result
    assert (result.winner, result.speedup, result.tried) == ("scripted:rival_0", 2, 301)
    launches = Counter(context.providers[0].launches)
    assert launches["rival_299"] == 2  # one to load its code, and one timed
    assert min(launches["rival_0"], launches["default"]) >= 700 + 900


def test_fixed_gives_every_solution_the_files_counts():
    context = scripted_context(Settings(protocol="fixed"), solutions=rivals_of(30, 50, step_us=5))
    swept = sweep_inline(context, workload_of(timing=replace(LEAN, cold=7, hot=11)))
    assert swept.result.winner == "scripted:rival_0"
    assert context.providers[0].launches.count("rival_29") == 1 + 7 + 11
    (trial,) = swept.of("rival_29")
    assert (trial.stage, trial.launches, trial.time_us) == ("fixed", 11, 195)


def test_clocks_that_swing_within_a_batch_do_not_reorder_it():
    context = scripted_context(solutions=rivals_of(40, 200, step_us=8), computes=False)
    provider, time_us = context.providers[0], context.runtime.time_us
    context.runtime.time_us = lambda bursts: [
        time_us([burst])[0] * (1.1 + 0.1 * math.sin(provider.clock_us / 20_000)) for burst in bursts
    ]
    runner = ProblemRunner(context, SMALL, LEAN)
    runner.baseline = runner.candidates.default
    batch = StageBatch(
        "heat", tuple(runner.candidates.listed), launches=4, rounds=3, expected_us=300
    )
    trials, _ = StageTimer(runner, random.Random(0)).run(batch, math.inf)
    true_us = [provider.times_us[trial.key.partition(":")[2]] for trial in trials]
    raw = [trial.time_us / each_us for trial, each_us in zip(trials, true_us, strict=True)]
    scores = {key: score for score, key in TrialIndex(trials).ranking("heat")}
    scaled = [100 * scores[t.key] / each_us for t, each_us in zip(trials, true_us, strict=True)]
    assert max(raw) / min(raw) > 1.12
    assert max(scaled) / min(scaled) < 1.04


@pytest.mark.parametrize("pattern", ["best", "scripted:best", "be*", "1", "scripted:1"])
def test_deny_keeps_a_solution_out(pattern):
    context = scripted_context(Settings(deny=(pattern,)), solutions={"best": 10, "next": 20})
    assert sweep_inline(context).result.winner == "scripted:next"
    assert "best" not in context.providers[0].launches


def test_a_denied_default_leaves_a_winner_without_a_gain():
    context = scripted_context(Settings(deny=("default",)), solutions={"slow": 200})
    result = sweep_inline(context).result
    assert (result.winner, result.speedup) == ("scripted:slow", None)
    assert "the default is denied" in result.reason


@pytest.mark.parametrize(("name", "status"), [("raises", "crashed"), ("refuses", "unsupported")])
def test_a_providers_exception_costs_its_solution_alone(name, status):
    swept = sweep_inline(scripted_context(solutions={name: 1, "fine": 50}))
    assert swept.result.winner == "scripted:fine"
    assert [trial.status for trial in swept.of(name)] == [status]


def test_launches_cycle_through_equal_copies_of_the_operands():
    context, problem = scripted_context(), Problem.create(128, 128, 256)
    buffers = ProblemRunner(context, problem, replace(LEAN, rotating_bytes=MIB)).buffers
    first, last = buffers.operands(0), buffers.operands(buffers.copies - 1)
    assert buffers.copies == 4  # of 320 KiB each
    assert first.a.address != last.a.address and first.d.address != last.d.address
    assert (first.a.array() == last.a.array()).all() and first.a.array().std() > 0.5


def test_rotation_shrinks_with_a_notice_when_memory_is_short():
    context = scripted_context()
    context.runtime.free_bytes = lambda: MIB
    swept = sweep_inline(context, workload_of(timing=replace(LEAN, rotating_bytes=8 * MIB)))
    assert swept.result.validated
    assert "memory is short" in swept.notices[0]


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (Problem.create(10**6, 10**6, 8), "does not fit in memory: it needs 11,176.0 GiB"),
        (Problem.create(7, 8, 9), "no solution (scripted: no kernel for this size)"),
        (Problem.create(8, 8, 8, "f16_c"), "does not support type f16_c"),
        (Problem.create(8, 8, 8, batch=2, stride_d=0), "the outputs of the batch overlap"),
    ],
)
def test_a_problem_that_cannot_run_is_explained_and_the_rest_finish(problem, reason):
    outcomes = sweep_inline(scripted_context(unsupported_m=7), workload_of(problem, SMALL)).outcomes
    assert reason in outcomes[problem.id].reason and not outcomes[problem.id].winner
    assert outcomes[SMALL.id].winner


def test_a_deadline_grows_with_the_problem_and_with_a_solutions_own_time():
    context = scripted_context(solutions={"slow": 3e6})

    def allowance_s(runner, key):
        runner.announce(key)
        return context.watchdog.read().allowance_s

    small, large = (ProblemRunner(context, Problem.create(n, n, n), LEAN) for n in (8, 1024))
    assert allowance_s(large, "scripted:slow") > allowance_s(small, "scripted:slow") + 20
    small.time_us([("scripted:slow", 1)])
    assert allowance_s(small, "scripted:slow") == 10 + 20 * 3
