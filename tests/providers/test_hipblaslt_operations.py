"""MX, swizzled, grouped and gradient GEMMs through the real hip-python, on the stand-ins."""

from contextlib import closing
from dataclasses import replace

import pytest

from sweep import Problem, Unsupported
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.providers.loading import load_providers
from sweep.providers.lt_rules import cublaslt_rules
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.standin import rocm_environment
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import rows, sweep
from tests.support.operations import DEEPSEEK, GRADIENTS, GROUPS, MX, OUTPUT, PERMUTED

SIZE = 64, 32, 256
BY_ROCROLLER = [
    *(Problem.create(*SIZE, dtype, **MX) for dtype in ("f4", "f6", "bf6", "f8", "bf8")),
    Problem.create(*SIZE, "f8", **MX, b_type="f4", beta=1),
    Problem.create(*SIZE, "f8", **PERMUTED),
]
PREBUILT = [
    Problem.create(48, 16, 384, "f4", **PERMUTED),
    Problem.create(*SIZE, "f4", **PERMUTED, swizzle_a=True),
    Problem.create(33, 5, 70, "f16", trans_a="T", swizzle_a=True, batch=2),
    Problem.create(5, 33, 70, "f8", **OUTPUT, swizzle_b=True),
    *GRADIENTS,
]


def runner_of(problem, rotating_bytes=0):
    providers = load_providers(["hipblaslt"], hip_runtime())
    context = DeviceContext(hip_runtime(), providers, Settings())
    return closing(ProblemRunner(context, problem, Timing(rotating_bytes=rotating_bytes)))


@pytest.mark.parametrize("problem", BY_ROCROLLER + PREBUILT + GROUPS, ids=str)
@on_standin(arch="gfx950")
def test_every_solution_is_right(problem):
    with runner_of(problem) as runner:
        keys = list(runner.candidates.listed)
        runner.check_thoroughly([*keys[:2], *keys[-2:], runner.candidates.default])
        assert len(keys) > 1 and not runner.failures
        indexes = [runner.candidates.index(key) or 0 for key in keys]
        assert {index < 0 for index in indexes} == {problem in BY_ROCROLLER}


@on_standin(arch="gfx950")
def test_a_grouped_call_writes_whichever_copy_it_is_given():
    with runner_of(GROUPS[0], rotating_bytes=2**16) as runner:
        grouped = [key for key in runner.candidates.listed if key.endswith("_GG")]
        assert runner.candidates.default == "hipblaslt:loop" and runner.buffers.copies > 1
        runner.warm(grouped[0], runner.buffers.copies)
        first, last = (
            runner.buffers.operands(copy).members for copy in (0, -1 % runner.buffers.copies)
        )
        for one, other in zip(first, last, strict=True):
            assert (one.d.array() == other.d.array()).all() and one.d.array().std() > 0.1


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"n": 3}, "n must be a multiple of 16, and is 3"),
        (
            {"k": 96, "m": 40},
            "m must be a multiple of 16, and is 40; .* k must be a multiple of 128",
        ),
        ({"trans_a": "N"}, "the transposes must be TN, and are NN"),
        ({"batch": 2}, "the batch must be 1"),
        ({"bias_type": "bf16"}, "no bias or activation"),
        ({"scale_b": "none"}, "must be on both A and B"),
        ({"c_type": "f8", "d_type": "f8"}, "must both be f32, f16 or bf16"),
        (DEEPSEEK, "it has no block128x128 or block1x128 scales"),
    ],
)
@on_standin(arch="gfx950")
def test_a_refusal_gives_the_rule(fields, rule):
    with pytest.raises(Unsupported, match=rule):
        runner_of(Problem.create(**{"m": 64, "n": 32, "k": 256, "dtype": "f8"} | MX | fields))


@on_standin(version=100100)
def test_an_older_gpu_and_release_refuse_what_they_lack():
    for problem, rule in [
        (BY_ROCROLLER[0], "MX scales need gfx950"),
        (GRADIENTS[2], "no epilogue with activation drelu"),
        (replace(GRADIENTS[4], batch=2), "one bias gradient for a whole batch"),
    ]:
        with pytest.raises(Unsupported, match=rule):
            runner_of(problem)


@on_standin(extensions=False)
def test_without_the_cpp_symbols_a_group_runs_as_loops():
    with runner_of(GROUPS[0]) as runner:
        assert all(key.startswith("hipblaslt:loop") for key in runner.candidates.listed)
        assert "runs only loops, since it lacks the C++ symbols" in runner.context.notices[0]


PLAIN = {"dtype": "bf16", "scale_a": "none", "scale_b": "none", "bias_type": "bf16"}


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({}, []),
        ({"scale_b": "block128x128"}, ["at least one of them block1x128"]),
        ({"k": 200, "trans_b": "T"}, ["must be TN, and are TT", "k must be a multiple of 16"]),
        (MX, ["need Blackwell"]),
        ({"swizzle_a": True}, ["no swizzled operands"]),
        ({"m": 24}, []),
        ({"m": 20, "n": 130}, ["m must be a multiple of 8", "n must be a multiple of 4"]),
        ({"n": 1, "scale_a": "block1x128", "scale_b": "block128x128"}, []),
        ({"dtype": "bf8_ocp"}, ["cannot both be bf8"]),
        ({"d_type": "f8_ocp", "batch": 2}, ["D cannot be fp8", "the batch must be 1"]),
        ({"activation": "gelu", "e_type": "bf16"}, []),
        ({"activation": "gelu", "e_type": "bf16", "bias_type": "bf16"}, ["GELU's E needs"]),
        ({"amax": True}, ["amax needs D to be fp8"]),
        (PLAIN | {"bias_gradient": "a", "trans_a": "N"}, []),
        (PLAIN | {"bias_gradient": "a"}, ["needs A not to be transposed"]),
        (PLAIN | {"bias_gradient": "b", "bias_type": "f32"}, ["B to be transposed", "D's type"]),
    ],
)
def test_cublaslts_rules(fields, rules):
    problem = Problem.create(**{"m": 64, "n": 4, "k": 256, "dtype": "f8_ocp"} | DEEPSEEK | fields)
    for found, rule in zip(cublaslt_rules(problem), rules, strict=True):
        assert rule in found


LOG = """\
hipblaslt-bench -m 64 -n 32 -k 256 --transA T {f4} --scaleA 3 --scaleB 3
hipblaslt-bench -m 96 -n 32 -k 256 --transA T {f4} --scaleA 1001 --scaleB 1001
hipblaslt-bench -m 40 -n 24 -k 64 --gradient --use_e --activation_type gelu --bias_vector
hipblaslt-bench --grouped_gemm -m 48 -n 16 -n 0 -n 5 -k 64
""".format(f4="--a_type f4_r --b_type f4_r --c_type bf16_r --d_type bf16_r")


def test_the_command_tunes_and_exports_them(tmp_path):
    (log := tmp_path / "log").write_text(LOG)
    out, environment = tmp_path / "out", rocm_environment("gfx950")
    options = "--rotating-mib", 0, "--load", "burst", "--workers", 1
    sweep("run", log, "-o", out, *options, env=environment)
    winners = {row["m"]: row for row in rows(out, "winners")}
    assert all(row["validated"] and row["speedup"] > 1.1 for row in winners.values())
    assert winners[64]["solution"] == "RR_GEMM_80000020"
    group = winners[48]
    assert (group["op"], group["n"], group["default_solution"]) == ("grouped", 21, "loop")
    assert group["solution"].endswith("_GG") and group["members"] == "48x16x64 48x0x64 48x5x64"
    assert group["gflops"] == pytest.approx(2 * 48 * 21 * 64 / group["time_us"] / 1e3)

    done = sweep("export", out, "--format", "hipblaslt", "-o", tmp_path / "file")
    said = " ".join((done.stdout + done.stderr).split())
    assert "one of rocRoller's kernels" in said and "no grouped problems" in said
    written = (tmp_path / "file").read_text()
    assert "f4_r,f4_r,bf16_r,bf16_r,f32_r,1001,1001" in written and ",dgelu," in written
