"""The interface that every format of `sweep export` implements."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from sweep.export.overrides import Loaded, OverrideFormat
from sweep.store.stored import StoredRun


class ExportOptions(NamedTuple):
    """The options of `sweep export`, by their flags' names. None means that one was not given."""

    min_gain: float | None = None
    like: Loaded | None = None
    model: str | None = None


class ExportResult(NamedTuple):
    """What an export tells the user, and whether it found anything to write."""

    lines: list[str]
    is_written: bool = True


class ExportFormat(ABC):
    """A kind of file, or folder of files, that a run's results can be written as."""

    options: ClassVar[tuple[str, ...]] = ()  # the fields of ExportOptions that apply to it
    override_format: type[OverrideFormat] | None = None  # if `sweep check` can read its files

    @abstractmethod
    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        """Writes to `path`. Raises SweepError where the run cannot serve this format."""
