"""This module is the part of `sweep compile` for Triton's kernels, and for those of `--kernel`."""

import random
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.core.errors import InputError, Unsupported
from sweep.core.options import Settings
from sweep.core.workload import Workload
from sweep.jit import compiling
from sweep.jit.gemm import TritonGemm
from sweep.jit.kernel_file import KernelFile
from sweep.jit.program import Program
from sweep.kernels.targets import Target
from sweep.providers import TRITON
from sweep.providers.offer import Offer
from sweep.providers.user_kernels import programs_of
from sweep.report.progress import Progress
from sweep.servers.registry import SERVERS, server_for

_USUAL_SAMPLE = 10  # each takes about a second
# A server's default depends on the device's name.
_USUAL_DEVICES = {
    "gfx942": "AMD Instinct MI300X",
    "gfx950": "AMD Instinct MI355X",
    "sm_90": "NVIDIA H100 80GB HBM3",
}


class WantedConfig(NamedTuple):
    """A WantedConfig is a config to compile, and the problems that share its code."""

    provider: str
    name: str
    is_default: bool
    problems: list[str]

    def entries(
        self, compiled: CompiledCode, target: Target
    ) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Yields the index's entry and the code of each kernel that the config launches."""
        entry = {"name": self.name, "provider": self.provider, "problems": self.problems}
        if compiled.failure:
            failed = {"status": "compile_failed", "reason": compiled.failure, "resources": {}}
            yield entry | {"file": None} | failed, b""
            return
        for key, binary in compiling.decode(compiled.code).items():
            outcome = {"status": "ok", "reason": ""}
            try:
                compiling.require_fit([binary], target, self.is_default)
            except Unsupported as refusal:
                outcome = {"status": "unsupported", "reason": str(refusal)}
            used = {
                "registers": binary.registers,
                "lds_bytes": binary.lds_bytes + binary.static_lds_bytes,
                "spilled_bytes": binary.spilled_bytes,
            }
            stem = re.sub(r"\W", "_", binary.function)[:60]
            file = f"{self.provider}-{stem}-{key[:8]}{'.hsaco' if target.is_amd else '.cubin'}"
            resources = {binary.function: used}
            yield entry | {"file": file, "resources": resources} | outcome, binary.code


def programs_to_compile(settings: Settings, target: Target) -> dict[str, Program]:
    device = _USUAL_DEVICES.get(target.arch, target.arch)
    programs: dict[str, Program] = {}
    for name in settings.providers:
        if name != TRITON and name not in SERVERS:
            choices = ", ".join([TRITON, *SERVERS])
            raise InputError(
                "--provider", f"give kernel alone, or any of {choices}, and not {name}"
            )
        programs[name] = TritonGemm() if name == TRITON else server_for(name, target.arch, device)
    files = map(KernelFile.read, settings.kernels)
    return programs | {each.name: each for each in programs_of(files) if not each.kernel.eager}


def wanted_configs(
    programs: dict[str, Program],
    workload: Workload,
    target: Target,
    settings: Settings,
    progress: Progress,
) -> dict[CompileRequest, WantedConfig]:
    """Returns each problem's default, and configs drawn at random."""
    wanted: dict[CompileRequest, WantedConfig] = {}
    most = settings.max_trials or _USUAL_SAMPLE
    for provider, program in programs.items():
        for problem in (each.for_arch(target.arch) for each in workload.entries):
            try:
                offer = Offer(program, problem, target)
                default = [offer.default] if offer.default else []
            except Unsupported as refusal:
                progress.notice(f"{problem} is left out for {provider}: {refusal}")
                continue
            rng = random.Random(f"{settings.seed} {problem.id}")
            drawn = rng.sample(offer.grid, min(most, len(offer.grid)))
            for name in list(dict.fromkeys(each.name for each in default + drawn))[:most]:
                config = WantedConfig(provider, name, name in (d.name for d in default), [])
                request = offer.requests.request(problem, None, name)
                wanted.setdefault(request, config).problems.append(str(problem))
    return wanted
