import csv

import pytest

from sweep.app.inputs import load_workload
from sweep.core.errors import InputError
from sweep.core.kernel_spaces import Forks
from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Timing
from sweep.readers import read_files
from sweep.readers.defaults import InputDefaults
from tests.support.command import ROOT, shared

PLAIN = "DataInitTypeAlpha: 1, DataInitTypeBeta: 0"
UNSIZED = """\
ProblemType: {DataType: h, HighPrecisionAccumulate: true, TransposeA: 1, Batched: true}
ForkParameters: [DepthU: [16, 32]]
"""


def config(problem="DataType: s", sizes="Exact: [2, 3, 1, 5]", forks="", final="", globals=PLAIN):
    """Line 1 has the globals, 3 the ProblemType, 4 the forks, 6 the sizes and 7 other axes."""
    return f"""\
GlobalParameters: {{{globals}}}
BenchmarkProblems:
- - {{TransposeB: false, Batched: true, {problem}}}
  - ForkParameters: [{forks}]
    BenchmarkFinalParameters:
    - ProblemSizes: [{sizes}]
    {final and f"- {final}"}
"""


def shapes(problems):
    return [(p.m, p.n, p.batch, p.k) for p in problems]


def test_the_example():
    workload = read_files([ROOT / "configs/tensile.yaml"])
    assert list(workload.entries) == [
        Problem.fill(200, 96, 320, batch=4),
        Problem.fill(128, 128, 256),
        Problem.fill(256, 256, 256),
    ]
    [listed] = workload.spaces
    assert {entry.spaces for entry in workload.entries.values()} == {(listed.space,)}
    assert (workload.fork_combinations, listed.sample_problem) == (
        48,
        Problem.fill(4096, 4096, 4096),
    )
    assert (workload.file_settings.tensile_csv, workload.file_settings.winner_columns) == (
        True,
        True,
    )


def test_tensiles_defaults(read):
    workload = read("BenchmarkProblems: [[{DataType: d}, {ForkParameters: null}]]")
    assert list(workload.entries) == [
        Problem.fill(size, size, size, "f64", trans_b="T", alpha=2, beta=2)
        for size in (64, 128, 256, 448)
    ]
    assert {entry.timing for entry in workload.entries.values()} == {Timing(0, 1, 0)}
    assert workload.fork_combinations is None


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ("DataType: H", {"dtype": "f16", "compute_type": "f16"}),
        ("DataType: 7, HighPrecisionAccumulate: 1", {"dtype": "bf16"}),
        ("DataType: I8, DestDataType: I", {"dtype": "i32", "a_type": "i8", "b_type": "i8"}),
        ("DataType: F8B8N, DestDataType: s", {"a_type": "f8_fnuz", "b_type": "bf8_fnuz"}),
        ("DataType: S, F32XdlMathOp: X", {"compute_type": "xf32"}),
        (
            "DataType: H, DataTypeA: F8, ComputeDataType: S",
            {"dtype": "f16", "a_type": "f8", "compute_type": "f32_f16"},
        ),
        (
            "DataType: B, DataTypeA: S, DataTypeB: S, DestDataType: S",
            {"compute_type": "f32_bf16"},
        ),
        (
            "DataType: F8, DataTypeB: H, DestDataType: S",
            {"a_type": "f8", "b_type": "f16", "extras": ("multiplied_as=f8",)},
        ),
        ("DataType: z, TransposeA: 1, ComplexConjugateA: 1", {"dtype": "f64_c", "trans_a": "C"}),
        ("DataType: c, ComplexConjugateB: 1", {"dtype": "f32_c", "extras": ("conjugate_b",)}),
        ("DataType: s, UseScaleAB: Vector", {"scale_a": "vector", "scale_b": "vector"}),
        ("DataType: s, UseScaleAB: '', UseScaleCD: 1", {"scale_c": "scalar", "scale_d": "scalar"}),
        ("DataType: s, UseScaleAlphaVec: 1", {"alpha_vector": True}),
        ("DataType: s, Activation: true, ActivationType: all", {}),
        ("DataType: s, Activation: true, ActivationType: tanh", {"activation": "tanh"}),
        ("DataType: s, UseBias: 2", {"bias_type": "f32", "extras": ("bias_along=n",)}),
        ("DataType: s, Sparse: 2", {"sparse": "b"}),
        ("DataType: s, UseE: true, DataTypeE: h", {"e_type": "f16"}),
        ("DataType: s, UseE: true, Gradient: true", {}),
        ("DataType: s, Activation: true, ActivationType: silu", {"activation": "swish"}),
        ("DataType: s, MXBlockA: 32, MXBlockB: 0", {"scale_a": "mx32"}),
        ("DataType: s, Fp32toFp8SWClip: true", {}),  # which all of rocBLAS's logic has
        ("DataType: s, MXBlockA: 16", {"extras": ("MXBlockA=16xE8",)}),
        ("DataType: s, Novel: a b, Unused: false", {"extras": ("Novel=ab",)}),
    ],
)
def test_problem_types(problems, problem, expected):
    assert problems(config(problem)) == [Problem.fill(2, 3, 5, **expected)]


def test_run_time_axes_multiply_problems_but_not_entries(read):
    activations = "ActivationArgs: [[Enum: none], [Enum: Gelu]]"
    axes = f"{{BiasTypeArgs: [s, h], {activations}, FactorDimArgs: [0, 1]}}"
    workload = read(config("DataType: s, UseBias: 3, Activation: true", final=axes))
    assert workload.listed == 1
    assert {(p.bias_type, p.activation, p.extras) for p in workload.entries} == {
        (bias, activation, extras)
        for bias in ("f32", "f16")
        for activation in ("none", "gelu")
        for extras in ((), ("bias_along=n",))
    }
    assert list(read(config(final=axes)).entries) == [Problem.fill(2, 3, 5)]


@pytest.mark.parametrize(
    ("dimensions", "expected"),
    [
        ("[4, 12], [1], [1], [9]", [(4, 1, 1, 9), (8, 1, 1, 9), (12, 1, 1, 9)]),
        ("[1, 5, 10], 0, [2], 1", [(1, 1, 2, 1), (6, 6, 2, 6)]),
        ("[1, 1, 2, 10], [3]", [(m, 3, m, m) for m in (1, 2, 5, 10)]),
        ("[1, 2], [3, 6], [1], [7]", [(1, 3, 1, 7), (2, 3, 1, 7), (1, 6, 1, 7), (2, 6, 1, 7)]),
    ],
)
def test_ranges(problems, dimensions, expected):
    assert shapes(problems(config(sizes=f"Range: [{dimensions}]"))) == expected


def test_leading_dimensions_and_strides(read):
    strided = "{sizes: [2, 3, 4, 5], stridesA: [-1, 8, 0], stridesB: [1, -1], count: 6}"
    workload = read(config(sizes=f"Exact: [2, 3, 1, 5, 10, 11, 12, 4], Exact: {strided}"))
    assert [(entry.problem, entry.calls) for entry in workload.entries.values()] == [
        (Problem.fill(2, 3, 5, ldd=10, ldc=11, lda=12), 1),
        (Problem.fill(2, 3, 5, batch=4, lda=8, stride_a=0), 6),
    ]
    assert workload.notes.lines() == ["in:6: ldb is too small for the matrix, and is raised"]


def test_what_is_no_gemm_is_left_out(read):
    workload = read(config(sizes="Exact: [0, 3, 1, 5], Conv: {n: 1}, Exact: [2, 3, 1, 5]"))
    assert (len(workload.entries), len(workload.skipped.lines())) == (1, 2)
    assert read(config("OperationType: TensorContraction")).skipped.lines() == [
        "in:3: TensorContraction is not a GEMM"
    ]


def test_forks_keep_tensiles_names_and_a_later_mention_replaces_an_earlier_one(read):
    text = """\
ProblemType: {DataType: s}
BenchmarkCommonParameters:
- DepthU: [4, 8, 16]
- EdgeType: [ShiftPtr]
ForkParameters:
- Groups: [[{WorkGroup: [8, 8, 1], GlobalSplitU: [1, 2]}, {MatrixInstruction: [[], [4, 4, 1, 16]]}]]
- DepthU: [32]
- PrefetchGlobalRead: [true, 2]
- GlobalReadPerMfma: [0.5, 1.0]
- AssertSizeEqual: [{0: 1}]
"""
    group = ("WorkGroup", (8, 8, 1))
    assert read(text).spaces[0].space == Forks(
        (
            ((("DepthU", 32),),),
            ((("EdgeType", "ShiftPtr"),),),
            ((("PrefetchGlobalRead", 1),), (("PrefetchGlobalRead", 2),)),
            ((("GlobalReadPerMfma", 0.5),), (("GlobalReadPerMfma", 1),)),
            ((("AssertSizeEqual", "{0: 1}"),),),
            (
                (group, ("GlobalSplitU", 1)),
                (group, ("GlobalSplitU", 2)),
                (("MatrixInstruction", ()),),
                (("MatrixInstruction", (4, 4, 1, 16)),),
            ),
        )
    )


def test_a_problem_in_two_groups_gets_both_spaces_once(tmp_path):
    for name, depth in {"a": 8, "b": 16, "c": 8}.items():
        (tmp_path / name).write_text(config(forks=f"DepthU: [{depth}]"))
    [entry] = read_files(sorted(tmp_path.iterdir())).entries.values()
    assert entry.spaces == tuple(Forks((((("DepthU", depth),),),)) for depth in (8, 16))


@pytest.mark.parametrize(
    ("globals", "expected"),
    [
        (
            "NumWarmups: 4, EnqueuesPerSync: 2, SyncsPerBenchmark: 3, NumBenchmarks: 5",
            Timing(4, 30, 0),
        ),
        ("MinFlopsPerSync: 601", Timing(0, 11, 0)),
        ("MinFlopsPerSync: 601, MaxEnqueuesPerSync: 7", Timing(0, 7, 0)),
        ("SyncsPerBenchmark: 0, RotatingBufferSize: 3", Timing(0, 1, 3 * MIB)),
        ("FlushMemorySize: 99, MaxWorkspaceSize: 5", Timing(0, 1, 99, 5)),
        ("MaxWorkspaceSize: 13421772800", Timing(0, 1, 0, 1024 * MIB)),
        ("NumWarmups: 1, NumWarmups: 2, numWarmups: 3", Timing(2, 1, 0)),
    ],
)
def test_timing(read, globals, expected):
    [entry] = read(config(globals=globals)).entries.values()
    assert entry.timing == expected


def test_a_clamp_takes_its_bounds_from_the_globals(problems):
    clamped = "DataType: s, Activation: true, ActivationType: clamp"
    [problem] = problems(config(clamped, globals="DataInitValueActivationArgs: [-1, 0.5]"))
    assert (problem.clamp_low, problem.clamp_high) == (-1, 0.5)


def test_alpha_and_beta_are_codes(problems):
    codes = "DataInitTypeAlpha: 17, DataInitTypeBeta: 1"
    assert problems(config(globals=codes)) == [Problem.fill(2, 3, 5, alpha=-1, beta=1)]
    assert problems(config("DataType: s, UseBeta: false", globals=codes))[0].beta == 0


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (
            config(globals="numWarmups: 1"),
            "'numWarmups' is not a global parameter, and is ignored; did you mean NumWarmups?",
        ),
        (
            config(globals="PrintLevel: 1, ShortNames: 1"),
            "in:1: no effect here: PrintLevel, ShortNames",
        ),
        (config(globals="NumElementsToValidate: 0"), "winners are still checked in full"),
        (config(globals="DataInitTypeBeta: 3"), "so beta is 2"),
        (config("DataType: s, TransposA: 0"), "did you mean TransposeA?"),
        (config() + "    JoinParameters: [MacroTile]", "in:8: JoinParameters is a retired step"),
        (config() + "    CustomKernels: [a]", "in:8: CustomKernels are Tensile's own assembly"),
        (config() + "GlobalParameter: {}", "did you mean GlobalParameters?"),
    ],
    ids=lambda text: text[-20:],
)
def test_nothing_is_dropped_silently(read, text, note):
    [line] = read(f"{text}\n").notes.lines()
    assert note in line


def test_what_a_config_says_about_the_run(read):
    text = config(
        globals="NumElementsToValidate: -1, CSVMergeSameProblemID: 1", final="ICacheFlush: [true]"
    )
    workload = read(text + "Backend: {Name: Ductile}\nLibraryLogic: {ArchitectureName: gfx950}")
    file_settings = workload.file_settings
    assert (file_settings.validate, file_settings.search, file_settings.hardware) == (
        "all",
        "genetic",
        [],
    )
    assert (file_settings.tensile_csv, file_settings.winner_columns) == (True, False)
    assert [entry.timing.flush for entry in workload.entries.values()] == [True]


@pytest.mark.parametrize("order", [["config", "sizes"], ["sizes", "config"]])
def test_sizes_come_from_beside_a_config(tmp_path, order):
    (tmp_path / "config").write_text(UNSIZED)
    (tmp_path / "sizes").write_text("- Exact: [2, 3, 4, 5]\n")
    workload = load_workload([str(tmp_path / name) for name in order], RunOptions(sizes=("6x7x8",)))
    kind = {"dtype": "f16", "trans_a": "T", "trans_b": "T", "alpha": 2, "beta": 2}
    expected = (Problem.fill(2, 3, 5, batch=4, **kind), Problem.fill(6, 7, 8, **kind))
    assert tuple(workload.entries) == workload.spaces[0].problems == expected
    assert workload.notes.lines() == []


def test_a_run_needs_sizes(tmp_path):
    (tmp_path / "config").write_text(UNSIZED)
    with pytest.raises(InputError, match=r"config:2: this config has no sizes; add --size"):
        load_workload([str(tmp_path / "config")], RunOptions())


def test_sizes_that_no_config_takes_are_plain_problems(tmp_path):
    (tmp_path / "config").write_text(config(forks="DepthU: [8]"))
    (tmp_path / "sizes").write_text("- Exact: [2, 3, 4, 5]\n- Exact: [2, 3, 4]\n")
    workload = read_files(sorted(tmp_path.iterdir()), ["6x7x8"], InputDefaults("bf16", "TN"))
    kind = {"dtype": "bf16", "trans_a": "T"}
    assert [problem for problem, entry in workload.entries.items() if not entry.spaces] == [
        Problem.fill(2, 3, 5, batch=4, **kind),
        Problem.fill(2, 3, 4, **kind),
        Problem.fill(6, 7, 8, **kind),
    ]
    assert "every config has sizes of its own" in workload.notes.lines()[0]


DOUBLING = "x0: &a0 [1]\n" + "".join(f"x{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))
DEEPENING = "x0: &a0 [1]\n" + "".join(f"x{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000))
TEN = list(range(10))


@pytest.mark.parametrize(
    ("text", "start", "remedy"),
    [
        (config(sizes="Exact: [2, 3, 5]"), "in:6: Exact has 3 entries", "[M, N, batch, K]"),
        (config("DataType: s, Batched: 0"), "in:6: Exact has 4 entries", "without `Batched: true`"),
        (config(sizes="Exact: [2, 3, 1, -1]"), "in:6: k of Exact is '-1'", "out of range"),
        (config(sizes="Exactly: [2]"), "in:6: 'Exactly' is not a key", "did you mean Exact?"),
        (config(sizes="Range: [[8], 64, [1], [8]]"), "in:6: n of Range is '64'", "write [64]"),
        (config(sizes="Range: [[8, 0, 9]]"), "in:6: m of Range has a step of 0", "1 or more"),
        (config(sizes="Range: [[1, 2000000000], [1, 9]]"), "in:6: this makes 18,0", "larger steps"),
        (config(sizes="&a {Range: [[1, 900000]]}, *a"), "in:6: this makes 1,800,000", "limit"),
        (config("UseBeta: 1"), "in:3: ProblemType lacks DataType", "add one"),
        (config("DataType: q"), "in:3: DataType is 'q'", "use one of S, D"),
        (config(forks="DepthU: []"), "in:4: DepthU is an empty list", "add an item"),
        (config(forks="DepthU: null"), "in:4: DepthU has no value", "give it one"),
        (config(forks="Groups: [{DepthU: 8}]"), "in:4: a group is a list", "`- - `"),
        (
            config(forks=f"Groups: [[{dict.fromkeys('abcdefgh', TEN)}]]"),
            "in:4: the lists within Groups expand",
            "move some out",
        ),
        (config(forks=str(dict.fromkeys(range(61), TEN))), "in:4: these forks make", "shorter"),
        (config() + "    ForkParameter: []", "in:8: 'ForkParameter' is not", "ForkParameters?"),
        (config() + "ForkParameters: [a: [1]]", "in:8: ForkParameters stands beside", "indent"),
        (config(globals="NumWarmups: many"), "in:1: NumWarmups is 'many'", "digits only"),
        ("GlobalParameters: {}", "in: has neither ProblemType", "add one"),
        ("- gfx942\n- a: 1\n  ProblemType: {}", "in: is a list", "give one of those"),
        ("ProblemType: &a {<<: *a}", "in:1: this is nested over 32 deep", "aliases"),
        (DEEPENING + UNSIZED, "in:31: this is nested over 32 deep", "aliases"),
        (DOUBLING + UNSIZED, "in:21: this expands to over 2,000,000", "fewer aliases"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(refusal, text, start, remedy):
    message = refusal(text)
    assert message.startswith(start)
    assert remedy in message


def test_the_sample():
    sample = shared("samples/tensile_groups.yaml")
    assert read_files([sample]).fork_combinations == 1536
    workload = read_files([sample, shared("corpus/tensile_sizes/sizeList-example.yaml")])
    assert [(entry.problem, entry.timing) for entry in workload.entries.values()] == [
        (Problem.fill(*size), Timing(0, 1, 0, 8 * MIB))
        for size in [(136, 12, 512), (62, 32, 512), (55, 12, 1728)]
    ]


def test_the_corpus_of_tensile_and_geko_files():
    expected, found = {}, {}
    rows = csv.DictReader(shared("corpus/EXPECTED.tsv").read_text().splitlines(), delimiter="\t")
    for row in rows:
        if row["file"].startswith(("tensile", "geko")):
            workload = read_files([shared(f"corpus/{row['file']}")])
            sizes = set(shapes(workload.entries))
            volume = sum(m * n * batch * k for m, n, batch, k in sizes)
            found[row["file"]] = [workload.listed, len(sizes), volume, workload.fork_combinations]
            names = ("entries", "distinct_mnkb", "sum_mnkb", "fork_combinations")
            expected[row["file"]] = [int(row[name]) if row[name] else None for name in names]
    assert len(found) >= 16
    assert found == expected
