"""hipSPARSELt's size lists and command lines."""

import pytest

from sweep.core.problem import Problem
from sweep.readers import read_files
from tests.support.command import shared

LISTS = """Spmm sizes:
  - &small
    - { M: 8, N: 16, K: 32, ldb: 16, stride_b: 0 }
    - { M: 8, N: 16, K: 32, ldb: 16, stride_b: 0 }
  - &large  # a comment
    - { M: 64, N: 64, K: 64, batch_count: 2 }
  - &scalars
    - { alpha: 2, beta: 1 }
"""


def sparse(m, n, k, dtype="f16", **fields):
    return Problem.create(m, n, k, dtype, **{"sparse": "a"} | fields)


def test_lists_are_sparse_f16_nn_and_say_so(read):
    workload = read(LISTS)
    assert list(workload.entries) == [sparse(8, 16, 32), sparse(64, 64, 64, batch=2)]
    assert workload.listed == 3
    notes = "\n".join(workload.notes.lines())
    for said in ("A 2:4 sparse", "f16 is assumed", "NN is assumed", "1 is assumed", "broadcasts"):
        assert said in notes
    assert "in:3: ldb 16 of 8x16x32 in small fits only NT" in notes
    assert workload.skipped.lines() == ["in:8: a row of scalars has no M, N or K"]


def test_options_supply_the_rest_and_choose_lists(read):
    workload = read(LISTS, dtype="bf16", trans="NT", batch=4, names=("sm*",))
    assert list(workload.entries) == [sparse(8, 16, 32, "bf16", trans_b="T", batch=4, stride_b=0)]
    assert list(workload.names) == ["small", "large"]
    assert "--" not in "".join(workload.notes.lines())


def test_lost_indentation(read, refusal):
    flat = "".join(line.lstrip() for line in LISTS.splitlines(keepends=True))
    assert read(flat, names=("large",)).entries == read(LISTS, names=("large",)).entries
    assert "indentation" in refusal("Sizes:\n- &one\n- M: 8\nN: 8\nK: 8\n")


def test_the_dense_libraries_lists_stay_dense(problems):
    assert problems(LISTS.replace("Spmm sizes", "Definitions"))[0] == Problem.create(
        8, 16, 32, "f16"
    )


def test_the_sample():
    workload = read_files([shared("samples/spmm_strided_batched_sizes.yaml")])
    shapes = {(each.m, each.n, each.k) for each in workload.entries}
    assert (len(workload.names), workload.listed, len(shapes)) == (11, 51, 31)
    assert sum("fits only NT" in line for line in workload.notes.lines()) == 4


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("-f spmm --batch_count 2 --lda -1 --ldb 8 -v 1 --search", {}),
        ("-f spmm -r i8_r --bias_vector", {"dtype": "i8", "bias_type": "f32"}),
        ("-f spmm_batched --batch 2 --stride_a 0", {"batch": 2}),
        (
            "-f spmm_strided_batched --batch 2 --stride_a 0 --stride_b 8 --stride_c 0",
            {"batch": 2, "stride_a": 0},
        ),
        (
            "-f spmm_strided_batched --batch 2 --bias_vector --bias_stride -1",
            {"batch": 2, "bias_type": "f16", "extras": ("bias_stride=8",)},
        ),
        (
            "-f spmm --order R --order_b C --order_c C --order_d C",
            {"lda": 32, "extras": ("order_a=R",)},
        ),
        ("-f spmm --activation_type gelu", {"activation": "gelu"}),
        ("-f spmm --activation_type gelu --activation_arg1 2", {"extras": ("activation=gelu(2)",)}),
        (
            "-f spmm --activation_type clippedrelu --activation_arg2 6.0",
            {"extras": ("activation=clippedrelu(0,6)",)},
        ),
        ("-f spmm --alpha_vector_scaling --alpha 3", {"alpha_vector": True}),
    ],
)
def test_bench_options(problems, options, fields):
    line = f"hipsparselt-bench -m 8 -n 16 -k 32 {options}\n"
    assert problems(line) == [sparse(8, 16, 32, **fields)]


def test_bench_lines_that_multiply_nothing(read, refusal):
    assert read("hipsparselt-bench -f prune -m 8\n").skipped.lines() == [
        "in:1: prune is not a GEMM"
    ]
    assert "such as -f spmm" in refusal("hipsparselt-bench -m 8\n")
