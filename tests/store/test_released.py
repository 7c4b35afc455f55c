"""Folders that the real command of version 0.1 wrote: one finished, and one killed halfway."""

import json
import shutil
from pathlib import Path

import pytest

from sweep import open_run
from tests.support import scripted
from tests.support.command import sweep

RELEASED = Path(__file__).parent / "released"
SCRIPT = scripted.script(solutions=scripted.rivals_of(40, fastest_us=80, step_us=1))
OPTIONS = "--device", "cpu", "--workers", 1, "--provider", scripted.NAME


@pytest.mark.parametrize(("name", "sizes_left"), [("finished", set()), ("unfinished", {12, 20})])
def test_it_resumes_with_its_own_settings(tmp_path, name, sizes_left):
    folder = shutil.copytree(RELEASED / name, tmp_path / name)
    assert open_run(folder).complete == (not sizes_left)
    before = open_run(folder).results
    sweep("run", RELEASED / "workload.log", *OPTIONS, "-o", folder, env=SCRIPT)

    after = open_run(folder)
    assert after.complete and after.results[: before.num_rows].equals(before)
    added = after.results[before.num_rows :].to_pylist()
    assert {row["m"] for row in added} == sizes_left
    assert {row["stage"] for row in added} <= {"screen", "heat", "semifinal", "playoff", "final"}
    for row in after.winners.to_pylist():
        assert (row["solution"], row["speedup"]) == ("rival_0", 1.25)
        assert (row["load"], row["verified"]) == ("burst", None)


def test_its_winners_can_be_verified():
    done = sweep("verify", RELEASED / "unfinished", "--load", "burst", "--json", env=SCRIPT)
    found = json.loads(done.stdout)["problems"]
    assert [each["speedup"] for each in found if each["solution"]] == [1.25, 1.25]


def test_another_load_is_refused(tmp_path):
    folder = shutil.copytree(RELEASED / "unfinished", tmp_path / "run")
    arguments = RELEASED / "workload.log", *OPTIONS, "-o", folder, "--load", "steady"
    assert 'load was "burst"' in sweep("run", *arguments, env=SCRIPT, status=2).stderr
