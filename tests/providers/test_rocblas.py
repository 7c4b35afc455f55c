"""The rocBLAS provider on the stand-in, which has the stand-in hipBLASLt's solutions renumbered."""

import os
from contextlib import closing
from dataclasses import replace

import pytest

from sweep.core.errors import Unsupported
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Layer, LayerSequence, Timing, Workload
from sweep.messages import Setup
from sweep.providers import called_for
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.worker.candidates import CandidateSet
from sweep.worker.context import DeviceContext
from sweep.worker.process import _builds
from sweep.worker.supervisor import Supervisor
from tests.standin import default_index, fastest_index, rocm_environment, time_us
from tests.standin.catalog import fitting
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import shared
from tests.support.engine import sweep_inline

SIZE = 20, 12, 64
PLAIN = Problem.create(*SIZE)
TIMING = Timing(rotating_bytes=0, workspace_bytes=MIB)
TENSILE_COST = 2  # of the same solution in the stand-in hipBLASLt
standin = on_standin()


def tensile(index):
    return -index - 11


def context_of(*names):
    providers = load_providers(names, hip_runtime(), optional=["rocblas"])
    return DeviceContext(hip_runtime(), providers, Settings(providers=names, validate="all"))


def tune(problem, timing=TIMING):
    workload = Workload()
    workload.add(problem, timing, from_rocblas=True)
    return sweep_inline(context_of(), workload)


def candidates_of(problem, *names, rocblas_share=1, **more):
    return CandidateSet(
        context_of(*names).providers, problem, MIB, (), rocblas_share=rocblas_share, **more
    )


def providers_in(candidates):
    return {key.partition(":")[0] for key in candidates.listed}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("f32", {"alpha": -2, "beta": 0.5, "lda": 31, "ldb": 70, "ldc": 23, "ldd": 24}),
        ("f32", {"ldc": 23, "ldd": 24}),
        ("f32", {"batch": 3, "stride_a": 0, "stride_c": 300, "stride_d": 2**10, "beta": 1}),
        ("f64", {"trans_a": "C", "trans_b": "T", "alpha": 0.1}),
        ("f16", {"alpha": 0.5}),
        ("f16", {"compute_type": "f16", "alpha": 0.5, "beta": 2}),
        ("bf16", {"trans_a": "T"}),
        ("bf16->f32", {"c_type": "f32", "d_type": "f32"}),
        ("i8", {"c_type": "i32", "d_type": "i32", "alpha": 2, "beta": -1}),
        ("f32_c", {"trans_a": "C", "alpha_imag": 2, "beta_imag": -1}),
        ("f64_c", {"trans_b": "C", "batch": 2, "alpha_imag": 0.5}),
    ],
)
@standin
def test_every_solution_is_right_and_the_fastest_wins(kind, fields):
    problem = Problem.create(*SIZE, kind.partition("->")[0], **fields)
    swept, trans = tune(problem), (problem.trans_a + problem.trans_b).replace("C", "T")
    field = [each.index for each in fitting(*SIZE, kind, trans, problem.batch)]
    assert {(t.solution_index, t.status) for t in swept.trials if t.validated} == {
        (index, "ok") for index in (0, *map(tensile, field))
    }
    result, default_us = swept.result, time_us(default_index(kind, trans), *SIZE, problem.batch)
    assert result.winner == f"rocblas:tensile#{tensile(field[0])}"
    assert (result.default, result.default_index) == ("rocblas:default", 0)
    assert result.default_time_us == pytest.approx(TENSILE_COST * default_us, rel=1e-4)


@standin
def test_xf32_holds_for_its_own_problem_and_not_for_the_next():
    workload, fast = Workload(), replace(PLAIN, compute_type="xf32")
    for problem in fast, PLAIN:
        workload.add(problem, TIMING, from_rocblas=True)
    results = sweep_inline(context_of(), workload).outcomes
    assert results[PLAIN.id].time_us == pytest.approx(2 * results[fast.id].time_us, rel=1e-4)


@standin
def test_without_a_workspace_only_solutions_that_need_none_race():
    swept = tune(PLAIN, replace(TIMING, workspace_bytes=0))
    assert {trial.status for trial in swept.trials} == {"ok"}
    assert swept.result.solutions == 1 + len(fitting(*SIZE, workspace_bytes=0)) == 25


@standin
def test_a_sequence_finds_a_winner_that_rocblas_gave():
    workload = Workload()
    workload.add(PLAIN, TIMING, from_rocblas=True)
    workload.sequences.append(sequence := LayerSequence("model", (Layer("only", PLAIN),), TIMING))
    outcomes = sweep_inline(context_of(), workload).outcomes
    (layer,) = outcomes[sequence.id].layers
    assert (layer.solution, layer.tuned_solution) == ("rocblas:default", outcomes[PLAIN.id].winner)


@standin
def test_the_gemv_kernel_is_named():
    assert tune(Problem.create(20, 1, 64)).result.winner == "rocblas:gemv#-9"


@pytest.fixture
def sample():
    return shared("samples/rocblas_bench.sh")


@standin
def test_the_small_rows_of_the_sample_run(sample):
    workload = read_files([sample])
    # Their batch of 512 would take the stand-in a minute.
    small = [
        replace(entry, problem=replace(problem, batch=8), timing=TIMING)
        for problem, entry in workload.entries.items()
        if problem.m <= 128
    ]
    workload.entries = {entry.problem: entry for entry in small}
    assert len(small) == 3 and called_for(small) == {"rocblas"}
    results = sweep_inline(context_of(), workload).outcomes
    for each in workload.entries:
        trans = each.trans_a + each.trans_b
        best = fastest_index(each.m, each.n, each.k, "f32", trans, each.batch, MIB)
        assert results[each.id].winner == f"rocblas:tensile#{tensile(best)}"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"bias_type": "f32", "activation": "relu"}, "no bias, and no activations"),
        ({"scale_a": "scalar"}, "no scales"),
        ({"alpha_vector": True}, "no scales"),
        ({"e_type": "f32"}, "no second output"),
        ({"a_type": "f8_fnuz", "b_type": "f8_fnuz"}, "no fp8"),
        ({"a_type": "f16"}, "no f16 x f32"),
        ({"compute_type": "f32_bf16"}, "with compute type f32_bf16"),
        ({"lda": 2**32 + 20}, "beyond 32 bits"),
        ({"dtype": "f16", "compute_type": "f16", "alpha": 1e6}, "must fit the compute type"),
        ({"dtype": "i8", "c_type": "i32", "d_type": "i32", "alpha": 0.5}, "must be integers"),
    ],
)
@standin
def test_refusals_say_why(fields, reason):
    with pytest.raises(Unsupported, match=reason):
        candidates_of(Problem.fill(*SIZE, **fields), "rocblas")


@standin
def test_who_races_follows_the_file_and_the_names():
    assert providers_in(candidates_of(PLAIN)) == {"rocblas"}
    assert list(candidates_of(PLAIN, default_only=True).listed) == ["rocblas:default"]
    assert providers_in(candidates_of(PLAIN, rocblas_share=0)) == {"hipblaslt"}
    assert providers_in(candidates_of(PLAIN, "hipblaslt")) == {"hipblaslt"}
    assert providers_in(candidates_of(PLAIN, "rocblas", rocblas_share=0)) == {"rocblas"}
    both = candidates_of(PLAIN, "hipblaslt", "rocblas")
    assert providers_in(both) == {"hipblaslt", "rocblas"} and both.default == "rocblas:default"


@standin
def test_hipblaslt_takes_what_rocblas_refuses():
    candidates = candidates_of(problem := replace(PLAIN, bias_type="f32"))
    assert providers_in(candidates) == {"hipblaslt"} and candidates.default in candidates.listed
    assert candidates.notices == [f"{problem}: hipblaslt steps in (rocblas: it has no bias)"]


@standin
def test_a_users_override_file_and_log_are_left_alone(tmp_path):
    (log := tmp_path / "bench.log").write_text("captured")
    os.environ.update(ROCBLAS_LAYER="2", ROCBLAS_LOG_BENCH_PATH=str(log))
    os.environ["ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"] = "tuned.csv"
    untuned_us = TENSILE_COST * time_us(default_index(), *SIZE)
    assert tune(PLAIN).result.default_time_us == pytest.approx(untuned_us, rel=1e-4)
    assert log.read_text() == "captured"


@on_standin(arch="gfx950")
def test_what_gfx950_hands_to_hipblaslt_has_positive_indexes():
    best = fastest_index(*SIZE, "bf16")
    assert tune(Problem.create(*SIZE, "bf16")).result.winner == f"rocblas:index#{best + 1}"


@on_standin(rocblas_signed=0, rocblas_xf32=0, wrong_index=fastest_index(*SIZE) + 1)
def test_an_old_build_without_xf32_and_with_a_wrong_solution():
    swept, (wrong, second, *_) = tune(PLAIN), fitting(*SIZE)
    assert swept.result.winner == f"rocblas:index#{second.index + 1}"
    assert {t.solution_index for t in swept.trials if t.status == "wrong"} == {wrong.index + 1}
    (notice,) = candidates_of(replace(PLAIN, compute_type="xf32")).notices
    assert "it has no xf32 on gfx942" in notice


@on_standin(extensions=False)
def test_without_the_library_hipblaslt_is_the_fallback_and_the_remedy_is_given():
    (notice,) = (candidates := candidates_of(PLAIN)).notices
    assert providers_in(candidates) == {"hipblaslt"}
    assert "librocblas.so cannot be loaded" in notice and "set ROCM_PATH" in notice
    assert not candidates_of(PLAIN, rocblas_share=0).notices
    assert list(_builds(context_of(), Setup("hip", Settings()))) == ["hipblaslt"]


def test_a_worker_loads_and_names_the_library_only_when_it_is_called_for():
    env, setup = rocm_environment(rocblas_version="4.4.0.abc"), Setup("hip", Settings())
    with (
        closing(Supervisor(replace(setup, optional=frozenset(["rocblas"])), env)) as called,
        closing(Supervisor(setup, env)) as uncalled,
    ):
        assert called.ready().builds["rocblas"] == "4.4.0.abc"
        assert list(uncalled.ready().builds) == ["hipblaslt"]
