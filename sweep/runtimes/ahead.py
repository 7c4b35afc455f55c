"""This module compiles the kernels that every worker starts with, while Ray is still starting."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Thread

from sweep.compiler.compiler import Compiler
from sweep.compiler.toolchains import find_toolchain
from sweep.core.errors import SweepError
from sweep.runtimes import runtime_class
from sweep.runtimes.gpu import GpuRuntime, own_kernels_source


@contextmanager
def compiling_ahead(runtime: str) -> Iterator[None]:
    """Fills the cache for this machine's first GPU. If that fails, a worker will say why."""
    kind = runtime_class(runtime)
    assert issubclass(kind, GpuRuntime)
    try:
        compiler = Compiler(find_toolchain(kind.compile_target()))
    except SweepError:
        yield
        return
    thread = Thread(target=compiler.compile, args=[own_kernels_source()], daemon=True)
    with closing(compiler):
        thread.start()
        yield
