"""Groups, gradients, swizzles and MX scales against the real hipBLASLt's host code.

Its gfx90a kernels cover groups and gradients. For the rest it can only say how it reads our calls.
"""

import ctypes
import os
import re
import struct
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from sweep import Problem, Unsupported
from sweep.core.options import Settings
from sweep.core.workload import Timing
from sweep.readers import read_files
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.rocm.libraries import FOLDER, WORKSPACE_BYTES, kernel_in, launch_of, library, recorded
from tests.support.operations import MX

MEMBERS = [(256, 16, 512), (256, 0, 512), (128, 100, 256), "256x64x512/ldd=264"]
GROUPS = [
    Problem.create_group(MEMBERS, "f16", trans_a="T"),
    Problem.create_group(MEMBERS, "f16", beta=1, bias_type="f32", activation="relu"),
]
GRADIENTS = [
    Problem.create(1024, 96, 2048, "f16", **fields)
    for fields in [
        {"activation": "dgelu", "e_type": "f16"},
        {"activation": "dgelu", "e_type": "f16", "bias_gradient": "d", "bias_type": "f32"},
        {"bias_gradient": "a", "bias_type": "f32", "trans_b": "T"},
        {"bias_gradient": "b", "bias_type": "f32", "trans_b": "T"},
    ]
]


def runner_of(group):
    provider = library("hipblaslt")
    context = DeviceContext(provider.runtime, [provider], Settings(validate="off"))
    return closing(ProblemRunner(context, group, Timing(rotating_bytes=2**21)))


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_a_group_is_one_launch_that_neither_waits_nor_uploads(group):
    with runner_of(group) as runner:
        grouped = [key for key in runner.candidates.listed if ":loop" not in key]
        assert grouped and all("_GG_" in key for key in grouped)
        for key in grouped:
            step = runner.step(key)
            recorded()
            step()
            assert ["_MT" in line for line in recorded()] == [True]
        step = runner.step("hipblaslt:loop")
        recorded()
        step()
        assert sum("_MT" in line for line in recorded()) == len(group.parts)


def test_each_copy_has_a_table_of_its_members_sizes_and_addresses():
    with runner_of(group := GROUPS[0]) as runner:
        key = next(key for key in runner.candidates.listed if "_GG_" in key)
        runner.step(key)
        tables = runner.candidates.find(key)[0]._call._tables
        assert len(tables) == runner.buffers.copies > 1
        for operands in map(runner.buffers.operands, range(runner.buffers.copies)):
            for at, (part, own) in enumerate(zip(group.parts, operands.members, strict=True)):
                # The start of a UserArguments, which takes 196 bytes.
                row = ctypes.string_at(tables[operands.d.address] + 196 * at, 52)
                addresses = (each.address for each in (own.d, own.c, own.a, own.b))
                assert struct.unpack("4I4QI", row) == (
                    part.m,
                    part.n,
                    1,
                    part.k,
                    *addresses,
                    part.ldd,
                )


@pytest.mark.parametrize("problem", GRADIENTS, ids=str)
def test_a_gradient_launches_a_gradient_kernel(problem):
    provider = library("hipblaslt")
    mark = "_Grad" if problem.e_type else f"_Bias_{problem.bias_gradient.upper()}_"
    for solution in provider.solutions(problem, WORKSPACE_BYTES):
        assert mark in kernel_in(launch_of(provider, problem, solution))


def logged(mask, what):
    """Returns the library's log of one of the functions below."""
    script = f"import {__name__} as calls; calls.{what}"
    # A provider unsets the variable, so the library has to read it first.
    first = (
        f"import ctypes as c; c.CDLL('{FOLDER}/lib/libhipblaslt.so').hipblasLtCreate(bytes(8)); "
    )
    done = subprocess.run(
        [FOLDER / "python", "-c", first + script],
        env=os.environ | {"HIPBLASLT_LOG_MASK": str(mask), "PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def launch_gradients():
    provider = library("hipblaslt")
    for problem in GRADIENTS:
        launch_of(provider, problem, provider.default(problem, WORKSPACE_BYTES))


@pytest.mark.parametrize("mask", [2, 32, 64])
def test_the_librarys_log_of_our_gradients_reads_as_the_same_problems(tmp_path, mask):
    (tmp_path / "log").write_text(logged(mask, "launch_gradients()"))
    assert set(read_files([tmp_path / "log"]).entries) == set(GRADIENTS)


def launch_group():
    with runner_of(GROUPS[0]) as runner:
        runner.step(next(key for key in runner.candidates.listed if "_GG_" in key))()


@pytest.mark.parametrize("mask", [32, 64])
def test_the_librarys_log_of_our_group_reads_as_its_members(tmp_path, mask):
    (tmp_path / "log").write_text(logged(mask, "launch_group()"))
    assert [each.parts for each in read_files([tmp_path / "log"]).entries] == [GROUPS[0].parts]


def describe(**fields):
    provider = library("hipblaslt")
    provider._broken_rules = lambda _: ()  # which would refuse this GPU
    with suppress(Unsupported):
        provider.solutions(Problem.create(64, 32, 256, **fields), WORKSPACE_BYTES)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"dtype": "f4", **MX},
            ["type=R_4F_E2M1 rows=256 cols=64", "bufData=0x2 "],
        ),
        ({"dtype": "f6", "b_type": "bf6", **MX}, ["R_6F_E2M3", "R_6F_E3M2"]),
        (
            {"dtype": "f16", "trans_a": "T", "swizzle_a": True},
            ["attr=ROCBLASLT_MATRIX_LAYOUT_ORDER"],
        ),
        ({"dtype": "f16", "amax": True}, ["attr=MATMUL_DESC_AMAX_D_POINTER"]),
    ],
    ids=["mxfp4", "mxfp6", "swizzle", "amax"],
)
def test_it_takes_our_descriptors_and_only_lacks_the_kernels(fields, words):
    log = logged(17, f"describe(**{fields})")  # errors, and each call
    assert "rocblaslt_matmul_preference_set_attribute" in log  # the last before the heuristic
    assert set(re.findall(r"\[Error\]\[(\w+)", log)) <= {"isSolutionSupported"}
    assert [each for each in words if each not in log] == []
