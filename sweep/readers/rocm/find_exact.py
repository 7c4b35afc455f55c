"""This module reads the config of hipBLASLt's find_exact.py: one kind of GEMM, and its sizes."""

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Timing, Workload
from sweep.readers.fields import Fields
from sweep.readers.text.yaml_nodes import Node

_SECTIONS = ("ProblemType", "TestConfig", "TuningParameters", "ProblemSizes")
_TYPE_KEYS = (
    *("ComputeInputDataType", "ComputeDataType", "TransposeA", "TransposeB", "UseBias"),
    *(f"DataType{name}" for name in "ABCD"),
)
_TIMING_DEFAULTS = {"ColdIter": 20, "Iter": 100, "RotatingBuffer": 512}
_WITHOUT_EFFECT = ("AlgoMethod", "RequestedSolutions", "SolutionIndex", "ApiMethod")


def read_find_exact(root: Node, workload: Workload) -> None:
    bench = root.fields(("Bench", "CreateLogic"), required=["Bench"])["Bench"]
    sections = bench.fields(_SECTIONS, required=["ProblemSizes"])
    kind = _kind(_section(sections, "ProblemType", _TYPE_KEYS, workload))
    timing = _timing(
        _section(sections, "TestConfig", (*_TIMING_DEFAULTS, *_WITHOUT_EFFECT), workload)
    )
    if splits := _section(sections, "TuningParameters", ("SplitK",), workload).get("SplitK"):
        workload.notes.add(splits.place, "SplitK is ignored: each solution runs with its own")
    seen = set()
    for item in sections["ProblemSizes"].items():
        if not item.is_list or len(item.items()) != 4:
            raise InputError(item.place, "a size has four numbers; write `- [M, N, batch, K]`")
        m, n, batch, k = (number.value().integer() for number in item.items())
        problem = Problem.fill(m, n, k, batch=batch, **kind)
        workload.add(problem, timing, calls=0 if problem in seen else 1)  # as upstream
        seen.add(problem)


def _section(
    sections: dict[str, Node], name: str, keys: tuple[str, ...], workload: Workload
) -> dict[str, Node]:
    nodes = sections[name].loose_fields(keys) if name in sections else {}
    for key, node in nodes.items():
        if key not in keys:
            workload.notes.add(node.place, f"{key!r} is not a key of {name}, and is ignored")
    return nodes


def _kind(nodes: dict[str, Node]) -> Fields:
    def dtype(key: str, default: str = "f32") -> str:
        if key not in nodes:
            return default
        value = nodes[key].value()
        return "bf16" if value.text.upper() == "B" else value.element_type()

    def switch(key: str) -> bool:
        return key in nodes and nodes[key].value().boolean()

    multiplied, compute = dtype("ComputeInputDataType"), dtype("ComputeDataType")
    a, b = dtype("DataTypeA", multiplied), dtype("DataTypeB", multiplied)
    if compute == "f32" and not a == b == multiplied:
        compute = "f32_bf16" if multiplied == "bf16" else "f32_f16"
    elif "ComputeDataType" in nodes:
        compute = nodes["ComputeDataType"].value().compute_type()
    return {
        "a_type": a,
        "b_type": b,
        "c_type": dtype("DataTypeC"),
        "d_type": dtype("DataTypeD"),
        "compute_type": compute,
        "trans_a": "T" if switch("TransposeA") else "N",
        "trans_b": "T" if switch("TransposeB") else "N",
        "bias_type": dtype("DataTypeD") if switch("UseBias") else None,
    }


def _timing(nodes: dict[str, Node]) -> Timing:
    cold, hot, rotating_mib = (
        nodes[key].value().integer(least=1 if key == "Iter" else 0) if key in nodes else default
        for key, default in _TIMING_DEFAULTS.items()
    )
    return Timing(cold, hot, rotating_mib * MIB)
