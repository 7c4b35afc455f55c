import subprocess
import sys
from dataclasses import replace
from statistics import mean

import pytest

from benchmarks.shared_code import replay
from sweep.app.replay.recording import read_run
from sweep.app.replay.replay import losses, play
from sweep.app.replay.table import read_table
from sweep.core.options import Settings
from tests.support.command import environment, rows, shared, sweep
from tests.support.scripted import NAME, rivals_of, script


def time_us(m, tile, depth):
    return m + abs(tile - 48) + depth / 10


@pytest.fixture
def table(tmp_path):
    lines = [
        f"{m},8,8,1,MT{tile}x32x{depth},{time_us(m, tile, depth)}\n"
        for m in (100, 200)
        for tile in range(8, 168, 8)
        for depth in range(1, 11)
    ]
    (path := tmp_path / "times.csv").write_text("m,n,k,batch,solution,time_us\n" + "".join(lines))
    return path


def mean_loss(recording, **chosen):
    updates = play(recording, Settings(validate="off", **chosen))
    return mean(losses(recording, {id: effects.outcome for _, id, effects in updates}))


def test_results_hold_just_the_cells_that_were_asked_for(table, tmp_path):
    command = "replay", table, "-o", tmp_path / "out", "--max-trials", 30
    done = sweep(*command)
    results = rows(tmp_path / "out", "results")
    assert len({(row["m"], row["solution"]) for row in results}) == 2 * 30
    for row in results:
        tile, _, depth = map(int, row["solution"][2:].split("x"))
        assert row["time_us"] == pytest.approx(time_us(row["m"], tile, depth))
    assert done.stdout.count("30 of 200 (15%, model)") == 2
    assert {row["device"] for row in rows(tmp_path / "out", "winners")} == {"replay"}

    sweep(*command)
    assert rows(tmp_path / "out", "results") == results
    table.write_text(table.read_text().replace("100.1", "100.2"))
    assert "replays other times" in sweep(*command, status=2).stderr


@pytest.mark.parametrize("search", ["genetic", "model"])
def test_cells_that_were_not_asked_for_have_no_say(table, search):
    def asked(recording):
        updates = play(recording, Settings(validate="off", search=search, max_trials=20))
        batches = [effects.trials for _, _, effects in updates if effects.trials]
        return [(row["m"], row["solution"]) for batch in batches for row in batch.to_pylist()]

    first = asked(recording := read_table(str(table)))
    cells = {
        problem: {k: c if (problem.m, k.split(":")[1]) in first else [1] for k, c in own.items()}
        for problem, own in recording.cells.items()
    }
    assert asked(replace(recording, cells=cells)) == first


def test_a_replay_does_not_import_ray(table, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "sweep", "replay", table]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "pyarrow" in imported and "ray" not in imported


def test_an_earlier_run_replays_with_its_default_and_its_failures(tmp_path):
    env = script(solutions=rivals_of(50, 80, step_us=1) | {"writes_nothing": 1})
    options = "--size", "8x8x8", "--dtype", "f8", "--device", "cpu", "--provider", NAME
    sweep("run", *options, "-o", tmp_path / "run", env=env)
    (cells,) = read_run(str(tmp_path / "run"))[0].cells.values()
    assert cells["scripted:writes_nothing"].startswith("recorded as wrong")
    sweep("replay", tmp_path / "run", "-o", tmp_path / "again")
    (row,) = rows(tmp_path / "again", "winners")
    assert (row["device"], row["a_type"], row["provider"]) == ("replay of cpu", "f8", "scripted")
    assert (row["solution"], row["speedup"]) == ("rival_0", 1.25)
    assert "has no manifest.json" in sweep("replay", tmp_path, status=2).stderr


def test_on_real_mi250x_times_three_percent_is_enough():
    recording = read_table(str(shared("measured/matrix_mi250x_f16_nn.csv.gz")))
    model, genetic, random = (
        mean_loss(recording, search=search, max_trials=116)
        for search in ("model", "genetic", "random")
    )
    assert model <= 0.007 and genetic < 0.7 * random


def test_on_real_mi250x_times_the_surrogate_loses_little_at_one_percent():
    recording = read_table(str(shared("measured/matrix_mi250x_f16_nn.csv.gz")))
    assert mean_loss(recording, search="model", max_trials=38) <= 0.015


def test_on_real_triton_times_token_counts_share_most_of_their_configs():
    recording = read_table(str(shared("measured/matrix_h100_triton_block_fp8.csv.gz")))
    loss, distinct = replay(recording, trials=40, seed=0)
    assert loss <= 0.015 and distinct <= 160


def test_on_real_noise_the_race_finds_the_best():
    recording = read_table(str(shared("measured/samples_mi250x_convolution.csv.gz")))
    assert max(mean_loss(recording, seed=seed) for seed in range(5)) <= 0.01
