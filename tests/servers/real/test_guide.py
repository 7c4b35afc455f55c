"""The guide for vLLM, and the PyTorch application that loads what it exports."""

import json
import subprocess
import sys

from sweep.app.inputs import draft_workload
from sweep.core.options import RunOptions
from tests.support.command import ROOT, environment, write_program
from tests.support.engine import sweep_context_into, workload_of
from tests.support.manual import follow, script_of
from tests.support.recorded import TIMING, with_scripted_times

WINNER = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 256, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 7}
BENCHMARK = """#!/bin/sh
ls "$VLLM_TUNED_CONFIG_FOLDER"/E=4,* && rate=110 || rate=100
echo "Output token throughput (tok/s):         $rate.00"
"""
# It runs a layer with the config that vLLM finds, and compares it with PyTorch's own products.
APPLICATION = """
import json, torch
from benchmarks import vllm_moe

def whole(values, scales, rows):
    return values.double() * scales.repeat_interleave(rows, -2).repeat_interleave(128, -1)

[problem] = [each.problem for each in vllm_moe.moe_problems("configs/model", tp=2, tokens="16")]
weights = vllm_moe.random_weights(problem)
config = vllm_moe.looked_up(problem)
(layer := vllm_moe.Layer(problem, weights, config))()
up, down = (whole(*each, 128)[layer.chosen] for each in weights)
x, hidden = (whole(*each, 1) for each in layer.inputs)
right = (
    torch.einsum("tenk,tk->ten", up, x),
    torch.einsum("tenk,tek,te->ten", down, hidden.view(16, 2, -1), layer.shares.double()),
)
errors = [float((a - b).norm() / b.norm()) for a, b in zip(layer.outputs, right)]
print(json.dumps([config, errors]))
"""


def test_from_a_model_to_a_file_that_vllm_runs_with(tmp_path):
    # Scripted times take the place of the two commands that need a GPU.
    entries = draft_workload(
        [str(ROOT / "configs/model")], RunOptions.parse({"tp": 2, "tokens": "16"})
    ).entries
    workload = workload_of(*(each for each in entries if each.blocks), timing=TIMING)
    for each in workload.entries:
        workload.add_warm_start(each, ",".join(f"{k}={v}" for k, v in WINNER.items()), "vllm")
    context = with_scripted_times("vllm", lambda _, at: 50 if at["GROUP_SIZE_M"] == 7 else 100)
    sweep_context_into(tmp_path / "out", context, workload)
    write_program(tmp_path / "benchmark.sh", BENCHMARK)

    script = script_of("docs/serving.md", without=("sweep run", "sweep verify"))
    said = follow(script.replace("MODEL --tp 8", "configs/model --tp 2"), tmp_path)
    assert len(list(tmp_path.glob("tuned/*.json"))) == 3 and "1.100x" in said

    env = environment(TRITON_INTERPRET=1, VLLM_TUNED_CONFIG_FOLDER=tmp_path / "tuned")
    said = subprocess.check_output([sys.executable, "-c", APPLICATION], env=env, cwd=tmp_path)
    config, errors = json.loads(said.splitlines()[-1])
    assert WINNER.items() <= config.items() and max(errors) < 0.01

    def lookup():
        command = [sys.executable, "-m", "benchmarks.vllm_lookup", "out", "tuned"]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-3:-1]

    assert lookup() == (0, ["| MoE | 1 | 1 | 1 |", "| Dense | 2 | 2 | 2 |"])
    for kind in "EN":
        next(tmp_path.glob(f"tuned/{kind}=*.json")).unlink()
    assert lookup() == (1, ["| MoE | 1 | 1 | 0 |", "| Dense | 2 | 2 | 1 |"])
