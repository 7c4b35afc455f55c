"""This module creates the GPU actors, calls them, and turns their replies into events."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray

from sweep.messages import Reply, Setup
from sweep.schedule.demand import AcceleratorType
from sweep.schedule.scheduler import Assignment

from .actor import PINGS, GpuActor, WorkerInfo
from .liveness import SILENCE_S, Silences
from .ray_internals import autoscaler_node_types

_TYPE_PREFIX = "accelerator_type:"
_USUAL_START_S = 25
_RemoteActor = ray.remote(concurrency_groups={PINGS: 1})(GpuActor)  # type: ignore[call-overload]
_PING_S = 2.0


@dataclass(eq=False)
class PoolActor:
    """A PoolActor is the driver's record of a GPU actor. It has no `info` until it has started."""

    handle: Any
    kind: AcceleratorType
    info: WorkerInfo | None = None
    name: str = ""
    # A parked actor keeps hold of a bad GPU, so that Ray does not hand that one out again.
    parked: bool = False
    idle_since_s: float = field(default_factory=time.monotonic)
    ping: Any = None  # the call that is under way
    has_answered: bool = False  # until then it may be waiting for a node


class GpuNode(NamedTuple):
    """A GpuNode gives the accelerator type and the number of GPUs of one node."""

    kind: AcceleratorType
    gpus: int


class Arrived(NamedTuple):
    """Arrived is the event that an actor has started."""

    actor: PoolActor
    info: WorkerInfo


class Answered(NamedTuple):
    """Answered is the event that an actor has replied to a task."""

    actor: PoolActor
    assignment: Assignment
    reply: Reply


class Lost(NamedTuple):
    """Lost is the event that an actor has died, stopped answering, or failed to start."""

    actor: PoolActor
    cause: str
    cannot_start: bool  # for a reason that asking again will not mend


class Pool:
    """A Pool tracks the actors that exist or have been asked for, and the calls under way."""

    def __init__(self, setup: Setup, environment: Mapping[str, str]) -> None:
        self._setup, self._environment = setup, environment
        self.actors: list[PoolActor] = []
        self._calls: dict[Any, tuple[PoolActor, Assignment | None]] = {}
        self.gpu_nodes: dict[str, GpuNode] = {}
        self.rejected_nodes: set[str] = set()
        self._silences, self._pinged_s = Silences(), 0.0

    @property
    def more_coming(self) -> bool:
        """Returns whether a worker was asked for so lately that it is probably still starting."""
        since_s = time.monotonic() - _USUAL_START_S
        return any(not actor.info and actor.idle_since_s > since_s for actor in self.actors)

    def look_at_cluster(self) -> None:
        self.gpu_nodes = {}
        for node in ray.nodes():
            resources = node["Resources"]
            if node["Alive"] and resources.get("GPU") and node["NodeID"] not in self.rejected_nodes:
                types = (name for name in resources if name.startswith(_TYPE_PREFIX))
                kind = next(types, "").removeprefix(_TYPE_PREFIX) or None
                self.gpu_nodes[node["NodeID"]] = GpuNode(kind, int(resources["GPU"]))

    def request(self, kind: AcceleratorType) -> None:
        """Asks for one more actor. A pending actor is itself the request to the autoscaler."""
        options: dict[str, Any] = {"num_cpus": 1}
        if self._setup.runtime != "cpu":
            options = {"num_cpus": 0, "num_gpus": 1, "accelerator_type": kind}
            excluded = self.rejected_nodes.copy()
            typed = {node_id for node_id, node in self.gpu_nodes.items() if node.kind}
            if kind is None and len(typed) < len(self.gpu_nodes):
                excluded |= typed  # it is the untyped nodes that are wanted
            if excluded:
                node_ids = ",".join(sorted(excluded))
                options["label_selector"] = {"ray.io/node-id": f"!in({node_ids})"}
        actor = PoolActor(_RemoteActor.options(**options).remote(), kind)
        self.actors.append(actor)
        self._calls[actor.handle.start.remote(self._setup, self._environment)] = actor, None

    def submit(self, actor: PoolActor, assignment: Assignment) -> None:
        call = actor.handle.perform.remote(assignment.task, assignment.worker)
        self._calls[call] = actor, assignment

    def release(self, actor: PoolActor) -> None:
        if actor in self.actors:
            self.actors.remove(actor)
            self._calls = {call: each for call, each in self._calls.items() if each[0] is not actor}
            ray.kill(actor.handle)

    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor.handle)
        self.actors, self._calls = [], {}

    def _stopped(self) -> list[PoolActor]:
        """Pings the actors, and returns those that have not answered for too long."""
        if time.monotonic() - self._pinged_s > _PING_S:
            self._pinged_s = time.monotonic()
            pings = [actor.ping for actor in self.actors if actor.ping]
            answered = set(ray.wait(pings, num_returns=len(pings), timeout=0)[0] if pings else ())
            for actor in self.actors:
                actor.has_answered |= actor.ping in answered
                if not actor.ping or actor.ping in answered:
                    actor.ping = actor.handle.ping.remote()
        overdue = self._silences.overdue(each.ping for each in self.actors if each.has_answered)
        return [actor for actor in self.actors if actor.ping in overdue]

    def poll(self, timeout_s: float) -> Iterator[Arrived | Answered | Lost]:
        for actor in self._stopped():
            self.release(actor)
            yield Lost(actor, f"it has not answered for {SILENCE_S:g} s", cannot_start=False)
        calls = list(self._calls)
        if not calls:
            time.sleep(timeout_s)
        if not calls or not ray.wait(calls, timeout=timeout_s)[0]:
            return
        for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
            if call not in self._calls:
                continue  # its actor was released because of an earlier event
            actor, assignment = self._calls.pop(call)
            actor.idle_since_s = time.monotonic()
            try:
                reply = ray.get(call)
            except ray.exceptions.ActorUnschedulableError:
                self.release(actor)  # a cluster may be set to refuse what no node offers; ask again
            except ray.exceptions.RayError as error:
                self.release(actor)
                yield _lost(actor, error)
            else:
                yield Answered(actor, assignment, reply) if assignment else Arrived(actor, reply)


def _lost(actor: PoolActor, error: Exception) -> Lost:
    if isinstance(error, ray.exceptions.ActorUnavailableError):
        return Lost(actor, "its process or its node no longer answers", cannot_start=False)
    lines = str(error).strip().splitlines() or [type(error).__name__]
    failed = isinstance(error, ray.exceptions.RayTaskError | ray.exceptions.RuntimeEnvSetupError)
    cannot_start = not actor.info and (failed or getattr(error, "actor_init_failed", False))
    return Lost(actor, lines[-1] if failed or cannot_start else lines[0], cannot_start)


def surely_static() -> bool:
    """Returns whether the cluster is known to have no autoscaler.

    Without one, Ray's monitor reports each node as a type of its own, named after its id.
    """
    types = autoscaler_node_types()
    return bool(types) and types <= {f"node_{node['NodeID']}" for node in ray.nodes()}
