import pytest

from sweep.core.dtypes import DTYPES, is_fp8, limits


@pytest.mark.parametrize(
    ("dtype", "largest", "eps"),
    [
        ("f16", 65504, 2**-10),
        ("f8_ocp", 448, 2**-3),
        ("f8_fnuz", 240, 2**-3),
        ("bf8_ocp", 57344, 2**-2),
        ("bf8_fnuz", 57344, 2**-2),
    ],
)
def test_names_stand_for_the_right_formats(dtype, largest, eps):
    assert (float(limits(dtype).max), float(limits(dtype).eps)) == (largest, eps)


def test_which_types_are_fp8():
    expected = {"f8", "f8_ocp", "f8_fnuz", "bf8", "bf8_ocp", "bf8_fnuz"}
    assert set(filter(is_fp8, DTYPES)) == expected
