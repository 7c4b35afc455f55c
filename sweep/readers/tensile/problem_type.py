"""This module reads a Tensile ProblemType, and crosses it with bias and activation axes."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from sweep.core.dtypes import is_complex
from sweep.core.errors import InputError, suggest
from sweep.core.fields import BLOCKS, DERIVATIVES, MX
from sweep.core.workload import Workload
from sweep.readers.fields import Fields
from sweep.readers.tensile.forks import plain_data
from sweep.readers.tensile.size_groups import GROUPED
from sweep.readers.tensile.type_names import read_pair, read_type, type_fields
from sweep.readers.text.yaml_nodes import Node

_READ = """
    OperationType DataType DataTypeA DataTypeB MacDataTypeA MacDataTypeB DestDataType
    ComputeDataType F32XdlMathOp HighPrecisionAccumulate TransposeA TransposeB ComplexConjugateA
    ComplexConjugateB Batched StridedBatched UseBeta UseBias BiasDataTypeList BiasSrc UseScaleAB
    UseScaleCD UseScaleAlphaVec Sparse Activation ActivationType UseE DataTypeE
    Gradient GroupedGemm OutputAmaxD SwizzleTensorA SwizzleTensorB MXBlockA MXBlockB DataTypeMXSA
    DataTypeMXSB
"""
# These shape Tensile's own kernels, or only qualify a feature that cannot run.
_WITHOUT_EFFECT = """
    SilentHighPrecisionAccumulate ActivationHPA ActivationFuncCall ActivationComputeDataType
    ActivationNoGuard SupportUserArgs TileAwareSelection AllowNoFreeDims UseInitialStridesAB
    UseInitialStridesCD IndexAssignmentsA IndexAssignmentsB IndexAssignmentsLD NumIndicesC
    NumIndicesLD DataTypeAmaxD Fp32toFp8SWClip
"""
_FLAGS = {"OutputAmaxD": "amax", "SwizzleTensorA": "swizzle_a", "SwizzleTensorB": "swizzle_b"}
_E8M0 = ("e8", "e8m0")
_CANNOT_RUN = """
    StochasticRounding B2BGemm SetConstStrideA SetConstStrideB SetConstStrideBias MirrorDimsA
    MirrorDimsB MirrorDimsMetadata ZeroPadA ZeroPadB
"""
_KEYS = (*_READ.split(), *_WITHOUT_EFFECT.split(), *_CANNOT_RUN.split())
_ACTIVATIONS = """
    none relu gelu abs clippedrelu leakyrelu sigmoid tanh exp dgelu drelu geluscaling
    silu swish clamp
"""
_OPERATIONS = """
    GEMM TensorContraction ConvolutionForward ConvolutionBackwardData ConvolutionBackwardWeights
"""
_CHOSEN_LATER = ("all", "hipblaslt_all")
_ALONG_M, _ALONG_N, _ALONG_EITHER = 1, 2, 3


def _is_off(node: Node) -> bool:
    if node.is_list or node.is_mapping:
        return not node.raw.value
    return node.is_empty or node.value().text.lower() in ("", "0", "false", "no", "off", "none")


class ProblemType:
    """A ProblemType holds a config's types, transposes and epilogue: all of a GEMM but its size."""

    def __init__(self, node: Node, workload: Workload) -> None:
        self._place, self._notes = node.place, workload.notes
        nodes = node.called("ProblemType").loose_fields(_KEYS)
        self._nodes = {key: each for key, each in nodes.items() if not each.is_empty}
        operation = self._nodes.get("OperationType")
        self.operation = operation.value().choice(_OPERATIONS.split()) if operation else "GEMM"
        self.batched = self._switch("Batched")
        self.uses_beta = self._switch("UseBeta", default=True)
        self._fields = self._read() if self.operation == "GEMM" else {}

    @property
    def is_gemm(self) -> bool:
        return bool(self._fields)

    def for_tensile(self) -> dict[str, Any]:
        """Returns the type to build. Both libraries ask only for batched kernels."""
        stated = {key: plain_data(node) for key, node in self._nodes.items()}
        return {"OperationType": "GEMM"} | stated | {"Batched": True}

    def _switch(self, key: str, default: bool = False) -> bool:
        return self._nodes[key].value().boolean() if key in self._nodes else default

    def _code(self, key: str, most: int) -> int:
        """Reads a small number, for which older files have a boolean."""
        if key not in self._nodes:
            return 0
        value = self._nodes[key].value()
        return value.integer(0, most) if value.text.isdigit() else int(value.boolean())

    def _read(self) -> Fields:
        fields = self._types()
        extras = [*fields["extras"], *self._extras()]
        for name, default in (("A", False), ("B", True)):
            trans = "T" if self._switch(f"Transpose{name}", default) else "N"
            if self._switch(f"ComplexConjugate{name}") and is_complex(fields["a_type"]):
                if trans == "T":
                    trans = "C"
                else:
                    extras.append(f"conjugate_{name.lower()}")
            fields[f"trans_{name.lower()}"] = trans
        if (scale := self._nodes.get("UseScaleAB")) and not _is_off(scale):
            chosen = scale.value().choice(("Scalar", "Vector", "True", "1"))
            fields["scale_a"] = fields["scale_b"] = "vector" if chosen == "Vector" else "scalar"
        fields |= {name: self._switch(key) for key, name in _FLAGS.items()}
        for name in "AB":
            if (block := self._nodes.get(f"MXBlock{name}")) and not _is_off(block):
                named = self._nodes.get(f"DataTypeMXS{name}")
                depth, dtype = block.value().integer(), named.value().text if named else "E8"
                if depth == BLOCKS[MX].depth and dtype.lower() in _E8M0:
                    fields[f"scale_{name.lower()}"] = MX
                else:
                    extras.append("".join(f"MXBlock{name}={depth}x{dtype}".split()))
        if self._switch("GroupedGemm"):
            fields[GROUPED] = True
            self._notes.add(
                self._nodes["GroupedGemm"].place,
                "each size is timed as a group of one; Tensile's client joins them in one group",
            )
        if self._switch("UseE"):
            named = self._nodes.get("DataTypeE")
            fields["e_type"] = read_type(named.value()) if named else fields["d_type"]
        fields["sparse"] = ("none", "a", "b")[self._code("Sparse", most=2)]
        if self._switch("UseScaleCD"):
            fields["scale_c"] = fields["scale_d"] = "scalar"
        if not self._switch("StridedBatched", default=True):
            self._notes.add(
                self._nodes["StridedBatched"].place,
                "a batch of pointers is timed as a strided batch",
            )
        if unused := [key for key in self._nodes if key in _WITHOUT_EFFECT.split()]:
            self._notes.add(self._nodes[unused[0]].place, f"no effect here: {', '.join(unused)}")
        return fields | {"extras": tuple(extras)}

    def _types(self) -> Fields:
        if "DataType" not in self._nodes:
            raise InputError(
                self._place, "ProblemType lacks DataType; add one such as `DataType: s`"
            )

        def operand(key: str, side: int, default: str) -> str:
            return read_pair(self._nodes[key].value())[side] if key in self._nodes else default

        a, b = read_pair(self._nodes["DataType"].value())
        stored = operand("DataTypeA", 0, a), operand("DataTypeB", 1, b)
        multiplied = operand("MacDataTypeA", 0, a), operand("MacDataTypeB", 1, b)
        if operand("F32XdlMathOp", 0, a) == "xf32" and multiplied == ("f32", "f32"):
            multiplied = "xf32", "xf32"
        output = read_type(self._nodes.get("DestDataType", self._nodes["DataType"]).value())
        accumulator = operand("ComputeDataType", 0, output)
        if self._switch("HighPrecisionAccumulate") and accumulator in ("f16", "bf16"):
            accumulator = "f32"
        return type_fields(multiplied, stored, output, accumulator)

    def _extras(self) -> list[str]:
        extras = []
        for key, node in self._nodes.items():
            if key not in _KEYS:
                self._notes.add(
                    node.place, f"{key!r} is not a known key of ProblemType; {suggest(key, _KEYS)}"
                )
            # An unknown key may be a feature of a newer Tensile, which must not be timed as absent.
            if (key not in _KEYS or key in _CANNOT_RUN.split()) and not _is_off(node):
                value = "" if node.is_list or node.is_mapping else f"={node.value().text}"
                extras.append("".join(f"{key}{value}".split()))
        return extras

    def kinds(self, final: Mapping[str, Node]) -> list[Fields]:
        """Returns the fields for each combination of the axes in BenchmarkFinalParameters."""
        bias, alpha_vector = self._code("UseBias", 3), self._code("UseScaleAlphaVec", 3)
        directions = [_ALONG_M]
        if _ALONG_EITHER in (bias, alpha_vector) and (listed := _items(final, "FactorDimArgs")):
            directions = sorted({item.value().integer(0, 1) + _ALONG_M for item in listed})
        kinds = []
        for direction, bias_type, activation in product(
            directions, self._bias_types(final) if bias else [None], self._activations(final)
        ):
            along_n = [
                f"{name}_along=n"
                for name, code in (("bias", bias), ("alpha_vector", alpha_vector))
                if (direction if code == _ALONG_EITHER else code) == _ALONG_N
            ]
            epilogue = {"bias_type": bias_type, "activation": activation.replace("silu", "swish")}
            extras = [*self._fields["extras"], *along_n]
            kind = self._fields | epilogue | {"alpha_vector": bool(alpha_vector)}
            if self._switch("Gradient"):
                extras += self._add_gradient(kind)
            kinds.append(kind | {"extras": tuple(sorted(extras))})
        return kinds

    def _add_gradient(self, kind: Fields) -> list[str]:
        """Makes the bias a gradient, and returns the extras for what has no such meaning."""
        if kind["bias_type"]:
            named = self._nodes.get("BiasSrc")
            kind["bias_gradient"] = named.value().choice("abd") if named else "d"
        if kind["activation"] == "none":
            kind["e_type"] = None  # only a derivative reads it
        is_known = kind["activation"] in ("none", *DERIVATIVES)
        return [] if is_known else [f"the_gradient_of_{kind['activation']}"]

    def _bias_types(self, final: Mapping[str, Node]) -> list[str | None]:
        if listed := _items(final, "BiasTypeArgs"):
            return list(dict.fromkeys(read_type(item.value()) for item in listed))
        offered = _items(self._nodes, "BiasDataTypeList")
        bias_type = read_type(offered[0].value()) if offered else self._fields["d_type"]
        self._notes.add(self._place, f"there are no BiasTypeArgs, so the bias is {bias_type}")
        return [bias_type]

    def _activations(self, final: Mapping[str, Node]) -> list[str]:
        if not self._switch("Activation"):
            return ["none"]
        if node := self._nodes.get("ActivationType"):
            fixed = node.value().choice([*_CHOSEN_LATER, *_ACTIVATIONS.split()])
            if fixed not in _CHOSEN_LATER:
                return [fixed]
        chosen = [
            setting.fields(["Enum"], required=["Enum"])["Enum"].value().choice(_ACTIVATIONS.split())
            for item in _items(final, "ActivationArgs")
            for setting in item.one_or_more()
        ]
        return list(dict.fromkeys(chosen)) or ["none"]


def _items(nodes: Mapping[str, Node], key: str) -> list[Node]:
    return nodes[key].any_items() if key in nodes else []
