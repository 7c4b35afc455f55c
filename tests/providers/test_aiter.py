"""aiter's own kernels on the stand-ins: every table's operands, and a miss log's whole way."""

import csv
import json
import sys
from dataclasses import replace

import pytest

from sweep import Unsupported
from sweep.servers import aiter_tables as tables
from sweep.servers.aiter_catalog import kernel_and_split
from tests.standin import aiter_kernels, rocm_environment
from tests.standin.child import on_standin
from tests.support import aiter
from tests.support.command import rows, sweep, with_site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return aiter.install(tmp_path_factory.mktemp("aiter"))


@pytest.mark.parametrize(("name", "dtype"), aiter.KINDS)
@on_standin(arch="gfx950")
def test_each_tables_kernels_get_their_operands(site, name, dtype):
    sys.path.insert(0, str(site))
    verdicts = aiter.verdicts(aiter.problem_of(name, dtype))
    assert verdicts.pop("default") == ("ok",)
    assert {each.rpartition("_")[2].partition(",")[0] for each in verdicts} == {*aiter.VARIANTS}
    for solution, (status, *reason) in verdicts.items():
        expected = (
            "wrong" if "wrong" in solution else "unsupported" if "refus" in solution else "ok"
        )
        assert status == expected, (solution, reason)
    assert len({kernel_and_split(each)[1] for each in verdicts}) > 1


@on_standin(arch="gfx950")
def test_mxfp4_that_is_already_shuffled_runs_too(site):
    sys.path.insert(0, str(site))
    problem = replace(aiter.problem_of("a4w4_blockscale"), swizzle_a=True, permuted_scales=True)
    assert aiter.verdicts(problem)["default"] == ("ok",)


@pytest.mark.parametrize(
    ("name", "changes", "rule"),
    [
        ("a8w8", {"a_type": "f8_fnuz", "b_type": "f8_fnuz"}, "its fp8 on gfx950 is torch.float8"),
        ("a8w8", {"bias_type": "bf16"}, "no epilogue"),
        ("a8w8_bpreshuffle", {"k": 96}, "and k of 64"),
        ("a8w8_blockscale", {"k": 192}, "multiple of 128"),
    ],
)
@on_standin(arch="gfx950")
def test_what_it_cannot_take_is_explained(site, name, changes, rule):
    sys.path.insert(0, str(site))
    problem = tables.problem_of(aiter.TABLES[name], 5, 128, changes.pop("k", 256))
    with pytest.raises(Unsupported, match=rule):
        aiter.verdicts(replace(problem, **changes))


@on_standin(arch="gfx942")
def test_a_module_that_does_not_compile_is_not_tried_again(tmp_path):
    sys.path.insert(0, str(aiter.install(tmp_path, ("uncompiled", "one"))))
    verdicts = aiter.verdicts(aiter.problem_of("a8w8"))
    assert verdicts.pop("default") == ("ok",)
    assert {status for status, _ in verdicts.values()} == {"compile_failed"}


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_a_miss_log_becomes_a_table_that_checks_clean(site, tmp_path, arch):
    lines = [aiter.miss_line("a8w8_blockscale", tokens) for tokens in (3, 16)]
    (log := tmp_path / "server.log").write_text("".join(lines))
    env = rocm_environment(arch) | with_site(site)
    sweep("run", log, "-o", tmp_path / "run", "--rotating-mib", 0, env=env)
    winners = rows(tmp_path / "run", "winners")
    valid = {r["solution"] for r in rows(tmp_path / "run", "results") if r["status"] == "ok"}
    fastest_us = min(aiter_kernels.time_us(*kernel_and_split(s)) for s in valid - {"default"})
    assert [(each["provider"], each["time_us"]) for each in winners] == [
        ("aiter", pytest.approx(fastest_us, rel=0.02))
    ] * 2
    assert winners[0]["default_time_us"] == pytest.approx(aiter_kernels.HEURISTIC_US, rel=0.02)

    said = sweep("export", tmp_path / "run", "--format", "aiter", "-o", tmp_path / "out", env=env)
    table = tmp_path / "out/a8w8_blockscale_tuned_gemm.csv"
    assert f"export AITER_CONFIG_GEMM_A8W8_BLOCKSCALE={table}" in said.stdout
    assert "AITER_REBUILD=1" in said.stdout
    assert table.read_text().splitlines()[1] == aiter.SHIPPED_ROW
    _, *written = csv.DictReader(table.read_text().splitlines())
    assert {
        (r["gfx"], int(r["M"]), f"{r['kernelName']},splitK={r['splitK']}") for r in written
    } == {(arch, each["n"], each["solution"]) for each in winners}
    checked = json.loads(sweep("check", table, "--json", env=env).stdout)
    assert (checked["entries"], checked["faults"], checked["notes"]) == (3, [], [])
    if arch == "gfx942":
        sweep("verify", tmp_path / "run", env=env)


def test_a_run_that_began_without_aiter_resumes_without_it(site, tmp_path):
    (table := tmp_path / "a8w8_untuned_gemm.csv").write_text("M,N,K,q_dtype_w\n4,32,64,fp8\n")
    command = "run", table, "-o", tmp_path / "run", "--rotating-mib", 0
    env = rocm_environment(version=100200)
    sweep(*command, env=env)
    for block in sorted(tmp_path.glob("run/trials/*")):
        block.unlink()
    sweep(*command, env=env | with_site(site))
    assert [each["provider"] for each in rows(tmp_path / "run", "winners")] == ["hipblaslt"]
