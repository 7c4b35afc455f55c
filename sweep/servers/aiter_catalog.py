"""This module reads the kernels and tables of an installed aiter, with no GPU and no PyTorch."""

import csv
import hashlib
import os
import runpy
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

from sweep.core.errors import SweepError, describe
from sweep.core.packing import round_up
from sweep.core.problem import Problem
from sweep.servers.aiter_tables import (
    A4W4,
    A8W8_SHUFFLED,
    ASSEMBLY,
    CK_TILE,
    TABLES,
    KernelList,
    Table,
)

KNOWN_VERSION = "August 2026"
_TILE_FIELDS = (
    ("MPerBLOCK", "NPerBLOCK", "KPerBLOCK"),
    ("M_Tile", "N_Tile", "K_Tile"),
    ("MTile", "NTile", "KTile"),
)
# These are the ranges of aiter's own tuners.
_A4W4_SPLITS, _ASSEMBLY_SPLITS = range(4), range(1, 9)
_ASSEMBLY_DEPTH = 128


class Kernel(NamedTuple):
    """A Kernel is one item of aiter's lists. Its tile is in aiter's M, N and K."""

    backend: str
    ids: tuple[int, ...]  # a list may have the same kernel twice
    name: str
    tile: tuple[int, int, int]
    splits: bool
    needs_gfx950: bool = False


class Catalog:
    """A Catalog is the installed aiter's files. Creating it raises SweepError if there is none."""

    def __init__(self) -> None:
        spec = find_spec("aiter")
        if not (spec and spec.submodule_search_locations):
            raise SweepError(
                "aiter is not installed; install it, or put the folder that holds its `aiter` "
                "package on PYTHONPATH"
            )
        self.package = Path(next(iter(spec.submodule_search_locations)))
        root = self.package.parent
        owners = metadata.distributions(name="amd-aiter", path=[str(root)])
        self.version = next((each.version for each in owners), "from source")
        # A wheel keeps csrc and hsa in aiter_meta, and a checkout at its top.
        folders = Path(os.environ.get("AITER_META_DIR") or root / "aiter_meta"), root
        self._sources = next((each for each in folders if (each / "csrc").is_dir()), root)

    def _path(self, table: Table, backend: str, arch: str) -> Path:
        folder = Path("hsa", arch) if backend == ASSEMBLY else Path("csrc")
        return self._sources / folder / table.lists[backend].path

    def kernels(self, table: Table, arch: str) -> dict[str, Kernel]:
        """Returns a table's kernels by name. Raises SweepError if a list is not understood."""
        found: dict[str, Kernel] = {}
        for backend, listed in table.lists.items():
            path = self._path(table, backend, arch)
            try:
                for each in _read_list(path, backend, listed, arch):
                    earlier = found[each.name].ids if each.name in found else ()
                    found[each.name] = each._replace(ids=earlier + each.ids)
            except Exception as error:
                raise SweepError(
                    f"gemm-sweep does not understand aiter {self.version}: {path}: "
                    f"{describe(error)}; it was tested with the aiter of {KNOWN_VERSION}"
                ) from error
        return found

    def table_files(self, table: Table) -> list[Path]:
        """Returns the files that aiter would merge in this environment."""
        if given := os.environ.get(table.variable):
            paths = list(map(Path, given.split(os.pathsep)))
        else:
            configs = self.package / "configs"
            of_models = sorted(configs.glob(f"model_configs/*{table.name}_tuned_gemm*.csv"))
            paths = [configs / table.file_name, *(p for p in of_models if "untuned" not in p.name)]
        return [path for path in paths if path.is_file()]

    def kernels_identity(self, arch: str) -> str:
        lists = (self._path(table, backend, arch) for table in TABLES for backend in table.lists)
        return f"{self.version} {_digest(filter(Path.is_file, lists))}"

    def identity(self, arch: str) -> str:
        """Identifies the kernels, and the tables that make the baseline."""
        tables = (path for table in TABLES for path in self.table_files(table))
        return f"{self.kernels_identity(arch)} with tables {_digest(tables)}"


def _digest(paths: Iterator[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


@cache
def _read_list(path: Path, backend: str, listed: KernelList, arch: str) -> list[Kernel]:
    if backend == ASSEMBLY:
        return list(_assembly_kernels(path)) if path.is_file() else []
    # CK-Tile's lists extend the import path, and ask a module of aiter's for the GPU.
    chip_info = SimpleNamespace(get_gfx=lambda: arch)
    with patch.dict(sys.modules, chip_info=chip_info), patch.object(sys, "path", sys.path[:]):
        instances: Mapping[int, Any] = runpy.run_path(str(path))[listed.variable]
    kernels = []
    for id, each in instances.items():
        m, n, k = next(
            [getattr(each, f) for f in own] for own in _TILE_FIELDS if own[0] in vars(each)
        )
        is_wide = backend == CK_TILE and _needs_gfx950(each)
        kernels.append(Kernel(backend, (id,), each.name, (m, n, k), listed.splits, is_wide))
    return kernels


def _needs_gfx950(instance: Any) -> bool:
    if "K_Warp_Tile" not in vars(instance):
        return False
    warps = instance.M_Warp * instance.N_Warp * instance.K_Warp
    return bool(warps == 8 or instance.K_Warp_Tile > 64)


def _assembly_kernels(path: Path) -> Iterator[Kernel]:
    for id, cells in enumerate(csv.DictReader(path.read_text().splitlines())):
        row = {name.lower(): text for name, text in cells.items()}
        if int(row["bpreshuffle"]):
            tile = int(row["tile_m"]), int(row["tile_n"]), _ASSEMBLY_DEPTH
            yield Kernel(ASSEMBLY, (id,), row["knl_name"], tile, bool(int(row["splitk"])))


def splits_of(table: Table, kernel: Kernel, problem: Problem, arch: str, units: int) -> list[int]:
    """Returns the values of splitK to race, which are none if the kernel does not fit.

    The column counts the parts for 8-bit assembly, and is their base-2 logarithm otherwise.
    """
    tile_m, tile_n, tile_k = kernel.tile
    if kernel.needs_gfx950 and not arch.startswith("gfx95"):
        return []
    if table is A8W8_SHUFFLED and (kernel.backend == ASSEMBLY) != (problem.a_type == "i8"):
        return []
    if table is A4W4:
        return [each for each in _A4W4_SPLITS if kernel.splits or not each]
    if kernel.backend == ASSEMBLY:
        if problem.m % tile_n:  # its grid would leave the last columns out
            return []
        counts = _ASSEMBLY_SPLITS if kernel.splits else [1]
        return [each for each in counts if _parts(problem.k, each) == each]
    tiles = -(-problem.n // tile_m) * -(-problem.m // tile_n)
    splits = [0]
    while kernel.splits and (parts := 2 ** len(splits)) * tiles <= units:
        if parts * tile_k >= 2 * problem.k:
            break
        splits.append(len(splits))
    return splits


def _parts(depth: int, asked: int) -> int:
    """Returns the parts that an assembly kernel makes of K. It refuses to make fewer than asked."""
    return -(-depth // round_up(-(-depth // asked), _ASSEMBLY_DEPTH))


def solution_name(kernel_name: str, split: int | str) -> str:
    return f"{kernel_name},splitK={split}"


def kernel_and_split(name: str) -> tuple[str, int]:
    kernel_name, _, split = name.rpartition(",splitK=")
    return kernel_name, int(split)
