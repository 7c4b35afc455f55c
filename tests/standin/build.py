"""Builds the stand-in libraries once per machine, and turns options into their variables."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.standin import catalog

_SOURCES = Path(__file__).parent
# Each becomes STANDIN_<NAME>. Devices go by their physical number, and any index or device may
# be a list of them.
OPTIONS = (
    "version",  # of hipBLASLt, as an integer, which sets its epilogues, scales and override rules
    "revision",  # of hipBLASLt; Debian's is empty
    "stream_k_index",  # asks for its workspace, and makes do without it
    "override_reader",  # "positional" for hipBLASLt's first one, which takes no names from headers
    "memory_mib",  # per device and process; 4096 unless given
    "slow_device",  # its times are multiplied...
    "slow_factor",  # ...by this; 2 unless given
    "abort_index",  # aborts the process with a memory fault, once its queued launch executes
    "poison_index",  # makes every later call fail
    "hang_index",  # never finishes
    "wrong_index",  # leaves out the last slice of K
    "abort_device",  # every GEMM on it aborts the process
    "heuristic_status",  # what the heuristic returns, if not success
    "launch_wall_ms",  # real time that every GEMM takes, which the virtual clock does not show
    "rocblas_version",  # its version string
    "rocblas_signed",  # 0 for the old numbering, in which every index is positive
    "rocblas_xf32",  # 0 for a rocBLAS that ignores the xf32 math mode
    "wrong_config",  # of hipSPARSELt: leaves out the last slice of K
    "reversed_config",  # of hipSPARSELt: has a compressed form of its own
)


def rocm_environment(arch="gfx942", devices=1, extensions=True, **options):
    """Variables under which hip-python finds stand-in GPUs.

    With `extensions=False`, hipBLASLt lacks its C++ symbols, and the optional libraries are
    absent. OPTIONS lists the rest.
    """
    assert arch in ("gfx942", "gfx950"), arch
    assert set(options) <= set(OPTIONS), f"unknown options: {set(options) - set(OPTIONS)}"
    if not (compiler := shutil.which("g++")):
        pytest.skip("the stand-in ROCm libraries need g++")
    given = {"arch": arch, "devices": devices} | options
    return {"ROCM_PATH": str(_built(compiler) / ("full" if extensions else "c-only"))} | {
        f"STANDIN_{name.upper()}": _text(value) for name, value in given.items()
    }


def _text(value):
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)


@cache
def _built(compiler):
    digest = hashlib.sha256(subprocess.check_output([compiler, "--version"]))
    for path in sorted(_SOURCES.rglob("*")):
        if path.suffix in (".cpp", ".h", ".py"):
            digest.update(path.read_bytes())
    folder = Path(tempfile.gettempdir(), f"sweep-standin-{os.getuid()}-{digest.hexdigest()[:16]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    assert folder.lstat().st_uid == os.getuid(), f"{folder} is someone else's; set TMPDIR"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            _build(compiler, folder)
            (folder / "done").touch()
    return folder


def _build(compiler, folder):
    def run(*arguments):
        flags = ["-std=c++17", "-O1", "-fPIC", "-pthread", "-Wall", f"-I{_SOURCES}", f"-I{folder}"]
        subprocess.run([compiler, *flags, *map(str, arguments)], check=True, cwd=folder)

    def compiled(name, parts, *flags):
        # As one unit, since parsing the standard headers is most of the time.
        (folder / f"{name}.cpp").write_text("".join(f'#include "{part}"\n' for part in parts))
        run("-c", f"{name}.cpp", *flags)
        return f"{name}.o"

    def link(variant, name, *inputs):
        (folder / variant / "lib").mkdir(parents=True, exist_ok=True)
        options = f"-Wl,-soname,{name},-rpath,$ORIGIN,--no-undefined"
        run("-shared", options, "-o", f"{variant}/lib/{name}", *inputs, "-ldl")

    (folder / "solutions.inc").write_text(catalog.as_cpp())
    for header in _SOURCES.glob("hiprtc/*.h"):
        shutil.copy(header, folder)
    extension = _SOURCES / "hipblaslt/extensions.cpp"
    hip = compiled("hip", sorted(_SOURCES.glob("hip/*.cpp")))
    places = f'-DCOMPILER="{compiler}"', f'-DCACHE="{folder}"'
    hiprtc = compiled("hiprtc", sorted(_SOURCES.glob("hiprtc/*.cpp")), *places)
    c_api = compiled("hipblaslt", sorted(set(_SOURCES.glob("hipblaslt/*.cpp")) - {extension}))
    rocblas = compiled("rocblas", sorted(_SOURCES.glob("rocblas/*.cpp")))
    hipsparselt = compiled("hipsparselt", sorted(_SOURCES.glob("hipsparselt/*.cpp")))
    for variant, more in ("full", [compiled("extensions", [extension])]), ("c-only", []):
        link(variant, "libamdhip64.so", hip)
        link(variant, "libhiprtc.so", hiprtc)
        link(variant, "libhipblaslt.so", c_api, *more, f"{variant}/lib/libamdhip64.so")
    # The optional libraries may use hipBLASLt's products. "c-only" goes without them.
    beneath = "full/lib/libhipblaslt.so", "full/lib/libamdhip64.so"
    link("full", "librocblas.so", rocblas, *beneath)
    link("full", "libhipsparselt.so", hipsparselt, *beneath)
