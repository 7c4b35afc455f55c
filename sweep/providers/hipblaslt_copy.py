"""This module calls a copy of hipBLASLt through ctypes, since hip-python binds the stock one."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from sweep.core.problem import Problem
from sweep.providers.base import Solution
from sweep.providers.hipblaslt import HipblasLt, check
from sweep.providers.lt import Matmul
from sweep.runtimes.base import Runtime

_SET = [c_void_p, c_int, c_void_p, c_size_t]
_SIGNATURES: dict[str, list[Any]] = {
    "Create": [c_void_p],
    "MatrixLayoutCreate": [c_void_p, c_int, c_uint64, c_uint64, c_int64],
    "MatmulDescCreate": [c_void_p, c_int, c_int],
    "MatmulPreferenceCreate": [c_void_p],
    **{f"{kind}SetAttribute": _SET for kind in ("MatrixLayout", "MatmulDesc", "MatmulPreference")},
    **{f"{kind}Destroy": [c_void_p] for kind in ("MatrixLayout", "MatmulDesc", "MatmulPreference")},
    "GetVersion": [c_void_p, c_void_p],
    "GetGitRevision": [c_void_p, c_void_p],
    "MatmulAlgoGetHeuristic": [*[c_void_p] * 7, c_int, c_void_p, c_void_p],
    "Matmul": [*[c_void_p] * 14, c_size_t, c_void_p],
}


class HipblasLtCopy(HipblasLt):
    """HipblasLtCopy is the hipBLASLt provider on a copy of the library."""

    def __init__(self, runtime: Runtime, library: ctypes.CDLL) -> None:
        self._functions = {name: getattr(library, f"hipblasLt{name}") for name in _SIGNATURES}
        for name, types in _SIGNATURES.items():
            self._functions[name].argtypes = types
        super().__init__(runtime, library)

    def build(self) -> str:
        version, revision = c_int(), ctypes.create_string_buffer(256)
        check(self._functions["GetVersion"](self._handle, byref(version)))
        check(self._functions["GetGitRevision"](self._handle, revision))
        return f"{version.value}-{revision.value.decode()}"

    def _create(self, kind: str, *arguments: int) -> int:
        check(self._functions[f"{kind}Create"](byref(created := c_void_p()), *arguments))
        return created.value or 0

    def _set(self, kind: str, target: int, attribute: int, value: Any) -> None:
        setter = self._functions[f"{kind}SetAttribute"]
        check(setter(target, attribute, byref(value), ctypes.sizeof(value)))

    def _destroy(self, kind: str, target: int) -> None:
        self._functions[f"{kind}Destroy"](target)

    def _matmul_function(self) -> Callable[..., None]:
        matmul = self._functions["Matmul"]
        return lambda *arguments: check(matmul(*arguments))

    def _ask_heuristic(
        self, matmul: Matmul, preference: int, wanted: int, results: bytearray
    ) -> tuple[int, int]:
        found, buffer = c_int(), (ctypes.c_char * len(results)).from_buffer(results)
        status = self._functions["MatmulAlgoGetHeuristic"](
            self._handle,
            matmul.descriptor,
            *matmul.layouts,
            preference,
            wanted,
            buffer,
            byref(found),
        )
        return status, found.value

    def by_file_index(self, problem: Problem, workspace_bytes: int) -> dict[int, Solution]:
        return {each.index or 0: each for each in self.solutions(problem, workspace_bytes)}
