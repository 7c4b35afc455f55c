import pytest

from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Layer, Timing
from sweep.readers import read_files
from tests.support.command import ROOT

EXAMPLE = ROOT / "configs/sequence.yaml"
ONE_LAYER = """\
Layers:
  - LayerType: GEMM
    Size: [2, 3, 4, 5]
    Alpha: 2
    Beta: 0.5
    TransposeA: false
    TransposeB: true
    DataTypeA: f8_r
    DataTypeB: f16_r
    DataTypeC: f32_r
    DataTypeD: bf16_r
    ComputeType: f32_f16_r
"""


def test_the_example():
    [sequence] = read_files([EXAMPLE]).sequences
    both = {"dtype": "f16", "trans_a": "T", "bias_type": "f16"}
    assert sequence.layers == (
        Layer("layer 1 (up)", Problem.create(512, 32, 128, activation="relu", **both)),
        Layer("layer 2 (down)", Problem.create(128, 32, 512, **both)),
        Layer("layer 3", None),
    )
    assert sequence.timing == Timing(20, 10, 64 * MIB)
    assert (sequence.print_kernel_info, sequence.use_graph) == (True, False)


def test_each_key_reaches_its_field(problems):
    types = {"a_type": "f8", "b_type": "f16", "d_type": "bf16", "compute_type": "f32_f16"}
    assert problems(ONE_LAYER) == [
        Problem.create(2, 3, 4, batch=5, alpha=2, beta=0.5, trans_b="T", **types)
    ]


def test_an_empty_compute_type_is_f32(problems):
    assert problems(ONE_LAYER.replace("f32_f16_r", ""))[0].compute_type == "f32"


@pytest.mark.parametrize("settings", ["", "GeneralSettings:\n", "GeneralSettings: {}\n"])
def test_the_defaults_are_upstreams(read, settings):
    [sequence] = read(settings + ONE_LAYER).sequences
    assert sequence.timing == Timing(1000, 10, 0, 128 * MIB)
    assert (sequence.print_kernel_info, sequence.use_graph) == (False, False)


def test_settings(read):
    workload = read(
        "GeneralSettings:\n  Adaptive: true\n  ColdIter: 0\n  Iter: 7\n  Rotating: 5000\n"
        "  MaxWorkspaceSize: 8589934592\n  UseGraphMode: true\n" + ONE_LAYER
    )
    [sequence] = workload.sequences
    assert (sequence.timing, sequence.use_graph) == (Timing(0, 7, 5000 * MIB, 2**33), True)
    assert workload.notes.lines() == [
        "in:2: Adaptive has no effect: device events time Iter passes"
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("DEFAULT", ("none", None, False, "none")),
        ("RELU", ("relu", None, False, "none")),
        ("GELU_BIAS", ("gelu", "f32", False, "none")),
        ("GELU_AUX", ("gelu", None, True, "none")),
        ("DGELU", ("dgelu", None, True, "none")),
        ("BGRADB", ("none", "f32", False, "b")),
        ("SWISH_BIAS_EXT", ("swish", "f32", False, "none")),
    ],
)
def test_epilogues(problems, name, expected):
    [problem] = problems(f"{ONE_LAYER}    Epilogue: HIPBLASLT_EPILOGUE_{name}\n    BiasType: f32_r")
    has_e = problem.e_type == problem.d_type
    assert (problem.activation, problem.bias_type, has_e, problem.bias_gradient) == expected


def test_equal_layers_are_one_problem_and_keep_their_own_indices(read):
    layer = ONE_LAYER.removeprefix("Layers:\n")
    workload = read(f"{ONE_LAYER}    AlgoIndex: 0\n{layer}    AlgoIndex: -1\n")
    assert [entry.calls for entry in workload.entries.values()] == [2]
    assert [layer.algo_index for layer in workload.sequences[0].layers] == [0, None]


def test_a_sequence_given_twice_is_timed_once():
    assert len(read_files([EXAMPLE, EXAMPLE]).sequences) == 1


@pytest.mark.parametrize(
    ("text", "start", "remedy"),
    [
        ("GeneralSettings:\n  Iter: 1", "in:1: the file lacks Layers", "add it here"),
        ("Layers:\n", "in:1: Layers is empty", "write a list"),
        ("Layers:\n- LayerType: FLUSH", "in:2: no layer is a GEMM", "`LayerType: GEMM`"),
        ("GeneralSettings:\n  Iter: 0\n" + ONE_LAYER, "in:2: Iter is '0'", "use 1 to"),
        ("GeneralSettings:\n  Iters: 5\n" + ONE_LAYER, "in:2: 'Iters' is not", "mean Iter?"),
        (ONE_LAYER.replace("GEMM", "CONV"), "in:2: LayerType is 'CONV'", "GEMM, FLUSH"),
        (ONE_LAYER.replace("    Beta: 0.5\n", ""), "in:2: layer 1 lacks Beta", "add it here"),
        (ONE_LAYER.replace(", 4, 5", ""), "in:3: Size is [2, 3]", "write [M, N, K]"),
        (ONE_LAYER.replace("2, 3, 4, 5", "1,024, 8, 8"), "in:3: Size is '024'", "separator"),
        (ONE_LAYER.replace("false", "N"), "in:6: TransposeA is 'N'", "write true or false"),
        (ONE_LAYER.replace("bf16_r", "bf17_r"), "in:11: DataTypeD is 'bf17_r'", "mean bf16_r?"),
        (ONE_LAYER + "    AlgoIndex: -2", "in:13: AlgoIndex is '-2'", "use -1 to"),
        (ONE_LAYER + "    Epilogue: TANH", "in:13: Epilogue is 'TANH'", "HIPBLASLT_EPILOGUE_RELU"),
        (
            ONE_LAYER + "    Epilogue: HIPBLASLT_EPILOGUE_BIAS",
            "in:13: layer 1 has HIPBLASLT_EPILOGUE_BIAS but no BiasType",
            "add `BiasType: f16_r`",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_errors(refusal, text, start, remedy):
    message = refusal(text)
    assert message.startswith(start)
    assert remedy in message
