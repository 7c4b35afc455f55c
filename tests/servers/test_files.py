"""The servers' JSON files: which entries they get, what `check` finds, and how they are read."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sweep import SweepError
from sweep.app.inputs import draft_workload
from sweep.core.options import RunOptions
from sweep.exporters.check import check_file
from sweep.exporters.servers.entries import Tuned, bounded_entries, nearest_entries
from sweep.servers.files import aiter_bound, file_name, parse_file_name
from sweep.servers.layers import BLOCK_FP8, FP8, HALF, MXFP4, USUAL_TOKENS, layer, precision_of
from sweep.servers.moe import aligned

DENSE = "N=256,K=512,device_name=NVIDIA_H100,dtype=fp8_w8a8,block_shape=[128,128].json"
MOE = "E=8,N=256,device_name=AMD_Instinct_MI300X,dtype=fp8_w8a8,block_shape=[128,128].json"
SGLANG_MOE = f"configs/triton_3_6_0/{MOE.replace(',128', ', 128')}"
AITER = "gfx950-GEMM-A8W8_BLOCKSCALE-N=256-K=512.json"
CONFIG = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
OF_AITER = CONFIG | {"NUM_KSPLIT": 1, "cache_modifier": None}


def whole(**changes):
    return {str(tokens): CONFIG | changes for tokens in USUAL_TOKENS}


def saved(folder, name, content, encoding="utf-8"):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1), encoding)
    return str(path)


@st.composite
def tuned_counts(draw, most=300):
    counts = sorted(draw(st.sets(st.integers(1, most), min_size=1, max_size=6)))
    chosen = [draw(st.sampled_from(["default", f"won at {n}"])) for n in counts]
    tuned = []
    for tokens, own in zip(counts, chosen, strict=True):
        harmless = frozenset(["default", own, *draw(st.sets(st.sampled_from(chosen)))])
        tuned.append(Tuned(layer(8, tokens, 8, HALF), 1, "default", own, 2, 1, harmless))
    return tuned


@given(tuned_counts())
def test_a_count_gets_its_own_winner_or_one_that_did_not_lose_on_either_side(tuned):
    entries = nearest_entries(tuned, lambda _: "default")
    for tokens in range(1, 400):
        served = entries[min(entries, key=lambda key: abs(key - tokens))]
        below = [each for each in tuned if each.tokens <= tokens][-1:]
        above = [each for each in tuned if each.tokens >= tokens][:1]
        if below == above:
            assert served == below[0].chosen
        else:
            is_checked = below and above and served in below[0].harmless & above[0].harmless
            assert served == "default" or is_checked


def test_a_shipped_config_between_two_tuned_counts_is_kept():
    tuned = [Tuned(layer(8, n, 8, HALF), 1, "d", "w", 2, 1, frozenset("dw")) for n in (1, 4096)]
    entries = nearest_entries(tuned, lambda tokens: "shipped" if tokens == 64 else "d")
    assert entries == {1: "w", 64: "shipped", 256: "d", 1024: "d", 4096: "w"}


@given(tuned=tuned_counts(most=20_000))
@example(
    tuned=[Tuned(layer(8, n, 8, HALF), 1, "d", "d", 1, 1, frozenset("d")) for n in (512, 16384)]
)
def test_check_finds_no_gap_in_an_exported_file(tmp_path_factory, tuned):
    content = dict.fromkeys(nearest_entries(tuned, lambda _: "d"), CONFIG)
    assert not check_file(saved(tmp_path_factory.mktemp("export"), DENSE, content)).faults


@given(tuned_counts())
def test_aiters_entry_did_not_lose_at_any_tuned_count_that_it_serves(tuned):
    entries = bounded_entries(tuned, lambda _: "default")
    assert len(entries) == 14
    assert all(entries[aiter_bound(each.tokens)] in each.harmless for each in tuned)
    for each in tuned:
        is_alone = sum(aiter_bound(other.tokens) == each.tokens for other in tuned) == 1
        if is_alone and each.tokens == aiter_bound(each.tokens):
            assert entries[each.tokens] == each.chosen


@pytest.mark.parametrize("server", ["vllm", "sglang"])
@pytest.mark.parametrize("precision", [HALF, FP8, BLOCK_FP8])
def test_a_name_reads_back(server, precision):
    problem = layer(768, 4, 2048, precision, experts=128, top_k=8).for_arch("gfx942")
    name = parse_file_name(file_name(server, problem, "AMD_Instinct_MI300X"))
    assert server in name.servers and name[1:5] == (precision, 768, 0, 128)


def test_only_a_plain_layer_has_a_precision():
    assert precision_of(layer(8, 8, 64, MXFP4, lda=128)) == MXFP4
    assert precision_of(layer(8, 8, 64, HALF, beta=1)) is None


def test_pairs_are_sorted_into_whole_tiles():
    routed = layer(8, 5, 8, HALF, experts=3, top_k=1, routing="0 7 0").parts[0].operation
    places, experts, used = (each.tolist() for each in aligned(routed, 4, 14))
    assert (places, experts, used) == ([0, 1, 2, 3, 4] + [5] * 9, [1, 1, -1, -1], [8])


@pytest.mark.parametrize(
    ("name", "content", "kinds", "words"),
    [
        (DENSE, whole(), [], ""),
        (MOE, {"triton_version": "3.6.0"} | whole(BLOCK_SIZE_K=256, waves_per_eu=2), [], ""),
        (AITER, {"M_LEQ_16": OF_AITER, "any": OF_AITER}, [], ""),
        (DENSE, whole(BLOCK_SIZE_K=256), ["wrong"], "silently wrong"),
        (SGLANG_MOE, whole(BLOCK_SIZE_K=256), ["wrong"], "silently wrong"),
        (DENSE, {"triton_version": "3.6.0"} | whole(), ["malformed"], "no token count"),
        (DENSE, whole(num_stage=2), ["malformed"], "did you mean num_stages"),
        (DENSE, whole(kpack=2), ["malformed"], "AMD's kpack"),
        (DENSE, whole(BLOCK_SIZE_M=48), ["malformed"], "power of two"),
        (DENSE, {"96": CONFIG, "1024": CONFIG}, ["gap", "gap"], "a batch of 1 gets the one for 96"),
        (DENSE.replace("_H100", " H100"), whole(), ["name"], "no server looks for"),
        (SGLANG_MOE.replace("triton_3_6_0/", ""), whole(), ["name"], "only in configs/triton_"),
        (f"sglang/configs/{DENSE}", whole(), ["name"], "with a space"),
        (AITER, {"M_LEQ_24": OF_AITER, "any": OF_AITER}, ["dropped"], "ignores 'M_LEQ_24'"),
        (AITER, {"M_LEQ_16": OF_AITER}, ["gap"], "raises for M=17"),
        (AITER, {"any": OF_AITER | {"BLOCK_SIZE_K": 64}}, ["malformed"], "raises unless"),
        (DENSE, {}, ["empty"], "no entries"),
    ],
)
def test_check_goes_by_each_readers_rules(tmp_path, name, content, kinds, words):
    checked = check_file(saved(tmp_path, name, content))
    assert [fault.kind for fault in checked.faults] == kinds
    assert words in "\n".join(checked.lines())


def test_a_fault_has_its_line_and_a_byte_order_mark_is_one(tmp_path):
    content = whole() | {"2": CONFIG | {"BLOCK_SIZE_K": 256}}
    faults = check_file(saved(tmp_path, DENSE, content, "utf-8-sig")).faults
    assert [(fault.kind, fault.lines) for fault in faults] == [("malformed", [1]), ("wrong", [11])]


def test_the_files_are_inputs(tmp_path):
    paths = saved(tmp_path, MOE, {"4": CONFIG}), saved(tmp_path, AITER, {"M_LEQ_8": OF_AITER})
    with pytest.raises(SweepError, match="give --hidden-size and --top-k"):
        draft_workload(paths, RunOptions())
    moe, dense = draft_workload(paths, RunOptions(hidden_size=1024, top_k=2)).entries.values()
    assert moe.problem == layer(256, 4, 1024, BLOCK_FP8, experts=8, top_k=2)
    assert dense.problem == layer(256, 8, 512, BLOCK_FP8)
    [(name, provider, *_)] = dense.warm_starts
    assert provider == "aiter-triton" and name.endswith("NUM_KSPLIT=1,cache_modifier=None")
