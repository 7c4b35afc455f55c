"""Loaded by every Python process that a test starts: refuses, and records, all but loopback."""

import os
import sys

_LOCAL = {None, "", "localhost", "::1"}


def _host(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        return arguments[0]
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        return arguments[1][0]
    return None


def _refuse_outside(event, arguments):
    host = _host(event, arguments)
    host = host.decode() if isinstance(host, bytes) else host
    if host in _LOCAL or str(host).startswith(("127.", "::ffff:127.")):
        return
    if log := os.environ.get("SWEEP_TEST_OUTSIDE_LOG"):
        with open(log, "a") as stream:  # noqa: PTH123
            print(event, host, sys.argv[0], file=stream)
    raise OSError(f"tests talk to loopback alone, not to {host}")


sys.addaudithook(_refuse_outside)
