"""This module finds this machine's compiler for a target, and identifies its exact version."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sweep.core.errors import SweepError
from sweep.core.units import MIB

# The name and identity of the toolchain whose sources are pickled calls of a provider's `compile`.
PYTHON_CALL = "compile()"

_COMMON_OPTIONS = ("-std=c++17",)
_CLANG_OPTIONS = "-x hip --offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc -O3"
_CLANG_NAMES = ("amdclang", *(f"clang-{version}" for version in range(30, 16, -1)), "clang")
_QUERY_TIMEOUT_S = 30


class Toolchain(NamedTuple):
    """A Toolchain is one installed compiler, with the target and the options that it is given."""

    name: str
    version: str  # equal wherever the same build is installed
    target: str  # gfx942, with or without its features, or sm_90
    options: tuple[str, ...]
    program: str | None = None  # None for a library

    @property
    def identity(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def arguments(self) -> tuple[str, ...]:
        return (self.program, *self.options) if self.program else self.options

    @property
    def suffix(self) -> str:
        return ".cubin" if self.name == "NVRTC" else ".hsaco"


def find_toolchain(target: str) -> Toolchain:
    """Returns the vendor's compiler or, where hipRTC is absent, clang. Raises SweepError."""
    if target.startswith("sm_"):
        return _nvrtc(target)
    if found := _hiprtc(target) or find_clang(target):
        return found
    raise SweepError(
        f"there is no compiler for {target}: libhiprtc.so is absent, and no clang on PATH knows "
        "that target; install ROCm and set ROCM_PATH, or install clang-22 and lld-22"
    )


def loaded_libraries(prefix: str | tuple[str, ...]) -> list[Path]:
    """Returns the paths of loaded libraries. psutil would also count every mapping's pages."""
    with suppress(OSError):
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
        paths = {Path(line.split(maxsplit=5)[-1]) for line in mappings}
        return [path for path in paths if path.name.startswith(prefix)]
    return []


def _fingerprint(libraries: Iterable[Path]) -> str:
    """Digests each library's start, which holds its build id. Versions miss patch releases."""
    digest = hashlib.sha256()
    for path in sorted({path.resolve() for path in libraries}, key=lambda path: path.name):
        with suppress(OSError), path.open("rb") as stream:
            digest.update(f"{path.stat().st_size} ".encode() + stream.read(MIB))
    return digest.hexdigest()[:8]


def _hiprtc(target: str) -> Toolchain | None:
    """Returns None if hipRTC is absent. Raises SweepError if it is there but does not load."""
    try:
        from rocm.bindings.util.paths import get_library_path

        from sweep.core.rocm import load_library
    except ImportError:
        return None
    path = Path(os.fsdecode(get_library_path("hiprtc")))
    try:
        load_library("hiprtc", "hiprtcCreateProgram")
    except SweepError:
        if path.is_absolute():
            raise
        return None
    libraries = [path] if path.is_absolute() else loaded_libraries("libhiprtc.so")
    # The compiler proper is in comgr, which hipRTC loads only when it is needed.
    libraries += [each for own in libraries for each in own.parent.glob("libamd_comgr.so*")]
    options = f"--offload-arch={target}", "-O3", *_COMMON_OPTIONS
    return Toolchain("hipRTC", _fingerprint(libraries), target, options)


def _nvrtc(target: str) -> Toolchain:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise SweepError(
            "NVRTC cannot be loaded; run pip install '.[cuda]' in the gemm-sweep checkout"
        ) from error
    # Its own cache would start the GPU's driver, and leave ptxas's report out of the log.
    options = f"--gpu-architecture={target}", "--no-cache", "--ptxas-options=-v", *_COMMON_OPTIONS
    version = f"{major}.{minor}-{_fingerprint(loaded_libraries('libnvrtc.so'))}"
    return Toolchain("NVRTC", version, target, options)


def _output_of(program: str, *arguments: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run([program, *arguments], capture_output=True, timeout=_QUERY_TIMEOUT_S)
        return (done.stdout + done.stderr).decode(errors="replace")
    return ""


def find_clang(target: str) -> Toolchain | None:
    """Returns the first clang that knows the target: ROCm's own, then the newest on PATH."""
    rocm = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    for program in filter(None, map(shutil.which, (f"{rocm}/llvm/bin/clang", *_CLANG_NAMES))):
        known = _output_of(
            program, "--target=amdgcn-amd-amdhsa", "-nogpulib", "-print-supported-cpus"
        )
        if target.partition(":")[0] in known.split():
            version = _output_of(program, "--version").partition("\n")[0].rpartition("version ")[2]
            options = *_CLANG_OPTIONS.split(), f"--offload-arch={target}", *_COMMON_OPTIONS
            return Toolchain("clang", version, target, options, str(Path(program).absolute()))
    return None
