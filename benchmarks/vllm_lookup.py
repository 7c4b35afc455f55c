"""Checks that vLLM, given a run's exported files, picks the run's winners for vLLM's kernels.

    python -m benchmarks.vllm_lookup out/ tuned/

vLLM's own functions choose each config for PyTorch's tensors, as they do in a server. The dense
files go into a copy of its source. The exit status is 1 if any layer gets another config.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks import vllm_moe
from benchmarks.tables import print_table
from sweep.core.trials import split_key
from sweep.providers.names import config_from_name
from sweep.store.stored import StoredRun

_DENSE = "vllm.model_executor.layers.quantization.utils.fp8_utils"


class _KeepsConfig:
    """A _KeepsConfig takes the place of the dense kernel, and keeps the keywords of its launch."""

    def __getitem__(self, grid):
        return lambda *_, **keywords: setattr(self, "config", keywords)


def deploy(files, scratch):
    """Returns the folder of a copy of vLLM that has the dense files, as the export advises."""
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    copy = shutil.copytree(vllm_moe.installed(), scratch / "vllm", ignore=ignored)
    configs = scratch.joinpath(*_DENSE.split(".")).with_name("configs")
    for path in files.glob("N=*.json"):
        shutil.copy(path, configs)
    os.environ["VLLM_TUNED_CONFIG_FOLDER"] = str(files)
    return copy


def chosen_configs(root, problems):
    kernel = _KeepsConfig()
    dense = vllm_moe.package(root, _w8a8_triton_block_scaled_mm=kernel).module(_DENSE)
    for problem in problems:
        if problem.experts:
            yield vllm_moe.looked_up(problem)
            continue
        x, x_scales = vllm_moe.random_fp8(problem.n, problem.k, rows_per_scale=1)
        w, w_scales = vllm_moe.random_fp8(problem.m, problem.k, rows_per_scale=vllm_moe.BLOCK)
        dense.w8a8_triton_block_scaled_mm(x, w, x_scales, w_scales, [vllm_moe.BLOCK] * 2)
        yield kernel.config


def vllms_results(run):
    """Returns the result of vLLM's own kernel, for each block-scaled problem that has one."""
    [outcomes] = run.outcomes.values()
    return {
        entry.problem: part
        for id, entry in zip(run.problems, run.entries, strict=True)
        for part in outcomes[id].parts
        if entry.problem.blocks
        if {split_key(key or "")[0] for key in (part.winner, part.default)} == {"vllm"}
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("files", type=Path, help="from `sweep export --format vllm --min-gain 0`")
    given = parser.parse_args()
    if not (results := vllms_results(StoredRun(given.run))):
        raise SystemExit(f"{given.run} has no block-scaled layer that was tuned with vllm")
    missed = set()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = chosen_configs(deploy(given.files.resolve(), Path(scratch)), results)
        for (problem, result), config in zip(results.items(), chosen, strict=True):
            winner = config_from_name(split_key(result.winner)[1])
            if not winner.items() <= config.items():
                missed.add(problem)
                print(f"{problem}: the winner is {winner}, and vLLM picks {config}")
    rows = []
    for kind, is_moe in ("MoE", True), ("Dense", False):
        own = {problem for problem in results if bool(problem.experts) == is_moe}
        gains = sum(results[each].winner != results[each].default for each in own)
        rows.append([kind, len(own), gains, len(own - missed)])
    print_table(("Kernel", "Problems", "Winner is not the default", "vLLM picks the winner"), rows)
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
