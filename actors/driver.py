"""This module holds the driver's main loop."""

import logging
from collections.abc import Callable, Mapping
from itertools import count

from sweep.core.errors import SweepError
from sweep.core.labels import labels
from sweep.core.trials import Outcome, ProblemResult
from sweep.core.workload import Workload
from sweep.messages import Broken, Fault, Ready, TaskResult
from sweep.report.progress import Progress
from sweep.schedule.scheduler import Scheduler, Update
from sweep.store.journal import JournalWriter
from sweep.store.manifest import Manifest

from .actor import WorkerInfo
from .compile_pool import CompilePool
from .fit_executor import FitExecutor
from .pool import Answered, Arrived, Lost, Pool, PoolActor
from .scaler import PoolScaler

_POLL_S, _POLL_WHILE_COMPILING_S, _POLL_WHILE_FITTING_S = 0.1, 0.02, 0.005

logger = logging.getLogger("sweep.driver")


class Driver:
    """A Driver passes the workers' events to the scheduler, and its effects to the journal."""

    def __init__(
        self,
        scaler: PoolScaler,
        workload: Workload,
        manifest: Manifest,
        journal: JournalWriter,
        fits: FitExecutor,
        compilers: CompilePool,
        reused: Callable[[Ready], Mapping[str, Outcome]],  # for the first worker of a device model
    ) -> None:
        self._reused = reused
        self._scaler, self._manifest, self._journal = scaler, manifest, journal
        self._fits, self._compilers = fits, compilers
        self._pool: Pool = scaler.pool
        self._scheduler: Scheduler = scaler.scheduler
        self._progress: Progress = scaler.progress
        self._labels = labels(workload.entries)
        self.denied: set[str] = set()  # the --deny patterns that have matched

    def run(self, should_stop: Callable[[], bool], check_ray: Callable[[], None]) -> None:
        while not should_stop():
            check_ray()
            actors = {actor.name: actor for actor in self._pool.actors}
            self._fits.exchange(self._scheduler)
            self._compilers.collect()
            for assignment in self._scheduler.assign(self._pool.more_coming):
                logger.debug("%s starts %s", assignment.worker, assignment.task.summary)
                self._pool.submit(actors[assignment.worker], assignment)
            self._compilers.dispatch()
            for update in self._scheduler.left_out():
                self._journal.append(update.model, update.job_id, None, update.effects.outcome)
            awaiting_device = self._scaler.review() and self._scheduler.left_s > 0
            if self._scheduler.done and not awaiting_device:
                return
            self._progress.refresh(self._scheduler, self._scaler.waiting_for)
            self._journal.raise_if_failed()
            for event in self._pool.poll(self._poll_s):
                if isinstance(event, Arrived):
                    self._add_worker(event.actor, event.info)
                elif isinstance(event, Answered):
                    self._take_answer(event)
                elif not should_stop():  # a terminal's Ctrl-C reaches the actors too
                    self._take_loss(event)

    @property
    def _poll_s(self) -> float:
        if self._fits.busy:
            return _POLL_WHILE_FITTING_S
        return _POLL_WHILE_COMPILING_S if self._compilers.busy else _POLL_S

    def _name(self, info: WorkerInfo) -> str:
        taken = {actor.name for actor in self._pool.actors}
        if info.device is None:
            names = (f"{info.host}:cpu{number}" for number in count())
        else:
            base = f"{info.host}:gpu{info.device}"
            names = (f"{base}.{number}" if number else base for number in count())
        return next(name for name in names if name not in taken)

    def _add_worker(self, actor: PoolActor, info: WorkerInfo) -> None:
        actor.name, actor.info, state = self._name(info), info, info.state
        if isinstance(state, Broken):
            if state.users_mistake and not self._scheduler.queues:
                raise SweepError(state.reason)
            self._set_aside(actor, state.reason)
            return
        if not self._scaler.admit(actor, state.device):
            return
        model = state.device.model
        if changes := self._manifest.build_changes(state):
            if model not in self._scheduler.queues:
                raise SweepError(
                    f"this folder was measured on {model} under another library build: {changes}. "
                    "Solutions do not carry over between builds; go back to that one, "
                    "or choose another -o and give this folder to --from"
                )
            self._set_aside(actor, f"its libraries differ from the other workers' ({changes})")
            return
        self._manifest.add_worker(actor.name, state, actor.kind)
        if model not in self._scheduler.queues:
            self._scheduler.add_finished(model, self._reused(state))
        gpu_id = actor.name if info.device is None else (info.node_id, info.device)
        self._scheduler.join(
            actor.name, model, gpu_id, state.device.compute_units, state.device.arch
        )
        logger.debug("%s joins with %s", actor.name, state)
        self._progress.line(f"{actor.name} joins: {model}")
        self._park_bad_gpus()

    def _set_aside(self, actor: PoolActor, reason: str) -> None:
        actor.parked = True
        self._scaler.trouble = f"{actor.name}: {reason}"
        self._progress.notice(f"{actor.name} is set aside: {reason}")

    def _park_bad_gpus(self) -> None:
        for actor in self._pool.actors:
            state = self._scheduler.workers.get(actor.name)
            if state and state.gpu.set_aside and not actor.parked:
                self._set_aside(actor, state.gpu.set_aside)
                self._manifest.set_aside(state.queue.model, actor.name, state.gpu.set_aside)

    def _take_answer(self, answer: Answered) -> None:
        worker, reply = answer.assignment.worker, answer.reply
        if isinstance(reply, TaskResult):
            self.denied |= reply.denied
            rows = reply.trials.num_rows if reply.trials else 0
            logger.debug("%s returns %s with %d trials", worker, type(reply).__name__, rows)
        else:
            details = reply.details if isinstance(reply, Fault) else ""
            logger.debug("%s fails: %s\n%s", worker, reply, details)
        if isinstance(reply, Fault) and reply.loading and not reply.from_outside:
            raise SweepError(f"{reply.loading}. On {worker}, {reply.reason}")
        self._apply(self._scheduler.receive(answer.assignment, answer.reply))
        self._park_bad_gpus()

    def _take_loss(self, loss: Lost) -> None:
        if loss.cannot_start:
            trouble = f"a worker cannot start ({loss.cause}); is the same gemm-sweep on every node?"
            if not self._scheduler.queues:
                raise SweepError(trouble)
        else:
            trouble = f"{loss.actor.name or 'a starting worker'} was lost: {loss.cause}"
        self._scaler.trouble = trouble
        self._progress.notice(trouble)
        self._apply(self._scheduler.leave(loss.actor.name))

    def _apply(self, update: Update | None) -> None:
        if not update:
            return
        model, job_id, effects = update
        self._journal.append(model, job_id, effects.trials, effects.outcome)
        self._progress.trials += effects.trials.num_rows if effects.trials else 0
        for notice in effects.notices:
            self._progress.notice(notice)
        if isinstance(result := effects.outcome, ProblemResult):
            queue = self._scheduler.queues[model]
            summary = f"{result.time_us:,.2f} us" if result.time_us else "no winner"
            summary += " after a quick pass" if result.is_quick else ""
            summary += ", to be verified" if result.pending else ""
            position = f"[{queue.problems_done}/{queue.problems}]"
            self._progress.line(f"{position} {self._labels[job_id]} on {model}: {summary}")
