"""From a log to the four deployed files, on the stand-in libraries."""

import os
import shlex

import pytest

from sweep.exporters.check import check_file
from sweep.providers.loading import load_providers
from sweep.readers import read_files
from sweep.store.stored import StoredRun
from tests.export.made_up import VALIDATORS
from tests.standin import default_index, fastest_index, rocm_environment
from tests.standin.child import hip_runtime, on_standin
from tests.support.command import sweep
from tests.support.replayed import sweep_here

OPTIONS = "--transA T -r bf16_r --rotating 1 --workspace 1048576"
LOG = f"""hipblaslt-bench -m 40 -n 24 -k 64 {OPTIONS}
hipblaslt-bench -m 48 -n 32 -k 96 {OPTIONS} --bias_vector
rocblas-bench -f gemm -r s -m 30 -n 12 -k 64 --workspace 1048576 --flush_memory_size 1048576
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("the user's files")
    (folder / "log").write_text(LOG)
    (folder / "like").write_text(VALIDATORS)
    sweep("run", "log", "-o", "out", env=rocm_environment(), cwd=folder)
    return folder


def export(folder, form, path, *options):
    """Returns the variables that a shell would get from the last lines."""
    said = sweep_here("export", folder / "out", "--format", form, "-o", path, *options).stdout
    commands = map(shlex.split, said.rpartition("\n\n")[2].splitlines())
    return dict(assignment.split("=", 1) for _, assignment in commands)


@on_standin()
def test_every_export_checks_clean_and_is_an_input_again(folder):
    for form, sizes in {
        "hipblaslt": {40, 48},
        "rocblas": {30},
        "tunableop": {30, 40, 48},
        "aiter": {40, 48},
    }.items():
        like = ["--like", folder / "like"] * (form == "tunableop")
        export(folder, form, folder / form, *like)
        found = check_file(str(folder / form) + "0" * bool(like))
        assert (found.format, found.faults) == (form, [])
        assert "stale" not in str(found.notes)
        assert {problem.m for problem in read_files([found.file]).entries} == sizes


@on_standin()
def test_hipblaslt_returns_the_winners_under_the_printed_variable(folder):
    library = load_providers(["hipblaslt"], hip_runtime())[0]
    problems = [each for each in StoredRun(str(folder / "out")).problems.values() if each.m != 30]

    def picks():
        return [library.default(problem, 2**20).index for problem in problems]

    assert picks() == [default_index("bf16", "TN")] * 2
    os.environ.update(export(folder, "hipblaslt", folder / "a $name with blanks.txt"))
    for reader in "positional", "header":
        os.environ["STANDIN_OVERRIDE_READER"] = reader
        assert picks() == [fastest_index(p.m, p.n, p.k, "bf16", "TN") for p in problems]
    del os.environ["HIPBLASLT_TUNING_OVERRIDE_FILE"]


@on_standin(revision="newer")
def test_a_newer_library_finds_the_stamp_and_an_index_stale(folder):
    export(folder, "hipblaslt", path := folder / "stale")
    index = fastest_index(40, 24, 64, "bf16", "TN")
    path.write_text(path.read_text().replace(f",{index},", ",99999,"))
    line = next(at for at, text in enumerate(path.read_text().split("\n"), 1) if "99999" in text)
    assert [fault[:2] for fault in check_file(str(path)).faults] == [
        ("stamp", [1]),
        ("stale", [line]),
    ]


def test_min_gain_is_a_share_and_nothing_to_deploy_is_a_status(folder):
    command = "export", folder / "out", "--format", "aiter", "-o", folder / "none", "--min-gain"
    assert "under --min-gain, 90%" in sweep_here(*command, "90%", status=1).stdout
    assert "--min-gain" in sweep_here(*command, "5", status=2).stderr
    assert not (folder / "none").exists()
