"""How long the method of vLLM's benchmark_moe.py takes on one GPU, from a sample of its space.

    python -m benchmarks.versus_vllm_tuner 'E=512,N=128,....json' --hidden-size 2048 --top-k 10

For each config and token count it makes the weights anew, compiles, captures 10 calls, and replays
them 5 + 20 times. vLLM also routes, sorts and quantises in each call, so its own time is longer.
`benchmarks.whole_command` gives gemm-sweep's time for the same input.
"""

import argparse
import itertools
import os
import random
import tempfile
import time
from contextlib import suppress

from triton.runtime.errors import OutOfResources

from benchmarks import vllm_moe
from benchmarks.tables import print_table

# With block scales, vLLM keeps only the N and K that are multiples of the block.
_NVIDIA_SPACE = {
    "BLOCK_SIZE_M": (16, 32, 64, 128, 256),
    "BLOCK_SIZE_N": (128, 256),
    "BLOCK_SIZE_K": (128, 256),
    "GROUP_SIZE_M": (1, 16, 32, 64),
    "num_warps": (4, 8),
    "num_stages": (2, 3, 4, 5),
}
_CALLS, _REPLAYS = 10, 5 + 20


def config_s(config, problems):
    """Times a config at every token count, since they share what is compiled."""
    started_s = time.perf_counter()
    for problem in problems:
        with suppress(OutOfResources):
            layer = vllm_moe.Layer(problem, vllm_moe.random_weights(problem), config)
            replay = vllm_moe.replayable([layer] * _CALLS)
            for _ in range(_REPLAYS):
                vllm_moe.elapsed_s(replay)
    return time.perf_counter() - started_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="a server's MoE file, or another input with such layers")
    parser.add_argument("--hidden-size", type=int)
    parser.add_argument("--top-k", type=int)
    parser.add_argument("--sample", type=int, default=5, help="pairs of configs to time")
    given = parser.parse_args()
    planned = vllm_moe.moe_problems(given.input, hidden_size=given.hidden_size, top_k=given.top_k)
    problems = [each.problem for each in planned]
    space = [
        dict(zip(_NVIDIA_SPACE, values, strict=True))
        for values in itertools.product(*_NVIDIA_SPACE.values())
    ]
    # The launcher cuts a K of 256 to the block, so such a config compiles nothing new.
    # The sample has both of a pair, as the whole space does.
    shallow = [config for config in space if config["BLOCK_SIZE_K"] == vllm_moe.BLOCK]
    first, *drawn = random.Random(0).sample(shallow, given.sample + 1)
    sample = [each | {"BLOCK_SIZE_K": k} for each in drawn for k in _NVIDIA_SPACE["BLOCK_SIZE_K"]]
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        config_s(first, problems[:1])  # what happens once must not be scaled up
        spent_s = sum(config_s(config, problems) for config in sample)
    whole_s = spent_s / len(sample) * len(space)
    print_table(
        ["Device", "Token counts", "Configs", "Sample, s", "Whole space, s"],
        [
            [
                *(vllm_moe.DEVICE_NAME, len(problems), f"{len(sample)} of {len(space)}"),
                *(f"{spent_s:.1f}", f"{whole_s:.0f}"),
            ]
        ],
    )


if __name__ == "__main__":
    main()
