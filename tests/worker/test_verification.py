"""The pass that times every winner again, on samples that had no part in choosing it."""

import pytest

from sweep.core.options import Settings
from tests.support.engine import scripted_context, sweep_inline
from tests.support.scripted import BEHAVIOURS, Scripted


class Changing(Scripted):
    """Once the race is over, `rival` takes `later_us`, or does what `later` names."""

    raced = False

    def release(self, problem):
        self.raced = True

    def time_us(self, problem, solution):
        if self.raced and solution.name == "rival":
            return self.script.get("later_us", self.times_us["rival"])
        return super().time_us(problem, solution)

    def prepare(self, problem, solution):
        launch = super().prepare(problem, solution)
        if self.raced and solution.name == "rival" and "later" in self.script:
            return lambda operands: BEHAVIOURS[self.script["later"]](launch, operands)
        return launch


def swept(load="burst", **script):
    solutions = {"default": 5000, "rival": 2500}
    context = scripted_context(Settings(load=load), Changing, solutions=solutions, **script)
    return sweep_inline(context)


@pytest.mark.parametrize("load", ["burst", "steady"])
def test_the_reported_gain_is_that_of_the_pass(load):
    result = swept(load, later_us=4000).result
    assert (result.winner, result.verified, result.pending) == ("scripted:rival", True, "")
    assert (result.speedup, result.time_us) == pytest.approx((1.25, 4000))


@pytest.mark.parametrize(("later_us", "tied_with"), [(5500, ()), (5000, ("scripted:rival",))])
def test_a_winner_that_does_not_hold_is_withdrawn(later_us, tied_with):
    result = swept(later_us=later_us).result
    assert (result.winner, result.speedup) == ("scripted:default", 1)
    assert (result.withdrawn, result.tied_with) == ("scripted:rival", tied_with)
    assert f"rival is withdrawn: timed again, it showed {5000 / later_us:.3f}x" in result.reason


@pytest.mark.parametrize(
    ("load", "later", "status"),
    [
        ("burst", "refuses", "unsupported"),
        ("burst", "raises", "crashed"),
        ("steady", "raises", "crashed"),
        ("steady", "returns_nan", "wrong"),
    ],
)
def test_a_winner_that_fails_later_gives_way_to_the_default(load, later, status):
    result = swept(load, later=later)
    assert (result.result.winner, result.result.speedup) == ("scripted:default", 1)
    assert result.of("rival")[-1].status == status and not result.result.pending


def test_a_default_that_stays_is_not_timed_again():
    result = sweep_inline(scripted_context(solutions={"slow": 200}))
    assert result.result.verified and "verify" not in {trial.stage for trial in result.trials}
