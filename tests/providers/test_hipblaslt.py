"""The hipBLASLt provider through the real hip-python, on the stand-in libraries."""

import os
from contextlib import closing

import numpy as np
import pytest

from sweep.core.dtypes import limits
from sweep.core.errors import Unsupported
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Entry, Timing
from sweep.messages import (
    AdvanceRace,
    Fault,
    RetryFault,
    RetryPassed,
    Setup,
    SetUpRefused,
    StageTimed,
)
from sweep.providers.loading import load_providers
from sweep.worker.candidates import CandidateSet
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint
from sweep.worker.supervisor import Supervisor
from tests.standin import default_index, fastest_index, rocm_environment, solutions, time_us
from tests.standin.catalog import fitting
from tests.standin.child import hip_runtime, on_standin

SIZE = 40, 24, 64
PROBLEM = Problem.create(*SIZE)
ENTRY = Entry(PROBLEM, Timing(rotating_bytes=0))
FASTEST = fastest_index(*SIZE)
FASTEST_KEY = f"hipblaslt:{solutions()[FASTEST % 100].name}"


def provider():
    return load_providers(["hipblaslt"], hip_runtime())[0]


def indexes(found):
    return sorted(each.index for each in found)


def launched(problem, workspace_bytes=MIB, position=0):
    """The operands after one launch of a listed solution."""
    library, footprint = provider(), Footprint(problem, workspace_bytes, validated=False)
    operands = Buffers(hip_runtime(), problem, footprint, copies=1, seed=0).operands(0)
    library.prepare(problem, library.solutions(problem, MIB)[position])(operands)
    hip_runtime().synchronize()
    return operands


@pytest.mark.parametrize(
    ("inputs", "output"),
    [
        *((dtype, dtype) for dtype in ("f64", "f32", "f16", "bf16", "f8_fnuz")),
        ("f16", "f32"),
        ("bf8_fnuz", "bf16"),
    ],
)
@on_standin()
def test_launch_matches_numpy(inputs, output):
    outputs = dict.fromkeys(("c_type", "d_type", "bias_type"), output)
    layout = {"trans_a": "C", "lda": 70, "ldc": 41, "ldd": 47, "batch": 3, "stride_b": 0}
    problem = Problem.create(*SIZE, inputs, alpha=0.5, beta=-2, **outputs, **layout)
    a, b, c, d, bias = (each.array().astype(np.float64) for each in launched(problem)[:5])
    eps = float(limits(output).eps)
    np.testing.assert_allclose(d, 0.5 * a.mT @ b - 2 * c + bias, rtol=eps, atol=eps / 8 + 1e-14)


@pytest.mark.parametrize(
    ("k", "workspace_bytes", "count"), [(64, MIB, 36), (33, MIB, 24), (64, 15359, 24), (33, 0, 12)]
)
@on_standin()
def test_only_solutions_that_fit_are_listed(k, workspace_bytes, count):
    listed = provider().solutions(Problem.create(40, 24, k), workspace_bytes)
    assert indexes(listed) == indexes(fitting(40, 24, k, workspace_bytes=workspace_bytes))
    assert len(listed) == count


@on_standin()
def test_names_are_the_librarys_with_the_index_added_to_a_repeated_one():
    *unique, twin, other_twin = solutions()
    names = [each.name for each in unique]
    names += [f"{each.name}#{each.index}" for each in (twin, other_twin)]
    assert [each.name for each in provider().solutions(PROBLEM, MIB)] == names
    assert provider().default(PROBLEM, MIB).name == names[0]


@on_standin()
def test_xf32_falls_back_as_the_heuristic_does():
    listed = provider().solutions(Problem.create(*SIZE, compute_type="xf32"), MIB)
    assert indexes(listed) == indexes(solutions())


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"dtype": "f8_ocp", "c_type": "bf16", "d_type": "bf16"}, "no solution fits on gfx942"),
        ({"dtype": "f16", "c_type": "f32"}, "no solution fits"),
        ({"dtype": "f16", "bias_type": "bf16"}, "no solution fits"),
        ({"lda": 39}, "no solution fits"),
        ({"compute_type": "bf16"}, "no compute type bf16"),
    ],
    ids=str,
)
@on_standin()
def test_what_the_library_lacks_is_unsupported(fields, reason):
    with pytest.raises(Unsupported, match=reason):
        provider().solutions(Problem.fill(*SIZE, **fields), MIB)


@on_standin()
def test_f16_compute_takes_its_scalars_as_halves():
    problem = Problem.create(*SIZE, "f16", compute_type="f16", alpha=0.5, beta=-2)
    a, b, c, d = (each.array().astype(np.float64) for each in launched(problem)[:4])
    np.testing.assert_allclose(d, 0.5 * a @ b - 2 * c, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("version", "lacking"),
    [
        (1200, "swish clamp sigmoid"),
        (100000, "clamp sigmoid"),
        (100100, "sigmoid"),
        (100202, ""),
        (100401, ""),
    ],
)
def test_each_release_fuses_what_it_has_and_is_refused_the_rest(version, lacking):
    with supervised(version=version, providers=("hipblaslt",)) as supervisor:
        for activation in "relu", "gelu", "swish", "clamp", "sigmoid":
            entry = Entry(Problem.create(*SIZE, activation=activation), ENTRY.timing)
            reply = supervisor.perform(RetryFault(entry), "")
            assert isinstance(reply, SetUpRefused if activation in lacking else RetryPassed)


def test_rocm_6_takes_vectors_of_scales_through_their_own_pointers():
    fields = {"c_type": "bf16", "d_type": "bf16", "scale_a": "vector", "scale_b": "vector"}
    entry = Entry(Problem.create(*SIZE, "f8", **fields), ENTRY.timing)
    with supervised(version=1200, providers=("hipblaslt",)) as supervisor:
        assert isinstance(supervisor.perform(RetryFault(entry), ""), RetryPassed)


@on_standin(stream_k_index=1024)
def test_a_stream_k_solution_is_listed_under_a_workspace_smaller_than_it_asks_for():
    assert indexes(provider().solutions(PROBLEM, 0)) == list(range(1000, 1025))


@on_standin()
def test_solutions_of_one_name_race_once_and_are_denied_together():
    *_, twin, other_twin = solutions()

    def raced(*deny):
        listed = CandidateSet([provider()], PROBLEM, MIB, deny).listed.values()
        return {solution.index for _, solution in listed} & {twin.index, other_twin.index}

    assert raced() == {twin.index}
    assert raced(str(other_twin.index)) == set()


@on_standin()
def test_launch_with_too_little_workspace_is_refused():
    with pytest.raises(Unsupported, match="invalid value"):
        launched(PROBLEM, workspace_bytes=256, position=-1)


@on_standin()
def test_users_log_survives_and_an_override_file_is_not_the_default(tmp_path):
    (log := tmp_path / "workload.log").write_text("precious")
    os.environ.update(HIPBLASLT_LOG_FILE=str(log), HIPBLASLT_TUNING_OVERRIDE_FILE="tuned.txt")
    os.environ["HIPBLASLT_CHECK_NUMERICS"] = "1"
    assert provider().default(PROBLEM, MIB).index == default_index()
    assert log.read_text() == "precious"
    assert "HIPBLASLT_CHECK_NUMERICS" not in os.environ


@on_standin(extensions=False)
def test_without_the_cpp_symbols_the_request_grows_until_all_are_listed():
    from sweep.providers import hipblaslt

    hipblaslt._FIRST_REQUEST = 9  # four times that is exactly all of them
    names = [each.name for each in provider().solutions(PROBLEM, MIB)]
    assert names == [f"#{each.index}" for each in solutions()]
    assert provider().default(PROBLEM, MIB).name == names[0]


@on_standin(heuristic_status=6)
def test_failing_heuristic_costs_only_the_default():
    assert len(provider().solutions(PROBLEM, MIB)) == 36
    assert provider().default(PROBLEM, MIB) is None
    with pytest.raises(Unsupported, match="HIPBLAS_STATUS_INTERNAL_ERROR"):
        provider().solutions(Problem.create(*SIZE, "f16", c_type="f32"), MIB)


def supervised(providers=(), **options):
    env = rocm_environment(**options) | {"HIP_VISIBLE_DEVICES": "0"}
    return closing(
        Supervisor(Setup("hip", Settings(launch_timeout_s=60, providers=providers)), env)
    )


def result_of(supervisor):
    history = ()
    while isinstance(
        report := supervisor.perform(AdvanceRace(ENTRY, history=history), ""), StageTimed
    ):
        history += (report.trials,)
    return report.result


def test_library_without_the_cpp_symbols_is_tuned_by_index():
    with supervised(extensions=False) as supervisor:
        result = result_of(supervisor)
    assert (result.winner, result.winner_index) == (f"hipblaslt:#{FASTEST}", FASTEST)
    assert (result.default_index, result.solutions) == (default_index(), 36)


def test_fastest_solution_loses_when_it_is_wrong():
    with supervised(wrong_index=FASTEST, slow_device=0, slow_factor=3) as supervisor:
        result = result_of(supervisor)
    assert result.winner_index == fitting(*SIZE)[1].index
    assert result.time_us == pytest.approx(3 * time_us(result.winner_index, *SIZE))


@pytest.mark.parametrize(
    ("option", "reason"),
    [("abort_index", "Memory access fault"), ("poison_index", "hipErrorIllegalAddress")],
)
def test_fault_on_the_device_is_blamed_on_its_solution(option, reason):
    with supervised(**{option: FASTEST}) as supervisor:
        fault = supervisor.perform(RetryFault(ENTRY, one_at_a_time=True, suspect=FASTEST_KEY), "")
    assert isinstance(fault, Fault)
    assert (fault.status, fault.suspect) == ("crashed", FASTEST_KEY)
    assert reason in fault.reason
