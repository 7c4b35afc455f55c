"""Each library's best meets that library's own default, whoever wins."""

import json
import time
from dataclasses import asdict

import pyarrow as pa
import pytest

from sweep.core.options import Settings
from sweep.core.tables import WINNERS, library_rows
from sweep.core.trials import ProblemResult
from sweep.core.workload import Entry
from tests.support.engine import LEAN, SMALL, sweep_inline
from tests.support.rivals import clock_us, rival_context
from tests.support.scripted import rivals_of

SLOW = {"default": 600, "tuned": 400, "returns_nan": 300}


def race(times_us, **settings):
    return sweep_inline(rival_context(Settings(**settings), **times_us))


def gains(result):
    rows = pa.Table.from_pylist(library_rows(Entry(SMALL, LEAN), "cpu", result), WINNERS)
    assert all(rows["validated"].to_pylist())
    return {
        row["provider"]: (row["solution"], row["default_provider"], row["speedup_low"])
        for row in rows.to_pylist()
    }


def finalists(swept):
    return [trial.key for trial in swept.trials if trial.stage == "final"]


@pytest.mark.parametrize("protocol", ["race", "fixed"])
def test_a_library_far_behind_still_gets_a_checked_gain_over_its_own_default(protocol):
    swept = race({"rocblas": rivals_of(30, 50, 1), "hipblaslt": SLOW}, protocol=protocol)
    assert (swept.result.winner, swept.result.speedup) == ("rocblas:rival_0", 2)
    assert gains(swept.result) == {
        "rocblas": ("rival_0", "rocblas", 2),
        "hipblaslt": ("tuned", "hipblaslt", 1.5),
    }
    assert len(finalists(swept)) == 4


def test_a_kernel_that_wins_leaves_the_library_its_own_best():
    swept = race({"hipblaslt": {"tuned": 80}, "kernel": rivals_of(30, 20, 0.1)})
    assert (swept.result.winner, swept.result.speedup) == ("kernel:rival_0", 5)
    assert gains(swept.result)["hipblaslt"] == ("tuned", "hipblaslt", 1.25)
    assert sorted(finalists(swept)) == ["hipblaslt:default", "hipblaslt:tuned", "kernel:rival_0"]


def test_the_best_kernel_reaches_the_final_however_slow():
    kernels = rivals_of(30, 900, 1) | {"default": 2000}
    swept = race({"hipblaslt": rivals_of(300, 50, 0.01), "kernel": kernels})
    assert swept.result.winner == "hipblaslt:rival_0"
    assert gains(swept.result)["kernel"] == ("rival_0", None, None)
    assert swept.result.libraries[-1].validated


def test_beating_another_librarys_default_is_no_gain_of_ones_own():
    result = race({"rocblas": {}, "hipblaslt": {"default": 50, "other": 70}}).result
    assert (result.winner, result.speedup) == ("hipblaslt:default", 2)
    assert gains(result)["hipblaslt"] == ("default", "hipblaslt", 1)


def test_a_library_without_its_default_has_a_best_but_no_gain():
    result = race({"rocblas": {}, "hipblaslt": SLOW}, deny=("hipblaslt:default",)).result
    assert gains(result)["hipblaslt"] == ("tuned", "hipblaslt", None)
    assert "the default is denied" in result.libraries[1].reason and not result.reason


def test_a_lone_library_has_two_finalists_and_one_row():
    swept = race({"hipblaslt": rivals_of(30, 50, 1)})
    assert len(finalists(swept)) == 2
    assert gains(swept.result) == {"hipblaslt": ("rival_0", "hipblaslt", 2)}


def test_a_short_search_tries_every_default_within_its_limit():
    many = rivals_of(200, 50, 0.1)
    result = race({"rocblas": many, "hipblaslt": many}, search="random", max_trials=4).result
    assert result.tried == 4 and all(each.speedup > 1 for each in result.libraries)


@pytest.mark.parametrize("budget_s", [3, 8])
def test_a_budget_pays_for_the_slower_librarys_finalists(monkeypatch, budget_s):
    fast = rivals_of(300, 4000, 10) | {"default": 5000}
    slow = rivals_of(300, 25_000, 10) | {"default": 30_000}
    settings = Settings(search="random", budget_s=budget_s)
    context = rival_context(settings, rocblas=fast, hipblaslt=slow)
    readings = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: clock_us(context) / 1e6 + next(readings) / 1e9)
    result = sweep_inline(context, clock_s=time.monotonic).result
    assert [each.speedup > 1 for each in result.libraries] == [True, True]
    assert clock_us(context) / 1e6 <= budget_s


def test_results_read_back_from_this_release_and_an_earlier_one():
    result = race({"rocblas": {}, "hipblaslt": SLOW}).result
    assert ProblemResult.from_dict(json.loads(json.dumps(asdict(result)))) == result
    earlier = {"winner": "p:a", "time_us": 2.0, "convicted": ["p:b"]}
    assert ProblemResult.from_dict(earlier) == ProblemResult(
        "p:a", time_us=2.0, quarantined=("p:b",)
    )
