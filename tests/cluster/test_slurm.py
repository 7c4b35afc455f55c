"""cluster/slurm.sh. Scripts imitate `srun` and the workers' `ray start`."""

import pytest

from tests.cluster.sandbox import open_sandbox
from tests.cluster.sweeps import SMI, arguments, assert_right_winners, buses, devices
from tests.standin import rocm_environment
from tests.support.command import ROOT, environment, wait_for, write_program

# Two nodes of one GPU each, which Slurm names in every vendor's variable.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
trap 'kill $(jobs -p); wait' TERM
for gpu in 1 3; do
    SLURM_GPUS_ON_NODE=1 ROCR_VISIBLE_DEVICES=$gpu CUDA_VISIBLE_DEVICES=$gpu "$@" &
done
wait
"""
RAY = """#!/bin/bash
[[ $2 == --head ]] && exec python -m ray.scripts.scripts "$@"
exec python -m tests.cluster.node "${@:2}"
"""


@pytest.mark.slow
def test_the_script_joins_two_nodes_and_leaves_none_running(tmp_path):
    for name, script in ("srun", SRUN), ("ray", RAY):
        write_program(tmp_path / name, script)
    variables = rocm_environment(devices=4) | {
        "PYTHONPATH": f"{SMI}:{environment()['PYTHONPATH']}",
        "SLURM_JOB_ID": 7,
        "SLURM_JOB_NUM_NODES": 2,
        "ROCR_VISIBLE_DEVICES": 1,
        "CUDA_VISIBLE_DEVICES": 1,
    }
    with open_sandbox(tmp_path) as sandbox:
        variables["PATH"] = f"{tmp_path}:{sandbox.run('printenv', 'PATH').strip()}"
        sandbox.close_gates(32, 48)
        command = ROOT / "cluster/slurm.sh", *arguments(32, 48), "-o", "out"
        sweep = sandbox.start(*command, env=variables)
        sweep.wait_for(lambda: sandbox.held() == 2, "both GPUs are at work")
        sandbox.open_gates(32, 48)
        sweep.finish()
        wait_for(lambda: not sandbox.gpu_nodes(), "the nodes to end")
    assert_right_winners(tmp_path / "out", [32, 48], ["gfx942"])
    assert buses(devices(tmp_path / "out")["gfx942"]) == [1, 3]
