"""All the work for one device model. Times from different models never meet."""

from collections import deque
from collections.abc import Mapping, Sequence

import pyarrow as pa

from sweep.schedule.jobs import Job, ProblemJob, SequenceJob
from sweep.trials import PassTimes, Verdict
from sweep.workload.problem import Problem
from sweep.workload.workload import Entry, LayerSequence, Workload

# Moving a value costs a GPU about as much as this many operations.
_FLOPS_PER_ELEMENT = 300
# The size of problem whose launches take as long as the fixed costs of tuning one.
_BREAK_EVEN_FLOPS = {"cpu": 1e8, "gpu": 2e10}


def _work_flops(problem: Problem) -> int:
    return problem.flops + _FLOPS_PER_ELEMENT * problem.elements


class Lane:
    def __init__(
        self,
        model: str,
        workload: Workload,
        outcomes: Mapping[str, Verdict | PassTimes],
        histories: Mapping[str, Sequence[pa.RecordBatch]],
    ) -> None:
        """`outcomes` and `histories` are what earlier runs stored, by id."""
        self.model, self._histories = model, dict(histories)
        self._verdicts = {id: each for id, each in outcomes.items() if isinstance(each, Verdict)}
        entries = [entry for entry in workload.entries.values() if entry.problem.id not in outcomes]
        # Most important first. They are mostly the longest too, which evens out the finish.
        entries.sort(key=lambda entry: -entry.calls * _work_flops(entry.problem))
        self._unstarted: deque[Entry] = deque(entries)
        self._sequences = [each for each in workload.sequences if each.id not in outcomes]
        self.active: dict[str, Job] = {}
        self.problems = len(workload.entries)
        self._break_even_flops = _BREAK_EVEN_FLOPS["cpu" if model == "cpu" else "gpu"]
        self.cost = sum(map(self._cost, entries))
        self._cost_finished = 0.0
        self._activate_sequences()

    def _cost(self, entry: Entry) -> float:
        return 1 + _work_flops(entry.problem) / self._break_even_flops

    @property
    def cost_done(self) -> float:
        jobs = (job for job in self.active.values() if isinstance(job, ProblemJob))
        return self._cost_finished + sum(self._cost(job.entry) * job.share_done() for job in jobs)

    @property
    def problems_done(self) -> int:
        return len(self._verdicts)

    @property
    def done(self) -> bool:
        return not (self._unstarted or self.active)

    def gpus_wanted(self) -> int:
        return len(self._unstarted) + sum(job.gpus_wanted() for job in self.active.values())

    def start_next(self) -> Job | None:
        if not self._unstarted:
            return None
        entry = self._unstarted.popleft()
        job = ProblemJob(entry, self.model, self._histories.pop(entry.problem.id, ()))
        self.active[job.id] = job
        return job

    def finish(self, job: Job, outcome: Verdict | PassTimes) -> None:
        del self.active[job.id]
        if isinstance(job, ProblemJob) and isinstance(outcome, Verdict):
            self._verdicts[job.id] = outcome
            self._cost_finished += self._cost(job.entry)
            self._activate_sequences()

    def _activate_sequences(self) -> None:
        """A sequence is timed once all its layers are tuned."""
        waiting: list[LayerSequence] = []
        for sequence in self._sequences:
            ids = {layer.problem.id for layer in sequence.layers if layer.problem}
            if ids <= self._verdicts.keys():
                self.active[sequence.id] = SequenceJob(
                    sequence, {id: self._verdicts[id] for id in ids}
                )
            else:
                waiting.append(sequence)
        self._sequences = waiting
