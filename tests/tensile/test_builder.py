"""One batch of forks through the stand-in generators, and what is kept of it."""

import tempfile

import psutil
import pytest

from sweep.core.errors import SweepError
from sweep.core.trials import Failure
from sweep.store.files import Files
from sweep.tensile.build import Build, Fork
from sweep.tensile.build_store import BuildStore
from sweep.tensile.builder import REJECTED, Builder
from sweep.tensile.discovery import PYTHON_VARIABLE, open_checkout
from sweep.tensile.yaml_data import dump_yaml
from tests.standin.tensile import logged_runs, make_checkout
from tests.support.replayed import sweep_here
from tests.tensile.configs import F32, write_config

TEMPLATE = dump_yaml({"ProblemType": F32})


def forks(count, **odd_ones):
    return [
        Fork(f"f{at}", TEMPLATE, {"WorkGroupMapping": at} | odd_ones.get(f"f{at}", {}))
        for at in range(count)
    ]


@pytest.mark.parametrize("lite", [False, True])
def test_a_fork_that_crashes_or_hangs_costs_only_itself(tmp_path, monkeypatch, lite):
    monkeypatch.setenv("STANDIN_TENSILE_LOG", str(tmp_path / "log"))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    builder = Builder(open_checkout(make_checkout(tmp_path / "checkout", lite)), timeout_s=4)
    batch = forks(6, f0={"Fault": "crash"}, f2={"Fault": "hang"} if lite else {}, f4={"DepthU": 3})
    builds = builder.build("gfx942", batch)
    failures = {name: each for build in builds for name, each in build.failures.items()}
    assert failures.pop("f0") == (
        "compile_failed",
        "Tensile fails: AssertionError: out of registers",
    )
    assert failures.pop("f4") == REJECTED
    assert [each.reason for each in failures.values()] == lite * [
        "Tensile hangs (--build-timeout is 4 s)"
    ]
    for build in filter(lambda each: each.indexes, builds):
        kernels = (build.unpack(tmp_path / "unpacked") / "kernels.co").read_text()
        for name, index in build.indexes.items():
            assert f"solution {index} Cijk_Ailk_Bljk_SB_MT64x64x16_WGM{name[1:]} " in kernels
            assert "ProblemSizes" not in build.generated()[name].solution
    assert sum(len(each.indexes) for each in builds) == 4 - lite
    assert not any(psutil.pid_exists(pid) for _, pid, _ in logged_runs(tmp_path / "log"))
    assert not list(scratch.iterdir())


def test_a_generator_that_builds_nothing_is_given_up_early(tmp_path, monkeypatch):
    monkeypatch.setenv("STANDIN_TENSILE_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("STANDIN_TENSILE_BROKEN", "1")
    checkout = make_checkout(tmp_path / "checkout")
    with pytest.raises(SweepError, match=r"has built nothing.*out of registers.*sweep doctor"):
        Builder(open_checkout(checkout), 60).build("gfx942", forks(64))
    assert len(logged_runs(tmp_path / "log")) < 20
    said = sweep_here("doctor", "--tensile", checkout, status=2).stdout
    assert "FAILED to build a kernel for gfx942: Tensile fails: AssertionError" in said


def test_a_missing_or_broken_checkout_names_the_remedy(tmp_path, monkeypatch):
    config = write_config(tmp_path / "c.yaml", {"DepthU": [8, 16]})

    def refusal(checkout, *inputs):
        arguments = "plan", *(inputs or [config]), "--tensile", checkout
        return sweep_here(*arguments, status=2).stderr

    assert "is no folder; give a clone of ROCm/Tensile" in refusal(tmp_path / "absent")
    assert "holds no Tensile" in refusal(tmp_path)
    classic = make_checkout(tmp_path / "classic")
    assert "there are no forks to build" in refusal(classic, "--size", "8x8x8")
    assert "this needs TensileLite" in refusal(classic, "configs/geko.yaml")
    said = sweep_here("run", config, "--tensile", classic, "--device", "cpu", status=2).stderr
    assert "run only on AMD GPUs" in said
    assert "holds both generators" in refusal(make_checkout(make_checkout(tmp_path / "both"), True))
    (classic / "Tensile/Common.py").write_text("import rocisa\n")
    assert "No module named 'rocisa'); install its requirements.txt" in refusal(classic)
    monkeypatch.setenv(PYTHON_VARIABLE, str(tmp_path / "python"))
    assert "does not run (No such file or directory)" in refusal(classic)


CRASHED = Failure("compile_failed", "it crashed")
BUILD = Build("gfx942", {"good": 0}, {"invalid": REJECTED, "crashed": CRASHED}, b"an archive")


def known(store):
    return [name for name in ("good", "invalid", "crashed") if store.has("gfx942", name)]


def test_the_cache_vouches_for_rejections_of_the_same_configs_and_never_for_crashes(tmp_path):
    first, second, third, cache = (Files(str(tmp_path / name)) for name in "abcd")
    BuildStore(first, cache, "scope").add(BUILD)
    assert known(BuildStore(first)) == ["good", "invalid", "crashed"]
    assert known(BuildStore(second, cache, "scope")) == ["good", "invalid"]
    assert known(BuildStore(third, cache, "another")) == ["good"]
    assert not BuildStore(first).has("gfx950", "good")
    # What came from the cache is now the run's own.
    (copy,) = BuildStore(second).builds_of("gfx942", ["good", "invalid"])
    assert (copy.archive, dict(copy.failures)) == (BUILD.archive, {"invalid": REJECTED})
    assert BuildStore(second).builds_of("gfx942", ["good"], without=[copy.id]) == []


@pytest.mark.parametrize("suffix", ["zip", "json"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-3], lambda data: data.replace(b"a", b"\xff")]
)
def test_a_damaged_build_counts_as_absent(tmp_path, suffix, damage):
    run, cache = Files(str(tmp_path / "run")), Files(str(tmp_path / "cache"))
    BuildStore(run, cache).add(BUILD)
    (path,) = (tmp_path / "run/builds").glob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert known(BuildStore(run)) == []
