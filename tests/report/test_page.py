import re
import signal
from dataclasses import replace

import pyarrow as pa
import pytest

from sweep.analysis.failures import Failures
from sweep.analysis.reasons import plain_reason, plain_reasons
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
    found = [
        (sum(row["spread"]["counts"]["p"]), "roof" in row)
        for model in data["models"]
        for row in model["won"]
    ]
    assert found == [(24, True), (10, False), (5, False)]


def test_the_spread_is_on_the_baselines_scale_and_names_what_mattered(tmp_path):
    dense = Trial("dense:tile=1x1", "screen", samples_us=(1.0,), baseline_us=16.0)
    # Screening ran at half the final's clock.
    job = A, [*screened(16, 4), dense], won(8, 2, dense="dense:tile=1x1")
    _, data = reported(tmp_path, {A: 1}, [job])
    (row,) = data["models"][0]["won"]
    first, per_octave, counts = row["spread"].values()
    by_edge = {2 ** (at / per_octave): n for at, n in enumerate(counts.pop("p"), first) if n}
    assert by_edge == {1: 8, 2: 8, 4: 8} and not counts
    assert row["parameters"] == [
        {"parameter": "tile rows", "winner": 64, "share": 1, "best": 64, "worst": 256, "ratio": 4}
    ]


def _table(problem, trials):
    return pa.table(trial_batch(problem, "model", "w", trials))


def test_every_failure_is_kept_and_reasons_share_causes():
    failures = Failures()
    for problem, off in (A, "3"), (B, "1.5e+08"):
        failures.add(_table(problem, [Trial("p:a", "heat", "wrong", f"f16 is off by {off}")]))
    crashes = ["x" * n for n in range(2000)] + ["signal 6"]
    failures.add(_table(A, [Trial("p:a", "heat", "crashed", reason) for reason in crashes]))
    columns = failures.columns()
    ids, reasons, causes = (
        [columns[name].values[code] for code in columns[name].codes]
        for name in ("problem_id", "reason", "cause")
    )
    assert ids == [A.id] * 2002 + [B.id]
    assert reasons == ["f16 is off by 3", *crashes, "f16 is off by 1.5e+08"]
    assert causes == ["f16 is off by #", "f16 is off by #", *crashes]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("died: \0\0\0Memory access fault\0", "died: Memory access fault"),
        ("\x1b[1;31merror\x1b[0m:\r\n\tno\x07\x7f\x9bway", "error: no way"),
        ("µs  <b>é</b> [1m", "µs  <b>é</b> [1m"),
    ],
)
def test_a_reason_loses_its_control_characters_and_nothing_else(stored, shown):
    assert [plain_reason(stored)] == plain_reasons(pa.array([stored])).to_pylist() == [shown]


def _reports(times_ms, problems):
    columns = {"reported_at": pa.array(times_ms, pa.timestamp("ms", "UTC")), "problem_id": problems}
    return pa.table(columns | {"worker": ["w"] * len(problems), "status": ["ok"] * len(problems)})


@pytest.mark.parametrize(("begun_ms", "first_ms"), [(0, 8000), (9500, 9500), (99_000, 8000)])
def test_the_first_problem_takes_a_usual_task_but_not_before_the_run(begun_ms, first_ms):
    timeline = Timeline(begun_ms)
    timeline.add(_reports([10_000, 12_000, 12_000], ["a", "b", "c"]))
    found = [(s["problem_id"], s["first_ms"], "estimated" in s) for s in timeline.spans()]
    assert found == [("a", first_ms, True), ("b", 10_000, False), ("c", 12_000, False)]


def test_a_long_timeline_stays_small_and_keeps_its_pauses():
    timeline, trials, day_ms = Timeline(), 50_000, 86_400_000
    for start_ms in 0, day_ms:
        at = pa.array(range(start_ms, start_ms + 10 * trials, 10), pa.timestamp("ms", "UTC"))
        columns = {"worker": ["a", "b"] * (trials // 2), "problem_id": [*map(str, range(trials))]}
        timeline.add(pa.table(columns | {"reported_at": at, "status": ["ok"] * trials}))
    spans = timeline.spans()
    assert 500 < len(spans) < 5000 and sum(span["trials"] for span in spans) == 2 * trials
    assert max(span["last_ms"] - span["first_ms"] for span in spans) < 5000
    assert spans[0]["problem_id"] == "0" and spans[0]["last_ms"] > spans[0]["first_ms"]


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


def test_a_replay_has_a_type_only_if_its_recording_has(tmp_path):
    def labels_of_replay(source, name):
        replay.replay(str(tmp_path / source), RunOptions(output=str(tmp_path / name)))
        return list(read_report(tmp_path / name / "report.html")[1]["labels"].values())

    (tmp_path / "sized.csv").write_text("m,n,k,batch,solution,time_us\n8,4,2,3,a,2\n")
    (tmp_path / "sizeless.csv").write_text("solution,time_us\na,2\n")
    trials = [*screened(8, 2), Trial("p:d", "screen", samples_us=(8.0,))]
    reported(tmp_path / "run", {A: 1}, [(A, trials, won(8, 2))])
    assert labels_of_replay("sized.csv", "once") == labels_of_replay("once", "twice") == ["8x4x2x3"]
    assert labels_of_replay("sizeless.csv", "sizeless") == ["the recorded problem"]
    assert labels_of_replay("run", "typed") == ["64x64x64 NN f16"]
