"""`sweep.run` from a user's own script, with objects for inputs and providers."""

import inspect
import json
import subprocess
import sys

import pytest

import sweep
from tests.support.command import environment, finish

SCRIPT = """
import os, sys
from pathlib import Path
import actors, sweep

class Mine(sweep.Provider):
    name = "mine"
    compiles_ahead = shares_code_between_sizes = True

    def solutions(self, problem, workspace_bytes):
        axes = dict.fromkeys("abcdef", range(10))
        return sweep.Grid(axes, constraint=lambda at: at["a"] == actors.FIRST)

    @classmethod
    def compile(cls, problem, solution, arch):
        return str(os.nice(0)).encode()

    def prepare(self, problem, solution):
        if Path("broken").exists():
            raise RuntimeError("not mended yet")
        assert solution.params["a"] == 7 and int(solution.code) > os.nice(0), "compiled late"
        def launch(operands):
            operands.d.array()[...] = operands.a.array() @ operands.b.array()
        return launch

inputs = [sweep.Problem.create(8, 6, 4), (4, 4, 4, 2)]
run = sweep.run(inputs, "out", providers=Mine, device="cpu", workers=1, max_trials=3, verbose=True)
statuses = sorted(set(run.results["status"].to_pylist()))
print(run.complete, run.winners["batch"].to_pylist(), statuses)
"""


@pytest.mark.slow
def test_a_script_with_its_own_actors_module_and_provider_class_resumes_once_mended(tmp_path):
    (tmp_path / "actors.py").write_text("FIRST = 7\n")
    (tmp_path / "tune.py").write_text(SCRIPT)

    def tune():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "tune.py"]
        return finish(subprocess.Popen(command, cwd=tmp_path, env=environment(), **pipes))

    (broken := tmp_path / "broken").touch()
    assert tune().stdout.endswith("False [2, 1] ['crashed']\n")
    broken.unlink()
    done = tune()
    assert done.stdout.endswith("True [2, 1] ['crashed', 'ok']\n")

    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["settings"]["providers"] == ["__main__:Mine"]
    log = (tmp_path / "out/debug.log").read_text()
    assert log.count("joins with") == 2 and "INFO progress: resuming" in log
    assert "starts TimeBatch on 8x6x4 NN f32" in log
    assert "starts TimeBatch on 8x6x4 NN f32" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"inputs": [4.5]}, "inputs: has 4.5; give text, a Problem or"),
        ({"inputs": [(4, 0, 4)]}, "n in 4x0x4 is '0'"),
        ({"inputs": (4, 4, 4), "providers": int}, "give a name or a subclass of sweep.Provider"),
        ({"inputs": (4, 4, 4), "providers": sweep.Provider}, "a `name` attribute"),
    ],
)
def test_objects_that_cannot_be_used_are_named(arguments, complaint):
    with pytest.raises(sweep.SweepError, match=complaint):
        sweep.run(**arguments)


def test_every_released_keyword_is_still_there():
    released = (
        "inputs output sizes dtype trans batch order only device workers address arch accelerator "
        "wait providers deny from_run search max_trials budget top protocol validate cold hot "
        "rotating_mib workspace_mib launch_timeout seed quiet"
    )
    assert set(released.split()) <= set(inspect.signature(sweep.run).parameters)
    with pytest.raises(TypeError, match="did you mean budget"):
        sweep.run(budgett="1m")
