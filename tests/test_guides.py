"""Each guide's commands, as they are printed, on the stand-in GPUs.

The user's own programs are small scripts here. tests/servers/real follows the guide for vLLM.
"""

import csv
import shutil

import pytest

from tests.cluster.sandbox import open_sandbox
from tests.export.made_up import VALIDATORS
from tests.standin import rocm_environment
from tests.support import aiter
from tests.support.command import ROOT, rows, with_site, write_program
from tests.support.manual import follow, script_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TRAIN = """
import os
if os.environ.get("PYTORCH_TUNABLEOP_RECORD_UNTUNED"):
    with open("tunableop_untuned0.csv", "w") as listed:
        print("GemmTunableOp_BFloat16_TN,tn_40_24_64_ld_64_64_40", file=listed)
print("step time:", 9 if "PYTORCH_TUNABLEOP_FILENAME" in os.environ else 10)
"""


def test_the_readme_goes_from_a_model_to_a_deployed_file(tmp_path):
    write_program(
        tmp_path / "benchmark.sh",
        '#!/bin/sh\n[ -n "$HIPBLASLT_TUNING_OVERRIDE_FILE" ] || sleep 0.2',
    )
    (tmp_path / "config.json").write_text(
        '{"model_type": "llama", "hidden_size": 64, "intermediate_size": 64, "vocab_size": 64, '
        '"num_hidden_layers": 2, "num_attention_heads": 8, "torch_dtype": "bfloat16"}'
    )
    script = script_of("README.md", "From a model to a deployed file")
    said = follow(script.replace("MODEL", "config.json --tokens 16"), tmp_path, rocm_environment())
    assert "qkv_proj" in said and "export HIPBLASLT_TUNING_OVERRIDE_FILE=" in said


def test_aiter(tmp_path):
    (tmp_path / "server.log").write_text(aiter.miss_line("a8w8_blockscale", 16))
    script = script_of("docs/serving.md", "aiter's own kernels")
    follow(script, tmp_path, rocm_environment() | with_site(aiter.install(tmp_path / "site")))
    [winner] = rows(tmp_path / "out", "winners")
    table = (tmp_path / "tables/a8w8_blockscale_tuned_gemm.csv").read_text()
    assert winner["solution"].startswith([*csv.DictReader(table.splitlines())][-1]["kernelName"])


def test_pytorch(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    pairs = [tuple(line.split(",")[1:]) for line in VALIDATORS.split()]
    (site := tmp_path / "site").mkdir()
    (site / "torch.py").write_text(f"class cuda:\n class tunable: get_validators = lambda: {pairs}")
    said = follow(script_of("docs/pytorch.md"), tmp_path, rocm_environment() | with_site(site))
    [winner] = rows(tmp_path / "out", "winners")
    assert f"Gemm_Hipblaslt_{winner['solution_index']}," in (tmp_path / "tuned7.csv").read_text()
    assert said.endswith("step time: 9\n")


def test_upgrading(tmp_path):
    follow("sweep run --size 40x24x64 -o old/", tmp_path, rocm_environment(revision="before"))
    follow(script_of("docs/upgrading.md"), tmp_path, rocm_environment(revision="after"))
    assert (tmp_path / "tuned.txt").read_text().startswith("Git Version: after\n")


def test_your_own_kernel(tmp_path):
    script = script_of("docs/own-kernels.md").replace("sweep run", "sweep run --device cpu")
    follow(script, tmp_path)
    assert list(tmp_path.glob("kernels/*.hsaco"))
    own = [row for row in rows(tmp_path / "out", "results") if row["provider"] != "numpy"]
    assert {row["status"] for row in own} == {"ok"}


def test_a_cluster(tmp_path):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    # Ray cannot detect a stand-in GPU.
    script = script_of("docs/cluster.md").replace("ray start", "ray start --num-gpus 1")
    with open_sandbox(tmp_path, **rocm_environment()) as sandbox:
        said = sandbox.run("bash", "-ec", script)
    assert said.count("3 of 3 problems beat the default") == 2  # by the job, and by `sweep show`
