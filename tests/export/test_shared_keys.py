"""Rows for keys that several problems share, from the scheduler through to the exported file.

The judge is the table of what each solution really does, and not what the run found.
"""

import csv
import random
from functools import partial
from itertools import product
from typing import NamedTuple

import pytest

from sweep import Problem, Solution
from sweep.core.options import Settings
from sweep.core.trials import ResumeState
from sweep.core.units import MIB
from sweep.core.workload import Timing, Workload
from sweep.exporters.formats import export_run
from sweep.messages import Ready
from sweep.providers.kinds import OverridableLibrary
from sweep.providers.numpy_blocks import NumpyBlocks
from sweep.runtimes.base import Device
from tests.export.made_up import BUILDS, VALIDATORS
from tests.support.engine import sweep_into, workload_of
from tests.support.replayed import sweep_here
from tests.support.scripted import BEHAVIOURS, Scripted
from tests.support.simulation import Died, Simulation

DEVICE = Device("hip", "Made up", "gfx942", 304, 2**34)
DEFAULT = 1
SIBLINGS = [{}, {"beta": 1}, {"alpha": 2}, {"lda": 32}, {"bias_type": "bf16"}, {"ldc": 16}]


class Truth(NamedTuple):
    time_us: float
    fault: str = ""  # wrong, crashes, or absent from the list
    workspace_bytes: int = 0


class Library(Scripted, OverridableLibrary):
    name = "hipblaslt"

    def __init__(self, runtime, truths, **script):
        super().__init__(runtime, **script)
        runtime.device, self.truths = DEVICE, truths

    def solutions(self, problem, workspace_bytes):
        return [
            Solution(f"s{index}", index, workspace_bytes=truth.workspace_bytes)
            for index, truth in self.truths[problem].items()
            if truth.fault != "absent"
        ]

    def default(self, problem, workspace_bytes):
        return self.solutions(problem, workspace_bytes)[0]

    def prepare(self, problem, solution):
        numpy, truth = NumpyBlocks(self.runtime), self.truths[problem][solution.index]
        gemm = numpy.prepare(problem, numpy.default(problem, 0))

        def launch(operands):
            self.clock_us += truth.time_us
            if truth.fault == "crashes":
                raise Died
            if truth.fault == "wrong":
                return BEHAVIOURS["returns_nan"](gemm, operands)
            return gemm(operands)

        return launch


def linear(n=24, ldc=12, **fields):
    return Problem.create(12, n, 24, "bf16", trans_a="T", ldc=ldc, ldd=ldc, **fields)


@pytest.fixture
def export(tmp_path, monkeypatch):
    """Sweeps, and returns a function that gives a format's lines and its file's text."""

    def sweep(truths, calls=(), **options):
        workload, settings = Workload(), Settings(load="burst", **options)
        for problem in truths:
            timing = Timing(rotating_bytes=0, workspace_bytes=0)
            workload.add(problem, timing, dict(calls).get(problem, 1))
        with monkeypatch.context() as patch:
            run = Simulation(patch, workload, settings, provider=Library, truths=truths)
            for name in "gpu0", "gpu1":
                run.join(name, model=DEVICE.model)
            run.run()
        sweep_into(tmp_path / "run", workload, settings, Ready(DEVICE, BUILDS, {}), run.updates)
        return partial(exported, tmp_path)

    return sweep


def exported(folder, form="hipblaslt"):
    (like := folder / "like").write_text(VALIDATORS)
    options = {"like": str(like)} if form == "tunableop" else {}
    lines, is_written = export_run(str(folder / "run"), form, folder / form, **options)
    text = min(folder.glob(f"{form}*")).read_text() if is_written else ""
    return "\n".join(lines), text


def hipblaslt_row(text, problem):
    found = [cells for cells in csv.reader(text.splitlines()[2::2]) if int(cells[5]) == problem.n]
    assert len(found) < 2, "only one of a key's rows is ever tried"
    return int(found[0][34]) if found else None


def tunableop_row(text, problem):
    op = "GemmAndBiasTunableOp" if problem.bias_type else "GemmTunableOp"
    key = [f"{op}_BFloat16_TN", f"tn_12_{problem.n}_24_ld_{problem.lda}_24_{problem.ldc}"]
    found = [cells[2] for cells in csv.reader(text.splitlines()) if cells[:2] == key]
    return int(found[0].rpartition("_")[2]) if found else None


def aiter_row(text, problem):
    if problem != linear(problem.n, bias_type=problem.bias_type):
        return None  # aiter makes no such call
    rows = {
        int(row["M"]): row
        for row in csv.DictReader(text.splitlines())
        if row["bias"] == str(bool(problem.bias_type))
    }
    row = rows.get(problem.n) or rows.get(32)  # to which it rounds every size here
    return int(row["solidx"]) if row and row["libtype"] == "hipblaslt" else None


READERS = {"hipblaslt": hipblaslt_row, "tunableop": tunableop_row, "aiter": aiter_row}


def random_truths(rng):
    def truth(index):
        faults = ["wrong", "crashes"] + ["absent"] * (index != DEFAULT)
        fault = rng.choice(faults) if rng.random() < 0.2 else ""
        if index == DEFAULT:
            return Truth(100, fault)
        return Truth(rng.uniform(50, 130), fault, rng.choice([0, 0, 0, 100 * MIB]))

    problems = [
        linear(n, **fields) for n in (24, 32) for fields in rng.sample(SIBLINGS, rng.randint(2, 3))
    ]
    return {problem: {index: truth(index) for index in range(1, 7)} for problem in problems}


@pytest.mark.parametrize("seed", range(16))
def test_no_row_is_wrong_for_or_cannot_run_a_problem_that_it_captures(export, seed):
    rng = random.Random(seed)
    truths = random_truths(rng)
    calls = {problem: rng.choice([1, 10, 100]) for problem in truths}
    files = export(truths, calls, validate=rng.choice(["all", "contenders"]))
    served = 0
    for (form, row_of), n in product(READERS.items(), (24, 32)):
        text = files(form)[1]
        rows = {p: index for p in truths if p.n == n and (index := row_of(text, p))}
        for problem, index in rows.items():
            assert not truths[problem][index].fault, (form, problem)
            assert form != "tunableop" or truths[problem][index].workspace_bytes < 76 * MIB
        if not any(truths[problem][DEFAULT].fault for problem in rows):
            saved_us = sum(calls[p] * (100 - truths[p][index].time_us) for p, index in rows.items())
            assert saved_us >= 0, form
        served += len(rows)
    assert served, "a test of no rows shows nothing"


def truths_of(**columns):
    """Each keyword is a sibling, with its solutions from the default on."""
    problems = {"plain": linear(), "added": linear(beta=1), "biased": linear(bias_type="bf16")}
    return {
        problems[name]: {
            index: Truth(*cell) if isinstance(cell, tuple) else Truth(cell)
            for index, cell in enumerate(column, DEFAULT)
        }
        for name, column in columns.items()
    }


@pytest.mark.parametrize(
    ("fault", "words"), [("wrong", "is wrong"), ("absent", "cannot run"), ("crashes", "fails")]
)
def test_the_heaviest_problems_winner_gives_way_where_it_fails_on_a_sibling(export, fault, words):
    truths = truths_of(plain=[100, 50, 80], added=[100, (50, fault), 80])
    said, text = export(truths, {linear(): 100})()
    assert hipblaslt_row(text, linear()) == 3
    assert f"hipBLASLt's 2 {words} for 12x24x24" in said


def test_the_row_is_best_for_the_calls_together_though_it_wins_nowhere(export):
    said, text = export(truths_of(plain=[100, 50, 140, 60], added=[100, 140, 50, 60]))()
    assert hipblaslt_row(text, linear()) == 4
    assert "workload (2 calls) takes 120.00 us instead of 200.00 us: 1.667x" in said


def test_a_light_problems_gain_does_not_cost_a_heavy_one_more(export):
    said, text = export(truths_of(plain=[100, 110], added=[100, 50]), {linear(): 9})()
    assert not text
    assert "no solution is right for all and a gain for their calls together" in said


def test_a_format_whose_key_tells_siblings_apart_gives_each_its_own_winner(export):
    truths = truths_of(plain=[100, 50, 140], biased=[100, 140, 50])
    text = export(truths)("tunableop")[1]
    assert [tunableop_row(text, problem) for problem in truths] == [2, 3]


def test_a_reused_problem_checks_a_new_siblings_winner_only_on_a_resume(monkeypatch):
    truths = truths_of(plain=[100, 50, 80], added=[100, 80, 50])
    plain, added = truths

    def swept(*problems, states=None, reused=None):
        workload, settings = workload_of(*problems), Settings(load="burst")
        run = Simulation(monkeypatch, workload, settings, states, provider=Library, truths=truths)
        run.scheduler.add_finished(DEVICE.model, reused or {})
        run.join("gpu0", model=DEVICE.model)
        return run.run().outcomes

    old = swept(plain)
    new = swept(plain, added, reused=old)
    assert list(new) == [added.id]
    resumed = swept(plain, added, states={DEVICE.model: ResumeState(old | new)})
    assert "hipblaslt:s3" in [trial.key for trial in resumed[plain.id].sibling_trials]


def test_a_faulty_default_is_replaced_even_at_a_siblings_cost(export):
    said, text = export(truths_of(plain=[100, 120], added=[(100, "wrong"), 120]))()
    assert hipblaslt_row(text, linear()) == 2
    assert "replace a faulty default" in said.splitlines()[0]


@pytest.mark.parametrize("fault", ["wrong", "crashes"])
def test_a_default_that_turns_faulty_is_replaced_reported_and_a_regression(export, tmp_path, fault):
    export(truths_of(plain=[100, 120]))
    before = (tmp_path / "run").rename(tmp_path / "before")
    assert hipblaslt_row(export(truths_of(plain=[(100, fault), 100]))()[1], linear()) == 2
    assert "A default is faulty:" in (tmp_path / "run/report.html").read_text()
    said = sweep_here("compare", before, tmp_path / "run", status=1).stdout
    assert "In B, hipblaslt's default" in said and "1 of 1 problem regressed" in said
