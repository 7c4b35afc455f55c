"""Starts an embedded Ray that talks to nothing but loopback, or attaches to a cluster."""

import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from sweep.errors import InputError, SweepError
from sweep.units import MIB
from sweep.worker.pinning import visibility

_OBJECT_STORE_BYTES = 256 * MIB
# Ray puts sockets some 70 characters below its folder, and their paths end at 107.
_LONGEST_TEMP_PATH = 16
_CONNECT_TIMEOUT_S, _EXIT_WAIT_S = 10, 5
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
def embedded_ray(workers: int, devices: Sequence[str]) -> Iterator[None]:
    """A Ray for this process alone. Each of `devices` is one GPU to Ray, and may repeat."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_PATH
    scratch = tempfile.mkdtemp(prefix="sweep-", dir=None if short else "/tmp")
    # Even with usage statistics off, a head asks cloud metadata addresses where it is running,
    # unless it finds this file in its home. So it gets a home of its own.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}\n")
    changes = {
        **_NO_REPORTING,
        **visibility(",".join(devices)),
        "HOME": scratch,
        "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with the home
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # keeps the machine's other users out
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means 127.0.0.1 alone
    }
    earlier_children = set(psutil.Process().children(recursive=True))
    ours: set[psutil.Process] = set()
    try:
        with _environment(changes):
            import ray
            from ray._private import ray_constants
            from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

            # Ray remembers a token, and this process may use other clusters before and after.
            forget_token = AuthenticationTokenLoader.instance().reset_cache
            forget_token()
            # Read at import, which the caller's program may have done before.
            was_enabled, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
            try:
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
            finally:
                ray_constants.ENABLE_RAY_CLUSTER = was_enabled
                started = set(psutil.Process().children()) - earlier_children
        try:
            yield
        finally:
            for process in started:
                with suppress(psutil.Error):
                    ours.update([process, *process.children(recursive=True)])
            ray.shutdown()
            forget_token()
    finally:
        _end(ours)
        shutil.rmtree(scratch, ignore_errors=True)


def _end(processes: set[psutil.Process]) -> None:
    """Ray's workers linger after a shutdown, and with them their GPU memory."""
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline_s = time.monotonic() + _EXIT_WAIT_S
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline_s:
                time.sleep(0.01)


def _require_listener(address: str) -> None:
    """Ray retries a dead address for minutes, in silence."""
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
        from ray._private import worker

        if ray.is_initialized():  # by the caller's program, which will also shut it down
            attached = False
        else:
            if address != "auto":
                _require_listener(address)
            try:
                ray.init(address=address, **_QUIET)
            except Exception as error:
                raise InputError(
                    "--address", f"cannot attach to Ray at {address}: {error}"
                ) from error
            attached = True
    if not attached:
        yield
        return
    # Even with log_to_driver off, Ray prints its nodes' warnings among our results, and calls
    # every wait for a GPU "infeasible".
    was_enabled, worker._worker_logs_enabled = worker._worker_logs_enabled, False
    try:
        yield
    finally:
        ray.shutdown()
        worker._worker_logs_enabled = was_enabled
