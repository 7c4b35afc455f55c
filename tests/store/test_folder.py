import json
from contextlib import closing

import pytest

from sweep import SweepError
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.tables import read_trials, trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.messages import Ready
from sweep.runtimes.base import Device
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.store.merge import merge
from tests.support.command import rows
from tests.support.engine import SMALL, workload_of

OTHER = Problem.create(1, 2, 3)
WORKLOAD = workload_of(SMALL, OTHER)
SCREENED = Trial("p:a:b", "screen", "ok", "", (2.0, 1.0, 3.0), 4, 5.0, True, -7)


def opened(path, workload=WORKLOAD, **chosen):
    return open_folder(str(path), describe_sweep(["in.log"], workload, Settings(**chosen), "cpu"))


def append(path, problem, trials, outcome=None):
    with opened(path) as folder:
        folder.manifest.add_worker("w", Ready(Device("cpu", "", "", 1, 1), {}, {}), None)
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            journal.append("cpu", problem.id, trial_batch(problem, "cpu", "w", trials), outcome)
        merge(folder.contents, WORKLOAD)


def test_trials_and_results_come_back_as_they_went_in(tmp_path):
    result = ProblemResult("p:a:b", -7, 2.0, quarantined=("p:c",))
    append(tmp_path, SMALL, [SCREENED], result)
    append(tmp_path, OTHER, [SCREENED], ProblemResult(reason="no memory"))
    with opened(tmp_path) as folder:
        outcomes, histories, _ = folder.resume_states()["cpu"]
    assert outcomes == {SMALL.id: result}  # the failure gets another try
    assert list(read_trials(*histories[SMALL.id])) == [SCREENED]
    assert OTHER.id not in histories


def test_an_attempt_after_a_failure_is_judged_afresh(tmp_path):
    wrong = Trial("p:a:b", "heat", "wrong", "off by one")
    append(tmp_path, SMALL, [SCREENED])
    append(tmp_path, SMALL, [wrong], ProblemResult(reason="every solution failed"))
    append(tmp_path, SMALL, [second := SCREENED._replace(launches=9)])
    with opened(tmp_path) as folder:
        assert list(read_trials(*folder.resume_states()["cpu"].histories[SMALL.id])) == [second]
    assert [row["status"] for row in rows(tmp_path, "results")] == ["wrong", "wrong", "ok"]


def test_a_file_torn_anywhere_loses_only_itself(tmp_path):
    append(tmp_path, SMALL, [SCREENED])
    append(tmp_path, OTHER, [SCREENED], ProblemResult("p:a:b", 1, 2.0))
    whole = (last := tmp_path / "trials/00000002.arrow").read_bytes()
    for length in range(0, len(whole), 97):
        last.write_bytes(whole[:length])
        with opened(tmp_path) as folder:
            outcomes, histories, _ = folder.resume_states()["cpu"]
            (kept,) = folder.contents.damaged.values()
            assert not outcomes and set(histories) == {SMALL.id, *[OTHER.id] * kept}
    assert kept  # the last cut is within the footer


def test_no_row_of_a_wrong_solution_reads_ok(tmp_path):
    append(tmp_path, SMALL, [SCREENED])
    append(tmp_path, OTHER, [SCREENED])
    append(tmp_path, SMALL, [Trial(SCREENED.key, "heat", "wrong", "3 elements not written")])
    assert [(row["status"], row["reason"]) for row in rows(tmp_path, "results")] == [
        ("wrong", "3 elements not written"),
        ("ok", ""),
        ("wrong", "3 elements not written"),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload": workload_of(SMALL)}, "it has 2 problems from in.log, and 1 of them"),
        ({"max_trials": 5}, "max_trials was null and is now 5"),
        ({"providers": ("x",)}, 'providers was [] and is now ["x"]'),
    ],
)
def test_a_different_sweep_is_refused(tmp_path, changes, message):
    append(tmp_path, SMALL, [SCREENED])
    with pytest.raises(SweepError) as raised, opened(tmp_path, **changes):
        pass
    assert message in str(raised.value)


def test_the_budget_and_the_timeout_may_change(tmp_path):
    append(tmp_path, SMALL, [SCREENED])
    with opened(tmp_path, budget_s=60, top=0.5, launch_timeout_s=99) as folder:
        assert folder.manifest.resumed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("winners.csv", "mine", "not ours to overwrite"),
        ("manifest.json", "[]", "is not gemm-sweep's"),
        ("manifest.json", json.dumps({"format_version": 99}), "has format version 99"),
    ],
)
def test_other_peoples_files_are_left_alone(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(SweepError, match=message), opened(tmp_path):
        pass
    assert (tmp_path / name).read_text() == text
