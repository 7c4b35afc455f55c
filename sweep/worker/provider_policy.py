"""This module decides which providers take part in a problem, and in which order."""

from collections.abc import Sequence
from enum import Enum, auto

from sweep.core.dtypes import NATIVE_FP8, is_fp8, resolve_fp8
from sweep.core.errors import Unsupported
from sweep.core.problem import Problem
from sweep.providers.base import Provider
from sweep.servers.aiter_tables import table_for


class ProviderRole(Enum):
    """A ProviderRole says on what terms a provider takes part in a problem."""

    RACES = auto()
    FALLBACK = auto()  # only where none before it offers anything
    BASELINE = auto()  # with its default alone, beside kernels that Tensile has built for it
    DENSE_COMPARISON = auto()  # only beside sparse solutions, and never with the default


ProviderRoles = list[tuple[Provider, ProviderRole]]


def select_providers(
    providers: Sequence[Provider], problem: Problem, has_spaces: bool, rocblas_share: float
) -> ProviderRoles:
    """Returns providers and their roles, the baseline's first. Raises Unsupported if none fits."""
    if problem.experts:
        if not (able := [each for each in providers if each.runs_moe]):
            raise Unsupported(
                f"it is an MoE layer, which {_names(providers)} cannot run; "
                "add --provider vllm or --provider sglang"
            )
        return [(each, ProviderRole.RACES) for each in able]
    # A server's kernel starts unasked only for the sake of MoE.
    providers = [each for each in providers if not (each.is_servers and each.joins_unasked)]
    if not table_for(problem):
        providers = [p for p in providers if not (p.has_aiters_tables and p.joins_unasked)]
    if problem.sparse != "none":
        return _sparse_roles(providers)
    if not (dense := [each for each in providers if not each.is_sparse]):
        raise Unsupported(f"it is dense, and {_names(providers)} runs only 2:4 sparse problems")
    if any(each.stock for each in dense):
        return _beside_tensile(dense, has_spaces)
    # aiter starts unasked only for an application that calls it, so its choice is the baseline.
    dense.sort(key=lambda each: not (each.has_aiters_tables and each.joins_unasked))
    rocblas = next((each for each in dense if each.takes_rocblas_calls), None)
    if rocblas_share >= 0.5:  # the baseline is what most calls get
        dense.sort(key=lambda each: each is not rocblas)
    elif rocblas and rocblas.joins_unasked and not rocblas_share:
        dense.remove(rocblas)
    # An application that calls only rocBLAS cannot load another library's winner.
    rocblas_alone = rocblas_share == 1 and rocblas is not None and rocblas.joins_unasked

    roles: ProviderRoles = []
    for each in dense:
        has_own_kernels = has_spaces and not each.records_launches
        if each.generates_kernels and each.joins_unasked and not has_own_kernels:
            if not _has_foreign_fp8(problem, each.runtime.device.arch):
                roles.append((each, ProviderRole.FALLBACK))
        elif rocblas_alone and each.joins_unasked and _is_dense_library(each):
            roles.append((each, ProviderRole.FALLBACK))
        else:
            roles.append((each, ProviderRole.RACES))
    return roles


def _beside_tensile(providers: Sequence[Provider], has_spaces: bool) -> ProviderRoles:
    """Returns the roles in a run with --tensile or --library, which is about one stock library."""
    added = [each for each in providers if each.stock]
    has_kernels = has_spaces or not all(each.generates_kernels for each in added)
    stock = next(each for each in providers if each.name == added[0].stock)
    role = ProviderRole.BASELINE if has_kernels and stock.joins_unasked else ProviderRole.RACES
    others = [each for each in providers if each.stock or not (each.joins_unasked or each is stock)]
    return [(stock, role), *((each, ProviderRole.RACES) for each in others)]


def _is_dense_library(provider: Provider) -> bool:
    is_special = provider.is_sparse or provider.takes_rocblas_calls or provider.stock
    return provider.is_library and not is_special


def _sparse_roles(providers: Sequence[Provider]) -> ProviderRoles:
    sparse: ProviderRoles = [
        (each, ProviderRole.RACES) for each in providers if each.is_sparse or each.runs_pruned
    ]
    if not sparse:
        raise Unsupported(
            f"it is 2:4 sparse, which {_names(providers)} cannot make use of; "
            "name a sparse provider too, or drop --provider"
        )
    racing = {each for each, _ in sparse}
    dense = [each for each in providers if _is_dense_library(each) and each not in racing]
    return sparse + [(each, ProviderRole.DENSE_COMPARISON) for each in dense]


def _names(providers: Sequence[Provider]) -> str:
    return " or ".join(each.name for each in providers)


def _has_foreign_fp8(problem: Problem, arch: str) -> bool:
    """Says whether the problem has another GPU's fp8 type, which it would not help to emulate."""
    native = {resolve_fp8(dtype, arch) for dtype in NATIVE_FP8}
    return any(is_fp8(dtype) and dtype not in native for dtype in problem.types)
