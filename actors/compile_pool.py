"""This module feeds the compile queue to one compile actor on each node that has cores."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray

from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.compiler import usable_cores
from sweep.compiler.totals import CompileTotals
from sweep.core.errors import SweepError
from sweep.messages import Setup
from sweep.schedule.compile_queue import CompileQueue

from .compile_actor import CompileActor

_LOOK_S = 2.0
_IDLE_BEFORE_RELEASE_S = 30.0  # a node that has an actor is never scaled down
_START_LIMIT_S = 120.0
_MOST_LOSSES = 2
_REQUESTS_PER_CORE = 1.25  # a few wait at the node, so that no core waits for the driver
_RemoteCompileActor = ray.remote(CompileActor)


class _ToolchainId(NamedTuple):
    target: str
    compiler: str  # its identity


def _toolchain_id(request: CompileRequest) -> _ToolchainId:
    return _ToolchainId(request.target, request.compiler)


@dataclass(eq=False)
class _Node:
    id: str
    host: str
    cores: int
    actor: Any = None
    losses: int = 0
    used_s: float = 0.0
    # Whether the node can compile with each toolchain. It is None while the node is being asked.
    can: dict[_ToolchainId, bool | None] = field(default_factory=dict)
    calls: dict[Any, list[CompileRequest] | _ToolchainId] = field(default_factory=dict)

    def may_serve(self, toolchain_id: _ToolchainId) -> bool:
        return self.losses < _MOST_LOSSES and self.can.get(toolchain_id) is not False

    def accepts(self, request: CompileRequest) -> bool:
        # A batch that waited here might have gone to a core that is free sooner.
        has_room = len(self.calls) < (1 if request.batch else _REQUESTS_PER_CORE) * self.cores
        return has_room and bool(self.can.get(_toolchain_id(request)))


class CompilePool:
    """A CompilePool starts the compile actors, gives them requests, and releases idle ones.

    They reserve no resource and name their node, so an autoscaler sees no demand in them.
    """

    def __init__(
        self,
        compile_queue: CompileQueue,
        environment: Mapping[str, str],
        notify: Callable[[str], None],
        embedded: bool,  # an embedded Ray knows only of the workers' cores
        setup: Setup,
    ) -> None:
        self._queue, self._environment, self._notify = compile_queue, environment, notify
        self._embedded, self._setup = embedded, setup
        self._nodes: dict[str, _Node] = {}
        self._looked_s = -math.inf
        self._trouble = "no node has CPUs for Ray"  # the latest reason why one cannot compile
        self.totals = CompileTotals()

    @property
    def busy(self) -> bool:
        return any(node.calls for node in self._nodes.values())

    def start_early(self) -> None:
        """Starts the compile actors while the GPUs' workers start, since both take as long."""
        self._look_at_cluster()
        for node in self._nodes.values():
            self._start(node)

    def collect(self) -> None:
        for node in self._nodes.values():
            calls = list(node.calls)
            for call in ray.wait(calls, num_returns=len(calls), timeout=0)[0] if calls else ():
                try:
                    self._take(node, call, ray.get(call))
                except ray.exceptions.RayError as error:
                    self._lose(node, (str(error).strip().splitlines() or [""])[-1])
                    break
            idle_s = time.monotonic() - node.used_s
            if None in node.can.values() and idle_s > _START_LIMIT_S:
                self._lose(node, "it did not start")
            elif node.actor and not node.calls and idle_s > _IDLE_BEFORE_RELEASE_S:
                self._release(node)

    def _take(self, node: _Node, call: Any, reply: Any) -> None:
        asked, node.used_s = node.calls.pop(call), time.monotonic()
        if isinstance(reply, CompiledCode) and isinstance(asked, list):
            self._queue.settle(asked[0], reply)
            self.totals.add(reply)
        elif isinstance(reply, list) and isinstance(asked, list):
            self._queue.settle_batch(asked, reply)
        elif isinstance(asked, list):
            for request in asked:
                self._queue.put_back(request)
            self._object(node, _toolchain_id(asked[0]), reply)
        elif reply:
            self._object(node, asked, reply)
        elif node.can[asked] is None:
            node.can[asked] = True

    def _object(self, node: _Node, toolchain_id: _ToolchainId, why: str) -> None:
        node.can[toolchain_id], self._trouble = False, f"on {node.host}: {why}"
        self._notify(f"{node.host} does not compile kernels for {toolchain_id.target}: {why}")

    def dispatch(self) -> None:
        if toolchain_ids := set(map(_toolchain_id, self._queue.next_requests())):
            self._look_at_cluster()
            for toolchain_id in toolchain_ids:
                self._find_compilers(toolchain_id)
            self._hand_out()
        self.totals.note_activity(self.busy)

    def _find_compilers(self, toolchain_id: _ToolchainId) -> None:
        nodes = [node for node in self._nodes.values() if node.may_serve(toolchain_id)]
        for node in nodes:
            if toolchain_id not in node.can:
                self._start(node)
                node.can[toolchain_id] = None
                node.calls[node.actor.objection.remote(*toolchain_id)] = toolchain_id
        checkout = self._setup.checkout
        if not nodes and checkout and toolchain_id.compiler == checkout.identity:
            raise SweepError(
                "no node can build Tensile's kernels, for which one needs CPUs, the checkout at "
                f"the driver's path, and ROCm's compiler; {self._trouble}"
            )
        if not nodes:
            self._notify(
                f"no node with CPUs for Ray can compile for {toolchain_id.target}, so each GPU's "
                "worker compiles its own kernels, one at a time"
            )
            while request := self._queue.take(lambda each: _toolchain_id(each) == toolchain_id):
                self._queue.settle(request, None)

    def _hand_out(self) -> None:
        able = [node for node in self._nodes.values() if any(node.can.values())]
        self.totals.cores = max(self.totals.cores, sum(node.cores for node in able))
        while able:
            node = min(able, key=lambda node: (len(node.calls) + 1) / node.cores)
            if not (request := self._queue.take(node.accepts)):
                able.remove(node)
            elif request.batch and (checkout := self._setup.checkout):
                batch = self._queue.take_batch(request, checkout.generator.most_forks_per_batch)
                node.calls[node.actor.build.remote(batch)] = batch
            else:
                node.calls[node.actor.compile.remote(request)] = [request]

    def _look_at_cluster(self) -> None:
        if time.monotonic() - self._looked_s < _LOOK_S:
            return
        self._looked_s = time.monotonic()
        alive = {each["NodeID"]: each for each in ray.nodes() if each["Alive"]}
        for id in self._nodes.keys() - alive.keys():
            self._release(self._nodes.pop(id))
        for id in alive.keys() - self._nodes.keys():
            cores = usable_cores() if self._embedded else int(alive[id]["Resources"].get("CPU", 0))
            if cores:
                self._nodes[id] = _Node(id, alive[id]["NodeManagerHostname"], cores)
        self._queue.cores = max(sum(node.cores for node in self._nodes.values()), 1)

    def _start(self, node: _Node) -> None:
        node.used_s = time.monotonic()
        if not node.actor:
            where = {"ray.io/node-id": node.id}
            options = {"num_cpus": 0, "max_concurrency": node.cores, "label_selector": where}
            actor_class = _RemoteCompileActor.options(**options)
            node.actor = actor_class.remote(self._environment, self._setup)

    def _lose(self, node: _Node, cause: str) -> None:
        node.losses += 1
        self._trouble = f"on {node.host}: {cause}"
        self._notify(f"the compilers on {node.host} were lost, and their work is redone: {cause}")
        self._release(node)

    def _release(self, node: _Node) -> None:
        for asked in node.calls.values():
            for request in asked if isinstance(asked, list) else ():
                self._queue.put_back(request)
        if node.actor:
            ray.kill(node.actor)
        node.actor, node.calls = None, {}
        node.can = {toolchain_id: can for toolchain_id, can in node.can.items() if can is False}

    def close(self) -> None:
        self.totals.note_activity(False)
        for node in self._nodes.values():
            self._release(node)
