"""This module reads the JSON files of vLLM, SGLang and aiter's Triton GEMMs, as layers to tune.

The name gives the layer, each key a token count, and each config a solution to try first.
"""

import re
from pathlib import Path
from typing import Any

from sweep.core.errors import InputError
from sweep.core.values import Value
from sweep.core.workload import Timing, Workload
from sweep.providers.names import config_name
from sweep.readers.defaults import InputDefaults
from sweep.readers.text.yaml_nodes import Node
from sweep.servers.files import AITER, AITER_BOUNDS, FileName, parse_file_name
from sweep.servers.layers import HALF, layer

is_server_configs = re.compile(
    r"""\A(?://.*\n|```.*\n)?\s*\{\s*"(?:\d+|triton_version|M_[LG]EQ_\d+|any)"\s*:[^{]*\{\s*"\w""",
).match
_NAMES = "N=7168,K=2048,device_name=..., E=256,N=256,device_name=... or gfx950-GEMM-A16W16-N=..."


def _layer_fields(name: FileName, file: str, defaults: InputDefaults) -> dict[str, Any]:
    found: dict[str, Any] = {"k": name.k}
    if name.experts:
        if not (defaults.options.hidden_size and defaults.options.top_k):
            message = "does not say how large the layer is; give --hidden-size and --top-k"
            raise InputError(file, message)
        if defaults.options.top_k > name.experts:
            raise InputError("--top-k", f"is more than the {name.experts} experts; lower it")
        found = {
            "k": defaults.options.hidden_size,
            "experts": name.experts,
            "top_k": defaults.options.top_k,
        }
    if defaults.dtype == "f16":
        found |= {"c_type": "f16", "d_type": "f16"}
        found |= {"dtype": "f16"} if name.precision == HALF else {}
    return found


def _tokens(key: str, place: str, is_aiter: bool) -> int:
    if not is_aiter:
        return Value(key, "the token count", place).integer()
    if key == "any":
        return 2 * AITER_BOUNDS[-1]
    return Value(re.sub("^M_[LG]EQ_", "", key), "the bound", place).integer()


def read_server_configs(root: Node, file: str, defaults: InputDefaults, workload: Workload) -> None:
    if not (name := parse_file_name(Path(file).name)):
        raise InputError(
            file, f"has a server's configs, but no layer in its name; name it {_NAMES}"
        )
    if not name.precision:
        workload.skipped.add(file, "gemm-sweep does not run a server's kernel for this type")
        return
    fields, server = _layer_fields(name, file, defaults), name.servers[0]
    for key, node in root.loose_fields().items():
        if key != "triton_version":
            tokens = _tokens(key, node.place, server == AITER)
            problem = layer(name.m, tokens, precision=name.precision, **fields)
            workload.add(problem.checked(), Timing())
            if not name.is_down:  # its configs are for the second GEMM alone
                workload.add_warm_start(problem, config_name(_config(node)), server)
    workload.notes.add(file, "a server's file records no calls, so each token count counts once")


def _config(node: Node) -> dict[str, str]:
    spellings = {"true": "1", "false": "0", "null": "None"}
    texts = {
        key: "null" if each.is_empty else each.value().text
        for key, each in node.loose_fields().items()
    }
    return {key: spellings.get(text, text) for key, text in texts.items()}
