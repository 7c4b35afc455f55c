"""This module lists a model's layers as vLLM fuses them, and splits them between GPUs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.core.packing import round_up
from sweep.readers.model.config import ModelConfig

_VOCABULARY_PADDING = 64
_MOST_BLOCKS = 10_000
HEAD = "lm_head"


class Family(NamedTuple):
    """A Family holds what a `model_type` implies, and its config does not say."""

    head_dim: int | None = None  # where its default is not the hidden size over the heads
    qkv_bias: bool = False
    output_bias: bool = False  # `attention_bias` applies to the output projection too
    router_bias: bool = False
    unknown: str = ""  # layers that are not derived


_PLAIN, _GEMMA = Family(), Family(head_dim=256, output_bias=True)
_QWEN2, _QWEN3 = Family(qkv_bias=True), Family(head_dim=128)
FAMILIES = {
    **dict.fromkeys(("llama", "granite"), Family(output_bias=True)),
    **dict.fromkeys(("mistral", "mixtral", "phi3", "olmo2", "olmoe", "glm4"), _PLAIN),
    **dict.fromkeys(("glm4_moe", "llama4_text", "qwen3_moe", "qwen3_vl_moe_text"), _PLAIN),
    **dict.fromkeys(("gemma", "gemma2", "gemma3_text"), _GEMMA),
    **dict.fromkeys(("qwen2", "qwen2_vl", "qwen2_vl_text", "qwen2_moe"), _QWEN2),
    **dict.fromkeys(("qwen2_5_vl", "qwen2_5_vl_text"), _QWEN2),
    **dict.fromkeys(("qwen3", "qwen3_vl_text"), _QWEN3),
    **dict.fromkeys(("deepseek_v2", "deepseek_v3", "kimi_k2"), _PLAIN),
    "deepseek_v32": Family(unknown="the projections of the attention's indexer"),
    "gpt_oss": Family(output_bias=True, router_bias=True),
}


class ModelLayer(NamedTuple):
    """A ModelLayer is one GEMM of a forward step on one GPU, with m outputs and k inputs."""

    name: str
    module: str  # in the checkpoint; of fused modules, the first
    m: int
    k: int
    split: int = 0  # the size that was divided between GPUs, as it is on one
    has_bias: bool = False
    experts: int = 0
    top_k: int = 0
    is_quantisable: bool = True


class Model:
    """A Model is a language model as one GPU of a server runs it. `note` takes each assumption."""

    def __init__(self, config: ModelConfig, tp: int, ep: int, note: Callable[[str], None]) -> None:
        self._config, self._tp, self._ep, self._note = config, tp, ep, note
        if (kind := config.text("model_type")) not in FAMILIES:
            raise InputError(
                config.file,
                f"gemm-sweep does not know the layers of model_type {kind[:40]!r}; capture the "
                f"server's GEMMs in a log instead, or {suggest(kind, FAMILIES)}",
            )
        self.family, self._is_llama4 = FAMILIES[kind], kind == "llama4_text"
        self._hidden = config.size("hidden_size")
        names = "n_routed_experts", "num_experts", "num_local_experts"
        self._experts = config.size(*names, default=0, least=0)
        if ep > 1 and not self._experts:
            raise InputError("--ep", f"{config.file} has no experts; remove it")

    def _divided(self, size: int, what: str, ways: int | None = None, flag: str = "--tp") -> int:
        if size % (ways := ways or self._tp):
            message = f"{what} of {self._config.file} is {size}, which {ways} does not divide"
            raise InputError(flag, f"{message}; choose a divisor")
        return size // ways

    def layers(self) -> Iterator[ModelLayer]:
        config = self._config
        if (blocks := config.size("num_hidden_layers")) > _MOST_BLOCKS:
            raise InputError(config.file, f"has {blocks:,} layers; check num_hidden_layers")
        for block in range(blocks):
            attention = self._latent_attention() if "kv_lora_rank" in config else self._attention()
            for each in *attention, *self._feed_forward(block):
                yield each._replace(module=f"layers.{block}.{each.module}")
        vocabulary = round_up(config.size("vocab_size"), _VOCABULARY_PADDING)
        rows = self._divided(vocabulary, "the padded vocab_size")
        yield ModelLayer(HEAD, HEAD, rows, self._hidden, is_quantisable=False)

    def _attention(self) -> Iterator[ModelLayer]:
        config, family = self._config, self.family
        heads = config.size("num_attention_heads")
        if "num_key_value_heads" not in config:
            self._note("it has no num_key_value_heads, so each head is taken to have its own")
        kv_heads = config.size("num_key_value_heads", default=heads)
        depth = config.size("head_dim", default=family.head_dim or max(self._hidden // heads, 1))
        own = self._divided(heads, "num_attention_heads")
        # With more GPUs than such heads, each GPU has a copy of one.
        own_kv = 1 if self._tp % kv_heads == 0 else self._divided(kv_heads, "num_key_value_heads")
        has_bias = config.values.get("attention_bias") is True
        rows, inner = (own + 2 * own_kv) * depth, own * depth
        qkv_bias, output_bias = has_bias or family.qkv_bias, has_bias and family.output_bias
        yield ModelLayer("qkv_proj", "self_attn.q_proj", rows, self._hidden, rows, qkv_bias)
        yield ModelLayer("o_proj", "self_attn.o_proj", self._hidden, inner, inner, output_bias)

    def _latent_attention(self) -> Iterator[ModelLayer]:
        config, hidden = self._config, self._hidden
        heads = self._divided(config.size("num_attention_heads"), "num_attention_heads")
        names = "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"
        rank, plain, rotary, value = map(config.size, names)
        queries = heads * (plain + rotary)
        if query_rank := config.size("q_lora_rank", default=0, least=0):
            rows = query_rank + rank + rotary
            yield ModelLayer("fused_qkv_a_proj", "self_attn.q_a_proj", rows, hidden)
            yield ModelLayer("q_b_proj", "self_attn.q_b_proj", queries, query_rank, queries)
        else:
            yield ModelLayer("kv_a_proj", "self_attn.kv_a_proj_with_mqa", rank + rotary, hidden)
            yield ModelLayer("q_proj", "self_attn.q_proj", queries, hidden, queries)
        self._note("kv_b_proj is that of prefill; the batched GEMMs of decoding are not derived")
        rows = heads * (plain + value)
        yield ModelLayer("kv_b_proj", "self_attn.kv_b_proj", rows, rank, rows)
        yield ModelLayer("o_proj", "self_attn.o_proj", hidden, heads * value, heads * value)

    def _is_sparse(self, block: int) -> bool:
        config = self._config
        step = config.size("decoder_sparse_step", "interleave_moe_layer_step", default=1)
        return (
            self._experts > 0
            and block >= config.size("first_k_dense_replace", default=0, least=0)
            and block % config.size("moe_layer_freq", default=1) == 0
            and (block + 1) % step == 0
            and block not in config.items("mlp_only_layers")
        )

    def _mlp(self, prefix: str, module: str, size: int) -> Iterator[ModelLayer]:
        own, hidden = self._divided(size, "an intermediate size"), self._hidden
        bias = self._config.values.get("mlp_bias") is True
        yield ModelLayer(f"{prefix}gate_up_proj", f"{module}.gate_proj", 2 * own, hidden, own, bias)
        yield ModelLayer(f"{prefix}down_proj", f"{module}.down_proj", hidden, own, own, bias)

    def _feed_forward(self, block: int) -> Iterator[ModelLayer]:
        config, module = self._config, "feed_forward" if self._is_llama4 else "mlp"
        if not self._is_sparse(block):
            size = config.size("intermediate_size_mlp", "intermediate_size")
            yield from self._mlp("", module, size)
            return
        size, hidden = config.size("moe_intermediate_size", "intermediate_size"), self._hidden
        router = ModelLayer("router", f"{module}.gate", self._experts, hidden)
        yield router._replace(has_bias=self.family.router_bias, is_quantisable=False)

        experts = self._divided(self._experts, "the number of experts", self._ep, "--ep")
        # The GPUs that share a set of experts split each of them.
        ways = self._divided(self._tp, "--tp", self._ep, "--ep") if self._ep < self._tp else 1
        own = self._divided(size, "the experts' intermediate size", ways)
        if self._ep > 1:
            self._note("as in vLLM's tuner, all of a token's experts are taken to be on this GPU")
        top_k = min(config.size("num_experts_per_tok"), experts)
        yield ModelLayer("experts", f"{module}.experts", own, hidden, own, False, experts, top_k)

        shared = size * config.size("n_shared_experts", default=int(self._is_llama4), least=0)
        if shared := config.size("shared_expert_intermediate_size", default=shared, least=0):
            name = "shared_experts" if "n_shared_experts" in config else "shared_expert"
            yield from self._mlp("shared_", f"{module}.{name}", shared)
        if shared and "shared_expert_intermediate_size" in config:
            yield ModelLayer("shared_gate", "", 1, hidden, is_quantisable=False)
