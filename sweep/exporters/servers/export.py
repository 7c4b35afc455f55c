"""This module exports a run's winners as the files that a server's Triton kernels look for."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from sweep.core.errors import InputError, SweepError, Unsupported
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.core.units import count
from sweep.exporters.base import ExportFormat, ExportOptions, ExportResult
from sweep.exporters.deploy import MIN_GAIN, one_model
from sweep.exporters.servers.entries import Tuned, bounded_entries, nearest_entries
from sweep.exporters.writing import write_files
from sweep.kernels.targets import target_for
from sweep.providers.names import config_from_name
from sweep.providers.offer import Offer
from sweep.providers.recorded import INTERPRETED_ARCH
from sweep.servers.aiter import Aiter
from sweep.servers.files import (
    AITER,
    MOE_VARIABLES,
    SGLANG,
    TITLES,
    VLLM,
    aiter_bound,
    as_deployed,
    file_name,
    split_down,
)
from sweep.servers.installation import Server
from sweep.servers.layers import with_tokens
from sweep.servers.registry import SERVERS, triton_and_device
from sweep.store.stored import StoredRun

_DENSE_FOLDERS = {
    VLLM: "vllm/model_executor/layers/quantization/utils/configs",
    SGLANG: "sglang/kernels/ops/gemm/configs",
}


class ServerExport(ExportFormat):
    """A ServerExport writes a folder with a JSON file for each layer that gains."""

    options = ("min_gain", "model", "device_name")

    def __init__(self, server: str) -> None:
        self._server = server

    def export(self, run: StoredRun, path: Path, options: ExportOptions) -> ExportResult:
        server, devices = self._server, run.manifest["devices"]
        if not (models := [name for name, each in devices.items() if server in each["builds"]]):
            raise InputError(
                run.location, f"has no solution of {server}; tune with --provider {server}"
            )
        if path.exists() and not path.is_dir():
            raise InputError("-o", f"{path} is a file; name a folder")
        folder = _Folder(server, run, one_model(models, options.model, "device"), options)
        files = {path / name: text for name, text in folder.files()}
        lines = folder.lines
        if not files:
            return ExportResult([*lines, f"No layer gains, so {path} was not written."], False)
        lines += write_files(
            {name: json.dumps(text, indent=4).encode() + b"\n" for name, text in files.items()}
        )
        lines += [f"Wrote {count(len(files), 'file')} to {path}", folder.describe_gain()]
        return ExportResult([*lines, *folder.instructions(path.absolute())])


class _Folder:
    """A _Folder works out one server's files for one device model, and what to tell the user."""

    def __init__(self, server: str, run: StoredRun, model: str, options: ExportOptions) -> None:
        device = run.manifest["devices"][model]
        self._name, self._build = server, device["builds"][server]
        self._is_cpu = device["runtime"] == "cpu"
        self._arch = INTERPRETED_ARCH if self._is_cpu else device["arch"]
        self._triton, self._measured_as = triton_and_device(self._build)
        self._device = (options.device_name or self._measured_as).replace(" ", "_")
        if "/" in self._device:
            raise InputError("--device-name", "has a slash; copy the name from the server's log")
        self.lines: list[str] = []
        self._kinds: set[bool] = set()  # of the layers written: whether each is MoE
        self._before_us = self._after_us = 0.0
        self._layers: dict[Problem, list[Tuned]] = defaultdict(list)
        left_out: dict[tuple[int, int], list[Problem]] = defaultdict(list)
        min_gain = MIN_GAIN if options.min_gain is None else options.min_gain
        for id, entry in zip(run.problems, run.entries, strict=True):
            result = run.outcomes.get(model, {}).get(id)
            problem, tuned = entry.problem.for_arch(self._arch), None
            if isinstance(result, ProblemResult):
                tuned = Tuned.of(server, problem, entry.calls, result, min_gain)
            if tuned:
                self._layers[with_tokens(problem, 1)].append(tuned)
                self._before_us += tuned.calls * tuned.default_us
            else:
                left_out[problem.m, problem.k].append(problem)
        for first, *others in left_out.values():
            more = f", and {len(others):,} more with its m and k" if others else ""
            self.lines.append(f"Left out, with no result of {server}: {first}{more}")
        self._after_us = self._before_us

    @cached_property
    def _installed(self) -> Server:
        """The installation says what the server runs today at counts that were not tuned."""
        program = SERVERS[self._name](self._arch, self._measured_as)
        try:
            here = program.identity()
        except SweepError as error:
            why = "the file needs the server's own configs for the counts that were not tuned"
            raise SweepError(f"{why}, but {error}") from error
        if here.partition(" by ")[0] != self._build.partition(" by ")[0]:
            raise SweepError(
                f"the run had {TITLES[self._name]} {self._build}, and this machine has {here}; "
                "export where the run's is installed"
            )
        return program

    def _today(self, layer: Problem, tokens: int) -> str:
        try:
            default = Offer(
                self._installed, with_tokens(layer, tokens), target_for(self._arch)
            ).default
        except Unsupported as refusal:
            raise SweepError(f"{layer} has no baseline for {tokens} tokens: {refusal}") from refusal
        assert default
        return default.name

    def _path(self, layer: Problem, is_down: bool = False) -> Path:
        if self._name == AITER:
            aiter = self._installed
            assert isinstance(aiter, Aiter)
            return aiter.file_for(layer).relative_to(aiter.installed.root / "ops/triton/configs")
        name = file_name(self._name, layer, self._device, is_down)
        if self._name == SGLANG and layer.experts:
            return Path("configs", f"triton_{self._triton.replace('.', '_')}", name)
        return Path(name)

    def files(self) -> Iterator[tuple[Path, Mapping[str, Any]]]:
        taken: dict[Path, Problem] = {}
        by_weight = sorted(
            self._layers.items(), key=lambda each: -sum(t.calls * t.default_us for t in each[1])
        )
        for layer, tuned in by_weight:
            tuned.sort(key=lambda each: each.tokens)
            self.lines += [
                f"{t.problem} keeps its default: {t.why_not}" for t in tuned if t.why_not
            ]
            if not any(each.gains for each in tuned):
                continue
            if (first := taken.setdefault(path := self._path(layer), layer)) is not layer:
                self.lines.append(
                    f"Left out: {tuned[0].problem} and its other counts, since the heavier "
                    f"{first} has the same file, {path.name}; export each from a run of its own"
                )
                continue
            self._kinds.add(bool(layer.experts))
            configs = {
                key: split_down(as_deployed(config_from_name(name)))
                for key, name in self._entries(layer, tuned).items()
            }
            yield path, {key: up for key, (up, _) in configs.items()}
            # A `_down` file that it ships would otherwise be used, or hidden, unmeasured.
            if self._name == SGLANG and layer.experts:
                yield self._path(layer, True), {key: down for key, (_, down) in configs.items()}

    def _entries(self, layer: Problem, tuned: list[Tuned]) -> dict[str, str]:
        def today(tokens: int) -> str:
            return self._today(layer, tokens)

        if self._name == AITER:
            by_bound = bounded_entries(tuned, today)
            served = {each.tokens: by_bound[aiter_bound(each.tokens)] for each in tuned}
            entries = {f"M_LEQ_{b}" if b else "any": name for b, name in by_bound.items()}
        else:
            served = nearest_entries(tuned, today)
            entries = {str(tokens): name for tokens, name in served.items()}
        for each in tuned:
            if served[each.tokens] == each.chosen:
                self._after_us -= each.calls * (each.default_us - each.chosen_us)
            elif each.gains:
                self.lines.append(
                    f"{each.problem} does not get its winner, which was not shown to suit all "
                    "the counts of its entry"
                )
        if len(entries) > len(tuned):
            self.lines.append(
                f"{self._path(layer).name} has {len(entries)} entries for "
                f"{count(len(tuned), 'tuned count')}, so that no winner reaches a count at which "
                "it may lose"
            )
        return entries

    def describe_gain(self) -> str:
        where = " in Triton's interpreter on the CPU, which says nothing of a GPU" * self._is_cpu
        return (
            f"With these files, the tuned calls take {self._after_us:,.2f} us instead of "
            f"{self._before_us:,.2f} us{where}: {self._before_us / self._after_us:.3f}x"
        )

    def instructions(self, path: Path) -> Iterator[str]:
        title = TITLES[self._name]
        if self._name == AITER:
            configs = self._installed.installed.root / "ops/triton/configs"
            yield "aiter has no variable for these files. Copy them into its own:"
            yield f"cp -r {shlex.quote(f'{path}/.')} {shlex.quote(str(configs))}"
            return
        yield f"The names say {self._device}. If {title}'s log differs, give --device-name."
        if False in self._kinds:
            yield f"Copy the N=*.json files into {_DENSE_FOLDERS[self._name]} of the installation."
            if not self._arch.startswith("gfx"):
                yield f"On NVIDIA's GPUs, {title} reads them only if its other kernels are off."
        if True in self._kinds:
            if self._name == SGLANG:
                yield "This variable hides the MoE files that SGLang ships, for other layers too."
            yield f"\nexport {MOE_VARIABLES[self._name]}={shlex.quote(str(path))}"
