"""A model's MoE layers with the configs that vLLM looks up: an application for `sweep ab`.

    sweep ab tuned/E=*.json --metric 'layers: .*' -- python -m benchmarks.moe_layers config.json

The figure is the time of all MoE layers of one step, summed over the token counts.
"""

import argparse

import torch

from benchmarks import vllm_moe

_WEIGHT_COPIES = 4  # a step never finds a layer's weights in the cache


def layer_us(problem, copies, seconds):
    config = vllm_moe.looked_up(problem)
    layers = [vllm_moe.Layer(problem, weights, config) for weights in copies]
    replay = vllm_moe.replayable(layers)
    replays = int(seconds / vllm_moe.elapsed_s(replay)) + 1
    spent_s = vllm_moe.elapsed_s(lambda: [replay() for _ in range(replays)])
    return 1e6 * spent_s / replays / len(layers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--tp", type=int, default=1)
    parser.add_argument("--tokens", default="1,16,128,512")
    parser.add_argument("--seconds", type=float, default=0.4, help="for each token count")
    given = parser.parse_args()
    torch.manual_seed(0)
    planned = vllm_moe.moe_problems(given.model, tp=given.tp, tokens=given.tokens)
    copies = [vllm_moe.random_weights(planned[0].problem) for _ in range(_WEIGHT_COPIES)]
    total_us = 0
    for each in planned:
        time_us = layer_us(each.problem, copies, given.seconds)
        print(f"{each.problem.n} tokens on {vllm_moe.DEVICE_NAME}: {time_us:.2f} us")
        total_us += each.calls * time_us
    print(f"layers: {total_us:.2f} us")


if __name__ == "__main__":
    main()
