"""As much of AMD's management library as Ray needs in order to recognise the stand-in GPUs."""

import os
from enum import Enum

AmdSmiInitFlags = Enum("AmdSmiInitFlags", "INIT_AMD_GPUS")
AmdSmiMemoryType = Enum("AmdSmiMemoryType", "VRAM")


class AmdSmiLibraryException(Exception):
    pass


def amdsmi_init(flags):
    pass


def amdsmi_shut_down():
    pass


def amdsmi_get_processor_handles():
    return list(range(int(os.environ["STANDIN_DEVICES"])))  # whatever is visible, as the real one


def amdsmi_get_gpu_id(handle):
    return {"gfx942": 0x74A1, "gfx950": 0x75A3}[os.environ["STANDIN_ARCH"]]
