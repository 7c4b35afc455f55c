from dataclasses import replace

import pytest

from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Entry, Layer, LayerSequence, Notes, Timing, Workload
from tests.support.engine import scripted_context

PROBLEM = Problem.create(1, 2, 3)
SEQUENCE = LayerSequence("a.yaml", (Layer("up", PROBLEM, 7), Layer("flush", None)), Timing(hot=5))


def test_a_problem_listed_twice_gets_a_timing_that_satisfies_both():
    workload = Workload()
    workload.add(PROBLEM, Timing(9, 1, 64, 100, flush=True), calls=3)
    workload.add(PROBLEM, Timing(1, 8, 0, 200), calls=4, listed=4)
    assert workload.entries == {PROBLEM: Entry(PROBLEM, Timing(9, 8, 64, 100, flush=True), 7)}
    assert workload.listed == 5


@pytest.mark.parametrize(
    ("sizes_mib", "on_cpu_mib"),
    [([None, 0], 64), ([0, None, 0], 64), ([100, None], 100), ([None, 600], 600), ([0, 8], 8)],
)
def test_no_duplicate_lessens_the_rotation(sizes_mib, on_cpu_mib):
    workload = Workload()
    for mib in sizes_mib:
        workload.add(PROBLEM, Timing(rotating_bytes=mib and mib * MIB))
    context = scripted_context()
    assert context.rotating_bytes(workload.entries[PROBLEM].timing) == on_cpu_mib * MIB
    workload.override_timing(RunOptions.parse({"rotating_mib": 0}))
    assert context.rotating_bytes(workload.entries[PROBLEM].timing) == 0


def test_the_calls_of_each_library_are_kept_apart():
    workload = Workload()
    for calls, from_rocblas in (30, False), (1, True), (20, False), (1, True):
        workload.add(PROBLEM, Timing(), calls, from_rocblas=from_rocblas)
    assert workload.entries[PROBLEM].rocblas_share == 2 / 52


def test_options_outrank_problems_and_sequences():
    workload = Workload(sequences=[SEQUENCE])
    workload.add(PROBLEM, Timing(9, 8))
    workload.override_timing(RunOptions.parse({"cold": 0}))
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
