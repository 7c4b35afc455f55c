"""The servers' own launchers, kernels and lookups judge what we record and write."""

import json
import os
import shutil
from pathlib import Path

import pytest

from sweep import Problem
from sweep.app.inputs import draft_workload
from sweep.core.options import RunOptions
from sweep.exporters.check import check_file
from sweep.exporters.formats import export_run
from sweep.kernels.targets import target_for
from sweep.providers.offer import Offer
from sweep.servers import installation
from sweep.servers.files import parse_file_name
from sweep.servers.layers import BLOCK_FP8, FP8, FP8_BY_ROW, HALF, MXFP4, layer, with_tokens
from sweep.servers.registry import server_for
from sweep.store.stored import StoredRun
from tests.jit.test_user_kernels import EXAMPLES, beside_numpy
from tests.support.engine import sweep_context_into, workload_of
from tests.support.recorded import TIMING, TOO_DEEP, compiled, on_cpu, verdicts, with_scripted_times

SITE = Path(os.environ["SWEEP_SERVERS"])
DENSE = layer(256, 5, 512, BLOCK_FP8)


def moe(tokens, precision, experts=4):
    return layer(128, tokens, 256, precision, experts=experts, top_k=2)


LAYERS = [DENSE, moe(1, BLOCK_FP8, experts=16), moe(9, BLOCK_FP8), moe(9, HALF), moe(5, FP8)]
OF_AITER = [layer(128, 16, 1024, each) for each in (HALF, FP8_BY_ROW, BLOCK_FP8, MXFP4)]


@pytest.fixture(autouse=True)
def _fresh_installations():
    yield
    installation._installation.cache_clear()


@pytest.mark.parametrize("server", ["vllm", "sglang"])
@pytest.mark.parametrize("problem", LAYERS, ids=str)
def test_the_kernels_are_right(server, problem):
    assert verdicts(on_cpu(server), problem, "BLOCK_SIZE_M=32") == [("ok",)] * 2


@pytest.mark.parametrize("problem", OF_AITER, ids=str)
def test_aiters_kernels_are_right_whole_and_split(problem):
    assert verdicts(on_cpu("aiter-triton"), problem, "KSPLIT=1", "KSPLIT=2") == [("ok",)] * 3


@pytest.mark.parametrize(
    ("server", "problem", "status"),
    [
        ("vllm", DENSE, "wrong"),
        ("vllm", moe(9, BLOCK_FP8), "ok"),
        ("sglang", DENSE, "wrong"),
        ("sglang", moe(9, BLOCK_FP8), "wrong"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_step_of_256_is_wrong_where_check_says(server, problem, status):
    assert verdicts(on_cpu(server), problem, unlisted=[TOO_DEEP])[-1][0] == status


@pytest.mark.parametrize("arch", ["gfx942", "gfx950", "sm_90"])
@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_the_kernels_compile(tmp_path, server, arch):
    entries = compiled(tmp_path, arch, LAYERS, providers=(server,), max_trials=2)
    assert {each["status"] for each in entries} <= {"ok", "unsupported"}
    assert len({p for each in entries if each["status"] == "ok" for p in each["problems"]}) == 5


def test_aiters_kernels_compile(tmp_path):
    entries = compiled(tmp_path, "gfx950", OF_AITER, providers=("aiter-triton",), max_trials=1)
    assert {each["status"] for each in entries} == {"ok"} and len(entries) >= 4


def test_a_shipped_file_is_the_baseline():
    name = "E=256,N=256,device_name=AMD_Instinct_MI300X,dtype=fp8_w8a8,block_shape=[128,128].json"
    shipped = json.loads(next(SITE.glob("vllm/**/fused_moe/configs")).joinpath(name).read_text())
    problem = layer(256, 100, 7168, BLOCK_FP8, experts=256, top_k=8).for_arch("gfx942")
    vllm = server_for("vllm", "gfx942", "AMD Instinct MI300X")
    assert Offer(vllm, problem, target_for("gfx942")).default.handle == shipped["96"]


@pytest.mark.parametrize(
    ("server", "problem", "folder"),
    [
        ("vllm", DENSE, "vllm/model_executor/layers/quantization/utils/configs"),
        ("vllm", moe(1, HALF), "VLLM_TUNED_CONFIG_FOLDER"),
        ("sglang", DENSE, "sglang/kernels/ops/gemm/configs"),
        ("sglang", moe(1, HALF), "SGLANG_MOE_CONFIG_DIR"),
        ("aiter-triton", layer(512, 1, 256, HALF), "aiter/ops/triton/configs"),
    ],
)
def test_the_servers_own_lookup_returns_our_winners(tmp_path, monkeypatch, server, problem, folder):
    workload = workload_of(*(with_tokens(problem, n) for n in (1, 4)), timing=TIMING)
    for each in workload.entries:
        name = f"BLOCK_SIZE_M=16,BLOCK_SIZE_N=256,BLOCK_SIZE_K=128,GROUP_SIZE_M={each.n}"
        more = ",NUM_KSPLIT=1,cache_modifier=None" * (server == "aiter-triton")
        workload.add_warm_start(each, name + more, server)

    def time_us(problem, config):
        return 50 if (config["BLOCK_SIZE_N"], config["GROUP_SIZE_M"]) == (256, problem.n) else 100

    sweep_context_into(tmp_path / "run", with_scripted_times(server, time_us), workload)
    lines, _ = export_run(str(tmp_path / "run"), server, tmp_path / "out")
    assert folder in "\n".join(lines)
    assert not [f for path in tmp_path.glob("out/**/*.json") for f in check_file(str(path)).faults]

    if folder.isupper():
        monkeypatch.setenv(folder, str(tmp_path / "out"))
    else:
        package = folder.partition("/")[0]
        shutil.copytree(SITE / package, tmp_path / "site" / package, copy_function=os.symlink)
        shutil.copytree(tmp_path / "out", tmp_path / "site" / folder, dirs_exist_ok=True)
        for source in (tmp_path / "site").glob("**/fp8_*.py"):  # these resolve their own links
            source.unlink()
            shutil.copy(SITE / source.relative_to(tmp_path / "site"), source)
        monkeypatch.syspath_prepend(tmp_path / "site")
    installation._installation.cache_clear()
    [provider] = on_cpu(server).providers
    results = StoredRun(str(tmp_path / "run")).outcomes["cpu"]
    for each in workload.entries:
        assert results[each.id].winner != results[each.id].default
        assert f"{server}:{provider.default(each, 0).name}" == results[each.id].winner


def test_every_shipped_file_of_a_kernel_that_we_run_is_an_input():
    paths = [path for path in SITE.glob("*/**/configs/**/*.json") if parse_file_name(path.name)]
    known = [path for path in paths if parse_file_name(path.name).precision]
    options = RunOptions(hidden_size=2048, top_k=1)
    assert len(known) > 1000
    assert all(draft_workload([str(path)], options).entries for path in known)
    kinds = {fault.kind for path in paths for fault in check_file(str(path)).faults}
    assert kinds <= {"gap", "dropped", "wrong"}


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_the_pytorch_example_is_right(dtype):
    problem = Problem.create(70, 36, 64, dtype, trans_a="T", ldd=80)
    assert verdicts(beside_numpy(EXAMPLES / "torch_gemm.py"), problem, "=1", "=4") == [("ok",)] * 2
