"""This module sizes the pool of GPU actors, and decides when to stop waiting for one."""

import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from dataclasses import dataclass

from sweep.core.errors import SweepError
from sweep.core.units import count, format_duration
from sweep.report.progress import Progress
from sweep.runtimes.base import Device
from sweep.schedule.demand import AcceleratorType, Need, needs, within_room
from sweep.schedule.device_filter import DeviceFilter
from sweep.schedule.scheduler import Scheduler

from .pool import Pool, PoolActor, surely_static

_REVIEW_S = 0.5
_IDLE_BEFORE_RELEASE_S = 5.0
_MOST_PENDING_PER_KIND = 256
# For a GPU that exists but is busy, and for nodes to join a cluster that has no autoscaler.
_BRIEF_WAIT_S = 30.0


@dataclass
class PoolScaler(ABC):
    """A PoolScaler keeps the pool at the size that the work can use."""

    pool: Pool
    scheduler: Scheduler
    progress: Progress
    device_filter: DeviceFilter
    wait_s: float

    def __post_init__(self) -> None:
        self.waiting_for = ""
        self.trouble = ""  # the latest reason for losing a worker
        self._idle_since_s = time.monotonic()
        self._remarked: set[str] = set()

    @abstractmethod
    def review(self) -> bool:
        """Grows or shrinks the pool, and returns whether the run still waits for a device.

        Raises SweepError when work is left and no worker will come for it.
        """

    @abstractmethod
    def admit(self, actor: PoolActor, device: Device) -> bool:
        """Returns whether the sweep may use a new device. If not, parks or releases its actor."""

    def _remark_on(self, device: Device) -> None:
        for remark in self.device_filter.remarks(device):
            if remark not in self._remarked:
                self._remarked.add(remark)
                self.progress.notice(remark)

    def _idle_s(self) -> float:
        """Returns how long there has been no worker with work to do."""
        workers = self.scheduler.workers.values()
        if any(each.assignment or not (each.gpu.set_aside or each.queue.done) for each in workers):
            self._idle_since_s = time.monotonic()
        return time.monotonic() - self._idle_since_s

    def _give_up(self, what: str) -> SweepError:
        cause = f" ({self.trouble})" if self.trouble else ""
        if self.device_filter.names_types and any(
            not node.kind for node in self.pool.gpu_nodes.values()
        ):
            cause += (
                ". A node here has GPUs of no type, as Ray leaves virtual functions; "
                "--arch asks those directly"
            )
        if (required := self.device_filter.required) and not self.scheduler.queues:
            return SweepError(
                f"{what}{cause}. Change ARCH at {required.place}, or give --device to tune for "
                "the GPUs that there are"
            )
        return SweepError(
            f"{what}{cause}. What was measured is stored, and the same command resumes"
        )


@dataclass
class FixedScaler(PoolScaler):
    """A FixedScaler serves an embedded Ray, whose devices are all ours from start to end."""

    workers: int

    def admit(self, actor: PoolActor, device: Device) -> bool:
        if objection := self.device_filter.objection(device):
            actor.parked, self.trouble = True, f"{device.name} is {objection}"
            return False
        self._remark_on(device)
        return True

    def review(self) -> bool:
        for _ in range(self.workers - len(self.pool.actors)):
            self.pool.request(None)
        starting = sum(not actor.info for actor in self.pool.actors)
        self.waiting_for = f"{count(starting, 'worker')} to start" if starting else ""
        hopeless = self._idle_s() > (self.wait_s if starting else _REVIEW_S)
        if hopeless and not self.scheduler.done:
            raise self._give_up("no usable device is left")
        # A GPU that is yet to come may be of another model, and so need winners of its own.
        return bool(starting) and not hopeless and "cpu" not in self.scheduler.queues


@dataclass
class ElasticScaler(PoolScaler):
    """An ElasticScaler serves a cluster, whose GPUs come and go, and which others use too."""

    cap: int | None
    jobs: int
    on_cpu: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._models: dict[AcceleratorType, set[str]] = defaultdict(set)
        self._archs: set[str] = set()
        self._passed_over: set[AcceleratorType] = set()
        self._reviewed_s = 0.0
        self._needs: list[Need] = []

    def admit(self, actor: PoolActor, device: Device) -> bool:
        assert actor.info
        self.pool.look_at_cluster()
        if objection := self.device_filter.objection(device):
            self.trouble = f"{actor.info.host} has {objection}"
            self.progress.notice(f"{self.trouble}, so it is passed over")
            self.pool.rejected_nodes.add(actor.info.node_id)
            self.pool.release(actor)
            return False
        if self.cap and self._held().total() > self.cap:  # several kinds were asked for, and came
            self.pool.release(actor)
            return False
        if not self.on_cpu and (node := self.pool.gpu_nodes.get(actor.info.node_id)):
            asked_for, actor.kind = actor.kind, node.kind
            if asked_for is None:
                self._keep_starting(node.kind)
        self._models[actor.kind].add(device.model)
        self._archs.add(device.arch)
        self._reviewed_s = 0.0
        self._remark_on(device)
        return True

    def _keep_starting(self, kind: AcceleratorType) -> None:
        """Assigns this kind to the oldest requests for any GPU.

        They are already starting on it, and need not start afresh.
        """
        nodes = self.pool.gpu_nodes.values()
        if all(node.kind for node in nodes):
            free = sum(node.gpus for node in nodes if node.kind == kind) - len(self._actors(kind))
            for actor in [actor for actor in self._actors(None) if not actor.info][: max(free, 0)]:
                actor.kind = kind

    def review(self) -> bool:
        if time.monotonic() - self._reviewed_s > _REVIEW_S:
            self._reviewed_s = time.monotonic()
            self._resize()
            self._limit_waiting()
        return any(need.status != "serving" for need in self._needs)

    def _resize(self) -> None:
        self.pool.look_at_cluster()
        self._leave_finished_nodes()
        queues = self.scheduler.queues
        serving = {
            kind: sum(queues[model].gpus_wanted() for model in models if model in queues)
            for kind, models in self._models.items()
        }
        present = {node.kind for node in self.pool.gpu_nodes.values() if not self.on_cpu}
        present -= self._passed_over
        shares = needs(self.device_filter, serving, self._archs, present, self.jobs, self.cap)
        self._needs = within_room(shares, self._held(), self.cap)
        wanted: Counter[AcceleratorType] = Counter()
        for need in self._needs:
            wanted.update(dict.fromkeys(need.kinds, need.gpus))
        for kind in {*wanted, *(actor.kind for actor in self.pool.actors)}:
            self._resize_kind(kind, wanted[kind])
        short = []
        for need in self._needs:
            missing = need.gpus - sum(bool(actor.info) for actor in self._actors(*need.kinds))
            if missing > 0:
                short.append(count(missing, f"more {'CPU' if self.on_cpu else need.name}"))
        self.waiting_for = f"the cluster to provide {' and '.join(short)}" if short else ""

    def _held(self) -> Counter[AcceleratorType]:
        return Counter(actor.kind for actor in self.pool.actors if actor.info and not actor.parked)

    def _leave_finished_nodes(self) -> None:
        """Releases and rejects the untyped nodes whose device model has no work left.

        Ray cannot tell untyped nodes apart, and would keep offering them.
        """
        for actor in [] if self.on_cpu else self._actors(None):
            if actor.info and self.scheduler.workers[actor.name].queue.done:
                self.pool.rejected_nodes.add(actor.info.node_id)
                self.scheduler.leave(actor.name)
                self.pool.release(actor)

    def _actors(self, *kinds: AcceleratorType) -> list[PoolActor]:
        return [actor for actor in self.pool.actors if actor.kind in kinds and not actor.parked]

    def _resize_kind(self, kind: AcceleratorType, wanted: int) -> None:
        actors = self._actors(kind)
        pending = [actor for actor in actors if not actor.info]
        for _ in range(min(wanted - len(actors), _MOST_PENDING_PER_KIND - len(pending))):
            self.pool.request(kind)
        # An idle worker is kept a moment, since a big problem may be about to split.
        longest_idle_s = time.monotonic() - (_IDLE_BEFORE_RELEASE_S if wanted else 0)
        idle = [
            actor
            for actor in actors
            if actor.info
            and not self.scheduler.workers[actor.name].assignment
            and actor.idle_since_s <= longest_idle_s
        ]
        for actor in (pending[::-1] + idle)[: max(len(actors) - wanted, 0)]:
            self.scheduler.leave(actor.name)
            self.pool.release(actor)

    def _limit_waiting(self) -> None:
        idle_s = self._idle_s()
        if idle_s > min(_BRIEF_WAIT_S, self.wait_s):
            for need in self._needs:
                if need.status == "present":
                    self._passed_over.update(need.kinds)
                    notice = f"no {need.name} came free, so there are no winners for it"
                    self.progress.notice(notice)
        required = any(need.status == "required" for need in self._needs)
        if self.scheduler.done and not required:
            return
        if idle_s > self.wait_s:
            raise self._give_up(
                f"waited {format_duration(idle_s)} for {self.waiting_for}; --wait sets how long"
            )
        if idle_s > _BRIEF_WAIT_S and not self._could_get_gpu() and surely_static():
            raise self._give_up(f"waited for {self.waiting_for}, but it has none and no autoscaler")

    def _could_get_gpu(self) -> bool:
        """Returns whether a node that we can use has a GPU that is merely busy, or starting."""
        parked = Counter(
            actor.info.node_id for actor in self.pool.actors if actor.parked and actor.info
        )
        kinds = {kind for need in self._needs if need.gpus for kind in need.kinds}
        return self.on_cpu or any(
            node.kind in kinds and node.gpus > parked[node_id]
            for node_id, node in self.pool.gpu_nodes.items()
        )
