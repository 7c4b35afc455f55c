"""A cluster without an autoscaler: one MI300X node and one MI355X node.

The tests share it, and the last one takes it apart.
"""

import json
import re

import pytest

from tests.cluster.sandbox import kill_node, open_sandbox
from tests.cluster.sweeps import SMI, arguments, assert_right_winners, buses, devices
from tests.standin import rocm_environment
from tests.support.command import environment, rows

ADDRESS = "127.0.0.1:6379"
SMALL = ("--num-cpus", 0, "--object-store-memory", 100_000_000)
SWEEP = ("python", "-m", "sweep")
# The same command, but it waits 1 s in place of 30 s for a node to join such a cluster.
IMPATIENT_SWEEP = (
    "python",
    "-c",
    "import sweep.app.actors.scaler as s, sweep.cli; s._BRIEF_WAIT_S = 1; sweep.cli.main()",
)


def add_node(cluster, *options, env):
    """It cannot see the driver's folder."""
    hidden = 'mount -t tmpfs none "$0" && exec "$@"'
    return cluster.start(
        *("unshare", "--mount", "sh", "-c", hidden, cluster.folder / "head"),
        *("python", "-m", "tests.cluster.node", "--address", ADDRESS, *SMALL, *options),
        env=env,
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    (folder / "head/driver").mkdir(parents=True)
    with open_sandbox(folder, AUTOSCALER_UPDATE_INTERVAL_S=1) as sandbox:
        sandbox.run("ray", "start", "--head", *SMALL, "--include-dashboard", "false")
        # Ray recognises these GPUs by itself. Slurm has granted the last two of four.
        recognised = rocm_environment("gfx942", devices=4) | {
            "PYTHONPATH": f"{SMI}:{environment()['PYTHONPATH']}",
            "ROCR_VISIBLE_DEVICES": "2,3",
            "HIP_VISIBLE_DEVICES": "0,1",
        }
        # Here Ray is told a count and a type, so it overlooks HIP's variable.
        told = rocm_environment("gfx950", devices=4) | {"HIP_VISIBLE_DEVICES": "3"}
        its_type = json.dumps({"accelerator_type:AMD-Instinct-MI355X-OAM": 1})
        for node in [
            add_node(sandbox, env=recognised),
            add_node(sandbox, "--num-gpus", 1, "--resources", its_type, env=told),
        ]:
            node.finish()
        yield sandbox


def start(cluster, name, *options, command=SWEEP, **more):
    folder = cluster.folder / "head/driver"
    words = *command, "run", "--address", ADDRESS, "-o", name, *options
    return cluster.start(*words, cwd=folder, **more), folder / name


def test_each_model_gets_its_own_winners_on_the_gpus_that_were_granted(cluster):
    cluster.close_gates(32, 48)
    under_slurm = {
        "ROCR_VISIBLE_DEVICES": "2,3",
        "PYTHONPATH": f"{SMI}:{environment()['PYTHONPATH']}",
    }
    sweep, folder = start(
        cluster, "mixed", *arguments(32, 48), env=under_slurm | rocm_environment()
    )
    sweep.wait_for(lambda: cluster.held() == 3, "every GPU is at work")
    cluster.open_gates(32, 48)
    sweep.finish()

    assert_right_winners(folder, [32, 48], ["gfx942", "gfx950"])
    found = devices(folder)
    assert found["gfx942"]["accelerator"] == "AMD-Instinct-MI300X-OAM"
    assert found["gfx950"]["accelerator"] == "AMD-Instinct-MI355X-OAM"
    assert (buses(found["gfx942"]), buses(found["gfx950"])) == ([2, 3], [3])
    workers = {(record["model"], name) for record in found.values() for name in record["workers"]}
    assert {(row["device"], row["worker"]) for row in rows(folder, "results")} == workers


def test_two_sweeps_share_the_cluster_by_arch_and_accelerator_under_a_cap(cluster):
    cluster.close_gates(48)
    by_arch, gfx942 = start(cluster, "a", *arguments(32, 48), "--arch", "gfx942", "--workers", 1)
    by_type, mi355x = start(cluster, "b", *arguments(32), "--accelerator", "mi355x")
    by_type.finish()
    by_arch.wait_for(cluster.held, "its worker is at work")
    cluster.open_gates(48)
    by_arch.finish()

    assert_right_winners(mi355x, [32], ["gfx950"])
    assert_right_winners(gfx942, [32, 48], ["gfx942"])
    assert len(devices(gfx942)["gfx942"]["workers"]) == 1


def test_a_wait_says_what_it_is_for(cluster):
    sweep, _ = start(cluster, "c", *arguments(32, 48), "--accelerator", "MI325X", "--wait", "1s")
    said = sweep.finish(status=2)
    assert re.fullmatch(
        r"error: waited .* for the cluster to provide 2 more MI325X GPUs; --wait sets how long.*\n",
        said,
    )


@pytest.mark.slow
def test_without_gpus_the_run_stops_and_resumes_on_a_new_node(cluster):
    options = *arguments(16, 32, 48), "--arch", "gfx950"
    cluster.close_gates(32)
    sweep, folder = start(cluster, "d", *options, command=IMPATIENT_SWEEP)
    sweep.wait_for(cluster.held, "the second problem has begun")
    for node in cluster.gpu_nodes():
        kill_node(node)
    said = sweep.finish(status=2)
    assert "2 more AMD-Instinct-MI355X-OAM GPUs, but it has none and no autoscaler" in said
    assert "the same command resumes" in said
    (finished,) = rows(folder, "winners")

    # Ray knows no type for these, as for a GPU that is newer than it, so they are asked for theirs.
    nodes = [
        add_node(cluster, "--num-gpus", 1, env=rocm_environment(arch))
        for arch in ("gfx942", "gfx950")
    ]
    for node in nodes:
        node.finish()
    sweep, _ = start(cluster, "d", *options)
    refusal = "has gfx942, and --arch asks for gfx950, so it is passed over"
    sweep.wait_for(lambda: refusal in sweep.output, "the wrong node is passed over")
    cluster.open_gates(32)

    assert "where 1 problem finished" in sweep.finish()
    assert_right_winners(folder, [16, 32, 48], ["gfx950"])
    (verified,) = (row for row in rows(folder, "winners") if row["m"] == finished["m"])
    assert (finished["verified"], verified["verified"]) == (False, True)
