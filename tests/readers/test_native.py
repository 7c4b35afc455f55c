import pytest

from sweep.app.inputs import load_workload
from sweep.core.errors import InputError
from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.core.units import MIB
from sweep.core.workload import Timing, Workload
from sweep.readers import native, read_files
from sweep.readers.defaults import InputDefaults
from tests.support.command import ROOT


def test_the_quickstart():
    entries = read_files([ROOT / "configs/quickstart.yaml"]).entries.values()
    assert [(entry.problem, entry.calls) for entry in entries] == [
        (Problem.create(2048, 1024, 32, bias_type="f32", activation="gelu"), 12),
        (Problem.create(1024, 1024, 64, bias_type="f32", activation="gelu"), 12),
        (Problem.create(256, 256, 256), 1),
    ]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("8", [8]),
        ("'8'", [8]),
        ("2..4", [2, 3, 4]),
        ("8..24..8", [8, 16, 24]),
        ("8 .. 30 .. 8", [8, 16, 24]),
        ("3..100..x3", [3, 9, 27, 81]),
        ("[1, 4..8..x2, 5]", [1, 4, 8, 5]),
    ],
)
def test_ranges(problems, text, sizes):
    assert [problem.m for problem in problems(f"m: {text}\nn: 1\nk: 1")] == sizes


@pytest.mark.parametrize(
    ("keys", "fields"),
    [
        ("trans: nt", {"trans_b": "T"}),
        ("DTYPE: FP16", {"dtype": "f16"}),
        ("dtype: d", {"dtype": "f64", "compute_type": "f64"}),
        ("dtype: bfloat16\nd_type: f32", {"a_type": "bf16", "b_type": "bf16"}),
        ("dtype: fp8", {"dtype": "f8", "c_type": "bf16", "d_type": "bf16"}),
        ("compute_type: tf32", {"compute_type": "xf32"}),
        ("compute_type: c_f32_fast_bf16_r", {"compute_type": "f32_bf16"}),
        ("alpha: 1e-3\nbeta: -1", {"alpha": 0.001, "beta": -1}),
        ("bias: yes\nactivation: ReLU", {"bias_type": "f32", "activation": "relu"}),
        ("bias_type: f16", {"bias_type": "f16"}),
        ("bias_type: f16\nbias: off", {}),
        ("batch: 5\nlda: 8\nstride_b: 0", {"batch": 5, "lda": 8, "stride_b": 0}),
        ("timing:\n  # hot: 3", {}),
        ("dtype: int8", {"dtype": "i8", "c_type": "i32", "d_type": "i32"}),
        ("dtype: i8\nd_type: f32", {"a_type": "i8", "b_type": "i8", "compute_type": "f32"}),
        ("dtype: z\nbeta_imag: 2", {"dtype": "f64_c", "beta_imag": 2}),
        ("scale_b: vector\nscale_d: scalar", {"scale_b": "vector", "scale_d": "scalar"}),
        (
            "alpha_vector: yes\ne_type: f16\nlde: 8",
            {"alpha_vector": True, "e_type": "f16", "lde": 8},
        ),
    ],
)
def test_keys(problems, keys, fields):
    assert problems(f"sizes: 2 X 3 \u00d7 4\n{keys}") == [Problem.create(2, 3, 4, **fields)]


def test_bounds_go_only_to_the_clamp(problems):
    assert problems("sizes: 2x3x4\nactivation: [relu, clamp]\nclamp_high: 6") == [
        Problem.create(2, 3, 4, activation="relu"),
        Problem.create(2, 3, 4, activation="clamp", clamp_high=6),
    ]


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ("scale_d: vector", "scalar"),
        ("alpha_imag: 1", "use f32_c"),
        ("clamp_low: 1", "add `activation: clamp`"),
        ("clamp_high: -1\nactivation: clamp", "use at least 0"),
        ("lde: 8", "add `e_type"),
        ("lde: 1\ne_type: f32", "use at least 2"),
    ],
)
def test_keys_that_do_not_fit_the_problem(problems, keys, remedy):
    with pytest.raises(InputError, match=f"in:2.*{remedy}"):
        problems(f"sizes: 2x3x4\n{keys}")


def test_lists_multiply(problems):
    assert list(map(str, problems("sizes: 1x2x3\ntrans: [NN, TN]\ndtype: [f16, f32]"))) == [
        "1x2x3 NN f16",
        "1x2x3 NN f32",
        "1x2x3 TN f16",
        "1x2x3 TN f32",
    ]


def test_a_sizes_own_batch_outranks_the_key_and_counts_once(read):
    entries = read("batch: [2, 4]\nsizes: [1x1x1x9, 2x2x2]").entries
    assert [(p.m, p.batch, e.calls) for p, e in entries.items()] == [
        (1, 9, 1),
        (2, 2, 1),
        (2, 4, 1),
    ]


def test_top_level_keys_are_defaults(read):
    workload = read(
        "dtype: f16\ntiming: {cold: 0, rotating_mib: 4}\nproblems:\n- sizes: 1x1x1\n"
        "- {sizes: 2x2x2, dtype: f32, timing: {hot: 3, workspace_mib: 1, flush: true}}"
    )
    assert [(p.a_type, entry.timing) for p, entry in workload.entries.items()] == [
        ("f16", Timing(0, 10, 4 * MIB)),
        ("f32", Timing(0, 3, 4 * MIB, MIB, flush=True)),
    ]


@pytest.mark.parametrize(
    ("text", "start", "remedy"),
    [
        ("n: 1\nk: 1\nm: 0", "in:3: m is '0'", "use 1 to 2147483647"),
        ("n: 1\nk: 1\nm: 1.5", "in:3: m is '1.5'", "write digits only"),
        ("n: 1\nk: 1\nm: [1,024]", "in:3: m is '024'", "thousands separator"),
        ("n: 1\nk: 1\nm: []", "in:3: m is an empty list", "add an item"),
        ("n: 1\nk: 1\nm: 1..x", "in:3: m is '1..x'", "write FIRST..LAST..STEP"),
        ("n: 1\nk: 1\nm: 9..3", "in:3: the end of 9..3 is '3'", "use 9 to"),
        ("n: 1\nk: 1\nm: 1..9..x1", "in:3: the step of 1..9..x1 is '1'", "use 2 to"),
        ("n: 1\nk: 1\nm: 1..2000000", "in:3: m is '1..2000000'", "use a larger step"),
        ("m: 1..101\nn: 1..100\nk: 1..100", "in:1: this makes 1,010,000 problems", "larger steps"),
        ("problems:\n- m: 1", "in:2: this problem lacks n, k", "give m, n and k"),
        ("problems:\n  m: 1", "in:2: problems is a mapping", "write a list"),
        ("problems:\n- 1x2x3", "in:2: this problem is '1x2x3'", "`key: value`"),
        ("sizes: 1x2", "in:1: sizes is '1x2'", "write MxNxK"),
        ("sizes:\n- [1, 2, 3]", "in:2: sizes is a list", "write MxNxK"),
        ("sizes: 1x0x3", "in:1: n in 1x0x3 is '0'", "use 1 to"),
        ("sizes: 1x2x3\nk: 4", "in:2: k is given beside sizes", "keep only one"),
        ("sizes: 1x2x3\ndtpye: f16", "in:2: 'dtpye' is not a key", "did you mean dtype?"),
        ("sizes: 1x2x3\ndtype: bf17", "in:2: dtype is 'bf17'", "did you mean bf16?"),
        ("sizes: 1x2x3\ntrans: N", "in:2: trans is 'N'", "use one of NN, NT"),
        ("sizes: 1x2x3\nbias: maybe", "in:2: bias is 'maybe'", "write true or false"),
        ("sizes: 1x2x3\nalpha: 0,5", "in:2: alpha is '0,5'", "such as 1 or 0.5"),
        ("sizes: 1x2x3\nldb: 2", "in:2: ldb is 2", "use at least 3"),
        ("sizes: 1x2x3\ntiming:\n  hot: 0", "in:3: hot is '0'", "use 1 to"),
    ],
)
def test_errors(refusal, text, start, remedy):
    message = refusal(text)
    assert message.startswith(start)
    assert remedy in message


def test_the_limit_counts_earlier_problems_but_not_their_calls(monkeypatch, tmp_path):
    monkeypatch.setattr("sweep.readers.expansion.MOST_PROBLEMS", 3)
    log, sizes = tmp_path / "log", tmp_path / "sizes"
    log.write_text("hipblaslt-bench -m 1 -n 2 -k 3\n" * 9)
    sizes.write_text("sizes: [1x1x1, 2x2x2]")
    assert len(read_files([log, sizes]).entries) == 3
    with pytest.raises(InputError, match="this makes 5 problems"):
        read_files([log, sizes, sizes])


def test_the_size_option():
    workload = Workload()
    native.add_sizes(["1x2x3", "4x5x6x7"], InputDefaults("bf16", "TN"), workload)
    assert list(map(str, workload.entries)) == ["1x2x3 TN bf16", "4x5x6x7 TN bf16"]


@pytest.mark.parametrize(
    ("size", "dtype", "trans", "message"),
    [
        ("1,2,3", "f32", "NN", "--size: the size is '1,2,3'.*write MxNxK"),
        ("1x2x3", "f33", "NN", "--dtype: the type is 'f33'.*use one of f64, f32"),
        ("1x2x3", "f32", "XY", "--trans: the pair is 'XY'.*use one of NN"),
    ],
)
def test_the_size_options_errors(size, dtype, trans, message):
    with pytest.raises(InputError, match=message):
        load_workload([], RunOptions.parse({"sizes": size, "dtype": dtype, "trans": trans}))
