"""This module runs the real scheduler and executors on a simulated clock, so hours take moments."""

import heapq
import time
from collections import Counter, defaultdict
from itertools import count

from sweep.core.tables import read_trials
from sweep.core.trials import ResumeState
from sweep.messages import Fault
from sweep.runtimes.cpu import CpuRuntime
from sweep.schedule.scheduler import Scheduler
from sweep.worker.context import DeviceContext
from sweep.worker.executor import TaskExecutor
from tests.support.scripted import Scripted

ROUND_TRIP_S = 0.005


class Died(BaseException):
    """Died stands for the end of a measuring process."""


class Worker:
    def __init__(self, simulation, slowdown, provider, script):
        runtime = CpuRuntime()
        self.provider = provider(runtime, **{"seed": 0} | script)
        self.context = DeviceContext(runtime, [self.provider], simulation.settings)
        self.executor, self.busy_s = TaskExecutor(self.context), 0.0
        time_us, prepare = self.provider.time_us, self.provider.prepare
        self.provider.time_us = lambda *arguments: slowdown * time_us(*arguments)
        self.provider.prepare = lambda problem, solution: (
            self._die if solution.name == "aborts" else prepare(problem, solution)
        )

    def _die(self, operands):
        raise Died

    def perform(self, task, name):
        try:
            return self.executor.perform(task, name)
        except Died:
            self.executor, heartbeat = TaskExecutor(self.context), self.context.watchdog.read()
            return Fault("crashed", "aborted", heartbeat.key, heartbeat.alone)


class Simulation:
    def __init__(
        self,
        monkeypatch,
        workload,
        settings,
        resume_states=None,
        fit_s=0.0,
        compile_queue=None,
        **script,
    ):
        self.settings, self._fit_s = settings, fit_s
        self._provider, self._script = script.pop("provider", Scripted), script
        self.now_s, self._running = 0.0, None
        monkeypatch.setattr(time, "monotonic", self._clock_s)
        self.scheduler = Scheduler(workload, settings, resume_states, self._clock_s, compile_queue)
        self.workers, self.events, self._order = {}, [], count()
        self.trials, self.batches = defaultdict(list), defaultdict(list)
        self.outcomes, self.notices, self.updates = {}, [], []
        self.answered, self.endings = set(), Counter()  # an ending is an answer that awaits nothing

    def _clock_s(self):
        """Within a task, the clock goes on by the time that its launches take."""
        if not self._running:
            return self.now_s
        provider, started_us = self._running
        return self.now_s + 1e-6 * (provider.clock_us - started_us) + 1e-9 * next(self._order)

    def join(self, name, slowdown=1.0, model="cpu"):
        self.workers[name] = Worker(self, slowdown, self._provider, self._script)
        self.scheduler.join(name, model, name)

    def later(self, delay_s, action):
        heapq.heappush(self.events, (self.now_s + delay_s, next(self._order), action))

    def apply(self, update):
        if update:
            self.updates.append(update)
            model, job_id, effects = update
            self.notices += effects.notices
            if effects.trials:
                self.batches[job_id].append(effects.trials)
                self.trials[model, job_id] += read_trials(effects.trials)
            if effects.outcome:
                self.outcomes[job_id] = effects.outcome
                if not (
                    getattr(effects.outcome, "pending", "")
                    or getattr(effects.outcome, "is_quick", False)
                ):
                    self.endings[model, job_id] += 1
                self.answered.add((model, job_id))

    def deliver(self, delay_s, assignment, reply):
        self.later(delay_s, lambda: self.apply(self.scheduler.receive(assignment, reply)))

    def assign(self):
        return self.scheduler.assign()

    def step(self):
        for search, fit_job in self.scheduler.fit_jobs():
            self.later(self._fit_s, lambda s=search, ranking=fit_job(): s.learn(ranking))  # noqa: B008
        for assignment in self.assign():
            worker = self.workers[assignment.worker]
            self._running = worker.provider, worker.provider.clock_us
            reply = worker.perform(assignment.task, assignment.worker)
            took_s, self._running = self._clock_s() - self.now_s + ROUND_TRIP_S, None
            worker.busy_s += took_s
            self.deliver(took_s, assignment, reply)
        for update in self.scheduler.left_out():
            self.apply(update)
        if self.scheduler.done:
            return
        assert self.events or self.settings.budget_s, "nothing is under way, yet work is left"
        if self.events and (self.events[0][0] < self.now_s + 0.1 or not self.settings.budget_s):
            self.now_s, _, action = heapq.heappop(self.events)
            action()
        else:
            self.now_s += 0.1  # the driver's poll

    def run(self, gpus=0, until=lambda: False):
        for number in range(gpus):
            self.join(f"gpu{number}")
        while not (self.scheduler.done or until()):
            self.step()
        return self

    def resume_states(self):
        """Returns what a resume would find."""
        settled = {id: each for id, each in self.outcomes.items() if each.time_us}
        return {"cpu": ResumeState(settled, self.batches)}

    def screened(self, problem):
        return [trial.key for trial in self.trials["cpu", problem.id] if trial.stage == "screen"]
