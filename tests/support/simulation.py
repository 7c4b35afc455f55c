"""The real scheduler and tuners on a simulated clock, so that hours and many GPUs take moments."""

import heapq
import time
from collections import Counter, defaultdict
from itertools import count

from sweep.measure.station import Station
from sweep.measure.tuner import Tuner
from sweep.runtimes.cpu import CpuRuntime
from sweep.schedule.lane import Past
from sweep.schedule.scheduler import Scheduler
from sweep.store.tables import read_trials
from sweep.tasks import Fault
from tests.support.scripted import Scripted

ROUND_TRIP_S = 0.005


class Died(BaseException):
    """Stands for the end of a measuring process."""


class Worker:
    def __init__(self, simulation, slowdown, provider, script):
        runtime = CpuRuntime()
        self.provider = provider(runtime, **{"seed": 0} | script)
        self.station = Station(runtime, [self.provider], simulation.settings)
        self.tuner, self.busy_s = Tuner(self.station), 0.0
        time_us, prepare = self.provider.time_us, self.provider.prepare
        self.provider.time_us = lambda *arguments: slowdown * time_us(*arguments)
        self.provider.prepare = lambda problem, solution: (
            self._die if solution.name == "aborts" else prepare(problem, solution)
        )

    def _die(self, operands):
        raise Died

    def perform(self, task, name):
        try:
            return self.tuner.perform(task, name)
        except Died:
            self.tuner, seen = Tuner(self.station), self.station.watch.read()
            return Fault("crashed", "aborted", seen.key, seen.alone)


class Simulation:
    def __init__(
        self, monkeypatch, workload, settings, pasts=None, fit_s=0.0, backlog=None, **script
    ):
        self.settings, self._fit_s = settings, fit_s
        self._provider, self._script = script.pop("provider", Scripted), script
        self.now_s, self._running = 0.0, None
        monkeypatch.setattr(time, "monotonic", self._clock_s)
        self.scheduler = Scheduler(workload, settings, pasts, self._clock_s, backlog)
        self.workers, self.events, self._order = {}, [], count()
        self.trials, self.batches = defaultdict(list), defaultdict(list)
        self.outcomes, self.notices = {}, []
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

    def deliver(self, delay_s, assignment, result):
        self.later(delay_s, lambda: self.apply(self.scheduler.receive(assignment, result)))

    def assign(self):
        return self.scheduler.assign()

    def step(self):
        for search, homework in self.scheduler.homework():
            self.later(self._fit_s, lambda s=search, ranking=homework(): s.learn(ranking))  # noqa: B008
        for assignment in self.assign():
            worker = self.workers[assignment.worker]
            self._running = worker.provider, worker.provider.clock_us
            result = worker.perform(assignment.task, assignment.worker)
            took_s, self._running = self._clock_s() - self.now_s + ROUND_TRIP_S, None
            worker.busy_s += took_s
            self.deliver(took_s, assignment, result)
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

    def pasts(self):
        """What a resume would find."""
        settled = {id: each for id, each in self.outcomes.items() if each.time_us}
        return {"cpu": Past(settled, self.batches)}

    def screened(self, problem):
        return [trial.key for trial in self.trials["cpu", problem.id] if trial.stage == "screen"]
