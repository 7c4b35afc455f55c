"""This module schedules the steps after a race: finals under sustained load, and verification."""

import math
from dataclasses import replace
from typing import NamedTuple

from sweep.core.tables import trial_batch
from sweep.core.trials import CONFIRM_STAGE, Failure, ProblemResult, split_key
from sweep.core.workload import Entry
from sweep.messages import Fault, ProblemDecided, Retime, SetUpRefused, Task, TaskResult
from sweep.race.durations import BLOCK_S, LEAST_BLOCK_ROUNDS, MOST_BLOCK_ROUNDS, REST_S
from sweep.race.elimination import FINAL, QUICK_FINAL, CostEstimate
from sweep.race.withdrawal import without
from sweep.schedule.faults import Gpu
from sweep.schedule.jobs import Effects, IdleWorker, Job

# What the steps take, for planning a budget.
PROBE_S = 2 * (REST_S + BLOCK_S)
_WARM_UP_S, _BLOCKS_AFTER_FIRST_ROUND, _USUAL_FINALISTS = 1.0, 7, 7
_BURST_BATCHES = 1.2
_GUESSED_SET_UP_S = 0.01


def _block_s(time_us: float) -> float:
    return max(1.1 * BLOCK_S, 2 * time_us / 1e6)


def steady_final_s(time_us: float, finalists: int = _USUAL_FINALISTS) -> float:
    blocks = 1 + finalists + min(_BLOCKS_AFTER_FIRST_ROUND, 2 * (1 + finalists))
    return blocks * _block_s(time_us)


def steady_verification_s(time_us: float) -> float:
    return (LEAST_BLOCK_ROUNDS + MOST_BLOCK_ROUNDS) * _block_s(time_us)


def burst_verification_s(time_us: float, is_quick: bool = False) -> float:
    stage = QUICK_FINAL if is_quick else FINAL
    return _BURST_BATCHES * CostEstimate.guess(time_us).stage_s(stage, 1)


class RetimingJob(Job):
    """A RetimingJob carries out the step that one problem's result awaits.

    A solution that takes the process down twice is taken out of the result.
    """

    def __init__(self, entry: Entry, model: str, result: ProblemResult) -> None:
        super().__init__()
        self.id, self.entry, self._model, self.result = entry.problem.id, entry, model, result
        self._faulted_on: Gpu | None = None

    def offer(self, idle_worker: IdleWorker) -> Task | None:
        elsewhere = idle_worker.gpu is self._faulted_on and len(idle_worker.usable) > 1
        if self.in_flight or elsewhere:
            return None
        return Retime(self.entry, one_at_a_time=bool(self._faulted_on), result=self.result)

    def _take_reply(self, task: Task, reply: TaskResult, gpu: Gpu) -> Effects:
        if isinstance(reply, SetUpRefused):
            return Effects(outcome=self._failure(reply.reason))
        assert isinstance(reply, ProblemDecided)
        if not (reply.result.winner or reply.result.withdrawn):
            return Effects(outcome=self._failure(reply.result.reason))
        return Effects(reply.trials, reply.result)

    def _fault(self, task: Task, fault: Fault, gpu: Gpu, worker: str) -> Effects:
        if not self._faulted_on:
            self._faulted_on = gpu
            return Effects()
        if not (key := fault.suspect):
            return Effects(outcome=self._failure(fault.reason))
        result = without(self.result, key, Failure(fault.status, fault.reason))
        if result == self.result:  # it is none of the result's solutions
            return Effects(outcome=self._failure(fault.reason))
        trial = fault.as_trial(CONFIRM_STAGE)
        notice = f"{self.entry.problem}: {split_key(key)[1]} is out, {fault.status}: {fault.reason}"
        return Effects(
            trial_batch(self.entry.problem, self._model, worker, [trial]),
            replace(result, quarantined=(*result.quarantined, key)),
            [notice],
        )

    def _failure(self, reason: str) -> ProblemResult:
        reason = f"it could not be timed again, so no gain is verified: {reason}"
        return replace(self.result, pending="", verified=False, reason=reason)


class _Waiting(NamedTuple):
    """A _Waiting is one result in the queue, with the rank and cost of the step it awaits."""

    rank: tuple[int, float]  # the lowest starts first
    entry: Entry
    result: ProblemResult
    cost_s: float
    # Blocks that verify a quick pass's winner can wait, since the default holds without them.
    is_optional: bool


class Retimings:
    """Retimings is the queue of results that await a final under sustained load or verification.

    Steps in blocks run one after another, since every pause unsettles a GPU's power control.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, id: str) -> bool:
        return id in self._waiting

    def add(self, entry: Entry, result: ProblemResult) -> None:
        time_us = result.default_time_us or result.time_us or 1
        weight = entry.calls * time_us
        saving = weight * (1 - 1 / max(result.speedup or 1, result.likely_speedup))
        is_optional = result.throttles and result.is_quick
        if result.pending == "steady":
            finalists = sum(len(part.finalists) for part in result.parts)
            cost_s = steady_final_s(time_us, finalists) + steady_verification_s(time_us)
            rank = 0, -weight
        elif result.throttles:
            cost_s, rank = steady_verification_s(time_us), (3 if is_optional else 1, -saving)
        else:
            cost_s, rank = burst_verification_s(time_us, result.is_quick), (2, -saving)
        cost_s += _GUESSED_SET_UP_S
        self._waiting[entry.problem.id] = _Waiting(rank, entry, result, cost_s, is_optional)

    def discard(self, id: str) -> None:
        self._waiting.pop(id, None)

    @property
    def steady_finals(self) -> int:
        return sum(each.result.pending == "steady" for each in self._waiting.values())

    def cost_s(self, optional: bool) -> float:
        """Returns the workers' time for either the optional steps or all the others."""
        own = [each for each in self._waiting.values() if each.is_optional == optional]
        warm_up_s = _WARM_UP_S if any(each.result.throttles for each in own) else 0
        return warm_up_s + sum(each.cost_s for each in own)

    def take(
        self, held: set[str], left_s: float = math.inf, gpus: int = 1, finals_only: bool = False
    ) -> tuple[Entry, ProblemResult] | None:
        """Removes and returns the next step that fits in `left_s`, and whose id is not `held`.

        A final fits only if it leaves time for the verifications that are not optional.
        """
        ready = [each for id, each in self._waiting.items() if id not in held]
        verifying_s = sum(each.cost_s for each in ready if each.rank[0] in (1, 2)) / gpus
        for each in sorted(ready, key=lambda each: each.rank):
            is_final = each.result.pending == "steady"
            if is_final:
                needed_s = each.cost_s + verifying_s
            else:
                needed_s = each.cost_s if each.is_optional else 0
            if needed_s < left_s and (is_final or not finals_only):
                self.discard(each.entry.problem.id)
                return each.entry, each.result
        return None

    def clear(self) -> None:
        """Gives up on every step. The results still say what they await, for a resume."""
        self._waiting.clear()
