"""Which providers take part in a problem."""

from dataclasses import replace

import pytest

from sweep.core.errors import Unsupported
from sweep.core.workload import Entry
from sweep.providers import called_for, kind_of
from sweep.providers.absent import Absent
from sweep.providers.loading import load_providers
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.candidates import CandidateSet
from tests.support.engine import LEAN, SMALL

SPARSE = replace(SMALL, sparse="a")


def providers_named(*names):
    return [
        type(name, (NumpyBlocks, kind_of(name)), {"name": name, "runs_pruned": False})(CpuRuntime())
        for name in names
    ]


def candidates_of(problem, *names, deny=(), before=(), **more):
    return CandidateSet([*before, *providers_named(*names)], problem, 0, deny, **more)


def providers_of(keys):
    return {key.partition(":")[0] for key in keys}


def test_the_sparse_library_gives_the_default_and_only_the_dense_vendor_joins():
    names = "hipblaslt", "rocblas", "kernel", "mine", "hipsparselt"
    candidates = candidates_of(SPARSE, *names, rocblas_share=1)
    assert candidates.default == "hipsparselt:matmul"
    assert providers_of(candidates.listed) == {"hipblaslt", "hipsparselt"}
    assert candidates.grouping.dense.providers == {"hipblaslt"}
    assert candidates.grouping.overall.providers == {"hipsparselt"}
    assert list(candidates_of(SPARSE, *names, default_only=True).listed) == [candidates.default]


def test_a_dense_problem_is_not_for_the_sparse_library():
    candidates = candidates_of(SMALL, "hipsparselt", "hipblaslt")
    assert providers_of(candidates.listed) == {"hipblaslt"} and not candidates.grouping.dense
    with pytest.raises(Unsupported, match="hipsparselt runs only 2:4 sparse"):
        candidates_of(SMALL, "hipsparselt")


def test_numpy_runs_the_pruned_product():
    candidates = CandidateSet(load_providers([], CpuRuntime()), SPARSE, 0, ())
    assert candidates.default == "numpy:matmul" and not candidates.grouping.dense


@pytest.mark.parametrize("name", ["hipblaslt", "mine"])
def test_a_dense_provider_does_not_pass_for_sparse(name):
    with pytest.raises(Unsupported, match=f"sparse, which {name} cannot make use of"):
        candidates_of(SPARSE, name)


def test_dense_solutions_do_not_make_up_for_sparse_ones_that_are_absent_or_denied():
    absent = Absent.in_place_of("hipsparselt")(CpuRuntime(), "install it")
    with pytest.raises(Unsupported, match=r"\(hipsparselt: install it\)"):
        candidates_of(SPARSE, "hipblaslt", before=[absent])
    with pytest.raises(Unsupported, match="hipsparselt: all are denied"):
        candidates_of(SPARSE, "hipblaslt", "hipsparselt", deny=["hipsparselt:*"])


def test_only_a_sparse_problem_calls_for_the_sparse_libraries():
    assert not called_for([Entry(SMALL, LEAN)])
    assert called_for([Entry(SPARSE, LEAN)]) == {"hipsparselt", "cusparselt"}


@pytest.mark.parametrize(
    ("rocblas_share", "racing", "baseline"),
    [
        (0, {"hipblaslt"}, "hipblaslt"),
        (1 / 51, {"hipblaslt", "rocblas"}, "hipblaslt"),
        (0.9, {"hipblaslt", "rocblas"}, "rocblas"),
        (1, {"rocblas"}, "rocblas"),
    ],
)
def test_every_library_that_is_called_races(rocblas_share, racing, baseline):
    providers = providers_named("hipblaslt", "rocblas")
    for provider in providers:
        provider.joins_unasked = True
    candidates = CandidateSet(providers, SMALL, 0, (), rocblas_share=rocblas_share)
    assert (providers_of(candidates.listed), candidates.default) == (racing, f"{baseline}:matmul")


def test_a_users_library_gets_a_result_of_its_own():
    mine = type("Mine", (NumpyBlocks,), {"name": "mine", "is_library": True})(CpuRuntime())
    candidates = CandidateSet([*providers_named("hipblaslt", "other"), mine], SMALL, 0, ())
    defaults = [group.default for group in candidates.grouping.libraries]
    assert defaults == ["hipblaslt:matmul", "mine:matmul"]
