"""This module says how an application is given a deployed file, with nothing installed."""

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.exporters.aiter.check import TableReader
from sweep.exporters.formats import LOGIC, load_file
from sweep.servers.files import MOE_VARIABLES, SGLANG, TITLES, parse_file_name

_FILE_VARIABLES = {
    "hipblaslt": "HIPBLASLT_TUNING_OVERRIDE_FILE",
    "rocblas": "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH",
    "aiter": "AITER_CONFIG_GEMM_BF16",
}
_MOST_GPUS = 64


class Trying(NamedTuple):
    """Trying holds the variables that make an application load a file, and log its use of it."""

    variables: dict[str, str]
    logging: dict[str, str]


def prepare_trying(path: Path, form: str, scratch: Path) -> Trying:
    """Puts a copy of the file in `scratch`, since an application may rewrite what it loads."""
    name = parse_file_name(path.name)
    if form in MOE_VARIABLES and name and name.experts:
        folder = scratch
        if form == SGLANG:  # it falls back to the files of another Triton
            version = path.parent.name if path.parent.name.startswith("triton_") else "triton_0_0_0"
            (folder := scratch / "configs" / version).mkdir(parents=True)
        for each in path, path.with_name(f"{path.stem}_down.json"):
            if each.exists():
                shutil.copy(each, folder)
        return Trying({MOE_VARIABLES[form]: str(scratch)}, {})
    if form == LOGIC:
        raise InputError(str(path), "can be tried only by building the library with it")
    if form in TITLES:
        raise InputError(
            str(path),
            f"can be tried only by copying it into {TITLES[form]}'s own configs folder, which this "
            "command never changes; run your benchmark before and after you copy it there",
        )
    reader = load_file(str(path)).reader
    logging = dict(re.findall(r"(\w+)=(\w+)", reader.log_recipe))
    if isinstance(reader, TableReader):
        # aiter compiles the table in. With a folder of its own, its installation stays as it is.
        table = str(shutil.copy(path, scratch))
        return Trying(
            {reader.table.variable: table, "AITER_JIT_DIR": str(scratch / "jit")}, logging
        )
    if form in _FILE_VARIABLES:
        return Trying({_FILE_VARIABLES[form]: str(shutil.copy(path, scratch))}, logging)
    for ordinal in range(_MOST_GPUS):  # each GPU reads its own
        shutil.copy(path, scratch / f"tuned{ordinal}.csv")
    variables = {"PYTORCH_TUNABLEOP_FILENAME": str(scratch / "tuned%d.csv")}
    return Trying(
        variables | {"PYTORCH_TUNABLEOP_ENABLED": "1", "PYTORCH_TUNABLEOP_TUNING": "0"}, logging
    )
