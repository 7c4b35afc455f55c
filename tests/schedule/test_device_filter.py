import pytest

from sweep.core.errors import InputError
from sweep.schedule.device_filter import DeviceFilter, read_arch, types_named

MI300X, MI325X, MI355X = (f"AMD-Instinct-{name}-OAM" for name in ("MI300X", "MI325X", "MI355X"))


@pytest.mark.parametrize(
    ("text", "arch"),
    [("GFX942", "gfx942"), ("gfx950:sramecc+:xnack-", "gfx950"), ("sm_90", "sm_90")],
)
def test_an_arch_may_be_written_as_rocminfo_prints_it(text, arch):
    assert read_arch(text) == arch


@pytest.mark.parametrize("text", ["", "942", "MI300X", "gfx942,gfx950"])
def test_what_is_no_arch_is_refused(text):
    with pytest.raises(InputError, match=r"--arch: .* use gfx942 for MI300"):
        read_arch(text)


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("mi355", {MI355X}),
        (MI355X, {MI355X}),
        ("MI300X", {MI300X, "AMD-Instinct-MI300X-HF"}),
        ("MI300", {MI300X, "AMD-Instinct-MI300X-HF", "AMD-Instinct-MI300A"}),
        ("H100", {"H100"}),
        ("AMD-Instinct-MI455X", {"AMD-Instinct-MI455X"}),
    ],
)
def test_accelerators_may_be_abbreviated(name, types):
    assert types_named(name) == types


def test_a_misspelt_accelerator_gets_a_suggestion():
    with pytest.raises(InputError, match=r"--accelerator: 'MI335X-OAM' .* did you mean MI3"):
        types_named("MI335X-OAM")


def test_an_empty_accelerator_is_not_all_of_them():
    with pytest.raises(InputError, match="--accelerator"):
        types_named("")


def test_the_names_are_those_that_ray_detects():
    from ray._private.accelerators.amd_gpu import amd_product_dict

    (gfx942, gfx950) = DeviceFilter(["gfx942", "gfx950"]).asked
    assert gfx942.types | gfx950.types == {
        name for name in amd_product_dict.values() if name.startswith("AMD-Instinct-MI3")
    }


def test_without_a_filter_anything_goes():
    device_filter = DeviceFilter()
    assert not device_filter.asked
    assert all(map(device_filter.allows_type, [MI300X, "H100", None]))
    assert device_filter.allows_arch("gfx950")


def test_an_arch_rules_out_other_types_but_not_unknown_ones():
    device_filter = DeviceFilter(archs=["gfx942"])
    allowed = [
        kind for kind in (MI300X, MI325X, MI355X, None, "new") if device_filter.allows_type(kind)
    ]
    assert allowed == [MI300X, MI325X, None, "new"]
    assert device_filter.allows_arch("gfx942")
    assert not device_filter.allows_arch("gfx950")


def test_an_accelerator_rules_out_all_others():
    device_filter = DeviceFilter(accelerators=["MI300X", "MI355X"])
    allowed = [kind for kind in (MI300X, MI325X, MI355X, None) if device_filter.allows_type(kind)]
    assert allowed == [MI300X, MI355X]
    assert str(device_filter) == "MI300X or MI355X"


def test_an_arch_narrows_an_accelerator():
    (gpu,) = DeviceFilter(["gfx950"], ["MI3"]).asked
    assert gpu.types == {MI355X, "AMD-Instinct-MI350X-OAM"}


def test_options_that_contradict_each_other_are_refused():
    with pytest.raises(InputError, match="MI355X does not match --arch"):
        DeviceFilter(["gfx942"], ["MI355X"])
