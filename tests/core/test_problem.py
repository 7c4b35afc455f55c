from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep import SweepError
from sweep.core.layout import Layout
from sweep.core.problem import Problem


def test_ids_are_pinned_since_run_folders_hold_them():
    assert Problem.create(1280, 1, 5120, "bf16").id == "7d5d0eb180a73321"
    fused = Problem.create(128, 16, 512, "bf16", trans_a="T", bias_type="bf16")
    assert fused.id == "b9b3600ddba3e9ba"


def test_a_new_field_at_its_default_keeps_the_id():
    @dataclass(frozen=True)
    class Later(Problem):
        grouped: bool = False

    assert Later.create(1, 2, 3).id == Problem.create(1, 2, 3).id
    assert Later.create(1, 2, 3, grouped=True).id != Problem.create(1, 2, 3).id


@pytest.mark.parametrize("name", [field.name for field in fields(Problem)])
def test_every_field_counts_in_the_id(name):
    problem = Problem.create(1, 2, 3)
    value = getattr(problem, name)
    other = value * 2 if value else {tuple: ("amaxD",), bool: True}.get(type(value), 1)
    assert replace(problem, **{name: other}).id != problem.id


@pytest.mark.parametrize("same", [{"alpha": 1}, {"beta": -0.0}, {"stride_a": 0}, {"lda": 1}])
def test_other_spellings_of_a_problem_share_its_id(same):
    assert Problem.create(1, 2, 3, **same).id == Problem.create(1, 2, 3).id


@pytest.mark.parametrize(
    ("trans", "a", "b"), [("NN", (2, 5), (5, 3)), ("TN", (5, 2), (5, 3)), ("NC", (2, 5), (3, 5))]
)
def test_operands_are_packed_column_major(trans, a, b):
    problem = Problem.create(2, 3, 5, "f16", batch=7, trans_a=trans[0], trans_b=trans[1])
    assert problem.layout("a") == Layout("f16", *a, ld=a[0], stride=10, batch=7)
    assert problem.layout("b") == Layout("f16", *b, ld=b[0], stride=15, batch=7)
    assert problem.layout("c") == problem.layout("d") == Layout("f16", 2, 3, 2, 6, 7)
    assert (problem.flops, problem.elements) == (420, 217)


def test_a_span_includes_padding_and_counts_a_broadcast_once():
    assert Layout("f16", 2, 3, ld=4, stride=20, batch=3).span_bytes == 104
    assert Layout("f32", 2, 3, ld=4, stride=0, batch=3).span_bytes == 48


@settings(max_examples=500)
@given(*[st.integers(1, 4)] * 2, st.integers(0, 8), st.integers(0, 30), st.integers(1, 5))
def test_overlap_agrees_with_listing_every_element(rows, cols, padding, stride, batch):
    ld = rows + padding
    places = [
        matrix * stride + col * ld + row
        for matrix in range(batch)
        for col in range(cols)
        for row in range(rows)
    ]
    layout = Layout("f32", rows, cols, ld, stride, batch)
    assert layout.overlaps_itself == (len(set(places)) < len(places))
    assert max(places) < layout.span


@pytest.mark.parametrize(("arch", "flavour"), [("gfx942", "fnuz"), ("gfx950", "ocp")])
def test_only_bare_fp8_names_follow_the_gpu(arch, flavour):
    problem = Problem.create(1, 2, 3, "f8", b_type="bf8", c_type="f8_fnuz", d_type="f8_ocp")
    assert problem.for_arch(arch).types == (f"f8_{flavour}", f"bf8_{flavour}", "f8_fnuz", "f8_ocp")


def test_the_kind_leaves_out_sizes_and_numbers():
    scaled = {"dtype": "f8", "scale_a": "vector", "activation": "clamp", "trans_a": "T"}
    problem = Problem.create(1, 2, 3, **scaled)
    assert Problem.create(9, 8, 7, batch=2, alpha=3, clamp_high=6, **scaled).kind == problem.kind
    assert Problem.create(1, 2, 3, **dict(problem.kind)) == problem


def test_a_complex_product_is_four_real_ones_however_its_compute_type_is_spelt():
    problem = Problem.create(2, 3, 5, "f64_c", compute_type="f64")
    assert (problem, problem.flops) == (Problem.create(2, 3, 5, "f64_c"), 240)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"scale_a": "vector", "alpha_vector": True}, "scale_a=vector alpha_vector"),
        ({"alpha_imag": 2, "beta_imag": -1}, "alpha_imag=2 beta=0-1i"),
        ({"activation": "clamp", "e_type": "f16"}, "clamp=0..inf e=f16"),
    ],
)
def test_scales_and_epilogues_in_words(given, words):
    assert str(Problem.fill(1, 2, 3, **given)) == f"1x2x3 NN f32 {words}"


def test_a_problem_in_words():
    fused = {
        "batch": 4,
        "beta": 0.5,
        "bias_type": "f32",
        "activation": "relu",
        "extras": ("amaxD",),
    }
    problem = Problem.create(1, 2, 3, "f16", a_type="f8", d_type="f32", trans_b="T", **fused)
    assert str(problem) == "1x2x3x4 NT f8*f16->f32 beta=0.5 bias relu amaxD"


def test_create_reads_the_usual_spellings():
    loose = Problem.create(np.int64(4), 5, 6, "fp16", trans_a="n", trans_b="t", c_type="float")
    assert loose == Problem.create(4, 5, 6, "f16", trans_b="T", c_type="f32")
    assert (loose.lda, type(loose.m)) == (4, int)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"batch": -1}, "batch is '-1', which is out of range"),
        ({"m": 0}, "m is '0', which is out of range"),
        ({"k": 2.5}, "k is '2.5', which is not a whole number"),
        ({"dtype": "bf17"}, "dtype is 'bf17'.*did you mean bf16"),
        ({"trans_a": "X"}, "trans_a is 'X'.*use one of N, T, C"),
        ({"alpha": float("nan")}, "alpha is 'nan', which is not a finite number"),
        ({"lda": 3}, "lda is 3, but A .* has 4 rows"),
        ({"beta_imag": 1}, "beta_imag is given for real types"),
    ],
)
def test_create_refuses_what_is_not_valid(given, complaint):
    with pytest.raises(SweepError, match=f"Problem.create: {complaint}"):
        Problem.create(**{"m": 4, "n": 5, "k": 6} | given)


def test_a_problem_that_was_changed_by_hand_is_checked_again():
    problem = Problem.create(4, 5, 6, "f8", bias_type="f32", e_type="f16", extras=("x=1",))
    assert problem.checked() == problem
    with pytest.raises(SweepError, match="lda is 4, but A"):
        replace(problem, m=8).checked()
