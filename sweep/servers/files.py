"""This module holds the names and keys of the servers' JSON files, which map tokens to configs."""

import re
from typing import Any, NamedTuple

from sweep.core.dtypes import is_fp8
from sweep.core.problem import Problem
from sweep.jit.program import Config
from sweep.servers.layers import BLOCK_FP8, FP8, FP8_BY_ROW, HALF, MXFP4, Precision

VLLM, SGLANG, AITER = "vllm", "sglang", "aiter-triton"
TITLES = {VLLM: "vLLM", SGLANG: "SGLang", AITER: "aiter"}
MOE_VARIABLES = {VLLM: "VLLM_TUNED_CONFIG_FOLDER", SGLANG: "SGLANG_MOE_CONFIG_DIR"}
DECODE_TOKENS = 16  # the smallest usual tile, so fewer tokens run much alike
_WIDEST_GAP = 4  # times, between a count and the key that serves it
AITER_FAMILIES = {
    HALF: "GEMM-A16W16",
    FP8_BY_ROW: "GEMM-A8W8",
    BLOCK_FP8: "GEMM-A8W8_BLOCKSCALE",
    MXFP4: "GEMM-AFP4WFP4",
}
AITER_BOUNDS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
DOWN = "down_"  # opens the keys of a config that are for an MoE layer's second GEMM alone

_NAME = re.compile(
    r"(?:E=(?P<experts>[1-9]\d*),N=(?P<m>[1-9]\d*)|N=(?P<rows>[1-9]\d*),K=(?P<k>[1-9]\d*))"
    r",device_name=(?P<device>[^, ]*)(?:,dtype=(?P<dtype>\w+))?"
    r"(?:,block_shape=\[(?P<width>\d+),(?P<space> ?)(?P<depth>[1-9]\d*)\])?"
    r"(?P<by_channel>,per_channel_quant=True)?(?P<backend>,backend=\w+)?(?P<down>_down)?\.json"
)
_AITER_NAME = re.compile(
    r"(?:(?P<arch>gfx\w+)-)?(?P<family>[A-Z][\w=-]*?)-N=(?P<m>[1-9]\d*)-K=(?P<k>[1-9]\d*)\.json"
)


class FileName(NamedTuple):
    """A FileName holds what a file's name says."""

    servers: tuple[str, ...]  # those that look for such a name
    precision: Precision | None  # None for one that gemm-sweep does not run
    m: int
    k: int = 0  # an MoE file does not say
    experts: int = 0
    device: str = ""  # or, for aiter, the architecture
    block_depth: int = 0
    is_down: bool = False


def parse_file_name(name: str) -> FileName | None:
    if found := _AITER_NAME.fullmatch(name):
        known = {family: precision for precision, family in AITER_FAMILIES.items()}
        precision, sizes = known.get(found["family"]), (int(found["m"]), int(found["k"]))
        depth = 128 if precision == BLOCK_FP8 else 0
        return FileName((AITER,), precision, *sizes, device=found["arch"] or "", block_depth=depth)
    if not (found := _NAME.fullmatch(name)):
        return None
    is_dense, block = bool(found["k"]), (found["width"], found["depth"])
    if is_dense and (found["down"] or not found["dtype"]):
        return None
    servers = (VLLM,) if found["depth"] else (VLLM, SGLANG)
    precisions: dict[Any, Precision] = {(None, None, None): HALF, ("fp8_w8a8", None, None): FP8}
    precisions = {("fp8_w8a8", "128", "128"): BLOCK_FP8} | ({} if is_dense else precisions)
    is_sglang = found["space"] or found["by_channel"] or (is_dense and not found["depth"])
    is_other_kernel = found["by_channel"] or found["backend"]
    return FileName(
        (SGLANG,) if is_sglang else servers,
        None if is_other_kernel else precisions.get((found["dtype"], *block)),
        int(found["rows"] or found["m"]),
        int(found["k"] or 0),
        int(found["experts"] or 0),
        found["device"],
        int(found["depth"] or 0),
        bool(found["down"]),
    )


def file_name(server: str, problem: Problem, device: str, is_down: bool = False) -> str:
    """Returns the name under which vLLM or SGLang looks for a layer's configs."""
    sizes = (
        f"E={problem.experts},N={problem.m}" if problem.experts else f"N={problem.m},K={problem.k}"
    )
    if server == VLLM and problem.experts and "H200" in device.split("_"):
        device = "NVIDIA_H200"  # the whole family shares its files
    parts = [sizes, f"device_name={device}"]
    parts += ["dtype=fp8_w8a8"] * is_fp8(problem.a_type)
    parts += [f"block_shape=[128,{' ' * (server == SGLANG)}128]"] * bool(problem.blocks)
    return f"{','.join(parts)}{'_down' * is_down}.json"


def as_deployed(config: Config) -> dict[str, Any]:
    """Returns a config as a file must have it. SGLang's plain kernel refuses Hopper's two keys."""
    is_plain = (config.get("SWAP_AB"), config.get("SPLIT_K")) == (0, 1)
    return {k: v for k, v in config.items() if not (is_plain and k in ("SWAP_AB", "SPLIT_K"))}


def split_down(config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the configs of an MoE layer's first GEMM and of its second."""
    up = {key: value for key, value in config.items() if not key.startswith(DOWN)}
    down = {key.removeprefix(DOWN): value for key, value in config.items() if key not in up}
    return up, down or dict(up)


def reach(tokens: int) -> int:
    """Returns the most tokens that an entry for this count can be expected to serve well."""
    return _WIDEST_GAP * max(tokens, DECODE_TOKENS)


def aiter_bound(tokens: int) -> int | None:
    """Returns the b of the key M_LEQ_b that serves this many tokens, or None above them all."""
    return next((bound for bound in AITER_BOUNDS if tokens <= bound), None)
