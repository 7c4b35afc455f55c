import random
from itertools import islice
from pathlib import Path

import pytest

from sweep import Grid
from sweep.core.options import Settings
from sweep.providers.names import parse_name
from sweep.search.parameters import Encoder, as_numbers
from sweep.search.space import Space
from tests.support.engine import scripted_context, sweep_inline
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
    space, rng = Space((), {"bowl": Bowl.grid.names}), random.Random(0)
    sample = list(islice(space.shuffled(rng), 1000))
    assert (space.size, len(set(sample))) == (10**8, 1000)
    assert len({key[:8] for key in sample}) == 10
    children = {space.child(sample[0], sample[0], rng) for _ in range(200)}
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
    assert as_numbers(parse_name(name)) == expected


def test_names_that_are_all_different_words_do_not_widen_the_table_for_ever():
    assert Encoder().rows([f"p:x{number}y" for number in range(2000)], Space(())).shape == (
        2000,
        384,
    )


@pytest.mark.parametrize(
    ("params", "tile"),
    [
        ({"waves": (2, 2), "tile": (128, 64)}, (128, 64)),
        ({"BLOCK_M": 128, "BLOCK_N": 64}, (128, 64)),
        ({"BLOCK_SIZE_M": 128, "BLOCK_SIZE_N": 64}, (64, 128)),
        ({"waves": (2, 2)}, (0, 0)),
    ],
)
def test_the_tile_is_found_by_its_parameters_name(params, tile):
    spelled = f"p:{Grid({name: [value] for name, value in params.items()})[0].name}"
    space = Space(("p:stated", spelled), params={"p:stated": params})
    stated, parsed = Encoder().rows(space.listed, space)
    assert tuple(stated[:2]) == tile and stated.tolist() == parsed.tolist()


def test_a_grid_keeps_the_types_of_its_values():
    (solution,) = Grid({"tile": [[8, 4]], "scale": [0.5], "on": [True], "kind": [Path("x")]})
    assert solution.params == {"tile": (8, 4), "scale": 0.5, "on": True, "kind": "x"}
    assert solution.handle["kind"] == Path("x")


def test_a_grid_holds_only_what_satisfies_its_constraint():
    grid = Grid({"a": range(4), "b": range(4)}, constraint=lambda at: at["a"] + at["b"] == 3)
    assert [each.name for each in grid] == ["a=0,b=3", "a=1,b=2", "a=2,b=1", "a=3,b=0"]
    assert (len(grid), grid[-1].name) == (4, "a=3,b=0")
    with pytest.raises(KeyError, match="does not satisfy the grid's constraint"):
        grid.solution("a=0,b=0")


@pytest.mark.parametrize("search", ["random", "genetic", "model"])
def test_no_trial_of_a_huge_grid_breaks_its_constraint(search):
    class Even(Bowl):
        grid = Grid(dict.fromkeys("abcdefgh", range(10)), lambda at: sum(at.values()) % 2 == 0)

        def default(self, problem, workspace_bytes):
            return self.grid.solution(Bowl.grid[66_666_666].name)

    settings = Settings(search=search, max_trials=60, validate="off")
    swept = sweep_inline(scripted_context(settings, Even, computes=False))
    assert {trial.status for trial in swept.trials} == {"ok"}
    assert swept.result.tried == 60 and swept.result.speedup > 1
