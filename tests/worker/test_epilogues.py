"""Integers, complex numbers, scales and E: checked by the CPU's arithmetic, and by the GPU's."""

import numpy as np
import pytest

from sweep.core.errors import Unsupported
from sweep.core.layout import reference_layout
from sweep.core.operands import Matrix
from tests.standin.child import on_standin
from tests.support import rig
from tests.support.rig import either_runtime
from tests.worker.epilogues import PROBLEMS, defined, into, problem_of


class Rig(rig.Rig):
    def fault_of_rounding(self, rounded):
        exact, _ = defined(self.problem, self.operands)
        return self.fault(lambda operands: np.copyto(operands.d.array(), rounded(exact), "unsafe"))


@either_runtime
@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
@on_standin()
def test_the_reference_is_the_definition_and_only_the_whole_problem_passes(name, problem):
    rig = Rig(name, problem)
    exact = Matrix(rig.buffers.exact.address, reference_layout(problem.layout("d"))).array()
    np.testing.assert_allclose(exact, defined(problem, rig.operands)[0], rtol=1e-11, atol=1e-11)
    assert (rig.fault(rig.gemm(0)), rig.fault(rig.gemm(1))) == ("", "")
    assert rig.validator.worst_passing_error < 0.7

    everything = f"{exact.size:,} elements not written"
    assert everything in rig.fault(lambda operands: None)
    for operand in [*problem.scales, *["bias"] * bool(problem.bias_type)]:
        assert "off by" in rig.fault_with(**{operand: None}), operand
    simpler = {"alpha_imag": 0.0, "beta_imag": 0.0, "beta": 0.0, "activation": "none"}
    simpler |= {"clamp_high": None}
    simpler |= {op: getattr(problem, op).replace("C", "T") for op in ("trans_a", "trans_b")}
    for field, value in simpler.items():
        if getattr(problem, field) != value:
            assert "off by" in rig.fault(rig.gemm(**{field: value})), field


@either_runtime
@on_standin()
def test_scales_of_rows_and_columns_cannot_be_exchanged_or_taken_for_scalars(name):
    rig = Rig(name, problem_of("bf16", (32, 32, 512), scale_a="vector", scale_b="vector"))
    rows, cols = rig.operands.scale_a, rig.operands.scale_b
    assert "off by" in rig.fault_with(scale_a=cols, scale_b=rows)
    assert "off by" in rig.fault_with(scale_b=cols._replace(layout=cols.layout._replace(rows=1)))


@either_runtime
@on_standin()
def test_an_i32_that_is_off_by_one_in_millions_fails(name):
    rig = Rig(name, problem_of("i8", (8, 8, 4096), **into("i32"), alpha=100))
    assert np.abs(defined(rig.problem, rig.operands)[0]).max() > 2**25
    assert rig.fault_of_rounding(lambda x: x) == ""
    one = np.arange(64).reshape(8, 8) == 10
    fault = rig.fault_of_rounding(lambda x: x + one)
    assert fault == "1 element off by up to 1 (first at row 1, column 2)"


@either_runtime
@pytest.mark.parametrize("alpha", [0.5, 0.3])
@on_standin()
def test_an_i8_is_rounded_to_nearest_even_and_saturated(name, alpha):
    rig = Rig(name, problem_of("i8", compute_type="f32", alpha=alpha))

    def fault(rounded):
        return rig.fault_of_rounding(lambda x: np.clip(rounded(x), -128, 127))

    assert fault(np.rint) == ""
    assert "off by" in fault(np.trunc)
    # Only with an exact epilogue is a tie known to be one.
    assert ("off by" in fault(lambda x: np.floor(x + 0.5))) == (alpha == 0.5)
    assert "off by" in rig.fault_of_rounding(lambda x: np.rint(x).astype(int))


@either_runtime
@on_standin()
def test_the_auxiliary_output_is_checked_like_d(name):
    rig = Rig(name, problem_of("f16", (8, 6, 40), activation="gelu", e_type="f16", lde=9))
    e = rig.operands.e
    assert rig.fault_with(e=None).startswith("48 auxiliary elements not written")
    assert "outside the output" in rig.fault_with(e=e._replace(layout=e.layout._replace(ld=8)))

    def activated_too(operands):
        rig.gemm()(operands)
        e.array()[:] = operands.d.array()

    assert "auxiliary elements off by" in rig.fault(activated_too)


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (problem_of("f32", d_type="f32_c"), "real and complex"),
        (problem_of("f32_c", b_type="f32"), "real and complex"),
        (problem_of("f32", beta_imag=1), "imaginary"),
        (problem_of("f32_c", activation="relu"), "relu of complex"),
        (problem_of("f16", compute_type="i32"), "compute type i32"),
        (problem_of("f16", e_type="f16", batch=2, stride_e=5), "stride_e 5"),
    ],
    ids=str,
)
def test_what_has_no_right_answer_is_refused(problem, reason):
    with pytest.raises(Unsupported, match=reason):
        problem.operation.require_measurable()
