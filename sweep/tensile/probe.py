"""This script prints a checkout's version, parameters and GPUs. The checkout's Python runs it."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def find(package: str, name: str) -> Any:
    """Returns a table from whichever module has it, since revisions move them about."""
    import_module(f"{package}.Tensile")  # which imports all that a build needs
    modules = (each for key, each in sys.modules.items() if key.startswith(f"{package}.Common"))
    return next((getattr(each, name) for each in modules if hasattr(each, name)), None)


def main(folder: Path) -> None:
    sys.path[0] = str(folder.parent)
    package = folder.name
    versions = find(package, "SUPPORTED_ISA") or find(package, "globalParameters")["SupportedISA"]
    archs = ["gfx{}{:x}{:x}".format(*each) for each in versions]
    parameters = sorted(find(package, "validParameters"))
    print(json.dumps([import_module(package).__version__, parameters, archs]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
