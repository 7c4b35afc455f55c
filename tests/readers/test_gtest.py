import os
from pathlib import Path

import pytest

from sweep.core.problem import Problem
from sweep.readers.rocm.gtest import is_gtest
from sweep.readers.rocm.profile import mentions_profile_rows
from sweep.readers.rocm.spmm_sizes import is_spmm_sizes
from tests.support.command import ROOT


def suite(*tests, head=""):
    rows = "".join(f"- {{transA: N, transB: N, a_type: f32_r, {test}}}\n" for test in tests)
    return f"{head}Tests:\n{rows}"


def sizes(problems):
    return [(each.m, each.n, each.k) for each in problems]


def reasons(notes):
    return {each["reason"]: each["count"] for each in notes.as_dicts()}


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("M: [1, [2, 3]], N: 4..9..4, K: 1", [(m, n, 1) for m in (1, 2, 3) for n in (4, 8)]),
        ("M: 9, N: 9, matrix_size: [{M: 1, K: 2}, {K: 3}]", [(1, 9, 2), (9, 9, 3)]),
        ("matrix_size: {M: 1}, arguments: {M: 2, N: 3}", [(1, 3, 128)]),
        ("scan: 2..3, M: -999, N: 7, K: [[-999]]", [(2, 7, 2), (3, 7, 3)]),
        ("<<: [{M: 1}, {M: 2, N: 3, K: 4}], K: 5", [(1, 3, 5)]),
    ],
)
def test_expansion(problems, test, expected):
    assert sizes(problems(suite(f"function: gemm, {test}"))) == expected


def test_each_function_takes_its_own_precisions(problems):
    found = problems(
        suite("function: [{gemm: [{a_type: f64_r}]}, {spmm: {a_type: bf16_r}}], M: 8, N: 8, K: 8")
    )
    assert found == [Problem.create(8, 8, 8, "f64"), Problem.create(8, 8, 8, "bf16", sparse="a")]


def test_defaults_and_functions_belong_to_their_document(problems):
    head = "Defaults: {M: 2, N: 3}\nFunctions: {mine: {function: gemm, K: 4}}\n"
    text = suite("rocblas_function: mine, N: 5", head=head) + "---\n"
    found = problems(text + suite("rocblas_function: rocblas_dgemm, K: 6"))
    assert found == [Problem.create(2, 5, 4), Problem.create(128, 128, 6, "f64")]


def test_equal_cases_collapse_unless_their_names_differ(read):
    tests = ["name: a, alpha: [1, 1.0]", "name: a, alpha: 1, lda: 8", "name: b, alpha: 1"]
    workload = read(suite(*(f"function: gemm, M: 8, N: 8, K: 8, {each}" for each in tests)))
    assert (workload.listed, len(workload.entries)) == (2, 1)
    assert reasons(workload.skipped) == {"a case equals an earlier one": 2}


def test_what_is_left_out_is_counted(read):
    workload = read(
        suite(
            "function: [gemm_bad_arg, gemmt], M: [1, 2]",
            "function: gemm_batched, M: [-1, 0, 1, 4294967296], batch_count: 2",
            "function: gemm, a_type: u8_r",
            "function: gemm, M: 9..1",
        )
    )
    assert workload.listed == 1
    assert {reason[:14]: count for reason, count in reasons(workload.skipped).items()} == {
        "a bad_arg test": 2,
        "gemmt is not a": 2,
        "a negative siz": 1,
        "a size of 0 le": 1,
        "m is over the ": 1,
        "no GEMM can be": 1,
        "an empty list ": 1,
    }


def test_a_misspelt_key_and_nan_are_noted(read):
    workload = read(suite("function: gemm, M: 1, N: 1, K: 1, beta: .NaN, matrix_sizes: {M: 2}"))
    assert list(workload.entries) == [Problem.create(1, 1, 1)]
    assert "did you mean matrix_size?" in workload.notes.lines()[0]
    assert "beta is NaN" in workload.notes.lines()[1]


def test_a_group_is_one_case_and_one_problem(read):
    group = (
        "function: matmul, grouped_gemm: 2, matrix_size: [{M: 1, N: 2, K: 3}, {M: 4, N: 0, K: 6}]"
    )
    workload = read(suite(group))
    [problem] = workload.entries
    assert (workload.listed, problem.as_dict()["members"]) == (1, "1x2x3 4x0x6")


def test_the_default_bias_type_is_what_datatypes_makes_it(read):
    head = "Datatypes:\n- hipDataType: {attr: {default: 0, f32_r: 0}}\n"
    test = "function: matmul, d_type: f16_r, bias_vector: 1, bias_type: [default, f32_r]"
    workload = read(suite(test, head=head))
    assert (workload.listed, [each.bias_type for each in workload.entries]) == (1, ["f32"])


def test_names_filter_and_options_fill_gaps(read):
    text = "Tests:\n- {name: up, function: matmul}\n- {name: down, function: matmul, M: 1}\n"
    workload = read(text, names=("u*",), dtype="i8", trans="TN", batch=3)
    wide = {"c_type": "i32", "d_type": "i32"}
    assert list(workload.entries) == [
        Problem.create(128, 128, 128, "i8", trans_a="T", batch=3, **wide)
    ]
    assert list(workload.names) == ["up", "down"]
    assert workload.options_used == {"dtype", "trans", "batch"}


def test_anchors_cross_includes_and_errors_name_the_real_place(problems, refusal):
    Path("parts").mkdir()
    Path("parts/outer.yaml").write_text("# one\ninclude: inner.yaml\n")
    Path("parts/inner.yaml").write_bytes(b"\xef\xbb\xbfSizes: &s\r\n- {M: 1, N: 2, K: 3}\r\n")
    text = suite("function: gemm, matrix_size: *s", head="include: parts/outer.yaml\n")
    assert sizes(problems(text)) == [(1, 2, 3)]
    assert refusal(text.replace("*s", "*t")).startswith("in:3: *t has no anchor")
    Path("parts/inner.yaml").write_text("Sizes: &s\n- {M: one}\n")
    assert refusal(text).startswith("parts/inner.yaml:2: M is 'one'")


def test_includes_that_cannot_be_followed(refusal):
    os.mkfifo("pipe.yaml")
    Path("loop.yaml").write_text("\ninclude: ./loop.yaml\n")
    for depth in range(20):
        Path(f"deep{depth}.yaml").write_text(f"include: deep{depth + 1}.yaml\n")
        Path(f"wide{depth}.yaml").write_text(f"include: wide{depth + 1}.yaml\n" * 9 * (depth < 9))
    for name, expected in {
        "gone": "in:1: the included file 'gone.yaml' is not in ./",
        "pipe": "in:1: pipe.yaml is not a regular file",
        "loop": "loop.yaml:2: ./loop.yaml includes itself",
        "deep0": "deep15.yaml:1: the limits are",
        "wide0": "the limits are 2,000 includes",
    }.items():
        assert expected in refusal(f"include: {name}.yaml\n")


def laughs(template, levels):
    return "l0: &l0 {M: [1, 2]}\n" + "".join(
        f"l{level}: &l{level} {template.replace('@', f'*l{level - 1}')}\n"
        for level in range(1, levels + 1)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (suite("function: gemm", head=laughs("[@, @, @, @, @, @, @, @, @]", 9)), "fewer aliases"),
        (
            suite(
                "function: gemm, arguments: *l9", head=laughs("{arguments: [@, @, @, @, @, @]}", 9)
            ),
            "5,000,000 cases",
        ),
        (suite("function: gemm", head=laughs("{arguments: @}", 40)), "nested over 32"),
        (suite("function: gemm, M: " + "[" * 99 + "]" * 99), "nested over 32"),
        (suite("function: gemm, M: &m [*m]"), "*m has no anchor"),
        (suite("function: gemm, M: 1..9999999999"), "use a larger step"),
        (suite("function: gemm, M: 1..9..0"), "step of 0"),
        (suite("function: gemm, M: 1..999, N: 1..999, K: 1..999"), "in:2: with this test"),
        (suite("function: gemm, M: {a: 1}"), "in:2: M takes single values"),
        (suite("function: gemm, M: [1,024]"), "thousands separator"),
        (suite("function: gemm, matrix_size: [8]"), "an item of matrix_size is '8'"),
        (suite("function: gemm, a_type: f33_r"), "did you mean f32_r?"),
        (suite("function: gemm", "M: 1"), "in:3: this has no function"),
        (suite("function: gemm, name: \x01"), "in:2: holds a control character"),
        (suite("rocblas_function: f", head="Functions: {f: {rocblas_function: f}}\n"), "Functions"),
        ("Tests:\n- name: a\nfunction: gemm\nM: 8\n", "in:3: function stands outside any test"),
        ("Tests:\n- name: a\n  function: gemm\n M: 8\n", "in:4: 'M: 8' is not valid YAML"),
    ],
    ids=lambda value: value[-24:],
)
def test_refusals(refusal, text, expected):
    assert expected in refusal(text)


def test_a_bare_list_in_block_style_keeps_its_call_counts(read):
    item = "- M: 8\n  function: matmul\n  call_count: 5\n"
    assert [entry.calls for entry in read(item * 2).entries.values()] == [10]


@pytest.mark.parametrize(
    "name", ["tensile.yaml", "geko.yaml", "sequence.yaml", "quickstart.yaml", "bench.sh"]
)
def test_other_formats_are_not_claimed(name):
    text = (ROOT / "configs" / name).read_text()
    assert not (is_gtest(text) or is_spmm_sizes(text) or mentions_profile_rows(text))
