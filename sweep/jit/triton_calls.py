"""This module records and compiles Triton's launches.

A call is specialised by Triton's own code, so its binary is the one that the JIT would make.
"""

import ctypes
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from importlib.abc import MetaPathFinder
from tempfile import NamedTemporaryFile
from typing import Any

import triton
from triton.backends.amd.compiler import HIPBackend
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime import autotuner, jit

from sweep.compiler.resources import from_amd_note
from sweep.core.errors import Unsupported
from sweep.core.ids import digest
from sweep.core.tensor import Tensor
from sweep.jit.recording import Binary, Call, Pointer, TensorMap, current
from sweep.kernels.targets import Target

_SCALARS: dict[str, Any] = {
    **{f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(ctypes, f"c_uint{bits}") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("i1", "u1"), ctypes.c_bool),
    "fp32": ctypes.c_float,
    "fp64": ctypes.c_double,
}
_MOST_ADDED_POINTERS = 2  # to global scratch memory, and then to the profiler's


def version() -> str:
    return str(triton.__version__)


def _gpu_target(target: Target) -> Any:
    if target.is_amd:
        return GPUTarget("hip", target.arch, target.wave)
    return GPUTarget("cuda", int(target.arch.removeprefix("sm_")), target.wave)


@cache
def _binder(function: Any, target: Target) -> tuple[Any, Any]:
    backend = make_backend(_gpu_target(target))
    return backend, jit.create_function_from_signature(function.signature, function.params, backend)


class _PytorchRefusal(MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("a recording needs no PyTorch", name=name)


@contextmanager
def _pytorch_hidden() -> Iterator[None]:
    """Keeps Triton 3.6 from importing PyTorch, which takes seconds and loads a GPU runtime."""
    sys.meta_path.insert(0, refusal := _PytorchRefusal())
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)


class TritonCall(Call):
    """A TritonCall is one recorded `kernel[grid](...)`."""

    def __init__(
        self, function: Any, grid: Any, args: Any, keywords: dict[str, Any], target: Target
    ) -> None:
        self.function, self.keywords = function, keywords
        self._backend, bind = _binder(function, target)
        with _pytorch_hidden():
            self._bound, self._specialisation, self._options = bind(*args, **keywords)
        self.grid = tuple(map(int, grid(self._bound) if callable(grid) else grid))

    @cached_property
    def key(self) -> str:  # type: ignore[override]
        options = sorted(self._options.items())
        return digest([self.function.__name__, str(self._specialisation), str(options)])

    def compile(self, target: Target) -> Binary:
        options, *parts = self.function._pack_args(
            self._backend, dict(self.keywords), self._bound, self._specialisation, self._options
        )
        if options.num_ctas > 1 or options.launch_cooperative_grid:
            raise Unsupported("gemm-sweep launches neither clusters nor cooperative grids")
        source = ASTSource(self.function, *parts)
        compiled = triton.compile(source, target=_gpu_target(target), options=vars(options))
        about = compiled.metadata
        if target.is_amd:
            used = from_amd_note(code := compiled.asm["hsaco"])[about.name]
            registers, spilled_bytes = used.registers, used.spilled_bytes
        else:
            registers, spilled_bytes = _nvidia_resources(code := compiled.asm["cubin"])
        return Binary(
            code,
            about.name,
            (about.num_warps * target.wave,),
            about.shared,
            registers,
            spilled_bytes,
            parameters=_count_parameters(compiled.asm["llir"], about.name),
            scratch_bytes=getattr(about, "global_scratch_size", 0) or 0,
            tensor_maps=getattr(about, "tensordesc_meta", None) or [],
        )

    def arguments(self, binary: Binary, scratch: Pointer) -> list[Any]:
        maps, found = iter(binary.tensor_maps), list[Any]()
        for (kind, _), value in zip(self._specialisation, self._bound.values(), strict=True):
            found += _arguments(kind, value, maps)
        if not 0 <= (added := binary.parameters - len(found)) <= _MOST_ADDED_POINTERS:
            raise Unsupported(
                f"Triton {version()} gives {binary.function} {binary.parameters} parameters, and "
                f"gemm-sweep knows of {len(found)}"
            )
        return found + [scratch, Pointer(0)][:added]

    def interpret(self, resolve: Callable[[int], int]) -> None:
        from sweep.jit.interpreter import interpret

        def real(value: Any) -> Any:
            if isinstance(value, Tensor):
                return replace(value, address=resolve(value.address), runtime="cpu")
            if isinstance(value, tuple):
                return tuple(map(real, value))
            return replace(value, base=real(value.base)) if hasattr(value, "block_shape") else value

        interpret(
            self.function, self.grid, {name: real(each) for name, each in self._bound.items()}
        )


def _arguments(kind: Any, value: Any, maps: Iterator[dict[str, Any]]) -> Iterator[Any]:
    if isinstance(kind, tuple):
        for its_kind, its_value in zip(kind, value, strict=True):
            yield from _arguments(its_kind, its_value, maps)
    elif kind.startswith("*"):
        yield Pointer(value.data_ptr())
    elif kind in _SCALARS:
        yield _SCALARS[kind](value)
    elif kind.startswith("tensordesc") and (described := next(maps, None)):
        if value.padding != "zero" or described["fp4_padded"]:
            raise Unsupported("gemm-sweep makes only descriptors that are padded with zeros")
        yield TensorMap(value.base.data_ptr(), tuple(value.shape), tuple(value.strides), described)
        yield from map(ctypes.c_int32, value.shape)
        yield from map(ctypes.c_int64, value.strides)
    elif kind != "constexpr":
        raise Unsupported(f"gemm-sweep cannot pass a {kind} to a kernel on this GPU")


def _count_parameters(llvm_ir: str, name: str) -> int:
    line = re.search(rf'^define .*@"?{re.escape(name)}"?\(.*', llvm_ir, re.M)
    assert line
    return len(re.findall(r" %[\w.]+[,)]", line[0]))


def _nvidia_resources(cubin: bytes) -> tuple[int, int]:
    """Returns the registers and the stack's bytes. Triton itself asks a GPU for them."""
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        found = re.search(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))
    assert found
    return int(found[1]), int(found[2])


@cache
def intercept_launches() -> None:
    """Has Triton's launches recorded during a recording. At any other time they run as usual."""
    run, tune = jit.JITFunction.run, autotuner.Autotuner.run
    is_within_2gb = HIPBackend.is_within_2gb

    def record(function: Any, *args: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
        if not (recording := current()):
            return run(function, *args, grid=grid, warmup=warmup, **keywords)
        return recording.calls.append(TritonCall(function, grid, args, keywords, recording.target))

    def refuse(tuner: Any, *args: Any, **keywords: Any) -> Any:
        if current():
            raise TypeError(
                "the kernel has @triton.autotune; give its configs as the space instead"
            )
        return tune(tuner, *args, **keywords)

    def is_small(value: Any) -> Any:
        # Triton would import PyTorch to ask this, and that may load another HIP runtime.
        return value.ptr_range() < 2**31 if isinstance(value, Tensor) else is_within_2gb(value)

    jit.JITFunction.run, autotuner.Autotuner.run = record, refuse
    HIPBackend.is_within_2gb = staticmethod(is_small)
