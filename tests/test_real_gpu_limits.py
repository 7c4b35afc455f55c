"""cuBLASLt's rules, with the library itself as the judge. Skipped without an NVIDIA GPU."""

from contextlib import closing

import pytest

from sweep import Problem, Unsupported
from sweep.core.workload import Timing
from sweep.providers.lt_rules import cublaslt_rules
from sweep.worker.runner import ProblemRunner
from tests.support.operations import DEEPSEEK
from tests.test_real_gpu import runtime  # noqa: F401 (a fixture)
from tests.test_real_gpu_types import context  # noqa: F401 (a fixture)

pytestmark = pytest.mark.gpu
BIAS = {"bias_type": "bf16"}
GELU_AND_E = {"activation": "gelu", "e_type": "bf16"}
F32_OUTPUT = {"c_type": "f32", "d_type": "f32"}
BY_ROW_OF_A = {"scale_a": "block1x128", "scale_b": "block128x128"}


def scaled(m=512, n=128, k=1024, **fields):
    return Problem.create(m, n, k, "f8_ocp", **DEEPSEEK | fields)


def plain(**fields):
    return Problem.create(512, 128, 1024, "bf16", **fields)


WITHIN_THE_RULES = [
    scaled(m=520),
    scaled(m=516, **F32_OUTPUT),
    scaled(m=520, **BY_ROW_OF_A),
    scaled(n=4),
    scaled(n=1, **BY_ROW_OF_A),
    scaled(k=1040),
    scaled(scale_a="block1x128"),
    scaled(a_type="bf8_ocp"),
    scaled(**BIAS),
    scaled(activation="relu"),
    scaled(activation="gelu", **BIAS),
    scaled(**GELU_AND_E),
    scaled(activation="dgelu", e_type="bf16"),
    scaled(activation="drelu", e_type="bf16"),
    plain(**BIAS, bias_gradient="a"),
    plain(**BIAS, bias_gradient="b", trans_b="T"),
    plain(**GELU_AND_E, lde=520),
    Problem.create(512, 128, 1024, "f8_ocp", trans_a="T", c_type="bf16", amax=True),
]
# An lde that is no multiple of 8 is left out: the library takes it, and its kernel faults.
BEYOND_ONE_RULE = [
    scaled(m=516),
    scaled(m=514, **F32_OUTPUT),
    *(scaled(n=n) for n in (1, 2, 130)),
    scaled(k=1032),
    scaled(scale_b="block128x128"),
    scaled(a_type="bf8_ocp", b_type="bf8_ocp"),
    scaled(trans_a="N"),
    scaled(batch=2),
    scaled(**GELU_AND_E, **BIAS),
    scaled(**GELU_AND_E, **BY_ROW_OF_A),
    scaled(d_type="f8_ocp"),
    plain(**BIAS, bias_gradient="a", trans_a="T"),
    plain(**BIAS, bias_gradient="b"),
    plain(bias_type="f32", bias_gradient="a"),
    plain(amax=True),
]


@pytest.fixture
def cublaslt(context, monkeypatch):  # noqa: F811
    """The provider with our rules off, so that every problem reaches the library."""
    (provider,) = context.providers
    if provider.name != "cublaslt":
        pytest.skip("there is no NVIDIA GPU")
    monkeypatch.setattr(provider, "_broken_rules", lambda problem: ())
    return provider


def status_of_default(context, problem):  # noqa: F811
    try:
        runner = ProblemRunner(context, problem, Timing(rotating_bytes=0))
    except Unsupported:
        return "unsupported"
    with closing(runner):
        if not (default := runner.candidates.default):
            return "unsupported"
        runner.check([default])
        return runner.failures[default].status if runner.failures else "ok"


@pytest.mark.parametrize("problem", WITHIN_THE_RULES, ids=str)
def test_what_the_rules_allow_is_computed(context, cublaslt, problem):  # noqa: F811
    assert not list(cublaslt_rules(problem))
    assert status_of_default(context, problem) == "ok"


@pytest.mark.parametrize("problem", BEYOND_ONE_RULE, ids=str)
def test_what_a_rule_refuses_the_library_cannot_do(context, cublaslt, problem):  # noqa: F811
    assert len(list(cublaslt_rules(problem))) == 1
    assert status_of_default(context, problem) != "ok"


# Moved scales give wrong numbers if the library takes them.
@pytest.mark.parametrize(("moved_bytes", "status"), [(16, "wrong"), (8, "unsupported")])
@pytest.mark.parametrize("scale", ["scale_a", "scale_b"])
def test_block_scales_are_aligned(context, cublaslt, monkeypatch, scale, moved_bytes, status):  # noqa: F811
    def address_of(problem, operand):
        return lambda operands: (
            getattr(operands, operand).address + moved_bytes * (operand == scale)
        )

    monkeypatch.setattr(cublaslt, "_address_of", address_of)
    assert status_of_default(context, scaled()) == status
