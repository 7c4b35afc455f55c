"""The stand-in hipBLASLt's solutions, and what each costs on the virtual clock.

As in the real library, every combination of types and transposes has indexes of its own. The table
is compiled into the library, and hipblaslt/catalog.cpp repeats the two formulas.
"""

from itertools import product
from typing import NamedTuple

# What `dtype` may be -> Tensile's name for it, and the types of A, B and D.
TYPES = {
    "f32": ("S_B", "f32", "f32", "f32"),
    "f64": ("D_B", "f64", "f64", "f64"),
    "f16": ("HHS_BH", "f16", "f16", "f16"),
    "bf16": ("BBS_BH", "bf16", "bf16", "bf16"),
    "f8": ("F8BS_BH", "f8", "f8", "bf16"),
    "bf8": ("B8BS_BH", "bf8", "bf8", "bf16"),
    "f16->f32": ("HSS_BH", "f16", "f16", "f32"),
    "bf16->f32": ("BSS_BH", "bf16", "bf16", "f32"),
    "f8->f8": ("F8F8S_BH", "f8", "f8", "f8"),
    "f8->f16": ("F8HS_BH", "f8", "f8", "f16"),
    "f8->f32": ("F8SS_BH", "f8", "f8", "f32"),
    "f8*f16->f16": ("F8H_HHS_BH", "f8", "f16", "f16"),
    "f8*bf8->bf16": ("F8B8BS_BH", "f8", "bf8", "bf16"),
    "i8": ("I8II_BH", "i8", "i8", "i32"),
    "i8->i8": ("I8I8I_BH", "i8", "i8", "i8"),
    "f32_c": ("C_B", "f32_c", "f32_c", "f32_c"),
    "f64_c": ("Z_B", "f64_c", "f64_c", "f64_c"),
    "f4": ("F4BS_BH", "f4", "f4", "bf16"),
}
_TRANSPOSES = {"NN": "Ailk_Bljk", "NT": "Ailk_Bjlk", "TN": "Alik_Bljk", "TT": "Alik_Bjlk"}
_RANKS = 37  # a prime above the number of solutions, so that no two share a rank


class Solution(NamedTuple):
    index: int
    name: str
    k_multiple: int  # it fits only a K that this divides
    split_k: int  # above 1, it needs a workspace
    fixed_percent: int  # its cost whatever the size, or 0 for one that follows its rank


def solutions(dtype="f32", trans="NN"):
    """All 36, whether or not they fit. The first is the default, and the last two are alike."""
    first = 1000 + 100 * (4 * list(TYPES).index(dtype) + list(_TRANSPOSES).index(trans))
    variants = [(16, 1, 1, 8), (32, 32, 1, 4), (64, 1, 4, 1)]
    found = [
        Solution(
            first + position,
            f"Cijk_{_TRANSPOSES[trans]}_{TYPES[dtype][0]}_Bias_HA_S_SAV_UserArgs_"
            f"MT{rows}x{cols}x{depth}_MI16x16x1_GSU{split_k}_WGM{mapping}",
            k_multiple,
            split_k,
            fixed_percent=0,
        )
        for position, ((depth, k_multiple, split_k, mapping), rows, cols) in enumerate(
            product(variants, (64, 16, 32, 128), (64, 16, 32))
        )
    ]
    found[0] = found[0]._replace(fixed_percent=142)
    found[-2] = found[-2]._replace(fixed_percent=300)
    found[-1] = found[-2]._replace(index=found[-1].index)
    return found


def fitting(m, n, k, dtype="f32", trans="NN", batch=1, workspace_bytes=2**27):
    """The solutions that support a problem, fastest first. Neighbours differ by over 1%."""
    found = [
        each
        for each in solutions(dtype, trans)
        if k % each.k_multiple == 0
        and (each.split_k == 1 or 4 * each.split_k * m * n * batch <= workspace_bytes)
    ]
    return sorted(found, key=lambda each: time_us(each.index, m, n, k, batch))


def time_us(index, m, n, k, batch=1):
    """What one launch takes on a device that is not slowed."""
    position = index % 100
    rank = (7 * position + m + 3 * n + 5 * k) % _RANKS
    percent = solutions()[position].fixed_percent or 100 + 4 * rank
    return (500 + m * n * k * batch // 4096) * percent / 1000


def default_index(dtype="f32", trans="NN"):
    return solutions(dtype, trans)[0].index


def fastest_index(m, n, k, dtype="f32", trans="NN", batch=1, workspace_bytes=2**27):
    """The right winner, which is never the default."""
    return fitting(m, n, k, dtype, trans, batch, workspace_bytes)[0].index


def as_cpp():
    """The rows of the library's table."""
    return "".join(
        f'{{{each.index}, "{each.name}", "{trans} {" ".join(TYPES[dtype][1:])}", '
        f"{each.k_multiple}, {each.split_k}, {each.fixed_percent}}},\n"
        for dtype, trans in product(TYPES, _TRANSPOSES)
        for each in solutions(dtype, trans)
    )
