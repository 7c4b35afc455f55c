"""Searches of problems on which several providers race."""

from collections import Counter
from itertools import product

import pytest

from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import split_key
from tests.support.engine import SMALL, sweep_inline, workload_of
from tests.support.rivals import rival_context


def bowl(best_us, best_digit, side=8):
    """Times by name. The nearer each digit is to the best one, the faster."""
    return {"default": 2 * best_us} | {
        f"a={a},b={b},c={c}": best_us * (1 + sum((x - best_digit) ** 2 for x in (a, b, c)) / 20)
        for a, b, c in product(range(side), repeat=3)
    }


def sweep(problems=(), times_us=None, **settings):
    times_us = times_us or {"hipblaslt": bowl(40, 2), "cublaslt": bowl(10, 5)}
    context = rival_context(Settings(validate="off", load="burst", **settings), **times_us)
    return sweep_inline(context, workload_of(*problems))


def tried(run):
    return Counter(split_key(key)[0] for key in {trial.key for trial in run.trials})


@pytest.mark.parametrize(
    "settings", [{}, {"search": "model", "max_trials": 120}, {"search": "genetic"}], ids=str
)
def test_a_slower_librarys_best_is_found_too(monkeypatch, settings):
    monkeypatch.setattr("sweep.search.stopping._CHEAP_REST_S", 0)  # or all would be tried
    problems = [Problem.create(8, n, 8) for n in (8, 9, 10)]
    run = sweep(problems, **settings)
    for problem in problems:
        slower, faster = run.outcomes[problem.id].libraries
        assert slower.time_us <= 1.06 * 40 and faster.time_us <= 1.06 * 10
        assert slower.tried >= 60 <= faster.tried


@pytest.mark.parametrize("search", ["exhaustive", "random", "genetic", "model"])
@pytest.mark.parametrize(("trials", "shares"), [(1, (1, 0)), (2, (1, 1)), (41, (21, 20))])
def test_providers_share_max_trials_equally(search, trials, shares):
    counts = tried(sweep(search=search, max_trials=trials))
    assert (counts["hipblaslt"], counts["cublaslt"]) == shares


def test_a_small_provider_leaves_the_rest_of_its_share_to_the_others():
    times_us = {"hipblaslt": bowl(40, 1, side=2), "cublaslt": bowl(10, 5)}
    run = sweep(times_us=times_us, search="model", max_trials=50)
    assert tried(run) == {"hipblaslt": 9, "cublaslt": 41}
    assert run.outcomes[SMALL.id].search == "model"


@pytest.mark.parametrize("max_trials", [None, 380])
def test_every_sparse_solution_comes_before_the_dense_ones(max_trials):
    times_us = {"cusparselt": bowl(10, 1, side=7), "cublaslt": bowl(15, 5)}
    run = sweep([Problem.create(16, 16, 32, "f16", sparse="a")], times_us, max_trials=max_trials)
    order = list(dict.fromkeys(split_key(t.key) for t in run.trials if t.stage == "screen"))
    assert Counter(provider for provider, _ in order[:345]) == {"cusparselt": 344, "cublaslt": 1}
    assert len(order) == max_trials if max_trials else len(order) >= 344 + 100
