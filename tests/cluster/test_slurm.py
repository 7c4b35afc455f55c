"""Sweeps under Slurm's variables. Stand-ins play `srun` and the workers' `ray start`."""

from tests.cluster.sandbox import open_sandbox
from tests.cluster.sweeps import SMI, arguments, assert_right_winners, buses, devices
from tests.standin import rocm_environment
from tests.support.command import ROOT, environment, wait_for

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


def run_on_two_gpus(sandbox, *command, **variables):
    recognised = {"PYTHONPATH": f"{SMI}:{environment()['PYTHONPATH']}"}
    sandbox.close_gates(32, 48)
    sweep = sandbox.start(
        *command,
        *arguments(32, 48),
        *("-o", "out"),
        env=rocm_environment(devices=4) | recognised | variables,
    )
    sweep.wait_for(lambda: sandbox.held() == 2, "both GPUs are at work")
    sandbox.open_gates(32, 48)
    sweep.finish()
    assert_right_winners(sandbox.folder / "out", [32, 48], ["gfx942"])
    return buses(devices(sandbox.folder / "out")["gfx942"])


def test_one_node_needs_no_script(tmp_path):
    with open_sandbox(tmp_path) as sandbox:
        used = run_on_two_gpus(sandbox, "python", "-m", "sweep", "run", ROCR_VISIBLE_DEVICES="2,3")
    assert used == [2, 3]


def test_the_script_joins_two_nodes_and_leaves_none_running(tmp_path):
    for name, script in ("srun", SRUN), ("ray", RAY):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    with open_sandbox(tmp_path) as sandbox:
        used = run_on_two_gpus(
            sandbox,
            ROOT / "cluster/slurm.sh",
            PATH=f"{tmp_path}:{sandbox.run('printenv', 'PATH').strip()}",
            SLURM_JOB_ID=7,
            SLURM_JOB_NUM_NODES=2,
            ROCR_VISIBLE_DEVICES="1",
            CUDA_VISIBLE_DEVICES="1",
        )
        wait_for(lambda: not sandbox.gpu_nodes(), "the nodes to end")
    assert used == [1, 3]
