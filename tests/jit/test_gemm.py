"""The built-in Triton GEMM: its results in the interpreter, and its code for each GPU."""

import ctypes
import subprocess
from types import SimpleNamespace

import msgpack
import pytest

from sweep import Problem, Unsupported
from sweep.compiler.resources import _notes
from sweep.compiler.store import Compilers
from sweep.jit import compiling, launching
from sweep.jit.gemm import TritonGemm
from sweep.kernels.targets import target_for
from sweep.providers import called_for
from sweep.providers.offer import Offer
from sweep.servers.layers import BLOCK_FP8, FP8_BY_ROW, HALF, MXFP4, layer
from tests.support.command import sweep
from tests.support.engine import workload_of
from tests.support.recorded import compiled, on_cpu, verdicts
from tests.support.rig import Rig

EPILOGUE = {"alpha": 2, "beta": 0.5, "bias_type": "f16", "batch": 2, "trans_b": "T"}


@pytest.mark.parametrize(
    "problem",
    [
        layer(70, 33, 300, HALF),
        layer(200, 5, 300, BLOCK_FP8),
        layer(64, 16, 1088, MXFP4),
        layer(64, 20, 520, FP8_BY_ROW),
        Problem.create(33, 20, 260, "f16", **EPILOGUE),
    ],
    ids=str,
)
def test_it_is_right_whole_and_split(problem):
    assert verdicts(on_cpu("triton"), problem, "SPLIT_K=2") == [("ok",)] * 2


@pytest.mark.parametrize(
    ("problem", "arch", "words"),
    [
        (layer(64, 16, 256, MXFP4), "gfx942", "f4 on gfx942"),
        (layer(64, 16, 256, HALF, activation="gelu"), "gfx950", "activation"),
        (layer(64, 16, 256, BLOCK_FP8, dtype="f8_ocp"), "gfx942", "its fp8 is FNUZ"),
        (Problem.create(8, 8, 8, "f64"), "sm_90", "f64 times f64"),
    ],
)
def test_what_it_cannot_compute_is_refused(problem, arch, words):
    with pytest.raises(Unsupported, match=words):
        Offer(TritonGemm(), problem, target_for(arch))


def test_it_starts_unasked_only_for_block_scales():
    def starts(precision):
        return "triton" in called_for(workload_of(layer(8, 8, 128, precision)).entries.values())

    assert (starts(BLOCK_FP8), starts(MXFP4), starts(HALF)) == (True, True, False)


@pytest.mark.parametrize(
    ("arch", "instructions"),
    [
        ("gfx942", {HALF: "v_mfma_f32_16x16x16_bf16", BLOCK_FP8: "v_mfma_f32_16x16x32_fp8_fp8"}),
        ("gfx950", {HALF: "v_mfma_f32_16x16x32_bf16", MXFP4: "v_mfma_scale_f32_16x16x128_f8f6f4"}),
    ],
)
def test_its_code_has_matrix_instructions_and_wide_loads(tmp_path, arch, instructions):
    problems = {layer(512, 64, 1024, each): text for each, text in instructions.items()}
    entries = compiled(tmp_path, arch, problems, providers=("triton",), max_trials=1)
    files = {entry["problems"][0]: entry["file"] for entry in entries if entry["status"] == "ok"}
    for problem, instruction in problems.items():
        command = ["llvm-objdump-22", "-d", tmp_path / files[str(problem.for_arch(arch))]]
        code = subprocess.check_output(command, text=True)
        assert instruction in code and "buffer_load_dwordx4" in code


def test_token_counts_share_a_binary_unless_their_hints_differ():
    def request(tokens):
        offer = Offer(TritonGemm(), layer(512, tokens, 1024, HALF), target_for("gfx942"))
        return offer.requests.request(offer.problem, None, offer.grid[0].name)

    assert request(32) == request(4096) != request(24) == request(40) != request(1)


@pytest.mark.parametrize(("precision", "most"), [(HALF, 256), (MXFP4, 256), (BLOCK_FP8, 128)])
def test_no_tile_is_offered_whose_sums_cannot_fit_the_registers(precision, most):
    grid = Offer(TritonGemm(), layer(4096, 4096, 4096, precision), target_for("sm_90")).grid
    configs = (each.handle for each in grid)
    assert most == max(c["BLOCK_SIZE_M"] * c["BLOCK_SIZE_N"] / c["num_warps"] / 32 for c in configs)


def test_recording_for_amd_asks_for_no_pytorch(tmp_path):
    (tmp_path / "torch.py").write_text("open(__file__ + '.imported', 'w').close()")
    arguments = "--size", "64x64x64", "--dtype", "f16", "--provider", "triton", "--max-trials", 1
    sweep("compile", *arguments, "--arch", "gfx942", "-o", "out", cwd=tmp_path)
    assert list(tmp_path.glob("out/*.hsaco")) and not (tmp_path / "torch.py.imported").exists()


def built(offer, name):
    request = offer.requests.request(offer.problem, None, name)
    compiler = Compilers().find(request.target, request.compiler)
    try:
        return compiling.decode(compiler.compile(request.write()).code)
    finally:
        compiler.close()


def test_a_launch_passes_what_the_code_object_declares():
    rig = Rig("cpu", Problem.create(48, 20, 512, "f16", **EPILOGUE))
    offer = Offer(TritonGemm(), rig.problem, target_for("gfx942"))
    solution = next(each for each in offer.grid if each.handle["SPLIT_K"] == 2)
    launched = []

    def bind(binary, grid, threads, values, lds_bytes):
        return lambda: launched.append((binary, grid, values))

    recording, binaries = offer.record(solution.handle), built(offer, solution.name)
    launch = launching.on_gpu(
        recording, binaries, lambda b: b, SimpleNamespace(bind=bind), launching.Tables(rig.runtime)
    )
    launch(rig.operands)
    assert [(binary.function, grid[1:]) for binary, grid, _ in launched] == [
        ("gemm", (2, 2)),
        ("add_partials", (1, 2)),
    ]
    for binary, _, values in launched:
        note = next(text for owner, _, text in _notes(binary.code) if owner == b"AMDGPU")
        declared = msgpack.unpackb(note)["amdhsa.kernels"][0][".args"]
        assert [(ctypes.sizeof(each), type(each) is ctypes.c_void_p) for each in values] == [
            (each[".size"], each[".value_kind"] == "global_buffer")
            for each in declared
            if not each[".value_kind"].startswith("hidden")
        ]
    first, second = ([each.value for each in values] for *_, values in launched)
    assert first[0] == rig.operands.b.address and second[0] == rig.operands.workspace.address
    assert {rig.operands.d.address, rig.operands.bias.address, 2.0, 0.5} <= set(second)


def test_a_config_that_overflows_lds_is_dropped_before_it_is_loaded():
    offer = Offer(TritonGemm(), layer(512, 512, 1024, HALF), target_for("gfx942"))
    large = {"BLOCK_SIZE_K": 128, "num_stages": 3}
    binaries = built(offer, offer.solution(offer.default.handle | large).name)
    with pytest.raises(Unsupported, match="bytes of LDS, and gfx942 has 65,536"):
        compiling.require_fit(binaries.values(), offer.target)
