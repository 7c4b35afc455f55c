"""`ray job submit` under Ray's real autoscaler, whose nodes are processes on this machine."""

import re
import shutil
from pathlib import Path

import pytest

from tests.cluster.sandbox import kill_node, open_sandbox
from tests.cluster.sweeps import arguments, assert_right_winners, devices
from tests.standin import rocm_environment
from tests.support.command import shared, wait_for

HEAD_ID = "f" * 51 + "00000"
FREE, HELD, LAST = 96, (80, 64, 48), 32  # the larger a problem, the sooner it starts


@pytest.fixture
def cluster(tmp_path):
    config = shared("tools/local-autoscaler.yaml")  # up to two nodes of two MI300X each
    variables = rocm_environment(devices=2) | {
        "RAY_FAKE_CLUSTER": 1,
        "RAY_enable_autoscaler_v2": 1,
        "AUTOSCALER_UPDATE_INTERVAL_S": 1,
    }
    with open_sandbox(tmp_path, **variables) as sandbox:
        sandbox.run(
            *("ray", "start", "--head", "--num-cpus", 1, "--object-store-memory", 200_000_000),
            *("--autoscaling-config", config),
            env={"RAY_CLOUD_INSTANCE_ID": HEAD_ID, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID},
        )
        yield sandbox


@pytest.mark.timeout(600)
def test_a_job_scales_from_zero_survives_a_lost_node_and_scales_back(cluster, tmp_path):
    (tmp_path / "job").mkdir()
    shutil.copy(Path(__file__).with_name("gated.py"), tmp_path / "job")
    ms = [FREE, *HELD, LAST]
    cluster.close_gates(*HELD, LAST)
    assert not cluster.gpu_nodes()

    job = cluster.start(
        *("ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", "job"),
        *("--", "python", "-m", "sweep", "run", "-o", "out", "--arch", "gfx942"),
        *arguments(*ms, provider="gated.py:Gated"),
    )
    job.wait_for(lambda: cluster.held() == 4, "four GPUs are at work")
    lost, _ = cluster.gpu_nodes()
    assert cluster.ask_ray("sweep.app.actors.pool.surely_static()") == "False"

    kill_node(lost)
    job.wait_for(lambda: cluster.held() == 6, "a new node takes over the lost work")
    assert len(cluster.gpu_nodes()) == 2

    cluster.open_gates(*HELD)
    job.wait_for(lambda: len(cluster.gpu_nodes()) == 1, "the idle node leaves")

    cluster.open_gates(LAST)
    said = job.finish()
    wait_for(lambda: not cluster.gpu_nodes(), "the last node to leave")

    assert len(re.findall(r"notice: \S+ was lost", said)) == 2, said
    folder = Path(re.search(r"Results are in (\S+)", said)[1])
    assert folder == Path(cluster.run("printenv", "HOME").strip(), "gemm-sweep/out")
    assert f"results go to {folder} on this node" in said
    assert_right_winners(folder, ms, ["gfx942"])
    assert devices(folder)["gfx942"]["accelerator"] == "AMD-Instinct-MI300X-OAM"
    assert "(raylet)" not in said
