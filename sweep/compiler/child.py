"""This script is the child process that runs a compiler: `child.py CONNECTION_FD NICENESS`.

It imports nothing of the package, which would take as long as compiling a kernel.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

Output = tuple[bytes, str]  # the code object, empty after a failure, and the log


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


def _text(log: bytes | bytearray) -> str:
    return log.decode(errors="replace").rstrip("\0")


def _hiprtc(source: bytes, options: Sequence[bytes]) -> Output:
    from rocm.bindings import hiprtc

    program = _checked(hiprtc.hiprtcCreateProgram(source, b"sweep.hip", 0, [], []))
    try:
        (status,) = hiprtc.hiprtcCompileProgram(program, len(options), options)
        if status:
            log = bytearray(_checked(hiprtc.hiprtcGetProgramLogSize(program)) + 1)
            hiprtc.hiprtcGetProgramLog(program, log)
            return b"", _text(log) or status.name
        code = bytearray(_checked(hiprtc.hiprtcGetCodeSize(program)))
        _checked(hiprtc.hiprtcGetCode(program, code))
        return bytes(code), ""
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())


def _nvrtc(source: bytes, options: Sequence[bytes]) -> Output:
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(source, b"sweep.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        # The spare byte avoids writing into a one-byte string, which Python shares.
        log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)) + 1)
        _checked(nvrtc.nvrtcGetProgramLog(program, log))
        if status:
            return b"", _text(log) or status.name
        code = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return code, _text(log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _clang(source: bytes, command: Sequence[bytes]) -> Output:
    with tempfile.TemporaryDirectory(prefix="sweep-") as folder:
        Path(folder, "sweep.hip").write_bytes(source)
        done = subprocess.run(
            [*command, "sweep.hip", "-o", "sweep.hsaco"], cwd=folder, capture_output=True
        )
        if done.returncode:
            return b"", _text(done.stderr) or f"it exited with status {done.returncode}"
        return Path(folder, "sweep.hsaco").read_bytes(), ""


def _python_call(source: bytes, _: Sequence[bytes]) -> Output:
    output: Output = pickle.loads(source)()
    return output


_COMPILERS = {"hipRTC": _hiprtc, "NVRTC": _nvrtc, "clang": _clang, "compile()": _python_call}


def _listen(connection: Connection, requests: SimpleQueue[Any]) -> None:
    """Queues requests. However the parent ends, kills this process and all that it started."""
    try:
        while True:
            requests.put(connection.recv())
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


def main() -> None:
    os.nice(int(sys.argv[2]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    connection = Connection(int(sys.argv[1]))
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(connection, requests), daemon=True).start()
    while True:
        name, source, arguments = requests.get()
        connection.send(_COMPILERS[name](source, list(map(os.fsencode, arguments))))


if __name__ == "__main__":
    main()
