"""This package holds the providers of solutions, and the registry of the built-in ones."""

# A kind is an abstract class that is only asked for its capabilities.
# mypy: disable-error-code=type-abstract

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sweep.core.workload import Entry
from sweep.providers.base import Provider
from sweep.providers.kinds import (
    AiterLibrary,
    BuiltKernels,
    DenseLibrary,
    ForkKernels,
    KernelGenerator,
    MoeServerKernels,
    OverridableLibrary,
    RocblasLibrary,
    ServerKernels,
    SparseLibrary,
    TritonKernels,
)
from sweep.servers.aiter_tables import table_for
from sweep.servers.layers import BLOCK_FP8

AITER, HIPBLASLT, KERNEL, ROCBLAS, TRITON = "aiter", "hipblaslt", "kernel", "rocblas", "triton"
TENSILE, BUILT = "tensile", "built"  # which --tensile and --library start
_TENSILE_KINDS = {TENSILE: ForkKernels, BUILT: BuiltKernels}


class BuiltIn(NamedTuple):
    """A BuiltIn is a provider's registry entry. Its class and bindings are imported on demand."""

    kind: type[Provider]  # the base class that declares its capabilities
    locations: Mapping[str, str]  # by runtime: a module of this package, and the class


_KERNELS = {
    "hip": "kernel:HipKernels",
    "cuda": "kernel:CudaKernels",
    "cpu": "tile_blocks:CpuKernels",
}


def _anywhere(class_name: str) -> dict[str, str]:
    """Triton compiles for both vendors' GPUs, and has an interpreter for the CPU."""
    return dict.fromkeys(("hip", "cuda", "cpu"), f"triton_kernels:{class_name}")


BUILT_IN = {
    HIPBLASLT: BuiltIn(OverridableLibrary, {"hip": "hipblaslt:HipblasLt"}),
    "cublaslt": BuiltIn(DenseLibrary, {"cuda": "cublaslt:CublasLt"}),
    "numpy": BuiltIn(Provider, {"cpu": "tile_blocks:Numpy"}),
    KERNEL: BuiltIn(KernelGenerator, _KERNELS),
    ROCBLAS: BuiltIn(RocblasLibrary, {"hip": "rocblas:Rocblas"}),
    "hipsparselt": BuiltIn(SparseLibrary, {"hip": "hipsparselt:HipsparseLt"}),
    "cusparselt": BuiltIn(SparseLibrary, {"cuda": "cusparselt:CusparseLt"}),
    AITER: BuiltIn(AiterLibrary, {"hip": "aiter:Aiter"}),
    TRITON: BuiltIn(TritonKernels, _anywhere("Triton")),
    "vllm": BuiltIn(MoeServerKernels, _anywhere("Vllm")),
    "sglang": BuiltIn(MoeServerKernels, _anywhere("Sglang")),
    "aiter-triton": BuiltIn(ServerKernels, _anywhere("AiterTriton")),
}


def kind_of(name: str) -> type[Provider]:
    """Returns the class that declares a provider's capabilities, as far as its name tells them."""
    return BUILT_IN[name].kind if name in BUILT_IN else _TENSILE_KINDS.get(name, Provider)


def is_optional(name: str) -> bool:
    """Returns whether a provider may be absent, and starts only when it is named or needed."""
    kind = kind_of(name)
    is_special = kind.is_sparse or kind.takes_rocblas_calls or kind.has_aiters_tables
    return is_special or kind.records_launches


def built_in_providers(runtime: str) -> tuple[str, ...]:
    """Returns the providers of a run that names none. On the CPU, numpy takes the files' tiles."""
    return tuple(
        name
        for name, (kind, locations) in BUILT_IN.items()
        if runtime in locations
        if runtime != "cpu" or not (kind.generates_kernels or kind.records_launches)
    )


def is_for_aiter(entry: Entry) -> bool:
    """Returns whether aiter listed a problem of its tables, or is the one library that has it."""
    is_wanted = entry.from_aiter or entry.problem.scale_a == BLOCK_FP8.scale_a
    return is_wanted and table_for(entry.problem) is not None


def called_for(entries: Iterable[Entry]) -> frozenset[str]:
    """Returns the optional providers that these problems need, on whichever device has them."""
    sparse = rocblas = blocks = moe = aiter = False
    for entry in entries:
        sparse |= entry.problem.sparse != "none"
        rocblas |= entry.problem.sparse == "none" and entry.from_rocblas
        aiter |= is_for_aiter(entry)
        moe |= bool(entry.problem.experts)
        blocks |= bool(entry.problem.blocks) and not entry.problem.experts
    return frozenset(
        name
        for name, (kind, _) in BUILT_IN.items()
        if (sparse and kind.is_sparse)
        or (rocblas and kind.takes_rocblas_calls)
        or (aiter and kind.has_aiters_tables)
        or (moe and kind.runs_moe)
        or (blocks and name == TRITON)
    )
