"""`sweep compile` and `sweep export`, and a run whose kernels are compiled ahead."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import parquet

from sweep.compiler.toolchains import find_clang
from sweep.core.errors import SweepError
from sweep.exporters.formats import export_run
from sweep.runtimes.discovery import find_devices
from sweep.store.stored import StoredRun
from tests.standin import rocm_environment
from tests.support.command import environment, rows, shared, sweep
from tests.support.engine import scripted_context, sweep_context_into, workload_of

# Six kernels, from two sources.
CONFIG = """
ProblemType: {OperationType: GEMM, DataType: s, TransposeA: false, TransposeB: true}
ForkParameters:
  - WorkGroup: [[8, 8, 1]]
  - ThreadTile: [[2, 2]]
  - DepthU: [8]
  - GlobalSplitU: [1, 2, 4]
  - WorkGroupMapping: [1, 2]
"""


def run_example(exported, folder, env=None):
    """Runs as if gemm-sweep were not installed."""
    script = "import runpy, sys; sys.modules['sweep'] = None; del sys.argv[0]; "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", script, exported / "run_kernel.py", folder]
    return subprocess.run(command, env=environment(**env or {}), capture_output=True, text=True)


def launches(exported):
    return {path.parent: json.loads(path.read_text()) for path in exported.glob("*/launch.json")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy")
    env = rocm_environment("gfx950") | {"SWEEP_CACHE": folder / "cache"}
    (folder / "config.yaml").write_text(CONFIG)
    sizes = "--size", "20x12x64", "--size", "24x12x64"
    options = "--rotating-mib", 0, "--validate", "all", "--deny", "*_GSU1_*_WGM2_*"
    command = sweep("run", "config.yaml", *sizes, *options, "-o", "out", env=env, cwd=folder)
    return SimpleNamespace(folder=folder / "out", command=command, env=env)


def test_a_run_compiles_ahead_and_exports_kernels_that_run_alone(run, tmp_path):
    # One test, since each of pytest's processes that came here would start a Ray.
    kernels = [row for row in rows(run.folder, "results") if row["provider"] == "kernel"]
    assert len({row["solution"] for row in kernels}) == 5
    assert all(row["status"] == "ok" and row["validated"] for row in kernels)
    tally = json.loads((run.folder / "compiling.json").read_text())
    assert (tally["compiled"], tally["cached"], tally["failed"]) == (2, 0, 0)
    assert "2 code objects: 2 compiled" in run.command.stderr
    (device,) = StoredRun(str(run.folder)).manifest["devices"].values()
    assert "by hipRTC" in device["builds"]["kernel"]

    # The second problem is made to look as if the vendor had won, and a split kernel were our best.
    edited = shutil.copytree(run.folder, tmp_path / "run")
    winners, libraries = rows(edited, "winners"), rows(edited, "libraries")
    best = winners[1]["solution"]
    winners[1] |= {"provider": "hipblaslt", "solution": "Cijk"}
    next(r for r in libraries if (r["m"], r["provider"]) == (24, "kernel"))["solution"] = next(
        row["solution"] for row in kernels if row["m"] == 24 and "_GSU2_" in row["solution"]
    )
    for name, table in ("winners", winners), ("libraries", libraries):
        schema = parquet.read_schema(path := edited / f"{name}.parquet")
        parquet.write_table(pa.Table.from_pylist(table, schema), path)
    exported = tmp_path / "kernels"
    said = sweep("export", edited, "--format", "kernel", "-o", exported, env=run.env).stdout
    assert said.count("hipblaslt won at") == 1 and "rebuilt" not in said

    steps = {}
    for folder, launch in launches(exported).items():
        steps[launch["problem"]["m"]] = len(launch["steps"])
        assert (folder / launch["source"]).read_text().startswith("#define")
        done = run_example(exported, folder, run.env)
        assert done.returncode == 0 and launch["name"] in done.stdout, done.stderr
    assert steps == {20: 1, 24: 2}
    (folder / "launch.json").write_text(json.dumps(launch | {"steps": []}))
    assert "the largest error is 1 of" in run_example(exported, folder, run.env).stdout

    sweep("export", run.folder, "--format", "tensile-csv", "-o", tmp_path / "result.csv")
    assert best in (tmp_path / "result.csv").read_text()


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "dtype"), [("1000x520x264", "f32"), ("2048x2048x2048", "bf16")])
def test_an_exported_kernel_runs_on_a_real_gpu(tmp_path, size, dtype):
    try:
        if find_devices("auto")[0] == "cpu":
            pytest.skip("there is no GPU")
    except SweepError as error:
        pytest.skip(str(error))
    options = "--provider", "kernel", "--max-trials", 16, "--search", "random", "--validate", "all"
    print(sweep("run", "--size", size, "--dtype", dtype, *options, "-o", tmp_path / "run").stderr)
    assert {row["status"] for row in rows(tmp_path / "run", "results")} <= {"ok", "unsupported"}
    sweep("export", tmp_path / "run", "--format", "kernel", "-o", tmp_path / "kernels")
    (folder,) = launches(tmp_path / "kernels")
    done = run_example(tmp_path / "kernels", folder)
    assert done.returncode == 0, done.stdout + done.stderr


def test_compile_needs_neither_sizes_nor_a_gpu_and_a_seed_decides_its_sample(tmp_path):
    if not find_clang("gfx950"):
        pytest.skip("no clang on PATH knows gfx950")
    sample = shared("samples/tensile_groups.yaml")
    indexes = []
    for output in tmp_path / "first", tmp_path / "again":
        sweep("compile", sample, "--arch", "gfx950", "--max-trials", 2, "--seed", 3, "-o", output)
        indexes.append(json.loads((output / "index.json").read_text()))
    kernels = indexes[0]["kernels"]
    assert len(kernels) == 2 and kernels == indexes[1]["kernels"]
    assert indexes[1]["compiling"]["compiled"] == 0
    assert {path.name for path in output.glob("*.hsaco")} == {each["file"] for each in kernels}
    for kernel in kernels:
        assert b"gfx950" in (output / kernel["file"]).read_bytes()
        assert kernel["status"] == "ok" and kernel["resources"]["gemm"]["lds_bytes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile --size 8x8x8 -o out", "--arch: is needed"),
        ("compile --size 8x8x8 --arch gfx90a -o out", "not for gfx90a"),
        ("export . --format kernels -o out", "did you mean kernel?"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, message):
    assert message in sweep(*arguments.split(), status=2, cwd=tmp_path).stderr


def test_a_run_on_the_cpu_has_no_kernel_to_export(tmp_path):
    sweep_context_into(tmp_path, scripted_context(), workload_of())
    with pytest.raises(SweepError, match=r"cpu is no GPU.*--provider kernel"):
        export_run(str(tmp_path), "kernel", tmp_path / "out")
