"""From Tensile's parameters to kernels, and the counting of a space."""

import pytest

from sweep.core.errors import Unsupported
from sweep.core.kernel_spaces import Forks, Recipe
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.kernels import space_summary
from sweep.kernels.kernel import Kernel
from sweep.kernels.launch import plan_launch
from sweep.kernels.parameters import Rejected
from sweep.kernels.program import defines
from sweep.kernels.resolve import Resolver
from sweep.kernels.space_summary import default_kernels, kernels_for, summarize_space
from sweep.kernels.targets import target_for
from sweep.providers.names import parse_name
from sweep.search.parameters import SPLITS, TILE_ROWS, as_numbers
from tests.support.kernel_cases import draw_cases

MI300, MI355, H100 = TARGETS = [target_for(arch) for arch in ("gfx942", "gfx950", "sm_90")]
LARGE = Problem.create(4096, 4096, 4096, "bf16")
CORES = {"MatrixInstruction": (16, 16, 16, 1, 1, 4, 4, 2, 2), "DepthU": 32}


def resolve(settings, problem=LARGE, target=MI300):
    return Resolver(problem, target).resolve(settings)


def forks(**values):
    return Forks(tuple(tuple(((name, v),) for v in each) for name, each in values.items()))


@pytest.mark.parametrize(
    "settings, tile, threads",
    [
        ({}, (64, 64), 256),
        ({"WorkGroup": (8, 16, 2), "ThreadTile": (6, 2)}, (48, 32), 256),
        ({"MatrixInstruction": (16, 16, 16, 1, 1, 4, 8, 4, 1)}, (256, 128), 256),
        (
            {"MatrixInstruction": (32, 32, 4, 2, 2, 1, 2, 2, 1), "WorkGroup": (9, 9, 2)},
            (128, 64),
            256,
        ),
        ({"MatrixInstruction": (4, 4, 4, 16, 4, 1, 2, 2, 2)}, (32, 64), 256),
        (
            {"MatrixInstruction": (32, 32, 8, 1), "WorkGroup": (64, 4, 1), "ThreadTile": (2, 32)},
            (128, 64),
            256,
        ),
    ],
)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
def test_the_tile_and_the_threads_are_tensiles_on_every_gpu(settings, tile, threads, target, dtype):
    kernel = resolve(settings, Problem.create(512, 512, 512, dtype), target)
    assert (kernel.macro_tile[:2], kernel.threads(target.wave)) == (tile, threads)


@pytest.mark.parametrize(
    "name, value",
    [
        ("DepthU", 64),
        ("PrefetchGlobalRead", 0),
        ("PrefetchGlobalRead", 2),
        ("PrefetchLocalRead", 0),
        ("1LDSBuffer", 1),
        ("GlobalReadVectorWidth", 2),
        ("GlobalReadVectorWidthB", 4),
        ("LocalReadVectorWidth", 4),
        ("StoreVectorWidth", 1),
        ("VectorWidthA", 2),
        ("VectorWidthB", 2),
        ("LdsPadA", 16),
        ("LdsPadB", 8),
        ("LdsBlockSizePerPad", 512),
        ("TransposeLDS", 0),
        ("TransposeLDS", 2),
        ("WaveSeparateGlobalReadA", 1),
        ("WaveSeparateGlobalReadB", 1),
        ("WorkGroupMapping", -4),
        ("WorkGroupMappingXCC", 8),
        ("StaggerU", 0),
        ("StaggerUStride", 512),
        ("StaggerUMapping", 1),
        ("GlobalSplitU", 2),
        ("WorkGroup", (1, 1, 2)),
        ("StreamK", 1),
        ("StreamK", 3),
    ],
)
@pytest.mark.parametrize("target", [MI355, H100])
def test_a_parameter_changes_the_code_or_its_arguments(name, value, target):
    def effect(settings):
        kernel = resolve(settings, target=target)
        return defines(kernel, LARGE, target), bytes(plan_launch(kernel, LARGE, target).call)

    usual = CORES | {"DepthU": 64} if name in ("WorkGroup", "LocalReadVectorWidth") else CORES
    assert effect(usual | {name: value}) != effect(usual)


@pytest.mark.parametrize(
    "target, types, asked, shape",
    [
        (MI300, {"dtype": "bf16"}, (16, 16, 32), (16, 16, 16)),
        (MI355, {"dtype": "bf16"}, (16, 16, 16), (16, 16, 16)),
        (MI355, {"dtype": "bf16"}, (32, 32, 4), (32, 32, 16)),
        (MI300, {"dtype": "f64"}, (32, 32, 4), (16, 16, 4)),
        (MI300, {"dtype": "f8_fnuz"}, (16, 16, 128), (16, 16, 32)),
        (MI300, {"dtype": "f8_ocp"}, (16, 16, 32), (16, 16, 16)),
        (MI355, {"dtype": "f8_ocp"}, (16, 16, 128), (16, 16, 128)),
        (MI355, {"dtype": "f32_c"}, (16, 16, 4), (0, 0, 0)),
        (H100, {"dtype": "f32"}, (16, 16, 4), (0, 0, 0)),
        (H100, {"dtype": "f32", "compute_type": "xf32"}, (16, 16, 4), (8, 16, 8)),
    ],
)
def test_the_nearest_instruction_serves(target, types, asked, shape):
    settings = {"MatrixInstruction": (*asked, 1, 1, 1, 1, 2, 2)}
    assert resolve(settings, Problem.create(256, 256, 256, **types), target).instruction == shape


def test_widths_drop_to_what_the_problem_allows_and_the_launch_says_what_it_needs():
    problem = Problem.create(1002, 77, 1028, "bf16", ldd=1003)
    kernel = resolve(CORES | {"GlobalReadVectorWidth": 8}, problem)
    assert (kernel.global_read, kernel.store) == ((2, 4), 1)
    assert plan_launch(kernel, problem, MI300).requirements == {
        **dict.fromkeys(["m", "lda", "stride_a"], 2),
        **dict.fromkeys(["k", "ldb", "stride_b"], 4),
    }


def test_one_lds_buffer_is_taken_only_when_needed():
    large = {"MatrixInstruction": (16, 16, 16, 1, 1, 8, 4, 2, 2), "DepthU": 64, "1LDSBuffer": -1}
    assert [resolve(large, target=target).buffers for target in (MI300, MI355)] == [1, 2]


@pytest.mark.parametrize(
    "settings, reason",
    [
        (CORES | {"DepthU": 24}, "DepthU is no multiple"),
        (CORES | {"DepthU": 256}, "more than 64 KiB of LDS"),
        ({"WorkGroup": (32, 32, 2)}, "over 1024 threads"),
        ({"ThreadTile": (32, 32)}, "do not fit its registers"),
        ({"MatrixInstruction": (4, 4, 4, 16, 1, 1, 1, 1, 1)}, "16x16 blocks"),
        ({"WorkGroup": (16, 16)}, "not a list of 3 positive"),
        ({"ThreadTile": (0, 4)}, "not a list of 2 positive"),
        ({"StreamK": "yes"}, "StreamK is 'yes', not a whole number from 0 to 3"),
    ],
)
def test_rejections_give_their_reason(settings, reason):
    with pytest.raises(Rejected, match=reason):
        resolve(settings)


@pytest.mark.parametrize(
    "fields",
    [
        {"activation": "swish"},
        {"sparse": "a"},
        {"extras": ("amaxD",)},
        {"e_type": "f32"},
        {"d_type": "i8"},
    ],
)
def test_a_problem_is_refused_rather_than_simplified(fields):
    with pytest.raises(Unsupported):
        Resolver(Problem.create(8, 8, 8, **fields), MI300)


def test_names_read_back_and_tell_a_search_the_tile_and_the_split():
    for _, kernel in [each for target in TARGETS for each in draw_cases(target, 40, seed=0)]:
        assert Kernel.from_name(kernel.name) == kernel
        read = as_numbers(parse_name(kernel.name))
        assert (read[TILE_ROWS], read[SPLITS]) == (kernel.macro_tile[0], kernel.global_split)


def test_a_space_summary_accounts_for_every_combination():
    space = forks(
        MatrixInstruction=[CORES["MatrixInstruction"]],
        DepthU=[24, 32, 256],
        StaggerU=[0, 32],
        StaggerUStride=[128, 256],
        SourceSwap=[0, 1],
        DirectToLds=[0, 1],
        PrefetchGlobalReed=[2],
    )
    counted = summarize_space(space, LARGE, MI300)
    assert (counted.raw, counted.examined, counted.merged, len(counted.kernels)) == (48, 48, 13, 3)
    assert list(counted.rejected.values()) == [16, 16]
    assert list(counted.ignored) == ["SourceSwap", "DirectToLds", "PrefetchGlobalReed"]
    assert "did you mean PrefetchGlobalRead?" in counted.ignored["PrefetchGlobalReed"]
    assert len(summarize_space(space, LARGE, H100).kernels) == 6


def test_a_huge_space_is_sampled(monkeypatch):
    monkeypatch.setattr(space_summary, "MOST_EXAMINED", 50)
    counted = summarize_space(
        forks(WorkGroupMapping=range(1, 10**3), StaggerU=range(2, 999)), LARGE, MI300
    )
    assert (counted.raw, counted.examined, len(counted.kernels)) == (999 * 997, 50, 50)


def test_splits_must_fit_the_workspace():
    space = forks(GlobalSplitU=[1, 2, 4])
    found = kernels_for([space], LARGE, MI300, workspace_bytes=128 * MIB)
    assert [kernel.global_split for kernel in found] == [1, 2]
    with pytest.raises(Unsupported, match="do not fit the workspace"):
        kernels_for([forks(GlobalSplitU=[2])], LARGE, MI300, workspace_bytes=0)


def test_gekos_options_shape_its_space():
    def kernels(**options):
        problem = Problem.create(1024, 1024, 4096, "bf16")
        return summarize_space(Recipe(**{"most_kernels": 300} | options), problem, MI355)

    assert {kernel.stream_k for kernel in kernels(stream_k=True).kernels} == {3}
    split = kernels(stream_k=False).kernels
    assert {kernel.stream_k for kernel in split} == {0} and any(k.global_split > 1 for k in split)
    assert {kernel.macro_tile for kernel in kernels(macro_tile=(128, 64, 32)).kernels} == {
        (128, 64, 32)
    }
    unfiltered, moderate, strict = (kernels(tile_filter=level).raw for level in range(3))
    assert unfiltered > moderate > strict > kernels(narrow=True).raw
    assert kernels(compute_units=128).raw != strict
    assert {kernel.chiplets[0] for kernel in kernels(chiplets=4).kernels} == {1, 4}


@pytest.mark.parametrize("target", TARGETS)
def test_every_problem_has_a_default_and_kernels_of_our_own(target):
    edges = [Problem.create(1, 1, 1), Problem.create(1, 10**6, 3, "f16"), LARGE]
    for problem in [*edges, *(problem for problem, _ in draw_cases(target, 17, seed=0))]:
        default = next(default_kernels(problem, target, 0))
        assert plan_launch(default, problem, target).workspace_bytes == 0
        assert len(kernels_for([], problem, target, 32 * MIB)) >= 20, problem
