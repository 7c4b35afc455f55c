"""Library logic as an input, under `sweep check`, and from a stock library's winners."""

import json
import random
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.exporters.base import ExportOptions
from sweep.exporters.check import check_file
from sweep.exporters.logic.export import LogicExport
from sweep.providers.kinds import DenseLibrary
from sweep.readers import read_files
from sweep.tensile.checkout import LITE
from sweep.tensile.yaml_data import dump_yaml, load_yaml
from sweep.worker.warm_starts import find_warm_starts
from tests.export.made_up import MadeUpRun, won
from tests.standin.tensile import make_checkout
from tests.support.command import shared
from tests.support.replayed import sweep_here
from tests.tensile.configs import logic_data, run_commands, solutions_by_size, write_logic

KEYS = "ScheduleName", "ArchitectureName", "DeviceNames", "ProblemType", "Solutions"


def as_mapping(data, lite):
    mapping = data[0] | dict(zip(KEYS, data[1:], strict=False))
    if not lite:
        mapping["Solutions"] = [each | {"ProblemType": "derive"} for each in data[5]]
        library = {"indexOrder": data[6], "table": data[7], "distance": data[12]}
        return mapping | {"LibraryType": "Matching", "Library": library}
    own = [
        {k: v for k, v in each.items() if k not in ("DepthU", "ProblemType")} for each in data[5]
    ]
    mapping |= {"DefaultSolution": {"DepthU": 16}, "Solutions": own}
    return mapping | {"ExactLogic": data[7], "LibraryType": data[11]}


def write_form(folder, data, form, lite):
    name = f"{data[1]}_Cijk_Ailk_Bljk_SB.yaml"
    return write_logic(folder, as_mapping(data, lite) if form == "mapping" else data, name)


@pytest.mark.parametrize("form", ["list", "mapping"])
@pytest.mark.parametrize("lite", [False, True])
def test_logic_gives_its_sizes_and_its_solutions_and_checks_clean(tmp_path, form, lite):
    data = logic_data(lite)
    data[7][1][0] = [9, 10, 2, 11, 16, 12, 13, 14]
    workload = read_files([path := write_form(tmp_path, data, form, lite)])
    assert list(workload.entries) == [
        Problem.create(8, 8, 8),
        Problem.create(9, 10, 11, batch=2, ldd=16, ldc=12, lda=13, ldb=14),
    ]
    assert [(e.from_rocblas, e.warm_starts[0].name[-5:]) for e in workload.entries.values()] == [
        (not lite, "WGM30"),
        (not lite, "WGM31"),
    ]
    assert not (workload.notes.lines() or workload.spaces or check_file(str(path)).faults)


def test_the_shipped_fp8_file_plans_and_checks_clean():
    path = shared("serving/aquavanjaram_Cijk_Alik_Bljk_F8HS_BH_UserArgs.yaml")
    plan = json.loads(sweep_here("plan", path, "--json").stdout)
    assert {(p["m"], p["n"], p["k"]) for p in plan["problems"]} == solutions_by_size(path).keys()
    kinds = {(p["trans_a"], p["a_type"], p["d_type"], p["extras"]) for p in plan["problems"]}
    assert kinds == {("T", "f8", "f16", "")} and not (plan["notes"] or plan["skipped"])
    assert "4 entries for Tensile, 0 faults" in sweep_here("check", path).stdout


def test_a_solution_is_found_under_a_name_with_other_parameters(tmp_path):
    entry = read_files([write_logic(tmp_path, logic_data(True))]).entries[Problem.create(8, 8, 8)]
    endings = "MT64x64x16_SU0_WGM30", "MT64x64x16_SU0_WGM31", "MT64x64x32_WGM30"
    listed = [f"lt:Cijk_Ailk_Bljk_SB_{each}" for each in endings]
    provider = SimpleNamespace(name="lt", lasting_name=DenseLibrary.lasting_name)
    keys, counts = find_warm_starts(entry.warm_starts, [provider], listed, listed.__contains__)
    assert (keys, counts.found) == ((listed[0],), 1)


def changed(path, value):
    def change(data):
        for key in path[:-1]:
            data = data[key]
        data[path[-1]] = value

    return change


@pytest.mark.parametrize(
    ("lite", "change", "kinds", "words"),
    [
        (True, changed([7, 1, 1, 0], 2), ["unused", "no_solution"], "names solution 2"),
        (True, changed([7, 1, 1], None), ["unused", "row"], "a row is"),
        (False, changed([7, 1, 0], [8, 8, 1, 8, 9, 9, 9, 9]), ["collision"], "[8, 8, 1, 8] is rep"),
        (
            False,
            lambda data: data.pop(11),
            ["table_kind"],
            "not item 13 of the list, so Tensile ig",
        ),
        (True, lambda data: data.insert(11, None), ["table_kind"], "TensileLite refuses"),
        (True, lambda data: data.pop(), ["table_kind"], "must name the kind"),
        (True, changed([11], "GridBased"), ["table_kind"], "in a folder called Equality"),
        (True, changed([5, 0, "SolutionIndex"], 5), ["solution_index"], "renumber"),
        (True, changed([5, 1, "ProblemType", "UseBias"], 1), ["problem_type"], "in UseBias"),
        (False, changed([1], "aquavanjaram"), ["file_name"], "names have aquavanjaram942"),
    ],
)
def test_check_finds_what_would_be_refused_or_dropped(tmp_path, lite, change, kinds, words):
    change(data := logic_data(lite))
    path = write_logic(tmp_path / "Equality", data)
    found = json.loads(sweep_here("check", path, "--json", status=1).stdout)
    assert [each["kind"] for each in found["faults"]] == kinds
    assert words in found["faults"][-1]["message"] and found["format"] == "tensile-logic"
    if kinds[-1] in ("no_solution", "row", "collision"):
        line = path.read_text().splitlines()[found["faults"][-1]["lines"][-1] - 1]
        assert line.endswith(str(data[7][1][0]))


@pytest.mark.parametrize(
    "name",
    [
        "aquavanjaram_Cijk_Alik_Bljk_SB.yaml",
        "aquavanjaram_Cijk_Ailk_Bljk_HHS_BH.yaml",
        "tuned.yaml",
        "aquavanjaram_Cijk_Ailk_Bljk_SB.yml",
    ],
)
def test_check_finds_a_name_that_the_merge_would_not_pair(tmp_path, name):
    (fault,) = check_file(str(write_logic(tmp_path, logic_data(True), name))).faults
    assert fault.kind == "file_name"


@pytest.mark.parametrize(("lite", "kinds"), [(True, ["alias"]), (False, [])])
def test_an_alias_is_a_fault_only_for_tensilelite(tmp_path, lite, kinds):
    path = write_logic(tmp_path, logic_data(lite))
    path.write_text(
        path.read_text().replace("[0, 3, 2]", "&a [0, 3, 2]", 1).replace(": [0, 3, 2]", ": *a")
    )
    assert [fault.kind for fault in check_file(str(path)).faults] == kinds


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 100_000, "nest"),
        ("a: &a [1, *a]", "no anchor"),
        (
            "".join(f"{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)).replace("*a0", "0"),
            "too far",
        ),
        ("a: \0", "not valid YAML"),
    ],
    ids=["deep", "endless", "huge", "control"],
)
def test_hostile_yaml_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        load_yaml(text, "file")


@pytest.mark.parametrize("form", ["list", "mapping"])
def test_damaged_logic_never_gives_a_traceback_and_a_cut_never_another_size(tmp_path, form):
    path = write_form(tmp_path, logic_data(True, sizes=[(128, 64, 256), (32, 16, 512)]), form, True)
    text, whole, rng = path.read_text(), set(read_files([path]).entries), random.Random(0)
    for trial in range(400):
        at, is_cut = rng.randrange(len(text)), trial % 2
        stray = rng.choice(["[", "]", "{", "- ", ": ", "\n", "x", "null", "-1", " "])
        path.write_text(text[:at] if is_cut else text[:at] + stray + text[at + rng.randrange(9) :])
        with suppress(InputError):
            check_file(str(path))
        with suppress(InputError):
            assert set(read_files([path]).entries) <= whole or not is_cut


def stock_run(name, verified=True):
    result = replace(won(7), winner=f"hipblaslt:Cijk_Ailk_Bljk_SB_{name}", verified=verified)
    run = MadeUpRun({Problem.create(64, 32, 16): result})
    run.manifest["settings"], run.files = {}, SimpleNamespace(names=lambda folder: [])
    return run


@pytest.mark.parametrize("form", ["list", "mapping"])
def test_a_stock_winner_is_copied_whole_from_the_logic_that_the_match_table_names(tmp_path, form):
    logic = make_checkout(tmp_path / "hipBLASLt", lite=True) / LITE.logic_folder
    data = logic_data(True)
    source = write_form(logic / "gfx942/GridBased", [*data[:11], "GridBased"], form, True)
    table = tmp_path / "MatchTable.yaml"
    table.write_text(dump_yaml({7: [f"/another/machine/gfx942/GridBased/{source.name}", 1]}))
    options = ExportOptions(logic=str(logic), match_table=str(table))

    def export(run):
        return LogicExport().export(run, tmp_path / "new", options)

    lines, is_written = export(stock_run("MT64x64x16_WGM31", verified=False))
    assert not is_written and "its gain was not verified" in lines[0]
    with pytest.raises(InputError, match=r"index 7 was \w+_WGM30 in the run, and is \w+_WGM31 in"):
        export(stock_run("MT64x64x16_WGM30"))
    lines, _ = export(stock_run("MT64x64x16_SU0_WGM31"))
    if form == "mapping":
        source.unlink()  # the stand-in's builder reads only lists
    run_commands("\n".join(lines), tmp_path)
    merged = logic / "gfx942/Equality" / source.name
    assert solutions_by_size(merged) == {(64, 32, 16): data[5][1] | {"SolutionIndex": 0}}
    assert not check_file(str(merged)).faults
