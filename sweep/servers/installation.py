"""This module finds a server's source, and holds what the programs of all servers share."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from sweep.core.dtypes import why_gpu_lacks
from sweep.core.errors import SweepError, Unsupported, describe, origin
from sweep.core.operands import Form, Operands
from sweep.core.problem import Problem
from sweep.jit.availability import start_triton
from sweep.jit.linear import row_major_scales
from sweep.jit.program import Config, Program
from sweep.kernels.targets import Target
from sweep.servers.partial_import import PartialPackage
from sweep.servers.stand_ins import COMMON


class Installation(PartialPackage):
    """An Installation is a server's package, as it would behave on one GPU."""

    def __init__(self, server: "Server") -> None:
        spec = find_spec(server.package)
        if not (spec and spec.submodule_search_locations):
            raise SweepError(
                f"{server.title} is not installed; install it, or put the folder that holds its "
                f"`{server.package}` package on PYTHONPATH"
            )
        root = Path(next(iter(spec.submodule_search_locations)))
        start_triton()
        super().__init__(root, COMMON | dict(server.stand_ins()), server.replaceable)
        owners = metadata.distributions(name=server.distribution, path=[str(root.parent)])
        self.version = next((each.version for each in owners), "from source")
        self.title = f"{server.title} {self.version}"
        self._known = server.known_version
        self._locations = server.locations
        self._found: dict[str, Any] = {}

    def file_of(self, name: str) -> tuple[str, Path]:
        """Returns the module that defines a function, and its file. Releases move them."""
        for module in self._locations[name]:
            if (path := self.path_of(module)) and f"def {name}(".encode() in path.read_bytes():
                return module, path
        raise LookupError(f"{self._locations[name][0]} has no {name}")

    def function(self, name: str) -> Any:
        if name not in self._found:
            self._found[name] = getattr(self.module(self.file_of(name)[0]), name)
        return self._found[name]

    @contextmanager
    def understood(self) -> Iterator[None]:
        """Turns a failure of the server's code into a refusal that names its version."""
        try:
            yield
        except (Unsupported, SweepError):
            raise
        except AssertionError as error:
            raise Unsupported(f"{self.title} refuses it: {error} ({origin(error)})") from None
        except Exception as error:
            raise Unsupported(
                f"gemm-sweep does not understand {self.title} in {self.root}: {describe(error)} "
                f"({origin(error)}); it was tested with {self._known}"
            ) from error

    def digest(self) -> str:
        """Identifies the source of the functions that are used, where they can be found."""
        modules = (module for listed in self._locations.values() for module in listed)
        paths = dict.fromkeys(filter(None, map(self.path_of, modules)))
        return hashlib.sha256(b"".join(each.read_bytes() for each in paths)).hexdigest()[:8]


@dataclass(frozen=True)
class Server(Program):
    """A Server is the program made of one server's kernels, for one GPU."""

    title: ClassVar[str]
    package: ClassVar[str]
    distribution: ClassVar[str]
    known_version: ClassVar[str]
    locations: ClassVar[Mapping[str, Sequence[str]]]  # each function's possible modules
    replaceable: ClassVar[tuple[str, ...]]  # the functions through which a config is given

    arch: str
    device_name: str  # as the server has it in the names of its files

    @abstractmethod
    def stand_ins(self) -> Mapping[str, Any]:
        """Returns the names through which the server would ask about its GPU and its settings."""

    @abstractmethod
    def _default(self, problem: Problem, target: Target) -> Config: ...

    @abstractmethod
    def _launch(
        self, problem: Problem, operands: Operands, config: Config, target: Target
    ) -> None: ...

    @property
    def installed(self) -> Installation:
        return _installation(self)

    @property
    def capability(self) -> int:
        """The capability is 90 for sm_90, and 94 for gfx942, as PyTorch reports them."""
        is_nvidia = self.arch.startswith("sm_")
        return int(self.arch.removeprefix("sm_") if is_nvidia else self.arch[3:-1])

    def identity(self) -> str:
        return _identity(self)

    def default(self, problem: Problem, target: Target) -> Config:
        self.space(problem, target)
        with self.installed.understood():
            return self._default(problem, target)

    def launch(self, problem: Problem, operands: Operands, config: Config, target: Target) -> None:
        with self.installed.understood():
            self._launch(problem, operands, config, target)

    def forms(self, problem: Problem) -> Sequence[Form]:
        return row_major_scales(problem)

    def _require_types(self, problem: Problem) -> None:
        if why := next(
            filter(None, map(partial(why_gpu_lacks, arch=self.arch), problem.types)), ""
        ):
            raise Unsupported(why)


@cache
def _installation(server: Server) -> Installation:
    return Installation(server)


@cache
def _identity(server: Server) -> str:
    installed = server.installed
    source = f"{installed.version} {installed.digest()}"
    return f"{source} by Triton {start_triton()} for {server.device_name}"
