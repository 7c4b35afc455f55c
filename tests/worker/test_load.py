"""Winners under sustained load, on a simulated device whose clock follows its recent power."""

from types import SimpleNamespace

import pytest
from scipy.stats import t as student_t

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.messages import CheckSiblings
from sweep.providers.names import parse_name
from sweep.race.durations import LEAST_BLOCK_ROUNDS, MOST_BLOCK_ROUNDS
from sweep.race.finalists import choose_finalists
from sweep.race.statistics import CONFIDENCE, T_QUANTILES
from sweep.worker.context import Probed
from sweep.worker.siblings import check_siblings
from sweep.worker.throttling import recall
from tests.support.engine import LEAN, SMALL, scripted_context, sweep_inline, workload_of
from tests.support.throttling import CAP_W, FULL_CLOCK_MHZ, Throttling

# Alone, the default settles at 1200 us, `hot` at 1350 and `cool` at 1070.
HOT = {"solutions": {"default": 1000, "hot": 900}, "powers": {"default": 1.2, "hot": 1.5}}
HOT_AND_COOL = {
    "solutions": HOT["solutions"] | {"cool": 1070},
    "powers": HOT["powers"] | {"cool": 0.9},
}


def swept(load, script, **more):
    settings = Settings(load=load, validate="off")
    return sweep_inline(scripted_context(settings, Throttling, computes=False, **script | more))


def sibling_trials(provider, rival_us, noise):
    script = {"solutions": {"default": 1000, "rival": rival_us}, "powers": {"default": 0.9}}
    script |= {"computes": False, "noise": noise}
    named = type("Named", (Throttling,), {"name": provider})
    (entry,) = workload_of().entries.values()
    task = CheckSiblings(entry, keys=(f"{provider}:rival",), throttles=True)
    return check_siblings(scripted_context(Settings(validate="off"), named, **script), task).checked


def test_bursts_choose_the_solution_that_draws_most():
    result = swept("burst", HOT_AND_COOL).result
    assert (result.winner, result.load) == ("throttling:hot", "burst")


@pytest.mark.parametrize("load", ["steady", "auto"])
@pytest.mark.parametrize("has_sensor", [True, False])
def test_the_fastest_alone_wins_with_its_settled_time(load, has_sensor):
    result = swept(load, HOT_AND_COOL, has_sensor=has_sensor, noise=0.01).result
    assert (result.winner, result.load, result.verified) == ("throttling:cool", "steady", True)
    assert (result.time_us, result.default_time_us) == pytest.approx((1070, 1200), rel=0.01)
    assert 1 < result.speedup_low < result.speedup < result.speedup_high


@pytest.mark.parametrize("load", ["steady", "auto"])
def test_the_default_stays_where_the_burst_winner_loses(load):
    result = swept(load, HOT).result
    assert (result.winner, result.speedup, result.load) == ("throttling:default", 1, "steady")
    assert result.time_us == pytest.approx(1200, rel=0.01)


@pytest.mark.parametrize(
    ("calls", "settings", "winner"),
    [
        (10, {}, "cool"),
        (1000, {}, "default"),
        (1000, {"load": "steady"}, "cool"),
        (1000, {"search": "exhaustive"}, "cool"),
    ],
)
def test_a_light_problem_has_its_burst_winner_verified_but_no_second_final(calls, settings, winner):
    workload, light = workload_of(), Problem.create(12, 11, 24)
    workload.add(light, LEAN)
    workload.add(SMALL, LEAN, calls)
    settings = Settings(validate="off", **settings)
    context = scripted_context(settings, Throttling, computes=False, **HOT_AND_COOL)
    outcomes = sweep_inline(context, workload).outcomes
    assert outcomes[SMALL.id].winner == "throttling:cool"
    result = outcomes[light.id]
    assert (result.winner, result.load, result.verified) == (f"throttling:{winner}", "steady", True)


def test_auto_runs_no_blocks_below_the_cap():
    result = swept("auto", HOT, powers={"default": 0.7, "hot": 0.9})
    assert (result.result.winner, result.result.load) == ("throttling:hot", "burst")
    assert not {"steady", "verify_steady"} & {trial.stage for trial in result.trials}


def test_auto_notices_when_only_the_burst_winner_throttles():
    result = swept("auto", HOT, powers={"default": 0.9, "hot": 1.3}).result
    assert (result.winner, result.load) == ("throttling:default", "steady")


@pytest.mark.parametrize(
    ("rival_us", "noise", "rounds"),
    [
        (500, 0.3, LEAST_BLOCK_ROUNDS),
        (2000, 0.3, LEAST_BLOCK_ROUNDS),
        (1000, 0.001, LEAST_BLOCK_ROUNDS),
        (1000, 0.3, MOST_BLOCK_ROUNDS),
    ],
    ids=["a gain", "a loss", "a close tie", "unclear"],
)
def test_a_siblings_winner_gets_more_blocks_only_while_it_is_unclear(rival_us, noise, rounds):
    checked = sibling_trials("hipblaslt", rival_us, noise)
    assert [len(each.samples_us) for each in checked] == [rounds] * 2


@pytest.mark.parametrize(
    ("provider", "rival_us", "stage"),
    [
        ("vllm", 500, "sibling"),
        ("vllm", 1100, "sibling"),
        ("vllm", 900, "sibling_steady"),
        ("hipblaslt", 500, "sibling_steady"),
    ],
)
def test_a_servers_config_gets_no_blocks_if_it_is_far_from_the_default(provider, rival_us, stage):
    assert [each.stage for each in sibling_trials(provider, rival_us, 0.01)] == [stage] * 2


def test_clock_and_power_come_with_the_times():
    result = swept("steady", HOT_AND_COOL).result
    found = result.clock_mhz, result.power_w, result.default_clock_mhz, result.default_power_w
    expected = FULL_CLOCK_MHZ, 0.9 * CAP_W, FULL_CLOCK_MHZ / 1.2, CAP_W
    assert found == pytest.approx(expected, rel=0.01)


def test_of_equals_the_one_that_draws_less_wins():
    solutions = {"default": 1000, "a": 800, "b": 800}
    script = {"solutions": solutions, "powers": {"default": 0.9, "a": 0.95, "b": 0.7}}
    result = swept("steady", script).result
    assert (result.winner, result.tied_with) == ("throttling:b", ("throttling:a",))


def test_a_different_tile_far_down_in_bursts_reaches_the_final_and_wins():
    twins = {f"MT128x128x64_GSU{number}": 900 + number for number in range(1, 60)}
    large = "MT256x256x64_GSU1"
    solutions = twins | {"default": 1000, large: 1070}
    powers = dict.fromkeys(twins, 1.5) | {"default": 1.2, large: 0.9}
    result = swept("auto", {"solutions": solutions, "powers": powers}).result
    assert result.winner == f"throttling:{large}"


def test_finalists_leave_out_what_cannot_catch_the_throttled_default():
    times = {"p:default": 100, "p:ahead": 90, "p:near": 115, "p:far": 130}
    assert choose_finalists(times, "p:default", 1.2, 7, parse_name) == ("p:ahead", "p:near")


def test_finalists_leave_out_what_cannot_catch_the_leader():
    times = {"p:default": 200, "p:leader": 100, "p:near": 115, "p:far": 130}
    assert choose_finalists(times, "p:default", 1.05, 7, parse_name) == ("p:leader", "p:near")


@pytest.mark.parametrize(("repeats_tiles", "count"), [(True, 7), (False, 5)])
def test_only_a_thorough_final_is_filled_up_with_one_tile(repeats_tiles, count):
    times = {f"MT128x128x64_GSU{number}": 100 + number for number in range(1, 10)}
    assert len(choose_finalists(times, None, 1.2, 7, parse_name, repeats_tiles)) == count


@pytest.mark.parametrize(("rival_us", "rounds"), [(970, 3), (700, 2)])
def test_a_clear_lead_spares_the_finals_last_round(rival_us, rounds):
    script = {"solutions": {"default": 1000, "rival": rival_us}, "powers": {"default": 0.9}}
    (final,) = (each for each in swept("steady", script).of("rival") if each.stage == "steady")
    assert len(final.samples_us) == rounds


def test_the_reported_times_are_those_of_the_verification_and_not_of_the_final():
    result = swept("steady", HOT_AND_COOL, noise=0.01)
    final, verification = result.of("cool")[-2:]
    assert (final.stage, verification.stage) == ("steady", "verify_steady")
    assert result.result.time_us == verification.time_us != final.time_us


def test_the_table_of_quantiles_is_students():
    expected = student_t.ppf((1 + CONFIDENCE) / 2, range(1, len(T_QUANTILES) + 1))
    assert list(T_QUANTILES) == pytest.approx(expected, abs=5e-4)
    assert len(T_QUANTILES) >= MOST_BLOCK_ROUNDS - 1


@pytest.mark.parametrize(
    ("flops", "elements", "expected"),
    [(500, 1, 1.2), (100, 5, 1), (100, 9, None), (300, 1, None), (1, 5.6, 1)],
)
def test_earlier_probes_speak_only_for_problems_that_they_bound(flops, elements, expected):
    probed = [Probed("f16", 400, 1, 1.2), Probed("f16", 100, 5, 1), Probed("f32", 999, 99, 1)]
    problem = SimpleNamespace(a_type="f16", flops=flops, elements=elements)
    runner = SimpleNamespace(problem=problem, context=SimpleNamespace(probed=probed))
    assert recall(runner, ProblemResult(time_us=1)) == expected
