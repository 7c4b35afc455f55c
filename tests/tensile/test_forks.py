"""From a config's axes to the forks that Tensile gets."""

import pickle
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from sweep.core.kernel_spaces import Forks
from sweep.providers.tensile_forks import fork_grid
from sweep.readers import read_files
from sweep.readers.defaults import InputDefaults
from sweep.runtimes.base import Device
from sweep.tensile.build import Fork
from sweep.tensile.checkout import Checkout
from sweep.tensile.yaml_data import load_yaml
from tests.support.engine import SMALL
from tests.tensile.configs import F32, write_config

DEVICE = Device("hip", "MI300X", "gfx942", 304, 2**37)
KNOWN = "A", "B", "C", "Flag", "Strides", "WorkGroup", "ThreadTile"
CHECKOUT = Checkout("lite", "", "", "digest", {}, parameters=KNOWN)
alternatives = st.dictionaries(st.sampled_from("ABCX"), st.integers(0, 2)).map(
    lambda d: tuple(d.items())
)
axes = st.lists(st.lists(alternatives, min_size=1, max_size=3).map(tuple), max_size=4).map(tuple)


def forks_of(space):
    grid = fork_grid(space, SMALL, CHECKOUT, DEVICE)
    names = pickle.loads(pickle.dumps(grid.names_with_constraint))  # as the driver has them
    return [Fork.unpack(names.request(SMALL, each, each.name).write()) for each in grid]


@given(axes, axes)
def test_the_forks_are_the_configs_combinations_and_a_name_means_one_of_them(first, second):
    meanings = {}
    for own in first, second:
        forks = forks_of(Forks(own))
        expected = (
            {name: value for each in combination for name, value in each if name != "X"}
            for combination in product(*own)
        )
        assert {frozenset(fork.parameters.items()) for fork in forks} == {
            frozenset(each.items()) for each in expected
        }
        assert len({fork.name for fork in forks}) == len(forks)
        for fork in forks:
            assert meanings.setdefault(fork.name, fork.parameters) == fork.parameters


def test_tensile_gets_a_configs_own_terms_and_other_runs_keep_their_ids(tmp_path):
    forks = {
        "Flag": [True, 2],
        "Strides": [{0: 1}],
        "WorkGroup": [[8, 8, 1]],
        "ThreadTile": [[4, 2]],
    }
    config = write_config(tmp_path / "c.yaml", forks, problem_type=F32 | {"UseBeta": True})
    (space,) = (
        each.space for each in read_files([config], (), InputDefaults(for_tensile=True)).spaces
    )
    first, _ = forks_of(space)
    assert repr(dict(sorted(first.parameters.items()))) == (
        "{'Flag': True, 'Strides': {0: 1}, 'ThreadTile': [4, 2], 'WorkGroup': [8, 8, 1]}"
    )
    assert load_yaml(first.template, "").data == {"ProblemType": F32 | {"UseBeta": True}}
    assert fork_grid(space, SMALL, CHECKOUT, DEVICE)[0].params == {"Flag": 1, "MT": (32, 16)}
    (plain,) = read_files([config]).spaces
    assert plain.space.as_dict().keys() == {"axes"} and "True" not in repr(plain.space)
