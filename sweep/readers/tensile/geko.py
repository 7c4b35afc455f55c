"""This module reads GEKO configs: one kind of GEMM, its sizes, and a kernel recipe for one GPU."""

from collections.abc import Callable
from dataclasses import replace

from sweep.core.dtypes import is_complex, is_fp8, is_sub_byte
from sweep.core.errors import InputError, suggest
from sweep.core.fields import LARGEST_STRIDE, TRANSPOSES
from sweep.core.kernel_spaces import Recipe
from sweep.core.units import MIB
from sweep.core.workload import Hardware, ListedSpace, Timing, Workload
from sweep.readers.block_scales import MX_SCALES
from sweep.readers.fields import Fields
from sweep.readers.tensile.geko_grid import grid_sizes
from sweep.readers.tensile.size_groups import SizeGroup
from sweep.readers.tensile.sizes import Sizes
from sweep.readers.tensile.type_names import read_pair, read_type, stored_type, type_fields
from sweep.readers.text.yaml_nodes import Node

# Each value is the number of compute units and of chiplets.
_ARCHS = {
    "gfx950": (256, 8),
    "gfx950_128cu": (128, 4),
    "gfx942": (304, 8),
    "gfx942_228cu": (228, 6),
    "gfx942_80cu": (80, 4),
    "gfx942_38cu": (38, 8),
    "gfx942_20cu": (20, 4),
}
_TIMING = Timing(rotating_bytes=1024 * MIB)
_FROM_LIST, _FROM_GRID, _FROM_LOG = 0, 1, 2

_REQUIRED = ("TRANSA", "TRANSB", "DataType", "DestDataType", "ComputeDataType")
_KIND_KEYS = (*_REQUIRED, "EPILOGUES", "MX", "MX_BLOCK", "MX_SCALE_TYPE")
_WITHOUT_EFFECT = {
    "they arrange GEKO's own files": ("ONE_SIZE_PER_CONFIG", "CLUSTER", "LIBRARY_TYPE"),
    "they pick hand-scheduled assembly": ("CMS", "CMS_PRIORITY"),
    "a winner's whole output is checked": ("DUCTILE_VALIDATION_PROFILE",),
    "operands are random, drawn from --seed": ("DATA_INIT",),
    "XCC gives the number of chiplets": ("WGMUnit",),
}
_KEYS = (
    *_KIND_KEYS,
    *("ARCH", "CUs", "XCC", "SIZE_OPTION", "Sizes", "GRID_DENSITY", "GEMM_LOG_PATH"),
    *("GA", "backend", "search_space", "USE_HEURISTICS", "MAX_NUM_KERNELS_PER_CONFIG"),
    *("StreamK", "MI_FILTER", "MACROTILE_OPT", "MT_DU"),
    *(key for keys in _WITHOUT_EFFECT.values() for key in keys),
)


def read_geko(
    root: Node, workload: Workload, read_log: Callable[[str], Workload]
) -> list[SizeGroup]:
    config = _Config(root, workload)
    source = config.number("SIZE_OPTION", _FROM_LIST, 0, 2)
    for option, keys in enumerate([["Sizes"], ["GRID_DENSITY"], ["GEMM_LOG_PATH"]]):
        if option != source:
            config.without_effect(f"SIZE_OPTION is {source}", *keys)
    if source == _FROM_LOG:
        config.without_effect("the log says what each GEMM is", *_KIND_KEYS)
        config.add_log(read_log)
        return []
    sizes = config.grid() if source == _FROM_GRID else config.listed_sizes()
    hardware, kinds = config.hardware, [config.kind()]
    return [
        SizeGroup(hardware.place, kinds, lambda _: _TIMING, config.recipe, sizes, hardware=hardware)
    ]


class _Config:
    """A _Config reads the options of one GEKO file, and notes those that have no effect."""

    def __init__(self, root: Node, workload: Workload) -> None:
        self._file, self._workload = root.file, workload
        # GEKO's own examples write None, which YAML takes for text.
        self._nodes = {
            key: node
            for key, node in root.loose_fields(_KEYS).items()
            if not node.is_empty and node.raw.value != "None"
        }
        for key, node in self._nodes.items():
            if key not in _KEYS:
                workload.notes.add(
                    node.place, f"{key!r} is not an option, and is ignored; {suggest(key, _KEYS)}"
                )
        for why, keys in _WITHOUT_EFFECT.items():
            self.without_effect(why, *keys)
        self._require("ARCH")
        arch_node = self._nodes["ARCH"]
        arch = arch_node.value().choice(_ARCHS)
        compute_units, chiplets = _ARCHS[arch]
        self._compute_units = self.number("CUs", compute_units, 1, 1024)
        self.hardware = Hardware(arch.partition("_")[0], self._compute_units, arch_node.place)
        workload.file_settings.hardware.append(self.hardware)
        self.recipe = self._read_recipe(chiplets=self.number("XCC", chiplets, 1, 64))

    def number(self, key: str, default: int, least: int, most: int) -> int:
        return self._nodes[key].value().integer(least, most) if key in self._nodes else default

    def without_effect(self, why: str, *keys: str) -> None:
        if present := [key for key in keys if key in self._nodes]:
            place = self._nodes[present[0]].place
            self._workload.notes.add(place, f"no effect here: {', '.join(present)} ({why})")

    def _switch(self, key: str, default: bool) -> bool:
        return self._nodes[key].value().boolean() if key in self._nodes else default

    def _choice(self, key: str, *choices: str) -> str | None:
        return self._nodes[key].value().choice(choices) if key in self._nodes else None

    def _require(self, *keys: str) -> None:
        if missing := [key for key in keys if key not in self._nodes]:
            raise InputError(self._file, f"this GEKO config lacks {', '.join(missing)}; add it")

    def _read_recipe(self, chiplets: int) -> Recipe:
        backend = self._choice("backend", "ductile", "tensile")
        genetic = self._switch("GA", default=backend != "tensile")
        if backend and genetic != (backend == "ductile"):
            raise InputError(
                self._nodes["GA"].place, f"GA contradicts `backend: {backend}`; keep one"
            )
        deciding_node = self._nodes.get("GA") or self._nodes.get("backend") or self._nodes["ARCH"]
        self._workload.ask_for_search("genetic" if genetic else "exhaustive", deciding_node.place)

        breadth = self._choice("search_space", "generic", "heuristic", "subtile")
        if breadth == "subtile":
            self.without_effect("subtile kernels are hand-written assembly", "search_space")
        narrow = breadth == "heuristic" if breadth else backend == "tensile"
        cap = self.number("MAX_NUM_KERNELS_PER_CONFIG", 0, 1, LARGEST_STRIDE)
        if genetic:
            self.without_effect("the search is genetic", "MAX_NUM_KERNELS_PER_CONFIG")
        # GEKO's versions disagree on the default for gfx942, so there both ways are tried.
        undecided = "StreamK" not in self._nodes and self.hardware.arch == "gfx942"
        return Recipe(
            compute_units=self._compute_units,
            chiplets=chiplets,
            stream_k=None if undecided else self._switch("StreamK", default=True),
            tile_filter=self.number("MI_FILTER", Recipe.tile_filter, 0, 2),
            macro_tile=self._macro_tile(),
            narrow=self._switch("USE_HEURISTICS", default=narrow),
            most_kernels=cap if cap and not genetic else None,
        )

    def _macro_tile(self) -> tuple[int, int, int] | None:
        if not self._switch("MACROTILE_OPT", default=False):
            self.without_effect("MACROTILE_OPT is off", "MT_DU")
            return None
        if not (node := self._nodes.get("MT_DU")):
            self.without_effect("no MT_DU names a tile", "MACROTILE_OPT")
            return None
        tile = [item.value().integer() for item in node.items()]
        if len(tile) != 3:
            raise InputError(node.place, f"MT_DU is {tile}; write [MT0, MT1, DepthU]")
        return tile[0], tile[1], tile[2]

    def kind(self) -> Fields:
        self._require(*_REQUIRED)
        data, output, compute = (self._nodes[key].value() for key in _REQUIRED[2:])
        if data.text.upper() == "X1":
            multiplied, stored = ("bf16", "bf16"), ("f32", "f32")
        else:
            multiplied = stored = read_pair(data)
        kind = type_fields(multiplied, stored, read_type(output), read_type(compute))
        kind["trans_a"] = self._choice("TRANSA", *TRANSPOSES)
        kind["trans_b"] = self._choice("TRANSB", *TRANSPOSES)
        block, mx = self.number("MX_BLOCK", 0, 0, 32), Fields()
        if block or self._switch("MX", default=False):
            scales = self._choice("MX_SCALE_TYPE", "E8", "F8", "E5M3") or "E8"
            if (block or 32, scales) == (32, "E8"):
                mx = MX_SCALES
            else:
                kind["extras"] += (f"mx_block={block or 32}", f"mx_scale={scales}")
        if not self._switch("EPILOGUES", default=True):
            return kind | mx
        epilogue = _epilogue(stored_type(stored[0]), kind["d_type"], read_type(compute))
        return kind | epilogue | mx | {"beta": 1}

    def listed_sizes(self) -> list[Sizes] | None:
        found = []
        for item in self._nodes["Sizes"].any_items() if "Sizes" in self._nodes else []:
            if not item.is_list or len(item.items()) != 4:
                raise InputError(item.place, "a size has four numbers; write `- [M, N, batch, K]`")
            size = {
                name: number.called(f"{name} of Sizes").value().integer()
                for name, number in zip(("m", "n", "batch", "k"), item.items(), strict=True)
            }
            found.append(Sizes(item.place, 1, [size]))
        return found or None

    def grid(self) -> list[Sizes]:
        sizes = grid_sizes(self._compute_units, self.number("GRID_DENSITY", 4, 1, 5))
        if not sizes:
            compute_units = self._nodes["CUs"].value()
            raise compute_units.error("which has no factors for a grid; list Sizes instead")
        return [Sizes(self._nodes["SIZE_OPTION"].place, len(sizes), sizes)]

    def add_log(self, read_log: Callable[[str], Workload]) -> None:
        self._require("GEMM_LOG_PATH")
        path, workload = self._nodes["GEMM_LOG_PATH"].value(), self._workload
        try:
            log = read_log(path.text)
        except InputError as error:
            raise InputError(path.place, f"GEMM_LOG_PATH: {error}") from error
        workload.notes.extend(log.notes)
        workload.skipped.extend(log.skipped)
        workload.listed += log.listed
        for entry in log.entries.values():
            workload.add_entry(replace(entry, spaces=(self.recipe,)), listed=0)
        if problems := tuple(log.entries):
            workload.spaces.append(
                ListedSpace(self.hardware.place, self.recipe, problems[0], problems, self.hardware)
            )


def _epilogue(data: str, output: str, compute: str) -> Fields:
    """Returns the epilogue that GEKO times. Its kernels hold every activation, but apply none."""
    if is_complex(data) or data == output == "f64":
        return {}
    bias_type: str | None = next(
        each for each in (data, output, "f32") if not (is_fp8(each) or is_sub_byte(each))
    )
    if data == "i8":
        bias_type = "f32" if compute == "f32" else None
    scale = "scalar" if is_fp8(data) or is_fp8(output) else "none"
    return {"bias_type": bias_type, "alpha_vector": True, "scale_a": scale, "scale_b": scale}
