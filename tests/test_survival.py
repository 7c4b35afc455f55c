"""Faults and kills, with real Ray processes and a simulated provider."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

from tests.support.command import SWEEP, environment, finish, rows, start_sweep, sweep, wait_for
from tests.support.scripted import NAME, rivals_of, script

LEAN = ("--provider", NAME, "--device", "cpu", "--rotating-mib", 0, "--workspace-mib", 0)


def command(folder, *ms, workers=2):
    sizes = [word for m in ms for word in ("--size", f"{m}x8x8")]
    return "run", *sizes, "-o", folder, "--workers", workers, *LEAN


def stored(folder):
    """The journal's rows, while the run goes on."""
    found = []
    for path in sorted(folder.glob("trials/*.arrow")):
        with suppress(pa.ArrowInvalid):
            found += pa.ipc.open_file(path.read_bytes()).read_all().to_pylist()
    return found


def failures(folder):
    return {row["solution"]: row for row in rows(folder, "results") if row["status"] != "ok"}


def winners(folder):
    return [row["solution"] for row in rows(folder, "winners")]


def assert_no_row_twice(folder):
    results = rows(folder, "results")
    assert max(Counter((r["problem_id"], r["solution"], r["stage"]) for r in results).values()) == 1


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def measuring_processes(process):
    found = []
    for each in descendants(process):
        with suppress(psutil.Error):
            found += [each] * ("sweep.worker.process" in each.cmdline())
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_fault_costs_its_own_solution_and_nothing_else(tmp_path):
    faults = dict.fromkeys(["aborts", "poisons", "hangs"], 1)
    solutions = rivals_of(40, 50) | faults
    done = sweep(
        *command(tmp_path, 7, 10**9),
        *("--size", "64x64x4", "--launch-timeout", "2s", "--deny", "rival_0", "--deny", "typo"),
        env=script(solutions=solutions, queued=True, unsupported_m=7),
        status=1,
    )
    failed = failures(tmp_path)
    assert {name: row["status"] for name, row in failed.items()} == {
        "aborts": "crashed",
        "poisons": "crashed",
        "hangs": "timed_out",
    }
    assert [failed[name]["solution_index"] for name in faults] == [41, 42, 43]
    assert "2 solutions crashed, on 1 problem" in done.stdout and "1 solution hung" in done.stdout
    assert "Aborted): Memory access fault by GPU node-2" in failed["aborts"]["reason"]
    assert "illegal memory access" in failed["poisons"]["reason"]
    assert all(f"{name} is out" in done.stderr for name in faults)
    assert winners(tmp_path) == [None, None, "rival_1"]
    assert "no kernel for this size" in done.stdout and "does not fit in memory" in done.stdout
    assert "workload's time, not counting 2 problems without a winner" in done.stdout
    assert "--deny typo matched no solution" in done.stderr
    assert_no_row_twice(tmp_path)


def test_an_honest_launch_may_outlast_the_timeout_if_its_problem_is_large(tmp_path):
    slow = script(
        solutions=rivals_of(10, 50) | {"slow": 1.5e6}, waits_s={"slow": 1.5}, computes=False
    )
    options = "--size", "512x512x1024", "--launch-timeout", "0.5s", "--validate", "off"
    sweep(*command(tmp_path, workers=1), *options, env=slow)
    assert not failures(tmp_path)
    assert [r["stage"] for r in rows(tmp_path, "results") if r["solution"] == "slow"] == ["screen"]


@pytest.mark.slow
def test_workers_killed_from_outside_blame_nothing(tmp_path):
    env = script(solutions=rivals_of(300, 50, step_us=1), wait_s=0.002)
    process = start_sweep(*command(tmp_path, 2, 3, 4, 5), env=env)
    early = wait_for(lambda: stored(tmp_path), "trials")
    wait_for(lambda: len(measuring_processes(process)) == 2, "both workers")
    first, second = measuring_processes(process)
    first.kill()
    second.parent().kill()  # the actor
    done = finish(process)
    assert "killed from outside" in done.stderr and "was lost" in done.stderr
    assert not failures(tmp_path) and winners(tmp_path) == ["rival_0"] * 4
    assert rows(tmp_path, "results")[: len(early)] == early
    assert_no_row_twice(tmp_path)


@pytest.mark.slow
def test_a_device_that_keeps_failing_where_others_succeed_is_set_aside(tmp_path):
    env = script(
        solutions={"best": 50}, wait_s=0.002, odd_one_aborts=True, odd_one_file=f"{tmp_path}/odd"
    )
    done = sweep(*command(folder := tmp_path / "run", *range(2, 14)), env=env)
    assert not failures(folder) and winners(folder) == ["best"] * 12
    workers = json.loads((folder / "manifest.json").read_text())["devices"]["cpu"]["workers"]
    (name,) = [name for name, record in workers.items() if "set_aside" in record]
    assert f"{name} is set aside: it keeps failing where others succeed" in done.stderr


@pytest.mark.slow
def test_with_every_device_gone_a_search_stops_and_resumes_later(tmp_path):
    lost, folder = tmp_path / "lost", tmp_path / "run"
    env = script(solutions=rivals_of(600, 50, step_us=1), wait_s=0.002, lost_file=str(lost))
    arguments = *command(folder, 2, 3, workers=1), "--search", "model", "--max-trials", 400
    process = start_sweep(*arguments, env=env)
    wait_for(lambda: stored(folder), "trials")
    lost.touch()
    measuring_processes(process)[0].kill()
    stopped = finish(process, status=2)
    assert "no usable device is left" in stopped.stderr and "command resumes" in stopped.stderr
    lost.unlink()
    sweep(*arguments, env=env)
    assert not failures(folder) and winners(folder) == ["rival_0"] * 2
    assert sum(row["stage"] == "screen" for row in rows(folder, "results")) == 2 * 400
    assert_no_row_twice(folder)


@pytest.mark.timeout(600)
def test_a_run_survives_every_way_of_being_stopped(tmp_path):
    settings = {"solutions": rivals_of(500, 50, step_us=5), "wait_s": 0.002}
    arguments, env = command(tmp_path, *range(2, 8), workers=1), script(**settings)

    def interrupted(number):
        before, process = len(stored(tmp_path)), start_sweep(*arguments, env=env)
        wait_for(lambda: len(stored(tmp_path)) > before, "more trials")
        if number == signal.SIGKILL:
            assert "in use by another sweep" in sweep(*arguments, env=env, status=2).stderr
        started = descendants(process)
        process.send_signal(number)
        done = finish(process, status=-number if number == signal.SIGKILL else 130)
        wait_for(lambda: all(map(is_gone, started)), "Ray's processes to end", limit_s=10)
        return done

    interrupted(signal.SIGKILL)
    last = max(tmp_path.glob("trials/*.arrow"))
    last.with_name(f"{int(last.stem) + 1:08d}.arrow").write_bytes(last.read_bytes()[:300])
    assert "is damaged: its trials and results are passed over" in interrupted(signal.SIGINT).stderr
    assert "the same command resumes" in interrupted(signal.SIGTERM).stderr

    last = max(tmp_path.glob("trials/*.arrow"))
    last.with_name(f".{int(last.stem) + 1:08d}.arrow.partial").symlink_to("/dev/full")
    assert "No space left on device" in sweep(*arguments, env=env, status=2).stderr

    upgraded = sweep(*arguments, env=script(**settings, build="2"), status=2)
    assert "another library build: scripted was 1 and is now 2" in upgraded.stderr

    before = stored(tmp_path)
    sweep(*arguments, env=script(solutions=settings["solutions"]))
    assert winners(tmp_path) == ["rival_0"] * 6
    assert rows(tmp_path, "results")[: len(before)] == before
    assert_no_row_twice(tmp_path)


def slow_run(folder, **options):
    """Starts a run, and returns once some of its problems have a winner."""
    env = script(solutions=rivals_of(50, 50, step_us=5), wait_s=0.001)
    arguments = command(folder, *range(2, options.pop("problems", 200)))
    process = start_sweep(*arguments, "--load", "burst", env=env, **options)
    wait_for(lambda: any(row["stage"] == "final" for row in stored(folder)), "a winner")
    return process


def named(process, name):
    return next(each for each in descendants(process) if name in "".join(each.cmdline()[:1]))


def test_the_work_of_a_suspended_actor_is_redone(tmp_path):
    process = slow_run(tmp_path, problems=12)
    named(process, "ray::GpuActor").suspend()
    assert "was lost: it has not answered for 20 s" in finish(process).stderr
    assert winners(tmp_path) == ["rival_0"] * 10 and not failures(tmp_path)


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_when_the_embedded_ray_dies_the_run_stops_with_its_tables(tmp_path, name):
    process = slow_run(tmp_path)
    named(process, name).kill()
    said = finish(process, status=2).stderr
    assert f"Ray's {name} ended" in said and "the same command resumes" in said
    assert "rival_0" in winners(tmp_path)


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_prints_the_winners_so_far_and_a_second_ends_quietly(tmp_path, presses):
    process = slow_run(tmp_path, start_new_session=True)
    for _ in range(presses):
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        time.sleep(0.1)
    done = finish(process, status=130)
    assert "Check failed" not in done.stderr
    assert presses == 2 or "rival_0" in done.stdout


@pytest.mark.parametrize(("full", "status"), [("stdout", 2), ("stderr", 0)])
def test_a_full_disk_under_an_output_stream_loses_no_result(tmp_path, full, status):
    arguments = [*SWEEP, *map(str, command(tmp_path, 2, workers=1))]
    env = environment(**script(solutions={"best": 50}))
    with Path("/dev/full").open("w") as disk:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, full: disk}
        done = subprocess.run(arguments, env=env, text=True, **streams)
    assert done.returncode == status and winners(tmp_path) == ["best"]
    if full == "stdout":
        assert "error: cannot write to standard output: No space" in done.stderr.splitlines()[-1]
