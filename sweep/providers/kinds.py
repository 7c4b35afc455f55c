"""This module declares what each kind of built-in provider can do, without vendors' bindings."""

from sweep.providers.base import Provider
from sweep.providers.names import Params, parse_name

_FIRST_SIGNED_ROCBLAS = 5


class DenseLibrary(Provider):
    """A DenseLibrary is a vendor's library of dense GEMMs, used unless a run names others."""

    is_library = True

    @staticmethod
    def lasting_name(name: str) -> str:
        # After `#` comes the index, where the name is missing or several solutions share it.
        return name.partition("#")[0]


class OverridableLibrary(DenseLibrary):
    """An OverridableLibrary is a dense library whose solutions can be deployed through a file."""

    is_deployable = True


class SparseLibrary(Provider):
    """A SparseLibrary is a vendor's library of 2:4 sparse GEMMs."""

    is_library = is_sparse = True

    @staticmethod
    def lasting_name(name: str) -> str:
        return ""  # a configuration's number is a rank


class RocblasLibrary(Provider):
    """A RocblasLibrary is the library that serves an application's rocBLAS calls."""

    is_library = is_deployable = takes_rocblas_calls = True

    @staticmethod
    def lasting_name(name: str) -> str:
        return "" if "#" in name else name  # all but its default are called by their index


def has_signed_indexes(build: str, lists_negatives: bool) -> bool:
    """Says whether this rocBLAS numbers Tensile's solutions below 0, and hipBLASLt's above."""
    major = build.partition(".")[0]
    return lists_negatives or not major.isdecimal() or int(major) >= _FIRST_SIGNED_ROCBLAS


class KernelGenerator(Provider):
    """A KernelGenerator generates its solutions from the kernel spaces of the input files."""

    generates_kernels = True


class BuiltKernels(Provider):
    """BuiltKernels are Tensile's kernels, which a copy of the stock library loads and launches."""

    is_library = is_deployable = True

    @staticmethod
    def lasting_name(name: str) -> str:
        return name.partition("#")[0]


class ForkKernels(BuiltKernels):
    """ForkKernels are built during the run. A name joins a group's settings with `+`."""

    is_library, generates_kernels = False, True

    @staticmethod
    def params_from_name(name: str) -> Params:
        found = parse_name(name.replace("+", ","))
        return {key: value for key, value in found.items() if key != "set"}


class TritonKernels(Provider):
    """TritonKernels are the built-in Triton GEMM's configs, for what no library offers."""

    generates_kernels = records_launches = True


class ServerKernels(Provider):
    """ServerKernels are the configs of a server's own Triton kernels."""

    is_library = is_deployable = is_servers = records_launches = True


class MoeServerKernels(ServerKernels):
    """MoeServerKernels include a fused MoE kernel."""

    runs_moe = True


class AiterLibrary(Provider):
    """An AiterLibrary has the kernels that aiter's CSV tables choose among."""

    is_library = is_deployable = has_aiters_tables = compiles_at_launch = True
