import pytest

from benchmarks import compare_noise
from sweep.analysis.compare.noise import THRESHOLD, Time, problem_change, workload_change
from tests.support.command import shared


@pytest.mark.parametrize(
    ("a", "b", "problems", "finding"),
    [
        (Time(100), Time(106), 1, "same"),
        (Time(100), Time(108), 1, "regression"),
        (Time(108), Time(100), 1, "gain"),
        (Time(100), Time(120), 100, "maybe slower"),
        (Time(120), Time(100), 100, "maybe faster"),
        (Time(100), Time(122), 100, "regression"),
        (Time(5), Time(6), 1, "same"),
        (Time(5), Time(7), 1, "regression"),
        (Time(100, above_us=30), Time(150, below_us=30), 1, "same"),
        (Time(100, below_us=30), Time(150, above_us=30), 1, "regression"),
    ],
)
def test_a_problem(a, b, problems, finding):
    assert problem_change(a, b, THRESHOLD, problems).finding == finding


def test_the_workload_is_surer_the_more_problems_share_its_time():
    def finding(b_us, calls):
        return workload_change([(n, Time(100), Time(b_us)) for n in calls], THRESHOLD).finding

    assert finding(103, [1] * 50) == "regression"
    assert finding(103, [1000] + [1] * 49) == "same"
    assert finding(101.5, [1] * 5000) == "same"  # drift that all of them share


@pytest.mark.parametrize("read", [compare_noise.repeats, compare_noise.moe_repeats])
def test_real_repeats_raise_no_alarm_unless_slowed(read):
    pairs = read(shared("measured"))
    assert any(compare_noise.fails(pair, THRESHOLD, widen=False) for pair in pairs)
    for pair in pairs:
        assert not compare_noise.fails(pair, THRESHOLD)
        assert compare_noise.fails(compare_noise.slowed(pair, 1.05, len(pair)), THRESHOLD)
