"""From a real library's log to a file that the same library loads. Only the times are made up."""

import json
import shlex

import pytest

from sweep.exporters.formats import OVERRIDE_FORMATS, load_file
from sweep.readers import read_files
from tests.rocm.libraries import (
    WORKSPACE_BYTES,
    application,
    kernel_in,
    launch_of,
    library,
    sweep_with,
)
from tests.support.replayed import sweep_here

LOGGING = {
    "hipblaslt": {"HIPBLASLT_LOG_MASK": 32},
    "rocblas": {"ROCBLAS_LAYER": 2, "TENSILE_DB": "0x40000"},
}
LINEAR = {"m": 96, "n": 24, "k": 64, "dtype": "f16", "trans": "TN"}
COMMON = [
    LINEAR,
    LINEAR | {"beta": 1},
    LINEAR | {"padding": 8},
    {"m": 40, "n": 48, "k": 32, "dtype": "bf16"},
    {"m": 56, "n": 16, "k": 32, "dtype": "f32", "trans": "NT", "batch": 3},
    {"m": 72, "n": 16, "k": 32, "dtype": "f32", "trans": "TN", "beta": 0.5},
]
CALLS = {
    # The first three, and the last, share one key.
    "hipblaslt": [*COMMON, LINEAR | {"bias": True}],
    "rocblas": [*COMMON, {"m": 88, "n": 16, "k": 32, "dtype": "f32", "typed": True}],
}


@pytest.mark.parametrize("name", CALLS)
def test_every_exported_row_takes_effect_and_check_agrees(tmp_path, name):
    calls, log, tuned = CALLS[name], tmp_path / "log", tmp_path / "tuned.txt"
    printed, defaults = application(name, calls, **LOGGING[name])
    log.write_text(printed)
    workload = read_files([str(log)])
    problems = list(workload.entries)
    assert [problem.m for problem in problems] == [call["m"] for call in calls]
    sweep_with(name, workload, tmp_path / "run")
    said = sweep_here("export", tmp_path / "run", "--format", name, "-o", tuned).stdout
    variables = dict([shlex.split(said.splitlines()[-1])[1].split("=", 1)])

    # Without the file, check must see that nothing took effect.
    unused = json.loads(sweep_here("check", tuned, "--log", log, "--json", status=1).stdout)
    assert [fault["kind"] for fault in unused["faults"]] == ["unused"]
    assert unused["coverage"]["calls_covered"] == 0

    other = {"m": 104, "n": 8, "k": 32, "dtype": "f16"}
    printed, kernels = application(name, [*calls, other], **LOGGING[name], **variables)
    provider, items = library(name), load_file(str(tuned))[1].items
    file_format = OVERRIDE_FORMATS[name]()
    for problem, default, kernel in zip(problems, defaults, kernels, strict=False):
        item = next((each for each in items if each.key == file_format.key(problem)), None)
        assert item, said
        offered = provider.solutions(problem, WORKSPACE_BYTES)
        solution = file_format.find_solution(item, offered, provider.build())
        assert kernel == kernel_in(launch_of(provider, problem, solution)) != default, problem

    log.write_text(printed)
    found = json.loads(sweep_here("check", tuned, "--log", log, "--json").stdout)
    assert found["faults"] == []
    assert found["coverage"]["calls_covered"] == len(calls) == found["coverage"]["calls"] - 1
    assert [each["problem"] for each in found["coverage"]["uncovered"]] == ["104x8x32 NN f16"]
