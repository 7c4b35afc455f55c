"""This module reads which of a model's layers are quantised, and how."""

import re
from fnmatch import fnmatchcase

from sweep.core.errors import InputError
from sweep.core.fields import MX
from sweep.readers.model.architectures import ModelLayer
from sweep.readers.model.config import ModelConfig
from sweep.servers.layers import BLOCK_FP8, FP8, FP8_BY_ROW, HALF, Precision

# Its activations stay in 16 bits.
MXFP4_WEIGHTS = Precision("f4", MX)
_BY_STRATEGIES = {("tensor", "tensor"): FP8, ("channel", "token"): FP8_BY_ROW}


def _is_square_block(sizes: list[object]) -> bool:
    return list(map(str, sizes)) == ["128", "128"]


def _compressed_tensors(config: ModelConfig) -> Precision | None:
    groups = config.child("config_groups")
    if len(groups.values) != 1:
        return None
    group = groups.child(next(iter(groups.values)))
    both = weights, tokens = group.child("weights"), group.child("input_activations")
    is_fp8 = all((each.text("type"), each.text("num_bits")) == ("float", "8") for each in both)
    if not is_fp8 or group.items("targets") != ["Linear"]:
        return None
    if _is_square_block(weights.items("block_structure")):
        return BLOCK_FP8
    return _BY_STRATEGIES.get((weights.text("strategy"), tokens.text("strategy")))


class Quantisation:
    """A Quantisation is a model's `quantization_config`, which may be empty."""

    def __init__(self, config: ModelConfig) -> None:
        self._file = config.file
        self.method = config.text("quant_method") or ("unnamed" if config.values else "")
        self._precision = None if self.method else HALF  # None is one that is not known
        if self.method == "fp8":
            blocks = config.items("weight_block_size")
            self._precision = BLOCK_FP8 if _is_square_block(blocks) else None if blocks else FP8
        elif self.method == "compressed-tensors":
            self._precision = _compressed_tensors(config)
        lists = "modules_to_not_convert", "ignored_layers", "ignore", "exclude"
        self._excluded = [str(each) for key in lists for each in config.items(key)]

    def precision(self, layer: ModelLayer) -> Precision | None:
        """Returns None for a layer that is quantised in a way that is not known."""
        if not layer.is_quantisable or any(self._names(each, layer) for each in self._excluded):
            return HALF
        if self.method == "mxfp4":
            return MXFP4_WEIGHTS if layer.experts else HALF
        return self._precision

    def _names(self, pattern: str, layer: ModelLayer) -> bool:
        """Says whether a pattern names the layer's module, or one that holds it."""
        module = f"{layer.module}.0.gate_proj" if layer.experts else layer.module
        if pattern.startswith("re:"):
            prefixes = "model.", "model.language_model.", "language_model.model."
            try:
                return any(re.match(pattern[3:], prefix + module) for prefix in prefixes)
            except re.error as error:
                message = f"{pattern[:60]!r} is no regular expression ({error}); mend it"
                raise InputError(self._file, message) from error
        pattern = re.sub(r"^(?:(?:model|language_model)\.)+", "", pattern)
        return fnmatchcase(f".model.{module}.", f"*.{pattern}.*")
