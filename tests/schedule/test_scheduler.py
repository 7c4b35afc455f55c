import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.messages import Broken, Fault
from tests.support.engine import SMALL, workload_of
from tests.support.scripted import rivals_of
from tests.support.simulation import Simulation

QUICK = {"validate": "off"}
PROBLEMS = [Problem.create(m, 4, 4) for m in (1, 2, 3)]


class Stormy(Simulation):
    """Workers come and go, and results come late, twice or never."""

    def __init__(self, rng, *arguments, **options):
        super().__init__(*arguments, **options)
        self.rng, self.mishaps_left = rng, 6

    def join_another(self):
        self.join(f"gpu{len(self.workers)}", model=self.rng.choice(["cpu", "cpu", "other"]))

    def deliver(self, delay_s, assignment, reply):
        mishap = self.mishaps_left and self.rng.choice(["dies", "killed", "broken", *[""] * 5])
        self.mishaps_left -= bool(mishap)
        if mishap == "dies":
            model = self.scheduler.workers[assignment.worker].queue.model
            self.later(delay_s / 2, lambda: self.apply(self.scheduler.leave(assignment.worker)))
            self.later(delay_s + 1, lambda: self.join(f"gpu{len(self.workers)}", model=model))
        elif mishap == "killed" and self.mishaps_left % 2:
            reply = Fault("crashed", "killed", "scripted:rival_0", True, from_outside=True)
        elif mishap == "broken" and self.mishaps_left % 3 == 0:
            reply = Broken("it does not start")
        for _ in range(self.rng.choice([1, 1, 2])):
            super().deliver(delay_s := delay_s + self.rng.random(), assignment, reply)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    search=st.sampled_from(["auto", "auto", "random", "genetic"]),
    budget_s=st.sampled_from([None, None, 20, 400]),
)
def test_every_problem_ends_exactly_once(seed, search, budget_s):
    rng = random.Random(seed)
    solutions = rivals_of(12, 20_000, step_us=5000) | {"aborts": 10, "default": 50_000}
    chosen = Settings(search=search, budget_s=budget_s, **QUICK)
    with pytest.MonkeyPatch.context() as patch:
        storm = Stormy(
            rng, patch, workload_of(*PROBLEMS), chosen, fit_s=0.3, solutions=solutions,
            computes=False, per_row=True,
        )  # fmt: skip
        storm.join_another()
        for _ in range(rng.randrange(4)):
            storm.later(5 * rng.random(), storm.join_another)
        storm.run()
    assert storm.answered == {(queue, p.id) for queue in storm.scheduler.queues for p in PROBLEMS}
    assert storm.endings == dict.fromkeys(storm.endings if budget_s else storm.answered, 1)
    for trials in storm.trials.values():
        assert max(Counter((trial.key, trial.stage) for trial in trials).values()) == 1
        assert {trial.key for trial in trials if trial.status != "ok"} <= {"scripted:aborts"}
    if not budget_s:
        assert {result.winner for result in storm.outcomes.values()} == {"scripted:rival_0"}


def huge_problem(monkeypatch, **script):
    solutions = rivals_of(3000, 20_000, step_us=10) | {"default": 25_000, "best": 19_000}
    chosen = Settings(search="exhaustive", **QUICK)
    return Simulation(
        monkeypatch, workload_of(), chosen, solutions=solutions, computes=False, **script
    )


def test_one_huge_problem_keeps_every_gpu_busy(monkeypatch):
    simulation = huge_problem(monkeypatch).run(gpus=8)
    assert min(each.busy_s for each in simulation.workers.values()) > 0.85 * simulation.now_s
    assert simulation.outcomes[SMALL.id].winner == "scripted:best"


@pytest.mark.parametrize("slow", range(3))
def test_a_gpu_that_is_a_tenth_slower_changes_no_winner(monkeypatch, slow):
    simulation = huge_problem(monkeypatch, noise=0.005)
    for number in range(3):
        simulation.join(f"gpu{number}", slowdown=1.1 if number == slow else 1)
    result = simulation.run().outcomes[SMALL.id]
    assert result.winner == "scripted:best"
    assert result.speedup == pytest.approx(25 / 19, rel=0.01)


def test_the_first_estimate_does_not_charge_every_problem_for_loading_code(monkeypatch):
    problems = [Problem.create(m, 4, 4) for m in range(1, 9)]
    script = {"solutions": rivals_of(3000, 2000, step_us=10), "computes": False}
    simulation = Simulation(monkeypatch, workload_of(*problems), Settings(**QUICK), **script)
    simulation.run(gpus=1, until=lambda: simulation.scheduler.estimate_left_s() < math.inf)
    early_s, estimate_s = simulation.now_s, simulation.scheduler.estimate_left_s()
    assert early_s < 5
    assert estimate_s == pytest.approx(simulation.run().now_s, rel=0.4)


def test_whole_problems_go_out_first_and_the_heaviest_leads(monkeypatch):
    workload = workload_of(*PROBLEMS)
    workload.add(PROBLEMS[0], workload.entries[PROBLEMS[0]].timing, calls=100)
    simulation = Simulation(monkeypatch, workload, Settings())
    simulation.join("a"), simulation.join("b")
    tasks = [assignment.task for assignment in simulation.scheduler.assign()]
    assert [task.entry.problem.m for task in tasks] == [1, 3]


def test_a_gpu_that_has_never_worked_quarantines_nothing_while_another_is_starting(monkeypatch):
    scheduler = Simulation(monkeypatch, workload_of(), Settings()).scheduler
    scheduler.join("bad", "cpu", "bad")
    (first,) = scheduler.assign(more_coming=True)
    scheduler.receive(first, Fault("crashed", "aborted", "scripted:default", exact=True))
    assert scheduler.assign(more_coming=True) == []
    (retry,) = scheduler.assign(more_coming=False)
    assert retry.task.suspect == "scripted:default"


def test_a_fault_is_confirmed_on_another_gpu(monkeypatch):
    simulation = Simulation(monkeypatch, workload_of(), Settings(), solutions={"aborts": 1})
    (batch,) = [
        batch
        for batch in simulation.run(gpus=2).batches[SMALL.id]
        if batch["stage"][0].as_py() == "confirm"
    ]
    assert batch.select(["solution", "status", "worker"]).to_pylist() == [
        {"solution": "aborts", "status": "crashed", "worker": "gpu1"}
    ]
