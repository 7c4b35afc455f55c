"""This module describes TensileLite, which generates hipBLASLt's kernels."""

from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from sweep.tensile.generator import SCHEDULES, GenerateOptions, Generator

_SCHEDULES = SCHEDULES | dict.fromkeys(("gfx940", "gfx941", "gfx942"), "aquavanjaram")
_FP8 = "F8", "B8", "F8B8", "B8F8"


class Lite(Generator):
    """Lite is the TensileLite in hipBLASLt's repository."""

    name, title = "lite", "TensileLite"
    provider, library_title = "hipblaslt", "hipBLASLt"
    path_variable = "HIPBLASLT_TENSILE_LIBPATH"
    packages = tuple(
        f"{project}tensilelite/{package}"
        for project in ("", "projects/hipblaslt/")
        for package in ("Tensile", "tensilelite")
    )
    logic_folder = "library/src/amd_detail/rocblaslt/src/Tensile/Logic/asm_full"
    kind_position = 11
    # The first four fp8 types are MI300's, and the others the OCP standard's.
    type_letters = (
        *("S", "D", "C", "Z", "H", "4xi8", "I", "B", "I8", "I64", "X"),
        *(*_FP8, *_FP8, "F6", "B6", "F4"),
    )
    loads_benchmark_library = False
    most_forks_per_batch = 200
    sample_fork: ClassVar = {"MatrixInstruction": [16, 16, 4, 1, 1, 2, 2, 2, 2], "DepthU": 16}

    def schedule(self, arch: str) -> str:
        return _SCHEDULES.get(arch, arch)

    def generate_options(
        self, flags: Collection[str], arch: str, arch_program: Path, capabilities: Path
    ) -> GenerateOptions:
        # TensileCreateLibrary assembles the kernels, so this run only has to find the valid ones.
        if "--build-only" in flags:
            version = [int(arch[3:-2]), int(arch[-2], 16), int(arch[-1], 16)]
            return GenerateOptions({"ISA": [version]}, ["--build-only"])
        return GenerateOptions(
            {"AMDGPUArchPath": str(arch_program), "GenerateSourcesAndExit": True}, []
        )

    def library_arguments(self, flags: Collection[str]) -> list[str]:
        if "--lazy-library-loading" in flags:  # later revisions are lazy unless told otherwise
            lazy = ["--merge-files", "--separate-architectures", "--lazy-library-loading"]
            return [*(flag for flag in lazy if flag in flags), "--code-object-version", "V5"]
        return ["--code-object-version", "5", *(f for f in ["--no-enumerate"] if f in flags)]
