"""This module reads a GPU's clock and power from the vendor's monitoring library, if installed.

The readings are shown in the report and break ties. No measurement needs them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple


class Reading(NamedTuple):
    """A Reading is the clock and the power at one moment. Either may be unknown."""

    clock_mhz: float | None = None
    power_w: float | None = None


Sensor = Callable[[], Reading]


def _amdsmi(bus_id: str) -> Sensor:
    import amdsmi

    amdsmi.amdsmi_init(amdsmi.AmdSmiInitFlags.INIT_AMD_GPUS)
    handle = amdsmi.amdsmi_get_processor_handle_from_bdf(bus_id)

    def read() -> Reading:
        clock = amdsmi.amdsmi_get_clock_info(handle, amdsmi.AmdSmiClkType.GFX)["clk"]
        power = amdsmi.amdsmi_get_power_info(handle)
        # MI300 and later give the current power, and MI200 the average. The other is "N/A".
        watts = power["current_socket_power"], power["average_socket_power"]
        return Reading(
            clock if isinstance(clock, int) else None,
            next((each for each in watts if isinstance(each, int)), None),
        )

    return read


def _nvml(bus_id: str) -> Sensor:
    import pynvml

    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)

    def read() -> Reading:
        # nvmlDeviceGetPowerUsage averages over a second, and so over several blocks.
        (power,) = pynvml.nvmlDeviceGetFieldValues(handle, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        return Reading(
            pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM),
            None if power.nvmlReturn else power.value.uiVal / 1e3,
        )

    return read


_LIBRARIES = {"hip": _amdsmi, "cuda": _nvml}


def open_sensor(runtime: str, bus_id: str) -> Sensor:
    """Returns a function that reads the device. Whatever the library raises, it reads as empty."""
    try:
        read = _LIBRARIES[runtime](bus_id)
    except Exception:
        return Reading

    def read_or_nothing() -> Reading:
        with suppress(Exception):
            return read()
        return Reading()

    return read_or_nothing
