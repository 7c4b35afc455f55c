"""Which nodes compile, on a cluster that exists on paper."""

from itertools import count
from types import SimpleNamespace

import pytest
import ray

from sweep.app.actors import compile_actor, compile_pool
from sweep.compiler import store
from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.compiler.toolchains import Toolchain
from sweep.core.errors import SweepError
from sweep.core.options import Settings
from sweep.messages import Setup
from sweep.schedule.compile_queue import CompileQueue

SETUP = Setup("hip", Settings())
REQUESTS = {f"k{n}": CompileRequest("gfx942", "hipRTC new", str(n), str) for n in range(30)}


class PaperCluster:
    """A node is its number of cores and its compiler. Calls end at the next step."""

    def __init__(self, monkeypatch, **nodes):
        self.nodes, self.dead, self.now_s = nodes, set(), 0
        self.requests, self.killed, self.finished, self.notices = [], [], [], []
        self._calls, self._numbers, self._monkeypatch = {}, count(), monkeypatch
        paper_ray = SimpleNamespace(
            nodes=self._nodes,
            wait=lambda calls, **_: (calls, []),
            get=self._get,
            kill=lambda actor: self.killed.append(actor.node),
            exceptions=ray.exceptions,
        )
        monkeypatch.setattr(compile_pool, "ray", paper_ray)
        monkeypatch.setattr(
            compile_pool, "_RemoteCompileActor", SimpleNamespace(options=self._options)
        )
        monkeypatch.setattr(compile_pool, "time", SimpleNamespace(monotonic=lambda: self.now_s))
        self.compile_queue = CompileQueue()
        self.compile_queue.hold("job", REQUESTS, REQUESTS.get)
        self.compilers = compile_pool.CompilePool(
            self.compile_queue, {}, self.notices.append, embedded=False, setup=SETUP
        )

    def _nodes(self):
        return [
            {"NodeID": name, "NodeManagerHostname": name, "Resources": {"CPU": cores}}
            | {"Alive": name not in self.dead}
            for name, (cores, _) in self.nodes.items()
        ]

    def _options(self, **options):
        self.requests.append(options)
        node = options["label_selector"]["ray.io/node-id"]

        def call(*arguments):
            self._calls[number := next(self._numbers)] = node, arguments
            return number

        method = SimpleNamespace(remote=call)
        actor = SimpleNamespace(node=node, objection=method, compile=method)
        return SimpleNamespace(remote=lambda *_: actor)

    def _get(self, call):
        node, arguments = self._calls[call]
        if node in self.dead:
            raise ray.exceptions.RayError("its node died")
        if isinstance(request := arguments[0], CompileRequest):
            self.finished.append((node, request.variant))
            return CompiledCode(request.variant, compile_s=1)

        def find_toolchain(target):
            if not (version := self.nodes[node][1]):
                raise SweepError("there is no compiler")
            return Toolchain("hipRTC", version, target, ())

        self._monkeypatch.setattr(store, "find_toolchain", find_toolchain)
        return compile_actor.CompileActor({}, SETUP).objection(*arguments)

    def step(self, times=1):
        for _ in range(times):
            self.now_s += 1
            self.compilers.collect()
            self.compilers.dispatch()


def test_only_nodes_with_the_gpus_compiler_compile_and_they_reserve_nothing(monkeypatch):
    nodes = {"head": (0, "new"), "bare": (8, None), "old": (8, "old"), "a": (4, "new")}
    cluster = PaperCluster(monkeypatch, **nodes, b=(8, "new"))
    cluster.step(3)
    assert sorted(node for node, _ in cluster.finished) == ["a"] * 5 + ["b"] * 10
    cluster.step()
    assert sorted(cluster.compile_queue.release("job")) == sorted(REQUESTS)
    assert [each["num_cpus"] for each in cluster.requests] == [0] * 4
    assert sorted(cluster.notices) == [
        "bare does not compile kernels for gfx942: there is no compiler",
        "old does not compile kernels for gfx942: it has hipRTC old, and the GPUs have hipRTC new",
    ]
    assert (cluster.compilers.totals.compiled, cluster.compilers.totals.cores) == (30, 12)
    assert not cluster.killed
    cluster.step(31)
    assert sorted(cluster.killed) == ["a", "b", "bare", "old"]


def test_a_lost_nodes_sources_are_built_elsewhere(monkeypatch):
    cluster = PaperCluster(monkeypatch, a=(4, "new"), b=(4, "new"))
    cluster.step(2)
    cluster.dead.add("a")
    cluster.step(10)
    assert sorted(cluster.finished) == sorted(
        ("b", request.variant) for request in REQUESTS.values()
    )


@pytest.mark.parametrize("node", [(0, "new"), (4, "old")])
def test_without_a_node_that_can_the_workers_compile(monkeypatch, node):
    cluster = PaperCluster(monkeypatch, only=node)
    cluster.step(2)
    assert sorted(cluster.compile_queue.release("job")) == sorted(REQUESTS)
    assert not cluster.finished and not cluster.compile_queue.code_for(REQUESTS.values())
    assert "each GPU's worker compiles its own" in cluster.notices[-1]
