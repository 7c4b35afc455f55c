"""This module runs a Triton kernel on the CPU, in Triton's interpreter.

That tests indexing, masks and scales. It says nothing about warps, stages or speed.
"""

from collections.abc import Mapping
from typing import Any
from unittest.mock import patch

import numpy as np
import triton
from triton.runtime import interpreter, jit

from sweep.core.errors import Unsupported

_multiply = interpreter.InterpreterBuilder.create_dot


def _widened(operand: Any) -> Any:
    if not operand.dtype.scalar.is_bf16():
        return operand
    values = (operand.data.astype(np.uint32) << 16).view(np.float32)
    return interpreter.TensorHandle(values, triton.language.float32)


def _dot(builder: Any, a: Any, b: Any, *rest: Any) -> Any:
    """Multiplies bf16 too, whose bits the interpreter would take for integers."""
    return _multiply(builder, _widened(a), _widened(b), *rest)


def _call_helper(helper: Any, *args: Any, **keywords: Any) -> Any:
    return interpreter.InterpretedFunction(helper.fn)(*args, **keywords)


def interpret(function: Any, grid: tuple[int, ...], arguments: Mapping[str, Any]) -> None:
    if triton.__version__.startswith("3.6.") and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        raise Unsupported("Triton 3.6's interpreter needs numpy before 2.4; or install Triton 3.7")
    with (
        triton.knobs.runtime.scope(),
        patch.object(jit.JITFunction, "__call__", _call_helper),
        patch.object(interpreter.InterpreterBuilder, "create_dot", _dot),
        # To the compiler these are hints, and aiter gives false ones about arguments that it skips.
        patch.object(interpreter.InterpreterBuilder, "create_assume", lambda *_: None),
        # These copy PyTorch's tensors to the host and back, and ours are there already.
        patch.object(interpreter.GridExecutor, "_init_args_hst", lambda _, *given: given),
        patch.object(interpreter.GridExecutor, "_restore_args_dev", lambda *_: None),
    ):
        triton.knobs.runtime.interpret = True
        interpreter.InterpretedFunction(function.fn)[grid](**arguments)
