"""This module compiles kernels on this machine's cores, with neither a GPU nor Ray."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.compiler import Compiler
from sweep.compiler.toolchains import Toolchain, find_clang, find_toolchain
from sweep.core.errors import SweepError
from sweep.runtimes.gpu import kernel_source


def _tested(toolchain: Toolchain) -> Toolchain:
    with closing(Compiler(toolchain)) as compiler:
        if failure := compiler.compile(f"{kernel_source()}\nKERNEL(64) empty(u32) {{}}\n").failure:
            raise SweepError(f"{failure}; install a later release, which knows that target")
    return toolchain


def working_toolchain(target: str) -> Toolchain:
    """Returns a toolchain that has compiled an empty kernel for the target.

    On a machine with no such GPU hipRTC may be too old, and clang is then tried.
    """
    try:
        return _tested(find_toolchain(target))
    except SweepError:
        if not (clang := find_clang(target)):
            raise
    return _tested(clang)


def compile_all(
    toolchain: Toolchain, requests: Iterable[CompileRequest], cores: int
) -> Generator[tuple[CompileRequest, CompiledCode], None, None]:
    """Compiles each distinct request once, and yields the results as they finish."""
    compiler, threads = Compiler(toolchain), ThreadPoolExecutor(cores)

    def compile_one(request: CompileRequest) -> tuple[CompileRequest, CompiledCode]:
        return request, compiler.compile(request.write())

    try:
        futures = [threads.submit(compile_one, each) for each in dict.fromkeys(requests)]
        for future in as_completed(futures):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        compiler.close()
