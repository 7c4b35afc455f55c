"""This module finds the generator in a checkout, and asks it what it knows."""

import hashlib
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from sweep.core.errors import InputError
from sweep.tensile.checkout import (
    CLASSIC,
    CREATE_LIBRARY,
    GENERATE,
    GENERATORS,
    LITE,
    MERGE,
    Checkout,
)

PYTHON_VARIABLE = "SWEEP_TENSILE_PYTHON"
_OPTION = "--tensile"
_PROBE_TIMEOUT_S = 120
_SOURCE_SUFFIXES = ".py", ".h", ".s"
_NOT_SOURCE = {"Tests", "Configs", "client"}
_FLAG = re.compile(r"""add_argument\(\s*(?:["']-\w["'],\s*)?["'](--[\w-]+)""")
# The files that declare each program's options, in any revision.
_PARSERS = {
    GENERATE: ("Tensile.py",),
    CREATE_LIBRARY: ("TensileCreateLibrary.py", "TensileCreateLib*/*.py"),
    MERGE: ("TensileMergeLibrary.py", "Utilities/merge.py"),
}


def _packages(root: Path) -> list[Path]:
    """Returns the generators in a repository, in a part of it, or in the package's own folder."""
    places = [root, *(root / each for g in GENERATORS.values() for each in g.packages)]
    found = (place for place in places if (place / "bin" / CREATE_LIBRARY).is_file())
    return list(dict.fromkeys(found))


def source_digest(package: Path) -> str:
    hasher = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        if path.suffix in _SOURCE_SUFFIXES and _NOT_SOURCE.isdisjoint(name.parts):
            hasher.update(f"{name}\0".encode() + path.read_bytes())
    return hasher.hexdigest()[:16]


def _flags(package: Path, patterns: tuple[str, ...]) -> tuple[str, ...]:
    paths = (path for pattern in patterns for path in sorted(package.glob(pattern)))
    return tuple(flag for path in paths for flag in _FLAG.findall(path.read_text(errors="replace")))


def locate(folder: str) -> Checkout:
    """Returns the checkout, as far as it can be known without running it."""
    root = Path(folder).expanduser().absolute()
    try:
        if not (packages := _packages(root)):
            state = "holds no Tensile" if root.is_dir() else "is no folder"
            raise InputError(
                _OPTION,
                f"{folder} {state}; give a clone of ROCm/Tensile for rocBLAS, or of ROCm/hipBLASLt "
                "for hipBLASLt and GEKO, at the revision of the installed library",
            )
        if len(packages) > 1:
            choices = " or ".join(map(str, packages))
            raise InputError(_OPTION, f"{folder} holds both generators; give {choices}")
        package = packages[0]
        # Only TensileLite fuses activations.
        generator = LITE if (package / "Activation.py").exists() else CLASSIC
        flags = {program: _flags(package, files) for program, files in _PARSERS.items()}
        python = os.environ.get(PYTHON_VARIABLE) or sys.executable
        return Checkout(generator.name, str(package), python, source_digest(package), flags)
    except OSError as error:
        raise InputError(_OPTION, f"{error.filename} cannot be read ({error.strerror})") from error


def open_checkout(folder: str) -> Checkout:
    """Returns the checkout, with the parameters and GPUs that its revision knows."""
    checkout = locate(folder)
    probe = Path(__file__).with_name("probe.py").read_text()
    remedy = (
        "install its requirements.txt, and rocisa where it has that, or set "
        f"{PYTHON_VARIABLE} to a Python that has them"
    )
    try:
        done = subprocess.run(
            [checkout.python, "-c", probe, checkout.package],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", "it hangs")
        raise InputError(_OPTION, f"{checkout.python} does not run ({cause}); {remedy}") from error
    try:
        version, parameters, archs = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, TypeError, ValueError):
        cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
        raise InputError(
            _OPTION, f"{checkout.package} cannot be imported ({cause}); {remedy}"
        ) from None
    return replace(checkout, version=version, parameters=tuple(parameters), archs=tuple(archs))
