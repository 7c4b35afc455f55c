"""Runs a cluster's commands in one network namespace, which has loopback alone."""

import os
import secrets
import shlex
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count

import psutil
import pytest

from tests.support.command import PATH_WITH_VENV, environment, shared, wait_for

# Ray takes about 20 s by default to call a node dead. These still forgive a stall of a minute,
# since only a refused connection fails at once.
_PROMPT_HEALTH_CHECKS = {
    "RAY_health_check_initial_delay_ms": 0,
    "RAY_health_check_period_ms": 500,
    "RAY_health_check_timeout_ms": 20_000,
    "RAY_health_check_failure_threshold": 3,
}


class Command:
    def __init__(self, log):
        self._log = log

    @property
    def output(self):
        """Both streams, so far."""
        return self._log.read_text() if self._log.exists() else ""

    @property
    def ended(self):
        return self._log.with_suffix(".status").exists()

    def wait_for(self, condition, what):
        """For something that must happen while the command runs."""
        wait_for(lambda: condition() or self.ended, what)
        assert not self.ended, f"it ended before {what}:\n{self.output}"

    def finish(self, status=0):
        wait_for(lambda: self.ended, f"the end of the command that writes {self._log}")
        assert int(self._log.with_suffix(".status").read_text()) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output


class Sandbox:
    def __init__(self, shell, folder):
        self._shell, self.folder, self._numbers = shell, folder, count()
        self.gates = folder / "gates"
        self.gates.mkdir()

    def start(self, *words, env=None, cwd=None):
        log = self.folder / f"{next(self._numbers)}.log"
        variables = [f"{name}={value}" for name, value in (env or {}).items()]
        line = shlex.join(map(str, ["env", "-C", cwd or self.folder, *variables, *words]))
        stem = shlex.quote(str(log.with_suffix("")))
        script = f"{line} >{stem}.log 2>&1; echo $? >{stem}.part; mv {stem}.part {stem}.status"
        print(f"({script}) </dev/null &", file=self._shell.stdin, flush=True)
        return Command(log)

    def run(self, *words, status=0, **options):
        return self.start(*words, **options).finish(status)

    def ask_ray(self, expression):
        """The text of a Python expression, as a driver on this cluster sees it."""
        script = "import ray, sweep.app.actors.pool; ray.init('auto', logging_level='error', "
        script += f"log_to_driver=False); print('answer:', {expression})"
        printed = self.run("python", "-c", script)  # a raylet's warning may come after it
        return printed.partition("answer: ")[2].splitlines()[0]

    def close_gates(self, *ms):
        for m in ms:
            (self.gates / str(m)).touch()

    def open_gates(self, *ms):
        for m in ms:
            for path in [self.gates / str(m), *self.gates.glob(f"{m}.*")]:
                path.unlink()

    def held(self):
        """How many processes have come to a gate that is still closed."""
        return len(list(self.gates.glob("*.held")))

    def gpu_nodes(self):
        """The raylet of every node that has a GPU."""
        found = []
        for process in psutil.Process(self._shell.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name() == "raylet" and ",GPU," in " ".join(process.cmdline()):
                    found.append(process)
        return found


def kill_node(raylet):
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def open_sandbox(folder, **variables):
    """Every process that is started in it ends with it."""
    tool = shared("tools/loopback-only")
    if os.geteuid():
        pytest.skip("a network namespace needs root")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as ray_folder:
        ours = environment(
            PATH=PATH_WITH_VENV,
            RAY_TMPDIR=ray_folder,
            RAY_worker_niceness=0,  # or on a busy machine the workers hardly run
            RAY_AUTH_TOKEN=secrets.token_hex(),
            PYTHONDONTWRITEBYTECODE="",  # dozens of processes import the same modules
            GATES=folder / "gates",
            **_PROMPT_HEALTH_CHECKS,
            **variables,
        )
        with subprocess.Popen([tool, "bash"], stdin=subprocess.PIPE, env=ours, text=True) as shell:
            yield Sandbox(shell, folder)
