"""Classic Tensile and the real rocBLAS, from the sample config to the default that is launched."""

import shutil
import zlib

from sweep.app.doctor import examine_checkout
from sweep.app.tensile import with_identities
from sweep.core.options import RunOptions, Settings
from sweep.providers.names import shared_parameters
from sweep.providers.rocblas import Rocblas
from sweep.providers.tensile import TensileKernels, start_tensile_providers
from sweep.report.console import make_console
from sweep.tensile.checkout import CLASSIC
from tests.rocm.libraries import WORKSPACE_BYTES, application, kernel_in, launch_of
from tests.support.command import shared
from tests.support.replayed import sweep_here
from tests.tensile.configs import run_commands, solutions_by_size
from tests.tensile.real.sweeping import FOLDER, host, sweep_with_tensile

CHECKOUT = FOLDER / "Tensile"


def timed_providers(launches):
    """The real library lists and launches. A fork's time is made up from its name and the size."""

    def timed(provider):
        prepare = provider.prepare

        def scripted(problem, solution):
            real = type("Real", (), {"prepare": staticmethod(prepare)})
            launches[problem.m, solution.name] = launch_of(real, problem, solution)
            seed = zlib.crc32(f"{problem.m} {solution.name}".encode())
            time_us = 9000 if provider.name == "rocblas" else 100 + seed % 5000

            def launch(operands):
                provider.runtime.clock_us += time_us

            return launch

        provider.prepare = scripted
        return provider

    def providers_for(runtime, checkout):
        (forks,) = start_tensile_providers(runtime, Settings(), checkout)
        assert isinstance(forks, TensileKernels)
        return [timed(Rocblas(runtime)), timed(forks)]

    return providers_for


def test_the_sample_is_built_merged_and_then_launched_by_default(tmp_path):
    inputs = (
        shared("samples/tensile_groups.yaml"),
        shared("corpus/tensile_sizes/sizeList-example.yaml"),
    )
    launches = {}
    options = {"tensile": CHECKOUT, "output": tmp_path / "run"}
    run, workload, forks = sweep_with_tensile(inputs, timed_providers(launches), **options)
    assert any("no parameter LdsBlockSizePerPad" in line for line in workload.notes.lines())
    assert forks == "768 forks: 200 built, 0 from the cache, 568 rejected, 0 failed"
    winners = run.winners.to_pylist()
    assert len({row["solution"] for row in winners}) == 3
    assert all(row["provider"] == "tensile" and row["verified"] for row in winners)
    assert len({kernel_in(launch) for launch in launches.values()}) > 50

    options["output"] = tmp_path / "again"
    _, _, forks = sweep_with_tensile(inputs, timed_providers({}), **options)
    assert forks == "768 forks: 0 built, 768 from the cache, 0 rejected, 0 failed"

    logic = shutil.copytree(FOLDER / "rocBLAS" / CLASSIC.logic_folder, tmp_path / "logic")
    export = "export", tmp_path / "run", "--format", "tensile-logic", "-o", tmp_path / "new"
    said = sweep_here(*export, "--logic", logic).stdout
    (exported,) = (tmp_path / "new").rglob("*.yaml")
    assert exported.parent.name == "aquavanjaram942X"  # whose header outranks the plain one
    sweep_here("check", exported)
    variables = run_commands(said, tmp_path)

    calls = [{name: row[name] for name in "mnk"} | {"dtype": "f32"} for row in winners]
    _, kernels = application("rocblas", calls, **variables)
    merged = solutions_by_size(logic / exported.relative_to(tmp_path / "new"))
    for row, kernel in zip(winners, kernels, strict=True):
        raced = launches[row["m"], row["solution"]]
        assert shared_parameters(kernel, kernel_in(raced)), (kernel, raced)
        assert not shared_parameters(kernel, kernel_in(launches[row["m"], "default"]))
        solution = merged[row["m"], row["n"], row["k"]]
        for name, value in TensileKernels.params_from_name(row["solution"]).items():
            if name in ("DepthU", "WorkGroupMapping", "StaggerUStride", "PrefetchGlobalRead"):
                assert solution[name] == value

    # The rebuilt library can be raced in its turn, and has the winner's very launch.
    settings = with_identities(Settings(library=str(tmp_path / "new/built")), None)
    (built,), row = start_tensile_providers(host(), settings, None), winners[0]
    problem = run.problems[row["problem_id"]]
    listed = {
        kernel_in(launch := launch_of(built, problem, each)): (each, launch)
        for each in built.solutions(problem, WORKSPACE_BYTES)
    }
    assert len(listed) > 100
    solution, launch = listed[kernels[0]]
    assert solution.name.startswith(kernels[0])
    assert launch[-1].split()[1:] == launches[row["m"], row["solution"]][-1].split()[1:]


def test_doctor_builds_a_kernel_with_each_generator(capsys):
    for name in "Tensile", "hipBLASLt":
        assert examine_checkout(make_console(), RunOptions(tensile=str(FOLDER / name)))
        assert "ok, it builds a kernel for gfx942" in capsys.readouterr().out
