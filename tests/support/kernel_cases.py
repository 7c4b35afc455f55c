"""Seeded pairs of a ragged problem and a kernel, in which every parameter varies."""

import random
from contextlib import ExitStack, closing, suppress

from sweep.core.dtypes import is_complex
from sweep.core.layout import stored_shapes
from sweep.core.operands import Span
from sweep.core.problem import Problem
from sweep.kernels.launch import split_of
from sweep.kernels.parameters import Rejected
from sweep.kernels.resolve import Resolver
from sweep.providers.base import Solution
from sweep.worker.operands.buffers import Buffers
from sweep.worker.operands.footprint import Footprint
from sweep.worker.operands.validator import Validator

# A, B, the output and the compute type.
TYPES = [
    ("f32", "f32", "f32", "f32"),
    ("bf16", "bf16", "bf16", "f32"),
    ("f16", "f16", "f16", "f32"),
    ("f64", "f64", "f64", "f64"),
    ("i8", "i8", "i32", "i32"),
    ("f8", "f8", "bf16", "f32"),
    ("f32", "f32", "f32", "xf32"),
    ("f8", "f16", "f16", "f32_f16"),
    ("f32_c", "f32_c", "f32_c", "f32_c"),
    ("f32", "f32", "f32", "f32_bf16"),
    ("f8", "bf8", "f32", "f32"),
    ("f8_fnuz", "bf8_ocp", "f8_fnuz", "f32"),
    ("f64_c", "f64_c", "f64_c", "f64_c"),
    ("i8", "i8", "i8", "i32"),
    ("bf8_fnuz", "f8_ocp", "f8_ocp", "f32"),
    ("bf16", "bf16", "f32", "f32"),
    ("bf8", "f8", "bf8", "f32"),
]
_CHOICES = {
    "PrefetchGlobalRead": (0, 1, 2, 2, 3),
    "PrefetchLocalRead": (0, 1),
    "1LDSBuffer": (0, 0, 1),
    "DirectToLds": (0, 1, 1),
    "TransposeLDS": (-1, 0, 1, 2),
    "LocalReadVectorWidth": (-1, -1, 1, 2, 4, 8, 16),
    "StoreVectorWidth": (-1, 1, 2, 4),
    "GlobalSplitU": (1, 1, 2, 3),
    "StreamK": (0, 0, 0, 1, 2, 3),
    "WorkGroupMapping": (1, 2, 8, -2),
    "WorkGroupMappingXCC": (1, 2, 3),
    "WorkGroupMappingXCCGroup": (-1, 0, 4),
    "StaggerU": (0, 2, 32),
    "StaggerUStride": (16, 256),
    "StaggerUMapping": (0, 1, 2, 3),
} | {
    name + side: values
    for side in "AB"
    for name, values in {
        "VectorWidth": (-1, 1, 2, 4),
        "GlobalReadVectorWidth": (-1, 1, 2, 4, 16),
        "LdsPad": (-1, -1, -1, 0, 1, 4, 8, 16),
        "LdsBlockSizePerPad": (-1, -1, 0, 48, 128, 512),
        "WaveSeparateGlobalRead": (0, 1),
    }.items()
}


def _settings(rng, on_matrix_cores):
    settings = {name: rng.choice(values) for name, values in _CHOICES.items()}
    teams = rng.choice([1, 1, 1, 2, 4])
    if not on_matrix_cores:
        threads = rng.choice([(8, 8), (16, 8), (4, 16), (5, 7), (16, 16)])
        return settings | {
            "WorkGroup": (*threads, teams),
            "ThreadTile": tuple(rng.choices([1, 2, 3, 4, 8], k=2)),
            "DepthU": rng.choice([4, 8, 12, 16, 32]),
        }
    size, depth = rng.choice([(16, 16), (16, 32), (16, 128), (32, 8), (32, 16), (32, 64)])
    repeats = rng.choices([1, 2, 3, 4] if size == 16 else [1, 2], k=2)
    return settings | {
        "MatrixInstruction": (size, size, depth, 1, 1, *repeats, *rng.choices([1, 2], k=2)),
        "WorkGroup": (1, 1, teams),
        "DepthU": rng.choice([16, 32, 48, 64, 128, 256]),
    }


def _problem(rng, types, longest):
    a_type, b_type, output, compute = types
    # An odd size forces scalar loads, so most are ragged only against the tile.
    unit = rng.choice([1, 2, 4, 16, 16])
    m, n, k = (unit * rng.randint(-(-longest // 3 // unit), longest // unit) for _ in "mnk")
    k *= 2
    trans_a, trans_b = rng.choices("NTC" if is_complex(a_type) else "NT", k=2)
    fields = {"batch": rng.choice([1, 1, 2]), "alpha": rng.choice([1, -2])}
    fields["beta"] = rng.choice([0, 1, 2])
    for name, (rows, columns) in stored_shapes(m, n, k, trans_a, trans_b).items():
        fields[f"ld{name}"] = ld = rows + unit * rng.randint(0, 2)
        broadcast = name != "d" and rng.random() < 0.2
        fields[f"stride_{name}"] = 0 if broadcast else ld * columns + unit * rng.randint(0, 3)
    if is_complex(a_type):
        fields |= {"alpha_imag": rng.choice([0, 0.5]), "beta_imag": rng.choice([0, -1])}
    elif output != "i32":
        fields["bias_type"] = rng.choice([None, "f64" if output == "f64" else "f32"])
        fields["activation"] = rng.choice(["none", "relu", "gelu"])
        fields["alpha_vector"] = rng.random() < 0.3
        if "8" in a_type:
            fields |= {f"scale_{x}": rng.choice(["none", "scalar", "vector"]) for x in "ab"}
            fields |= {f"scale_{x}": rng.choice(["none", "scalar"]) for x in "cd"}
    fields |= {"a_type": a_type, "b_type": b_type, "compute_type": compute}
    return Problem.create(m, n, k, output, trans_a=trans_a, trans_b=trans_b, **fields)


def draw_cases(target, count, seed, longest=100):
    """The types take turns, and two cases in three ask for matrix cores."""
    rng, cases = random.Random(f"{seed} {target.arch}"), []
    while len(cases) < count:
        types = TYPES[len(cases) % len(TYPES)]
        problem = _problem(rng, types, longest).for_arch(target.arch)
        with suppress(Rejected):
            settings = _settings(rng, on_matrix_cores=(len(cases) + seed) % 3 > 0)
            cases.append((problem, Resolver(problem, target).resolve(settings)))
    return cases


def _alone(runtime, matrix, cleanup):
    """A copy that ends where its allocation does, so that a sanitizer sees any read beyond it."""
    layout = matrix.layout
    size_bytes = layout.span_bytes - (layout.ld - layout.rows) * layout.element_bytes
    cleanup.callback(runtime.free, address := runtime.allocate(size_bytes))
    runtime.copy(address, Span(matrix.address, size_bytes))
    return matrix._replace(address=address)


def fault_of(provider, target, problem, kernel, judge=None):
    """What is wrong with the kernel's result. `judge` is the runtime that fills and checks."""
    judge = judge or provider.runtime
    launch = provider.prepare(problem, Solution("", handle=kernel))
    footprint = Footprint(problem, split_of(kernel, problem, target).workspace_bytes, True)

    def launch_and_wait(operands):
        with ExitStack() as cleanup:
            names = problem.operation.inputs()
            inputs = {name: _alone(judge, getattr(operands, name), cleanup) for name in names}
            launch(operands._replace(**inputs))
            provider.runtime.synchronize()

    with closing(Buffers(judge, problem, footprint, copies=1, seed=0)) as buffers:
        validator = Validator(judge, problem, buffers)
        validator.repair()
        return validator.fault(launch_and_wait)
