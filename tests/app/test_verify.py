"""`sweep verify`, and `--load`, through the real command on a simulated power cap."""

import json
import shutil

import pytest

from tests.store.freeze import FROZEN
from tests.support import throttling
from tests.support.command import rows, sweep
from tests.support.scripted import script

POWERS = {"default": 1.2, "hot": 1.5, "cool": 0.9}
TIMES_US = {"default": 4000, "hot": 3600, "cool": 4280}
DEVICE = script(solutions=TIMES_US, powers=POWERS)


def tune(folder, load, device=DEVICE):
    how = "--device", "cpu", "--workers", 1, "--provider", throttling.NAME, "--load", load
    return sweep("run", "--size", "8x8x8", *how, "-o", folder, env=device)


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    tune(folder := tmp_path_factory.mktemp("steady"), "steady")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_steady_winner_holds_and_the_folder_is_left_as_it_was(steady):
    (winner,) = rows(steady, "winners")
    assert (winner["solution"], winner["load"], winner["tied_with"]) == ("cool", "steady", [])
    before = contents(steady)
    found = json.loads(sweep("verify", steady, "--json", env=DEVICE).stdout)
    (problem,) = found["problems"]
    assert (problem["problem_id"], problem["status"]) == (winner["problem_id"], "holds")
    assert problem["reported_speedup"] == winner["speedup"]
    assert problem["speedup"] == found["speedup"] == pytest.approx(4800 / 4280, rel=0.01)
    assert found["speedup_low"] <= found["speedup"] <= found["speedup_high"]
    assert contents(steady) == before


def test_every_block_has_its_clock_and_power(steady):
    blocks = [row for row in rows(steady, "results") if "steady" in row["stage"]]
    assert {row["solution"] for row in blocks} == TIMES_US.keys()
    for row in blocks:
        assert len(row["samples_us"]) == len(row["clocks_mhz"]) == len(row["powers_w"])
        clock_mhz = throttling.FULL_CLOCK_MHZ / max(POWERS[row["solution"]], 1)
        assert row["clocks_mhz"][-1] == pytest.approx(clock_mhz, rel=0.01)


def test_a_burst_winner_that_does_not_hold_is_exposed(tmp_path):
    tune(tmp_path, "burst")
    (winner,) = rows(tmp_path, "winners")
    assert (winner["solution"], winner["load"]) == ("hot", "burst") and winner["speedup"] > 1.05
    printed = sweep("verify", tmp_path, status=1, env=DEVICE).stdout
    assert "SLOWER than the default" in printed
    assert f"reported {winner['speedup']:.3f}x, held 0.8" in printed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"behaviours": {"cool": "returns_nan"}}, "wrong"),
        ({"behaviours": {"cool": "aborts"}}, "crashed"),
        ({"solutions": {"default": 4000}}, "does not offer it"),
    ],
)
def test_a_winner_that_fails_here_is_exposed(steady, change, cause):
    device = script(**{"solutions": TIMES_US, "powers": POWERS} | change)
    found = json.loads(sweep("verify", steady, "--json", status=1, env=device).stdout)
    (problem,) = found["problems"]
    assert (problem["status"], problem["speedup"]) == ("failed", None)
    assert cause in problem["reason"]


def test_a_replay_is_refused(tmp_path):
    copy = shutil.copytree(FROZEN / "0.1.0", tmp_path / "run")
    assert "is a replay, and has nothing to launch" in sweep("verify", copy, status=2).stderr
