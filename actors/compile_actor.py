"""This module defines the Ray actor that compiles kernels on one node's cores."""

import os
from collections.abc import Mapping

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.store import Compilers
from sweep.core.errors import SweepError
from sweep.providers.loading import UserCode

_NICENESS = 10  # a tenth of a core that the driver or a measuring process wants too


class CompileActor:
    """A CompileActor compiles on one node. Each of its threads waits on a compiler's process."""

    def __init__(self, environment: Mapping[str, str], user_code: UserCode) -> None:
        os.environ.update(environment)
        user_code.on_this_node().extend_import_path()
        self._compilers = Compilers(_NICENESS)

    def objection(self, target: str, identity: str) -> str:
        """Returns why this node cannot compile as the GPU's node would, or nothing if it can."""
        try:
            own = self._compilers.find(target, identity).toolchain.identity
        except SweepError as error:
            return str(error)
        return "" if own == identity else f"it has {own}, and the GPUs have {identity}"

    def compile(self, request: CompileRequest) -> CompiledCode:
        return self._compilers.compile(request)
