"""From an installed server to its file, on a small package in vLLM's form."""

import json
import shutil
import sys

import pytest

from sweep import SweepError, Unsupported
from sweep.app.inputs import draft_workload, providers_of_files
from sweep.core.options import RunOptions
from sweep.exporters.check import check_file
from sweep.exporters.formats import export_run
from sweep.providers.names import config_from_name
from sweep.servers import installation
from sweep.servers.layers import BLOCK_FP8, HALF, USUAL_TOKENS, layer
from tests.support.command import ROOT
from tests.support.engine import sweep_context_into, sweep_inline, workload_of
from tests.support.recorded import TOO_DEEP, on_cpu, verdicts, with_scripted_times

NAME = "N=128,K=256,device_name=cpu,dtype=fp8_w8a8,block_shape=[128,128].json"
UTILS = "vllm/model_executor/layers/quantization/utils"
LAYER = layer(128, 5, 256, BLOCK_FP8).for_arch("cpu")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(shutil.copytree(ROOT / "tests/standin/servers", tmp_path / "site"))
    yield tmp_path / "site"
    installation._installation.cache_clear()
    installation._identity.cache_clear()


def test_its_kernel_runs_from_source_and_too_deep_a_step_is_caught(site):
    default, listed, deep = verdicts(on_cpu("vllm"), LAYER, "BLOCK_SIZE_K=64", unlisted=[TOO_DEEP])
    assert (default, listed, deep[0]) == (("ok",), ("ok",), "wrong")
    assert "vllm" not in sys.modules


def test_the_baseline_is_the_shipped_file_or_else_the_launchers_own(site):
    def default():
        return on_cpu("vllm").providers[0].default(LAYER, 0).handle

    assert default()["BLOCK_SIZE_N"] == 16
    shipped = {"1": default() | {"num_warps": 2}, "8": default() | {"num_warps": 8}}
    (site / UTILS / "configs").mkdir()
    (site / UTILS / "configs" / NAME).write_text(json.dumps(shipped))
    assert default() == shipped["8"]


def test_an_installation_that_is_not_understood_is_named_with_its_version(site):
    (site / "vllm-9.1.dist-info").mkdir()
    (site / "vllm-9.1.dist-info/METADATA").write_text("Name: vllm\nVersion: 9.1\n")
    with pytest.raises(Unsupported, match=r"does not understand vLLM 9.1 in .* has no try_get"):
        on_cpu("vllm").providers[0].default(layer(64, 4, 64, HALF, experts=2, top_k=1), 0)


def test_an_absent_server_says_how_to_get_it():
    with pytest.raises(SweepError, match="SGLang is not installed; install it, or put"):
        on_cpu("sglang")


@pytest.mark.parametrize(("elsewhere_us", "at_9"), [(60, None), (150, 16)])
def test_a_run_becomes_a_file_that_checks_clean_and_reads_back(site, tmp_path, elsewhere_us, at_9):
    def time_us(problem, config):
        if config["BLOCK_SIZE_N"] == 16:
            return 100
        return 50 if config["GROUP_SIZE_M"] == problem.n else elsewhere_us

    workload = workload_of(*(layer(128, tokens, 256, BLOCK_FP8) for tokens in (8, 16)))
    for problem in workload.entries:
        name = f"GROUP_SIZE_M={problem.n},BLOCK_SIZE_K=128,BLOCK_SIZE_M=16,BLOCK_SIZE_N=128"
        workload.add_warm_start(problem, name, "vllm")
    sweep_context_into(tmp_path / "run", with_scripted_times("vllm", time_us), workload)

    lines, _ = export_run(str(tmp_path / "run"), "vllm", tmp_path / "out")
    assert UTILS in "\n".join(
        lines
    ) and "on the CPU, which says nothing of a GPU: 2.000x" in "".join(lines)
    entries = json.loads((path := tmp_path / "out" / NAME).read_text())
    assert {int(key) for key in entries} >= set(USUAL_TOKENS)
    assert (entries["8"]["GROUP_SIZE_M"], entries["16"]["GROUP_SIZE_M"]) == (8, 16)
    assert entries["7"]["BLOCK_SIZE_N"] == entries["17"]["BLOCK_SIZE_N"] == 16
    # Where each winner loses at the other's count, the counts between them keep the default.
    assert entries.get("9", {}).get("BLOCK_SIZE_N") == at_9
    assert not check_file(str(path)).faults

    again = draft_workload([str(path)], RunOptions())
    assert providers_of_files(again) == ("vllm",)
    [warm_start] = again.entries[layer(128, 8, 256, BLOCK_FP8)].warm_starts
    assert config_from_name(warm_start.name) == entries["8"]


def test_an_added_token_count_launches_no_reused_neighbour(site):
    launched = set()

    def time_us(problem, config):
        launched.add(problem.n)
        return 50 if config["GROUP_SIZE_M"] == problem.n else 100

    def swept(*counts, **more):
        workload = workload_of(*(layer(128, tokens, 256, BLOCK_FP8) for tokens in counts))
        for problem in workload.entries:
            name = f"GROUP_SIZE_M={problem.n},BLOCK_SIZE_K=128,BLOCK_SIZE_M=16,BLOCK_SIZE_N=128"
            workload.add_warm_start(problem, name, "vllm")
        launched.clear()
        return sweep_inline(with_scripted_times("vllm", time_us), workload, **more)

    old = swept(8)
    added = swept(8, 16, reused=old.outcomes).result
    assert launched == {16}
    assert old.result.winner in [trial.key for trial in added.sibling_trials]


def test_a_layer_of_another_library_takes_one_line_of_the_export(site, tmp_path):
    heads = (layer(64, tokens, 256, HALF) for tokens in (1, 2, 4))
    context = with_scripted_times("vllm", lambda problem, config: 100)
    sweep_context_into(
        tmp_path / "run", context, workload_of(layer(128, 8, 256, BLOCK_FP8), *heads)
    )
    lines, _ = export_run(str(tmp_path / "run"), "vllm", tmp_path / "out")
    assert [line for line in lines if line.startswith("Left out")] == [
        "Left out, with no result of vllm: 64x1x256 TN bf16, and 2 more with its m and k"
    ]
