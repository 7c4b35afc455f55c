"""This module declares what each kind of built-in provider can do, without vendors' bindings."""

from sweep.providers.base import Provider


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


class KernelGenerator(Provider):
    """A KernelGenerator generates its solutions from the kernel spaces of the input files."""

    generates_kernels = True
