"""This module holds what hipBLASLt and cuBLASLt share: describing a problem, and launching it."""

import ctypes
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from sweep.core.dtypes import DTYPES, is_complex, limits, numpy_type
from sweep.core.errors import Unsupported
from sweep.core.fields import DERIVATIVES, MX
from sweep.core.hipblaslt_releases import Activation
from sweep.core.operands import Operands
from sweep.core.packing import swizzled
from sweep.core.problem import Problem
from sweep.providers.base import Launch, Solution
from sweep.providers.kinds import DenseLibrary
from sweep.runtimes.base import Runtime

# Both libraries number these alike.
DATA_TYPES = {"f32": 0, "f64": 1, "f16": 2, "bf16": 14, "f8_ocp": 28, "bf8_ocp": 29}
DATA_TYPES |= {"i8": 3, "i32": 10, "f32_c": 4, "f64_c": 5}
HIP_DATA_TYPES = DATA_TYPES | {"f8_fnuz": 1000, "bf8_fnuz": 1001, "f6": 31, "bf6": 32, "f4": 33}
_EPILOGUE_DEFAULT, _EPILOGUE_BIAS, _EPILOGUE_AUX = 1, 4, 128
_BIAS_GRADIENTS = {"d": 16, "a": 256, "b": 512}
_SCALE_MODES = {MX: 2, "vector": 3, "block1x128": 4, "block128x128": 5}
_SCALE_MODE_PERMUTED = 1001  # hipBLASLt's alone, as are the orders
_SWIZZLED_ORDERS = {4: 99, 8: 100, 16: 101, 32: 102, 64: 103}  # by an element's bits
_POINTER_MODE_ALPHA_VECTOR = 4  # on the device, with beta on the host
PREFERENCE_MAX_WORKSPACE_BYTES = 1
_ARGUMENTS = (*"abcd", "alpha_vector")  # the descriptor holds the addresses of all other operands
FIRST_CHOICES = 8  # asked of a heuristic; cuBLASLt gives no more

# The support checks look at which addresses are set, and how aligned, but do not read from them.
PLACEHOLDER_ADDRESS = 256


@dataclass
class Matmul:
    """A Matmul is a problem in the library's terms. Its descriptors are plain addresses."""

    descriptor: int
    layouts: tuple[int, int, int, int]
    scalars: Any  # alpha and beta, which the library reads through the two addresses below
    alpha_address: int
    beta_address: int
    cleanup: ExitStack
    pointers: dict[str, int]  # the addresses that the descriptor holds, by operand


class LtProvider(DenseLibrary):
    """LtProvider is the base class of the hipBLASLt and cuBLASLt providers.

    A `Solution.handle` here holds the bytes of the library's algorithm struct.
    """

    keeps_code_loaded = True
    capturable = True
    data_types: ClassVar[Mapping[str, int]]
    compute_types: ClassVar[Mapping[str, int]]
    operations: ClassVar[Mapping[str, int]]
    attributes: ClassVar[Mapping[str, int]]
    activations: Mapping[str, Activation]

    has_scale_modes = True
    _handle: int

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._matmuls: dict[Problem, Matmul] = {}

    @abstractmethod
    def _create(self, kind: str, *arguments: int) -> int:
        """Calls `<kind>Create`, where kind is MatrixLayout, MatmulDesc or MatmulPreference."""

    @abstractmethod
    def _set(self, kind: str, target: int, attribute: int, value: Any) -> None:
        """Calls `<kind>SetAttribute` with a ctypes value."""

    @abstractmethod
    def _destroy(self, kind: str, target: int) -> None: ...

    @abstractmethod
    def _matmul_function(self) -> Callable[..., None]:
        """Returns the library's `Matmul`, wrapped to raise on any status but success."""

    @abstractmethod
    def _broken_rules(self, problem: Problem) -> Iterator[str]:
        """Yields the documented limits that the problem breaks. The library would not say which."""

    def _type_code(self, dtype: str) -> int:
        if dtype not in self.data_types:
            raise Unsupported(f"no type {dtype}")
        return self.data_types[dtype]

    def _arithmetic_types(self, problem: Problem) -> tuple[str, str]:
        """Returns the compute type, and the type of alpha and beta."""
        compute = problem.compute_type.removesuffix("_c")
        scalars = compute if compute in ("f16", "f64", "i32") else "f32"
        return compute, f"{scalars}_c" if is_complex(problem.a_type) else scalars

    def _compute_codes(self, problem: Problem) -> tuple[int, int]:
        compute, scalars = self._arithmetic_types(problem)
        if compute not in self.compute_types:
            raise Unsupported(f"no compute type {problem.compute_type}")
        return self.compute_types[compute], self._type_code(scalars)

    def _operation_codes(self, problem: Problem) -> list[int]:
        # For real types a conjugate transpose is a plain one, and only that has kernels.
        conjugate = "C" if is_complex(problem.a_type) else "T"
        pair = problem.trans_a, problem.trans_b
        return [self.operations[op.replace("C", conjugate)] for op in pair]

    def _scalars(self, problem: Problem) -> Any:
        dtype = self._arithmetic_types(problem)[1]
        alpha, beta = problem.alpha, problem.beta
        if dtype == "i32" and any(x % 1 or abs(x) > limits(dtype).max for x in (alpha, beta)):
            raise Unsupported("with compute type i32, alpha and beta must be 32-bit integers")
        # Sixteen zeroed bytes each, since hipBLASLt may read a float whatever the scale type.
        scalars = np.zeros((2, 16), np.uint8).view(numpy_type(dtype))
        scalars[:, 0] = alpha, beta
        if is_complex(dtype):
            scalars.imag[:, 0] = problem.alpha_imag, problem.beta_imag
        return scalars

    def _scale_settings(self, problem: Problem) -> dict[str, Any]:
        if problem.scales and (dtype := self._arithmetic_types(problem)[1]) != "f32":
            raise Unsupported(f"it would read the scales as {dtype}, and they are f32")
        if {problem.scale_a, problem.scale_b} == {"scalar", "vector"}:
            raise Unsupported("the scales of A and B must both be scalars, or both vectors")
        settings = {
            f"{name}_mode": ctypes.c_int32(
                _SCALE_MODE_PERMUTED if problem.permuted_scales else mode
            )
            for name in ("scale_a", "scale_b")
            if (mode := _SCALE_MODES.get(getattr(problem, name))) and self.has_scale_modes
        }
        if problem.alpha_vector:
            if problem.alpha != 1:
                raise Unsupported("an alpha vector takes the place of alpha, which must be 1")
            settings["pointer_mode"] = ctypes.c_int32(_POINTER_MODE_ALPHA_VECTOR)
        return settings

    def _epilogue_settings(self, problem: Problem) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        bits, words = 0, [f"activation {problem.activation}"]
        source, is_derivative = problem.bias_gradient, problem.activation in DERIVATIVES
        if problem.bias_type:
            bits |= _BIAS_GRADIENTS.get(source, _EPILOGUE_BIAS)
            words.append("a bias" if source == "none" else f"the bias gradient of {source.upper()}")
            settings["bias_type"] = ctypes.c_int32(self._type_code(problem.bias_type))
        if problem.e_type:
            bits |= _EPILOGUE_AUX
            words += [] if is_derivative else ["the output E"]
            settings["lde"] = ctypes.c_int64(problem.lde)
            settings["stride_e"] = ctypes.c_int64(problem.stride_e)
            if problem.e_type != problem.d_type:  # older libraries lack the attribute
                settings["e_type"] = ctypes.c_int32(self._type_code(problem.e_type))
        if problem.activation == "clamp":
            low, high = problem.clamp_bounds
            settings |= {"clamp_low": ctypes.c_float(low), "clamp_high": ctypes.c_float(high)}
        fused = self.activations.get(problem.activation)
        if (
            not fused
            or (problem.bias_type and not fused.with_bias)
            or (problem.e_type and not fused.with_e)
            or (problem.bias_type and is_derivative != (source == "d"))
            or (source in ("a", "b") and problem.activation != "none")
        ):
            raise Unsupported(f"no epilogue with {' and '.join(words)}")
        return settings | {"epilogue": ctypes.c_uint32(bits | fused.bit or _EPILOGUE_DEFAULT)}

    def _set_pointer(self, descriptor: int, problem: Problem, operand: str, address: int) -> None:
        if not self.has_scale_modes and getattr(problem, operand, None) == "vector":
            operand += "_vector"
        self._set("MatmulDesc", descriptor, self.attributes[operand], ctypes.c_void_p(address))

    def _address_of(self, problem: Problem, operand: str) -> Callable[[Operands], int]:
        return attrgetter(f"{operand}.address")

    def _matmul(self, problem: Problem) -> Matmul:
        if problem not in self._matmuls:
            if rules := list(self._broken_rules(problem)):
                raise Unsupported("; ".join(rules))
            self._matmuls[problem] = self._describe(problem)
        return self._matmuls[problem]

    def _describe(self, problem: Problem) -> Matmul:
        def create(kind: str, *arguments: int, **settings: Any) -> int:
            target = self._create(kind, *arguments)
            cleanup.callback(self._destroy, kind, target)
            for attribute, value in settings.items():
                self._set(kind, target, self.attributes[attribute], value)
            return target

        def layout(operand: str) -> int:
            dtype, rows, cols, ld, stride, batch = problem.layout(operand)
            more: dict[str, Any] = {"batch_count": ctypes.c_int32(batch)}
            if getattr(problem, f"swizzle_{operand}", False):
                more["order"] = ctypes.c_int32(_SWIZZLED_ORDERS[DTYPES[dtype].bits])
                stride = swizzled(problem.layout(operand)).stride
            more["batch_stride"] = ctypes.c_int64(stride)
            return create("MatrixLayout", self._type_code(dtype), rows, cols, ld, **more)

        trans_a, trans_b = self._operation_codes(problem)
        compute_codes, scalars = self._compute_codes(problem), self._scalars(problem)
        operands = problem.operation.inputs() | problem.operation.outputs()
        present = [name for name in operands if name not in _ARGUMENTS]
        settings = {
            "trans_a": ctypes.c_int32(trans_a),
            "trans_b": ctypes.c_int32(trans_b),
            **self._epilogue_settings(problem),
            **self._scale_settings(problem),
        }
        with ExitStack() as cleanup:
            descriptor = create("MatmulDesc", *compute_codes, **settings)
            for name in present:
                self._set_pointer(descriptor, problem, name, PLACEHOLDER_ADDRESS)
            return Matmul(
                descriptor=descriptor,
                layouts=(layout("a"), layout("b"), layout("c"), layout("d")),
                scalars=scalars,
                alpha_address=scalars[0].ctypes.data,
                beta_address=scalars[1].ctypes.data,
                cleanup=cleanup.pop_all(),
                pointers=dict.fromkeys(present, PLACEHOLDER_ADDRESS),
            )

    def _preference(self, matmul: Matmul, workspace_bytes: int) -> int:
        preference = self._create("MatmulPreference")
        matmul.cleanup.callback(self._destroy, "MatmulPreference", preference)
        limit = ctypes.c_uint64(workspace_bytes)
        self._set("MatmulPreference", preference, PREFERENCE_MAX_WORKSPACE_BYTES, limit)
        return preference

    def _pointer_setter(self, problem: Problem, matmul: Matmul) -> Callable[[Operands], None]:
        """Returns a function that points the descriptor at a launch's operands."""
        addresses = {name: self._address_of(problem, name) for name in matmul.pointers}

        def set_pointers(operands: Operands) -> None:
            for name, held in matmul.pointers.items():
                if (address := addresses[name](operands)) != held:
                    matmul.pointers[name] = address
                    self._set_pointer(matmul.descriptor, problem, name, address)

        return set_pointers

    def prepare(self, problem: Problem, solution: Solution) -> Launch:
        matmul, call = self._matmul(problem), self._matmul_function()
        a_layout, b_layout, c_layout, d_layout = matmul.layouts
        algo = ctypes.create_string_buffer(solution.handle)
        handle, stream = self._handle, self.runtime.stream
        set_pointers = self._pointer_setter(problem, matmul)

        def launch(operands: Operands) -> None:
            a, b, c, d, _, workspace = operands[:6]
            set_pointers(operands)
            alpha = operands.alpha_vector.address if operands.alpha_vector else matmul.alpha_address
            call(
                handle, matmul.descriptor,
                alpha, a.address, a_layout, b.address, b_layout,
                matmul.beta_address, c.address, c_layout, d.address, d_layout,
                ctypes.addressof(algo), workspace.address, workspace.size_bytes, stream,
            )  # fmt: skip

        return launch

    def release(self, problem: Problem) -> None:
        if matmul := self._matmuls.pop(problem, None):
            matmul.cleanup.close()
