import json

import pytest

from sweep.analysis.compare.conditions import pair_models
from sweep.core.problem import Problem
from tests.support.replayed import recording, replayed, sweep_here

ONE, TWO, THREE = (Problem.create(m, 64, 64) for m in (64, 128, 256))
BASE = {ONE: {"stock": [200.0], "quick": [100.0]}, TWO: {"stock": [400.0], "quick": [300.0]}}


@pytest.fixture
def a(tmp_path):
    return replayed(tmp_path / "a", recording(BASE))


@pytest.fixture
def b(tmp_path):
    return lambda times, **more: replayed(tmp_path / "b", recording(times, **more))


def compared(a, b, *options, status=0):
    return json.loads(sweep_here("compare", a, b, "--json", *options, status=status).stdout)


def mismatches(role):
    return [each["finding"] for each in role["problems"]], role["workload"]["finding"]


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_repeat_passes_in_silence(a, b):
    done = sweep_here("compare", a, b(BASE))
    assert "No regression" in done.stdout and not done.stderr


def test_winners_and_defaults_are_judged_apart(a, b):
    later = b(BASE | {ONE: {"stock": [160.0], "other": [150.0]}}, calls={ONE: 10})
    (device,) = compared(a, later, status=1)["devices"]
    assert mismatches(device["winners"]) == (["regression", "same"], "regression")
    assert mismatches(device["defaults"]) == (["gain", "same"], "gain")
    whole = device["winners"]["workload"]
    assert (whole["a_us"], whole["b_us"]) == (1300, 1800)
    done = sweep_here("compare", a, later, status=1)
    assert "+50.0%" in done.stdout and "1 of 2 problems regressed from A to B" in done.stdout
    assert "the calls differ for 1 problem" in done.stderr
    assert compared(a, later, "--threshold", "60%")["regressions"] == 0


def test_a_noisy_final_proves_nothing(tmp_path, b):
    # Launches this long are sampled one by one.
    steady = replayed(tmp_path / "a", recording({ONE: {"stock": [100e3]}}))
    noisy = b({ONE: {"stock": [90e3, 150e3, 150e3]}})
    (problem,) = compared(steady, noisy)["devices"][0]["winners"]["problems"]
    assert problem["ratio"] == 1.5 and problem["finding"] == "same"


def test_a_lost_winner_is_a_regression_and_a_missing_problem_is_not(a, b):
    later = b({ONE: {"stock": "[red]gone\x1b[2J"}, THREE: {"stock": [9.0]}})
    (device,) = compared(a, later, status=1)["devices"]
    kinds = {each["problem_id"]: each["kind"] for each in device["unmatched"]}
    assert kinds == {ONE.id: "lost_winner", TWO.id: "only_in_a", THREE.id: "only_in_b"}
    shown = sweep_here("compare", a, later, status=1).stdout
    assert "[red]gone" in shown and "\x1b" not in shown
    assert "no problem has a winner in both" in sweep_here("compare", later, a, status=2).stderr


def test_a_partial_comparison_says_so_and_fails_only_when_strict(a, b):
    later = b({ONE: BASE[ONE]})
    verdict = sweep_here("compare", a, later).stdout.splitlines()[-1]
    assert verdict == "No regression from A to B; compared only 1 of 2 problems"
    found = compared(a, later, "--strict", status=1)
    assert (found["compared"], found["problems"], found["regressions"]) == (1, 2, 0)
    sweep_here("compare", a, a, "--strict")


def test_an_unfinished_run_compares_as_far_as_it_got(a, b):
    later = b({ONE: BASE[ONE]})
    wanted = json.loads((a / "manifest.json").read_text())["problems"]
    edit_manifest(later, lambda manifest: manifest.update(problems=wanted))
    for path in later.glob("*.parquet"):
        path.unlink()
    (device,) = compared(a, later)["devices"]
    assert mismatches(device["winners"]) == (["same"], "same")
    assert [each["reason"] for each in device["unmatched"]] == ["unfinished in B"]
    for path in later.glob("trials/*"):
        path.unlink()
    assert "has finished no problem" in sweep_here("compare", a, later, status=2).stderr


def measured(folder, model, build, hip, workers):
    def change(manifest):
        record = {"bus_id": "", "versions": {"hip": hip}}
        manifest["devices"][model] |= {
            "runtime": "hip",
            "builds": {"hipblaslt": build},
            "workers": dict.fromkeys(workers, record),
        }

    edit_manifest(folder, change)


def test_other_conditions_are_named(a, b):
    def change(manifest):
        manifest["settings"] |= {"protocol": "fixed", "validate": "all", "max_trials": 5}
        timing = {"rotating_bytes": 2**29, "workspace_bytes": 2**25, "flush": True}
        manifest["problems"][ONE.id]["timing"] |= timing

    later = b(BASE, model="newer")
    measured(a, "gpu", "1.0", "6", ["10.0.0.1:gpu0", "10.0.0.1:gpu1"])
    assert "B is a replay" in sweep_here("compare", a, later).stderr
    measured(later, "newer", "1.1", "7", ["node:gpu0", "node:gpu0.1"])
    edit_manifest(later, change)
    assert sweep_here("compare", a, later).stderr.replace("warning: ", "").splitlines() == [
        "--protocol is race in A and fixed in B",
        "--validate is off in A and all in B",
        "--max-trials is unset in A and 5 in B",
        "the device is gpu in A and newer in B",
        "hipblaslt is 1.0 in A and 1.1 in B",
        "hip is 6 in A and 7 in B",
        "in B, workers shared a GPU and disturbed each other",
        "rotation is 0.0 MiB in A and 512.0 MiB in B, for 1 problem",
        "workspace is 0.0 MiB in A and 32.0 MiB in B, for 1 problem",
        "flush is off in A and on in B, for 1 problem",
    ]


@pytest.mark.parametrize(
    ("in_a", "in_b", "pairs"),
    [
        (["x", "y"], ["y", "x"], [("x", "x"), ("y", "y")]),
        (["x", "y"], ["replay of y"], [("y", "replay of y")]),
        (["x", "y"], ["x", "z"], [("x", "x"), ("y", "z")]),
        (["x"], ["y", "z"], [("x", "y"), ("x", "z")]),
        (["w", "x"], ["y", "z"], []),
    ],
)
def test_models_pair(in_a, in_b, pairs):
    assert pair_models(in_a, in_b) == pairs


def test_a_model_without_a_partner_is_named(a, tmp_path):
    both = replayed(tmp_path / "b", recording(BASE), recording(BASE, "other"))
    assert "only B has results for other" in sweep_here("compare", a, both).stderr


def test_bad_input(a, tmp_path):
    assert "is no folder" in sweep_here("compare", a, tmp_path / "absent", status=2).stderr
    for bad in ("5", "-1%", "nan", "much"):
        assert "--threshold" in sweep_here("compare", a, a, f"--threshold={bad}", status=2).stderr
