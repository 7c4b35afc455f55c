from dataclasses import replace
from pathlib import Path

import pytest

from sweep.core.kernel_spaces import Recipe
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Hardware, Timing
from sweep.readers import read_files
from sweep.readers.tensile.geko_grid import grid_sizes
from tests.support.command import shared

USUAL = Recipe(compute_units=256, chiplets=8, stream_k=True)
EPILOGUE = {"beta": 1, "alpha_vector": True}


def config(types="B B S", **options):
    """The options begin on line 8, unless they replace a line."""
    lines = {"ARCH": "gfx950", "TRANSA": "N", "TRANSB": "N"}
    lines |= dict(zip(("DataType", "DestDataType", "ComputeDataType"), types.split(), strict=True))
    lines |= {"Sizes": [[2, 3, 1, 5]]} | options
    return "".join(f"{key}: {value}\n" for key, value in lines.items())


def test_the_sample_reads_the_same_with_its_defaults_spelled_out(read):
    text = shared("samples/geko.yaml").read_text()
    head, mark, options = text.partition("# StreamK")
    spelled_out = read(head + ("\n" + mark + options).replace("\n# ", "\n"))
    workload = read(text)
    assert workload.entries == spelled_out.entries
    assert [(each.problem, each.timing, each.spaces) for each in workload.entries.values()] == [
        (
            Problem.create(size, size, size, "bf16", bias_type="bf16", **EPILOGUE),
            Timing(rotating_bytes=1024 * MIB),
            (USUAL,),
        )
        for size in (1024, 4096)
    ]
    assert workload.file_settings.hardware == [Hardware("gfx950", 256, "in:17")]
    assert (workload.file_settings.search, workload.notes.lines()) == ("genetic", [])
    assert [line.split(": ")[2] for line in spelled_out.notes.lines()] == [
        "ONE_SIZE_PER_CONFIG, CLUSTER (they arrange GEKO's own files)",
        "CMS, CMS_PRIORITY (they pick hand-scheduled assembly)",
        "MAX_NUM_KERNELS_PER_CONFIG (the search is genetic)",
        "GRID_DENSITY (SIZE_OPTION is 0)",
    ]


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ("H S S", {"a_type": "f16", "b_type": "f16", "bias_type": "f16"} | EPILOGUE),
        ("X S S", {"compute_type": "xf32", "bias_type": "f32"} | EPILOGUE),
        ("X1 S S", {"compute_type": "f32_bf16", "bias_type": "f32"} | EPILOGUE),
        ("I8 I I", {"dtype": "i32", "a_type": "i8", "b_type": "i8"} | EPILOGUE),
        ("I8 I8 S", {"dtype": "i8", "bias_type": "f32"} | EPILOGUE),
        (
            "B8F8 H S",
            {"dtype": "f16", "a_type": "bf8", "b_type": "f8", "bias_type": "f16"}
            | {"scale_a": "scalar", "scale_b": "scalar"}
            | EPILOGUE,
        ),
        ("D D D", {"dtype": "f64", "beta": 1}),
        ("Z Z Z", {"dtype": "f64_c", "beta": 1}),
    ],
)
def test_types_and_their_epilogues(problems, types, expected):
    assert problems(config(types)) == [Problem.create(2, 3, 5, **expected)]


def test_without_epilogues_and_with_block_scales(problems):
    assert problems(config(EPILOGUES=False, TRANSA="T", Sizes=[[2, 3, 4, 5]])) == [
        Problem.create(2, 3, 5, "bf16", batch=4, trans_a="T")
    ]
    assert problems(config("F8 B S", MX=True))[0].blocks == {"a": "mx32", "b": "mx32"}
    assert problems(config("F8 B S", MX_BLOCK=16))[0].extras == ("mx_block=16", "mx_scale=E8")


@pytest.mark.parametrize(
    ("options", "changes", "search"),
    [
        (
            {"ARCH": "gfx942_80cu"},
            {"compute_units": 80, "chiplets": 4, "stream_k": None},
            "genetic",
        ),
        ({"CUs": 64, "XCC": 2}, {"compute_units": 64, "chiplets": 2}, "genetic"),
        ({"StreamK": False, "MI_FILTER": 0}, {"stream_k": False, "tile_filter": 0}, "genetic"),
        ({"MACROTILE_OPT": True, "MT_DU": [64, 32, 16]}, {"macro_tile": (64, 32, 16)}, "genetic"),
        ({"MT_DU": [64, 32, 16], "MAX_NUM_KERNELS_PER_CONFIG": 9}, {}, "genetic"),
        ({"GA": False, "MAX_NUM_KERNELS_PER_CONFIG": 9}, {"most_kernels": 9}, "exhaustive"),
        ({"USE_HEURISTICS": True}, {"narrow": True}, "genetic"),
        ({"search_space": "heuristic"}, {"narrow": True}, "genetic"),
        ({"backend": "tensile"}, {"narrow": True}, "exhaustive"),
        ({"backend": "tensile", "search_space": "generic"}, {}, "exhaustive"),
    ],
)
def test_options_shape_the_recipe_and_the_search(read, options, changes, search):
    workload = read(config(**options))
    assert (workload.spaces[0].space, workload.file_settings.search) == (
        replace(USUAL, **changes),
        search,
    )


@pytest.mark.parametrize(
    ("compute_units", "counts"),
    [
        (256, [18116, 5400, 3339, 1823, 1649]),
        (304, [20018, 5940, 3637, 1988, 1820]),
        (38, [8455, 2614, 1801, 953, 947]),
        (20, [6778, 2143, 1552, 828, 828]),
    ],
)
def test_the_grid_has_gekos_counts(compute_units, counts):
    assert [len(grid_sizes(compute_units, density)) for density in range(1, 6)] == counts


def test_the_grid_follows_the_arch_and_replaces_the_list(read):
    workload = read(config(SIZE_OPTION=1, ARCH="gfx942_228cu"))
    assert len(workload.entries) == 1753
    assert workload.notes.lines() == ["in:7: no effect here: Sizes (SIZE_OPTION is 1)"]


def test_a_log_gives_whole_problems(read):
    Path("log").write_text("hipblaslt-bench -m 1 -n 2 -k 3\n" * 2 + "rocblas-bench -f axpy\n")
    workload = read("ARCH: gfx950\nSIZE_OPTION: 2\nGEMM_LOG_PATH: log\n")
    [entry] = workload.entries.values()
    assert (entry.problem, entry.calls, entry.spaces) == (
        Problem.create(1, 2, 3, "f16"),
        2,
        (USUAL,),
    )
    assert (workload.listed, workload.skipped.lines()) == (2, ["log:3: axpy is not a GEMM"])


def test_a_config_without_sizes_takes_those_beside_it(tmp_path):
    (tmp_path / "in").write_text(config(Sizes="", EPILOGUES=False))
    [entry] = read_files([tmp_path / "in"], ["6x7x8"]).entries.values()
    assert (entry.problem, entry.spaces) == (Problem.create(6, 7, 8, "bf16"), (USUAL,))


def test_a_misspelt_option_is_noted(read):
    assert read(config(StreemK=False)).notes.lines() == [
        "in:8: 'StreemK' is not an option, and is ignored; did you mean StreamK?"
    ]


def test_two_files_that_disagree_on_the_search_are_noted(tmp_path):
    (tmp_path / "a").write_text(config(GA=False))
    (tmp_path / "b").write_text(config())
    workload = read_files(sorted(tmp_path.iterdir()))
    assert workload.file_settings.search == "exhaustive"
    assert "an earlier file chose exhaustive" in workload.notes.lines()[0]


@pytest.mark.parametrize(
    ("options", "start", "remedy"),
    [
        ({"ARCH": "gfx905"}, "in:1: ARCH is 'gfx905'", "did you mean gfx950?"),
        ({"ARCH": ""}, "in: this GEKO config lacks ARCH", "add it"),
        ({"TRANSB": ""}, "in: this GEKO config lacks TRANSB", "add it"),
        ({"Sizes": [[2, 3, 5]]}, "in:7: a size has four numbers", "[M, N, batch, K]"),
        ({"Sizes": [[2, 3, 0, 5]]}, "in:7: batch of Sizes is '0'", "use 1 to"),
        ({"MI_FILTER": 3}, "in:8: MI_FILTER is '3'", "use 0 to 2"),
        ({"MT_DU": [1, 2], "MACROTILE_OPT": 1}, "in:8: MT_DU is [1, 2]", "[MT0, MT1, DepthU]"),
        ({"GA": True, "backend": "tensile"}, "in:8: GA contradicts", "keep one"),
        ({"CUs": 13, "SIZE_OPTION": 1}, "in:8: CUs is '13'", "list Sizes"),
        ({"GEMM_LOG_PATH": "in", "SIZE_OPTION": 2}, "in:8: GEMM_LOG_PATH: in: is a", "name a log"),
        ({"GEMM_LOG_PATH": "no", "SIZE_OPTION": 2}, "in:8: GEMM_LOG_PATH: no:", "check the path"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(refusal, options, start, remedy):
    message = refusal(config(**options))
    assert message.startswith(start)
    assert remedy in message
