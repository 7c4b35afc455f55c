"""This module reads a model's config.json as the GEMMs of one forward step, at each token count."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from sweep.core.problem import Problem
from sweep.core.tokens import CAPTURED_TOKENS, PREFILL_TOKENS, VLLM_TOKENS
from sweep.core.workload import Timing, Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.model.architectures import HEAD, Model, ModelLayer
from sweep.readers.model.config import ModelConfig
from sweep.readers.model.quantisation import MXFP4_WEIGHTS, Quantisation
from sweep.servers.layers import BLOCK_FP8, HALF, Precision, layer

_OTHER_PARTS = "vision_config", "audio_config"

# A comment before it is let through, so that the JSON parser names its line.
is_model_config = re.compile(
    r"""\A(?://.*\n|```.*\n)?\s*\{[\s\S]*?"(?:architectures|model_type)"\s*:"""
).match


def config_in(name: str) -> str:
    """Returns the config of a model's folder. Any other name is returned as it is."""
    is_model = Path(name, "config.json").is_file() and not Path(name, "manifest.json").exists()
    return str(Path(name, "config.json")) if is_model else name


def _half_type(configs: list[ModelConfig], note: Callable[[str], None]) -> str:
    named = next(filter(None, (each.text("dtype", "torch_dtype") for each in configs)), "")
    if named not in ("bfloat16", "float16"):
        note("it names no 16-bit type, so bf16 is assumed")
    return "f16" if named == "float16" else "bf16"


def _problem(each: ModelLayer, tokens: int, precision: Precision, half: str) -> Problem:
    more: dict[str, Any] = {"c_type": half, "d_type": half}
    more |= {HALF: {"dtype": half}, MXFP4_WEIGHTS: {"b_type": half}}.get(precision, {})
    if each.experts:
        more |= {"experts": each.experts, "top_k": each.top_k}
    if each.has_bias and precision != BLOCK_FP8:  # there, vLLM adds it afterwards
        more["bias_type"] = half
    return layer(each.m, tokens, each.k, precision, **more).checked()


def _count_layers(
    model: Model, quantisation: Quantisation, file: str, workload: Workload
) -> Counter[tuple[ModelLayer, Precision]]:
    found = Counter(
        (each._replace(module=""), quantisation.precision(each)) for each in model.layers()
    )
    for each, precision in found:
        if not precision:
            why = f"gemm-sweep does not know its quantisation, {quantisation.method[:40]}"
            workload.skipped.add(file, f"{each.name} ({each.m} x {each.k}), since {why}")
        elif precision == BLOCK_FP8 and each.split % 128:
            why = f"its size on one GPU, {each.split}, is no multiple of 128"
            workload.notes.add(file, f"vLLM would refuse {each.name}: {why}; change --tp or --ep")
    return Counter({(each, precision): n for (each, precision), n in found.items() if precision})


def read_model(text: str, file: str, defaults: InputDefaults, workload: Workload) -> None:
    @cache
    def note(message: str) -> None:
        workload.notes.add(file, message)

    outer = ModelConfig.parse(text, file)
    nested = next(filter(outer.__contains__, ("text_config", "llm_config")), None)
    config = outer.child(nested) if nested else outer
    model = Model(config, defaults.options.tp or 1, defaults.options.ep or 1, note)
    quantised = (config if "quantization_config" in config else outer).child("quantization_config")
    if not quantised.values and Path(file).with_name("hf_quant_config.json").exists():
        quantised = ModelConfig({"quant_method": "modelopt"}, file)
    calls = _count_layers(model, Quantisation(quantised), file, workload)

    unknown = [model.family.unknown, *(f"those of {key}" for key in _OTHER_PARTS if key in outer)]
    if config.size("num_nextn_predict_layers", default=0, least=0):
        note("its layers for speculative decoding are not counted")
    for what in filter(None, unknown):
        workload.skipped.add(file, f"layers that are not derived: {what}")
    counts = defaults.options.tokens or VLLM_TOKENS
    if counts == VLLM_TOKENS:
        note(
            f"the tokens are vLLM's {len(CAPTURED_TOKENS)} captured sizes and a prefill chunk of "
            f"{PREFILL_TOKENS}; --tokens gives others"
        )
    half = _half_type([config, outer], note)
    chunk = PREFILL_TOKENS if set(counts).issuperset(VLLM_TOKENS) else None
    for tokens in counts:
        for (each, precision), count in calls.items():
            # The head sees one token of each sequence, and never a whole chunk.
            if tokens != chunk or each.name != HEAD:
                workload.add(problem := _problem(each, tokens, precision, half), Timing(), count)
                workload.layer_names.setdefault(problem, {})[each.name] = None
    workload.options_used |= {"tp", "ep", "tokens"}
