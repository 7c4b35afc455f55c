import re

import pytest

import sweep
from sweep.core.problem import Problem
from tests.support.command import ROOT
from tests.support.replayed import recording, replayed

SMALL, LARGE = Problem.create(64, 64, 64), Problem.create(128, 64, 64)
TIMES = {
    SMALL: {"stock": [60.0], "quick": [40.0], "broken": "no such tile"},
    LARGE: {"stock": [90.0], "broken": "no such tile"},
}


@pytest.fixture
def out(tmp_path):
    return replayed(tmp_path / "out", recording(TIMES))


def test_a_run_opens_as_tables(out):
    run = sweep.open_run(out)
    assert isinstance(run, sweep.Run) and run.complete and run.location == str(out)
    assert run.winners["solution"].to_pylist() == ["quick", "stock"]
    assert run.libraries["speedup"].to_pylist() == [1.5, 1]
    assert set(run.results["status"].to_pylist()) == {"ok", "unsupported"}


def test_a_run_is_incomplete_without_a_winner_or_before_its_end(out, tmp_path):
    failed = replayed(tmp_path / "failed", recording(TIMES | {LARGE: {"stock": "too large"}}))
    assert not sweep.open_run(failed).complete
    for path in [*out.glob("*.parquet"), *out.glob("trials/*")]:
        path.unlink()
    begun = sweep.open_run(out)
    assert not begun.complete and begun.winners.num_rows == begun.results.num_rows == 0


def test_what_is_no_run_is_refused(tmp_path):
    with pytest.raises(sweep.SweepError, match="holds no run"):
        sweep.open_run(tmp_path)


def run_example(heading):
    page = (ROOT / "docs/results.md").read_text()
    code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]
    exec(code, names := {})
    return names


def test_the_documented_queries_run(out, monkeypatch):
    monkeypatch.chdir(out.parent)
    assert run_example("DuckDB")["closest"].fetchall() == [
        ("gpu", 64, 64, 64, "quick", 1.5),
        ("gpu", 64, 64, 64, "stock", 1.0),
        ("gpu", 128, 64, 64, "stock", 1.0),
    ]
    (failure,) = run_example("Arrow")["failures"].to_pylist()
    assert failure["reason"] == "no such tile" and failure["solution_count"] == 2


def test_the_page_names_every_column(out):
    page, run = (ROOT / "docs/results.md").read_text(), sweep.open_run(out)
    for name in run.winners.column_names + run.results.column_names:
        assert re.search(rf"`{name}`", page), name
