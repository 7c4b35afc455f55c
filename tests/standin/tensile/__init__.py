"""Stand-in checkouts of Tensile and TensileLite, whose kernels the stand-in libraries load."""

import json
import shutil
from pathlib import Path

_PROGRAMS = {
    "Tensile": "generate",
    "TensileCreateLibrary": "create_library",
    "TensileMergeLibrary": "merge",
}
_PARAMETERS = {"DepthU": list(range(1, 513))} | dict.fromkeys(
    (
        *("WorkGroupMapping", "Fault", "KernelLanguage", "MatrixInstruction", "WorkGroup"),
        *("LdsPadA", "LdsPadB", "StaggerU", "EdgeType", "TransposeLDS"),
    ),
    -1,
)


def make_checkout(folder, lite=False):
    package = folder / ("tensilelite/Tensile" if lite else "Tensile")
    (package / "bin").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("programs.py"), package / "Tensile.py")
    (package / "__init__.py").write_text('__version__ = "4.33.0"\n')
    (package / "Common.py").write_text(
        f"validParameters = {_PARAMETERS}\n"
        'globalParameters = {"SupportedISA": [(9, 0, 10), (9, 4, 2)]}\n'
    )
    if lite:
        (package / "Activation.py").touch()
    for program, function in _PROGRAMS.items():
        (package / "bin" / program).write_text(
            f"import sys\nsys.path[0] = {str(package.parent)!r}\n"
            f"from Tensile.Tensile import {function}\n{function}()\n"
        )
    return folder


def best_mapping(mappings, m, n, k):
    """The WorkGroupMapping of the fastest kernel, by the formula in hipblaslt/catalog.cpp."""
    return min(mappings, key=lambda each: (7 * each + m + 3 * n + 5 * k) % 37)


def logged_runs(log):
    """Each run's program, process id and forks."""
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
