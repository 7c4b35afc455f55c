"""This module reads what a bench program's options say about a GEMM, apart from its sizes."""

import math
import re
from typing import Any

from sweep.core.dtypes import is_complex
from sweep.core.fields import (
    ACTIVATIONS,
    BLOCKS,
    DERIVATIVES,
    LARGEST_STRIDE,
    MX,
    SCALES,
    TRANSPOSES,
)
from sweep.core.members import read_members
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.values import Value
from sweep.core.workload import Timing
from sweep.readers.rocm.bench_calls import CallKind

_GEMM_FUNCTIONS = {
    "rocblas": re.compile(r"gemm(_batched|_strided_batched)?(_ex3?)?"),
    "hipblaslt": re.compile("matmul"),
    "hipsparselt": re.compile(r"spmm(_batched|_strided_batched)?"),
}
# These change the computation, and have no field of their own in a Problem.
_EXTRAS = """amaxScaleA amaxScaleB batch_mode bias_stride scaleE scaleD_vector compute_input_typeA
    compute_input_typeB composite_compute_type"""
_UNSET_TYPES = ("default", "non-supported", "non-supported type", "invalid")
# These steer how hipblaslt-bench times or launches a solution, and leave the problem as it is.
_NOT_FOLLOWED = """adaptive sm_count_target cotenant-cus streamk_tile_scheduling
    hybrid_assignment_policy uniform_summation_order"""
_SWITCHED_FIELDS = {"amaxD": "amax", "swizzleA": "swizzle_a", "swizzleB": "swizzle_b"}
_MX_MODE, _PERMUTED_MX_MODE = 3, 1001
_SCALES = dict(enumerate((*SCALES, MX))) | {_PERMUTED_MX_MODE: MX}
_SCALE_LETTERS = {"s": 1, "v": 2}  # as in 2024
# This maps hipSPARSELt's activations to how many arguments each takes.
_SPARSE_ACTIVATIONS = {
    **dict.fromkeys(("none", "relu", "sigmoid", "abs"), 0),
    "gelu": 1,
    "leakyrelu": 1,
    "clippedrelu": 2,
    "tanh": 2,
}


class Options(dict[str, Value]):
    """Options maps a call's long option names, without dashes, to their values.

    A switch that is off is absent.
    """

    dashes = ""  # before a name in a note

    def integer(self, name: str, default: int, least: int = 0, most: int = 2**31 - 1) -> int:
        return self[name].integer(least, most) if name in self else default

    def element_type(self, name: str, default: str) -> str:
        return self[name].element_type() if name in self else default

    def output_type(self, name: str, default: str) -> str:
        """Returns the type, or `default` where it is absent or a log says that it is not set."""
        unset = name not in self or self[name].text in _UNSET_TYPES
        return default if unset else self[name].element_type()

    def scale_mode(self, operand: str) -> int:
        """Returns the bench program's number for a kind of scale, as in _SCALES."""
        name = f"scale{operand.upper()}"
        if operand in "cd":
            return self.integer(name, 0, most=1)
        return (name in self and _SCALE_LETTERS.get(self[name].text)) or self.integer(name, 0)

    def transpose(self, name: str) -> str:
        return self[name].choice(TRANSPOSES) if name in self else "N"


def bench_scale(problem: Problem, operand: str) -> int:
    """Returns the number that hipblaslt-bench has for one of a problem's scales."""
    if (mode := getattr(problem, f"scale_{operand}")) != MX:
        return SCALES.index(mode)
    return _PERMUTED_MX_MODE if problem.permuted_scales else _MX_MODE


def library_of(function: str) -> str | None:
    """Returns the library that has this GEMM function, if any does."""
    return next((name for name, gemm in _GEMM_FUNCTIONS.items() if gemm.fullmatch(function)), None)


def read_kind(library: str, function: str, options: Options) -> CallKind:
    notes: list[str] = []
    fields: dict[str, Any] = {
        name: options[name].number() for name in ("alpha", "beta") if name in options
    }
    if library == "rocblas":
        _add_rocblas_fields(fields, options, function, notes)
    elif library == "hipblaslt":
        _add_hipblaslt_fields(fields, options, notes)
    else:
        _add_hipsparselt_fields(fields, options, notes)
    for name in ("alpha", "beta"):
        if f"{name}i" in options and (imaginary := options[f"{name}i"].number()):
            if is_complex(fields["a_type"]):
                fields[f"{name}_imag"] = imaginary
            else:
                notes.append(f"{options.dashes}{name}i is ignored, since the types are real")
    in_place = library == "rocblas" and not ("_ex" in function and "outofplace" in options)
    if in_place:
        fields["d_type"] = fields["c_type"]
    has_bias_stride = library == "hipsparselt" and "strided" in function and "bias_type" in fields
    group = options.get("grouped_gemm")
    return CallKind(
        library,
        function,
        fields=vars(Problem.fill(1, 1, 1, **fields)),
        timing=_timing(options),
        notes=tuple(notes),
        dashes=options.dashes,
        any_stride="any_stride" in options,
        in_place=in_place,
        row_major=_row_major(options),
        bias_stride=options.integer("bias_stride", 0, least=-1) if has_bias_stride else 0,
        members=read_members(group) if group and "x" in group.text else (),
    )


def _extras(options: Options) -> tuple[str, ...]:
    extras = []
    for name in _EXTRAS.split():
        text = options[name].text if name in options else "0"
        if not re.fullmatch(r"-?0*\.?0*|invalid|non-supported", text):
            extras.append(name if text == "1" else f"{name}={text}")
    if (group := options.get("grouped_gemm")) and "x" not in group.text:
        extras.append("a_group_of_unknown_members")  # a row of results has only their number
    return tuple(sorted(extras))


def _row_major(options: Options) -> str:
    """Returns the operands that hipSPARSELt stores by rows. Order N means the common order."""
    common = options["order"].choice(("C", "R")) if "order" in options else "C"
    own = {name: options.get(f"order_{name}") for name in "abcd"}
    orders = {name: each.choice(("C", "R", "N")) if each else "N" for name, each in own.items()}
    return "".join(name for name, order in orders.items() if order.replace("N", common) == "R")


def _add_rocblas_fields(
    fields: dict[str, Any], options: Options, function: str, notes: list[str]
) -> None:
    fields |= {f"trans_{name}": options.transpose(f"transpose{name.upper()}") for name in "ab"}
    precision, extended = options.element_type("precision", "f32"), "_ex" in function
    types = {f"{name}_type": options.element_type(f"{name}_type", precision) for name in "abcd"}
    fields |= types if extended else dict.fromkeys(types, precision)
    if not extended and set(types.values()) != {precision}:
        notes.append(f"{function} takes its type from -r; use {function}_ex for --a_type and so on")
    fields["compute_type"] = precision
    if extended and "compute_type" in options:
        fields["compute_type"] = options["compute_type"].compute_type()
    if options.integer("math_mode", 0) == 1 and fields["a_type"] == "f32":
        fields["compute_type"] = "xf32"
    fields["extras"] = _extras(options)
    if "flush_batch_count" in options:
        notes.append(
            f"{options.dashes}flush_batch_count is ignored; "
            f"{options.dashes}flush_memory_size sets the rotating bytes"
        )
    if "_batched" in function and "strided" not in function:
        notes.append(f"{function} takes arrays of pointers; it is timed as a packed strided batch")


def _add_scales(fields: dict[str, Any], options: Options, notes: list[str]) -> None:
    modes = {name: options.scale_mode(name) for name in "abcd"}
    fields["permuted_scales"] = _PERMUTED_MX_MODE in modes.values()
    for name, mode in modes.items():
        # ROCm 7.0 lets these say how large a block is.
        sides = (options.integer(f"scale{name.upper()}Block{x}Size", 0) for x in ("Row", "Col"))
        if mode not in _SCALES or (mode == _MX_MODE and fields["permuted_scales"]):
            fields["extras"] += (f"scale{name.upper()}={mode}",)
        elif mode == _MX_MODE and (block := math.prod(sides)) not in (0, BLOCKS[MX].depth):
            fields["extras"] += (f"scale{name.upper()}_block={block}",)
        else:
            fields[f"scale_{name}"] = _SCALES[mode]
    if "scaleAlpha_vector" in options:
        _use_alpha_vector(fields, "hipblaslt", options, notes)


def _use_alpha_vector(
    fields: dict[str, Any], library: str, options: Options, notes: list[str]
) -> None:
    fields["alpha_vector"] = True
    if fields.pop("alpha", 1) != 1:
        notes.append(
            f"{options.dashes}alpha is ignored: {library}-bench puts the alpha vector in its place"
        )


def _add_gradient(fields: dict[str, Any], options: Options) -> None:
    """Turns the activation into its derivative, and the bias into its gradient."""
    activation, source = fields.get("activation", "none").removeprefix("d"), "d"
    if f"d{activation}" in DERIVATIVES:
        fields["activation"] = f"d{activation}"
        fields["e_type"] = options.output_type("aux_type", fields["d_type"])
    elif activation != "none":
        fields["extras"] += (f"the_gradient_of_{activation}",)
    elif "bias_source" in options:
        source = options["bias_source"].choice("abd")
    if "bias_type" in fields:
        fields["bias_gradient"] = source


def _add_epilogue(fields: dict[str, Any], options: Options, notes: list[str]) -> None:
    # Logs name these types even where there is no bias, and no E.
    if "bias_vector" in options:
        fields["bias_type"] = options.output_type("bias_type", fields["d_type"])
    if "activation_type" in options:
        fields["activation"] = options["activation_type"].choice((*ACTIVATIONS, *DERIVATIVES))
    if "gradient" in options or fields.get("activation") in DERIVATIVES:
        _add_gradient(fields, options)
    elif "use_e" in options:
        fields["e_type"] = options.output_type("aux_type", fields["d_type"])
    first, second = options.get("activation_arg1"), options.get("activation_arg2")
    low = first.number() if first else 0
    high = second.number() if second and second.text.lower() != "inf" else None
    if fields.get("activation") == "clamp":
        if second and high is not None and high < low:
            raise second.error(f"which is below the clamp's lower bound; use at least {low:g}")
        fields |= {"clamp_low": low, "clamp_high": high}
    elif low or high:
        notes.append(
            f"{options.dashes}activation_arg1 and {options.dashes}activation_arg2 are ignored: "
            "only clamp has arguments"
        )


def _add_hipblaslt_fields(fields: dict[str, Any], options: Options, notes: list[str]) -> None:
    fields |= {f"trans_{name}": options.transpose(f"trans{name.upper()}") for name in "ab"}
    precision = options.element_type("precision", "f16")
    fields |= {f"{name}_type": options.element_type(f"{name}_type", precision) for name in "abcd"}
    compute = options.get("compute_type")
    fields["compute_type"] = compute.compute_type() if compute else "f32"
    fields |= {name: option in options for option, name in _SWITCHED_FIELDS.items()}
    fields["extras"] = _extras(options)
    _add_scales(fields, options, notes)
    _add_epilogue(fields, options, notes)
    if options.integer("splitk", 0) or options.integer("wgm", 0):
        notes.append(
            f"{options.dashes}splitk and {options.dashes}wgm are ignored: "
            "each solution runs with its own values"
        )
    notes += [
        f"{options.dashes}{name} is ignored: solutions are launched and timed as usual"
        for name in _NOT_FOLLOWED.split()
        if name in options and options[name].text != "0"
    ]
    fields["extras"] = tuple(sorted(fields["extras"]))


def _add_hipsparselt_fields(fields: dict[str, Any], options: Options, notes: list[str]) -> None:
    fields |= {f"trans_{name}": options.transpose(f"transpose{name.upper()}") for name in "ab"}
    precision = options.element_type("precision", "f16")
    fields |= {f"{name}_type": options.element_type(f"{name}_type", precision) for name in "abcd"}
    fields["sparse"] = "b" if "sparse_b" in options else "a"
    if "compute_type" in options:
        fields["compute_type"] = options["compute_type"].compute_type()
    if "bias_vector" in options:
        usual = fields["a_type"] if fields["a_type"] in ("f16", "bf16") else "f32"
        fields["bias_type"] = options.output_type("bias_type", usual)
    if "alpha_vector_scaling" in options:
        _use_alpha_vector(fields, "hipsparselt", options, notes)
    extras = [f"order_{name}=R" for name in _row_major(options)]
    activation = _sparse_activation(options)
    if activation in ACTIVATIONS:
        fields["activation"] = activation
    else:
        extras.append(f"activation={activation}")
    fields["extras"] = tuple(sorted(extras))


def _sparse_activation(options: Options) -> str:
    """Returns the activation's name with the arguments that change it, as in clippedrelu(0,6)."""
    if "activation_type" not in options:
        return "none"
    name = options["activation_type"].choice(_SPARSE_ACTIVATIONS)
    arguments = ["1" if name == "gelu" else "0", "inf"][: _SPARSE_ACTIVATIONS[name]]
    for position in range(len(arguments)):
        if (value := options.get(f"activation_arg{position + 1}")) and value.text.lower() != "inf":
            arguments[position] = repr(value.number() + 0.0).removesuffix(".0")
    plain = not arguments or (name, arguments) == ("gelu", ["1"])
    return name if plain else f"{name}({','.join(arguments)})"


def _timing(options: Options) -> Timing:
    # A library's log prints 0 for these, which means that they are not set.
    logged = options.integer("iters", 1) == 0
    cold, rotating_mib = options.integer("cold_iters", Timing.cold), options.integer("rotating", 0)
    rotating_bytes = None
    if rotating_mib or ("rotating" in options and not logged):
        rotating_bytes = rotating_mib * MIB
    if "flush_memory_size" in options:
        rotating_bytes = options.integer("flush_memory_size", 0, most=LARGEST_STRIDE)
    return Timing(
        cold=Timing.cold if logged and not cold else cold,
        hot=options.integer("iters", 0) or Timing.hot,
        rotating_bytes=rotating_bytes,
        workspace_bytes=options.integer("workspace", Timing.workspace_bytes, most=LARGEST_STRIDE),
        flush="flush" in options,
    )
