"""`sweep plan --json` on other people's files, against counts that were made without it."""

import csv
import json

import pytest
from typer.testing import CliRunner

from sweep.cli import app
from tests.support.command import shared

FOLDERS = """aiter geko hipblaslt_bench hipblaslt_gtest hipblaslt_profile hipsparselt_bench
    hipsparselt_gtest hipsparselt_sizes rocblas_bench rocblas_gtest rocblas_profile tensile
    tensile_sizes tensilelite tunableop""".split()  # noqa: SIM905
COUNTS = ("entries", "distinct_mnkb", "sum_mnkb", "fork_combinations")


def expected():
    lines = shared("corpus/EXPECTED.tsv").read_text().splitlines()
    return {
        row["file"]: [int(row[name]) if row[name] else None for name in COUNTS]
        for row in csv.DictReader(lines, delimiter="\t")
    }


def planned(file):
    arguments = ["plan", str(shared(f"corpus/{file}")), "--json"]
    plan = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    sizes = {(each["m"], each["n"], each["k"], each["batch"]) for each in plan["problems"]}
    volume = sum(m * n * k * batch for m, n, k, batch in sizes)
    return [plan["entries"], len(sizes), volume, plan["fork_combinations"]]


def test_no_folder_is_passed_over():
    assert {file.partition("/")[0] for file in expected()} == set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_plan_agrees_with_every_row(folder, monkeypatch):
    # Counting kernels is slow, and has no part in these figures.
    monkeypatch.setattr("sweep.report.spaces._MOST_COUNTED", 0)
    wanted = {file: row for file, row in expected().items() if file.startswith(f"{folder}/")}
    assert {file: planned(file) for file in wanted} == wanted
