"""This module turns the names that tools have for block scales into a problem's fields."""

from sweep.core.fields import MX
from sweep.readers.fields import Fields

MX_SCALES: Fields = {"scale_a": MX, "scale_b": MX}
PERMUTED_MX_SCALES: Fields = MX_SCALES | {"permuted_scales": True}
# As in DeepSeek's linear layers, where A is the weights and B the tokens.
FP8_BLOCK_SCALES: Fields = {"scale_a": "block128x128", "scale_b": "block1x128"}
