"""The HIP runtime through the real hip-python, on the stand-in libraries."""

import ctypes
import itertools
import os
import re
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest
from rich.console import Console

from sweep.app.doctor import _check_providers
from sweep.core.errors import DeviceError, OutOfMemory, SweepError
from sweep.core.operands import Span
from sweep.core.units import MIB
from sweep.runtimes.base import Burst, Device
from sweep.runtimes.discovery import VISIBILITY_VARIABLES, has_hardware
from tests.standin import rocm_environment
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import environment, sweep

KERNEL_US, GRAPH_US = 3, 20  # on the stand-in's clock
small_gfx950 = on_standin(arch="gfx950", memory_mib=64)


def flushes(count):
    def enqueue():
        for _ in range(count):
            hip_runtime().flush_instruction_cache()

    return enqueue


@small_gfx950
def test_device_is_described():
    device = Device("hip", "Stand-in MI355X", "gfx950", 4, 64 * MIB, "fade:a0:00.0")
    assert hip_runtime().device == device
    assert hip_runtime().versions == {"hip": "70200000", "target": "gfx950:sramecc+:xnack-"}


@small_gfx950
def test_memory_is_set_copied_read_and_given_back():
    runtime = hip_runtime()
    free_bytes = runtime.free_bytes()
    address = runtime.allocate(1024)
    assert runtime.free_bytes() == free_bytes - 1024
    runtime.set_bytes(Span(address, 4), 7)
    runtime.set_bytes(Span(address + 4, 4), 9)
    runtime.copy(address + 1, Span(address + 6, 2))
    assert runtime.read(Span(address, 5)).tolist() == [7, 9, 9, 7, 9]
    with pytest.raises(DeviceError, match="hipErrorInvalidValue"):
        runtime.set_bytes(Span(address, 1025), 0)
    runtime.free(address)
    assert runtime.free_bytes() == free_bytes


@small_gfx950
def test_running_out_of_memory_leaves_no_error_behind():
    from rocm.bindings import hip

    with pytest.raises(OutOfMemory, match=r"cannot allocate 65\b.* MiB"):
        hip_runtime().allocate(65 * MIB)
    assert not hip.hipGetLastError()[0]


@small_gfx950
def test_each_burst_gets_its_own_time():
    times_us = hip_runtime().time_us([Burst(flushes(n), lambda: None) for n in (1, 50, 2)])
    assert times_us == pytest.approx([KERNEL_US, 50 * KERNEL_US, 2 * KERNEL_US])
    assert not hip_runtime().launch_cost_leaked


@small_gfx950
def test_sustained_slices_each_get_their_own_time():
    runtime = hip_runtime()
    burst = Burst(runtime.capture(flushes(2)).launch, lambda: None)
    # A host that keeps ahead for more slices than there are events, and one that falls behind.
    for host_s, count in (0, runtime.queue_depth + 10), (1, 10):
        with mock.patch("time.perf_counter", itertools.count(step=host_s).__next__):
            slices_us = list(itertools.islice(runtime.sustain(burst), count))
        assert slices_us == pytest.approx([2 * KERNEL_US + GRAPH_US] * count)


@small_gfx950
def test_gate_reports_that_it_was_not_opened_in_time():
    runtime, words = hip_runtime(), (ctypes.c_uint32 * 2)()
    for opened in 1, 0:
        words[:] = opened, 0
        address, limit_ns = ctypes.c_void_p(ctypes.addressof(words)), ctypes.c_uint64(5000)
        runtime.run_kernel("gate", 1, 1, address, limit_ns)
        runtime.synchronize()
        assert words[1] == (not opened)


@small_gfx950
def test_graph_runs_only_when_launched():
    runtime = hip_runtime()
    span = Span(runtime.allocate(1), 1)
    runtime.set_bytes(span, 1)
    graph = runtime.capture(lambda: runtime.set_bytes(span, 2))
    assert runtime.read(span) == 1
    graph.launch()
    assert runtime.read(span) == 2
    graph.destroy()
    times_us = runtime.time_us([Burst(runtime.capture(flushes(5)).launch, lambda: None)])
    assert times_us == pytest.approx([5 * KERNEL_US + GRAPH_US])


@small_gfx950
def test_compile_error_carries_the_log():
    with pytest.raises(SweepError, match=r"(?s)hipRTC failed for gfx950.*no_such_type"):
        hip_runtime().compile("no_such_type value;")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "4 fade:a0:00.0"),
        ({"CUDA_VISIBLE_DEVICES": "2,1,9,0"}, "2 fade:a2:00.0"),
        ({"HIP_VISIBLE_DEVICES": "3", "CUDA_VISIBLE_DEVICES": "1"}, "1 fade:a3:00.0"),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, "1 fade:a2:00.0"),
        ({"HIP_VISIBLE_DEVICES": "-1"}, "0"),
    ],
)
def test_only_visible_devices_count(variables, expected):
    script = (
        "from sweep.runtimes.hip import HipRuntime as Hip\n"
        "print(count := Hip.device_count(), Hip().device.bus_id if count else '')"
    )
    inherited = environment(**rocm_environment(devices=4))
    env = {k: v for k, v in inherited.items() if k not in VISIBILITY_VARIABLES} | variables
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.strip() == expected


def test_doctor_passes_a_healthy_machine():
    report = sweep("doctor", env=rocm_environment(devices=2, version=100200, revision="abc123"))
    assert "hip: 2 devices" in report.stdout
    assert "Stand-in MI300X, gfx942, 4 CUs, 4.0 GiB, fade:a1:00.0" in report.stdout
    assert report.stdout.count("hipblaslt 100200-abc123: ok") == 2
    assert len(re.findall(r"kernel \w+ by hipRTC \w+: ok", report.stdout)) == 2
    assert report.stdout.count("rocblas 5.2.0.standin: ok") == 1
    assert len(re.findall(r"hipsparselt \S+: ok", report.stdout)) == 1


def test_doctor_fails_the_device_that_faults_and_passes_the_other():
    report = sweep("doctor", env=rocm_environment(devices=2, abort_device=1), status=2).stdout
    first, _, second = report.partition("fade:a1:00.0")
    assert "standin: ok" in first
    assert "standin: FAILED" in second and "Memory access fault" in second


def test_doctor_reports_absent_optional_libraries_and_passes(monkeypatch):
    for variable, value in rocm_environment(extensions=False).items():
        monkeypatch.setenv(variable, value)
    console = Console(file=StringIO(), width=1000)
    assert _check_providers(console, "hip", ["0"], ("rocblas", "hipsparselt"))
    report = console.file.getvalue()
    for name in "rocblas", "hipsparselt":
        (line,) = (line for line in report.splitlines() if f"{name} is absent" in line)
        assert f"lib{name}.so cannot be loaded" in line and "set ROCM_PATH" in line


@pytest.mark.parametrize(
    ("library", "replacement", "reason"),
    [
        ("libhipblaslt.so", None, "No such file"),
        ("libhiprtc.so", os.devnull, "file too short"),
        ("libamdhip64.so", "libhiprtc.so", "undefined symbol: hipGetDevicePropertiesR0600"),
    ],
)
def test_doctor_says_why_a_library_does_not_load(tmp_path, library, replacement, reason):
    env = rocm_environment(extensions=False)  # and so without the optional libraries
    folder = shutil.copytree(Path(env["ROCM_PATH"], "lib"), tmp_path / "lib")
    (folder / library).unlink()
    if replacement:
        (folder / library).write_bytes((folder / replacement).read_bytes())
    # Without HIP or a card on the bus, this is a sound machine that has no AMD GPU.
    status = 0 if library == "libamdhip64.so" and not has_hardware("hip") else 2
    report = sweep("doctor", env=env | {"ROCM_PATH": tmp_path}, status=status).stdout
    line = next(line for line in report.splitlines() if f"{library} cannot be loaded" in line)
    assert reason in line and ("too old" if "symbol" in reason else "set ROCM_PATH") in line
