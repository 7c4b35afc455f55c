"""A resume that denies more solutions."""

from sweep import Problem, open_run
from sweep.core.options import Settings
from sweep.store.folder import open_folder
from sweep.store.manifest import describe_sweep, fingerprint
from sweep.store.stored import StoredRun
from tests.support.engine import workload_of
from tests.support.replayed import recording, replayed

ONE, TWO = (Problem.create(m, 64, 64) for m in (64, 128))
TIMES = recording(
    {
        ONE: {"stock": [200.0], "quick": [100.0], "second": [150.0]},
        TWO: {"stock": [400.0], "quick": [390.0], "second": [300.0]},
    }
)


def winners(folder):
    return open_run(folder).winners["solution"].to_pylist()


def test_only_a_problem_whose_winner_is_denied_is_redone_and_it_stays_denied(tmp_path, capsys):
    before = open_run(replayed(tmp_path, TIMES)).results.num_rows
    added = open_run(replayed(tmp_path, TIMES, deny=("qu*",))).results[before:].to_pylist()
    assert winners(tmp_path) == ["second", "second"]
    assert {(row["m"], row["solution"]) for row in added} == {(64, "stock"), (64, "second")}

    replayed(tmp_path, TIMES, deny=("second",))
    assert winners(tmp_path) == ["stock", "stock"]
    assert "deny qu*, which stays denied" in capsys.readouterr().err


def test_a_denied_winner_is_gone_even_if_the_resume_stops_at_once(tmp_path):
    manifest = StoredRun(str(replayed(tmp_path, TIMES))).manifest
    manifest["settings"]["deny"] = ["quick"]
    with open_folder(str(tmp_path), manifest):
        pass
    assert winners(tmp_path) == [None, "second"]


def test_without_an_output_the_denied_solutions_are_still_part_of_the_folders_name():
    described = (describe_sweep([], workload_of(), Settings(deny=d), "cpu") for d in [(), ("a",)])
    assert list(map(fingerprint, described)) == ["203bb0a261a42642", "2deb43926256721e"]
