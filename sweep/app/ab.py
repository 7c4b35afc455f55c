"""This module runs `sweep ab`, which times a user's own benchmark with and without a file."""

import math
import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sweep.core.errors import InputError
from sweep.exporters.check import CheckResult, check_file
from sweep.exporters.trying import prepare_trying
from sweep.race.statistics import mean_interval

_SHOWN_LINES = 15
# A library would otherwise write the log that is needed here into that file.
_LOG_FILES = "HIPBLASLT_LOG_FILE", "ROCBLAS_LOG_BENCH_PATH", "ROCBLAS_LOG_PATH"


class Metric(NamedTuple):
    """A Metric is the figure that a benchmark is judged by. Without a pattern, it is wall time."""

    pattern: re.Pattern[str] | None = None
    higher_is_better: bool = False

    @classmethod
    def parse(cls, text: str | None, higher_is_better: bool) -> "Metric":
        if text is None and higher_is_better:
            raise InputError("--higher-is-better", "needs --metric; wall time is better low")
        try:
            return cls(None if text is None else re.compile(text, re.M), higher_is_better)
        except re.error as error:
            raise InputError("--metric", f"is no regular expression ({error}); mend it") from error

    def read(self, output: str, wall_s: float) -> float:
        """Returns the first group of the last match, or else the last number in that match."""
        if not self.pattern:
            return wall_s
        matches = list(self.pattern.finditer(output))
        text = matches[-1][min(self.pattern.groups, 1)] or "" if matches else ""
        numbers = re.findall(
            r"-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?", text
        )
        if not (numbers and 0 < (value := float(numbers[-1].replace(",", ""))) < math.inf):
            remedy = r"write it like 'tokens/s: ([\d.]+)'"
            message = f"finds no positive number in the output; {remedy}. It ends:\n{_tail(output)}"
            raise InputError("--metric", message)
        return value


class Comparison(NamedTuple):
    """A Comparison holds each run's figure, and the speedup with its 99% interval."""

    without_file: list[float]
    with_file: list[float]
    speedup: float
    speedup_low: float
    speedup_high: float
    checked: CheckResult

    @classmethod
    def of(
        cls, without: list[float], with_file: list[float], metric: Metric, checked: CheckResult
    ) -> "Comparison":
        pairs = zip(without, with_file, strict=True)
        ratios = [b / a if metric.higher_is_better else a / b for a, b in pairs]
        return cls(without, with_file, geometric_mean(ratios), *mean_interval(ratios), checked)

    @property
    def verdict(self) -> str:
        return "gain" if self.speedup_low > 1 else "loss" if self.speedup_high < 1 else "none"

    def as_dict(self) -> dict[str, Any]:
        found = {key: value for key, value in self._asdict().items() if key != "checked"}
        checked = self.checked.as_dict()
        return (
            found
            | {"verdict": self.verdict}
            | {k: checked[k] for k in ("coverage", "faults", "notes")}
        )


def _tail(output: str) -> str:
    return "\n".join(output.splitlines()[-_SHOWN_LINES:])


def _run(command: Sequence[str], environment: Mapping[str, str], log: Path, how: str) -> float:
    """Runs the command with both its output streams in `log`, and returns its wall time."""
    started_s = time.perf_counter()
    try:
        with log.open("wb") as output:
            status = subprocess.call(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
    except OSError as error:
        raise InputError(
            "COMMAND", f"{command[0]} cannot be run ({error.strerror}); check it"
        ) from error
    wall_s = time.perf_counter() - started_s
    if status:
        said = _tail(log.read_text(errors="replace"))
        message = f"{shlex.join(command)} exited with {status} {how}; mend that first"
        raise InputError("COMMAND", f"{message}. It ends:\n{said}" if said else message)
    return wall_s


def compare_with_file(
    file: str, command: Sequence[str], metric: Metric, pairs: int, report: Callable[[str], None]
) -> Comparison:
    checked = check_file(file)
    with TemporaryDirectory(prefix="sweep-ab-") as scratch:
        (copies := Path(scratch, "deployed")).mkdir()
        log, trying = (
            Path(scratch, "output.log"),
            prepare_trying(Path(file), checked.format, copies),
        )
        plain = {name: value for name, value in os.environ.items() if name not in trying.variables}
        arms = {"without the file": plain, "with the file": plain | trying.variables}

        # Logging would slow a timed run. These two runs also fill the application's caches.
        report("Running each way once, untimed")
        logged = {k: v for k, v in arms["with the file"].items() if k not in _LOG_FILES}
        _run(command, logged | trying.logging, log, "with the file")
        metric.read(output := log.read_text(errors="replace"), 1)
        if trying.logging:
            checked = check_file(file, str(log)) if output.strip() else checked
        elif str(copies) not in output:
            checked.notes.append("The output never names the file, so it may not have been loaded")
        _run(command, plain, log, "without the file")

        figures: dict[str, list[float]] = {how: [] for how in arms}
        for pair in range(pairs):
            # The order alternates, so that a drift favours neither.
            for how in list(arms)[:: -1 if pair % 2 else 1]:
                wall_s = _run(command, arms[how], log, how)
                figures[how].append(metric.read(log.read_text(errors="replace"), wall_s))
            own = ", ".join(f"{each[-1]:.6g} {how}" for how, each in figures.items())
            report(f"[{pair + 1}/{pairs}] {own}")
    without, with_file = figures.values()
    faults = [
        each._replace(message=each.message.replace(str(log), "its log")) for each in checked.faults
    ]
    return Comparison.of(without, with_file, metric, checked._replace(faults=faults))
