"""A provider that a test can stop in the middle of a problem, however fast the machine is."""

import os
import time
from pathlib import Path

from sweep.providers.hipblaslt import HipblasLt


class Gated(HipblasLt):
    """Waits while GATES/<m> exists, and meanwhile shows that in GATES/<m>.<process id>.held."""

    def prepare(self, problem, solution):
        if solution.name == self.default(problem, 0).name:  # weighing times it, before any race
            return super().prepare(problem, solution)
        gate = Path(os.environ["GATES"], str(problem.m))
        if gate.exists():
            gate.with_suffix(f".{os.getpid()}.held").touch()
        while gate.exists():
            time.sleep(0.05)
        return super().prepare(problem, solution)
