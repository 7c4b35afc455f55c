"""Progress on standard error: a live table on a terminal, and plain lines elsewhere."""

import math
import time
from types import TracebackType

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar

from sweep.display.console import plain, say, table
from sweep.schedule.scheduler import Scheduler, Seat
from sweep.tasks import Probe, QuickPass, Retime, RunHeat, TimePass, Weigh
from sweep.units import count, format_duration

_LIVE_PERIOD_S, _LINE_PERIOD_S = 0.25, 10.0
_MOST_WORKER_ROWS = 16


def _activity(seat: Seat) -> str:
    if seat.gpu.set_aside:
        return "set aside"
    if not seat.assignment:
        awaits = any(job.awaits_builds for job in seat.lane.problem_jobs)
        return "waiting for the compilers" if awaits else "idle"
    task = seat.assignment.task
    if isinstance(task, TimePass):
        return f"timing {task.sequence.name}"
    if isinstance(task, Weigh):
        return f"{task.entry.problem} (weighing)"
    if isinstance(task, QuickPass):
        return f"{task.entry.problem} (quick pass)"
    if isinstance(task, Retime):
        step = "steady final" if task.verdict.pending == "steady" else "verifying"
        return f"{task.entry.problem} ({step})"
    if isinstance(task, Probe):
        return f"{task.entry.problem} (retrying after a fault)"
    return (
        f"{task.entry.problem} ({task.heat.stage})"
        if isinstance(task, RunHeat)
        else str(task.entry.problem)
    )


def _builds(built: int, waiting: int) -> str:
    return f"{count(built, 'kernel')} built, {waiting:,} waiting"


class Progress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = (
            Live(console=console, auto_refresh=False, transient=True)
            if console.is_interactive
            else None
        )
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
        """Say something, once."""
        if text not in self._said:
            self._said.add(text)
            say(self._console, f"notice: {text}", "yellow")

    def remark(self, text: str) -> None:
        say(self._console, text)

    def line(self, text: str) -> None:
        """An event that the live table shows in its own way."""
        if not self._live:
            say(self._console, text)

    def count_builds(self, built: int, waiting: int) -> None:
        """For compiling without a sweep."""
        if self._live:
            self._live.update(plain(_builds(built, waiting)), refresh=True)
        elif time.monotonic() - self._shown_s >= _LINE_PERIOD_S:
            self._shown_s = time.monotonic()
            say(self._console, _builds(built, waiting))

    def refresh(self, scheduler: Scheduler, waiting_for: str) -> None:
        now_s = time.monotonic()
        if self._started_s is None and scheduler.lanes:
            self._started_s = now_s
        due = now_s - self._shown_s >= (_LIVE_PERIOD_S if self._live else _LINE_PERIOD_S)
        if not due and self._estimated:
            return
        lanes = scheduler.lanes.values()
        left_s = min(scheduler.estimate_left_s(), scheduler.left_s)
        if not self._estimated and left_s < math.inf and self._started_s:
            self._estimated, bound = True, "about" if left_s < scheduler.left_s - 1 else "at most"
            length = format_duration(max(now_s - self._started_s + left_s, 1))
            say(self._console, f"estimate: this run takes {bound} {length}")
        if not due:
            return
        self._shown_s = now_s
        parts = [f"waiting for {waiting_for}"] * bool(waiting_for)
        if lanes:
            done, problems = (
                sum(lane.problems_done for lane in lanes),
                sum(lane.problems for lane in lanes),
            )
            parts[:0] = [f"{done:,}/{problems:,} problems", count(self.trials, "trial")]
            if waiting := sum(lane.problems_to_retime for lane in lanes):
                parts.insert(1, f"{waiting:,} still to verify")
        if (backlog := scheduler.backlog) and (backlog.built or backlog.waiting):
            parts.append(_builds(backlog.built, backlog.waiting))
        if left_s < math.inf:
            parts.append(f"about {format_duration(max(left_s, 1))} left")
        seats = list(scheduler.seats.values())
        if not self._live:
            say(self._console, ", ".join(parts) or "starting")
            for seat in seats[:_MOST_WORKER_ROWS]:
                say(
                    self._console,
                    f"  {seat.name}: {count(seat.trials, 'trial')}, {_activity(seat)}",
                )
            return
        rows = [(seat.name, seat.lane.model, f"{seat.trials:,}", _activity(seat)) for seat in seats]
        if (hidden := len(rows) - _MOST_WORKER_ROWS) > 0:
            rows[_MOST_WORKER_ROWS:] = [(f"and {hidden} more", "", "", "")]
        cost, cost_done = scheduler.costs()
        bar = ProgressBar(total=cost or None, completed=cost_done, width=40)
        workers = table(["worker", "device", ">trials", "doing"], rows)
        self._live.update(Group(workers, bar, plain(f" {', '.join(parts)}")), refresh=True)
