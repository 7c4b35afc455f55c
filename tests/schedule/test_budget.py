from dataclasses import replace

import numpy as np
import pytest

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.weights import default_times_us
from sweep.core.workload import Entry, Layer, LayerSequence, Workload
from sweep.schedule.budget import share_out
from tests.support.engine import LEAN, workload_of
from tests.support.scripted import rivals_of
from tests.support.simulation import Simulation


def problem(m):
    return Problem.create(m, 2, 2)


def simulate(monkeypatch, calls_by_m, gpus=1, solutions=400, resume_states=None, **chosen):
    """A default takes m milliseconds, and the other solutions 0.8 to 5 times that."""
    workload = Workload()
    for m, calls in calls_by_m.items():
        workload.add(problem(m), LEAN, calls)
    rivals = rivals_of(solutions, 800, step_us=4200 / solutions) | {"default": 1000}
    chosen = Settings(**{"validate": "off", "search": "random"} | chosen)
    script = {"solutions": rivals, "per_row": True, "computes": False}
    return Simulation(monkeypatch, workload, chosen, resume_states, fit_s=0.05, **script).run(gpus)


def tuned(simulation):
    return {
        m for m in range(1, 200) if getattr(simulation.outcomes.get(problem(m).id), "winner", 0)
    }


def searched(simulation):
    return {m for m in tuned(simulation) if not simulation.outcomes[problem(m).id].is_quick}


@pytest.mark.parametrize(
    ("budget_s", "gpus", "sizes"),
    [(5, 1, range(1, 40)), (60, 1, range(5, 45)), (60, 4, range(20, 60)), (30, 8, [150]),
     (600, 2, range(100, 130))],
)  # fmt: skip
def test_a_budget_holds(monkeypatch, budget_s, gpus, sizes):
    simulation = simulate(monkeypatch, dict.fromkeys(sizes, 1), gpus, 700, budget_s=budget_s)
    # Time is held back for verification, which mostly needs less.
    assert budget_s - max(0.15 * budget_s, 2) <= simulation.now_s <= budget_s
    assert len(simulation.outcomes) == len(sizes) and tuned(simulation)


def test_time_goes_first_to_what_weighs_most(monkeypatch):
    calls = dict.fromkeys(range(10, 40), 1) | {2: 10_000, 3: 1000}
    simulation = simulate(monkeypatch, calls, solutions=2000, budget_s=20)
    assert [*simulation.outcomes][:2] == [problem(2).id, problem(3).id]
    tried = [simulation.outcomes[problem(m).id].tried for m in (2, 3, 39, 10)]
    assert tried == sorted(tried, reverse=True) and tried[0] > 500
    lightest = simulation.outcomes[problem(10).id]
    assert (lightest.search, lightest.default_time_us) == ("quick", 10_000)


def test_every_problem_has_a_validated_answer_before_any_is_searched(monkeypatch):
    workload = workload_of(*map(problem, range(1, 61)))
    script = {"solutions": rivals_of(3000, 800, step_us=1) | {"default": 1000}}
    simulation = Simulation(monkeypatch, workload, Settings(budget_s=30), **script)
    simulation.run(gpus=1, until=lambda: len(simulation.outcomes) == 60)
    assert {(each.search, each.validated) for each in simulation.outcomes.values()} == {
        ("quick", True)
    }
    simulation.run()
    assert searched(simulation) and simulation.now_s <= 30
    assert all(each.verified and each.speedup > 1.2 for each in simulation.outcomes.values())


def test_what_the_quick_pass_does_not_reach_is_left_out(monkeypatch):
    simulation = simulate(monkeypatch, dict.fromkeys(range(100, 160), 1), budget_s=5)
    lightest = simulation.outcomes[problem(100).id]
    assert lightest.left_out and lightest.reason == "not tuned, because the budget ran out"
    assert 159 in tuned(simulation)


@pytest.mark.parametrize(("budget_s", "search"), [(100, "exhaustive"), (6, "model")])
def test_the_default_search_is_exhaustive_where_that_fits(monkeypatch, budget_s, search):
    simulation = simulate(monkeypatch, {4: 1, 5: 1000}, search="auto", budget_s=budget_s)
    result = simulation.outcomes[problem(5).id]
    assert (result.search, result.tried == 401) == (search, search == "exhaustive")
    assert simulation.outcomes[problem(4).id].search == search


def test_an_exhaustive_search_is_not_cut_short_for_a_lighter_problem(monkeypatch):
    simulation = simulate(monkeypatch, {4: 1, 5: 1}, search="exhaustive", budget_s=16)
    assert simulation.outcomes[problem(5).id].tried == 401


def test_a_problem_too_slow_for_the_budget_makes_way_for_the_rest(monkeypatch):
    assert searched(simulate(monkeypatch, {190: 1, 1: 1, 2: 1}, budget_s=6)) == {1, 2}


def test_a_later_run_searches_what_had_only_a_quick_pass(monkeypatch):
    calls = dict.fromkeys(range(10, 30), 1)
    first = simulate(monkeypatch, calls, budget_s=10)
    second = simulate(monkeypatch, calls, resume_states=first.resume_states(), budget_s=200)
    assert searched(second) == calls.keys() - searched(first)
    assert not [t for trials in second.trials.values() for t in trials if t.stage == "quick"]
    assert not [t for trials in second.trials.values() for t in trials if t.stage == "weigh"]


def test_a_sequence_is_timed_within_the_budget(monkeypatch):
    workload = workload_of(problem(2), problem(3))
    layers = tuple(Layer("layer", each) for each in workload.entries)
    workload.sequences.append(sequence := LayerSequence("block", layers, replace(LEAN, cold=300)))
    script = {"solutions": rivals_of(3000, 800, step_us=1), "per_row": True, "computes": False}
    script["solutions"]["default"] = 1000
    chosen = Settings(validate="off", search="random", budget_s=12)
    simulation = Simulation(monkeypatch, workload, chosen, **script).run(gpus=1)
    assert simulation.now_s <= 12
    assert simulation.outcomes[sequence.id].time_us == pytest.approx(5000)


def test_top_drops_the_tail_by_measured_time(monkeypatch):
    simulation = simulate(monkeypatch, {1: 600, 100: 3, 70: 1, 30: 1}, top=0.95)
    assert tuned(simulation) == {1, 100, 70}
    assert simulation.outcomes[problem(30).id].reason == "not tuned, because it is outside --top"


def test_shares_go_with_the_root_of_the_weight():
    ones, weights = np.ones(4), np.array([1600.0, 400, 100, 1])
    shares_s = share_out(14, weights, ones, 100 * ones, 0 * ones)
    assert shares_s == pytest.approx([8, 4, 2, 0], rel=1e-4)


def test_an_untimed_default_is_estimated_from_its_neighbours():
    entries = [Entry(Problem.create(n, 4096, 4096), LEAN) for n in (4096, 8192)]
    measured_us, estimated_us = default_times_us(entries, {entries[0].problem.id: 200})
    assert (measured_us, estimated_us) == (200, pytest.approx(400, rel=0.03))
