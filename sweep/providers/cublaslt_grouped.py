"""This module drives cuBLASLt's grouped call, which its header marks as experimental.

The members' sizes and addresses are arrays on the device.
"""

import ctypes
from collections.abc import Sequence
from ctypes import addressof, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweep.core.errors import Unsupported
from sweep.core.operands import Operands
from sweep.core.problem import Problem
from sweep.providers.base import GroupedCall, Launch, Solution
from sweep.providers.cublaslt_algos import PREFERENCE_REDUCTION_MASK, REDUCE_IN_COMPUTE_TYPE, Algo
from sweep.providers.cublaslt_library import HeuristicResult, check
from sweep.providers.lt import PREFERENCE_MAX_WORKSPACE_BYTES, Matmul
from sweep.runtimes.base import Runtime

_CREATE_LAYOUT = "cublasLtGroupedMatrixLayoutCreate"
# The header of 13.11 gives these 32 bits, and the library takes only 64.
_PREFERENCE_AVERAGES = {"k": 13, "m": 14, "n": 15}
_MOST_SOLUTIONS = 64
_ALIGNMENT_BYTES = 16  # the library cannot check sizes that are on the device


class GroupedMatmul(GroupedCall):
    """GroupedMatmul is cuBLASLt's grouped call for one problem. It owns the matmul's descriptor."""

    def __init__(
        self,
        library: ctypes.CDLL,
        handle: int,
        runtime: Runtime,
        problem: Problem,
        matmul: Matmul,  # of any member
        types: Sequence[int],
    ) -> None:
        self._library, self._handle, self._runtime = library, handle, runtime
        self._parts, self._matmul, self._types = problem.parts, matmul, types
        self._layouts: list[c_void_p] = []
        self._tables: dict[int, list[int]] = {}  # for A to D, by the address of the first D

    def _upload(self, rows: Sequence[Sequence[int]], dtype: type) -> list[int]:
        """Copies lists of a number for each member to the device, and returns their addresses."""
        table: NDArray[Any] = np.pad(np.array(rows, dtype), ((0, 0), (0, -len(self._parts) % 4)))
        address = self._runtime.allocate(table.nbytes)
        self._matmul.cleanup.callback(self._runtime.free, address)
        self._runtime.write(address, table.tobytes())
        return list(range(address, address + table.nbytes, table[0].nbytes))

    def _create_layouts(self) -> None:
        if not (create := getattr(self._library, _CREATE_LAYOUT, None)):
            raise Unsupported("it has no grouped call; run pip install -U nvidia-cublas")
        create.argtypes = c_void_p, c_int, c_int, c_void_p, c_void_p, c_void_p
        each_operand = [[part.layout(name) for part in self._parts] for name in "abcd"]
        for name, layouts in zip("abcd", each_operand, strict=True):
            multiple = _ALIGNMENT_BYTES // layouts[0].element_bytes
            if any(each.ld % multiple for each in layouts):
                raise Unsupported(f"every member's ld{name} must be a multiple of {multiple}")
        for code, layouts in zip(self._types, each_operand, strict=True):
            sizes = [[getattr(each, size) for each in layouts] for size in ("rows", "cols", "ld")]
            created = c_void_p()
            check(create(addressof(created), code, len(layouts), *self._upload(sizes, np.int32)))
            self._matmul.cleanup.callback(self._library.cublasLtMatrixLayoutDestroy, created)
            self._layouts.append(created)

    def _preference(self, workspace_bytes: int) -> c_void_p:
        preference, library = c_void_p(), self._library
        check(library.cublasLtMatmulPreferenceCreate(addressof(preference)))
        self._matmul.cleanup.callback(library.cublasLtMatmulPreferenceDestroy, preference)
        values = {
            PREFERENCE_MAX_WORKSPACE_BYTES: c_uint64(workspace_bytes),
            PREFERENCE_REDUCTION_MASK: c_uint32(REDUCE_IN_COMPUTE_TYPE),
        }
        for size, attribute in _PREFERENCE_AVERAGES.items():
            total = sum(getattr(part, size) for part in self._parts)
            values[attribute] = c_uint64(-(-total // len(self._parts)))
        for attribute, value in values.items():
            arguments = attribute, addressof(value), ctypes.sizeof(value)
            check(library.cublasLtMatmulPreferenceSetAttribute(preference, *arguments))
        return preference

    def solutions(self, workspace_bytes: int) -> Sequence[Solution]:
        if not self._layouts:
            self._create_layouts()
        results, found = (HeuristicResult * _MOST_SOLUTIONS)(), c_int()
        check(
            self._library.cublasLtMatmulAlgoGetHeuristic(
                self._handle, self._matmul.descriptor, *self._layouts,
                self._preference(workspace_bytes), len(results), addressof(results),
                addressof(found),
            )
        )  # fmt: skip
        if not found.value:
            raise Unsupported("none of its grouped kernels fits these types and sizes")
        solutions = {}
        for result in results[: found.value]:
            name = f"grouped_{Algo(self._library, bytes(result.algo)).config().name}"
            solutions[name] = Solution(name, None, bytes(result.algo), result.workspace_bytes)
        return list(solutions.values())

    def prepare(self, solution: Solution, copies: Sequence[Operands]) -> Launch:
        if not self._tables:
            rows = [
                [getattr(member, name).address for member in each.members]
                for each in copies
                for name in "abcd"
            ]
            tables = self._upload(rows, np.uint64)
            self._tables = {c.d.address: tables[4 * n : 4 * n + 4] for n, c in enumerate(copies)}
        algo, matmul = ctypes.create_string_buffer(solution.handle), self._matmul
        of_a, of_b, of_c, of_d = self._layouts

        def launch(operands: Operands) -> None:
            a, b, c, d = self._tables[operands.d.address]
            status = self._library.cublasLtMatmul(
                self._handle, matmul.descriptor,
                matmul.alpha_address, a, of_a, b, of_b, matmul.beta_address, c, of_c, d, of_d,
                addressof(algo), *operands.workspace, self._runtime.stream,
            )  # fmt: skip
            check(status)

        return launch

    def close(self) -> None:
        self._matmul.cleanup.close()
