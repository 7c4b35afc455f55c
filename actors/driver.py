"""The driver's loop: workers' events go to the scheduler, and its effects to the journal."""

from collections.abc import Callable
from itertools import count

from actors.actor import Arrival
from actors.builders import Builders
from actors.pool import Answered, Arrived, Lost, Pool, Slot
from actors.staffing import Staffing
from actors.thinkers import Thinkers
from sweep.display.progress import Progress
from sweep.errors import SweepError
from sweep.schedule.scheduler import Scheduler, Update
from sweep.store.journal import JournalWriter
from sweep.store.manifest import Manifest
from sweep.tasks import Broken, Report
from sweep.trials import Verdict
from sweep.workload.workload import Workload

_POLL_S, _POLL_WHILE_BUILDING_S, _POLL_WHILE_THINKING_S = 0.1, 0.02, 0.005


class Driver:
    def __init__(
        self,
        staffing: Staffing,
        workload: Workload,
        manifest: Manifest,
        journal: JournalWriter,
        thinkers: Thinkers,
        builders: Builders,
    ) -> None:
        self._staffing, self._manifest, self._journal = staffing, manifest, journal
        self._thinkers, self._builders = thinkers, builders
        self._pool: Pool = staffing.pool
        self._scheduler: Scheduler = staffing.scheduler
        self._progress: Progress = staffing.progress
        self._problems = {problem.id: problem for problem in workload.entries}
        self.denied: set[str] = set()  # the --deny patterns that have matched

    def run(self, should_stop: Callable[[], bool]) -> None:
        while not should_stop():
            slots = {slot.name: slot for slot in self._pool.slots}
            self._thinkers.exchange(self._scheduler)
            self._builders.collect()
            for assignment in self._scheduler.assign(self._pool.more_coming):
                self._pool.submit(slots[assignment.worker], assignment)
            self._builders.dispatch()
            for update in self._scheduler.left_out():
                self._journal.append(update.model, update.job_id, None, update.effects.outcome)
            awaiting_device = self._staffing.review() and self._scheduler.left_s > 0
            if self._scheduler.done and not awaiting_device:
                return
            self._progress.refresh(self._scheduler, self._staffing.waiting_for)
            self._journal.raise_if_failed()
            for event in self._pool.poll(self._poll_s):
                if isinstance(event, Arrived):
                    self._welcome(event.slot, event.arrival)
                elif isinstance(event, Answered):
                    self._take_answer(event)
                else:
                    self._take_loss(event)

    @property
    def _poll_s(self) -> float:
        if self._thinkers.busy:
            return _POLL_WHILE_THINKING_S
        return _POLL_WHILE_BUILDING_S if self._builders.busy else _POLL_S

    def _name(self, arrival: Arrival) -> str:
        taken = {slot.name for slot in self._pool.slots}
        if arrival.device is None:
            names = (f"{arrival.host}:cpu{number}" for number in count())
        else:
            base = f"{arrival.host}:gpu{arrival.device}"
            names = (f"{base}.{number}" if number else base for number in count())
        return next(name for name in names if name not in taken)

    def _welcome(self, slot: Slot, arrival: Arrival) -> None:
        slot.name, slot.arrival, state = self._name(arrival), arrival, arrival.state
        if isinstance(state, Broken):
            if state.users_mistake and not self._scheduler.lanes:
                raise SweepError(state.reason)
            self._set_aside(slot, state.reason)
            return
        if not self._staffing.admit(slot, state.device):
            return
        model = state.device.model
        if changes := self._manifest.build_changes(state):
            if model not in self._scheduler.lanes:
                raise SweepError(
                    f"this folder was measured on {model} under another library build: {changes}. "
                    "Solutions do not carry over between builds; go back to that one, "
                    "or choose another -o and give this folder to --from"
                )
            self._set_aside(slot, f"its libraries differ from the other workers' ({changes})")
            return
        self._manifest.add_worker(slot.name, state, slot.kind)
        gpu_id = slot.name if arrival.device is None else (arrival.node_id, arrival.device)
        self._scheduler.join(slot.name, model, gpu_id, state.device.compute_units)
        self._progress.line(f"{slot.name} joins: {model}")
        self._park_spoiled()

    def _set_aside(self, slot: Slot, reason: str) -> None:
        slot.parked = True
        self._staffing.trouble = f"{slot.name}: {reason}"
        self._progress.notice(f"{slot.name} is set aside: {reason}")

    def _park_spoiled(self) -> None:
        for slot in self._pool.slots:
            seat = self._scheduler.seats.get(slot.name)
            if seat and seat.gpu.set_aside and not slot.parked:
                self._set_aside(slot, seat.gpu.set_aside)
                self._manifest.set_aside(seat.lane.model, slot.name, seat.gpu.set_aside)

    def _take_answer(self, answer: Answered) -> None:
        if isinstance(answer.result, Report):
            self.denied |= answer.result.denied
        self._apply(self._scheduler.receive(answer.assignment, answer.result))
        self._park_spoiled()

    def _take_loss(self, loss: Lost) -> None:
        if loss.cannot_start:
            trouble = f"a worker cannot start ({loss.cause}); is the same gemm-sweep on every node?"
            if not self._scheduler.lanes:
                raise SweepError(trouble)
        else:
            trouble = f"{loss.slot.name or 'a starting worker'} was lost: {loss.cause}"
        self._staffing.trouble = trouble
        self._progress.notice(trouble)
        self._apply(self._scheduler.leave(loss.slot.name))

    def _apply(self, update: Update | None) -> None:
        if not update:
            return
        model, job_id, effects = update
        self._journal.append(model, job_id, effects.trials, effects.outcome)
        self._progress.trials += effects.trials.num_rows if effects.trials else 0
        for notice in effects.notices:
            self._progress.notice(notice)
        if isinstance(verdict := effects.outcome, Verdict):
            lane = self._scheduler.lanes[model]
            result = f"{verdict.time_us:,.2f} us" if verdict.time_us else "no winner"
            result += " after a quick pass" if verdict.is_quick else ""
            result += ", to be verified" if verdict.pending else ""
            position = f"[{lane.problems_done}/{lane.problems}]"
            self._progress.line(f"{position} {self._problems[job_id]} on {model}: {result}")
