import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.core.errors import InputError
from sweep.core.layout import stored_shapes
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Timing, Workload
from sweep.readers.rocm.bench import read_bench_commands

ROCBLAS = "rocblas-bench -m 200 -n 300 -k 400"
HIPBLASLT = "hipblaslt-bench -m 200 -n 300 -k 400"
STRIDED = "-f gemm_strided_batched --batch 2 --stride_a 0 --stride_b 7"


def only(workload):
    [entry] = workload.entries.values()
    return entry, [note["reason"] for note in workload.notes.as_dicts()]


def check(workload, fields, note):
    entry, notes = only(workload)
    assert entry.problem == Problem.create(200, 300, 400, **fields)
    assert [each[: len(note)] for each in notes] == [note] * bool(note), notes


@pytest.mark.parametrize(
    ("options", "fields", "note"),
    [
        ("-f gemm", {}, ""),
        ("-f gemm -r h", {"dtype": "f16", "compute_type": "f16"}, ""),
        ("-f gemm -r z --transposeA c", {"dtype": "f64_c", "trans_a": "C"}, ""),
        ("-f gemm --alpha 2 --alpha -1.5 --beta 1 -v 1", {"alpha": -1.5, "beta": 1}, ""),
        ("-f gemm --math_mode 1", {"compute_type": "xf32"}, ""),
        ("-f gemm --ldc 256", {"ldc": 256, "ldd": 256}, ""),
        ("-f gemm --lda 199", {}, "--lda is too small"),
        ("-f gemm --batch_count 5", {}, "gemm ignores the batch count"),
        ("-f gemm --a_type f16_r", {}, "gemm takes its type from -r"),
        ("-f gemm --solution_index 4", {}, "--solution_index is ignored"),
        ("-f gemm --flush_batch_count 4", {}, "--flush_batch_count is ignored"),
        ("-f gemm_ex -r bf16_r --compute_type s", {"dtype": "bf16"}, ""),
        ("-f gemm_ex --d_type f16_r --ldd 256", {}, ""),
        ("-f gemm_ex --d_type f16_r --ldd 256 --outofplace", {"d_type": "f16", "ldd": 256}, ""),
        ("-f gemm_batched --batch_count 3", {"batch": 3}, "gemm_batched takes arrays"),
        (
            f"{STRIDED} --stride_c 5",
            {"batch": 2, "stride_a": 0, "stride_b": 7},
            "--stride_c is too",
        ),
        (
            f"{STRIDED} --stride_c 5 --any_stride",
            {"batch": 2, "stride_a": 0, "stride_b": 7, "stride_c": 5, "stride_d": 5},
            "",
        ),
        (
            "-f gemm_strided_batched --batch 2 --stride_b 0",
            {"batch": 2, "stride_a": 16384, "stride_b": 0},
            "--stride_a not given",
        ),
    ],
)
def test_rocblas_options(read, options, fields, note):
    check(read(f"{ROCBLAS} {options}\n"), fields, note)


@pytest.mark.parametrize(
    ("options", "fields", "note"),
    [
        ("-v", {}, ""),
        ("--transB T --ldb 320", {"trans_b": "T", "ldb": 320}, ""),
        ("-r f32_r --compute_type xf32_r", {"dtype": "f32", "compute_type": "xf32"}, ""),
        ("--a_type f8_fnuz_r --b_type bf8_r", {"a_type": "f8_fnuz", "b_type": "bf8"}, ""),
        ("--bias_type f32_r", {}, ""),
        ("--bias_vector", {"bias_type": "f16"}, ""),
        ("--bias_vector --bias_type f32_r", {"bias_type": "f32"}, ""),
        ("--activation_type gelu", {"activation": "gelu"}, ""),
        ("--stride_a 0 --alphai 0.000000 --scaleA 0 --scaleC 0 --batch_mode 0", {}, ""),
        ("--batch_count 2 --stride_a 0", {"batch": 2}, "--stride_a is raised"),
        ("--batch_count 2 --stride_a 0 --any_stride", {"batch": 2, "stride_a": 0}, ""),
        ("--scaleA s --scaleB 2", {"scale_a": "scalar", "scale_b": "vector"}, ""),
        (
            "--scaleA 3 --scaleB 1001",
            {"scale_b": "mx32", "permuted_scales": True, "extras": ("scaleA=3",)},
            "",
        ),
        ("--scaleC --scaleD 1", {"scale_c": "scalar", "scale_d": "scalar"}, ""),
        ("--scaleAlpha_vector --alpha 2", {"alpha_vector": True}, "--alpha is ignored"),
        ("-r f32_c --alphai 2 --betai 3", {"dtype": "f32_c", "alpha_imag": 2, "beta_imag": 3}, ""),
        ("--alphai 2", {}, "--alphai is ignored"),
        ("--aux_type f32_r --lde 7", {}, ""),
        ("--use_e --aux_type f32_r --lde 999", {"e_type": "f32", "lde": 999}, ""),
        (
            "--gradient --activation_type swish",
            {"activation": "swish", "extras": ("the_gradient_of_swish",)},
            "",
        ),
        ("--activation_type clamp --activation_arg2 inf", {"activation": "clamp"}, ""),
        (
            "--activation_type clamp --activation_arg1 -1 --activation_arg2 0",
            {"activation": "clamp", "clamp_low": -1, "clamp_high": 0},
            "",
        ),
        (
            "--activation_type swish --activation_arg1 2",
            {"activation": "swish"},
            "--activation_arg1 and",
        ),
        ("--gradient --bias_source a", {}, ""),
        ("--grouped_gemm -m 200", {"members": "200x300x400 200x300x400"}, ""),
        ("--splitk 4", {}, "--splitk and --wgm are ignored"),
        ("--scaleA --scaleB", {"scale_a": "scalar", "scale_b": "scalar"}, ""),
        ("-v 1 --HMM 0 --algo 0 --c_noalias_d --grouped_gemm 0 --bias_vector false", {}, ""),
        ("--scaleD_vector", {"extras": ("scaleD_vector",)}, ""),
        ("--adaptive --adaptive_max_iters 9", {}, "--adaptive is ignored"),
        ("--sm_count_target 64 --cotenant-cus 0", {}, "--sm_count_target is ignored"),
        ("--solution_index -2000000000", {}, "--solution_index is ignored"),
    ],
)
def test_hipblaslt_options(read, options, fields, note):
    check(read(f"{HIPBLASLT} {options}\n"), {"dtype": "f16"} | fields, note)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--scaleA row", "--scaleA is 'row'"),
        ("--scaleD 2", "use 0 to 1"),
        ("--activation_type clamp --activation_arg2 -1", "use at least 0"),
    ],
)
def test_scales_and_bounds_that_do_not_exist(read, options, complaint):
    with pytest.raises(InputError, match=f"in:1.*{complaint}"):
        read(f"{HIPBLASLT} {options}\n")


def test_the_options_of_older_rocblas_releases(read):
    line = f"{ROCBLAS} -f gemm_ex --ldd 999 --arithmetic_check none --atomics_not_allowed 1"
    old = read(f"{line} --c_noalias_d --flush_malloc_size 5000\n")
    assert old.entries == read(f"{line} --outofplace --flush_memory_size 5000\n").entries
    assert [each.ldd for each in old.entries] == [999]


def test_rocblas_defaults_for_sizes_and_leading_dimensions(read):
    entry, notes = only(read("rocblas-bench -f gemm -m 8\n"))
    assert entry.problem == Problem.create(8, 128, 128, lda=128, ldc=128, ldd=128)
    assert notes == ["-n, -k not given, so rocblas-bench's default of 128 is used"]


@pytest.mark.parametrize(
    ("line", "timing"),
    [
        (HIPBLASLT, Timing(2, 10)),
        (f"{HIPBLASLT} -i 50 -j 0 --rotating 0", Timing(0, 50, 0)),
        (f"{HIPBLASLT} --rotating 0 --cold_iters 0 --iters 0", Timing(2, 10)),
        (f"{HIPBLASLT} --rotating 8 --cold_iters 5 --iters 0", Timing(5, 10, 8 * MIB)),
        (f"{HIPBLASLT} --flush --workspace 4096", Timing(workspace_bytes=4096, flush=True)),
        (f"{ROCBLAS} -f gemm --flush_memory_size 5000", Timing(rotating_bytes=5000)),
    ],
)
def test_timing(read, line, timing):
    assert only(read(line))[0].timing == timing


@pytest.mark.parametrize(
    ("line", "fault", "remedy"),
    [
        (ROCBLAS, "rocblas-bench has no default function", "such as -f gemm"),
        (f"{ROCBLAS} -f", "-f has no value", "add one after it"),
        ("rocblas-bench \u2013f gemm", "'\u2013f' is not an option", "typographic dash"),
        (f"{HIPBLASLT} --lda --ldb 4", "--lda has no value", "add one after it"),
        (f"{HIPBLASLT} loss 0.3", "'loss' is not an option", "other output broke into it"),
        (f"{HIPBLASLT} -m 1k", "-m is '1k'", "write digits only"),
        (f"{HIPBLASLT} -m -4", "-m is '-4'", "use 0 to 2147483647"),
        (f"{HIPBLASLT} --alpha nan", "--alpha is 'nan'", "such as 1 or 0.5"),
        (f"{HIPBLASLT} --transA X", "--transA is 'X'", "use one of N, T, C"),
        (f"{HIPBLASLT} -r bf17_r", "-r is 'bf17_r'", "did you mean bf16_r?"),
    ],
)
def test_errors(refusal, line, fault, remedy):
    message = refusal(f"#!/bin/sh\n{HIPBLASLT} \\\n -v\n{line}\n")
    assert message.startswith(f"in:4: {fault}")
    assert remedy in message


@st.composite
def any_problem(draw):
    sizes = [draw(st.integers(1, 70_000)) for _ in "mnk"]
    fields = {f"trans_{name}": draw(st.sampled_from("NTC")) for name in "ab"}
    for name, (rows, _) in stored_shapes(*sizes, **fields).items():
        fields[f"ld{name}"] = rows + draw(st.integers(0, 9))
        fields[f"stride_{name}"] = draw(st.integers(0, 2**40))
        fields[f"{name}_type"] = draw(st.sampled_from(["f32", "f16", "bf16", "f8", "bf8_fnuz"]))
    for name in ("alpha", "beta"):
        fields[name] = draw(st.floats(allow_nan=False, allow_infinity=False))
    return Problem.create(*sizes, batch=draw(st.integers(1, 4)), **fields)


@given(any_problem(), st.booleans(), st.randoms())
def test_a_problem_written_as_a_command_reads_back_equal(problem, is_rocblas, random):
    trans = "--transpose" if is_rocblas else "--trans"
    spelling = {"m": "-m", "n": "-n", "k": "-k", "batch": "--batch_count"}
    spelling |= {"trans_a": f"{trans}A", "trans_b": f"{trans}B"}
    defaulted = [
        each.name for each in dataclasses.fields(Problem) if each.default != dataclasses.MISSING
    ]
    options = [
        f"{spelling.get(name, '--' + name)} {value}{'_r' * name.endswith('_type')}"
        for name, value in problem.as_dict().items()
        if name not in (*defaulted, "op")
    ]
    random.shuffle(options)
    program = "rocblas-bench -f gemm_strided_batched_ex --outofplace"
    line = " ".join([program if is_rocblas else "hipblaslt-bench", "--any_stride", *options])
    workload = Workload()
    read_bench_commands([line], "in", workload)
    assert [each.id for each in workload.entries] == [problem.id]
