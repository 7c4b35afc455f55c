import re
import signal
from dataclasses import replace

import pyarrow as pa
import pytest

from sweep.analysis.failures import Failures
from sweep.analysis.timeline import Timeline
from sweep.app.lifecycle import write_results
from sweep.app.replay import replay
from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.core.tables import trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.report.console import make_console
from sweep.report.progress import Progress
from tests.report.runs import CPU, MI300X, read_report, recording, screened, won, workload_with
from tests.support.command import rows, sweep

A, B, C, D = (Problem.create(64, 64, k, "f16") for k in (64, 128, 256, 512))


def reported(path, calls, jobs):
    with recording(path, workload := workload_with(calls)) as (folder, store):
        for job in jobs:
            store(*job)
        write_results(folder, workload, Progress(make_console()))
    return read_report(path / "report.html")


def test_the_gain_is_weighted_by_calls_and_counts_what_was_left_out(tmp_path):
    left_out = ProblemResult(
        default="p:d", default_time_us=200.0, left_out=True, reason="not tuned"
    )
    outcomes = {
        A: won(60, 30, noise=0.25),
        B: won(200, 200),
        C: left_out,
        D: ProblemResult(reason="no"),
    }
    jobs = [(problem, [], outcome) for problem, outcome in outcomes.items()]
    words, data = reported(tmp_path, {A: 10, B: 1, C: 1, D: 1000}, jobs)
    # A's 600 us become 300, or 400 and 240 at the ends of its interval. 400 us stay.
    assert "700.00 µs instead of 1.00 ms" in words and "1.429" in words
    assert "1.250\N{EN DASH}1.562" in words and "1 of 2 problems beat" in words
    assert "80.0% of the time was tuned" in words and "1 problem without a winner" in words
    assert [row["outcome"] for row in data["models"][0]["remarks"]] == ["left out", "no winner"]


def test_device_models_never_mix(tmp_path):
    stand_in = replace(MI300X, name="Stand-in MI300X")
    jobs = [
        (A, screened(8, 2), won(8, 2)),
        (A, screened(9, 3)[:10], won(9, 3), stand_in),
        (A, screened(10, 5)[:5], won(10, 5), CPU),
    ]
    words, data = reported(tmp_path, {A: 1}, jobs)
    headlines = re.findall(r"(\d)\.000. as fast as the defaults (\(\S+\))?", words)
    assert headlines == [("4", ""), ("3", "(stand-in)"), ("2", "(cpu)")]
    found = [(sum(row["bins"]), "roof" in row) for model in data["models"] for row in model["won"]]
    assert found == [(24, True), (10, False), (5, False)]


def test_the_spread_is_on_the_baselines_scale_and_names_what_mattered(tmp_path):
    dense = Trial("dense:tile=1x1", "screen", samples_us=(1.0,), baseline_us=16.0)
    # Screening ran at half the final's clock.
    job = A, [*screened(16, 4), dense], won(8, 2, dense="dense:tile=1x1")
    _, data = reported(tmp_path, {A: 1}, [job])
    (row,), bins = data["models"][0]["won"], data["bins"]
    edges = (2 ** (bins["lowest_octave"] + at / bins["per_octave"]) for at in range(1000))
    assert {edge: n for edge, n in zip(edges, row["bins"], strict=False) if n} == {1: 8, 2: 8, 4: 8}
    assert row["parameters"] == [
        {"parameter": "tile rows", "winner": 64, "share": 1, "best": 64, "worst": 256, "ratio": 4}
    ]


def _table(problem, trials):
    return pa.table(trial_batch(problem, "model", "w", trials))


def test_failures_are_grouped_by_cause_and_none_is_lost():
    failures = Failures()
    for problem, off in (A, "3"), (B, "1.5e+08"):
        failures.add(_table(problem, [Trial("p:a", "heat", "wrong", f"f16 is off by {off}")]))
    failures.add(_table(A, [Trial("p:a", "heat", "crashed", "x" * n) for n in range(2000)]))
    first, *others = failures.rows()
    assert (first["reason"], first["trials"], first["problems"]) == ("f16 is off by 3", 2, 2)
    assert len(others) < 500 and sum(row["trials"] for row in others) == 2000


def test_a_long_timeline_stays_small_and_keeps_its_pauses():
    timeline, trials, day_ms = Timeline(), 50_000, 86_400_000
    for start_ms in 0, day_ms:
        at = pa.array(range(start_ms, start_ms + 10 * trials, 10), pa.timestamp("ms", "UTC"))
        columns = {"worker": ["a", "b"] * (trials // 2), "problem_id": [*map(str, range(trials))]}
        timeline.add(pa.table(columns | {"reported_at": at, "status": ["ok"] * trials}))
    spans = timeline.spans()
    assert 500 < len(spans) < 5000 and sum(span["trials"] for span in spans) == 2 * trials
    assert max(span["last_ms"] - span["first_ms"] for span in spans) < 5000


def test_a_report_that_fails_loses_nothing_and_leaves_no_older_one(tmp_path, monkeypatch, capsys):
    with recording(tmp_path, workload := workload_with({A: 1, B: 1})) as (folder, store):
        store(A, screened(8, 2), won(8, 2))
        write_results(folder, workload, Progress(make_console()))
        store(B, screened(8, 2), won(8, 2))
        monkeypatch.setattr("sweep.app.lifecycle.render_report", lambda source: 1 / 0)
        write_results(folder, workload, Progress(make_console()))
    assert len(rows(tmp_path, "winners")) == 2 and not (tmp_path / "report.html").exists()
    assert "report.html was not written (ZeroDivisionError" in capsys.readouterr().err


def test_the_command_reports_on_a_run_that_is_being_written(tmp_path):
    inputs = ["s3://key:secret@bucket/in.log?token=secret", "/home/secret/\udcff.log"]
    with recording(tmp_path / "run", workload_with({A: 1, B: 1}), inputs) as (_, store):
        store(A, screened(8, 2), won(8, 2))
        store(B, screened(8, 2), None)
        sweep("report", f"file://{tmp_path}/run")
    words, _ = read_report(tmp_path / "run/report.html")
    assert "no result yet on 1 problem" in words and "48 trials" in words
    assert "in.log" in words and "secret" not in words
    assert "choose another -o" in sweep("report", tmp_path / "run", "-o", tmp_path, status=2).stderr


def test_an_interrupted_replay_has_a_report(tmp_path, monkeypatch):
    def interrupted(*arguments, play=replay.play):
        for update in play(*arguments):
            if update.effects.outcome:
                signal.raise_signal(signal.SIGINT)
            yield update

    (table := tmp_path / "times.csv").write_text(
        "m,n,k,batch,solution,time_us\n1,1,1,1,a,2\n1,1,1,1,b,3\n2,2,2,1,a,4\n"
    )
    monkeypatch.setattr(replay, "play", interrupted)
    with pytest.raises(KeyboardInterrupt):
        replay.replay(str(table), RunOptions(output=str(tmp_path / "run")))
    words, _ = read_report(tmp_path / "run/report.html")
    assert "replayed from a recording" in words and "no result yet on 1 problem" in words
