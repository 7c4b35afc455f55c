"""This module imports single names from a package's source, without running its modules.

Importing a server takes its compiled extensions, one exact PyTorch and a GPU. Here a module's
statement runs only when something asks for a name that it binds.
"""

import __future__

import ast
import builtins
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DEFINITIONS):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """Yields a module's statements, with a separate import for each name."""
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                (single := copy(statement)).names = [alias]
                yield single
        else:
            yield statement


def _is_kernel(statement: ast.stmt) -> bool:
    decorators = getattr(statement, "decorator_list", ())
    return any(ast.unparse(each).partition("(")[0].endswith("jit") for each in decorators)


class _Builtins(dict[str, Any]):
    """Python looks here for a name that a module's globals lack, which is the time to bind it."""

    def __init__(self, module: "PartialModule", importer: Callable[..., Any]) -> None:
        super().__init__(__import__=importer)
        self._module = module

    def __missing__(self, name: str) -> Any:
        if self._module._bind(name):
            return self._module._globals[name]
        return vars(builtins)[name]


class PartialModule:
    """A PartialModule stands for a module, and binds each name when it is first needed."""

    def __init__(self, package: "PartialPackage", name: str, path: Path) -> None:
        self._package, self._name, self._path = package, name, path
        self._unrun: dict[str, list[ast.stmt]] = defaultdict(list)
        source = path.read_bytes() if path.exists() else b""
        for statement in _statements(ast.parse(source, path)):
            for bound in dict.fromkeys(_bound_names(statement)):
                self._unrun[bound].append(statement)
        self._stars = self._unrun.pop("*", [])
        self._globals: dict[str, Any] = {
            "__name__": name,
            "__file__": str(path),
            "__package__": name if path.name == "__init__.py" else name.rpartition(".")[0],
            "__builtins__": _Builtins(self, package.import_module),
        }

    def _bind(self, name: str) -> bool:
        """Runs the statements that bind a name, and says whether it then has a value."""
        statements = self._unrun.pop(name, [])
        if not (statements or name in self._globals or name in vars(builtins)):
            statements = [*self._star_import(name)]
        if statements and name in self._package.stand_ins:
            self._globals[name] = self._package.stand_ins[name]
            return True
        for statement in statements:
            code = ast.Module([statement], [])
            flags = __future__.annotations.compiler_flag
            try:
                exec(compile(code, self._path, "exec", flags, dont_inherit=True), self._globals)
            except BaseException:
                self._unrun[name] = statements
                raise
            if _is_kernel(statement):  # Triton reads its globals directly
                for node in (each for line in statement.body for each in ast.walk(line)):  # type: ignore[attr-defined]
                    if isinstance(node, ast.Name):
                        self._bind(node.id)
            if isinstance(statement, ast.FunctionDef) and name in self._package.replaceable:
                self._globals[name] = self._package.make_replaceable(name, self._globals[name])
        return name in self._globals

    def _star_import(self, name: str) -> Iterator[ast.stmt]:
        """Yields an import of this name from each module imported with `*` that binds it."""
        for star in self._stars:
            assert isinstance(star, ast.ImportFrom)
            source = self._package.import_module(
                star.module or "", self._globals, None, "*", star.level
            )
            if name in getattr(source, "_unrun", ()) or name in getattr(source, "_globals", ()):
                (single := copy(star)).names = [ast.copy_location(ast.alias(name), star)]
                yield single

    def __getattr__(self, name: str) -> Any:
        if name in self._globals or self._bind(name):
            return self._globals[name]
        if self._package.path_of(child := f"{self._name}.{name}"):
            return self._package.module(child)
        if self._bind("__getattr__"):
            return self._globals["__getattr__"](name)
        raise AttributeError(f"{self._name} has no {name}")


class PartialPackage:
    """A PartialPackage is a package's folder, whose modules are imported name by name.

    Wherever a module binds a name in `stand_ins`, it gets that value instead. A function whose name
    is in `replaceable` can be made to return a given value.
    """

    def __init__(
        self, root: Path, stand_ins: Mapping[str, Any], replaceable: tuple[str, ...] = ()
    ) -> None:
        self.root, self.stand_ins, self.replaceable = root, stand_ins, replaceable
        self._modules: dict[str, PartialModule] = {}
        self._results: dict[str, Any] = {}

    def path_of(self, name: str) -> Path | None:
        path = self.root.joinpath(*name.split(".")[1:])
        if path.is_dir():
            return path / "__init__.py"
        return file if (file := path.with_suffix(".py")).is_file() else None

    def module(self, name: str) -> Any:
        if name not in self._modules:
            if not (path := self.path_of(name)):
                raise ModuleNotFoundError(f"there is no module {name}")
            self._modules[name] = PartialModule(self, name, path)
        return self._modules[name]

    def import_module(
        self, name: str, globals: Any = None, locals: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        """Does what `__import__` does, for the package's own code."""
        name = resolve_name("." * level + name, globals["__package__"]) if level else name
        if (top := name.partition(".")[0]) == self.root.name:
            return self.module(name if names else top)
        if top == "torch":
            return self.stand_ins[top]
        return __import__(name, globals, locals, names)

    def make_replaceable(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            return self._results[name] if name in self._results else function(*args, **keywords)

        return call

    @contextmanager
    def returning(self, name: str, result: Any) -> Iterator[None]:
        """Has a replaceable function return this, whatever it is asked."""
        self._results[name] = result
        try:
            yield
        finally:
            del self._results[name]
