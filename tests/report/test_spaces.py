import json

import pytest

from sweep.report import spaces
from tests.report.test_plan import plan
from tests.support.command import ROOT, shared

# Only the first DepthU fits in the LDS of gfx942, and EdgeType makes twins.
FORKS = """\
ProblemType: {DataType: s}
ForkParameters:
- DepthU: [16, 128]
- WorkGroupMapping: [1, 2, 4]
- EdgeType: [Branch, ShiftPtr]
"""
GEKO = (ROOT / "configs/geko.yaml").read_text() + "MACROTILE_OPT: true\nMT_DU: [64, 64, 32]\n"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def planned(text, *options):
        (tmp_path / "in").write_text(text)
        return plan("in", *options)

    return planned


def listed(planned, text, *options):
    return json.loads(planned(text, "--json", *options))["spaces"]


def test_the_text_accounts_for_every_combination(planned):
    *lines, note = planned(FORKS).splitlines()
    assert lines == [
        "0 distinct problems from 0 listed",
        "in:3: 12 combinations for 0 problems, counted at one size on gfx942 "
        "(by default; --arch chooses)",
        "  4096x4096x4096 NT f32 beta=2: 12 raw, 6 rejected, 3 merged, 3 distinct",
        "    6 rejected: it needs more than 64 KiB of LDS",
        "  no effect: EdgeType (our kernel has no such choice)",
    ]
    assert note.startswith("note: in:3: this config has no sizes; add --size")


@pytest.mark.parametrize(
    ("filed", "options", "expected"),
    [
        ("gfx950", [], ("gfx950", "file", 6)),
        ("gfx950", ["--arch", "gfx942"], ("gfx942", "--arch", 3)),
        ("gfx908", [], ("gfx942", "default", 3)),
    ],
)
def test_the_arch_decides_what_fits(planned, filed, options, expected):
    [space] = listed(planned, f"{FORKS}LibraryLogic: {{ArchitectureName: {filed}}}", *options)
    assert (space["arch"], space["arch_from"], space["counts"][0]["distinct"]) == expected


def test_a_recipe_is_counted_for_its_first_problems(planned):
    text = GEKO.replace("  - [640", "  - [64, 64, 1, 64]\n  - [96, 64, 1, 64]\n  - [640")
    [space] = listed(planned, text)
    assert (space["problems"], space["recipe"]["compute_units"]) == (4, 304)
    assert [each["problem"].split()[0] for each in space["counts"]] == [
        "256x256x512",
        "64x64x64",
        "96x64x64",
    ]
    assert "compute_units" not in listed(planned, GEKO, "--arch", "gfx950")[0]["recipe"]


def test_a_problem_without_kernels_says_why(planned):
    [space] = listed(planned, FORKS.replace("DataType: s", "DataType: s, GroupedGemm: true"))
    [found] = space["counts"]
    assert (found["unsupported"], found["distinct"]) == (
        "the kernel has no groups",
        None,
    )


def test_counting_ends_at_its_limit(planned, monkeypatch):
    monkeypatch.setattr(spaces, "_MOST_COUNTED", 3)
    text = "BenchmarkProblems:\n- - DataType: s\n" + "  - ForkParameters: [DepthU: [8, 16]]\n" * 5
    assert [len(space["counts"]) for space in listed(planned, text)] == [1, 1, 0, 0, 0]
    assert "... and 3 more spaces, too large to count with these" in planned(text)


def test_the_tensile_sample_plans_alone():
    found = json.loads(plan(shared("samples/tensile_groups.yaml"), "--json"))
    assert (found["entries"], found["problems"], found["fork_combinations"]) == (0, [], 1536)
    [space] = found["spaces"]
    [counts] = space["counts"]
    assert sum(counts["rejected"].values()) + counts["merged"] + counts["distinct"] == 1536
    assert {"LdcEqualsLdd", "FractionalLoad"} <= space["no_effect"].keys()
