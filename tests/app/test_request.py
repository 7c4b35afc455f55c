"""What `sweep.run` makes of files and options, up to the point where Ray would start."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from sweep.app.actors.scaler import FixedScaler

import sweep
from sweep.app import placement
from sweep.app.actors import session
from sweep.core.errors import SweepError
from sweep.messages import Ready
from sweep.runtimes.base import Device
from sweep.schedule.scheduler import Scheduler
from sweep.store.manifest import describe_sweep, fingerprint
from tests.support.command import ROOT

GEKO = (ROOT / "configs/geko.yaml").read_text()
TENSILE = (ROOT / "configs/tensile.yaml").read_text()
MI300X = Device("hip", "MI300X", "gfx942", 304, 0)
MI308X = Device("hip", "MI308X", "gfx942", 80, 0)
MI355X = Device("hip", "MI355X", "gfx950", 256, 0)


class Started(Exception):
    pass


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs texts as files on a machine with one GPU of `runtime`. Returns what Ray would get."""
    monkeypatch.chdir(tmp_path)

    def stop(workload, setup, place, folder, *_, **__):
        folder.manifest.add_worker("w", Ready(MI300X, {}, {}), None)
        raise Started(
            SimpleNamespace(
                workload=workload, settings=setup.settings, device_filter=place.device_filter
            )
        )

    def start(*texts, runtime="hip", **options):
        monkeypatch.setattr(placement, "find_devices", lambda _: (runtime, 1))
        names = [f"in{number}" for number in range(len(texts))]
        for name, text in zip(names, texts, strict=True):
            Path(name).write_text(text)
        with pytest.raises(Started) as caught:
            sweep.run(names, quiet=True, **options)
        return caught.value.args[0]

    monkeypatch.setattr(session, "run_sweep", stop)
    return start


def scaler(started):
    notices = []
    pool, scheduler = SimpleNamespace(actors=[]), Scheduler(started.workload, started.settings)
    progress = SimpleNamespace(notice=notices.append)
    return FixedScaler(pool, scheduler, progress, started.device_filter, 0, 0), notices


def admits(pool_scaler, device):
    return pool_scaler.admit(SimpleNamespace(parked=False), device)


def recipe_hardware(started):
    spaces = {space for entry in started.workload.entries.values() for space in entry.spaces}
    return {(space.compute_units, space.chiplets) for space in spaces}


def test_options_outrank_what_files_say(start):
    checked = TENSILE.replace("NumWarmups: 2", "NumElementsToValidate: -1")
    filed = start(GEKO, checked).settings
    given = start(GEKO, checked, search="auto", validate="contenders").settings
    silent = start(TENSILE).settings
    assert (filed.search, filed.validate) == ("genetic", "all")
    assert given == silent
    assert (silent.search, silent.validate) == ("auto", "contenders")


def test_arch_selects_gpus_by_their_compute_units_too(start):
    started = start(GEKO)
    pool_scaler, notices = scaler(started)
    assert [admits(pool_scaler, device) for device in (MI300X, MI355X, MI308X)] == [
        True,
        False,
        False,
    ]
    assert (recipe_hardware(started), notices) == ({(304, 8)}, [])
    [gpu] = started.device_filter.asked
    assert {name.split("-")[2] for name in gpu.types} == {"MI300X", "MI325X"}


def test_the_run_stops_where_no_gpu_matches(start, monkeypatch):
    with pytest.raises(
        SweepError, match=r"in0:3: ARCH asks for gfx942 with 304 CUs.*--device cuda"
    ):
        start(GEKO, runtime="cuda")
    pool_scaler, _ = scaler(start(GEKO))
    admits(pool_scaler, MI308X)
    monkeypatch.setattr(pool_scaler, "_idle_s", lambda: 1)
    with pytest.raises(SweepError, match=r"MI308X is gfx942 with 80 CUs, and in0:3 asks.*--device"):
        pool_scaler.review()


@pytest.mark.parametrize("option", [{"device": "hip"}, {"arch": ["gfx942", "gfx950"]}])
def test_an_option_overrules_arch_with_one_notice(start, option):
    started = start(GEKO, **option)
    pool_scaler, notices = scaler(started)
    assert all(admits(pool_scaler, device) for device in (MI300X, MI355X, MI355X))
    assert recipe_hardware(started) == {(None, None)}
    assert notices == [
        "in0:3 asks for gfx942 with 304 CUs, but as the options say, "
        "this tunes for MI355X gfx950 256CU"
    ]


def test_files_for_different_gpus_are_refused(start):
    with pytest.raises(
        SweepError, match=r"in1:3: this asks for gfx950 with 256 CUs, and in0:3 for"
    ):
        start(GEKO, GEKO.replace("gfx942", "gfx950"))


@pytest.mark.parametrize(
    ("text", "old", "new"), [(TENSILE, "[8, 16]", "[8, 32]"), (GEKO, "FILTER: 2", "FILTER: 1")]
)
def test_other_kernels_make_another_sweep(start, text, old, new):
    first = start(text, output="out")
    start(f"# the same\n{text}", output="out")
    assert len(json.loads(Path("out/manifest.json").read_text())["spaces"]) == 1
    with pytest.raises(SweepError, match="different sweep: the problems' forks or GEKO options"):
        start(text.replace(old, new), output="out")
    one, other = (
        fingerprint(describe_sweep([], each.workload, each.settings, "gpu"))
        for each in (first, start(text.replace(old, new)))
    )
    assert one != other
