import random
from itertools import islice

import pytest

from sweep import Grid
from sweep.search.parameters import Encoder, parameters
from sweep.search.space import Space
from tests.support.scripted import Bowl

GRID = Grid({"tile": [(64, 32), (128, 64)], "swap": [False, True], "order": ["row", "col", "z"]})


def test_a_grid_is_a_sequence_of_named_solutions():
    assert len(GRID) == len({solution.name for solution in GRID}) == 12
    assert GRID[-1].name == "tile=128x64,swap=1,order=z"
    assert GRID.solution(GRID[-1].name).handle == {"tile": (128, 64), "swap": True, "order": "z"}
    with pytest.raises(KeyError, match="names are like tile=64x32,swap=0,order=row"):
        GRID.solution("tile=1")


def test_shuffling_gives_every_key_once():
    space = Space(("p:x", "p:y"), {"g": GRID.names}, deny=("*order=z",))
    keys = list(space.shuffled(random.Random(0)))
    allowed = [f"g:{solution.name}" for solution in GRID if solution.handle["order"] != "z"]
    assert sorted(keys) == sorted(["p:x", "p:y", *allowed])
    assert keys == list(space.shuffled(random.Random(0))) != list(space.shuffled(random.Random(1)))


def test_a_hundred_million_points_are_counted_sampled_and_bred():
    space, chance = Space((), {"bowl": Bowl.grid.names}), random.Random(0)
    sample = list(islice(space.shuffled(chance), 1000))
    assert (space.size, len(set(sample))) == (10**8, 1000)
    assert len({key[:8] for key in sample}) == 10
    children = {space.child(sample[0], sample[0], chance) for _ in range(200)}
    changes = {sum(a != b for a, b in zip(child, sample[0], strict=True)) for child in children}
    assert max(changes) == 1 and all(child in space for child in children)


def test_a_grid_that_is_wholly_denied_ends():
    assert not list(Space((), {"bowl": Bowl.grid.names}, deny=("*",)).shuffled(random.Random(0)))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "Cijk_MT128x64x32_MI16x16_1LDSB1_GSU4_WG32_8_1#77",
            {"Cijk": 1, "MT": 128, "MT.1": 64, "MT.2": 32, "MI": 16, "MI.1": 16, "1LDSB": 1}
            | {"GSU": 4, "WG": 32, "WG.1": 8, "WG.2": 1}
            | {"tile rows": 128, "tile columns": 64, "splits of k": 4},
        ),
        (
            "algo66_tile8x64_splitk2",
            {"algo": 66, "tile": 8, "tile.1": 64, "splitk": 2}
            | {"tile rows": 8, "tile columns": 64, "splits of k": 2},
        ),
        ("block_m=16,order=row", {"block_m": 16, "order=row": 1}),
    ],
)
def test_parameters_are_read_from_a_name(name, expected):
    assert parameters(name) == expected


def test_names_that_are_all_different_words_do_not_widen_the_table_for_ever():
    assert Encoder().rows([f"p:x{number}y" for number in range(2000)]).shape == (2000, 384)
