"""This module reads `--tokens`, the batch sizes at which a model's layers are tuned."""

from sweep.core.values import Value

# The batch sizes for which vLLM captures graphs, and its prefill chunk on a GPU of 160 GiB or more.
CAPTURED_TOKENS = (1, 2, 4, *range(8, 256, 8), *range(256, 513, 16))
PREFILL_TOKENS = 16384
VLLM_TOKENS = (*CAPTURED_TOKENS, PREFILL_TOKENS)


def read_token_counts(value: Value) -> tuple[int, ...]:
    """Reads `1,16` or `vllm,20`, or a list's text as Python prints it."""
    counts: list[int] = []
    for word in value.text.strip("[](),").split(","):
        each = value._replace(text=word.strip(" '"))
        counts += VLLM_TOKENS if each.text == "vllm" else [each.integer()]
    return tuple(dict.fromkeys(counts))
