"""Traces, result rows, aiter's and TunableOp's logs, and Docker's records around them."""

import json

import pytest

from benchmarks import readers
from sweep.core.problem import Problem
from sweep.readers import read_files
from sweep.readers.block_scales import FP8_BLOCK_SCALES, MX_SCALES
from tests.readers.samples import (
    AITER_MISS,
    COMMAND,
    LOGS,
    LOOKUP,
    OP,
    PARAMS,
    RESULT_HEADER,
    RESULT_ROW,
    ROCBLAS_TRACE,
    SAMPLES,
    TUNING,
    docker,
    hipblaslt_trace,
)


def product(dtype="bf16", output=None, **fields):
    outputs = dict.fromkeys(("c_type", "d_type"), output or dtype)
    return Problem.create(96, 24, 48, dtype, trans_a="T", **outputs | fields)


def calls(workload):
    return {problem: entry.calls for problem, entry in workload.entries.items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_its_problem(read, name):
    workload = read(SAMPLES[name])
    assert (calls(workload), workload.skipped.lines()) == ({product(): 1}, [])


@pytest.mark.parametrize("wrap", [str, docker], ids=["plain", "docker"])
@pytest.mark.parametrize("name", LOGS)
def test_lines_are_found_behind_a_prefix_and_among_other_output(read, name, wrap):
    lines = "".join(f"\x1b[1m[rank 3] 12:00:01 {line}\n" for line in LOGS[name].splitlines())
    workload = read(wrap(f"m: 3, loading\n{lines}step 1, loss 0.5\n"))
    assert (calls(workload), workload.skipped.lines()) == ({product(): 1}, [])


@pytest.mark.parametrize("name", LOGS)
def test_a_line_cut_within_a_log_adds_no_false_problem(read, name):
    *above, line = LOGS[name].splitlines(keepends=True)
    for length in range(1, len(line)):
        text = "".join([*above, line, line[:length], "\n", line])
        assert list(read(text).entries) == [product()], line[:length]


@pytest.mark.parametrize("name", LOGS)
def test_a_call_that_is_also_a_command_counts_once(read, name):
    workload = read(COMMAND + LOGS[name])
    assert calls(workload) == {product(): 1}
    assert "counted once" in workload.notes.lines()[-1]


@pytest.mark.parametrize("name", LOGS)
def test_a_logged_line_in_a_comment_does_not_make_a_file_a_log(problems, name):
    comment = "".join(f"# {line}\n" for line in LOGS[name].splitlines())
    assert problems(f"{comment}sizes: 1x2x3\n") == [Problem.create(1, 2, 3)]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"batch": 3, "scalars": "alpha=2 beta=0.5"}, product(batch=3, alpha=2, beta=0.5)),
        ({"scalars": "alphaVector=0.3 beta=0"}, product(alpha_vector=True)),
        ({"epilogue": "DEFAULT biasPointer=0x0 biasType=R_32F"}, product()),
        ({"epilogue": "RELU_BIAS biasPointer=0x1"}, product(activation="relu", bias_type="bf16")),
        (
            {"epilogue": "GELU_AUX_BIAS biasPointer=0x1 epilogueAuxLd=128 biasType=R_32F"},
            product(activation="gelu", bias_type="f32", e_type="bf16", lde=128),
        ),
        (
            {"epilogue": "DGELU_BGRADB biasPointer=0x1"},
            product(bias_type="bf16", bias_gradient="b"),
        ),
        ({"dtype": "R_8F_E4M3_FNUZ", "output": "R_16F"}, product("f8_fnuz", "f16")),
        ({"dtype": "R_32F", "compute": "32XF"}, product("f32", compute_type="xf32")),
        ({"dtype": "R_64F", "compute": "64F", "scalars": "alpha=0 beta=0"}, product("f64")),
        (
            {
                "dtype": "R_8I",
                "output": "Invalid",
                "compute": "32I",
                "scalars": "alpha=2.8026e-45 beta=1.4013e-45",
            },
            product("i8", "i32", alpha=2, beta=1),
        ),
    ],
)
def test_hipblaslts_trace(problems, changes, problem):
    assert problems(hipblaslt_trace(**changes)) == [problem]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"n": 25}, "the rows, columns or batch counts of its matrices do not agree"),
        ({"epilogue": "NEW biasPointer=0x0"}, "epilogue is 'EPILOGUE_NEW'"),
        ({"dtype": "Invalid"}, "type is 'Invalid'"),
    ],
)
def test_a_trace_line_that_cannot_be_read_costs_only_itself(read, changes, reason):
    workload = read(hipblaslt_trace(**changes) + hipblaslt_trace())
    assert calls(workload) == {product(): 1}
    assert workload.skipped.lines()[0].startswith(f"in:1: {reason}")


def test_traced_calls_add_up_whatever_their_pointers(read):
    line = hipblaslt_trace()
    [entry] = read(line + line.replace("0x7f00", "0x1234").rstrip("\n") + line).entries.values()
    assert (entry.calls, entry.timing.workspace_bytes) == (3, 4096)
    [entry] = read(ROCBLAS_TRACE + ROCBLAS_TRACE.replace("0xa0", "0xa8")).entries.values()
    assert (entry.calls, entry.from_rocblas) == (2, True)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("dgemm_64,T,N,96,24,48,2,0x1,50,0x2,48,1,0x3,96", product("f64", alpha=2, beta=1, lda=50)),
        (
            "cgemm,T,N,96,24,48,(1,2),0x1,48,0x2,48,(0,0),0x3,96",
            product("f32_c", alpha_imag=2),
        ),
        ("sgemm_batched,T,N,96,24,48,1,0x1,48,0x2,48,0,0x3,96,5", product("f32", batch=5)),
        (
            "hgemm_strided_batched,T,N,96,24,48,1,0x1,48,0,0x2,48,1152,0,0x3,96,2304,5",
            product("f16", compute_type="f16", batch=5, stride_a=0),
        ),
        (
            "gemm_batched_ex,T,N,96,24,48,1,0x1,i8_r,48,0x2,i8_r,48,0,0x3,i32_r,96,0x4,i32_r,100,5,"
            "i32_r,0,0,none",
            product("i8", "i32", batch=5, ldd=100),
        ),
    ],
)
def test_rocblass_trace(read, line, problem):
    others = "rocblas_create_handle,atomics_allowed\nrocblas_sgemmt,U,N,N,8,8,atomics_allowed\n"
    workload = read(f"{others}rocblas_{line},atomics_not_allowed\n")
    assert (list(workload.entries), workload.skipped.lines()) == ([problem], [])


@pytest.mark.parametrize(
    "text",
    [
        ROCBLAS_TRACE.replace("bf16_r,96", "i_r32,96").replace("f32_r", "i_r32"),
        "rocblas-bench -f gemm_ex --transposeA T -m 96 -n 24 -k 48 --lda 48 --ldb 48 --ldc 96 "
        "--a_type bf16_r --b_type bf16_r --c_type i_r32 --d_type i_r32 --compute_type i_r32\n",
        "- { rocblas_function: rocblas_gemm_ex, transA: T, transB: N, M: 96, N: 24, K: 48, "
        "a_type: bf16_r, b_type: bf16_r, c_type: i_r32, d_type: i_r32, compute_type: i_r32, "
        "call_count: 1 }\n",
    ],
    ids=["trace", "command", "profile"],
)
def test_rocblas_6_4_spells_i32_as_i_r32(problems, text):
    assert problems(text.replace("bf16_r", "i8_r")) == [product("i8", "i32", compute_type="i32")]


def test_the_result_rows_of_one_problem_count_once(read):
    second = RESULT_HEADER.replace("[0]", "[1]") + RESULT_ROW.replace("22.1", "30.5")
    kernel = "    --Solution index: 7\nWinner: \n"
    biased = RESULT_ROW.replace("none,0,non-supported type", "relu,1,f32_r")
    workload = read(RESULT_HEADER + RESULT_ROW + kernel + second + biased)
    assert calls(workload) == {product(): 1, product(activation="relu", bias_type="f32"): 1}
    assert workload.skipped.lines() == []


def test_result_rows_as_a_spreadsheet_saves_them(problems):
    rows = [line.strip().split(",")[::-1] for line in (RESULT_HEADER.title(), RESULT_ROW)]
    assert problems("".join('"' + '";"'.join(row) + '"\r\n' for row in rows)) == [product()]


def test_the_result_rows_of_an_older_release_have_one_type(read):
    workload = read(
        "transA,transB,M,N,K,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d,d_type,"
        "compute_type,activation_type,bias_vector,hipblaslt-Gflops,us\n"
        "T,N,96,24,48,1,48,4608,0,48,1152,96,2304,96,2304,f16_r,f32_r,none,0, 22.1, 10\n"
    )
    assert list(workload.entries) == [product("f16")]
    assert "prints only D's type" in workload.notes.lines()[-1]


ROW_WISE = {"scale_a": "vector", "scale_b": "vector", "compute_type": "f32"}


@pytest.mark.parametrize(
    ("shape", "table", "problem"),
    [
        ("", "/a/a8w8_blockscale_tuned_gemm.csv", product("f8", "bf16", **FP8_BLOCK_SCALES)),
        ("", "/a/a4w4_blockscale_tuned_gemm.csv", product("f4", "bf16", **MX_SCALES)),
        (
            ", q_dtype_w:torch.float8_e4m3fnuz",
            "/a/a8w8_tuned_gemm.csv",
            product("f8_fnuz", "bf16", **ROW_WISE),
        ),
        (", B:4", "CKGEMM", product("i8", "bf16", batch=4, **ROW_WISE)),
        (", B:4 dtype is bf16", "CKGEMM", product(batch=4)),
        (
            " dtype='torch.float16' otype='torch.float32' bias=True, scaleAB=False",
            "/a/bf16_tuned_gemm.csv",
            product("f16", "f32", bias_type="f32"),
        ),
    ],
)
def test_aiters_misses(problems, shape, table, problem):
    line = f"shape is M:24, N:96, K:48{shape}, not found tuned config in {table}, will use default"
    assert problems(f"{line}\n") == [problem]


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("not found tuned config in mine.csv, will use", "neither this line nor its table's name"),
        ("found padded_M: 8, N:8, K:8 is tuned on cu_num = 80", "aiter has a tuned config"),
        ("group:32, not found tuned config in a8w8.csv, will use", "group is not known"),
        ("not found tuned config in a8w8_", "this logged line is cut off"),
    ],
)
def test_aiters_lines_that_give_no_problem(read, rest, reason):
    workload = read(f"{AITER_MISS}shape is M:8, N:8, K:8, {rest}\n")
    assert list(workload.entries) == [product()]
    assert workload.skipped.lines()[0].startswith(f"in:2: {reason}")


def test_only_tunableops_look_ups_are_calls(read):
    miss = f"missing params_signature, returning null ResultEntry for {OP},{PARAMS}\n"
    [entry] = read(f"{miss}{TUNING}{OP}({PARAMS}) -> Default,0.1\n{LOOKUP * 2}").entries.values()
    assert (entry.calls, entry.signatures) == (3, (f"{OP},{PARAMS}",))


def test_dockers_records_keep_their_line_numbers(read):
    cut = docker(COMMAND.replace("48", "4800"))[:52]
    workload = read(docker(f"a <b>\r\n{COMMAND}") + f"{cut}\n" + docker("rocblas-bench -f dot\n"))
    assert calls(workload) == {product(): 1}
    assert sorted(workload.skipped.lines()) == [
        "in:3: this record of Docker's is not whole JSON",
        "in:4: dot is not a GEMM",
    ]


def test_dockers_records_as_jq_prints_them(problems):
    assert problems(json.dumps(json.loads(docker(COMMAND)), indent=2) + "\n") == [product()]


def test_a_line_that_docker_split_is_joined(read):
    line = "." * (16 * 1024 - 40) + " " + COMMAND
    other = docker("between\n").replace("stderr", "stdout")
    workload = read(docker(line[: 16 * 1024]) + other + docker(line[16 * 1024 :]).rstrip())
    assert (calls(workload), workload.notes.lines()) == ({product(): 1}, [])


def test_a_trace_line_reads_the_same_after_one_of_its_kind(tmp_path):
    lines = [
        readers.TRACE.format(m=m, n=n, k=k, calls=1, rank=0, time_s=0)
        for m, n, k in [(8, 4, 16), (24, 5, 32)]
    ]
    changes = ("ld=24", "ld=40"), ("ld=24", "ld=23"), ("cols=24", "cols=25"), ("cols=5", "cols=0")
    for line in lines[1], *(lines[1].replace(*each) for each in changes):
        outcomes = []
        for before in [], [lines[0]] * 2:
            (path := tmp_path / "log").write_text("\n".join([*before, line, lines[0], ""]))
            workload = read_files([path])
            outcomes.append((set(workload.entries), len(workload.skipped.lines())))
        assert outcomes[0] == outcomes[1]
