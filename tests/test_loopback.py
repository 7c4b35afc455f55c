"""An embedded Ray listens on loopback alone and contacts nothing else, whoever runs it."""

import os
import subprocess
import sys
from contextlib import suppress
from ipaddress import ip_address

import psutil

from tests.support.command import SWEEP, environment, finish, rows

# A user namespace makes an ordinary user of root, who can still read this Python.
ORDINARY_USER = [] if os.geteuid() else ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def addresses_in_use(process):
    found = set()
    with suppress(psutil.Error):
        for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
            with suppress(psutil.Error):
                for link in each.net_connections("inet"):
                    found |= {(link.status, end.ip) for end in (link.laddr, link.raddr) if end}
    return found


def test_an_ordinary_users_run_stays_on_loopback(tmp_path):
    log, home = tmp_path / "outside.log", tmp_path / "home"
    home.mkdir()
    # Nothing that makes Ray safe may come from the test's own surroundings.
    env = {name: value for name, value in environment().items() if not name.startswith("RAY_")}
    process = subprocess.Popen(
        [*ORDINARY_USER, *SWEEP, "run", "--size", "512x512x512", "--device", "cpu", "-o", tmp_path],
        env=env | {"HOME": str(home), "SWEEP_TEST_OUTSIDE_LOG": str(log)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    seen = set()
    while process.poll() is None:
        seen |= addresses_in_use(process)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
    finish(process)
    assert rows(tmp_path, "winners")[0]["validated"]
    assert not log.exists(), log.read_text()
    assert {status for status, _ in seen} >= {psutil.CONN_LISTEN, psutil.CONN_ESTABLISHED}
    assert all(ip_address(ip.removeprefix("::ffff:")).is_loopback for _, ip in seen), seen
    assert not list(home.iterdir())


def test_the_guard_would_notice(tmp_path):
    """The event is raised by hand, so no socket is opened."""
    log, code = tmp_path / "log", "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"
    env = environment(SWEEP_TEST_OUTSIDE_LOG=log)
    assert subprocess.run([sys.executable, "-c", code], env=env, capture_output=True).returncode
    assert "socket.connect 192.0.2.1" in log.read_text()
