"""This module describes classic Tensile, which generates rocBLAS's kernels."""

from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from sweep.tensile.generator import SCHEDULES, GenerateOptions, Generator

# The plain "aquavanjaram" means gfx940 here.
_SCHEDULES = SCHEDULES | {
    "gfx940": "aquavanjaram",
    "gfx941": "aquavanjaram941",
    "gfx942": "aquavanjaram942",
}


class Classic(Generator):
    """Classic is the Tensile of the ROCm/Tensile repository."""

    name, title = "classic", "Tensile"
    provider, library_title = "rocblas", "rocBLAS"
    path_variable = "ROCBLAS_TENSILE_LIBPATH"
    packages = "Tensile", "shared/tensile/Tensile"
    logic_folder = "library/src/blas3/Tensile/Logic/asm_full"
    kind_position = 12
    type_letters = (
        "S",
        "D",
        "C",
        "Z",
        "H",
        "4xi8",
        "I",
        "B",
        "I8",
        "X",
        "F8",
        "B8",
        "F8B8",
        "B8F8",
    )
    loads_benchmark_library = True
    most_forks_per_batch = 400
    sample_fork: ClassVar = {"KernelLanguage": "Assembly", "EdgeType": "ShiftPtr", "DepthU": 16}

    def schedule(self, arch: str) -> str:
        return _SCHEDULES.get(arch, arch)

    def generate_options(
        self, flags: Collection[str], arch: str, arch_program: Path, capabilities: Path
    ) -> GenerateOptions:
        # Asking the assembler what it can do takes most of the time to start.
        kept = ["--asm-cache", str(capabilities)] if "--asm-cache" in flags else []
        return GenerateOptions({"ROCmAgentEnumeratorPath": str(arch_program)}, kept)

    def library_arguments(self, flags: Collection[str]) -> list[str]:
        lazy = ["--merge-files", "--separate-architectures", "--lazy-library-loading"]
        return [*(flag for flag in lazy if flag in flags), "--code-object-version", "default"]
