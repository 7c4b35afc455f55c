"""This module drives hipblaslt_ext::GroupedGemm, which has no C interface, by its mangled names.

A launch takes its members' addresses from a table on the device, as `hipblaslt-bench
--use_user_args` has it. Otherwise the library would upload them between launches.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import addressof, c_bool, c_int, c_size_t, c_void_p
from dataclasses import replace
from typing import Any, NamedTuple

from sweep.core.errors import DeviceError, Unsupported
from sweep.core.operands import Operands
from sweep.providers.base import GroupedCall, Launch, Solution
from sweep.providers.hipblaslt_ext import Vector, function
from sweep.providers.lt import PLACEHOLDER_ADDRESS, Matmul
from sweep.runtimes.base import Runtime

_CLASS, _BASE = "_ZN13hipblaslt_ext11GroupedGemm", "_ZN13hipblaslt_ext12GemmInstance"
_SYMBOLS = {
    "construct": (
        f"{_CLASS}C1EPv18hipblasOperation_tS2_11hipDataTypeS3_S3_S3_20hipblasComputeType_t",
        (c_void_p, *[c_int] * 7),
    ),
    "set_problem": (
        f"{_CLASS}10setProblemERSt6vectorIP27hipblasLtMatmulDescOpaque_tSaIS3_EERS1_IPvSaIS7_EE"
        "SA_RS1_IP29hipblasLtMatrixLayoutOpaque_tSaISC_EESA_SF_SA_SA_SF_SA_SF_",
        [c_void_p] * 11,
    ),
    "is_supported": (f"{_BASE}15isAlgoSupportedER22_hipblasLtMatmulAlgo_tRm", [c_void_p] * 2),
    "initialize": (
        f"{_BASE}10initializeERK22_hipblasLtMatmulAlgo_tPvbP12ihipStream_t",
        (c_void_p, c_void_p, c_bool, c_void_p),
    ),
    "write_table": (f"{_CLASS}37getDefaultValueForDeviceUserArgumentsEPv", [c_void_p]),
    "run": (f"{_CLASS}3runEPvP12ihipStream_t", [c_void_p] * 2),
}
_SET_WORKSPACE = f"{_BASE}20setMaxWorkspaceBytesEm"  # which older releases lack
# Both are far above what ROCm 7.1 needs, 80 and 196 bytes, since no symbol tells the sizes.
_OBJECT_BYTES, _TABLE_ROW_BYTES = 4096, 512


class GroupMember(NamedTuple):
    """A GroupMember is one member's descriptors, and what points them at its operands."""

    matmul: Matmul
    set_pointers: Callable[[Operands], None]


class GroupedGemm(GroupedCall):
    """GroupedGemm is hipBLASLt's grouped call for one problem. It owns the members' descriptors."""

    def __init__(
        self,
        library: ctypes.CDLL,
        handle: int,
        runtime: Runtime,
        kind: Sequence[int],  # the codes of two transposes, four types and the compute type
        members: Sequence[GroupMember],
        catalog: Sequence[Solution],
    ) -> None:
        self._functions = {
            name: function(library, symbol, c_void_p, *types)
            for name, (symbol, types) in _SYMBOLS.items()
        }
        self._set_workspace = function(library, _SET_WORKSPACE, c_void_p, c_size_t)
        self._handle, self._runtime, self._kind = handle, runtime, kind
        self._members, self._catalog = members, catalog
        self._tables: dict[int, int] = {}  # by the address of the first member's D
        self._cleanup = ExitStack()
        for member in members:
            self._cleanup.enter_context(member.matmul.cleanup)

    def _call(self, name: str, instance: int, *arguments: Any) -> None:
        if status := self._functions[name](instance, *arguments):
            raise Unsupported(f"its grouped call answers status {status} to {name}")

    @contextmanager
    def _instance(self, workspace_bytes: int) -> Iterator[int]:
        memory = (c_size_t * (_OBJECT_BYTES // 8))()
        self._functions["construct"](instance := addressof(memory), self._handle, *self._kind)
        if self._set_workspace:
            self._set_workspace(instance, workspace_bytes)
        try:
            yield instance
        finally:
            # The destructor is inline, and so is sure to be only the first virtual function.
            ctypes.CFUNCTYPE(None, c_void_p)(c_size_t.from_address(memory[0]).value)(instance)

    def _set_problem(self, instance: int, operands: Operands | None) -> None:
        rows = []
        for position, (matmul, set_pointers) in enumerate(self._members):
            alpha, (a, b, c, d) = matmul.alpha_address, [PLACEHOLDER_ADDRESS] * 4
            if operands:
                set_pointers(own := operands.members[position])
                a, b, c, d = own.a.address, own.b.address, own.c.address, own.d.address
                alpha = own.alpha_vector.address if own.alpha_vector else alpha
            of_a, of_b, of_c, of_d = matmul.layouts
            beta = matmul.beta_address
            rows.append((matmul.descriptor, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d))
        arrays = [(c_void_p * len(rows))(*column) for column in zip(*rows, strict=True)]
        ends = [addressof(each) + ctypes.sizeof(each) for each in arrays]
        vectors = list(map(Vector, map(addressof, arrays), ends, ends))
        self._call("set_problem", instance, *map(addressof, vectors))

    def _needed_bytes(self, instance: int, algo: Any) -> int | None:
        needed = c_size_t()
        status = self._functions["is_supported"](instance, addressof(algo), addressof(needed))
        return None if status else needed.value

    def solutions(self, workspace_bytes: int) -> Sequence[Solution]:
        if not all(self._functions.values()):
            raise Unsupported("it lacks the C++ symbols of its grouped call")
        with self._instance(workspace_bytes) as instance:
            self._set_problem(instance, None)
            algos = (ctypes.create_string_buffer(each.handle) for each in self._catalog)
            needs = [self._needed_bytes(instance, algo) for algo in algos]
        found = [
            replace(each, workspace_bytes=needed)
            for each, needed in zip(self._catalog, needs, strict=True)
            if needed is not None and needed <= workspace_bytes
        ]
        if not found:
            raise Unsupported("none of its grouped kernels fits these types and sizes")
        return found

    def _initialize(self, instance: int, solution: Solution, operands: Operands) -> None:
        self._set_problem(instance, operands)
        algo = ctypes.create_string_buffer(solution.handle)
        if self._needed_bytes(instance, algo) is None:
            raise Unsupported("it does not fit these operands")
        workspace, stream = operands.workspace.address, self._runtime.stream
        self._call("initialize", instance, addressof(algo), workspace, True, stream)

    def _upload_tables(self, solution: Solution, copies: Sequence[Operands]) -> None:
        """Makes a table for each copy of the operands. All solutions share them."""
        table_bytes, data = _TABLE_ROW_BYTES * len(self._members), bytearray()
        with self._instance(copies[0].workspace.size_bytes) as instance:
            for operands in copies:
                self._initialize(instance, solution, operands)
                table = ctypes.create_string_buffer(table_bytes)
                self._call("write_table", instance, addressof(table))
                data += table.raw
        address = self._runtime.allocate(len(data))
        self._cleanup.callback(self._runtime.free, address)
        self._runtime.write(address, bytes(data))
        self._tables = {each.d.address: address + n * table_bytes for n, each in enumerate(copies)}

    def prepare(self, solution: Solution, copies: Sequence[Operands]) -> Launch:
        if not self._tables:
            self._upload_tables(solution, copies)
        instance = self._cleanup.enter_context(self._instance(copies[0].workspace.size_bytes))
        self._initialize(instance, solution, copies[0])
        run, tables, stream = self._functions["run"], self._tables, self._runtime.stream

        def launch(operands: Operands) -> None:
            if status := run(instance, tables[operands.d.address], stream):
                raise DeviceError(f"hipBLASLt's grouped call failed with status {status}")

        return launch

    def close(self) -> None:
        self._cleanup.close()
