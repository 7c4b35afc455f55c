"""This module defines the interface that every format of `sweep export` implements."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from sweep.exporters.overrides import Loaded, OverrideFormat
from sweep.store.stored import StoredRun


class ExportOptions(NamedTuple):
    """ExportOptions holds the flags of `sweep export`. None means that a flag was not given."""

    min_gain: float | None = None
    like: Loaded | None = None
    model: str | None = None
    workspace_mib: int | None = None
    logic: str | None = None
    match_table: str | None = None
    tensile: str | None = None
    device_name: str | None = None


class ExportResult(NamedTuple):
    """An ExportResult holds the lines to show the user, and whether anything was written."""

    lines: list[str]
    is_written: bool = True


class ExportFormat(ABC):
    """An ExportFormat writes a run's results as one kind of file, or folder of files."""

    options: ClassVar[tuple[str, ...]] = ()  # the fields of ExportOptions that apply to it
    override_format: type[OverrideFormat] | None = None  # if `sweep check` can read its files

    @abstractmethod
    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        """Writes to `path`. Raises SweepError where the run cannot serve this format."""
