import pytest

from sweep.core.options import Settings
from sweep.race import statistics
from sweep.race.statistics import median_interval
from tests.support.engine import scripted_context, sweep_inline
from tests.support.scripted import DEFAULT_US, rivals_of


def noisy_result(seed, solutions, **chosen):
    settings = Settings(seed=seed, validate="off", **chosen)
    context = scripted_context(settings, solutions=solutions, noise=0.05, seed=seed, computes=False)
    return sweep_inline(context).result


def test_500_equal_solutions_yield_no_gain():
    equals = rivals_of(500, DEFAULT_US, step_us=0)
    assert not any(noisy_result(seed, equals).speedup > 1 for seed in range(10))


@pytest.mark.parametrize(("confidence", "is_rare"), [(statistics.CONFIDENCE, True), (0.8, False)])
def test_the_final_alone_rarely_claims_a_false_gain(monkeypatch, confidence, is_rare):
    """At 99%, 300 finals should make 1.5 false claims. The second case shows that this can fail."""
    monkeypatch.setattr(statistics, "CONFIDENCE", confidence)
    equals = rivals_of(20, DEFAULT_US, step_us=0)
    results = (noisy_result(seed, equals, load="burst", verifies=False) for seed in range(300))
    assert (sum(result.speedup > 1 for result in results) <= 4) == is_rare


def test_a_real_gain_is_found_and_its_interval_holds_it():
    solutions = rivals_of(100, DEFAULT_US, step_us=0) | {"better": DEFAULT_US / 1.2}
    results = [noisy_result(seed, solutions) for seed in range(20)]
    assert {result.winner for result in results} == {"scripted:better"}
    assert sum(1 < each.speedup_low <= 1.2 <= each.speedup_high for each in results) >= 19


@pytest.mark.parametrize("rival_us", [DEFAULT_US, 0.998 * DEFAULT_US])
def test_a_tie_keeps_the_default(rival_us):
    result = sweep_inline(scripted_context(solutions={"a": rival_us})).result
    assert (result.winner, result.speedup) == ("scripted:default", 1)


def test_the_best_of_32_wins_though_one_launch_in_100_stalls():
    solutions = rivals_of(31, 0.8 * DEFAULT_US, step_us=2)

    def winner(seed):
        script = {"solutions": solutions, "stalls": 0.01, "noise": 0.01, "computes": False}
        context = scripted_context(Settings(seed=seed, validate="off"), seed=seed, **script)
        return sweep_inline(context).result.winner

    assert sum(winner(seed) == "scripted:rival_0" for seed in range(200)) >= 190


def test_near_ties_break_by_workspace_and_then_by_name_and_are_reported():
    solutions = {"c": 50, "b": 50.05, "a": 50.1, "slower": 53}
    context = scripted_context(solutions=solutions, workspace_bytes={"a": 4096})
    result = sweep_inline(context).result
    assert (result.winner, result.tied_with) == ("scripted:b", ("scripted:a", "scripted:c"))


def test_a_default_that_stays_names_its_equals():
    result = sweep_inline(scripted_context(solutions={"twin": DEFAULT_US, "slow": 150})).result
    assert (result.winner, result.tied_with) == ("scripted:default", ("scripted:twin",))


@pytest.mark.parametrize(("size", "interval"), [(12, (2, 11)), (21, (5, 17))])
def test_the_interval_is_the_sign_tests(size, interval):
    assert median_interval(range(size, 0, -1)) == interval
