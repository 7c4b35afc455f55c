"""This module reads the line that rocBLAS logs for each GEMM under ROCBLAS_LAYER=1.

A line holds the function's name and its arguments, in the order of its C declaration.
"""

import re
from collections.abc import Iterator
from functools import cache

from sweep.core.values import Value
from sweep.readers.logs.lines import CUT_OFF, LineReader, LoggedCall
from sweep.readers.rocm.bench_calls import NUMBERS, LeftOut
from sweep.readers.rocm.bench_kinds import Options, read_kind

_NAME = re.compile(r"([hsdcz]?)(gemm(?:_batched|_strided_batched)?(?:_ex3?)?)(?:_64)?")
_RECORD = re.compile(rf"{_NAME.pattern},[NTC],\S*")
_POINTER = re.compile(r",0x[0-9a-f]+")
_ARGUMENT = re.compile(r"\([^()]*\)|[^,]+")  # a complex number is (real,imaginary)
_ATOMICS = ("atomics_allowed", "atomics_not_allowed")


@cache
def _parameters(function: str) -> list[str]:
    """Returns a function's parameters, named as rocblas-bench's options where it has them."""
    is_extended = "_ex" in function

    def matrix(name: str) -> list[str]:
        return [
            "pointer",
            *[f"{name}_type"] * is_extended,
            f"ld{name}",
            *[f"stride_{name}"] * ("strided" in function),
        ]

    return [
        *("transposeA", "transposeB", "m", "n", "k", "alpha", *matrix("a"), *matrix("b")),
        *("beta", *matrix("c"), *matrix("d") * is_extended),
        *["batch_count"] * ("batched" in function),
        *["compute_type", "algo", "solution_index", "flags"] * is_extended,
    ]


class RocblasTrace(LineReader):
    """RocblasTrace reads the lines of the GEMM functions, and passes over all others."""

    marker = "rocblas_"

    def records(self, line: str) -> Iterator[str]:
        for piece in line.split(self.marker)[1:]:
            if found := _RECORD.match(piece):
                yield _POINTER.sub(",0", found[0])

    def read(self, record: str, place: str, repeats: int) -> LoggedCall | LeftOut:
        name, *arguments, atomics = _ARGUMENT.findall(record)
        named = _NAME.fullmatch(name)
        assert named
        precision, function = named.groups()
        parameters = _parameters(function)
        is_whole = atomics.startswith(_ATOMICS) and len(arguments) == len(parameters)
        if not is_whole or bool(precision) == ("_ex" in function):
            return CUT_OFF
        options = Options()
        # The application chose the strides, and where D lies.
        switches = {"any_stride": "1", "outofplace": "1", "precision": precision or "s"}
        for key, text in (switches | dict(zip(parameters, arguments, strict=True))).items():
            if key in ("alpha", "beta") and text.startswith("("):
                real, _, imaginary = text.strip("()").partition(",")
                options[key] = Value(real, key, place)
                options[f"{key}i"] = Value(imaginary, key, place)
            else:
                options[key] = Value(text, key, place)
        if function.endswith("_ex3"):
            options["composite_compute_type"] = options.pop("compute_type")
        numbers = {key: options[key].integer(-(2**63), 2**63) for key in NUMBERS if key in options}
        return LoggedCall.of(read_kind("rocblas", function, options).sized(numbers), repeats)
