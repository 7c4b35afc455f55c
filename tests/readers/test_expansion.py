"""Lists and ranges are counted before any problem is made, in every format that has them."""

import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.readers import read_files

TENSILE = "BenchmarkProblems:\n- - {OperationType: GEMM, DataType: s}\n"
RANGE = "{Range: [[1, 1, 600], [1, 1, 1000], [8]]}"
# Each has a beginning, and a part that makes 600,000 problems.
FORMATS = {
    "own": ("problems:\n", "- {m: 1..600, n: 1..1000, k: 8}\n"),
    "gtest": ("Tests:\n", "- {function: matmul, M: 1..600, N: 1..1000, K: 8}\n"),
    "size list": ("sizes: &sizes\n", "- {M: 1..600, N: 1..1000, K: 8}\n"),
    "profile": ("", "- {function: matmul, M: 1..600, N: 1..1000, K: 8}\n"),
    "tensile": (TENSILE, f"  - BenchmarkFinalParameters: [ProblemSizes: [{RANGE}]]\n"),
    "tensile's sizes": ("", f"- {RANGE}\n"),
}


@pytest.fixture
def nothing_expands(monkeypatch):
    def fail(*_):
        pytest.fail("a problem was made before all were counted")

    monkeypatch.setattr("sweep.core.workload.Workload.add_entry", fail)
    monkeypatch.setattr("sweep.readers.rocm.gtest_cases.Expander.cases", fail)


@pytest.mark.parametrize("name", FORMATS)
def test_the_parts_of_a_file_are_counted_together(refusal, nothing_expands, name):
    beginning, part = FORMATS[name]
    text = beginning + part + part.replace("8", "9")
    line = len(text.splitlines())
    assert refusal(text).startswith(f"in:{line}: this makes 1,200,000 problems")


@pytest.mark.parametrize("name", FORMATS)
def test_files_are_counted_together(tmp_path, nothing_expands, name):
    (tmp_path / "a").write_text("".join(FORMATS[name]))
    (tmp_path / "b").write_text("".join(FORMATS["own"]))
    with pytest.raises(InputError, match="this makes 1,200,000 problems"):
        read_files([tmp_path / "a", tmp_path / "b"])


def test_a_list_of_long_ranges_is_only_counted(refusal, nothing_expands):
    assert "1,000,000,000 problems" in refusal(f"m: [{'1..1000000, ' * 1000}]\nn: 1\nk: 1\n")


def test_only_what_tells_gemms_apart_counts_in_a_gtest_file(problems, monkeypatch):
    monkeypatch.setattr("sweep.readers.expansion.MOST_PROBLEMS", 2)
    found = problems(
        "Tests:\n- {function: [axpy, gemmt], N: 1..9}\n"
        "- {function: gemm, M: [1, 2], N: 2, K: 3, api: [C, FORTRAN]}\n"
    )
    assert found == [Problem.create(1, 2, 3), Problem.create(2, 2, 3)]


@pytest.mark.parametrize("name", FORMATS)
def test_an_expansion_that_waits_is_still_made(read, monkeypatch, name):
    text = "".join(FORMATS[name]).replace("600", "3").replace("1000", "2")
    at_once = read(text).entries
    monkeypatch.setattr("sweep.readers.expansion._MOST_AT_ONCE", 0)
    assert len(at_once) == 6
    assert read(text).entries == at_once


def test_size_groups_may_share_a_range(read):
    final = "  - BenchmarkFinalParameters: [ProblemSizes: {}]\n"
    text = TENSILE + final.format("&s [Range: [[1, 1, 3], [2], [3]]]") + final.format("*s")
    assert [entry.calls for entry in read(text).entries.values()] == [2, 2, 2]
