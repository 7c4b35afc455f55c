import json

import pytest
import yaml

from sweep.core.problem import Problem

ROW = (
    """- { rocblas_function: "rocblas_sgemm", transA: 'N', transB: 'T', M: 16, N: 24, K: 32, """
    "alpha: 1, lda: 16, ldb: 24, beta: 0, ldc: 16, call_count: 70 }"
)
PROBLEM = Problem.create(16, 24, 32, trans_b="T")


def calls(workload):
    return {problem: entry.calls for problem, entry in workload.entries.items()}


def test_rows_among_other_output(read):
    lines = [
        "Tests: 3 passed {'loss': 0.5, 'function': 'train'}",
        f"\x1b[32m[rank 0] {ROW}\x1b[0m",
        '- { rocblas_function: "rocblas_saxpy", N: 8, incx: 1, call_count: 3 }',
        ROW.replace("70", "5") + ROW,
        f"# {ROW}",
        ROW.replace("sgemm", "sgemm_64"),
    ]
    workload = read("\r\n".join(lines))
    assert (calls(workload), workload.listed) == ({PROBLEM: 215}, 4)
    assert workload.entries[PROBLEM].from_rocblas
    assert workload.skipped.lines() == ["in:3: rocblas_saxpy is not a GEMM"]


@pytest.mark.parametrize("after", ["", f"\n{ROW}\n", ROW, "\nstep: 5, loss: 2\n"])
def test_a_cut_anywhere_is_reported_and_makes_no_problem(read, after):
    for length in range(len("- {"), len(ROW)):
        workload = read(f"{ROW}\n{ROW[:length]}{after}")
        assert calls(workload) == {PROBLEM: 140 if ROW in after else 70}, length
        assert [each["place"] for each in workload.skipped.as_dicts()] == ["in:2"], length


@pytest.mark.parametrize(
    ("damaged", "reason"),
    [
        (ROW[50:], "lost its beginning"),
        (ROW.replace("N: 24", "N: 2Epoch 1: done4"), "broken into"),
        (ROW.replace("N: 24", "N: 24, N: 25"), "broken into"),
        (ROW.replace("N: 24", "N: 2x"), "N is '2x'"),
        (ROW.replace("70", "-1"), "call_count is '-1'"),
        (ROW.replace("rocblas_function", "name"), "names no function"),
    ],
)
def test_a_damaged_row_is_explained(read, damaged, reason):
    workload = read(f"{ROW}\n{damaged}\n")
    assert calls(workload) == {PROBLEM: 70}
    [line] = workload.skipped.lines()
    assert line.startswith("in:2: ")
    assert reason in line


def test_a_typo_in_a_written_row_is_an_error(refusal):
    assert refusal("\n- {function: matmul, transA: X}\n").startswith("in:2: transA is 'X'")


def test_rows_as_other_programs_write_them(read):
    rows = yaml.safe_load(ROW)
    wrapped = yaml.safe_dump(rows, default_flow_style=None, width=30)
    for text in (wrapped, json.dumps(rows), ROW.upper(), ROW.lower()):
        assert calls(read(text)) == {PROBLEM: 70}, text


def test_a_written_row_may_hold_lists(problems):
    found = problems("- {rocblas_function: rocblas_sgemm, M: [1, 2], N: 3..4, K: 5}\n")
    assert found == [Problem.create(m, n, 5) for m in (1, 2) for n in (3, 4)]


def test_a_blurred_alpha_and_an_unknown_key_are_noted(read):
    first, second = read(ROW.replace("alpha: 1", "alpha: 2, novelty: 1") + "\n").notes.lines()
    assert "as 2" in first
    assert "'novelty' is not known" in second


def test_calls_that_are_also_commands_count_once(read):
    command = (
        "./rocblas-bench -f gemm --transposeB T -m 16 -n 24 -k 32 --lda 16 --ldb 24 --ldc 16\n"
    )
    workload = read(command * 70 + f"{ROW}\n{ROW.replace('K: 32', 'K: 8')}\n")
    assert calls(workload) == {PROBLEM: 70, Problem.create(16, 24, 8, trans_b="T"): 70}
    assert "once" in workload.notes.lines()[0]
