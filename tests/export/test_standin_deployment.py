"""Deployment on the stand-in libraries: their releases' rules, and solutions that fail."""

import os

from sweep import Problem
from sweep.core.options import RunOptions, Settings
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.worker.context import DeviceContext
from tests.export.made_up import VALIDATORS
from tests.standin import default_index, fastest_index
from tests.standin.child import hip_runtime, on_standin
from tests.support.engine import sweep_context_into, workload_of
from tests.support.replayed import sweep_here

SIZE = 40, 24, 64


def library():
    return load_providers(["hipblaslt"], hip_runtime())[0]


def swept(folder, workload):
    context = DeviceContext(hip_runtime(), [library()], Settings(load="burst"))
    sweep_context_into(folder / "run", context, workload)
    return folder / "run"


def picks_after_export(run, problems):
    """Returns what export said, and what the library then picks for each problem."""
    provider, path = library(), run.parent / "tuned.txt"
    said = sweep_here("export", run, "--format", "hipblaslt", "-o", path).stdout
    os.environ["HIPBLASLT_TUNING_OVERRIDE_FILE"] = str(path)
    picks = [provider.default(each.for_arch("gfx942"), 0).index for each in problems]
    del os.environ["HIPBLASLT_TUNING_OVERRIDE_FILE"]
    return said, picks


@on_standin()
def test_a_row_also_takes_effect_for_a_sibling_that_its_winner_cannot_run(tmp_path):
    # Only one row is tried, and no solution that splits K takes vectors of scales.
    fp8 = {"dtype": "f8", "c_type": "bf16", "d_type": "bf16"}
    problems = [Problem.create(*SIZE, **fp8, scale_a=s, scale_b=s) for s in ("scalar", "vector")]
    _, picks = picks_after_export(swept(tmp_path, workload_of(*problems)), problems)
    assert picks == [fastest_index(*SIZE, "f8", workspace_bytes=0)] * 2


@on_standin()
def test_signatures_are_written_back_as_they_were_read(tmp_path):
    lines = [
        "GemmTunableOp_BFloat16_TN,tn_64_1_64_ld_64_64_1",
        "GemmTunableOp_BFloat16_TN,tn_40_24_64_ld_64_64_40,BLAS_PARAMS: - { M: 40, beta: 1 }",
    ]
    (untuned := tmp_path / "untuned.csv").write_text("\n".join(lines) + "\n")
    (like := tmp_path / "like").write_text(VALIDATORS)
    workload = read_files([str(untuned)])
    assert "BLAS_PARAMS" in sweep_here("plan", untuned).stdout
    workload.override_timing(RunOptions.parse({"rotating_mib": 0, "workspace_mib": 0}))
    options = "--format", "tunableop", "--like", like, "-o", tmp_path / "tuned"
    sweep_here("export", swept(tmp_path, workload), *options)
    rows = [row.split(",", 4) for row in (tmp_path / "tuned0").read_text().splitlines()[5:]]
    assert sorted(",".join(row[:2] + row[4:]) for row in rows) == sorted(lines)


@on_standin()
def test_a_runs_own_files_are_not_overwritten(tmp_path):
    run = swept(tmp_path, workload_of(Problem.create(*SIZE)))
    (link := tmp_path / "link").symlink_to(run / "winners.csv")
    own = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    for path in [*own, link]:
        said = sweep_here("export", run, "--format", "hipblaslt", "-o", path, status=2).stderr
        assert "is one of the files of the run" in said
    assert own == {path: path.read_bytes() for path in own}


@on_standin(version=1200)
def test_rocm_6_takes_the_fp8_row_and_is_given_none_for_xf32(tmp_path):
    problems = [
        Problem.create(*SIZE, "f8", c_type="bf16", d_type="bf16"),
        Problem.create(*SIZE, compute_type="xf32"),
    ]
    said, picks = picks_after_export(swept(tmp_path, workload_of(*problems)), problems)
    assert picks == [fastest_index(*SIZE, "f8", workspace_bytes=0), default_index()]
    assert "ROCm 6.4 does not read its compute type" in said
