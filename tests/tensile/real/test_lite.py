"""TensileLite, from GEKO's sample to a built library. No hipBLASLt here can load its files."""

import shutil
import zlib
from contextlib import nullcontext

import msgpack

from sweep.core.errors import Unsupported
from sweep.providers.base import Solution
from sweep.providers.kinds import OverridableLibrary
from sweep.providers.tensile import TensileKernels
from sweep.tensile.checkout import LITE
from tests.support.command import shared
from tests.support.replayed import sweep_here
from tests.tensile.configs import run_commands, solutions_by_size
from tests.tensile.real.sweeping import FOLDER, sweep_with_tensile


def taking(runtime, time_us):
    def launch(operands):
        runtime.clock_us += time_us

    return launch


class Stock(OverridableLibrary):
    name = "hipblaslt"

    def solutions(self, problem, workspace_bytes):
        return [self.default(problem, workspace_bytes)]

    def default(self, problem, workspace_bytes):
        return Solution("default", 1)

    def prepare(self, problem, solution):
        return taking(self.runtime, 9000)


class Unloaded(TensileKernels):
    def prepare(self, problem, solution):
        if failure := self._builds[solution.name].failures.get(solution.name):
            raise Unsupported(failure.reason)
        return taking(
            self.runtime, 100 + zlib.crc32(f"{problem.m} {solution.name}".encode()) % 5000
        )


def providers_for(runtime, checkout):
    return [Stock(runtime), Unloaded(runtime, checkout, lambda _: nullcontext())]


def rows_of(node):
    """Yields the rows of every table in a library's file."""
    if isinstance(node, dict) and "key" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from rows_of(child)


def test_gekos_sample_is_built_and_merged_and_each_size_maps_to_its_winner(tmp_path):
    options = {"tensile": FOLDER / "hipBLASLt", "output": tmp_path / "run", "max_trials": 40}
    run, _, forks = sweep_with_tensile([shared("samples/geko.yaml")], providers_for, **options)
    winners = run.winners.to_pylist()
    assert [row["provider"] for row in winners] == ["tensile"] * 2 and "0 failed" in forks

    logic = shutil.copytree(FOLDER / "hipBLASLt" / LITE.logic_folder, tmp_path / "logic")
    export = "export", tmp_path / "run", "--format", "tensile-logic", "-o", tmp_path / "new"
    said = sweep_here(*export, "--logic", logic).stdout
    (exported,) = (tmp_path / "new").rglob("*.yaml")
    assert exported.name == "aquavanjaram_Cijk_Ailk_Bljk_BBS_BH_Bias_HAS_SAV_UserArgs.yaml"
    sweep_here("check", exported)
    before = solutions_by_size(shipped := logic / exported.relative_to(tmp_path / "new"))
    run_commands(said, tmp_path)
    assert solutions_by_size(shipped).keys() == before.keys() | solutions_by_size(exported).keys()

    (shard,) = (tmp_path / "new/built/library").glob("*_Bias_*.dat")
    library = msgpack.unpackb(shard.read_bytes())
    solutions = {each["index"]: each for each in library["solutions"]}
    indexes = {tuple(row["key"]): row["index"] for row in rows_of(library["library"])}
    for row in winners:
        built = solutions[indexes[row["m"], row["n"], 1, row["k"]]]["sizeMapping"]
        fork = TensileKernels.params_from_name(row["solution"])
        m, n, _, _, _, tile_m, tile_n, waves_m, waves_n = fork["MatrixInstruction"]
        assert built["macroTile"][:2] == [m * tile_m * waves_m, n * tile_n * waves_n]
        assert (built["depthU"], built["staggerU"]) == (fork["DepthU"], fork["StaggerU"])
        assert built["workGroupMapping"] == fork["WorkGroupMapping"]


def test_a_logic_files_solutions_are_rebuilt_and_tried_first(tmp_path):
    logic = shared("serving/aquavanjaram_Cijk_Alik_Bljk_F8HS_BH_UserArgs.yaml")
    options = {"tensile": FOLDER / "hipBLASLt", "output": tmp_path / "run", "only": "n=8"}
    run, _, forks = sweep_with_tensile([logic], providers_for, **options)
    assert forks == "2 forks: 2 built, 0 from the cache, 0 rejected, 0 failed"
    old = solutions_by_size(logic)
    for row in run.winners.to_pylist():
        assert row["solution"].startswith(old[row["m"], row["n"], row["k"]]["SolutionNameMin"])
