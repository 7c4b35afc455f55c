import json
import os
import subprocess
import sys

import pytest

from sweep.worker.pinning import cores_near, device_for_ray_id, visibility, visible_devices
from tests.support.command import environment

HIP, CUDA, ROCR = (f"{name}_VISIBLE_DEVICES" for name in ("HIP", "CUDA", "ROCR"))


@pytest.mark.parametrize(
    ("variables", "runtime", "devices"),
    [
        ({}, "hip", ["0", "1"]),
        ({HIP: "5, 3"}, "hip", ["5", "3"]),
        ({CUDA: "6,7"}, "hip", ["6", "7"]),
        ({HIP: "1,2", CUDA: "6,7"}, "hip", ["1", "2"]),
        ({HIP: "1,2", CUDA: "6,7"}, "cuda", ["6", "7"]),
        ({HIP: "4,5,99"}, "hip", ["4", "5"]),  # the runtime stops at the first bad entry
        ({ROCR: "6,7"}, "hip", ["0", "1"]),  # Slurm: HIP counts within what ROCr leaves
        ({ROCR: "4,5,6,7", HIP: "3,1"}, "hip", ["3", "1"]),
        ({CUDA: "GPU-aa,GPU-bb"}, "cuda", ["GPU-aa", "GPU-bb"]),
    ],
)
def test_devices_keep_the_names_that_the_user_gave(variables, runtime, devices):
    assert visible_devices(variables, runtime, 2) == devices


def test_narrowing_sets_both_variables_and_leaves_slurms():
    assert visibility("3") == {HIP: "3", CUDA: "3"}


@pytest.mark.parametrize(
    ("ray_id", "actor", "node", "device"),
    [
        pytest.param("1", {HIP: "1"}, {}, "1", id="Ray sees AMD GPUs"),
        pytest.param("5", {HIP: "5"}, {HIP: "4,5"}, "5", id="Ray sees some AMD GPUs"),
        pytest.param("1", {CUDA: "1"}, {}, "1", id="Ray is told a count"),
        pytest.param("1", {CUDA: "1", ROCR: "6,7"}, {ROCR: "6,7"}, "1", id="under Slurm"),
        pytest.param("1", {CUDA: "1", HIP: "4,5"}, {HIP: "4,5"}, "5", id="Ray overlooks HIP's"),
        pytest.param("0", {CUDA: "0", HIP: "3"}, {HIP: "3"}, "3", id="Ray overlooks a lone one"),
        pytest.param("0", {CUDA: "0", HIP: "1,0"}, {HIP: "1,0", CUDA: "1,0"}, "0", id="both set"),
        pytest.param("7", {CUDA: "7", HIP: "0,1"}, {HIP: "0,1", CUDA: "6,7"}, "1", id="differ"),
        pytest.param("2", {CUDA: "2", HIP: "4,5"}, {HIP: "4,5"}, "-1", id="count is too high"),
        pytest.param("GPU-a", {CUDA: "GPU-a", HIP: "GPU-a,GPU-b"}, {}, "GPU-a", id="node unread"),
    ],
)
def test_rays_id_becomes_the_device_that_it_means(ray_id, actor, node, device):
    assert device_for_ray_id(ray_id, actor, node) == device


@pytest.mark.parametrize(
    ("listed", "cores"), [("0-2,96-97\n", {0, 1, 2, 96, 97}), ("5\n", {5}), ("\n", set())]
)
def test_a_gpus_cores_are_read_from_its_pci_entry(tmp_path, listed, cores):
    (tmp_path / "0000:c1:00.0").mkdir()
    (tmp_path / "0000:c1:00.0/local_cpulist").write_text(listed)
    assert cores_near("0000:c1:00.0", tmp_path) == cores
    assert cores_near("0000:05:00.0", tmp_path) == set()


MOVE = """
import os, threading
from sweep.worker.pinning import run_on
other = threading.Thread(target=threading.Event().wait, daemon=True)
other.start()
for cores in {steps}:
    run_on(set(cores))
    print([sorted(os.sched_getaffinity(thread)) for thread in (0, other.native_id)])
"""


def test_every_thread_moves_but_never_out_of_the_allocation():
    allowed = sorted(os.sched_getaffinity(0))
    first, last, foreign = allowed[0], allowed[-1], allowed[-1] + 1
    script = MOVE.format(steps=[[], [foreign], [last, foreign], [first]])
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment())
    seen = list(map(json.loads, printed.splitlines()))
    assert seen == [[allowed] * 2, [allowed] * 2, [[last]] * 2, [[last]] * 2]


@pytest.mark.parametrize("listed", ["4,5,6,7", "1,2,3"])
def test_where_ray_sees_amd_gpus_and_leaves_the_list_whole_its_id_is_the_device(listed):
    node, ids = {HIP: listed}, listed.split(",")
    assert [device_for_ray_id(id, node, node, ray_sees_amd=True) for id in ids] == ids
