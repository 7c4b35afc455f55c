"""Readings through stand-ins for the vendors' monitoring libraries."""

import sys
from types import SimpleNamespace

import pytest

from sweep.runtimes.sensors import Reading, open_sensor

BUS_ID = "0000:a1:00.0"


def amdsmi(clock, current, average):
    power = {"current_socket_power": current, "average_socket_power": average}
    return SimpleNamespace(
        AmdSmiInitFlags=SimpleNamespace(INIT_AMD_GPUS=2),
        AmdSmiClkType=SimpleNamespace(GFX=0),
        amdsmi_init=lambda flags: None,
        amdsmi_get_processor_handle_from_bdf={BUS_ID: "gpu"}.__getitem__,
        amdsmi_get_clock_info=lambda handle, kind: {("gpu", 0): {"clk": clock}}[handle, kind],
        amdsmi_get_power_info={"gpu": power}.__getitem__,
    )


@pytest.mark.parametrize(
    ("given", "reading"),
    [
        ((1700, 748, "N/A"), Reading(1700, 748)),
        ((1500, "N/A", 490), Reading(1500, 490)),
        (("N/A", "N/A", "N/A"), Reading()),
    ],
    ids=["MI300", "MI200", "a virtual machine"],
)
def test_amdsmi_gives_what_it_has(monkeypatch, given, reading):
    monkeypatch.setitem(sys.modules, "amdsmi", amdsmi(*given))
    assert open_sensor("hip", BUS_ID)() == reading


def test_a_library_that_is_absent_or_fails_gives_empty_readings(monkeypatch):
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    assert open_sensor("hip", BUS_ID)() == Reading()
    monkeypatch.setitem(sys.modules, "amdsmi", library := amdsmi(1700, 748, 748))
    assert open_sensor("hip", "0000:ff:00.0")() == Reading()
    sensor = open_sensor("hip", BUS_ID)
    del library.amdsmi_get_power_info
    assert sensor() == Reading()
