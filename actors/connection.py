"""This module starts an embedded Ray that talks to loopback alone, or attaches to a cluster."""

import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sweep.core.errors import InputError, SweepError
from sweep.core.units import MIB
from sweep.worker.pinning import visibility

from . import ray_internals, reaper

_OBJECT_STORE_BYTES = 256 * MIB
# Ray puts sockets some 70 characters below its folder, and their paths end at 107.
_LONGEST_TEMP_PATH = 16
_CONNECT_TIMEOUT_S = 10
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_NO_REPORTING = {"RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _attached() -> Iterator[None]:
    """Holds a connection that has just been made, and ends it."""
    import ray

    with ray_internals.silenced_nodes():
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _scratch_folder() -> Iterator[str]:
    """Yields a temporary folder for an embedded Ray.

    The folder is removed, and the processes marked with it are ended, even if this one is killed.
    """
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    folder = tempfile.mkdtemp(prefix="sweep-", dir=None if short else "/tmp")
    command = [sys.executable, reaper.__file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def embedded_ray(workers: int, devices: Sequence[str]) -> Iterator[None]:
    """Runs a Ray for this process alone. Each of `devices` is one GPU to Ray, and may repeat."""
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(_scratch_folder())
        # Even with usage statistics off, a head asks cloud metadata addresses where it is running,
        # unless it finds this file in its home. So it gets a home of its own.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}\n")
        changes = {
            **_NO_REPORTING,
            **ray_internals.ENVIRONMENT,
            **visibility(",".join(devices)),
            "HOME": scratch,
            "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with HOME
            "RAY_AUTH_TOKEN": secrets.token_hex(32),  # keeps the machine's other users out
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means 127.0.0.1 alone
            "RAY_worker_niceness": "0",  # at Ray's 15, any other program would stall the launches
            reaper.MARK: scratch,
            "SPT_NOENV": "1",  # or a worker's title overwrites the mark
        }
        with _environment(changes):
            import ray

            cleanup.enter_context(ray_internals.fresh_token())
            try:
                with ray_internals.lean_start():
                    ray.init(
                        address="local",
                        num_cpus=workers,
                        num_gpus=len(devices),
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        _temp_dir=scratch,
                        **_QUIET,
                    )
            except Exception as error:
                raise SweepError(f"Ray does not start: {error}") from error
        ray_internals.end_abruptly()
        with _attached():
            yield


def _require_listener(address: str) -> None:
    """Raises InputError if nothing listens at the address. Ray would silently retry for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise InputError(
            "--address",
            f"{address!r} is not HOST:PORT or auto; from outside the cluster, use `ray job submit`",
        ) from None
    except OSError as error:
        raise InputError(
            "--address", f"nothing answers at {address} ({error}); check that the head is running"
        ) from error


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    changes = dict(_NO_REPORTING)
    # Slurm sets the first alone, and Ray refuses that. The driver itself needs no GPU.
    if "ROCR_VISIBLE_DEVICES" in os.environ and "HIP_VISIBLE_DEVICES" not in os.environ:
        changes["HIP_VISIBLE_DEVICES"] = ""
    with _environment(changes):
        import ray

        # If the caller's program has initialised Ray, it will also shut it down.
        is_ours = not ray.is_initialized()
        if is_ours:
            if address != "auto":
                _require_listener(address)
            try:
                ray.init(address=address, **_QUIET)
            except Exception as error:
                message = f"cannot attach to Ray at {address}: {error}"
                raise InputError("--address", message) from error
    with _attached() if is_ours else nullcontext():
        yield
