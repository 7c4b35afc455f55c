"""This module reads hipblaslt-sequence YAML, a list of layers that are timed as one pass."""

from typing import Any

from sweep.core.errors import InputError
from sweep.core.fields import LARGEST_STRIDE
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.values import LARGEST_EXTENT
from sweep.core.workload import Layer, LayerSequence, Timing, Workload
from sweep.readers.rocm.epilogues import EPILOGUES
from sweep.readers.text.yaml_nodes import Node

_DEFAULT_COLD_PASSES = 1000
_SETTINGS = ("PrintKernelInfo", "Rotating", "ColdIter", "Iter", "MaxWorkspaceSize", "UseGraphMode")
_TYPE_KEYS = {f"DataType{name.upper()}": f"{name}_type" for name in "abcd"}
_REQUIRED = ("Size", "Alpha", "Beta", "TransposeA", "TransposeB", *_TYPE_KEYS, "ComputeType")
_LAYER_KEYS = ("LayerType", *_REQUIRED, "Name", "Epilogue", "BiasType", "AlgoIndex")
_EPILOGUE_PREFIX = "HIPBLASLT_EPILOGUE_"


def read_sequence(root: Node, workload: Workload) -> None:
    top = root.fields(("GeneralSettings", "Layers"), required=["Layers"])
    general = top.get("GeneralSettings")
    settings = {}
    if general and not general.is_empty:
        # Newer versions choose their clock and size their own timing; here the race does that.
        ignored = [key for key in general.names() if key.startswith(("Adaptive", "UseGpuTimer"))]
        nodes = general.fields((*_SETTINGS, *ignored))
        settings = {key: node.value() for key, node in nodes.items()}
        for key in ignored:
            workload.notes.add(
                nodes[key].place, f"{key} has no effect: device events time Iter passes"
            )

    def number(key: str, default: int, least: int = 0, most: int = LARGEST_EXTENT) -> int:
        return settings[key].integer(least, most) if key in settings else default

    def switch(key: str) -> bool:
        return key in settings and settings[key].boolean()

    timing = Timing(
        cold=number("ColdIter", _DEFAULT_COLD_PASSES),
        hot=number("Iter", Timing.hot, least=1),
        rotating_bytes=number("Rotating", 0) * MIB,
        workspace_bytes=number("MaxWorkspaceSize", Timing.workspace_bytes, most=LARGEST_STRIDE),
    )
    layers = tuple(
        _read_layer(node.called(f"layer {position}"))
        for position, node in enumerate(top["Layers"].items(), start=1)
    )
    problems = [layer.problem for layer in layers if layer.problem]
    if not problems:
        raise InputError(top["Layers"].place, "no layer is a GEMM; add one with `LayerType: GEMM`")
    for problem in problems:
        workload.add(problem, timing)
    sequence = LayerSequence(
        root.file, layers, timing, switch("UseGraphMode"), switch("PrintKernelInfo")
    )
    if all(sequence.id != known.id for known in workload.sequences):
        workload.sequences.append(sequence)


def _read_layer(node: Node) -> Layer:
    nodes = node.fields(_LAYER_KEYS, required=["LayerType"])
    name = nodes["Name"].value().text if "Name" in nodes else ""
    name = f"{node.name} ({name})" if name else node.name
    if nodes["LayerType"].value().choice(("GEMM", "FLUSH")) == "FLUSH":
        return Layer(name, None)
    node.fields(_LAYER_KEYS, required=_REQUIRED)

    sizes = [item.value().integer() for item in nodes["Size"].items()]
    if len(sizes) not in (3, 4):
        raise InputError(
            nodes["Size"].place, f"Size is {sizes}; write [M, N, K] or [M, N, K, batch]"
        )
    fields: dict[str, Any] = dict(zip(("m", "n", "k", "batch"), sizes, strict=False))
    fields |= {field: nodes[key].value().element_type() for key, field in _TYPE_KEYS.items()}
    compute = nodes["ComputeType"].value()
    problem = Problem.fill(
        **fields,
        **_read_epilogue(node, nodes),
        trans_a="T" if nodes["TransposeA"].value().boolean() else "N",
        trans_b="T" if nodes["TransposeB"].value().boolean() else "N",
        alpha=nodes["Alpha"].value().number(),
        beta=nodes["Beta"].value().number(),
        compute_type=compute.compute_type() if compute.text else "f32",
    )
    index = nodes["AlgoIndex"].value().integer(least=-1) if "AlgoIndex" in nodes else -1
    return Layer(name, problem, None if index == -1 else index)


def _read_epilogue(layer: Node, nodes: dict[str, Node]) -> dict[str, Any]:
    if "Epilogue" not in nodes:
        return {}
    chosen = nodes["Epilogue"].value().choice([_EPILOGUE_PREFIX + name for name in EPILOGUES])
    epilogue = EPILOGUES[chosen.removeprefix(_EPILOGUE_PREFIX)]
    if epilogue.has_bias and "BiasType" not in nodes:
        raise InputError(
            nodes["Epilogue"].place,
            f"{layer.name} has {chosen} but no BiasType; add `BiasType: f16_r`",
        )
    bias_type = nodes["BiasType"].value().element_type() if epilogue.has_bias else None
    return epilogue.fields(bias_type, e_type=nodes["DataTypeD"].value().element_type())
