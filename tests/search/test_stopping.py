import pytest

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.search.stopping import more_trials_pay, rest_is_cheap
from tests.support.engine import workload_of
from tests.support.scripted import Scripted, rivals_of
from tests.support.simulation import Simulation

FLAT = [1.0] * 200
CLIMBING = [1.0] * 100 + [1.2] * 100


@pytest.mark.parametrize(
    ("speeds", "spent_s", "importance", "pays"),
    [
        (FLAT[:50], 100, 1, True),
        (FLAT, 0.5, 1, True),
        (FLAT, 1.5, 1, False),
        (FLAT, 1.5, 2, True),
        (CLIMBING, 100, 1, True),
        ([0.0] * 200, 100, 1, True),
    ],
)
def test_more_trials_pay_while_they_are_few_cheap_or_gaining(speeds, spent_s, importance, pays):
    assert more_trials_pay(speeds, spent_s, importance) == pays


def test_borrowed_trials_never_replace_the_first_of_its_own():
    assert more_trials_pay(FLAT[:30], 100, 1, borrowed=1000)
    assert not more_trials_pay(FLAT[:50], 100, 1, borrowed=1000)


def test_the_rest_is_cheap_by_what_trials_have_cost():
    assert rest_is_cheap(200, 1000, spent_s=0.2)
    assert not rest_is_cheap(200, 10_000, spent_s=0.2)


def searched(monkeypatch, solutions, default_us, **chosen):
    rivals = rivals_of(solutions, 0.9 * default_us, default_us / solutions / 10)
    script = {"solutions": rivals | {"default": default_us}, "computes": False}
    settings = Settings(validate="off", load="burst", **chosen)
    workload = workload_of(Problem.create(2, 2, 2))
    (result,) = Simulation(monkeypatch, workload, settings, **script).run(1).outcomes.values()
    return result


def test_the_default_search_stops_early_on_slow_launches(monkeypatch):
    result = searched(monkeypatch, 2000, 10_000)
    assert result.search == "model" and 100 <= result.tried < 400 and result.speedup > 1.09


@pytest.mark.parametrize(
    ("solutions", "default_us", "chosen"),
    [
        (200, 10_000, {}),
        (2000, 10, {}),
        (2000, 10_000, {"search": "exhaustive"}),
        (2000, 10_000, {"stops_early": False}),
    ],
    ids=["few", "cheap", "asked for", "a folder of release 0.1"],
)
def test_everything_is_tried(monkeypatch, solutions, default_us, chosen):
    result = searched(monkeypatch, solutions, default_us, **chosen)
    assert (result.search, result.tried) == ("exhaustive", solutions + 1)


@pytest.mark.parametrize(
    ("shares_code", "last", "is_shortened"),
    [(True, (2, 16, 2), True), (False, (2, 16, 2), False), (True, (3, 8, 2), False)],
    ids=["nearby tokens", "a library", "another layer"],
)
def test_nearby_token_counts_shorten_the_search_of_one_kernel(
    monkeypatch, shares_code, last, is_shortened
):
    provider = type("Kernel", (Scripted,), {"shares_code_between_sizes": shares_code})
    script = {"solutions": rivals_of(1000, 9000, 1) | {"default": 10_000}, "computes": False}
    problems = [Problem.create(*size) for size in [*((2, n, 2) for n in range(60, 66)), last]]
    settings = Settings(validate="off", load="burst")
    run = Simulation(monkeypatch, workload_of(*problems), settings, provider=provider, **script)
    result = run.run(1).outcomes[problems[-1].id]
    assert (result.tried < 100) == is_shortened and result.speedup > 1.09
