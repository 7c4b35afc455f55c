"""Plain tables, aiter's tables and TunableOp's files."""

import pytest

from sweep.core.problem import Problem
from sweep.readers.block_scales import FP8_BLOCK_SCALES, MX_SCALES

TABLE = "M,N,K,batch\n128,64,1024,1\n32,16,8,4\n"
PLAIN = [Problem.create(128, 64, 1024), Problem.create(32, 16, 8, batch=4)]
BARE = "M,N,K\n1,2,3\n"
ROW_WISE = {"scale_a": "vector", "scale_b": "vector"}


def linear(dtype, output="bf16", **fields):
    """BARE's row as aiter means it."""
    types = {"c_type": output, "d_type": output, "compute_type": "f32"}
    return Problem.create(2, 1, 3, dtype, trans_a="T", **types | fields)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";"),
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", "   "),
        TABLE.replace(",", " , ").lower(),
        TABLE.replace("\n", "\n,,,\n\n"),
        "Sizes: M, N and K of our model,,,\nBy M N K,,,\n\n" + TABLE + "Total,,,5\n",
        TABLE + "M,N,K,batch\n",
        '"K","Layer, named","Batch size","N (tokens)",M\n1024,"a\nb",,64,128.0\n8,c,4,16,32\n',
        "| M | N | K | B |\n|---|---|---|--:|\n| 128 | 64 | 1024 | 1 |\n| 32 | 16 | 8 | 4 |\n",
    ],
)
def test_a_table_as_saved_reads_like_the_clean_one(problems, text):
    assert problems(text) == PLAIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('M,N,K\n1,2,"1,024"', "in:2: K is '1,024', whose separator may mark thousands"),
        ("M;N;K\n\n4.000;2;3", "in:3: M is '4.000', whose separator may mark thousands"),
        ("M,N,K\n1,2,4,096", "in:2: this row has 4 cells, and the header 3"),
        ("M,N,K\n1,2,1.025E+02", "in:2: K is '1.025E+02', which is not a whole number"),
        ("M,N,K\n#REF!,2,3", "in:2: M is '#REF!', which is not a whole number"),
        ("title\nM,N,K\n1,,3", "in:3: N is empty"),
        ('M,N,K\n1,2,"3\n4,5,6', "in:2: is not valid CSV"),
        ("M,N,K,m\n1,2,3,4", "in:1: two columns are named M"),
        ("M,N,K,B,batch\n1,2,3,4,5", "in:2: the columns B and batch both give batch"),
        ("M,N,K,lda\n8,2,3,4", "in:2: lda is 4, but A of 8x2x3"),
    ],
)
def test_a_doubtful_table_is_refused(refusal, text, message):
    assert refusal(text).startswith(message)


def test_what_a_table_leaves_unread_is_said(read):
    workload = read("M,N,K,TFLOPS\n1,2,3,9\n0,2,3,9\nmean,,,9\n", dtype="f16", trans="NN")
    assert workload.skipped.lines() == ["in:3: a size is 0", "in:4: this row has no sizes"]
    assert "in: these columns are ignored: TFLOPS" in workload.notes.lines()


@pytest.mark.parametrize(
    ("name", "order", "problem", "note"),
    [
        ("sizes.csv", None, Problem.create(1, 2, 3), "give --order row"),
        ("untuned_gemm.csv", None, linear("bf16"), "--order column changes that"),
        ("sizes.csv", "row", linear("bf16"), "bf16 is assumed"),
        ("untuned_gemm.csv", "column", Problem.create(1, 2, 3), "f32 is assumed"),
    ],
)
def test_a_bare_table_is_aiters_by_its_name_or_by_the_option(read, name, order, problem, note):
    workload = read(BARE, name, order=order)
    assert list(workload.entries) == [problem]
    assert note in workload.notes.lines()[0]


@pytest.mark.parametrize(
    ("name", "dtype", "problem"),
    [
        ("bf16_untuned_gemm.csv", "f16", linear("bf16")),
        ("untuned_gemm.csv", "f16", linear("f16", "f16")),
        ("a8w8_untuned_gemm.csv", None, linear("i8", **ROW_WISE)),
        ("a8w8_untuned_gemm.csv", "f8", linear("f8", **ROW_WISE)),
        ("a8w8_untuned_gemm.csv", "f16", linear("i8", **ROW_WISE)),
        ("a8w8_bpreshuffle_tuned.csv", None, linear("f8", swizzle_a=True, **ROW_WISE)),
        ("a8w8_blockscale_untuned_gemm.csv", None, linear("f8", **FP8_BLOCK_SCALES)),
        ("a4w4_untuned_gemm.csv", None, linear("f4", **MX_SCALES)),
    ],
)
def test_aiters_types_come_from_the_name_before_the_option(problems, name, dtype, problem):
    assert problems(BARE, name, dtype=dtype) == [problem]


MX = "scale_a=mx32 scale_b=mx32"


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("a6w4_asm_untuned_gemm.csv", f"f4*f6->bf16 {MX}"),
        ("a4w6_asm_tuned_gemm.csv", f"f6*f4->bf16 {MX}"),
        ("a6w6_blockscale_tuned_gemm.csv", f"f6->bf16 {MX}"),
        ("a8w4_untuned_gemm.csv", f"f4*f8->bf16 {MX}"),
        ("a16wfp4_untuned_gemm.csv", "f4*bf16 scale_a=mx32"),
        ("mxfp8fp4_untuned_gemm.csv", f"f4*f8->bf16 {MX}"),
        ("mxfp8_untuned_gemm.csv", f"f8->bf16 {MX}"),
        ("a16w8_mxfp8_asm_tuned_gemm.csv", "f8*bf16 scale_a=mx32"),
        ("a8w8_bpreshuffle_mxfp8_tuned_gemm.csv", f"f8->bf16 {MX} swizzle_a"),
        (
            "a8w8_blockscale_wpreshuffle_tuned_gemm.csv",
            "f8->bf16 scale_a=block128x128 scale_b=block1x128 swizzle_a",
        ),
        ("a8w8_tuned_gemm_model_mxfp4.csv", "i8->bf16 scale_a=vector scale_b=vector"),
        # These are neither MX nor DeepSeek's blocks, and keep a word that stops them from running.
        ("w4a16_untuned_gemm.csv", "f4*bf16 w4a16"),
        ("nvfp4_untuned_gemm.csv", "f4->bf16 nvfp4"),
        ("a8w8_mxscale_untuned_gemm.csv", "f8->bf16 mxscale"),
        ("a8w8_blockscale_group32_tuned_gemm.csv", "f8->bf16 group32"),
    ],
)
def test_aiters_block_scaled_tables_keep_their_types(problems, name, label):
    assert list(map(str, problems(BARE, name))) == [f"2x1x3 TN {label}"]


@pytest.mark.parametrize(
    ("name", "column", "cell", "label"),
    [
        ("a8w8_mxscale_tuned_gemm.csv", "q_dtype_w", "torch.float8_e4m3fn", "f8_ocp->bf16 mxscale"),
        ("a16w8_mxfp8_tuned_gemm.csv", "dtype", "torch.bfloat16", "f8*bf16 scale_a=mx32"),
        ("a8w2_tuned_gemm.csv", "us", "1.5", "bf16*f8->bf16 a8w2 mx"),
        ("renamed.csv", "kernelName", "f6f4gemm_bf16_per1x32Fp6Fp4", "bf16 mx"),
        ("model_mxfp4_untuned_gemm.csv", "dtype", "torch.bfloat16", "bf16"),
    ],
)
def test_block_scales_with_columns(problems, name, column, cell, label):
    found = problems(f"cu_num,M,N,K,{column}\n256,1,2,3,{cell}\n", name)
    assert list(map(str, found)) == [f"2x1x3 TN {label}"]


@pytest.mark.parametrize("end", ["", "\n", "\n1,2,3,True,torch.float16,9\n"])
@pytest.mark.parametrize("row", ["4,5", "4,5,6", "4,5,6,True"])
def test_a_short_row_is_left_out(read, row, end):
    workload = read(f"M,N,K,bias,outdtype,us\n1,2,3,True,torch.float16,9\n{row}{end}")
    assert list(workload.entries) == [linear("bf16", "f16", bias_type="f16")]
    [line] = workload.skipped.lines()
    assert line.startswith("in:3: this row ends before its")


def test_a_row_that_lacks_only_unread_cells_is_kept_if_its_line_is_ended(read):
    ended, cut = (read(f"M,N,K,remark\n1,2,3,x\n4,5,6{end}") for end in ("\n", ""))
    assert (len(ended.entries), len(cut.entries)) == (2, 1)
    assert any(line.startswith("in:3: this row ends before") for line in ended.notes.lines())


def test_a_last_cell_that_is_cut_off_costs_only_its_row(read):
    workload = read("M,N,K,dtype\n1,2,3,f32\n4,5,6,bf1")
    assert list(workload.entries) == [Problem.create(1, 2, 3)]
    assert workload.skipped.lines()[0].startswith("in:3: the file ends within this row: dtype is")


@pytest.mark.parametrize("row", ["7.68E+02;48;1.28E+03", "7,68E+02;48;1280", "768;48;128e1"])
def test_a_spreadsheets_exponents_are_read_and_noted(read, row):
    workload = read(f"M;N;K\n{row}\n")
    assert list(workload.entries) == [Problem.create(768, 48, 1280)]
    assert any("in:2: " in line and "may have rounded" in line for line in workload.notes.lines())


def test_aiters_columns_outrank_name_and_options(problems):
    text = "cu_num,M,N,K,q_dtype_w,us\n304,1,2,3,torch.float8_e4m3fnuz,4.5\n"
    found = problems(text, "bf16_tuned_gemm.csv", dtype="f16", trans="NN", order="column")
    assert found == [linear("f8_fnuz", **ROW_WISE)]


def test_tunableop_says_what_it_cannot_read(read):
    workload = read(
        "Validator,PT_VERSION,2.9.1\n"
        "GemmTunableOp_Half_TN,tn_2_1_3_ld_3_3_2,BLAS_PARAMS: - { function: matmul, M: 2 }\n"
        "GemmTunableOp_Char_TN,tn_2_1_3_ld_3_3_2\n"
        "GemmStridedBatchedTunableOp_Half_TN,tn_2_1_3_ld_3_3_2\n"
    )
    assert list(workload.entries) == [linear("f16", "f16")]
    assert [each["place"] for each in workload.skipped.as_dicts()] == ["in:3", "in:4"]


def test_a_tunableop_file_cut_anywhere_adds_no_false_problem(read):
    line = "GemmTunableOp_Half_TN,tn_256_16_512_ld_512_512_256"
    for length in range(1, len(line)):
        workload = read(f"{line}\n{line[:length]}")
        assert (workload.listed, len(workload.skipped.lines())) == (1, 1), line[:length]
