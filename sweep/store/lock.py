"""One driver per folder."""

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

from sweep.errors import SweepError
from sweep.store.files import Files

_NAME = ".lock"
RENEWAL_S = 2.0
_MISSED_RENEWALS = 4

# Raises SweepError if the folder is no longer ours. Called before each write.
Guard = Callable[[], None]


def claim(files: Files) -> AbstractContextManager[Guard]:
    return _locked(files, files.local / _NAME) if files.local else _leased(files)


def _holder() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _in_use(files: Files, holder: str) -> SweepError:
    return SweepError(
        f"{files.location} is in use by another sweep ({holder or 'just starting'}); "
        "wait for it, stop it, or choose another -o"
    )


@contextmanager
def _locked(files: Files, path: Path) -> Iterator[Guard]:
    """The kernel lets go of this lock however the process ends."""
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
        with suppress(OSError):  # the name is a courtesy, and the disk may be full
            lock_file.truncate(0)
            lock_file.write(_holder().encode())
        yield lambda: None


@contextmanager
def _leased(files: Files) -> Iterator[Guard]:
    """Object stores have no locks. A lease that keeps changing is alive, whatever clocks say."""
    if seen := files.read(_NAME):
        for _ in range(2 * _MISSED_RENEWALS):
            time.sleep(RENEWAL_S / 2)
            if (now := files.read(_NAME)) != seen:
                if now:
                    raise _in_use(files, json.loads(now)["holder"])
                break
    token, stopped = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        lease = {"token": token, "holder": _holder(), "renewed_at": time.time()}
        files.write(_NAME, json.dumps(lease).encode())

    def guard() -> None:
        lease = json.loads(files.read(_NAME) or "{}")
        if lease.get("token", token) != token:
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
            files.remove(_NAME)
