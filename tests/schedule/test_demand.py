from hypothesis import given
from hypothesis import strategies as st

from sweep.schedule.demand import Need, needs, within_room
from sweep.schedule.device_filter import DeviceFilter

MI300X, MI350X, MI355X = (f"AMD-Instinct-{name}-OAM" for name in ("MI300X", "MI350X", "MI355X"))
JOBS = 10


def asked(device_filter=None, serving=None, archs=(), present=(), cap=None):
    found = needs(device_filter or DeviceFilter(), serving or {}, archs, present, JOBS, cap)
    return {need.kinds: (need.gpus, need.status) for need in found}


def test_an_empty_cluster_is_asked_for_any_gpu_per_job():
    assert asked() == {(None,): (JOBS, "required")}


def test_an_empty_cluster_is_asked_for_every_type_of_a_requested_arch():
    assert asked(DeviceFilter(["gfx950"])) == {(MI350X, MI355X): (JOBS, "required")}


def test_a_type_that_is_up_settles_the_choice():
    assert asked(DeviceFilter(["gfx950"]), present=[MI300X, MI355X]) == {
        (MI355X,): (JOBS, "required")
    }


def test_an_arch_whose_types_are_unknown_takes_any_gpu():
    assert asked(DeviceFilter(["sm_90"])) == {(None,): (JOBS, "required")}


def test_an_untyped_node_is_tried_for_a_requested_arch():
    assert (None,) in asked(DeviceFilter(["gfx950"]), present=[None])
    assert asked(DeviceFilter(["gfx950"]), {None: 3}, ["gfx950"], [None]) == {
        (None,): (3, "serving")
    }


def test_demand_follows_the_remaining_work_down_to_none():
    for gpus in (25, 2, 0):
        assert asked(serving={MI300X: gpus}, present=[MI300X]) == {(MI300X,): (gpus, "serving")}


def test_a_kind_whose_nodes_are_gone_is_still_asked_for():
    assert asked(serving={MI300X: 4}) == {(MI300X,): (4, "serving")}


def test_a_second_model_gets_all_the_jobs_and_is_required_only_if_requested():
    state = {"serving": {MI300X: 1}, "archs": ["gfx942"]}
    assert asked(**state, present=[MI355X])[MI355X,] == (JOBS, "present")
    both = DeviceFilter(accelerators=["MI300X", "MI355X"])
    assert asked(both, **state, present=[MI355X])[MI355X,] == (JOBS, "required")
    assert asked(both, **state)[MI355X,] == (JOBS, "required")


def test_the_cap_is_shared_and_what_one_leaves_goes_to_the_other():
    def shares(mi300x):
        found = asked(serving={MI300X: mi300x, MI355X: 50}, cap=8)
        return found[MI300X,][0], found[MI355X,][0]

    assert [shares(40), shares(1), shares(0)] == [(4, 4), (1, 7), (0, 8)]


def test_a_late_model_waits_for_room_under_the_cap():
    shares = [Need("a", (MI300X,), 2, "serving"), Need("b", (MI355X,), 2, "present")]
    granted = [within_room(shares, {MI300X: held}, cap=4)[1].gpus for held in (4, 3, 2)]
    assert granted == [0, 1, 2]
    assert within_room(shares, {MI300X: 4}, cap=None) == shares


per_kind = st.dictionaries(st.sampled_from([MI300X, MI355X, None]), st.integers(0, 20), min_size=1)


@given(per_kind, st.integers(1, 30))
def test_the_cap_is_used_up_and_never_exceeded(serving, cap):
    granted = {kind: gpus for (kind,), (gpus, _) in asked(serving=serving, cap=cap).items()}
    assert sum(granted.values()) == min(cap, sum(serving.values()))
    assert all(granted[kind] <= serving[kind] for kind in serving)


@given(per_kind, per_kind, st.integers(0, 10))
def test_growth_stays_under_the_cap_even_if_no_worker_leaves(serving, held, spare):
    cap = sum(held.values()) + spare
    granted = within_room(needs(DeviceFilter(), serving, (), (), JOBS, cap), held, cap)
    assert sum(max(need.gpus - held.get(need.kinds[0], 0), 0) for need in granted) <= spare
