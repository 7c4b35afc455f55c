"""The kernel as AMD machine code: compiled by clang and disassembled, but not run."""

import random
import re
import shutil
import subprocess
from contextlib import closing
from itertools import product

import pytest

from sweep.app.inputs import draft_workload
from sweep.compiler.compiler import Compiler
from sweep.compiler.toolchains import find_toolchain
from sweep.core.options import RunOptions
from sweep.core.problem import Problem
from sweep.kernels.arithmetic import kernel_types
from sweep.kernels.program import source
from sweep.kernels.resolve import Resolver
from sweep.kernels.space_summary import summarize_space
from sweep.kernels.targets import target_for
from tests.support.command import shared

FP8_PAIRS = [{"a_type": a, "b_type": b} for a, b in product(["f8", "bf8"], repeat=2)]
KINDS = [
    *({"dtype": dtype} for dtype in ("f64", "f32", "f16", "bf16", "i8")),
    {"compute_type": "xf32"},
    *FP8_PAIRS,
]


@pytest.fixture(scope="module", params=["gfx942", "gfx950"])
def compiler(request):
    if not (shutil.which("clang-22") and shutil.which("llvm-objdump-22")):
        pytest.skip("this needs clang 22 and llvm-objdump 22")
    with closing(Compiler(find_toolchain(request.param))) as started:
        yield started


def disassembled(compiler, problem, kernel, tmp_path):
    compiled = compiler.compile(source(kernel, problem, target_for(compiler.toolchain.target)))
    assert not compiled.failure, kernel.name
    (tmp_path / "kernel.hsaco").write_bytes(compiled.code)
    command = ["llvm-objdump-22", "--disassemble-symbols=gemm", tmp_path / "kernel.hsaco"]
    return subprocess.check_output(command, text=True)


def sampled(name, arch, sizes, count):
    workload = draft_workload([shared(f"samples/{name}")], RunOptions(sizes=tuple(sizes)))
    entry = list(workload.entries.values())[-1]
    kernels = summarize_space(entry.spaces[0], entry.problem, target_for(arch)).kernels
    return [(entry.problem, kernel) for kernel in random.Random(arch).sample(kernels, count)]


def test_the_tensile_samples_kernels_multiply_per_thread(compiler, tmp_path):
    for problem, kernel in sampled(
        "tensile_groups.yaml", compiler.toolchain.target, ["512x512x512"], 4
    ):
        text = disassembled(compiler, problem, kernel, tmp_path)
        assert re.search(r"v_(pk_)?fmac?_f32", text) and "v_mfma" not in text


def test_the_geko_samples_kernels_have_mfma_and_wide_loads(compiler, tmp_path):
    for problem, kernel in sampled("geko.yaml", compiler.toolchain.target, [], 3):
        text = disassembled(compiler, problem, kernel, tmp_path)
        assert "v_mfma_f32_{}x{}x{}_bf16".format(*kernel.instruction) in text
        assert "global_load_dwordx4" in text
        assert re.search(r"ds_read2?_b(64|128)", text)


def test_every_instruction_exists(compiler, tmp_path):
    target, seen = target_for(compiler.toolchain.target), set()
    for kind in KINDS:
        problem = Problem.create(64, 64, 64, **kind).for_arch(target.arch)
        known = kernel_types(problem, target.arch, on_matrix_cores=True).instructions
        # The mixed pairs differ from the plain ones only in a name or an argument.
        for instruction in known if problem.a_type == problem.b_type else known[-1:]:
            settings = {"MatrixInstruction": (*instruction.shape, 1, 1, 1, 1, 1, 1)}
            kernel = Resolver(problem, target).resolve(settings)
            found = re.findall(r"v_mfma\w+", disassembled(compiler, problem, kernel, tmp_path))
            assert found and all("{}x{}x{}".format(*instruction.shape) in each for each in found)
            seen.update(found)
    assert len(seen) == {"gfx942": 17, "gfx950": 21}[target.arch]
