"""A model's config.json becomes the GEMMs of one GPU."""

import json

import pytest

from sweep import SweepError
from sweep.app.inputs import draft_workload
from sweep.core.options import RunOptions
from sweep.report.plan import plan_as_dict
from tests.support.command import shared

LLAMA_70B = {
    "model_type": "llama",
    "hidden_size": 8192,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "vocab_size": 128256,
    "torch_dtype": "bfloat16",
}


def planned(path, **options):
    workload = draft_workload([str(path)], RunOptions.parse({"tokens": "16"} | options))
    return plan_as_dict(workload, None, {})


def layers(plan, *keys):
    return {name: tuple(p[key] for key in keys) for p in plan["problems"] for name in p["layers"]}


@pytest.fixture
def saved(tmp_path):
    def save(config, encoding="utf-8"):
        (tmp_path / "config.json").write_text(json.dumps(config, indent=2), encoding)
        return tmp_path

    return save


def test_llama_is_split_between_eight_gpus(saved):
    assert layers(planned(saved(LLAMA_70B, "utf-8-sig"), tp=8), "m", "k", "calls") == {
        "qkv_proj": (1280, 8192, 80),
        "o_proj": (8192, 1024, 80),
        "gate_up_proj": (7168, 8192, 80),
        "down_proj": (8192, 3584, 80),
        "lm_head": (16032, 8192, 1),
    }
    assert layers(planned(saved(LLAMA_70B), tp=16), "m")["qkv_proj"] == (768,)


def test_the_usual_tokens_are_vllms_and_the_head_sees_no_chunk(saved):
    problems = planned(saved(LLAMA_70B), tokens="vllm")["problems"]
    tokens = [sorted(p["n"] for p in problems if p["layers"] == [n]) for n in ("o_proj", "lm_head")]
    assert len(tokens[1]) == 51 and tokens[0] == [*tokens[1], 16384]
    assert {p["n"] for p in planned(saved(LLAMA_70B), tokens=[3, 5])["problems"]} == {3, 5}


@pytest.mark.parametrize("tokens", ["vllm,20", "20, vllm, 16", ["vllm", 20]], ids=str)
def test_a_count_beside_vllms_adds_only_its_own_problems(saved, tokens):
    usual = planned(saved(LLAMA_70B), tokens=None)["problems"]
    more = planned(saved(LLAMA_70B), tokens=tokens)["problems"]
    assert [p["n"] for p in more if p not in usual] == [20] * 5 and len(more) == len(usual) + 5


@pytest.mark.parametrize(
    ("tp", "sizes"),
    [
        (1, [(10240, 5120), (5120, 8192), (51200, 5120), (5120, 25600), (151936, 5120)]),
        (8, [(1280, 5120), (5120, 1024), (6400, 5120), (5120, 3200), (18992, 5120)]),
    ],
)
def test_qwen3_32b_has_heads_of_their_own_size(tp, sizes):
    plan = planned(shared("serving/Qwen--Qwen3-32B-FP8_config.json"), tp=tp)
    assert list(layers(plan, "m", "k").values()) == sizes
    assert [p["scale_a"] for p in plan["problems"]] == ["block128x128"] * 4 + ["none"]


def test_deepseek_v3_has_latent_attention_and_a_shared_expert():
    plan = planned(shared("serving/deepseek-ai--DeepSeek-V3_config.json"), tp=8)
    assert layers(plan, "m", "k", "calls", "a_type", "experts") == {
        "fused_qkv_a_proj": (2112, 7168, 61, "f8", 0),
        "q_b_proj": (3072, 1536, 61, "f8", 0),
        "kv_b_proj": (4096, 512, 61, "f8", 0),
        "o_proj": (7168, 2048, 61, "f8", 0),
        "gate_up_proj": (4608, 7168, 3, "f8", 0),
        "down_proj": (7168, 2304, 3, "f8", 0),
        "router": (256, 7168, 58, "bf16", 0),
        "experts": (256, 7168, 58, "f8", 256),
        "shared_gate_up_proj": (512, 7168, 58, "f8", 0),
        "shared_down_proj": (7168, 256, 58, "f8", 0),
        "lm_head": (16160, 7168, 1, "bf16", 0),
    }


def test_expert_parallelism_keeps_each_expert_whole():
    path = shared("serving/Qwen--Qwen3-30B-A3B-FP8_config.json")
    keys = "m", "experts", "top_k", "calls"
    assert layers(planned(path, tp=4, ep=4), *keys)["experts"] == (768, 32, 8, 48)
    assert layers(plan := planned(path, tp=4), *keys)["experts"] == (192, 128, 8, 48)
    assert "vLLM would refuse experts" in str(plan["notes"])


def test_gpt_oss_has_mxfp4_on_its_experts_alone():
    plan = planned(shared("serving/openai--gpt-oss-120b_config.json"))
    assert layers(plan, "m", "k", "a_type", "bias_type") == {
        "qkv_proj": (5120, 2880, "bf16", "bf16"),
        "o_proj": (2880, 4096, "bf16", "bf16"),
        "router": (128, 2880, "bf16", "bf16"),
        "experts": (2880, 2880, "f4", None),
        "lm_head": (201088, 2880, "bf16", None),
    }


def test_a_nested_config_with_excluded_modules(saved):
    excluded = ["language_model.model.layers.0.mlp", "*.layers.1.mlp.down_proj", "gate", "visual"]
    quantised = {"quant_method": "fp8", "modules_to_not_convert": excluded}
    outer = {"model_type": "llava", "vision_config": {}, "quantization_config": quantised}
    plan = planned(saved(outer | {"text_config": LLAMA_70B}))
    calls = {(*p["layers"], p["a_type"]): p["calls"] for p in plan["problems"]}
    assert (calls["gate_up_proj", "f8"], calls["down_proj", "f8"]) == (79, 78)
    assert (calls["down_proj", "bf16"], calls["qkv_proj", "f8"]) == (2, 80)
    assert "vision_config" in str(plan["skipped"])


def test_compressed_tensors_in_fp8(saved):
    fp8 = {"type": "float", "num_bits": 8}
    group = {"targets": ["Linear"], "weights": fp8 | {"strategy": "channel"}}
    group["input_activations"] = fp8 | {"strategy": "token"}
    quantised = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
    quantised["ignore"] = ["re:.*self_attn"]
    scales = layers(planned(saved(LLAMA_70B | {"quantization_config": quantised})), "scale_b")
    assert (scales["down_proj"], scales["o_proj"]) == (("vector",), ("none",))


def test_layers_in_an_unknown_quantisation_are_listed(saved):
    plan = planned(saved(LLAMA_70B | {"quantization_config": {"quant_method": "awq"}}))
    assert list(layers(plan)) == ["lm_head"] and len(plan["skipped"]) == 4
    assert plan["skipped"][0]["reason"].startswith("qkv_proj (10240 x 8192), since")


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"model_type": "mamba"}, {}, "does not know the layers of model_type 'mamba'"),
        ({"hidden_size": None}, {}, "has no hidden_size"),
        ({"num_attention_heads": "many"}, {}, "num_attention_heads"),
        ({"quantization_config": []}, {}, "quantization_config is no JSON object"),
        ({}, {"tp": 3}, "--tp: num_attention_heads .* is 64, which 3 does not divide"),
        ({}, {"ep": 2}, "has no experts"),
        ({}, {"tokens": "1,,2"}, "--tokens"),
    ],
)
def test_what_cannot_be_derived_is_refused(saved, changes, options, words):
    with pytest.raises(SweepError, match=words):
        planned(saved(LLAMA_70B | changes), **options)


def test_a_comment_is_refused_as_no_json(tmp_path):
    (tmp_path / "config.json").write_text(f"// mine\n{json.dumps(LLAMA_70B)}")
    with pytest.raises(SweepError, match=r"config\.json:1: is not JSON"):
        planned(tmp_path)


def test_a_models_option_without_a_model_is_refused():
    with pytest.raises(SweepError, match="--tp: is only for a model"):
        draft_workload([], RunOptions(sizes=("8x8x8",), tp=2))
