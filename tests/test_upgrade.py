"""An old run as an input, and its winners found again under another build."""

import json
import time
from contextlib import closing
from dataclasses import replace

import pytest

from sweep import SweepError
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.core.workload import Timing
from sweep.messages import Ready
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.readers.run import shown, warm_start_from
from sweep.report.old_winners import old_winner_notices
from sweep.runtimes.base import Device
from sweep.runtimes.cpu import CpuRuntime
from sweep.store.folder import open_folder
from sweep.store.journal import JournalWriter
from sweep.store.manifest import describe_sweep, fingerprint
from sweep.worker.context import DeviceContext
from tests.standin import catalog
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import ROOT
from tests.support.engine import LEAN, SMALL, scripted_context, sweep_inline, workload_of
from tests.support.rivals import clock_us, rival_context
from tests.support.scripted import Bowl, rivals_of

HERE = CpuRuntime().device
CROWD = rivals_of(400, 70, 0.01)


def store(path, workload, result=None, device=HERE, **builds):
    """A run that was cut off before any table was merged. `result` is its first problem's."""
    with open_folder(str(path), describe_sweep(["in"], workload, Settings(), "cpu")) as folder:
        folder.manifest.add_worker("w", Ready(device, builds, {}), None)
        with closing(JournalWriter(folder.contents, folder.guard)) as journal:
            journal.append(device.model, next(iter(workload.entries)).id, None, result)
    return str(path)


def won(key, *libraries):
    return ProblemResult(key, time_us=1.0, libraries=tuple(map(won, libraries)))


def warm_started(name, *more):
    workload = workload_of()
    workload.add_warm_start(SMALL, name, *more)
    return workload


def notices(workload, swept):
    return " | ".join(old_winner_notices(workload, {"cpu": swept.outcomes}))


@pytest.mark.parametrize("name", ["tensile.yaml", "geko.yaml", "sequence.yaml", "bench.sh"])
def test_a_run_gives_its_workload_back(tmp_path, name):
    filed = read_files([ROOT / "configs" / name])
    filed.add(SMALL, Timing(hot=77), calls=5, from_rocblas=True)
    again = read_files([f"file://{store(tmp_path, filed)}"])
    assert (again.entries, again.sequences) == (filed.entries, filed.sequences)
    assert again.fork_combinations == filed.fork_combinations


def test_a_run_as_an_input_brings_each_librarys_winner(tmp_path):
    result = won("kernel:k", "hipblaslt:h")
    old = store(tmp_path, workload_of(), result, hipblaslt="7")
    assert {each[:4] for each in read_files([old]).entries[SMALL].warm_starts} == {
        ("k", "kernel", HERE.arch, None),
        ("h", "hipblaslt", HERE.arch, "7"),
    }


@pytest.mark.parametrize("search", ["auto", "exhaustive", "random", "genetic", "model"])
def test_an_old_winner_is_tried_first_and_survives_an_unlucky_launch(search):
    settings = Settings(search=search, max_trials=None if search == "auto" else 20)
    context = rival_context(settings, unlucky="old", mine=CROWD | {"old": 50})
    swept = sweep_inline(context, warm_started("old"))
    assert [(each.key, each.time_us) for each in swept.trials[:2]] == [
        ("mine:default", 100),
        ("mine:old", 500),
    ]
    assert (swept.result.winner, swept.result.tried) == ("mine:old", settings.max_trials or 402)


@pytest.mark.parametrize(("old_us", "winner"), [(1.5e6, "mine:old"), (2.5e6, "mine:new")])
def test_it_joins_a_final_that_follows_screening_at_once(old_us, winner):
    times_us = {"default": 3e6, "new": 2e6, "old": old_us}
    swept = sweep_inline(
        rival_context(Settings(), unlucky="old", mine=times_us), warm_started("old")
    )
    assert [each.stage for each in swept.of("old")][:2] == ["screen", "final"]
    assert swept.result.winner == winner


def test_a_tight_budget_keeps_it(monkeypatch):
    times_us = rivals_of(300, 9000, 1) | {"default": 10_000, "old": 5000}
    context = rival_context(Settings(budget_s=1.2, search="random"), unlucky="old", mine=times_us)
    readings = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: clock_us(context) / 1e6 + next(readings) / 1e9)
    result = sweep_inline(context, warm_started("old"), clock_s=time.monotonic).result
    assert result.winner == "mine:old" and clock_us(context) <= 1.2e6


def test_it_is_found_in_a_grid_too_large_to_list():
    runtime, best = CpuRuntime(), Bowl.grid[33_333_333].name
    context = DeviceContext(runtime, [Bowl(runtime)], Settings(search="random", max_trials=2))
    assert sweep_inline(context, warm_started(best)).result.winner == f"bowl:{best}"


@pytest.mark.parametrize(
    ("key", "old_build", "first", "notice"),
    [
        ("hipblaslt:a", "1", ["a#5", "a#6"], "1 old winner found again, 0 gone"),
        ("hipblaslt:b#3", "1", ["b"], "1 old winner found again, 0 gone"),
        ("hipblaslt:c", "1", [], "0 old winners found again, 1 gone"),
        ("hipblaslt:#7", "1", [], "1 old winner cannot be found in another build"),
        ("rocblas:index#7", "1", [], "1 old winner cannot be found in another build"),
        ("rocblas:index#7", "2", ["index#7"], "1 old winner found again"),
    ],
)
def test_names_carry_over_and_numbers_do_not(tmp_path, key, old_build, first, notice):
    provider, workload = key.partition(":")[0], workload_of()
    warm_start_from(store(tmp_path, workload, won(key), **{provider: old_build}), workload)
    special = dict.fromkeys(["a#5", "a#6", "ab", "b", "#7", "index#7"], 50)
    settings = Settings(search="random", max_trials=1 + max(len(first), 1))
    swept = sweep_inline(rival_context(settings, "2", **{provider: CROWD | special}), workload)
    assert {each.key.partition(":")[2] for each in swept.trials} & set(special) == set(first)
    assert notice in notices(workload, swept)


@pytest.mark.parametrize(("arch", "notice"), [(HERE.arch, "found again"), ("gfx90a", "not looked")])
def test_the_architecture_decides_and_not_the_models_name(tmp_path, arch, notice):
    device, workload = Device("hip", "Another model", arch, 8, 1), workload_of()
    warm_start_from(store(tmp_path, workload, won("scripted:old"), device), workload)
    swept = sweep_inline(scripted_context(solutions={"old": 50}), workload)
    assert notice in notices(workload, swept)


@on_standin(version=100300, revision="newer")
def test_hipblaslts_winner_is_found_under_another_build(tmp_path):
    problem, runtime = Problem.create(64, 48, 64), hip_runtime()
    best = catalog.fitting(64, 48, 64, workspace_bytes=0)[0]
    result = ProblemResult(f"hipblaslt:{best.name}", best.index + 1, 1.0)
    old = store(tmp_path, workload_of(problem), result, runtime.device, hipblaslt="100200-older")
    context = DeviceContext(runtime, load_providers([], runtime), Settings(max_trials=2))
    assert sweep_inline(context, read_files([old])).result.winner_index == best.index


def test_from_names_a_new_default_folder_but_does_not_bar_a_resume(tmp_path):
    store(tmp_path, workload_of())
    plain = describe_sweep(["in"], workload_of(), Settings(), "cpu")
    from_old = describe_sweep(["in"], warm_started("old"), Settings(), "cpu", ["old-run"])
    assert fingerprint(from_old) != fingerprint(plain)
    with open_folder(str(tmp_path), from_old) as folder:
        assert folder.manifest.resumed


def test_a_folder_from_before_fields_were_added_opens_and_resumes(tmp_path):
    workload = workload_of(timing=replace(LEAN, hot=3))
    store(tmp_path, workload, won("p:a"))
    earlier = json.loads((path := tmp_path / "manifest.json").read_text())
    problem = earlier["problems"][SMALL.id]
    del earlier["passes"], earlier["from_runs"], earlier["spaces"], earlier["settings"]["deny"]
    del problem["timing"]["flush"], problem["sparse"], problem["extras"], problem["alpha_imag"]
    path.write_text(json.dumps(earlier))

    wanted = describe_sweep(["in"], workload, Settings(), "cpu")
    assert fingerprint(earlier) == fingerprint(wanted)
    with open_folder(str(tmp_path), wanted) as folder:
        assert folder.manifest.resumed and SMALL.id in folder.resume_states()[HERE.model].outcomes
    assert read_files([tmp_path]).entries[SMALL].timing == workload.entries[SMALL].timing
    denying = describe_sweep(["in"], workload, Settings(deny=("x",)), "cpu")
    with open_folder(str(tmp_path), denying) as folder:
        assert folder.manifest.newly_denied == ["x"]


def test_bad_runs_are_named_and_secrets_are_not(tmp_path):
    with pytest.raises(SweepError, match=r"has no manifest\.json, so it holds no run"):
        warm_start_from(str(tmp_path), workload_of())
    with pytest.raises(SweepError, match=r"^--from: nonsense://host/run cannot be used"):
        warm_start_from("nonsense://me:secret@host/run", workload_of())
    assert shown(f"file://{tmp_path}?token=secret") == f"file://{tmp_path}"
