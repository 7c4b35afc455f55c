"""Run folders that are cut or corrupted at random places."""

import json
import random
import shutil

import pytest

from sweep import Problem, SweepError, open_run
from sweep.core.options import Settings
from sweep.core.workload import Timing, Workload
from sweep.store.files import Files
from sweep.store.folder import open_folder
from sweep.store.journal import read_journal
from sweep.store.manifest import describe_sweep
from tests.store.freeze import FROZEN, replay_into
from tests.support.replayed import sweep_here


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = replay_into(tmp_path_factory.mktemp("sound"))
    return replay_into(folder)  # again, so that the journal has a second file


def damaged(data, rng):
    at, length = rng.randrange(len(data)), rng.choice([1, 8, 64, 512])
    filling = rng.choice([bytes(length), rng.randbytes(length), bytes([data[at] ^ 1])])
    return rng.choice(
        [data[:at], *[(data[:at] + filling + data[at + len(filling) :])[: len(data)]] * 3]
    )


def trials_of(contents):
    return {name: contents.table(name).to_pylist() for name in contents.segments}


def test_a_damaged_journal_file_gives_nothing_false_and_costs_no_other_file(sound, tmp_path):
    folder, rng = shutil.copytree(sound, tmp_path / "run"), random.Random(0)
    before = read_journal(Files(str(folder)))
    trials, path = trials_of(before), min(folder.glob("trials/*.arrow"))
    whole, kept = path.read_bytes(), set()
    for _ in range(300):
        path.write_bytes(damaged(whole, rng))
        after = read_journal(Files(str(folder)))
        found = trials_of(after)
        assert found == {name: trials[name] for name in found}
        assert trials.keys() - found.keys() <= after.damaged.keys() <= {path.name}
        assert after.damaged or after.outcomes == before.outcomes
        kept.add(bool(after.damaged[path.name]) if after.damaged else None)
    assert kept == {True, False, None}  # its trials, nothing, and all of it


def test_a_damaged_file_of_version_0_1_is_read_or_passed_over(tmp_path):
    folder, rng = shutil.copytree(FROZEN / "0.1.0", tmp_path / "run"), random.Random(0)
    outcomes = read_journal(Files(str(folder))).outcomes
    whole = (path := min(folder.glob("trials/*.arrow"))).read_bytes()
    for _ in range(300):
        path.write_bytes(damaged(whole, rng))
        after = read_journal(Files(str(folder)))
        assert trials_of(after) or after.damaged
        assert after.damaged or after.outcomes == outcomes


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_damaged_a_folder_reads_right_or_is_refused_and_a_resume_mends_it(
    sound, tmp_path, seed
):
    rng, winners = random.Random(seed), open_run(sound).winners
    names = [path.relative_to(sound) for path in sorted(sound.rglob("*")) if path.is_file()]
    for name in names:
        folder = shutil.copytree(sound, tmp_path / name.name)
        (folder / name).write_bytes(damaged((sound / name).read_bytes(), rng))
        try:
            run = open_run(folder)
            assert run.winners.equals(winners) and run.results.num_rows
        except SweepError as error:
            assert name.name in str(error)
        try:
            replay_into(folder)
        except SweepError:
            assert name.name == "manifest.json"
        else:
            assert open_run(folder).winners["solution"] == winners["solution"]


def places(value, path=()):
    for key, each in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from places(each, (*path, key))


def test_a_manifest_that_lacks_any_key_or_has_a_wrong_value_gives_no_traceback(sound, tmp_path):
    folder, refused = shutil.copytree(sound, tmp_path / "run"), set()
    text, problems = (sound / "manifest.json").read_text(), open_run(sound).winners["problem_id"]
    for *parents, key in places(json.loads(text)):
        for is_removed in True, False:
            owner = manifest = json.loads(text)
            for name in parents:
                owner = owner[name]
            owner.pop(key) if is_removed else owner.update({key: [7]})
            (folder / "manifest.json").write_text(json.dumps(manifest))
            try:
                assert open_run(folder).winners["problem_id"] == problems
            except SweepError as error:
                assert "manifest.json: is damaged" in str(error)
                refused.add(key)
    assert {"devices", "workers", "builds", "m", "extras", "cold", "protocol"} <= refused


@pytest.mark.parametrize("command", ["report", "export --format hipblaslt -o out"])
def test_a_damaged_manifest_is_one_line(sound, tmp_path, command):
    folder = shutil.copytree(sound, tmp_path / "run")
    (folder / "manifest.json").write_text(
        (sound / "manifest.json").read_text().replace("workers", "w")
    )
    (line,) = sweep_here(*command.split(), folder, status=2).stderr.splitlines()
    assert "manifest.json" in line and "workers" in line


def test_a_space_in_a_problems_extras_is_no_damage(tmp_path):
    workload = Workload()
    workload.add(Problem.fill(8, 8, 8, "f32", extras=("two words",)), Timing())
    with open_folder(str(tmp_path), describe_sweep([], workload, Settings(), "cpu")):
        pass
    assert open_run(tmp_path).winners.num_rows == 0
