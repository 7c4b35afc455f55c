import json
from contextlib import closing

import pytest

from sweep.core.errors import SweepError
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.tables import trial_batch
from sweep.core.trials import ProblemResult, Trial
from sweep.core.workload import Workload
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep
from sweep.store.merge import merge
from sweep.store.stored import StoredRun
from tests.support.engine import workload_of


def test_a_problem_from_an_older_folder_keeps_its_id(tmp_path):
    problem = Problem.create(3, 4, 5, "bf16", extras=("a=1", "b=2"))
    older = {name: value for name, value in problem.as_dict().items() if "scale" not in name}
    manifest = describe_sweep([], Workload(), Settings(), "cpu")
    manifest["problems"] = {problem.id: older | {"calls": 2}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    run = StoredRun(f"file://{tmp_path}")
    assert run.problems == {problem.id: problem} and run.problems[problem.id].id == problem.id
    assert run.winners.num_rows == run.libraries.num_rows == run.results.num_rows == 0
    (tmp_path / "results.parquet").write_text("PAR1")
    with pytest.raises(SweepError, match=r"has a damaged results\.parquet"):
        _ = StoredRun(str(tmp_path)).results


def _tune(folder, problem, *trials):
    result = ProblemResult("p:a", 1, 2.0, "p:b", 2, 4.0, 2.0, 1.9, 2.1)
    with closing(JournalWriter(folder.contents, folder.guard)) as journal:
        journal.append("cpu", problem.id, trial_batch(problem, "cpu", "w", trials), result)


def _tables(path):
    before = {each: each.stat().st_mtime_ns for each in path.rglob("*")}
    run = StoredRun(str(path))
    tables = [table.to_pylist() for table in (run.winners, run.libraries, run.results)]
    pieces = [row for table in run.result_batches(["status"]) for row in table.to_pylist()]
    assert pieces == run.results.select(["status"]).to_pylist()
    assert before == {each: each.stat().st_mtime_ns for each in path.rglob("*")}
    return tables


def test_a_run_reads_the_same_before_its_merge_as_after(tmp_path):
    problems = Problem.create(1, 2, 3), Problem.create(4, 5, 6)
    workload, timed = workload_of(*problems), Trial("p:c", "screen", samples_us=(1.0,))
    with open_folder(str(tmp_path), describe_sweep([], workload, Settings(), "cpu")) as folder:
        # In the second round there are tables, but they are older than the journal.
        for done, problem in enumerate(problems, 1):
            _tune(folder, problem, timed, Trial("p:c", "heat", "wrong", "off by 3"))
            winners, _, results = unmerged = _tables(tmp_path)
            assert [row["speedup"] for row in winners] == [2.0] * done
            assert [row["status"] for row in results] == ["wrong"] * 2 * done
            merge(folder.contents, workload)
            assert _tables(tmp_path) == unmerged
    for segment in (tmp_path / "trials").iterdir():
        segment.write_bytes(b"")  # current tables spare the reading of the journal
    assert _tables(tmp_path) == unmerged


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "holds no run"),
        ("[]", "is not gemm-sweep's"),
        ('{"format_version": 99}', "has format version 99"),
    ],
)
def test_what_is_no_run_of_ours_is_refused(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(SweepError, match=message):
        StoredRun(str(tmp_path))
