"""This module routes the tokens of an MoE layer to its experts."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sweep.core.values import Value

NAMED_ROUTINGS = ("uniform", "skewed")


def read_routing(value: Value) -> str:
    """Reads a routing's name, or the tokens that each expert was recorded to get."""
    words = value.text.split()
    if len(words) < 2:
        return value.choice(NAMED_ROUTINGS)
    counts = (Value(word, "a count of routing", value.place).integer(0, 2**62) for word in words)
    return " ".join(map(str, counts))


def popularity(routing: str, experts: int) -> NDArray[np.float64]:
    """Returns how likely each expert is to be a token's first choice, up to a factor."""
    if routing == "skewed":  # by Zipf's law, in no order
        return 1 / (1.0 + np.random.default_rng(0).permutation(experts))
    return np.ones(experts) if routing == "uniform" else np.array(routing.split(), float)


@lru_cache(64)
def route(routing: str, experts: int, top_k: int, tokens: int) -> NDArray[np.int32]:
    """Returns each token's experts, which are distinct. Every call gives the same."""
    waits = np.random.default_rng(tokens).exponential(size=(tokens, experts))
    with np.errstate(divide="ignore"):
        waits /= popularity(routing, experts)
    return np.argsort(waits, axis=1)[:, :top_k].astype(np.int32)
