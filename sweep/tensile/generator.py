"""This module names what differs between classic Tensile and TensileLite."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

SCHEDULES = {"gfx908": "arcturus", "gfx90a": "aldebaran"}


class GenerateOptions(NamedTuple):
    """GenerateOptions make the program `Tensile` build for one GPU, without having one."""

    global_parameters: dict[str, Any]
    arguments: list[str]


class Generator(ABC):
    """A Generator describes one of AMD's two kernel generators.

    `flags` are those that the checkout's revision of the program takes.
    """

    name: ClassVar[str]  # as stored
    title: ClassVar[str]
    provider: ClassVar[str]  # of the library that loads its kernels
    library_title: ClassVar[str]
    path_variable: ClassVar[str]  # which points that library at other kernels
    packages: ClassVar[tuple[str, ...]]  # where its Python package may lie in a checkout
    logic_folder: ClassVar[str]  # where the library's source keeps its logic
    kind_position: ClassVar[int]  # of the table's kind, in a logic file's list form
    type_letters: ClassVar[tuple[str, ...]]  # by the number that a logic file has
    # Whether the library can load what `Tensile` builds for its own benchmark client.
    loads_benchmark_library: ClassVar[bool]
    most_forks_per_batch: ClassVar[int]  # a few minutes' work
    sample_fork: ClassVar[Mapping[str, Any]]  # for f32, and valid on every MI GPU

    @abstractmethod
    def schedule(self, arch: str) -> str:
        """Returns the name of an architecture in logic files and their names."""

    @abstractmethod
    def generate_options(
        self, flags: Collection[str], arch: str, arch_program: Path, capabilities: Path
    ) -> GenerateOptions:
        """`arch_program` prints the architecture. `capabilities` is a file kept between runs."""

    @abstractmethod
    def library_arguments(self, flags: Collection[str]) -> list[str]:
        """Returns the options of TensileCreateLibrary for a library that is loaded lazily."""
