"""The files in cluster/, each against whatever can judge it without a cloud."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from ray._private.accelerators.amd_gpu import amd_product_dict
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from typer.main import get_command

from sweep.cli import app
from sweep.schedule.device_filter import DeviceFilter
from tests.support.command import ROOT

CLUSTER = ROOT / "cluster"
RAY_JOB = yaml.safe_load((CLUSTER / "rayjob.yaml").read_text())["spec"]
DOCKERFILE = (CLUSTER / "Dockerfile").read_text().replace("\\\n", "")


def shellcheck(script):
    if not shutil.which("shellcheck"):
        pytest.skip("shellcheck is not installed")
    command = ["shellcheck", "--shell=bash", "-"]
    checked = subprocess.run(command, input=script, capture_output=True, text=True)
    return checked.returncode, checked.stdout


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def types_from_zero(config):
    """The accelerator type of each kind of worker, none of which may be kept running."""
    found = {}
    for name, node in config["available_node_types"].items():
        if name != config["head_node_type"]:
            assert node["min_workers"] == 0 < node["max_workers"]
            assert node["resources"]["GPU"] == 8
            (found[name],) = re.findall(r"accelerator_type:([\w-]+)", str(node["resources"]))
    return found


def test_the_autoscaler_config_fits_rays_schema():
    config = yaml.safe_load((CLUSTER / "autoscaler.yaml").read_text())
    schema = Path(ray.__file__).with_name("autoscaler") / "ray-schema.json"
    jsonschema.validate(config, json.loads(schema.read_text()))
    assert DeviceFilter(["gfx942"]).asked[0].types >= set(types_from_zero(config).values()) != set()
    commands = [line for name in config if name.endswith("_commands") for line in config[name]]
    assert shellcheck("\n".join(commands)) == (0, "")


def test_rays_autoscaler_finds_both_groups_of_the_rayjob():
    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": RAY_JOB["rayClusterSpec"]}
    types = types_from_zero(_derive_autoscaling_config_from_ray_cr(cluster))
    assert types.keys() == {"mi300x", "mi355x"}
    for group in cluster["spec"]["workerGroupSpecs"]:
        affinity = group["template"]["spec"]["affinity"]["nodeAffinity"]
        (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        pci_id, virtual_id = term["matchExpressions"][0]["values"]
        assert virtual_id == {"74a1": "74b5", "75a3": "75b3"}[pci_id]
        assert amd_product_dict[f"0x{pci_id}"] == types[group["groupName"]]
        assert group["replicas"] == 0


def test_the_rayjobs_command_asks_for_both_groups_and_outlives_the_head():
    words = shlex.split(RAY_JOB["entrypoint"])
    assert words[:4] == ["python", "-m", "sweep", "run"]
    options = get_command(app).commands["run"].make_context("run", words[4:]).params
    assert options["output"].startswith("s3://")
    groups = RAY_JOB["rayClusterSpec"]["workerGroupSpecs"]
    for gpu, group in zip(DeviceFilter((), options["accelerator"]).asked, groups, strict=True):
        assert any(name in group["rayStartParams"]["resources"] for name in gpu.types)


def test_the_image_copies_all_that_the_wheel_needs():
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    project = (ROOT / "pyproject.toml").read_text()
    packages = json.loads(re.search(r"^packages = (.*)", project, re.MULTILINE)[1])
    named = re.findall(r'^(?:readme|license-files) = \[?"(.*?)"', project, re.MULTILINE)
    assert copied == {"pyproject.toml", *named, *packages}


def test_the_image_has_the_ray_that_the_rayjob_declares():
    assert f"RAY_VERSION={RAY_JOB['rayClusterSpec']['rayVersion']}" in instructions("ARG")


def test_the_images_commands_pass_shellcheck():
    assert instructions("RUN")
    assert shellcheck("\n".join(instructions("RUN"))) == (0, "")


def test_the_slurm_script_passes_shellcheck():
    assert shellcheck((CLUSTER / "slurm.sh").read_text()) == (0, "")
