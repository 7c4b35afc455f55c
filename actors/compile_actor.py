"""This module defines the Ray actor that compiles kernels on one node's cores."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.store import Compilers
from sweep.core.errors import SweepError
from sweep.messages import Setup
from sweep.tensile.build import Build, Fork
from sweep.tensile.builder import Builder
from sweep.tensile.discovery import source_digest

_NICENESS = 10  # a tenth of a core that the driver or a measuring process wants too


class CompileActor:
    """A CompileActor compiles on one node. Each of its threads waits on a compiler's process."""

    def __init__(self, environment: Mapping[str, str], setup: Setup) -> None:
        os.environ.update(environment)
        setup.user_code.on_this_node().extend_import_path()
        self._compilers, self._checkout = Compilers(_NICENESS), setup.checkout
        self._builder = setup.checkout and Builder(setup.checkout, setup.settings.build_timeout_s)

    def objection(self, target: str, identity: str) -> str:
        """Returns why this node cannot compile as the GPU's node would, or nothing if it can."""
        if (checkout := self._checkout) and identity == checkout.identity:
            is_same = source_digest(Path(checkout.package)) == checkout.digest
            return "" if is_same else f"its {checkout.package} is absent, or not the driver's"
        try:
            own = self._compilers.find(target, identity).toolchain.identity
        except SweepError as error:
            return str(error)
        return "" if own == identity else f"it has {own}, and the GPUs have {identity}"

    def compile(self, request: CompileRequest) -> CompiledCode:
        return self._compilers.compile(request)

    def build(self, requests: Sequence[CompileRequest]) -> list[Build] | str:
        """Returns the builds of a batch of forks, or why this node can build none."""
        assert self._builder
        forks = [Fork.unpack(each.write()) for each in requests]
        try:
            return self._builder.build(requests[0].target, forks)
        except SweepError as error:
            return str(error)
