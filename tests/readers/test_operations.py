"""Every reader gives the same problem for the same block-scaled, grouped or gradient product."""

import pytest

from sweep import Problem, SweepError
from sweep.core.workload import Entry, Timing
from sweep.exporters.workload_file import workload_yaml
from sweep.readers import read_files
from tests.support.command import ROOT, shared
from tests.support.operations import BLOCK_SCALED, DEEPSEEK, GRADIENTS, GROUPS, MX, SWIZZLED

BENCH = "hipblaslt-bench -m 64 -n 32 -k 256"
ROW = "- {{function: matmul, transA: N, transB: N, a_type: f16_r, b_type: f16_r, c_type: f16_r, d_type: f16_r, compute_type: c_f32_r, {}, call_count: 1}}"  # noqa: E501
TENSILE = """\
BenchmarkProblems:
- - {{OperationType: GEMM, ComputeDataType: s, TransposeB: false, Batched: true, {}}}
  - BenchmarkFinalParameters: [ProblemSizes: [Exact: [64, 32, 1, 256]]{}]
GlobalParameters: {{DataInitTypeAlpha: 1, DataInitTypeBeta: 0}}
"""
MXFP4 = Problem.create(64, 32, 256, "f4", **MX)
DGELU = Problem.create(
    64, 32, 256, "f16", activation="dgelu", e_type="f16", bias_gradient="d", bias_type="f16"
)
GROUP = Problem.create_group([(64, 32, 256), (64, 0, 256), "64x5x256/ldd=72"], "f16")
F4_TYPES = "--transA T --a_type f4_r --b_type f4_r --c_type bf16_r --d_type bf16_r"
SPELLINGS = [
    (MXFP4, "in", f"{BENCH} {F4_TYPES} --scaleA 3 --scaleB 3"),
    (MXFP4, "a4w4_blockscale_untuned_gemm.csv", "M,N,K\n32,64,256"),
    (MXFP4, "in", "{m: 64, n: 32, k: 256, trans: TN, dtype: f4, scale_a: mx32, scale_b: mx32}"),
    (
        MXFP4,
        "in",
        "ScaledGemmTunableOp_Float4_e2m1fn_x2_Float4_e2m1fn_x2_BFloat16_TN,"
        "tn_64_32_256_ld_256_256_64_rw_0_bias_None",
    ),
    (
        MXFP4,
        "in",
        TENSILE.format(
            "DataType: F4, DestDataType: b, TransposeA: true, MXBlockA: 32, MXBlockB: 32", ""
        ),
    ),
    (
        Problem.create(64, 32, 256, "f8", **DEEPSEEK, swizzle_a=True),
        "a8w8_blockscale_bpreshuffle_tuned_gemm.csv",
        "cu_num,M,N,K\n304,32,64,256",
    ),
    (DGELU, "in", f"{BENCH} --gradient --use_e --activation_type gelu --bias_vector"),
    (
        DGELU,
        "in",
        ROW.format(
            "M: 64, N: 32, K: 256, gradient: true, use_e: true, activation_type: gelu, "
            "bias_vector: true, bias_source: d"
        ),
    ),
    (DGELU, "in", "{sizes: 64x32x256, dtype: f16, activation: dgelu, bias_gradient: d}"),
    (
        DGELU,
        "in",
        TENSILE.format(
            "DataType: h, Gradient: true, UseE: true, UseBias: 1, Activation: true",
            ", ActivationArgs: [[Enum: dgelu]]",
        ),
    ),
    (GROUP, "in", f"{BENCH} --grouped_gemm -n 0 -n 5 --ldd 64 --ldd 0 --ldd 72"),
    (GROUP, "in", "{members: [64x32x256, 64x0x256, 64x5x256/ldd=72], dtype: f16}"),
    (
        GROUP,
        "in",
        ROW.format(
            "grouped_gemm:  m: 64, n: 32, k: 256, ldd: 64, stride_d: 2048, m: 64, n: 0, k: 256, "
            "m: 64, n: 5, k: 256, lda: 64, ldd: 72, alpha: 1"
        ),
    ),
    (
        Problem.create_group(["64x32x256"], "f16"),
        "in",
        TENSILE.format("DataType: h, GroupedGemm: true", ""),
    ),
]


@pytest.mark.parametrize(("problem", "name", "text"), SPELLINGS, ids=range(len(SPELLINGS)))
def test_one_product_has_one_id(problems, problem, name, text):
    assert [each.as_dict() | {"id": each.id} for each in problems(f"{text}\n", name)] == [
        problem.as_dict() | {"id": problem.id}
    ]


def test_a_short_list_gives_its_last_value_to_every_member(problems):
    [group] = problems("hipblaslt-bench --grouped_gemm -m 1 -m 2 -m 3 -n 4 -n 5\n")
    assert group.as_dict()["members"] == "1x5x128 2x5x128 3x5x128"


def test_a_groups_sizes_and_flops_are_those_of_its_members():
    group = Problem.create_group([(8, 2, 4), (99, 0, 99), (6, 3, 5), (7, 1, 0)])
    assert (group.op, group.m, group.n, group.k, group.flops) == ("grouped", 8, 6, 5, 308)
    assert group.checked() == group


def test_they_survive_gemm_sweeps_own_yaml(problems):
    listed = BLOCK_SCALED + SWIZZLED + GRADIENTS + GROUPS
    assert problems(workload_yaml(Entry(each, Timing()) for each in listed)) == listed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("members: [8x8]", "a member is '8x8', which is not a size; write MxNxK"),
        ("members: [8x0x8, 0x8x8]", "no member has anything to multiply"),
        ("members: [8x8x8/ld=9]", "whose 'ld' is not known"),
        ("members: [8x8x8/lda=7]", "lda is 7, but A of 8x8x8 NN f32 has 8 rows"),
        ("members: [8x8x8]\nm: 8", "m is given beside members"),
        ("permuted_scales: true\nsizes: 8x8x8", "only MX scales are permuted"),
    ],
)
def test_a_mistake_is_refused_with_its_place(refusal, text, words):
    message = refusal(f"dtype: f32\n{text}\nproblems: [{{calls: 1}}]\n")
    assert words in message and message.startswith(("in:2: ", "in:3: "))


@pytest.mark.parametrize("fields", [{"activation": "drelu"}, {"bias_gradient": "a"}])
def test_python_must_name_a_gradients_types(fields):
    with pytest.raises(SweepError, match=r"give (e|bias)_type"):
        Problem.create(8, 8, 8, **fields)


@pytest.mark.parametrize(
    "file", ["aiter/a4w4_blockscale_untuned_gemm.csv", "tensilelite/grouped_gemm.yaml", None]
)
def test_real_files_and_the_example_can_be_measured(file):
    path = shared(f"corpus/{file}") if file else ROOT / "configs/operations.yaml"
    for problem in read_files([path]).entries:
        assert problem.features
        problem.for_arch("gfx950").operation.require_measurable()
