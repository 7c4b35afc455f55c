"""aiter's 8-bit and 4-bit tables: the rows that are written and kept, and what `check` finds."""

import sys

import pytest

from sweep.core.errors import InputError, SweepError
from sweep.exporters.aiter.layer_rows import layer_rows
from sweep.exporters.aiter.rows import Key
from sweep.exporters.check import check_file
from sweep.exporters.formats import export_run
from sweep.exporters.servers.entries import Tuned
from sweep.exporters.trying import prepare_trying
from sweep.servers.aiter_tables import A8W8, BLOCK_SCALE
from tests.standin.child import on_standin
from tests.support import aiter
from tests.support.engine import sweep_context_into, workload_of

HEADER, ROW = ",".join(BLOCK_SCALE.columns), aiter.SHIPPED_ROW
TYPED = "gfx,cu_num,M,N,K,q_dtype_w,kernelId,splitK,kernelName\ngfx942,304,8,64,128,"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(aiter.install(tmp_path / "site"))
    return tmp_path / "site"


def key(tokens, weights=""):
    return Key("gfx942", 304, tokens, 64, 128, weights)


def row(name):
    return {"kernelName": name, "splitK": "1"}


def decide(table, old, harmless, winners):
    """Rows and problems go by key. `harmless` has the kernels that each problem has checked."""
    tuned = {
        each: Tuned(None, 1, "", "", 1, 1, frozenset(f"{name},splitK=1" for name in names))
        for each, names in harmless.items()
    }
    old, winners = ({each: row(name) for each, name in rows.items()} for rows in (old, winners))
    return layer_rows(table, old, tuned, winners)


@pytest.mark.parametrize(
    ("old", "checked", "written", "copied"),
    [
        ({}, ["fast"], [48], []),
        ({}, [], [], []),
        ({key(64): "old"}, [], [48], [40]),
        ({key(40): "own"}, [], [48], []),
    ],
)
def test_a_row_reaches_no_tuned_count_that_it_does_not_suit(old, checked, written, copied):
    rows = decide(BLOCK_SCALE, old, {key(40): checked, key(48): ["fast"]}, {key(48): "fast"})
    assert [each.tokens for each in rows.winners] == written
    assert rows.left_out == ({} if written else {key(48): key(40)})
    assert rows.copies == {key(n): row("old") | {"M": str(n)} for n in copied}


def test_a8w8s_two_lookups_must_agree():
    # At 40, Python would take splitK from the row at 48, and the compiled lookup would not find it.
    rows = decide(A8W8, {}, {key(40): ["fast"], key(48): ["fast"]}, {key(48): "fast"})
    assert rows.left_out == {key(48): key(40)}


def test_a8w8_has_one_kernel_for_both_types_of_a_shape():
    light, heavy = key(16, "torch.int8"), key(16, "torch.float8_e4m3fnuz")
    checked = {light: ["a"], heavy: ["b"]}
    winners = {light: "a", heavy: "b"}
    assert not decide(A8W8, {}, checked, winners).winners
    assert list(decide(A8W8, {}, checked, winners | {light: "b"}).winners) == [light, heavy]


@on_standin(arch="gfx950")
def test_each_table_goes_to_its_file_and_keeps_its_rows(tmp_path):
    sys.path.insert(0, str(site := aiter.install(tmp_path / "site")))
    problems = aiter.problem_of("a8w8_blockscale"), aiter.problem_of("a4w4_blockscale")
    sweep_context_into(run := str(tmp_path / "run"), aiter.aiter_context(), workload_of(*problems))

    with pytest.raises(InputError, match="a8w8_blockscale, a4w4_blockscale; name a folder"):
        export_run(run, "aiter", tmp_path / "tuned.csv")
    export_run(run, "aiter", tmp_path / "all")
    assert [check_file(str(each)).faults for each in (tmp_path / "all").iterdir()] == [[], []]

    # As a spreadsheet saves it, with a column of the user's, and without gfx.
    own, mine = tmp_path / BLOCK_SCALE.file_name, ROW.replace(",8,", ",9,").removeprefix("gfx942,")
    own.write_text(f"\ufeff{HEADER.removeprefix('gfx,')},who\r\n{mine},me\r\n")
    lines, _ = export_run(run, "aiter", own)
    assert lines[0] == "For the run's a4w4_blockscale too, give -o a folder."
    header, kept, new = own.read_text().splitlines()
    assert (header, kept) == (f"{HEADER},who", f"gfx942,{mine},me")
    assert new.startswith("gfx950,4,5,144,384,")
    export_run(run, "aiter", own)
    assert own.read_text().splitlines() == [header, kept, new]

    own.write_text(damaged := f"{HEADER}\n{ROW}\n{ROW.replace(',8,', ',eight,')}\n")
    with pytest.raises(InputError, match=r"csv:3: its rows cannot be kept \(M is 'eight'"):
        export_run(run, "aiter", own)
    assert own.read_text() == damaged

    aiter.install(site, ("another",))
    with pytest.raises(SweepError, match="export where the run's is installed"):
        export_run(run, "aiter", tmp_path / "later")


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (f"{HEADER.replace('splitK', 'split')}\n{ROW}", "header", "fails without splitK"),
        (f"{HEADER}\n{ROW}\n{ROW.replace('9.5', '9.6')}", "collision", "raises an error"),
        (f"{HEADER}\n{ROW.replace(',ck,', ',asm,')}", "dropped", "use one of ck, cktile"),
        (f"{HEADER}\n{ROW.replace('_two', '_gone')}", "stale", "no such ck kernel for gfx942"),
        (f"{HEADER}\n{ROW}".replace(",", ";"), "separator", "semicolons"),
        (f"{TYPED}torch.float8_e4m3fn,0,0,a8w8_rowwise_one", "dropped", "e4m3fnuz"),
        (f"{TYPED}torch.int8,1,0,a8w8_rowwise_one", "stale", "goes by kernelId"),
    ],
)
def test_check_finds_what_aiter_would_refuse_or_miss(site, tmp_path, text, kind, words):
    (path := tmp_path / "tuned.csv").write_text(text + "\n")
    [fault] = check_file(str(path)).faults
    assert fault.kind == kind and words in fault.message


def test_check_says_what_it_cannot_know_without_aiter(tmp_path):
    (path := tmp_path / "tuned.csv").write_text(f"{HEADER}\n{ROW}\n{ROW}\n")
    checked = check_file(str(path))
    assert not checked.faults and "since aiter is not installed" in checked.notes[0]
    path.write_text("B,M,N,K,kernelId\n")
    with pytest.raises(InputError, match="none of aiter's tables that can be checked"):
        check_file(str(path))


def test_a_log_gives_the_coverage_of_its_own_table(site, tmp_path):
    (path := tmp_path / "tuned.csv").write_text(f"{HEADER}\n{ROW}\n")
    hit = (
        "[aiter] shape is M:7, N:64, K:128, found padded_M: 8, N:64, K:128 is tuned on "
        f"cu_num = 304 in {path} , kernel name is some!\n"
    )
    misses = aiter.miss_line("a8w8_blockscale", 20), aiter.miss_line("a4w4_blockscale", 20)
    (log := tmp_path / "log").write_text("".join([hit, *misses]))
    checked = check_file(str(path), str(log))
    assert not checked.faults and checked.coverage[:3] == (2, 1, 2)
    assert [(each.problem.n, each.from_aiter) for each in checked.coverage.uncovered] == [
        (20, True)
    ]
    log.write_text(misses[0])
    assert [each.kind for each in check_file(str(path), str(log)).faults] == ["unused"]


def test_trying_a_table_compiles_outside_the_installation(tmp_path):
    (path := tmp_path / "tuned.csv").write_text(f"{HEADER}\n{ROW}\n")
    (scratch := tmp_path / "scratch").mkdir()
    assert prepare_trying(path, "aiter", scratch).variables == {
        BLOCK_SCALE.variable: str(scratch / "tuned.csv"),
        "AITER_JIT_DIR": str(scratch / "jit"),
    }
