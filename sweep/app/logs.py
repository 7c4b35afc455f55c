"""This module writes the debug log to the run folder and, under `--verbose`, to standard error."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sweep.core.errors import SweepError
from sweep.report.console import say
from sweep.report.progress import Progress
from sweep.store.files import Files
from sweep.store.folder import DEBUG_LOG

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(module)s: %(message)s")


class _LogFile(logging.FileHandler):
    """A _LogFile drops what it cannot write. The journal reports a full disk better."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


class _ConsoleHandler(logging.Handler):
    """A _ConsoleHandler prints above the live table. It skips notices, which are shown already."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._console = progress.console

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            say(self._console, self.format(record), "dim")


class _RootHandler(logging.Handler):
    """A _RootHandler passes records to the calling program's handlers, at that program's level."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger().handle(record)


def _upload(path: Path, files: Files) -> None:
    with suppress(SweepError, OSError):
        files.write(DEBUG_LOG, (files.read(DEBUG_LOG) or b"") + path.read_bytes())


@contextmanager
def debug_log(files: Files, progress: Progress, verbose: bool) -> Iterator[None]:
    """Appends the `sweep` logger's records to the folder. An object store gets them at the end."""
    logger = logging.getLogger("sweep")
    with ExitStack() as cleanup:
        folder = files.local or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        path = folder / DEBUG_LOG
        if not files.local:
            cleanup.callback(_upload, path, files)
        log_file = _LogFile(path, encoding="utf-8", delay=True, errors="backslashreplace")
        handlers: list[logging.Handler] = [log_file]
        if verbose:
            handlers.append(_ConsoleHandler(progress))
        if logger.propagate:
            handlers.append(_RootHandler(logger.getEffectiveLevel()))
        for handler in handlers:
            handler.setFormatter(_FORMAT)
            logger.addHandler(cleanup.enter_context(closing(handler)))
            cleanup.callback(logger.removeHandler, handler)
        cleanup.callback(logger.setLevel, logger.level)
        cleanup.callback(setattr, logger, "propagate", logger.propagate)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        yield
