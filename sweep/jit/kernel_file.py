"""This module reads the file that `--kernel` names, and runs it on whichever node it travels to."""

import ast
import inspect
import linecache
import sys
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import decode_source, find_spec
from pathlib import Path
from types import ModuleType

from sweep.core.errors import InputError, SweepError, Unsupported, suggest
from sweep.core.ids import digest
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.jit.availability import start_triton
from sweep.jit.mistakes import KERNEL_FILES, TRITON_SOURCES, explain
from sweep.jit.program import Config, ConfigSpace, Program
from sweep.jit.recording import current
from sweep.jit.source import SOURCE_SUFFIXES, attachments
from sweep.jit.user_function import UserKernel
from sweep.kernels.targets import Target

_MODULE = "sweep_kernel_file"
_NO_KEYS = {"config": (0,)}  # a solution needs a name


@dataclass(frozen=True)
class KernelFile:
    """A KernelFile is the text of a user's Python file, and of the sources that it names."""

    path: str  # as the user wrote it
    text: str
    attached: tuple[tuple[str, str], ...] = ()  # names and texts
    name: str = ""  # of the one kernel that is wanted

    @classmethod
    def read(cls, location: str, folder: str = "") -> "KernelFile":
        """Reads FILE or FILE:NAME. Raises InputError."""
        path, _, name = location.rpartition(":")
        path, name = (path, name) if path and name.isidentifier() else (location, "")
        if path.endswith(SOURCE_SUFFIXES):
            remedy = f'give a Python file that launches sweep.Source("{Path(path).name}")'
            raise InputError(path, f"has no space and no launch; {remedy}")
        file = Path(folder, path).expanduser()
        try:
            text = decode_source(file.read_bytes())
            nodes = ast.walk(ast.parse(text, path))
            strings = {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
            named = (each for each in sorted(strings) if each.endswith(SOURCE_SUFFIXES))
            beside = (each for each in named if (file.parent / each).is_file())
            attached = tuple((each, (file.parent / each).read_text("utf-8-sig")) for each in beside)
        except OSError as error:
            raise InputError(path, f"cannot be read ({error.strerror}); check the path") from error
        except SyntaxError as error:
            raise InputError(f"{path}:{error.lineno or 1}", f"{error.msg}; mend it") from error
        except ValueError as error:
            raise InputError(path, f"is not Python in UTF-8 ({error}); save it so") from error
        return cls(path, text, attached, name)

    def kernels(self) -> dict[str, UserKernel]:
        """Runs the file, once in each process, and returns the wanted kernels by name."""
        found = _run(self)
        if not found:
            raise InputError(self.path, "has no kernel; mark a function with @sweep.kernel(...)")
        if self.name and self.name not in found:
            raise InputError(self.path, f"has no kernel {self.name}; {suggest(self.name, found)}")
        return {self.name: found[self.name]} if self.name else found

    @property
    def uses_triton(self) -> bool:
        return "triton" in self.text and bool(find_spec("triton"))


@cache
def _run(file: KernelFile) -> dict[str, UserKernel]:
    if file.uses_triton:
        start_triton()
    KERNEL_FILES.add(file.path)
    # Triton and tracebacks read the source from here, since this node may not have the file.
    linecache.cache[file.path] = len(file.text), None, file.text.splitlines(True), file.path
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = file.path
    token = attachments.set(dict(file.attached))
    try:
        exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise SweepError(explain(error)) from error
    finally:
        attachments.reset(token)
        del sys.modules[_MODULE]
    for value in vars(module).values():
        while type(value).__name__ == "Heuristics":
            value = value.fn
        if type(value).__name__ == "JITFunction":
            lines, first = inspect.getsourcelines(value.fn)
            first += next(n for n, line in enumerate(lines) if line.lstrip().startswith("def "))
            TRITON_SOURCES[value.src] = value.fn.__code__.co_filename, first
    return {name: each for name, each in vars(module).items() if isinstance(each, UserKernel)}


@dataclass(frozen=True)
class UserProgram(Program):
    """A UserProgram is one kernel of a user's file."""

    file: KernelFile
    name: str

    @property
    def kernel(self) -> UserKernel:
        return self.file.kernels()[self.name]

    def identity(self) -> str:
        source = digest([self.file.text, self.file.attached, self.name])[:8]
        return f"{source} by Triton {start_triton()}" if self.file.uses_triton else source

    def space(self, problem: Problem, target: Target) -> ConfigSpace:
        self.kernel.require_takes(problem)
        return ConfigSpace(self.kernel.space or _NO_KEYS, partial(self._allows, problem))

    def _allows(self, problem: Problem, config: Config) -> bool:
        return self.kernel.allows(problem, self.own(config))

    def own(self, config: Config) -> Config:
        """Returns a config as the user's functions get it."""
        return config if self.kernel.space else {}

    def default(self, problem: Problem, target: Target) -> Config | None:
        default = self.kernel.default
        return default if default and self._allows(problem, default) else None

    def launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        self.kernel.launch(problem, operands, self.own(config))
        if (recording := current()) and not recording.calls:
            line = self.kernel.function.__code__.co_firstlineno
            raise Unsupported(
                f"{self.file.path}:{line}: {self.name} launches no Triton kernel and no Source; "
                "if it computes by other means, give it eager=True"
            )
