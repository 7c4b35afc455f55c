from dataclasses import replace

from sweep.workload.problem import Problem
from sweep.workload.workload import Entry, Layer, LayerSequence, Notes, Timing, Workload

PROBLEM = Problem.create(1, 2, 3)
SEQUENCE = LayerSequence("a.yaml", (Layer("up", PROBLEM, 7), Layer("flush", None)), Timing(hot=5))


def test_a_problem_listed_twice_gets_a_timing_that_satisfies_both():
    workload = Workload()
    workload.add(PROBLEM, Timing(9, 1, None, 100, flush=True), calls=3)
    workload.add(PROBLEM, Timing(1, 8, 0, 200), calls=4, listed=4)
    assert workload.entries == {PROBLEM: Entry(PROBLEM, Timing(9, 8, 0, 100, flush=True), 7)}
    assert workload.listed == 5


def test_options_outrank_problems_and_sequences():
    workload = Workload(sequences=[SEQUENCE])
    workload.add(PROBLEM, Timing(9, 8))
    workload.override_timing(cold=0)
    assert workload.entries[PROBLEM].timing == Timing(0, 8)
    assert workload.sequences[0].timing == Timing(0, 5)


def test_a_sequences_id_follows_what_is_timed():
    assert replace(SEQUENCE, name="b.yaml", print_kernel_info=True).id == SEQUENCE.id
    changes = [{}, {"layers": SEQUENCE.layers[::-1]}, {"timing": Timing()}, {"use_graph": True}]
    assert len({replace(SEQUENCE, **change).id for change in changes}) == 4


def test_equal_notes_are_counted_at_their_first_place():
    notes = Notes()
    notes.add("in:1", "odd")
    notes.add("in:2", "even")
    notes.add("in:3", "odd", repeats=1000)
    assert notes.lines() == ["in:1: odd (1,001 times)", "in:2: even"]
    assert notes.as_dicts()[0] == {"place": "in:1", "reason": "odd", "count": 1001}
