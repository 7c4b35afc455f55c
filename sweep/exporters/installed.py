"""This module asks the installed libraries about a file's entries.

It does so in a child process, since a library may crash.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sweep.core.errors import SweepError, Unsupported, describe
from sweep.exporters.overrides import Item, OverrideFormat
from sweep.providers.loading import load_providers
from sweep.runtimes import runtime_class

_WORKSPACE_BYTES = 2**32  # more than any application gives; listing allocates none of it
_START_LIMIT_S, _ITEM_LIMIT_S = 120, 2


class Installed(NamedTuple):
    """Installed holds what this machine's libraries answered about a file's entries."""

    builds: dict[str, str]  # by library, and the device's architecture under "arch"
    names: dict[int, str | None]  # the solution's, by line; None if the library lacks it
    gaps: list[str]  # why the other items were not asked about


def _answers(file_format: OverrideFormat, items: Sequence[Item]) -> Iterator[list[Any]]:
    kind = runtime_class("hip")
    if not kind.device_count():
        raise SweepError("there is no AMD GPU")
    runtime = kind()
    device = runtime.device
    yield ["build", "arch", device.arch]
    here = None, (device.arch, device.compute_units), ("", device.compute_units)
    for library in file_format.libraries:
        try:
            (provider,) = load_providers([library], runtime)
        except SweepError as error:
            yield ["gap", str(error)]
            continue
        yield ["build", library, build := provider.build()]
        for item in (each for each in items if each.library == library):
            if item.device not in here:
                yield ["gap", "they are for another device"]
                continue
            if not item.problem or item.problem.extras:
                yield ["gap", "their problems cannot be tuned here"]
                continue
            problem = item.problem.for_arch(device.arch)
            try:
                offered = provider.solutions(problem, _WORKSPACE_BYTES)
            except Unsupported as refusal:
                yield ["gap", f"{library} lists nothing for them: {refusal}"]
                continue
            found = file_format.find_solution(item, offered, build)
            yield ["name", item.line, found and found.name]
            provider.release(problem)


def ask_installed(file_format: OverrideFormat, items: Sequence[Item]) -> Installed:
    installed = Installed({}, {}, [])
    limit_s = _START_LIMIT_S + _ITEM_LIMIT_S * len(items)
    # Answers go to a file, since the libraries print too, and those before a crash still count.
    with tempfile.NamedTemporaryFile("r", prefix="sweep-") as answers:
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", __name__, answers.name],
                input=pickle.dumps((file_format, items)),
                capture_output=True,
                timeout=limit_s,
                check=False,
            )
            if child.returncode:
                last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                installed.gaps.append(f"asking the library crashed ({last or child.returncode})")
        except subprocess.TimeoutExpired:
            installed.gaps.append(f"the library did not finish in {limit_s} s")
        for answer in answers:
            match json.loads(answer):
                case ["gap", reason]:
                    installed.gaps.append(reason)
                case ["build", library, build]:
                    installed.builds[library] = build
                case ["name", line, name]:
                    installed.names[line] = name
    return installed


def _serve(path: str) -> None:
    with Path(path).open("w", buffering=1) as answers:
        try:
            for answer in _answers(*pickle.load(sys.stdin.buffer)):
                answers.write(f"{json.dumps(answer)}\n")
        except Exception as error:  # whatever a library raises, the other checks stand
            answers.write(f"{json.dumps(['gap', describe(error)])}\n")


if __name__ == "__main__":
    _serve(sys.argv[1])
