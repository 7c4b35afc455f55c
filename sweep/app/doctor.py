"""This module runs `sweep doctor`: what this machine has, whether it works, and how to mend it.

Each check runs in a process of its own, so that a library which crashes is reported like any other.
"""

import os
import platform
from contextlib import ExitStack, closing
from functools import partial
from importlib import metadata

from rich.console import Console

from sweep.core.errors import SweepError, Unsupported
from sweep.core.hipblaslt_releases import release_of
from sweep.core.options import RunOptions, Settings
from sweep.core.problem import Problem
from sweep.core.units import count, format_bytes
from sweep.core.version import VERSION
from sweep.core.workload import Entry, Timing
from sweep.kernels.targets import target_for
from sweep.messages import Broken, Fault, Ready, RetryFault, RetryPassed, Setup, SetUpRefused
from sweep.providers import HIPBLASLT, built_in_providers, is_optional, kind_of
from sweep.providers.loading import UserCode, check_provider_names
from sweep.report.console import say
from sweep.runtimes.discovery import GPU_RUNTIMES, VISIBILITY_VARIABLES, count_gpus, has_hardware
from sweep.servers.layers import BLOCK_FP8, layer
from sweep.tensile.build import Fork
from sweep.tensile.builder import Builder
from sweep.tensile.discovery import open_checkout
from sweep.tensile.problem_type import problem_type_for
from sweep.tensile.yaml_data import dump_yaml
from sweep.worker.pinning import visibility, visible_devices
from sweep.worker.supervisor import LOST_AT_START, Supervisor

_PACKAGES = ("ray", "hip-python", "cuda-bindings", "numpy", "ml_dtypes", "pyarrow", "triton")
_VARIABLES = (
    *("ROCM_PATH", "ROCM_HOME", "HSA_OVERRIDE_GFX_VERSION", "HIPBLASLT_TENSILE_LIBPATH"),
    *("ROCBLAS_TENSILE_LIBPATH", "LD_LIBRARY_PATH"),
)
# The f32 problem is for a provider that has no f16.
_CHECKS = [Problem.create(128, 96, 64, dtype) for dtype in ("f16", "f32")]
_TENSILE_ARCHS = "gfx942", "gfx90a"
_SERVER_CHECKS = [layer(256, 16, 256, BLOCK_FP8, c_type="f16", d_type="f16")]
_AITER_CHECKS = [layer(256, 16, 256, BLOCK_FP8)]
_SPARSE_CHECKS = [Problem.create(128, 96, 64, "f16", sparse="a")]


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "absent"


def _only_if_named(provider: str) -> bool:
    """Returns whether checking a provider takes a compilation, which may last minutes."""
    return kind_of(provider).records_launches or kind_of(provider).has_aiters_tables


def examine(console: Console, providers: tuple[str, ...]) -> bool:
    """Prints the report, and returns whether everything that is present works."""
    check_provider_names(providers, None)
    say(console, f"gemm-sweep {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    say(console, ", ".join(f"{package} {_version(package)}" for package in _PACKAGES))
    for name in (*_VARIABLES, *VISIBILITY_VARIABLES):
        if name in os.environ:
            say(console, f"{name}={os.environ[name]}")

    healthy = True
    own = tuple(name for name in providers if ":" in name or _only_if_named(name))
    for runtime in (*GPU_RUNTIMES, "cpu"):
        console.print()
        try:
            devices = visible_devices(os.environ, runtime, count_gpus(runtime))
        except SweepError as error:
            if has_hardware(runtime):
                say(console, f"{runtime}: FAILED: {error}", "red")
                healthy = False
            else:
                hint = f"If there should be one: {error}"
                say(console, f"{runtime}: no such GPU on this machine. {hint}")
            continue
        say(console, f"{runtime}: {count(len(devices), 'device')}", "bold")
        usual = [name for name in built_in_providers(runtime) if not _only_if_named(name)]
        healthy &= _check_providers(console, runtime, devices, (*usual, *own))
        own = ()  # they are checked on the device that a run would choose
    return healthy


def examine_checkout(console: Console, options: RunOptions) -> bool:
    """Has the checkout build one kernel, and returns whether that works."""
    console.print()
    try:
        checkout = open_checkout(options.tensile)
        generator = checkout.generator
        say(console, f"{checkout.identity}, for {generator.library_title}", "bold")
        say(console, f"  {checkout.package}, run by {checkout.python}")
        say(console, f"  it knows {', '.join(checkout.archs)}")
        arch = next((each for each in _TENSILE_ARCHS if each in checkout.archs), _TENSILE_ARCHS[0])
        template = dump_yaml({"ProblemType": problem_type_for(_CHECKS[-1], checkout)})
        fork = Fork("sample", template, generator.sample_fork)
        (build,) = Builder(checkout, options.build_timeout_s).build(arch, [fork])
    except SweepError as error:
        say(console, f"tensile: FAILED: {error}", "red")
        return False
    if failure := build.failures.get(fork.name):
        say(console, f"  FAILED to build a kernel for {arch}: {failure.reason}", "red")
        say(console, "  Check that ROCM_PATH has bin/amdclang++, and that hipcc is in PATH.")
        return False
    say(console, f"  ok, it builds a kernel for {arch}", "green")
    return True


def _check_providers(
    console: Console, runtime: str, devices: list[str], providers: tuple[str, ...]
) -> bool:
    with ExitStack() as cleanup:
        # All start together, since each takes seconds to load its libraries.
        checks = []
        for provider in providers:
            setup = Setup(runtime, Settings(providers=(provider,)), UserCode.of_this_process())
            # The other providers check every device, so one is enough for an optional library.
            for device in devices[:1] if is_optional(provider) else devices:
                supervisor = cleanup.enter_context(closing(Supervisor(setup, visibility(device))))
                checks.append(partial(_check_device, console, supervisor, f"  {device}:", provider))
        passed = [check() for check in checks]
    return all(passed)


def _check_device(console: Console, supervisor: Supervisor, label: str, provider: str) -> bool:
    state = supervisor.ready()
    if not isinstance(state, Ready):
        is_named = _only_if_named(provider)
        if is_optional(provider) and not (is_named or state.reason.startswith(LOST_AT_START)):
            users = "2:4 sparse problems" if kind_of(provider).is_sparse else "rocBLAS's files"
            say(console, f"{label} {provider} is absent, and only {users} need it: {state.reason}")
            return True
        say(console, f"{label} {provider} FAILED: {state.reason}", "red")
        return False
    device = state.device
    units, memory = count(device.compute_units, "CU"), format_bytes(device.memory_bytes)
    versions = [f"{name} {version}" for name, version in state.versions.items()]
    facts = [device.name, device.arch, units, memory, device.bus_id, *versions]
    say(console, f"{label} {', '.join(filter(None, facts))}")
    for path in state.libraries:
        say(console, f"     {path}")
    if build := state.builds.get(HIPBLASLT):
        for line in release_of(build).describe():
            say(console, f"     hipBLASLt {line}")
    named = " ".join(f"{name} {build}".strip() for name, build in state.builds.items())
    try:
        if kind_of(provider).generates_kernels and not kind_of(provider).records_launches:
            target_for(device.arch)
    except Unsupported as refusal:
        say(console, f"     {provider}: not for this GPU, since {refusal}")
        return True
    checks = _SERVER_CHECKS if kind_of(provider).is_servers else _CHECKS
    checks = _AITER_CHECKS if kind_of(provider).has_aiters_tables else checks
    for problem in _SPARSE_CHECKS if kind_of(provider).is_sparse else checks:
        reply = supervisor.perform(RetryFault(Entry(problem, Timing(rotating_bytes=0))), "")
        if not isinstance(reply, SetUpRefused):
            break
    if isinstance(reply, RetryPassed):
        solutions = count(reply.solutions, "solution")
        say(console, f"     {named}: ok, {problem} is right ({solutions})", "green")
        return True
    assert isinstance(reply, SetUpRefused | Fault | Broken)
    say(console, f"     {named}: FAILED on {problem}: {reply.reason}", "red")
    say(console, f"     Check that this build has kernels for {device.arch}, and that it is idle.")
    return False
