from dataclasses import replace

from sweep.core.problem import Problem
from sweep.core.workload import Layer, LayerSequence
from tests.support.engine import LEAN, scripted_context, sweep_inline, workload_of

UP, DOWN = Problem.create(2, 8, 8), Problem.create(3, 8, 8)


def timed(*layers, cold=5, use_graph=False, **script):
    timing = replace(LEAN, cold=cold, hot=4)
    workload = workload_of(*(layer.problem for layer in layers if layer.problem), timing=timing)
    workload.sequences.append(sequence := LayerSequence("block", layers, timing, use_graph))
    context = scripted_context(solutions={"fast": 40, "filed": 70}, per_row=True, **script)
    swept = sweep_inline(context, workload)
    return swept.outcomes[sequence.id], swept.notices, context.providers[0].launches


def test_a_pass_is_timed_as_filed_and_with_the_winners():
    times, _, _ = timed(Layer("up", UP, algo_index=2), Layer("flush", None), Layer("down", DOWN))
    assert [(each.time_us, each.tuned_time_us) for each in times.layers] == [
        (2 * 70, 2 * 40),
        (0, 0),
        (3 * 100, 3 * 40),
    ]
    assert (times.time_us, times.tuned_time_us) == (440, 200)


def test_cold_passes_run_the_layers_in_order():
    _, _, launches = timed(Layer("up", UP, algo_index=2), Layer("down", DOWN), cold=50)
    assert " filed default" * 50 in " ".join(launches)


def test_an_index_from_another_build_gives_way_to_the_default():
    times, notices, _ = timed(Layer("up", UP, algo_index=35023))
    assert (times.layers[0].solution, times.time_us) == ("scripted:default", 200)
    assert notices == [
        "block: up: AlgoIndex 35023 does not fit this library build, so the default is used instead"
    ]


def test_no_pass_time_is_claimed_when_a_layer_cannot_run():
    times, _, _ = timed(Layer("up", UP), Layer("down", DOWN), unsupported_m=3)
    assert (times.time_us, times.reason) == (None, "down cannot run")
    assert times.layers[0].time_us == 200 and "no kernel" in times.layers[1].reason


def test_graph_mode_is_dropped_with_a_notice_where_there_are_no_graphs():
    times, notices, _ = timed(Layer("up", UP), use_graph=True)
    assert times.method == "launches"
    assert notices == ["block: the CPU has no graphs, so UseGraphMode is ignored"]
