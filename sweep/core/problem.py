"""This module defines a problem, which is one column-major GEMM:

E = alpha * alpha_vector[row] * scale_a[row] * scale_b[col] * op(A) op(B)
    + beta * scale_c * C + bias[row]
D = scale_d * activation(E)

docs/operations.md has the variants: block scales, gradients and groups.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any

from sweep.core.dtypes import DTYPES, is_complex, is_sub_byte, resolve_fp8
from sweep.core.errors import InputError
from sweep.core.fields import BLOCKS, DERIVATIVES, MX, READ_FIELD, TRANSPOSES
from sweep.core.ids import chosen_fields, digest
from sweep.core.layout import Layout, stored_shapes
from sweep.core.members import LEADING_DIMENSIONS, Member
from sweep.core.operations import Operation, operation_of
from sweep.core.routing import popularity
from sweep.core.values import Value

_KIND = (
    *("trans_a", "trans_b", "a_type", "b_type", "c_type", "d_type", "compute_type"),
    *("bias_type", "activation", "e_type", "sparse"),
    *("scale_a", "scale_b", "scale_c", "scale_d", "alpha_vector"),
    *("permuted_scales", "swizzle_a", "swizzle_b", "bias_gradient", "amax"),
)
_STORAGE = (*LEADING_DIMENSIONS, *(f"stride_{name}" for name in "abcde"))
_PLACE = "Problem.create"


@dataclass(frozen=True)
class Problem:
    """A Problem is a GEMM's sizes, layouts, types and epilogue. Make one with `Problem.create`."""

    m: int
    n: int
    k: int
    batch: int
    trans_a: str
    trans_b: str
    lda: int
    ldb: int
    ldc: int
    ldd: int
    stride_a: int
    stride_b: int
    stride_c: int
    stride_d: int
    a_type: str
    b_type: str
    c_type: str
    d_type: str
    compute_type: str
    alpha: float
    beta: float
    bias_type: str | None = None
    activation: str = "none"
    # Factors in f32, each one of SCALES. A vector has a value per row of op(A), or per column of
    # op(B). C is scaled before it is added, and D last of all. A and B may have one of BLOCKS.
    scale_a: str = "none"
    scale_b: str = "none"
    scale_c: str = "none"
    scale_d: str = "none"
    alpha_vector: bool = False  # a further factor of the product for each row
    alpha_imag: float = 0.0
    beta_imag: float = 0.0
    clamp_low: float = 0.0  # the bounds of the activation "clamp"
    clamp_high: float | None = None
    # Where it has a type, E is a second output or, for one of DERIVATIVES, an input.
    e_type: str | None = None
    lde: int = 0
    stride_e: int = 0
    sparse: str = "none"  # or the operand, "a" or "b", with two non-zeros in every four along K
    # What the file asks for beyond the fields above, such as "scaleE". It keeps the problem
    # distinct, and stops a simpler one from being timed in its place.
    extras: tuple[str, ...] = ()
    permuted_scales: bool = False  # of MX
    swizzle_a: bool = False
    swizzle_b: bool = False
    # The matrix, "a", "b" or "d", whose sums are an output of `bias_type`. No bias is then added.
    bias_gradient: str = "none"
    amax: bool = False  # D's largest magnitude, before its scale, is an output
    # A group's m and k are those of its largest members, and its n is the sum of all.
    members: tuple[Member, ...] = ()
    # In an MoE layer, k is the hidden size, m the intermediate size, and n the tokens.
    experts: int = 0
    top_k: int = 0
    routing: str = "uniform"  # as `read_routing` returns it
    projection: str = ""  # "up" or "down", in the layer's `parts` alone

    @classmethod
    def create(cls, m: int, n: int, k: int, dtype: str = "f32", **given: Any) -> "Problem":
        """Returns a packed NN problem of one type, with any field overridden by name.

        Raises SweepError for a value that is not valid. Usual spellings such as "fp16" are read.
        """
        given |= {"m": m, "n": n, "k": k, "dtype": dtype}
        problem = cls.fill(**{name: _read_field(name, value) for name, value in given.items()})
        problem.require_consistent(lambda _: _PLACE)
        return problem

    @classmethod
    def create_group(
        cls, members: Iterable[Sequence[int] | str], dtype: str = "f32", **given: Any
    ) -> "Problem":
        """Works like `create` for a grouped GEMM. A member is (m, n, k) or "MxNxK"."""
        if not (listed := tuple(members)):
            raise InputError(_PLACE, "the group has no members; give at least one size")
        return cls.create(1, 1, 1, dtype, members=listed, **given)

    def checked(self) -> "Problem":
        """Puts a problem that was made in any way through the checks of `create`."""
        return self.create(**{field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def fill(cls, m: int, n: int, k: int, dtype: str = "f32", **given: Any) -> "Problem":
        """Works like `create` without its checks, for readers that check values where they are."""
        values: dict[str, Any] = {"batch": 1, "trans_a": "N", "trans_b": "N"} | given
        if members := values.get("members"):
            filled = [each for each in members if not each.is_empty]
            m, k = (max((getattr(each, size) for each in filled), default=0) for size in "mk")
            n = sum(each.n for each in filled)
            values = {name: value for name, value in values.items() if name not in _STORAGE}
            values["members"] = tuple(_without_usual_lds(each, values) for each in members)
        if values.get("experts"):  # its operands lie as the servers have them
            values = {name: value for name, value in values.items() if name not in _STORAGE}
            values |= {"trans_a": "T", "trans_b": "N"}
        shapes = stored_shapes(m, n, k, values["trans_a"], values["trans_b"])
        if values.get("e_type"):
            shapes["e"] = shapes["d"]
        for name, (rows, cols) in shapes.items():
            values.setdefault(f"{name}_type", dtype)
            ld = values.setdefault(f"ld{name}", rows)
            # A lone matrix has no stride, so whatever was given must not tell problems apart.
            if values["batch"] == 1 or f"stride_{name}" not in values:
                values[f"stride_{name}"] = ld * cols
        values.setdefault("compute_type", DTYPES[values["a_type"]].usual_compute)
        # hipBLASLt names a complex compute type by its parts.
        if is_complex(values["a_type"]) and values["compute_type"] in ("f32", "f64"):
            values["compute_type"] += "_c"
        values = {"alpha": 1, "beta": 0} | values
        for name in ("alpha", "beta", "alpha_imag", "beta_imag", "clamp_low", "clamp_high"):
            if values.get(name) is not None:
                # Adding zero turns -0.0 into 0.0, which is equal but would hash to another id.
                values[name] = float(values[name]) + 0.0
        return cls(m=m, n=n, k=k, **values)

    @classmethod
    def from_all_fields(cls, values: dict[str, Any]) -> "Problem":
        """Returns the problem that has this dict, which holds every field, as its own.

        A frozen dataclass sets its fields one by one, which takes a tenth of a long log's time.
        """
        problem = object.__new__(cls)
        object.__setattr__(problem, "__dict__", values)
        return problem

    def require_consistent(self, place_of: Callable[[str], str]) -> None:
        """Raises InputError if fields contradict each other. `place_of` locates a field."""
        for name in ("alpha_imag", "beta_imag"):
            if getattr(self, name) and not is_complex(self.a_type):
                remedy = "remove it, or use f32_c or f64_c"
                raise InputError(place_of(name), f"{name} is given for real types; {remedy}")
        low, high = self.clamp_bounds
        if high < low:
            message = f"clamp_high is below clamp_low; use at least {low:g}"
            raise InputError(place_of("clamp_high"), message)
        if self.activation in DERIVATIVES and not self.e_type:
            raise InputError(place_of("activation"), f"{self.activation} reads E; give e_type")
        if self.bias_gradient != "none" and not self.bias_type:
            raise InputError(place_of("bias_gradient"), "the gradient has no type; give bias_type")
        if self.permuted_scales and MX not in (self.scale_a, self.scale_b):
            remedy = f"remove it, or use the scale {MX}"
            raise InputError(place_of("permuted_scales"), f"only MX scales are permuted; {remedy}")
        if self.experts or self.top_k or self.routing != "uniform":
            self._require_routable(place_of)
        if self.members and not self.k:
            message = "no member has anything to multiply; give one with no size of 0"
            raise InputError(place_of("members"), message)
        for part in self.parts if self.members else ():
            part.require_consistent(lambda _: place_of("members"))
        for name in self.operands:
            _, rows, _, ld, _, _ = self.layout(name)
            if ld < rows:
                raise InputError(
                    place_of(f"ld{name}"),
                    f"ld{name} is {ld}, but {name.upper()} of {self} has {rows} rows; "
                    f"use at least {rows}, or leave it out",
                )

    def _require_routable(self, place_of: Callable[[str], str]) -> None:
        stated = next(name for name in ("top_k", "experts", "routing") if getattr(self, name))
        if not 0 < self.top_k <= self.experts:
            raise InputError(
                place_of(stated),
                f"experts is {self.experts} and top_k {self.top_k}; "
                "give both, with top_k no more than experts",
            )
        counts = popularity(self.routing, self.experts)
        if len(counts) != self.experts or (counts > 0).sum() < self.top_k:
            raise InputError(
                place_of("routing"),
                f"routing has {len(counts)} counts; give one for each of the {self.experts} "
                f"experts, at least {self.top_k} of them above 0",
            )

    @property
    def operands(self) -> str:
        """Returns the letters of the problem's matrices, as `layout` takes them."""
        return "abcde" if self.e_type else "abcd"

    @cached_property
    def id(self) -> str:
        """Returns an id that is stable across releases."""
        return digest(chosen_fields(self))

    @cached_property
    def kind(self) -> tuple[tuple[str, Any], ...]:
        """Returns (name, value) for the fields that decide which code a library loads.

        The sizes are not among them.
        """
        return tuple((name, getattr(self, name)) for name in _KIND)

    @property
    def op(self) -> str:
        return "moe" if self.experts else "grouped" if self.members else "gemm"

    @property
    def operation(self) -> Operation:
        return operation_of(self)

    @property
    def parts(self) -> tuple["Problem", ...]:
        """Returns a group's members that are not empty, MoE's two GEMMs, or else this alone."""
        if self.experts and not self.projection:
            return _projections(self)
        return _parts(self) if self.members else (self,)

    @property
    def flops(self) -> int:
        return self.operation.flops

    @property
    def elements(self) -> int:
        """Returns how many values one launch must read or write at the least."""
        return self.operation.elements

    @property
    def blocks(self) -> dict[str, str]:
        """Returns the block scales, each one of BLOCKS, by the letter of their operand."""
        modes = {"a": self.scale_a, "b": self.scale_b}
        return {name: mode for name, mode in modes.items() if mode in BLOCKS}

    @property
    def features(self) -> list[str]:
        """Names what it needs beyond a dense GEMM's epilogue, for providers that lack it all."""
        needs = {
            "types of under eight bits": any(map(is_sub_byte, self.types)),
            "block scales": self.blocks,
            "swizzled operands": self.swizzle_a or self.swizzle_b,
            "gradients": self.activation in DERIVATIVES or self.bias_gradient != "none",
            "amax": self.amax,
            "groups": self.members,
            "MoE": self.experts,
        }
        return [name for name, is_needed in needs.items() if is_needed]

    @property
    def types(self) -> tuple[str, str, str, str]:
        return self.a_type, self.b_type, self.c_type, self.d_type

    @property
    def reads_c(self) -> bool:
        return bool(self.beta or self.beta_imag)

    @property
    def scales(self) -> dict[str, int]:
        """Returns the number of values in each of the problem's factors, by name in `Operands`."""
        modes = {name: getattr(self, name) for name in ("scale_a", "scale_b", "scale_c", "scale_d")}
        modes["alpha_vector"] = "vector" if self.alpha_vector else "none"
        return {
            name: self.operation.scale(name).layout.span
            for name, mode in modes.items()
            if mode != "none"
        }

    @property
    def clamp_bounds(self) -> tuple[float, float]:
        return self.clamp_low, math.inf if self.clamp_high is None else self.clamp_high

    def layout(self, operand: str) -> Layout:
        """Returns the layout of operand "a", "b", "c", "d" or, if there is one, "e"."""
        shapes = stored_shapes(self.m, self.n, self.k, self.trans_a, self.trans_b)
        rows, cols = shapes["d" if operand == "e" else operand]
        dtype, ld = getattr(self, f"{operand}_type"), getattr(self, f"ld{operand}")
        return Layout(dtype, rows, cols, ld, getattr(self, f"stride_{operand}"), self.batch)

    def for_arch(self, arch: str) -> "Problem":
        """Returns the problem with bare fp8 names replaced by the flavour that `arch` has."""
        a, b, c, d = (resolve_fp8(dtype, arch) for dtype in self.types)
        bias, e = (dtype and resolve_fp8(dtype, arch) for dtype in (self.bias_type, self.e_type))
        if (a, b, c, d, bias, e) == (*self.types, self.bias_type, self.e_type):
            return self
        return replace(self, a_type=a, b_type=b, c_type=c, d_type=d, bias_type=bias, e_type=e)

    def as_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        del values["projection"]
        return values | {
            "extras": " ".join(self.extras),
            "members": " ".join(map(str, self.members)),
            "op": self.op,
        }

    def __str__(self) -> str:
        size = f"{self.m}x{self.n}x{self.k}" + (f"x{self.batch}" if self.batch > 1 else "")
        types = self.a_type if self.a_type == self.b_type else f"{self.a_type}*{self.b_type}"
        if self.d_type != self.b_type:
            types += f"->{self.d_type}"
        words = [size, self.trans_a + self.trans_b, types]
        if self.experts:
            words.append(f"experts={self.experts} top_k={self.top_k}")
        if self.routing != "uniform":
            words.append(f"routing={self.routing if self.routing == 'skewed' else 'recorded'}")
        if self.members:
            words.append(f"members={len(self.members)}")
        if self.sparse != "none":
            words.append(f"sparse={self.sparse}")
        if self.alpha_imag:
            words.append(f"alpha_imag={self.alpha_imag:g}")
        if self.reads_c:
            imaginary = f"{self.beta_imag:+g}i" if self.beta_imag else ""
            words.append(f"beta={self.beta:g}{imaginary}")
        for name in self.scales:
            words.append(name if name == "alpha_vector" else f"{name}={getattr(self, name)}")
        words += filter(partial(getattr, self), ("permuted_scales", "swizzle_a", "swizzle_b"))
        if self.bias_gradient != "none":
            words.append(f"bias_gradient={self.bias_gradient}")
        elif self.bias_type:
            words.append("bias")
        if self.activation == "clamp":
            words.append("clamp={:g}..{:g}".format(*self.clamp_bounds))
        elif self.activation != "none":
            words.append(self.activation)
        if self.e_type:
            words.append(f"e={self.e_type}")
        if self.amax:
            words.append("amax")
        return " ".join([*words, *self.extras])


def _usual_lds(member: Member, trans_a: str, trans_b: str, has_e: bool) -> dict[str, int]:
    shapes = stored_shapes(*member[:3], trans_a, trans_b)
    usual = {f"ld{name}": max(rows, 1) for name, (rows, _) in shapes.items()}
    return usual | ({"lde": usual["ldd"]} if has_e else {})


def _without_usual_lds(member: Member, values: dict[str, Any]) -> Member:
    """Returns the member in the one spelling that all its equals share."""
    usual = _usual_lds(member, values["trans_a"], values["trans_b"], bool(values.get("e_type")))
    padding = {name: ld for name, ld in member.padding.items() if ld != usual.get(name, ld)}
    return Member(*member[:3], **padding)


@lru_cache(256)
def _projections(layer: Problem) -> tuple[Problem, ...]:
    values = {each.name: getattr(layer, each.name) for each in fields(layer)}
    up: dict[str, Any] = {"m": 2 * layer.m, "projection": "up"}
    down: dict[str, Any] = {"m": layer.k, "k": layer.m, "projection": "down"}
    return Problem.fill(**values | up), Problem.fill(**values | down)


@lru_cache(256)
def _parts(group: Problem) -> tuple[Problem, ...]:
    own = ("m", "n", "k", "members", *_STORAGE)
    shared = {
        each.name: getattr(group, each.name) for each in fields(group) if each.name not in own
    }
    kind = group.trans_a, group.trans_b, bool(group.e_type)
    return tuple(
        Problem.fill(*each[:3], group.a_type, **shared | _usual_lds(each, *kind) | each.padding)
        for each in group.members
        if not each.is_empty
    )


def _member_text(member: Member | Sequence[int] | str) -> str:
    return str(member) if isinstance(member, Member | str) else "x".join(map(str, member))


def _read_field(name: str, given: Any) -> Any:
    is_default = hasattr(Problem, name) and given == getattr(Problem, name)
    is_open_bound = name.startswith("clamp_") and given in (-math.inf, math.inf)
    if name == "routing" and not isinstance(given, str):
        given = " ".join(map(str, given))
    if name == "members" and not isinstance(given, str):
        given = " ".join(map(_member_text, given))
        is_default = False
    value = Value(str(given), name, _PLACE)
    if name in ("trans_a", "trans_b"):
        return value.choice(TRANSPOSES)
    if name not in READ_FIELD or is_default or is_open_bound:
        return given
    return READ_FIELD[name](value)
