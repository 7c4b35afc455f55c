"""This module lets only one driver at a time write to a run folder."""

import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from sweep.core.errors import SweepError
from sweep.store.files import Files

NAME = ".lock"
RENEWAL_S = 2.0
_MISSED_RENEWALS = 4

# Raises SweepError if the folder is no longer ours. Called before each write.
Guard = Callable[[], None]


def claim(files: Files) -> AbstractContextManager[Guard]:
    return _locked(files, files.local / NAME) if files.local else _leased(files)


def _holder() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _in_use(files: Files, holder: str) -> SweepError:
    return SweepError(
        f"{files.location} is in use by another sweep ({holder or 'just starting'}); "
        "wait for it, stop it, or choose another -o"
    )


@contextmanager
def _locked(files: Files, path: Path) -> Iterator[Guard]:
    """Holds a file lock, which the operating system releases however the process ends."""
    try:
        lock_file = path.open("a+b", buffering=0)
    except OSError as error:
        raise SweepError(
            f"cannot write in {files.location}: {error.strerror}; choose another -o"
        ) from error
    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(files, path.read_text()) from None
        except OSError:
            pass  # Lustre and NFS may be mounted without locks
        else:
            with suppress(OSError):  # the name is a courtesy, and the disk may be full
                lock_file.truncate(0)
                lock_file.write(_holder().encode())
            yield lambda: None
            return
    with _leased(files) as guard:
        yield guard


def _read_lease(files: Files) -> dict[str, Any]:
    """Returns the lease, or an empty dict if there is none that a driver wrote."""
    with suppress(ValueError):
        lease = json.loads(files.read(NAME) or "{}")
        if isinstance(lease, dict) and {"token", "holder"} <= lease.keys():
            return lease
    return {}


@contextmanager
def _leased(files: Files) -> Iterator[Guard]:
    """Holds a lease, for storage that has no locks, such as an object store.

    A lease that keeps changing is alive, whatever the clocks say.
    """
    if seen := _read_lease(files):
        for _ in range(2 * _MISSED_RENEWALS):
            time.sleep(RENEWAL_S / 2)
            if (now := _read_lease(files)) != seen:
                if now:
                    raise _in_use(files, now["holder"])
                break
    token, stopped = uuid.uuid4().hex, threading.Event()
    renewing = threading.Lock()  # some file systems replace a file by removing it first

    def renew() -> None:
        lease = {"token": token, "holder": _holder(), "renewed_at": time.time()}
        with renewing:
            files.write(NAME, json.dumps(lease).encode())

    def guard() -> None:
        with renewing:
            lease = _read_lease(files)
        if not lease:  # whoever took over during a stall has finished since
            raise SweepError(
                f"{files.location} has lost this sweep's {NAME}, so another may have written "
                "there; run the same command to resume"
            )
        if lease["token"] != token:
            raise _in_use(files, lease["holder"])

    def keep_renewing() -> None:
        while not stopped.wait(RENEWAL_S):
            with suppress(SweepError):  # the journal meets the same fault, and reports it
                guard()
                renew()

    renew()
    time.sleep(RENEWAL_S / 4)  # of two drivers that start together, the later writer stays
    guard()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield guard
    finally:
        stopped.set()
        renewer.join()
        with suppress(SweepError):
            guard()
            files.remove(NAME)
