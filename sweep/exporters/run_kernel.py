"""This script runs an exported kernel and checks it against numpy: `python run_kernel.py FOLDER`.

It needs numpy, ml_dtypes, and hip-python or cuda-bindings.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np


def ok(result: tuple[Any, ...]) -> Any:
    if result[0]:
        sys.exit(f"the GPU's runtime answers {result[0].name}")
    return result[-1]


def run(launch: Any, code: bytes, memory: dict[str, Any]) -> None:
    """Copies `memory` to the GPU, launches every step, and copies D back."""
    if amd := launch["runtime"] == "hip":
        from rocm.bindings import hip as api
    else:
        from cuda.bindings import driver as api

        ok(api.cuInit(0))
        ok(api.cuCtxSetCurrent(ok(api.cuDevicePrimaryCtxRetain(ok(api.cuDeviceGet(0))))))

    def gpu(name: str, *arguments: Any) -> Any:
        return ok(getattr(api, ("hip" if amd else "cu") + name)(*arguments))

    stream = gpu("StreamCreateWithFlags" if amd else "StreamCreate", 0)
    module, addresses = gpu("ModuleLoadData", code), {}
    for name, array in memory.items():
        addresses[name] = int(gpu("Malloc" if amd else "MemAlloc", array.nbytes))
        gpu("MemcpyHtoDAsync", addresses[name], array.ctypes.data, array.nbytes, stream)

    # Every function takes the pointers, null where absent, and then one struct by value.
    fields = [(each["name"], getattr(ctypes, f"c_{each['type']}")) for each in launch["call"]]
    call = type("Call", (ctypes.Structure,), {"_fields_": fields})
    arguments = [ctypes.c_void_p(addresses.get(name)) for name in launch["pointers"]]
    arguments.append(call(*(each["value"] for each in launch["call"])))
    table = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    for step in launch["steps"]:
        function = gpu("ModuleGetFunction", module, step["function"].encode())
        shape = step["blocks"], 1, 1, step["threads"], 1, 1, step["dynamic_lds_bytes"]
        if amd:
            gpu("ModuleLaunchKernel", function, *shape, stream, None, tuple(arguments))
        else:
            limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            gpu("FuncSetAttribute", function, limit, step["dynamic_lds_bytes"])
            gpu("LaunchKernel", function, *shape, stream, ctypes.addressof(table), 0)
    gpu("MemcpyDtoHAsync", memory["d"].ctypes.data, addresses["d"], memory["d"].nbytes, stream)
    gpu("StreamSynchronize", stream)


def main(folder: Path) -> None:
    launch = json.loads((folder / "launch.json").read_text())
    problem, operands, rng = launch["problem"], launch["operands"], np.random.default_rng(0)
    memory = {"workspace": np.zeros(launch["workspace_bytes"] or 1, np.uint8)}
    for name, layout in operands.items():
        # Mostly zeros in A and B keep sums small. C, the bias and the scales change nothing.
        values = np.full(layout["elements"], name not in ("c", "d", "bias"))
        if name in ("a", "b"):
            values = rng.random(layout["elements"], np.float32) < 2 / problem["k"] ** 0.5
        dtype = getattr(ml_dtypes, layout["numpy_type"], layout["numpy_type"])
        memory[name] = values.astype(np.float32).astype(dtype)

    run(launch, (folder / launch["code_object"]).read_bytes(), memory)

    def matrices(name: str) -> Any:
        layout, flat = operands[name], memory[name]
        shape = layout["batch"], layout["rows"], layout["cols"]
        strides = [flat.itemsize * step for step in (layout["stride"], 1, layout["ld"])]
        stored = np.ndarray(shape, flat.dtype, flat, strides=strides)
        wide = stored.astype(complex if flat.dtype.kind == "c" else float)
        return wide if problem.get(f"trans_{name}", "N") == "N" else wide.mT

    x = matrices("a") @ matrices("b")
    alpha = problem["alpha"]
    x *= complex(alpha, problem["alpha_imag"]) if x.dtype == complex else alpha
    activations = {
        "none": lambda: x,
        "relu": lambda: np.maximum(x, 0),
        "gelu": lambda: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        "swish": lambda: x / (1 + np.exp(-x)),
        "sigmoid": lambda: 1 / (1 + np.exp(-x)),
        "clamp": lambda: np.clip(x, problem["clamp_low"], problem["clamp_high"]),
    }
    expected = activations[problem["activation"]]()
    error = np.abs(matrices("d") - expected).max() / (np.abs(expected).max() or 1)
    print(f"{launch['name']}: the largest error is {error:.2g} of the largest value")
    sys.exit(0 if error <= (0.13 if memory["d"].itemsize == 1 else 0.01) else 1)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
