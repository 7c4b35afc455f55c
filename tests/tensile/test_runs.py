"""From a config to a rebuilt library: the real command and Ray, with stand-in Tensile and GPUs."""

import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from sweep.tensile.checkout import CLASSIC, LITE
from tests.standin import rocm_environment
from tests.standin.tensile import best_mapping, logged_runs, make_checkout
from tests.support.command import environment, finish, rows, start_sweep, sweep, wait_for
from tests.support.replayed import sweep_here
from tests.tensile.configs import (
    F32,
    MAPPINGS,
    SIZES,
    logic_data,
    run_commands,
    solutions_by_size,
    write_config,
    write_logic,
)

DEFAULT_TIMES = """
import json, sys
from sweep import Problem
from sweep.providers.loading import load_providers
from sweep.runtimes import runtime_class
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from sweep.core.options import Settings
from tests.support.engine import LEAN
runtime = runtime_class("hip")()
context = DeviceContext(runtime, load_providers([sys.argv[1]], runtime), Settings())
for size in json.loads(sys.argv[2]):
    runner = ProblemRunner(context, Problem.create(*size), LEAN)
    print(runner.time_us([(runner.candidates.default, 1)])[0])
"""


@pytest.fixture
def env(tmp_path):
    own = {"STANDIN_TENSILE_LOG": tmp_path / "log", "STANDIN_TENSILE_GATE": tmp_path / "gate"}
    return rocm_environment() | own | {"SWEEP_CACHE": tmp_path / "cache"}


def default_times_us(provider, env):
    command = [sys.executable, "-c", DEFAULT_TIMES, provider, json.dumps(SIZES)]
    return list(map(float, subprocess.check_output(command, env=environment(**env)).split()))


def by_size(folder):
    return {(row["m"], row["n"], row["k"]): row for row in rows(folder, "winners")}


@pytest.mark.parametrize("generator", [CLASSIC, LITE], ids=lambda each: each.name)
def test_a_config_becomes_logic_whose_library_is_as_fast_as_reported(tmp_path, env, generator):
    lite, run, log = generator is LITE, tmp_path / "run", tmp_path / "log"
    checkout = make_checkout(tmp_path / "my checkout", lite)
    logic = checkout / generator.logic_folder
    write_logic(logic / "any/Equality", logic_data(lite))
    write_logic(logic / "small/Equality", logic_data(lite, CUCount=80))
    shipped = write_logic(logic / "ours/Equality", logic_data(lite, CUCount=4))
    faults = [{"Fault": each, "WorkGroupMapping": 20} for each in ("crash", "wrong", "abort")]
    group = [*({"WorkGroupMapping": each} for each in MAPPINGS), *faults[: 1 if lite else 3]]
    group += [{"DepthU": 7}, {"DepthU": 9999}]
    config = write_config(tmp_path / "c.yaml", {"LdsPad": [0, 4], "Groups": [group]})
    command = "run", config, "--tensile", checkout, "--load", "burst"
    said = sweep(*command, "-o", run, env=env).stderr
    assert "has no parameter LdsPad, so that is left out; it has LdsPadA and LdsPadB" in said
    assert f"{len(group) - 3} built, 0 from the cache, 2 rejected, 1 failed" in said

    winners, results = by_size(run), rows(run, "results")
    for size, row in winners.items():
        assert row["solution"].startswith(f"WorkGroupMapping={best_mapping(MAPPINGS, *size)},")
        assert (row["provider"], row["default_provider"]) == ("tensile", generator.provider)
        assert row["verified"] and row["validated"]
    stock_us = default_times_us(generator.provider, env)
    assert [winners[size]["default_time_us"] for size in SIZES] == pytest.approx(stock_us)
    failures = {r["solution"].partition(",")[0]: r for r in results if r["status"] != "ok"}
    crash = failures.pop("Fault=crash+WorkGroupMapping=20")
    assert crash["status"] == "compile_failed" and "out of registers" in crash["reason"]
    assert "takes no DepthU of 9999" in failures.pop("DepthU=9999")["reason"]
    assert "rejects it" in failures.pop("DepthU=7")["reason"]
    assert sorted(row["status"] for row in failures.values()) == (
        [] if lite else ["crashed", "wrong"]
    )

    # Neither the cache nor the checkout is needed to verify, and a second run builds nothing.
    if not lite:
        checkout.rename(away := tmp_path / "away")
        found = sweep("verify", run, "--json", env=env | {"SWEEP_CACHE": tmp_path / "empty"}).stdout
        assert json.loads(found)["speedup"] > 1.5
        away.rename(checkout)
        log.unlink()
        assert "0 built" in sweep(*command, "-o", tmp_path / "again", env=env).stderr
        assert [[fork["Fault"] for fork in forks] for _, _, forks in logged_runs(log)] == [
            ["crash"]
        ]

    override = "export", run, "--format", generator.provider, "-o", tmp_path / "override"
    assert "would name other kernels in the stock one" in sweep_here(*override, status=1).stdout
    said = sweep_here("export", run, "--format", "tensile-logic", "-o", tmp_path / "new").stdout
    (exported,) = (tmp_path / "new").rglob("*.yaml")
    assert exported.relative_to(tmp_path / "new") == shipped.relative_to(logic)
    assert "0 faults" in sweep_here("check", exported).stdout
    for folder in "any", "small":  # the stand-in's loader knows no headers
        shutil.rmtree(logic / folder)
    tuned_us = default_times_us(generator.provider, env | run_commands(said, tmp_path))
    assert [winners[size]["time_us"] for size in SIZES] == pytest.approx(tuned_us)
    assert solutions_by_size(shipped).keys() == {*SIZES, (8, 8, 8), (9, 9, 9)}


def test_a_kill_in_mid_build_leaves_no_process_and_loses_no_build(tmp_path, env):
    checkout, run, log = make_checkout(tmp_path / "checkout"), tmp_path / "run", tmp_path / "log"
    # Timing decides which forks share a batch, but two problem types never do.
    forks = {"Fault": ["wait"], "WorkGroupMapping": MAPPINGS}
    config = write_config(tmp_path / "a.yaml", forks, SIZES[:1])
    forks["WorkGroupMapping"] = [9, 10]
    other = write_config(tmp_path / "b.yaml", forks, SIZES[1:2], F32 | {"TransposeA": True})
    command = "run", config, other, "--tensile", checkout, "--load", "burst", "-o", run
    process = start_sweep(*command, env=env)
    try:
        wait_for(lambda: list(run.glob("builds/*.json")), "the first build")
        wait_for(lambda: len(logged_runs(log)) > 1, "the second build to begin")
    finally:
        process.send_signal(signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    runs = {pid: forks for _, pid, forks in logged_runs(log)}
    wait_for(lambda: not any(map(psutil.pid_exists, runs)), "the generators to end")
    built = runs[int((tmp_path / "gate.first").readlink().name)]

    log.unlink()
    (tmp_path / "gate").touch()
    sweep(*command, env=env | {"SWEEP_CACHE": tmp_path / "empty"})
    built += [fork for _, _, forks in logged_runs(log) for fork in forks]
    assert sorted(fork["WorkGroupMapping"] for fork in built) == [*MAPPINGS, 9, 10]
    assert [row["provider"] for row in rows(run, "winners")] == ["tensile"] * 2


def test_a_search_of_a_million_forks_builds_only_its_budget(tmp_path, env):
    forks = {"WorkGroupMapping": list(range(1, 101)), "DepthU": list(range(2, 202, 2))}
    config = write_config(tmp_path / "c.yaml", forks | {"StaggerU": list(range(100))}, SIZES[:1])
    checkout = make_checkout(tmp_path / "checkout")
    options = "--search", "genetic", "--max-trials", 60, "--load", "burst", "-o", tmp_path / "run"
    sweep("run", config, "--tensile", checkout, *options, env=env)
    runs = logged_runs(tmp_path / "log")
    assert sum(len(forks) for _, _, forks in runs) == 59 and len(runs) <= 8
    (winner,) = rows(tmp_path / "run", "winners")
    assert (winner["solutions"], winner["provider"]) == (10**6 + 1, "tensile")


def test_a_built_library_races_against_the_stock_default(tmp_path, env):
    checkout, run = make_checkout(tmp_path / "checkout", lite=True), tmp_path / "run"
    sizes = [(size, size, size) for size in MAPPINGS]
    data = logic_data(True, MAPPINGS, sizes)
    write_logic(logic := tmp_path / "logic/Equality", data)
    program = sys.executable, checkout / "tensilelite/Tensile/bin/TensileCreateLibrary"
    options = "--code-object-version=5 --library-format=msgpack --architecture=gfx942"
    subprocess.run([*program, *options.split(), logic, "lib", "HIP"], cwd=tmp_path, check=True)
    command = "run", "--size", "40x24x64", "--dtype", "f32", "--rotating-mib", 0, "--load", "burst"
    command += "--library", tmp_path / "lib"
    sweep(*command, "-o", run, env=env)
    (row,), best = rows(run, "winners"), best_mapping(MAPPINGS, 40, 24, 64)
    assert row["provider"] == "built" and f"_WGM{best}#" in row["solution"]
    assert row["default_time_us"] == pytest.approx(default_times_us("hipblaslt", env)[0])
    sweep_here("export", run, "--format", "hipblaslt", "-o", tmp_path / "override", status=1)

    export = (
        "export",
        run,
        "--format",
        "tensile-logic",
        "--tensile",
        checkout,
        "-o",
        tmp_path / "new",
    )
    assert "--match-table" in sweep_here(*export, status=1).stdout
    sweep_here(*export, "--match-table", tmp_path / "MatchTable.yaml")
    (exported,) = (tmp_path / "new").rglob("*.yaml")
    assert solutions_by_size(exported)[40, 24, 64]["WorkGroupMapping"] == best

    (tmp_path / "lib/library/kernels.co").unlink()
    assert "library_digest was" in sweep(*command, "-o", run, env=env, status=2).stderr
    said = " ".join(sweep(*command, "-o", tmp_path / "other", env=env, status=2).stderr.split())
    assert (
        f"hipBLASLt cannot load the library in {tmp_path / 'lib'}" in said and "signal 11" in said
    )
