"""This module shows a command's progress on standard error."""

import logging
import math
import time
from types import TracebackType

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from sweep.core.units import count, format_duration
from sweep.messages import (
    CheckSiblings,
    QuickPass,
    Retime,
    RetryFault,
    TimeBatch,
    TimeDefault,
    TimeSequence,
)
from sweep.report.console import plain, say
from sweep.report.table import Table
from sweep.schedule.scheduler import Scheduler, WorkerState

_LIVE_PERIOD_S, _LINE_PERIOD_S = 0.25, 10.0
_MOST_WORKER_ROWS = 16

logger = logging.getLogger(__name__)


def _activity(state: WorkerState) -> str:
    if state.gpu.set_aside:
        return "set aside"
    if not state.assignment:
        awaits = any(job.awaits_code for job in state.queue.problem_jobs)
        return "waiting for the compilers" if awaits else "idle"
    task = state.assignment.task
    if isinstance(task, TimeSequence):
        return f"timing {task.sequence.name}"
    if isinstance(task, TimeDefault):
        return f"{task.entry.problem} (timing the default)"
    if isinstance(task, QuickPass):
        return f"{task.entry.problem} (quick pass)"
    if isinstance(task, Retime):
        step = "steady final" if task.result.pending == "steady" else "verifying"
        return f"{task.entry.problem} ({step})"
    if isinstance(task, CheckSiblings):
        return f"{task.entry.problem} (checking its siblings' winners)"
    if isinstance(task, RetryFault):
        return f"{task.entry.problem} (retrying after a fault)"
    if isinstance(task, TimeBatch):
        return f"{task.entry.problem} ({task.batch.stage})"
    return str(task.entry.problem)


def _compile_counts(finished: int, waiting: int) -> str:
    return f"{count(finished, 'kernel')} compiled, {waiting:,} waiting"


class Progress:
    """Progress shows a live table of the workers on a terminal, and plain lines elsewhere."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._live: Live | None = None
        if console.is_interactive:
            self._live = Live(console=console, auto_refresh=False, transient=True)
        self._said: set[str] = set()
        self._shown_s = time.monotonic()
        self._started_s: float | None = None
        self._estimated = False
        self.trials = 0

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._live:
            self._live.stop()

    def notice(self, text: str) -> None:
        """Prints and logs a notice, unless the same one was already given."""
        if text not in self._said:
            self._said.add(text)
            logger.info(text)
            say(self.console, f"notice: {text}", "yellow")

    def remark(self, text: str) -> None:
        say(self.console, text)

    def line(self, text: str) -> None:
        """Prints an event, unless there is a live table, which shows it in its own way."""
        if not self._live:
            say(self.console, text)

    def count_compiled(self, finished: int, waiting: int) -> None:
        """Shows the progress of compiling where no sweep is running."""
        if self._live:
            self._live.update(plain(_compile_counts(finished, waiting)), refresh=True)
        elif time.monotonic() - self._shown_s >= _LINE_PERIOD_S:
            self._shown_s = time.monotonic()
            say(self.console, _compile_counts(finished, waiting))

    def refresh(self, scheduler: Scheduler, waiting_for: str) -> None:
        now_s = time.monotonic()
        if self._started_s is None and scheduler.queues:
            self._started_s = now_s
        due = now_s - self._shown_s >= (_LIVE_PERIOD_S if self._live else _LINE_PERIOD_S)
        if not due and self._estimated:
            return
        queues = scheduler.queues.values()
        left_s = min(scheduler.estimate_left_s(), scheduler.left_s)
        if not self._estimated and left_s < math.inf and self._started_s:
            self._estimated = True
            bound = "about" if left_s < scheduler.left_s - 1 else "at most"
            length = format_duration(max(now_s - self._started_s + left_s, 1))
            say(self.console, f"estimate: this run takes {bound} {length}")
        if not due:
            return
        self._shown_s = now_s
        parts = []
        if queues:
            done = sum(queue.problems_done for queue in queues)
            problems = sum(queue.problems for queue in queues)
            parts.append(f"{done:,}/{problems:,} problems")
            if waiting := sum(queue.problems_to_retime for queue in queues):
                parts.append(f"{waiting:,} still to verify")
            parts.append(count(self.trials, "trial"))
        if waiting_for:
            parts.append(f"waiting for {waiting_for}")
        compile_queue = scheduler.compile_queue
        if compile_queue and (compile_queue.finished or compile_queue.waiting):
            parts.append(_compile_counts(compile_queue.finished, compile_queue.waiting))
        if left_s < math.inf:
            parts.append(f"about {format_duration(max(left_s, 1))} left")
        workers = list(scheduler.workers.values())
        if not self._live:
            say(self.console, ", ".join(parts) or "starting")
            for state in workers[:_MOST_WORKER_ROWS]:
                trials = count(state.trials, "trial")
                say(self.console, f"  {state.name}: {trials}, {_activity(state)}")
            return
        rows = [
            (state.name, state.queue.model, f"{state.trials:,}", _activity(state))
            for state in workers
        ]
        if (hidden := len(rows) - _MOST_WORKER_ROWS) > 0:
            rows[_MOST_WORKER_ROWS:] = [(f"and {hidden} more", "", "", "")]
        cost, cost_done = scheduler.costs()
        bar = ProgressBar(total=cost or None, completed=cost_done, width=40)
        listing = Table(["worker", "device", ">trials", "doing"], rows)
        self._live.update(Group(listing, bar, plain(f" {', '.join(parts)}")), refresh=True)
