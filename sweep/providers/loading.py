"""This module starts providers by name: the built-in ones, and those that users write."""

import pickle
import runpy
import sys
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from sweep.core.errors import InputError, SweepError, describe, suggest
from sweep.jit.kernel_file import KernelFile
from sweep.providers import BUILT_IN, built_in_providers, is_optional
from sweep.providers.absent import Absent
from sweep.providers.base import Provider
from sweep.runtimes.base import Runtime


class UserCode(NamedTuple):
    """UserCode tells a process where to find the providers and kernels that users wrote."""

    folder: str = ""  # the driver's working directory
    classes: Mapping[str, bytes] = {}  # those given to `sweep.run`: pickled, by module:Class
    search_path: tuple[str, ...] = ()  # the driver's, for what those classes import
    kernel_files: tuple[KernelFile, ...] = ()

    @classmethod
    def of_this_process(cls, classes: Mapping[str, bytes] = {}) -> "UserCode":
        return cls(str(Path.cwd()), dict(classes), tuple(sys.path) if classes else ())

    def on_this_node(self) -> "UserCode":
        """Uses the working directory if the driver's folder is not on this node.

        That happens under a Ray job, and Ray has then put a copy of the folder here.
        """
        return self if Path(self.folder).is_dir() else self._replace(folder=str(Path.cwd()))

    def extend_import_path(self) -> None:
        folders = dict.fromkeys([self.folder, *self.search_path])
        sys.path += [folder for folder in folders if folder and folder not in sys.path]


NO_USER_CODE = UserCode()


def pack_provider(given: object) -> tuple[str, bytes]:
    """Returns the name under which a run stores a provider class, and the class pickled."""
    if not (isinstance(given, type) and issubclass(given, Provider)):
        raise InputError("providers", f"has {given!r}; give a name or a subclass of sweep.Provider")
    location = f"{given.__module__}:{given.__qualname__}"
    try:
        return location, cloudpickle.dumps(_named(given, location))
    except (pickle.PicklingError, TypeError, ValueError) as error:
        raise InputError(
            "providers",
            f"{given.__name__} cannot be sent to the workers ({describe(error)}); "
            "define it in a module that they can import",
        ) from error


def check_provider_names(names: Sequence[str], runtime: str | None) -> None:
    """Refuses what can be refused without importing anything."""
    for name in names:
        if ":" in name:
            continue
        if name not in BUILT_IN:
            raise InputError(
                "--provider",
                f"{name!r} is not a provider; {suggest(name, BUILT_IN)}, "
                "or name your own as module:Class",
            )
        if runtime and runtime not in BUILT_IN[name].locations:
            raise InputError(
                "--provider",
                f"{name} runs on --device {' or '.join(BUILT_IN[name].locations)}, but the device "
                f"is {runtime}; {suggest('', built_in_providers(runtime))}",
            )


def load_providers(
    names: Sequence[str],
    runtime: Runtime,
    user_code: UserCode = NO_USER_CODE,
    optional: Collection[str] = (),
) -> list[Provider]:
    """Starts the named providers, or else the runtime's own with those in `optional`."""
    check_provider_names(names, runtime.name)
    user_code.extend_import_path()
    if not names:
        return [
            _start_unasked(name, runtime)
            for name in built_in_providers(runtime.name)
            if name in optional or not is_optional(name)
        ]
    providers: dict[str, Provider] = {}
    for name in dict.fromkeys(names):
        provider = _start(name, runtime, user_code)
        if providers.setdefault(provider.name, provider) is not provider:
            raise InputError(
                "--provider", f"two providers are called {provider.name!r}; rename one"
            )
    return list(providers.values())


def with_stock_libraries(
    providers: Sequence[Provider], added: Sequence[Provider], runtime: Runtime
) -> list[Provider]:
    """Returns all the providers, with the stock library of each added one, which must work."""
    installed = {each.name: each for each in providers if each.is_installed}
    for name in dict.fromkeys(each.stock for each in added if each.stock not in installed):
        installed[name] = _start(name, runtime, NO_USER_CODE)
        installed[name].joins_unasked = True
    return [*({each.name: each for each in providers} | installed).values(), *added]


def _start_unasked(name: str, runtime: Runtime) -> Provider:
    try:
        provider = _start(name, runtime, NO_USER_CODE)
    except SweepError as error:
        if not is_optional(name):
            raise
        reason = error.message if isinstance(error, InputError) else str(error)
        provider = Absent.in_place_of(name)(runtime, reason)
    provider.joins_unasked = True
    return provider


def _start(name: str, runtime: Runtime, user_code: UserCode) -> Provider:
    try:
        if name in BUILT_IN:
            location = f"{__package__}.{BUILT_IN[name].locations[runtime.name]}"
            provider_class = _import_class(location, "")
        elif name in user_code.classes:
            provider_class = pickle.loads(user_code.classes[name])
        else:
            provider_class = _import_class(name, user_code.folder)
        return provider_class(runtime)
    except SweepError:
        raise
    except Exception as error:
        raise InputError("--provider", f"{name} does not start: {describe(error)}") from error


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
    return _named(candidates[class_name], location)


def _named(found: type[Provider], location: str) -> type[Provider]:
    if not getattr(found, "name", "") or ":" in found.name:
        raise InputError("--provider", f"give {location} a `name` attribute, without a colon in it")
    return found
