"""This module finds what a server would ignore, refuse or get wrong in a JSON file of configs."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.exporters.overrides import FileFault
from sweep.readers.server_configs import is_server_configs
from sweep.readers.text.source import refuse_utf_16
from sweep.servers.files import (
    AITER,
    AITER_BOUNDS,
    DECODE_TOKENS,
    SGLANG,
    TITLES,
    VLLM,
    FileName,
    parse_file_name,
    reach,
)

_TILE_KEYS = "BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"
_AMD_KEYS = "waves_per_eu", "matrix_instr_nonkdim", "kpack"
_COMMON_KEYS = *_TILE_KEYS, "GROUP_SIZE_M", "num_warps", "num_stages", "num_ctas", *_AMD_KEYS
_AITER_KEYS = "NUM_KSPLIT", "cache_modifier", "GROUP_K", "GROUP_N", "SPLITK_BLOCK_SIZE"
_VERSIONED = "SGLang looks only in configs/triton_<version>/, such as triton_3_6_0"
_PREFILL_TOKENS = 4096


class ServerCheck(NamedTuple):
    """A ServerCheck holds what was found in one file."""

    server: str
    entries: int
    faults: list[FileFault]
    notes: list[str]


def is_server_file(path: Path) -> bool:
    """Says whether a file is a server's by its name or, should that be wrong, by its start."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(parse_file_name(path.name) or is_server_configs(file.read(4096)))


class _Checker:
    def __init__(self, text: str, name: FileName, server: str) -> None:
        self._text, self._name, self._server = text, name, server
        self._title = TITLES[server]

    def _line(self, *keys: str) -> list[int]:
        at = 0
        for key in keys:
            found = re.compile(rf"{re.escape(json.dumps(key))}\s*:").search(self._text, at)
            at = found.start() if found else at
        return [self._text.count("\n", 0, at) + 1]

    def faults(self, entries: dict[str, Any]) -> Iterator[FileFault]:
        if self._server != AITER:
            yield from self._counts(entries)
        elif self._name.precision:  # other families have bounds of their own
            yield from self._aiter_keys(entries)
        for key, config in entries.items():
            if key == "triton_version" or not self._name.precision:
                continue
            if not isinstance(config, dict):
                yield FileFault("malformed", self._line(key), "it is no config; write an object")
            else:
                for own, kind, message in self._config(config):
                    yield FileFault(kind, self._line(key, own), message)

    def _counts(self, entries: dict[str, Any]) -> Iterator[FileFault]:
        counts = sorted(int(key) for key in entries if key.isdecimal())
        for key in entries:
            is_dropped = key == "triton_version" and self._server == VLLM and self._name.experts
            if not (key.isdecimal() or is_dropped):
                why = f"{self._title} raises on a key that is no token count; remove {key[:40]!r}"
                yield FileFault("malformed", self._line(key), why)
        if not counts:
            return
        far = [(1, counts[0])] if counts[0] > DECODE_TOKENS else []
        far += [(_PREFILL_TOKENS, counts[-1])] if reach(counts[-1]) < _PREFILL_TOKENS else []
        far += [
            ((low + high) // 2, low)
            for low, high in pairwise(counts)
            if (low + high) // 2 > reach(low)
        ]
        for tokens, key_count in far:
            why = (
                f"{self._title} takes the nearest entry at any distance, so a batch of {tokens} "
                f"gets the one for {key_count}; add entries, with the default where it is best"
            )
            yield FileFault("gap", self._line(str(key_count)), why)

    def _aiter_keys(self, entries: dict[str, Any]) -> Iterator[FileFault]:
        known = [f"M_{side}_{bound}" for side in ("LEQ", "GEQ") for bound in AITER_BOUNDS]
        for key in entries:
            if key not in (*known, "any"):
                bounds = ", ".join(map(str, AITER_BOUNDS))
                why = f"aiter ignores {key[:40]!r}; use any, or M_LEQ_ or M_GEQ_ with {bounds}"
                yield FileFault("dropped", self._line(key), why)
        top = max((b for b in AITER_BOUNDS if f"M_LEQ_{b}" in entries), default=0)
        bottom = min((b for b in AITER_BOUNDS if f"M_GEQ_{b}" in entries), default=None)
        if "any" not in entries and (bottom is None or bottom > top + 1):
            why = f"it replaces aiter's default file, which then raises for M={top + 1}; add `any`"
            yield FileFault("gap", [1], why)

    def _known_keys(self) -> tuple[str, ...]:
        if self._server == AITER:
            return *_COMMON_KEYS, *_AITER_KEYS
        if self._name.experts:
            return *_COMMON_KEYS, "USE_TMA", *(["SPLIT_K"] * (self._server == VLLM))
        return *_COMMON_KEYS, *(["SPLIT_K", "SWAP_AB"] * (self._server == SGLANG))

    def _config(self, config: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
        """Yields the key, the kind and the message of each fault."""
        known, is_nvidia = self._known_keys(), self._name.device.startswith("NVIDIA")
        needed = *_TILE_KEYS, "GROUP_SIZE_M", *(_AITER_KEYS[:2] if self._server == AITER else ())
        for key in needed:
            if key not in config:
                yield "", "malformed", f"the launch raises without {key}; add it"
        for key, value in config.items():
            if key not in known:
                yield key, "malformed", f"Triton raises on {key[:40]!r}; {suggest(key, known)}"
            elif key in _AMD_KEYS and is_nvidia:
                yield key, "malformed", f"Triton raises on AMD's {key} on this GPU; remove it"
            elif key in (*_TILE_KEYS, "num_warps") and not _is_power_of_two(value):
                yield key, "malformed", f"{key} does not compile; use a power of two"
        if (block := self._name.block_depth) and _is_power_of_two(config.get("BLOCK_SIZE_K")):
            yield from self._depth(config["BLOCK_SIZE_K"], block)

    def _depth(self, depth: int, block: int) -> Iterator[tuple[str, str, str]]:
        key, is_dense = "BLOCK_SIZE_K", not self._name.experts
        if self._server == AITER and depth != block:
            yield key, "malformed", f"aiter raises unless {key} is the scales' {block}; use that"
        # vLLM lowers it for MoE.
        elif depth > block and (self._name.k > block if is_dense else self._server == SGLANG):
            why = (
                f"{key} is {depth}, and the kernel reads one scale for each step, so its results "
                f"are silently wrong; use at most the scales' {block}"
            )
            yield key, "wrong", why
        elif self._server == SGLANG and is_dense and depth < block and "AMD" in self._name.device:
            yield key, "dropped", f"on AMD's GPUs SGLang raises {key} to {block}; tune with that"


def _is_power_of_two(value: Any) -> bool:
    return type(value) is int and value > 0 and value.bit_count() == 1


def _misplaced(path: Path, name: FileName, server: str) -> Iterator[str]:
    folders = {part.lower() for part in path.resolve().parts}
    if server == SGLANG and name.experts and path.resolve().parent.name == "configs":
        yield f"{_VERSIONED}; move it there"
    for other in {VLLM: [SGLANG], SGLANG: [VLLM]}.get(server, []):
        if other in folders and server not in folders and "configs" in folders:
            spaced = "with" if other == SGLANG else "without"
            yield f"{TITLES[other]} spells block_shape {spaced} a space; rename it"


def check_server_file(path: Path) -> ServerCheck:
    text = path.read_bytes().decode(errors="replace")
    refuse_utf_16(text, str(path))
    faults, notes = [], ["Not checked: whether the server gives the GPU this name"]
    if text.startswith("\ufeff"):
        why = "the servers raise on a byte order mark; save it as UTF-8 without one"
        faults.append(FileFault("malformed", [1], why))
    try:
        entries = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        place = f"{path}:{getattr(error, 'lineno', 1)}"
        raise InputError(place, f"is not JSON, so a server raises ({error}); mend it") from error
    if not (name := parse_file_name(path.name)):
        why = "no server looks for this name; take it from the server's log, or export it again"
        faults.append(FileFault("name", [1], why))
        name = FileName((AITER if re.search('"(M_LEQ|any)', text) else VLLM,), None, 0)
    is_versioned = path.resolve().parent.name.startswith("triton_")
    server = SGLANG if SGLANG in name.servers and is_versioned else name.servers[0]
    if not (isinstance(entries, dict) and entries):
        faults.append(FileFault("empty", [1], "it has no entries; export it again"))
        return ServerCheck(server, 0, faults, notes)
    if server == SGLANG and name.experts and not is_versioned:
        notes.append(f"Not checked: where it is deployed. {_VERSIONED}")
    has_other_keys = re.match("gfx12|Intel", name.device) or (name.is_down and server == VLLM)
    if has_other_keys or not name.precision:
        notes.append("Not checked: the configs' keys, since gemm-sweep does not know this kernel")
        name = name._replace(precision=None)
    faults += (FileFault("name", [1], why) for why in _misplaced(path, name, server))
    faults += _Checker(text, name, server).faults(entries)
    return ServerCheck(server, len(entries.keys() - {"triton_version"}), faults, notes)
