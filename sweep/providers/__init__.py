"""Libraries of solutions, and how they are found by name."""

import runpy
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sweep.errors import InputError, SweepError, describe, suggest
from sweep.providers.base import Provider
from sweep.runtimes.base import Runtime

# Name -> (runtime, where it lives). Imported on demand, like the bindings that they need.
_BUILT_IN = {
    "hipblaslt": ("hip", "sweep.providers.hipblaslt:HipblasLt"),
    "cublaslt": ("cuda", "sweep.providers.cublaslt:CublasLt"),
    "numpy": ("cpu", "sweep.providers.numpy_blocks:NumpyBlocks"),
}


def built_in_providers(runtime: str) -> tuple[str, ...]:
    return tuple(name for name, (needs, _) in _BUILT_IN.items() if needs == runtime)


def check_provider_names(names: Sequence[str], runtime: str | None) -> None:
    """Refuse what can be refused without importing anything."""
    for name in names:
        if ":" in name:
            continue
        if name not in _BUILT_IN:
            raise InputError(
                "--provider",
                f"{name!r} is not a provider; {suggest(name, _BUILT_IN)}, "
                "or name your own as module:Class",
            )
        needs = _BUILT_IN[name][0]
        if runtime not in (None, needs):
            raise InputError(
                "--provider",
                f"{name} runs on --device {needs}, but the device is {runtime}; "
                f"{suggest('', built_in_providers(runtime or needs))}",
            )


def load_providers(names: Sequence[str], runtime: Runtime, folder: str = "") -> list[Provider]:
    """Create the named providers, or the runtime's own. Users' modules may lie in `folder`."""
    check_provider_names(names, runtime.name)
    if folder and folder not in sys.path:
        sys.path.append(folder)
    providers: dict[str, Provider] = {}
    for name in dict.fromkeys(names or built_in_providers(runtime.name)):
        provider_class = _import_class(_BUILT_IN[name][1] if name in _BUILT_IN else name, folder)
        if provider_class.name in providers:
            raise InputError(
                "--provider", f"two providers are called {provider_class.name!r}; rename one"
            )
        try:
            providers[provider_class.name] = provider_class(runtime)
        except SweepError:
            raise
        except Exception as error:
            raise InputError("--provider", f"{name} does not start: {describe(error)}") from error
    return list(providers.values())


def _import_class(location: str, folder: str) -> type[Provider]:
    module, _, class_name = location.rpartition(":")
    try:
        if module.endswith(".py"):
            names = runpy.run_path(str(Path(folder, module)))
        else:
            names = vars(import_module(module))
    except Exception as error:
        raise InputError(
            "--provider",
            f"cannot import {module!r} ({describe(error)}); it must be installed, or lie in "
            "the working directory, on every node",
        ) from error
    candidates = {
        name: value
        for name, value in names.items()
        if isinstance(value, type) and issubclass(value, Provider) and value is not Provider
    }
    if class_name not in candidates:
        remedy = suggest(class_name, candidates) if candidates else "define one there"
        raise InputError(
            "--provider",
            f"{module} has no subclass of sweep.Provider called {class_name!r}; {remedy}",
        )
    found = candidates[class_name]
    if not getattr(found, "name", "") or ":" in found.name:
        raise InputError("--provider", f"give {location} a `name` attribute, without a colon in it")
    return found
