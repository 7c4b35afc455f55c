"""The elastic pool's decisions, in orders of events that a real cluster cannot be made to keep."""

from collections import Counter
from types import SimpleNamespace

import pytest
from sweep.app.actors.actor import WorkerInfo
from sweep.app.actors.pool import GpuNode, Pool, PoolActor

from sweep.app.actors import scaler as scaling
from sweep.app.inputs import load_workload
from sweep.core.errors import SweepError
from sweep.core.options import RunOptions, Settings
from sweep.core.trials import ProblemResult
from sweep.messages import ProblemDecided
from sweep.schedule.device_filter import DeviceFilter
from sweep.schedule.scheduler import Scheduler

MI300X, MI350X, MI355X = (f"AMD-Instinct-{name}-OAM" for name in ("MI300X", "MI350X", "MI355X"))


class PaperPool(Pool):
    def __init__(self):
        super().__init__(None, {})
        self.nodes = {}

    def look_at_cluster(self):
        self.gpu_nodes = {id: n for id, n in self.nodes.items() if id not in self.rejected_nodes}

    def request(self, kind):
        self.actors.append(PoolActor(None, kind, idle_since_s=0))

    def release(self, actor):
        self.actors.remove(actor)


class Sweep:
    """Plays the driver, on a clock of its own."""

    def __init__(self, monkeypatch, problems, cap=None, device_filter=None, static=False):
        self.now_s, self.notices, self.pool = 0, [], PaperPool()
        monkeypatch.setattr(scaling, "time", SimpleNamespace(monotonic=lambda: self.now_s))
        monkeypatch.setattr(scaling, "surely_static", lambda: static)
        sizes = [f"{8 + number}x8x8" for number in range(problems)]
        self.scheduler = Scheduler(load_workload([], RunOptions(sizes=tuple(sizes))), Settings())
        progress = SimpleNamespace(notice=self.notices.append)
        self.scaler = scaling.ElasticScaler(
            self.pool,
            self.scheduler,
            progress,
            device_filter or DeviceFilter(),
            1200,
            cap,
            problems,
            False,
        )

    def step(self, passed_s=10):
        """Returns how many GPUs of each kind are held or asked for."""
        self.now_s += passed_s
        self.scheduler.assign()
        self.awaits_device = self.scaler.review()
        return Counter(actor.kind for actor in self.pool.actors)

    def arrive(self, name, arch, kind, gpus=1):
        self.pool.nodes[name] = GpuNode(kind, gpus)
        actor = next(s for s in self.pool.actors if not s.info and s.kind in (kind, None))
        actor.name, actor.info = name, WorkerInfo(name, name, "0", None)
        if admitted := self.scaler.admit(actor, SimpleNamespace(arch=arch, model=arch)):
            self.scheduler.join(name, arch, name)
        return admitted

    def finish_problem(self, name):
        result = ProblemDecided(ProblemResult(time_us=1.0))
        assert self.scheduler.receive(
            self.scheduler.workers[name].assignment, result
        ).effects.outcome


def test_the_first_arrival_does_not_restart_its_neighbours(monkeypatch):
    sweep = Sweep(monkeypatch, problems=6)
    sweep.step()
    first_requests = list(sweep.pool.actors)
    sweep.arrive("a", "gfx942", MI300X, gpus=4)
    assert sweep.step() == {MI300X: 6}
    assert [actor in sweep.pool.actors for actor in first_requests] == [True] * 4 + [False] * 2


def test_a_late_model_gets_gpus_only_as_the_cap_allows(monkeypatch):
    sweep = Sweep(monkeypatch, problems=2, cap=2)
    assert sweep.step() == {None: 2}
    assert sweep.arrive("a", "gfx942", MI300X)
    assert sweep.arrive("b", "gfx942", MI300X)
    sweep.pool.nodes["c"] = GpuNode(MI355X, 8)
    assert sweep.step() == {MI300X: 2}
    sweep.finish_problem("a")
    assert sweep.step().total() <= 2
    assert sweep.step() == {MI300X: 1, MI355X: 1}
    sweep.finish_problem("b")
    sweep.step()
    assert sweep.step() == {MI355X: 2}
    assert sweep.scaler.waiting_for == f"the cluster to provide 2 more {MI355X} GPUs"


def test_the_cap_holds_when_two_types_of_one_arch_come_together(monkeypatch):
    sweep = Sweep(monkeypatch, problems=4, cap=1, device_filter=DeviceFilter(["gfx950"]))
    assert sweep.step() == {MI350X: 1, MI355X: 1}
    assert sweep.arrive("a", "gfx950", MI350X)
    assert not sweep.arrive("b", "gfx950", MI355X)
    assert sweep.step() == {MI350X: 1}


def test_an_untyped_node_whose_model_is_done_is_not_taken_again(monkeypatch):
    sweep = Sweep(monkeypatch, problems=2)
    sweep.step()
    sweep.arrive("a", "gfx942", None)
    sweep.arrive("b", "gfx950", None)
    for _ in range(2):
        sweep.step()
        sweep.finish_problem("a")
    sweep.step()
    assert sweep.pool.rejected_nodes == {"a"}
    assert [actor.name for actor in sweep.pool.actors] == ["b", ""]


def test_a_model_that_others_keep_busy_is_passed_over_with_a_notice(monkeypatch):
    sweep = Sweep(monkeypatch, problems=1)
    sweep.pool.nodes = {"a": GpuNode(MI300X, 1), "b": GpuNode(MI355X, 1)}
    sweep.step()
    sweep.arrive("a", "gfx942", MI300X)
    sweep.step()
    sweep.finish_problem("a")
    assert sweep.step() == {MI355X: 1}
    sweep.step(30)
    assert sweep.step() == {}
    assert not sweep.awaits_device
    assert sweep.notices == [f"no {MI355X} GPU came free, so there are no winners for it"]


@pytest.mark.parametrize(("static", "nodes"), [(False, {}), (True, {"a": GpuNode(MI300X, 1)})])
def test_a_gpu_that_may_yet_come_is_awaited_for_the_whole_wait(monkeypatch, static, nodes):
    sweep = Sweep(monkeypatch, problems=1, static=static)
    sweep.pool.nodes = nodes
    assert sweep.step(1190).total() == 1
    with pytest.raises(SweepError, match=r"waited 20m.* for the cluster to provide 1 more"):
        sweep.step(20)
