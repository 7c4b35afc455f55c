"""A solution is listed, compiled, prepared and launched, and only its launches are timed."""

import os

import pytest

from sweep import Grid, Problem, Solution, Unsupported
from sweep.core.options import Settings
from tests.support.engine import SMALL, scripted_context, sweep_inline, workload_of
from tests.support.scripted import Scripted, rivals_of


class SlowToPrepare(Scripted):
    def prepare(self, problem, solution):
        self.allowances_s.append(self.watchdog.read().allowance_s)
        self.clock_us += 50_000 if solution.name == "fast" else 0
        return super().prepare(problem, solution)


def sweep_slow_to_prepare():
    context = scripted_context(provider=SlowToPrepare, solutions=rivals_of(20) | {"fast": 25})
    (provider,) = context.providers
    provider.watchdog, provider.allowances_s = context.watchdog, []
    return provider, sweep_inline(context, workload_of(SMALL, Problem.create(5, 6, 7)))


def test_preparing_is_never_timed_even_where_the_code_is_loaded():
    _, swept = sweep_slow_to_prepare()
    assert [result.winner for result in swept.outcomes.values()] == ["scripted:fast"] * 2
    assert {sample for trial in swept.of("fast") for sample in trial.samples_us} == {25}


def test_preparing_has_the_deadline_of_a_set_up():
    provider, _ = sweep_slow_to_prepare()
    assert min(provider.allowances_s) >= 30 * Settings.launch_timeout_s


class Compiled(Scripted):
    """Its compiled code spells out its time, and the process that compiled it."""

    compiles_ahead = True

    def solutions(self, problem, workspace_bytes):
        return Grid({"us": self.script["times_us"]})

    def default(self, problem, workspace_bytes):
        return Solution("us=100", params={"us": 100})

    @classmethod
    def compile(cls, problem, solution, arch):
        match solution.params["us"]:
            case 1:
                raise Unsupported("too good to be true")
            case 2:
                os.abort()
            case 3:
                return "text"
        return f"{solution.params['us']} {os.getpid()}".encode()

    def time_us(self, problem, solution):
        time_us, compiler = map(int, solution.code.split())
        assert compiler != os.getpid()
        return time_us


def test_what_compile_returns_reaches_prepare_and_its_failures_cost_one_solution():
    swept = sweep_inline(scripted_context(provider=Compiled, times_us=[1, 2, 3, 50, 100]))
    assert (swept.result.winner, swept.result.speedup) == ("scripted:us=50", 2)
    failed = {trial.key[-1]: trial for trial in swept.trials if trial.status != "ok"}
    assert {trial.status for trial in failed.values()} == {"compile_failed"}
    for us, reason in [("1", "too good"), ("2", "it crashed"), ("3", "return the code as bytes")]:
        assert reason in failed[us].reason


@pytest.mark.parametrize("shares", [False, True])
def test_code_is_shared_between_sizes_only_where_that_is_declared(shares):
    kind = type("Sharing", (Compiled,), {"shares_code_between_sizes": shares})
    (provider,) = scripted_context(provider=kind).providers
    small, large, half = (
        provider.compile_request(problem, Solution("x"))
        for problem in (SMALL, Problem.create(9, 9, 9), Problem.create(9, 9, 9, "f16"))
    )
    assert (small == large) == shares and large != half


def test_a_released_provider_may_have_a_compile_of_its_own():
    class Older(Scripted):
        def compile(self):
            raise AssertionError("it is not the hook")

    assert sweep_inline(scripted_context(provider=Older, solutions={"a": 50})).result.speedup == 2
