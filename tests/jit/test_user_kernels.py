"""`--kernel`: the examples, what a function is given, and how mistakes are reported."""

import textwrap

import numpy as np
import pytest

from sweep import Problem, SweepError
from sweep.app.kernel_check import _check, check_kernel_files
from sweep.core.options import Settings
from sweep.jit.kernel_file import KernelFile
from sweep.providers.loading import load_providers
from sweep.providers.user_kernels import start_user_kernels
from sweep.runtimes.cpu import CpuRuntime
from sweep.runtimes.gpu import kernel_source
from sweep.worker.context import DeviceContext
from tests.standin.build import rocm_environment
from tests.support.command import ROOT, rows, sweep
from tests.support.recorded import compiled, verdicts
from tests.support.rig import Rig

EXAMPLES = ROOT / "configs/kernels"
HALF = Problem.create(70, 33, 64, "f16", trans_a="T")
NUMPY = """
import numpy as np
import sweep

@sweep.kernel({"mistake": [0, 1, 2]}, eager=True)
def mine(a, b, d, bias, batch, mistake):
    a, b, d, bias = map(np.from_dlpack, (a, b, d, bias))
    d[:] = a @ b + bias[:, None] * (mistake != 1)
    assert mistake != 2, "not this one"
"""


def beside_numpy(location):
    runtime = CpuRuntime()
    added = start_user_kernels([KernelFile.read(str(location))], runtime)
    return DeviceContext(runtime, [*load_providers([], runtime), *added], Settings())


def write(folder, text):
    (folder / "k.py").write_text(textwrap.dedent(text).lstrip("\n"))
    return folder / "k.py"


def test_the_triton_example_is_right():
    assert verdicts(beside_numpy(EXAMPLES / "triton_gemm.py"), HALF, "=64", "N=64") == [("ok",)] * 2


@pytest.mark.parametrize("arch", ["gfx942", "sm_90"])
def test_the_source_example_compiles(tmp_path, arch):
    kernels = (str(EXAMPLES / "hip_gemm.py"),)
    [entry] = compiled(tmp_path, arch, [Problem.create(64, 64, 64)], kernels=kernels, max_trials=1)
    assert entry["status"] == "ok" and entry["resources"]["columns"]["registers"] > 4


def test_a_python_callable_is_validated_and_its_exception_has_a_line(tmp_path):
    problem = Problem.create(9, 7, 5, bias_type="f32", batch=2, trans_b="T", ldd=12)
    right, wrong, raising = verdicts(
        beside_numpy(write(tmp_path, NUMPY)), problem, "=0", "=1", "=2"
    )
    assert (right, wrong[0]) == (("ok",), "wrong")
    assert raising[1].endswith("k.py:8: AssertionError: not this one")


def test_operands_speak_dlpack_with_no_copy():
    rig = Rig("cpu", Problem.create(5, 4, 3, lda=8, batch=2))
    matrix = rig.operands.a
    shared = np.from_dlpack(matrix)
    assert shared.ctypes.data == matrix.address and (shared == matrix.array()).all()


TRITON = """
import triton
import triton.language as tl
import sweep

@triton.jit
def helper(d):
    tl.store(d, {inner})

@triton.jit
def top(d):
    helper(d)

@sweep.kernel({{"T": [1]}})
def mine(d, {names}):
    {launch}
"""
SOURCE = '''
import sweep
S = sweep.Source("""
extern "C" __global__ void fill(float* d) {{
  *d = {value};
}}
""")
@sweep.kernel()
def mine(d):
    S.{name}[1, 1](d)
'''


def in_triton(inner="1", names="T", launch="top[(1,)](d)"):
    return TRITON.format(inner=inner, names=names, launch=launch)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import sweep\nimport absent\n", "k.py:2: ModuleNotFoundError"),
        ("x = 1\n", "has no kernel; mark a function"),
        ("import sweep\n@sweep.kernel\ndef f(): ...\n", "k.py:2: TypeError: sweep.kernel needs"),
        ("import sweep\n@sweep.kernel()\ndef numpy(d): ...\n", "name of another provider"),
        (in_triton(names="bais"), "k.py:13: TypeError: mine has the unknown parameter bais; did"),
        (in_triton(launch="top[(1 // 0,)](d)"), "k.py:15: ZeroDivisionError"),
        (in_triton(launch="pass"), "k.py:13: mine launches no Triton kernel"),
        (in_triton(launch="d.__dlpack_device__()"), "k.py:15: TypeError: the function reads its"),
        (in_triton().replace("[1]}", "[1]}, constraint=lambda T: T > 1"), "leaves no config"),
    ],
)
def test_a_mistake_is_found_before_the_sweep(tmp_path, text, words):
    file = KernelFile.read(str(write(tmp_path, text)))
    assert words in _check([file], [HALF], None, is_remote=False)[1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (in_triton(inner="absent"), "k.py:7: .*absent is not defined"),
        (SOURCE.format(value="absent", name="fill"), "k.py:4:8: error: use of undeclared"),
        (SOURCE.format(value=1, name="other"), 'no extern "C" kernel called other'),
        ("import os\nos.abort()", "a file does not load, since"),
    ],
)
def test_a_compilers_error_has_the_files_own_line(tmp_path, text, words):
    with pytest.raises(SweepError, match=words):
        check_kernel_files([KernelFile.read(str(write(tmp_path, text)))], [HALF], "gfx942", False)


def test_a_problem_that_needs_more_than_the_function_names_is_not_given_to_it(tmp_path):
    file = KernelFile.read(str(write(tmp_path, in_triton())))
    assert (
        "has no parameter beta" in _check([file], [Problem.create(8, 8, 8, beta=1)], None, False)[1]
    )


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("k.py", b"def f(:\n", "k.py:1: invalid syntax"),
        ("k.py", "x = 1".encode("utf-16"), "k.py"),
        ("k.hip", b"", r'launches sweep.Source\("k.hip"\)'),
        ("k.py:other", NUMPY.encode("utf-8-sig"), "has no kernel other; .*mine"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, name, content, words):
    (tmp_path / name.partition(":")[0]).write_bytes(content)
    with pytest.raises(SweepError, match=words):
        KernelFile.read(str(tmp_path / name)).kernels()


# The stand-in's compiler finds a kernel by this macro.
ON_STANDIN = """
KERNEL(64) plain(const float* a, const float* b, float* d, int m, int n, int k) {
  int at = block_id() * 64 + thread_id();
  if (at >= m * n) return;
  float sum = 0;
  for (int i = 0; i < k - SKIPPED; ++i) sum += a[at % m + i * m] * b[i + at / m * k];
  d[at] = sum;
}
"""
LAUNCH = """
import sweep
SOURCE = sweep.Source("plain.hip")

@sweep.kernel({"SKIPPED": [0, 1, "oops"]})
def mine(a, b, d, m, n, k, **macros):
    SOURCE.plain[(m * n + 63) // 64, 64](a, b, d, m, n, k, **macros)
"""


def test_a_source_kernel_races_beside_the_vendors_on_the_standin(tmp_path):
    (tmp_path / "plain.hip").write_text(kernel_source() + ON_STANDIN)
    write(tmp_path, LAUNCH)
    arguments = "run", "--size", "24x20x16", "--dtype", "f32", "--kernel", "k.py", "-o", "r"
    options = {"env": rocm_environment(), "cwd": tmp_path}
    sweep(*arguments, "--validate", "all", **options)
    trials = rows(tmp_path / "r", "results")
    assert "hipblaslt" in {row["provider"] for row in trials}
    own = {row["solution"]: row for row in trials if row["provider"] == "mine"}
    statuses = {name: row["status"] for name, row in own.items()}
    assert statuses == {"SKIPPED=0": "ok", "SKIPPED=1": "wrong", "SKIPPED=oops": "compile_failed"}
