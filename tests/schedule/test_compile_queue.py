"""Compiling ahead, with simulated compilers beside the simulated GPUs."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sweep import Solution
from sweep.compiler.cache import Cache
from sweep.compiler.code import CompiledCode, CompileRequest
from sweep.core.kernel_spaces import Recipe
from sweep.core.options import Settings
from sweep.core.problem import Problem
from sweep.messages import Fault
from sweep.providers.kinds import KernelGenerator
from sweep.schedule.compile_queue import CompileQueue
from tests.support.engine import SMALL, workload_of
from tests.support.scripted import rivals_of
from tests.support.simulation import Simulation

COMPILE_S, CORES = 2.0, 4
OTHERS = [Problem.create(m, 4, 4) for m in range(1, 9)]


class Generated(KernelGenerator):
    """Two solutions share each source. Its launches run on the scripted provider's clock."""

    name = "generated"

    def __init__(self, vendor, kernels, joins_unasked):
        super().__init__(vendor.runtime)
        self._vendor, self._kernels, self.joins_unasked = vendor, kernels, joins_unasked
        self.compiled_itself = set()
        vendor.runtime.codes.compilers = SimpleNamespace(
            compile=self._compile_here, find=lambda *_: SimpleNamespace(cache=Cache(None))
        )

    def _compile_here(self, request):
        self.compiled_itself.add(request.variant)
        return CompiledCode(request.variant)

    def solutions(self, problem, workspace_bytes):
        return [Solution(f"MT{n // 2}x1_WGM{n % 2}", handle=n) for n in range(self._kernels)]

    def compile_request(self, problem, solution):
        return CompileRequest("gfx942", "cc", f"{problem.m} {solution.handle // 2}", str)

    def prepare(self, problem, solution):
        def launch(operands):
            self._vendor.clock_us += 900 + 10 * solution.handle

        return launch


class Compiling(Simulation):
    def __init__(self, monkeypatch, problems, kernels, spaces=True, vendors=1, **options):
        workload = workload_of(*problems)
        for problem, entry in workload.entries.items():
            workload.entries[problem] = replace(entry, spaces=(Recipe(),) * spaces)
        self._kernels, self._standby = kernels, options.pop("joins_unasked", True)
        settings = Settings(validate="off", **options.pop("settings", {}))
        script = {"solutions": rivals_of(vendors, 2000) | {"default": 1500}, "computes": False}
        self.compile_queue = CompileQueue()
        super().__init__(
            monkeypatch, workload, settings, compile_queue=self.compile_queue, **script | options
        )
        self.compile_queue.cores, self._busy_cores, self.compiled = CORES, 0, Counter()

    def join(self, name):
        super().join(name)
        worker = self.workers[name]
        worker.generated = Generated(worker.provider, self._kernels, self._standby)
        worker.context.providers.append(worker.generated)

    def compile(self, request):
        return CompiledCode(request.variant, failure="it crashed" * request.variant.endswith(" 0"))

    def assign(self):
        assignments = super().assign()
        while self._busy_cores < CORES and (
            request := self.compile_queue.take(lambda request: True)
        ):
            self._busy_cores += 1
            self.compiled[request.variant] += 1
            self.later(COMPILE_S, lambda request=request: self._finish(request))
        return assignments

    def _finish(self, request):
        self._busy_cores -= 1
        self.compile_queue.settle(request, self.compile(request))

    def tried(self, provider, problem=SMALL):
        return [key for key in self.screened(problem) if key.startswith(provider)]


def test_each_source_is_compiled_once_while_the_gpus_time_the_vendor(monkeypatch):
    settings = {"search": "exhaustive"}
    run = Compiling(monkeypatch, [SMALL], kernels=80, vendors=2000, settings=settings)
    run.run(gpus=3, until=lambda: run.tried("generated"))
    assert len(run.tried("scripted")) > 1000
    run.run()
    assert run.compiled == {f"{SMALL.m} {source}": 1 for source in range(40)}
    assert not any(worker.generated.compiled_itself for worker in run.workers.values())
    assert run.now_s < 1.1 * 40 * COMPILE_S / CORES
    failed = {t.key: t[2:4] for t in run.trials["cpu", SMALL.id] if t.status != "ok"}
    assert failed == {f"generated:MT0x1_WGM{n}": ("compile_failed", "it crashed") for n in (0, 1)}
    result = run.outcomes[SMALL.id]
    assert (result.winner, result.default) == ("generated:MT1x1_WGM0", "scripted:default")
    assert result.tried == result.solutions == 2081


def test_a_replaced_process_is_sent_its_code_again(monkeypatch):
    run = Compiling(monkeypatch, [SMALL], kernels=8)
    run.run(gpus=1, until=lambda: len(run.tried("generated")) == 8)
    worker = run.workers["gpu0"]
    perform = worker.perform

    def dies_once(task, name):
        worker.perform = perform
        worker.context.runtime.codes._codes.clear()
        return Fault("crashed", "killed", from_outside=True)

    worker.perform = dies_once
    assert run.run().outcomes[SMALL.id].winner == "generated:MT1x1_WGM0"
    assert worker.perform is perform and not worker.generated.compiled_itself


def test_sources_that_no_node_compiles_are_left_to_the_workers(monkeypatch):
    run = Compiling(monkeypatch, [SMALL], kernels=8)
    run.compile = lambda request: None
    assert run.run(gpus=1).outcomes[SMALL.id].winner == "generated:MT0x1_WGM0"
    assert len(run.workers["gpu0"].generated.compiled_itself) == 4


@pytest.mark.parametrize("search", ["random", "model"])
def test_a_limited_search_neither_drowns_the_kernels_nor_compiles_the_rest(monkeypatch, search):
    settings = {"search": search, "max_trials": 60}
    run = Compiling(monkeypatch, [SMALL], kernels=300, vendors=6000, settings=settings).run(gpus=1)
    tried = run.tried("generated")
    assert len(run.screened(SMALL)) == 60 and len(tried) >= 15
    assert len(run.compiled) == len({key.partition("_")[0] for key in tried})


@pytest.mark.parametrize("search", [pytest.param("auto", marks=pytest.mark.slow), "random"])
def test_waiting_for_compilers_is_shared_out_of_the_budget(monkeypatch, search):
    settings = {"budget_s": 120, "search": search}
    run = Compiling(monkeypatch, OTHERS, kernels=2000, vendors=3000, settings=settings).run(gpus=1)
    assert 60 < run.now_s < 122
    assert all(len(run.tried("generated", problem)) >= 8 for problem in OTHERS)
    assert all(result.winner for result in run.outcomes.values())
    assert not run.compile_queue.waiting


def test_without_spaces_kernels_step_in_only_where_the_vendor_cannot(monkeypatch):
    problems = [SMALL, OTHERS[6]]
    run = Compiling(monkeypatch, problems, kernels=9000, spaces=False, unsupported_m=7).run(gpus=1)
    assert not run.tried("generated")
    assert (run.outcomes[OTHERS[6].id].search, run.outcomes[OTHERS[6].id].tried) == ("model", 100)
    assert run.notices == [
        f"{OTHERS[6]}: generated kernels step in (scripted: no kernel for this size)"
    ]


def test_named_kernels_always_race_and_their_own_space_is_searched(monkeypatch):
    run = Compiling(monkeypatch, [SMALL], kernels=2000, spaces=False, joins_unasked=False).run(
        gpus=1
    )
    assert run.outcomes[SMALL.id].search == "model"
    assert 90 < len(run.tried("generated")) < 200
