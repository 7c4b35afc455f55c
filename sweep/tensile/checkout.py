"""This module holds what is known of the user's checkout, and spells its commands."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from sweep.tensile.classic import Classic
from sweep.tensile.generator import Generator
from sweep.tensile.lite import Lite

CLASSIC, LITE = Classic(), Lite()
GENERATORS: dict[str, Generator] = {each.name: each for each in (CLASSIC, LITE)}
GENERATE, CREATE_LIBRARY, MERGE = "Tensile", "TensileCreateLibrary", "TensileMergeLibrary"


@dataclass(frozen=True)
class Checkout:
    """A Checkout is a copy of a generator's source. It travels to nodes that may not have it."""

    generator_name: str
    package: str  # the folder of its Python package
    python: str  # the interpreter that runs it
    digest: str  # of its source
    flags: dict[str, tuple[str, ...]]  # by program
    version: str = ""
    parameters: tuple[str, ...] = ()  # that a fork may set
    archs: tuple[str, ...] = ()

    @property
    def generator(self) -> Generator:
        return GENERATORS[self.generator_name]

    @property
    def identity(self) -> str:
        return f"{self.generator.title} {self.version} {self.digest}"

    @property
    def is_before_mi350(self) -> bool:
        """Such a revision has other names for fp8, and a Stream-K that fails with a bias."""
        return "gfx950" not in self.archs

    @property
    def interpreter(self) -> str:
        """The interpreter is the driver's choice, on a node that has it."""
        return self.python if shutil.which(self.python) else sys.executable

    def command(self, program: str) -> list[str]:
        script = Path(self.package, "bin", program)
        if program == MERGE and not script.exists():
            script = Path(self.package, "Utilities", "merge.py")
        return [self.interpreter, str(script)]

    def library_command(self, arch: str, logic: Path, output: Path, *options: str) -> list[str]:
        """Returns the command that builds a folder of logic files into `output`/library."""
        own = self.generator.library_arguments(self.flags[CREATE_LIBRARY])
        target = "--library-format", "msgpack", "--architecture", arch
        return [
            *self.command(CREATE_LIBRARY),
            *own,
            *target,
            *options,
            str(logic),
            str(output),
            "HIP",
        ]

    def merge_command(self, shipped: Path, new: Path) -> list[str]:
        """Returns the command that merges the logic files in `new` into their namesakes."""
        no_speeds = ["--no_eff"] if "--no_eff" in self.flags[MERGE] else []
        folders = map(str, (shipped, new, shipped))
        return [*self.command(MERGE), *no_speeds, "--force_merge", "True", *folders]
