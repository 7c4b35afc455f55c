"""The summary, labels and help, as a terminal shows them."""

import pytest
import typer

from sweep import Problem
from sweep.cli import app
from sweep.core.labels import labels
from sweep.core.options import Settings
from tests.support.engine import sweep_context_into, workload_of
from tests.support.replayed import recording, replayed, sweep_here
from tests.support.rivals import rival_context

SCALED = Problem.create(4096, 256, 4096, "f8", scale_a="vector", scale_b="vector", bias_type="bf16")
TIMES = {"stock": [2000.0], "Cijk_" + "Ailk_" * 60: [1000.0], "slow": [3000.0]}


@pytest.mark.parametrize(("columns", "lines_each"), [(60, 2), (80, 2), (120, 2), (200, 1)])
def test_a_problem_takes_a_line_or_two_within_columns(
    tmp_path, monkeypatch, capsys, columns, lines_each
):
    monkeypatch.setenv("COLUMNS", str(columns))
    problems = [Problem.create(64, 64, 64), SCALED][: 2 if columns >= 80 else 1]
    replayed(tmp_path, recording(dict.fromkeys(problems, TIMES)))
    lines = capsys.readouterr().out.partition("Loss against")[0].splitlines()
    assert max(map(len, lines)) <= columns
    first = next(at for at, line in enumerate(lines) if line.startswith("64x64x64 NN f32"))
    rows = lines[first : next(at for at, line in enumerate(lines) if line.startswith("Tuned"))]
    assert len(rows) == lines_each * len(problems)
    assert all(str(problem) in "".join(rows) for problem in problems)
    assert all(word in rows[-1] for word in ("2,000.00", "1,000.00", "2.000x"))


def test_problems_of_one_run_never_share_a_label():
    changes = [{}, {"compute_type": "xf32"}, {"lda": 32}, {"alpha": 2}, {"alpha": 2.0000001}]
    problems = [Problem.create(24, 24, 64, ldb=80, **each) for each in changes]
    found = labels([*problems, other := Problem.create(8, 8, 8, alpha=3)])
    assert found.pop(other.id) == "8x8x8 NN f32"
    assert [text.removeprefix("24x24x64 NN f32") for text in found.values()] == [
        *("", " compute=xf32", " lda=32"),
        *(f" alpha=2 id={each.id}" for each in problems[-2:]),
    ]


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_help_shows_no_python(command):
    shown = sweep_here(command, "--help").stdout
    assert "--help" in shown and not any(each in shown for each in ("<bool>", "str>", "str]", "()"))


@pytest.mark.parametrize(("rocblas_us", "notes"), [(25, 1), (90, 0)])
def test_a_gain_that_needs_another_provider_is_told_apart(tmp_path, rocblas_us, notes):
    context = rival_context(Settings(), hipblaslt={"own": 80}, rocblas={"other": rocblas_us})
    sweep_context_into(run := tmp_path / "run", context, workload_of())
    sweep_here("report", run)
    said = " ".join(sweep_here("show", run).stdout.split())
    assert f"us, {100 / min(80, rocblas_us):.3f}x" in said
    note = "in 1 problem. Without a change of provider, the gain is 1.250x (1.250-1.250)"
    assert said.count(note) == (run / "report.html").read_text().count(note) == notes
