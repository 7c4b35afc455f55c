"""Folders that version 0.1 wrote: finished, killed halfway, and with refusals."""

import json
import shutil
from pathlib import Path

import numpy as np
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


def test_problems_that_it_refused_open_as_they_were_and_resume_as_real_ones(tmp_path):
    folder = shutil.copytree(RELEASED / "refused", tmp_path / "run")
    before = {row["m"]: row for row in open_run(folder).winners.to_pylist()}
    assert [before[m]["extras"] for m in (16, 24)] == ["scaleA=3 scaleB=3", "gradient use_e"]
    manifest = json.loads((path := folder / "manifest.json").read_text())
    manifest["devices"]["cpu"]["builds"]["numpy"] = np.__version__
    path.write_text(json.dumps(manifest))

    options = "--device", "cpu", "--workers", 1, "--rotating-mib", 0, "-o", folder
    (other := tmp_path / "other.log").write_text(
        (RELEASED / "refused.log").read_text().replace("-m 24", "-m 40")
    )
    assert "holds a different sweep" in sweep("run", other, *options, status=2).stderr
    sweep("run", RELEASED / "refused.log", *options)
    after = {row["m"]: row for row in open_run(folder).winners.to_pylist()}
    assert after[8] == before[8] and all(row["validated"] for row in after.values())
    found = after[16]["scale_a"], after[24]["activation"], after[32]["members"]
    assert found == ("mx32", "dgelu", "32x4x8 32x5x8")
