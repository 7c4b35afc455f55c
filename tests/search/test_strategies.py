from statistics import mean

import pytest

from sweep import Grid
from sweep.core.options import Settings
from sweep.core.problem import Problem
from tests.support.engine import SMALL, workload_of
from tests.support.scripted import Bowl
from tests.support.simulation import Simulation


class SmallBowl(Bowl):
    """Few enough to be listed, and so met as a library's solutions are."""

    grid = Grid(dict.fromkeys("abcd", range(9)))

    def default(self, problem, workspace_bytes):
        return self.grid[-1]


def search(
    monkeypatch, name, provider=SmallBowl, problems=(), resume_states=None, fit_s=0, **chosen
):
    chosen = Settings(**{"search": name, "validate": "off", "max_trials": 100} | chosen)
    script = {"provider": provider, "computes": False}
    return Simulation(monkeypatch, workload_of(*problems), chosen, resume_states, fit_s, **script)


@pytest.mark.parametrize("name", ["exhaustive", "random", "genetic", "model"])
def test_a_search_is_seeded_capped_and_includes_the_default(monkeypatch, name):
    first, again, other = (
        search(monkeypatch, name, seed=seed).run(gpus=1).screened(SMALL) for seed in (1, 1, 2)
    )
    assert len(first) == len(set(first)) == 100
    assert first[0] == "bowl:a=8,b=8,c=8,d=8"
    assert first == again != other


@pytest.mark.parametrize(
    ("provider", "trials", "seeds"),
    [pytest.param(SmallBowl, 100, 10, marks=pytest.mark.slow), (Bowl, 300, 3)],
)
def test_adaptive_searches_beat_random(monkeypatch, provider, trials, seeds):
    def excess_us(name):
        runs = (
            search(monkeypatch, name, provider, max_trials=trials, seed=s) for s in range(seeds)
        )
        return mean(run.run(gpus=1).outcomes[SMALL.id].time_us - 100 for run in runs)

    at_random_us = excess_us("random")
    assert excess_us("genetic") < 0.75 * at_random_us and excess_us("model") < at_random_us / 4


def test_a_space_too_large_to_list_is_searched_by_the_surrogate_unasked(monkeypatch):
    result = search(monkeypatch, "auto", Bowl, max_trials=None).run(gpus=1).outcomes[SMALL.id]
    assert (result.search, result.solutions) == ("model", 10**8)
    assert result.time_us <= 102 and result.default_time_us == 172


def test_the_surrogate_carries_what_it_learned_to_similar_problems(monkeypatch):
    problems = [Problem.create(m, 8, 8) for m in range(20, 8, -1)]
    run = search(monkeypatch, "model", problems=problems, max_trials=6).run(gpus=1)
    times_us = [run.outcomes[problem.id].time_us for problem in problems]
    assert times_us[0] > 102 and times_us[-1] <= 101


@pytest.mark.parametrize("name", ["random", "genetic", "model"])
def test_a_search_resumes_without_repeating_a_trial(monkeypatch, name):
    first = search(monkeypatch, name, SlowBowl)
    first.run(gpus=1, until=lambda: len(first.screened(SMALL)) >= 30)
    second = search(monkeypatch, name, SlowBowl, resume_states=first.resume_states()).run(gpus=1)
    both = first.screened(SMALL) + second.screened(SMALL)
    assert second.screened(SMALL) and len(both) == len(set(both)) == 100
    assert second.outcomes[SMALL.id].tried == 100
    if name == "random":
        assert set(both) == set(search(monkeypatch, name).run(gpus=1).screened(SMALL))


class SlowBowl(SmallBowl):
    def time_us(self, problem, solution):
        return 100 * super().time_us(problem, solution)


def test_no_gpu_waits_for_a_fit_but_tries_the_runners_up(monkeypatch):
    run = search(monkeypatch, "model", SlowBowl, fit_s=2, max_trials=None).run(gpus=1)
    assert run.workers["gpu0"].busy_s == pytest.approx(run.now_s)


def test_under_a_cap_a_gpu_turns_to_other_problems_during_a_fit(monkeypatch):
    problems = [Problem.create(m, 8, 8) for m in range(1, 7)]
    run = search(monkeypatch, "genetic", SlowBowl, problems, fit_s=0.4).run(gpus=1)
    assert run.workers["gpu0"].busy_s > 0.95 * run.now_s
    assert {result.tried for result in run.outcomes.values()} == {100}


def test_one_search_feeds_many_gpus(monkeypatch):
    run = search(monkeypatch, "genetic", SlowBowl, fit_s=0.2, max_trials=None, budget_s=12)
    assert min(worker.busy_s for worker in run.run(gpus=4).workers.values()) > 8
