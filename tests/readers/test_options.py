"""Options that complete or filter the inputs, standard input, and the limits on size."""

import os
import re
import sys
from pathlib import Path
from threading import Thread

import pytest

from sweep.app.inputs import draft_workload
from sweep.app.lifecycle import output_location
from sweep.core.errors import InputError
from sweep.core.options import RunOptions, Settings
from sweep.core.problem import Problem
from sweep.core.workload import Workload
from sweep.readers import read_files
from sweep.readers.defaults import InputDefaults
from sweep.readers.text import source
from sweep.store.manifest import describe_sweep, fingerprint
from tests.support.command import ROOT

ALL_DEFAULTS = {"dtype": "f16", "trans": "TN", "batch": 5}
COMMAND = "hipblaslt-bench -m 1 -n 2 -k 3\n"
MIXED = "M,N,K,dtype,trans\n8,8,8,f16,NN\n8,64,8,bf16,TN\n512,8,8,f8_fnuz,TN\n"
LISTS = "a: &small\n- {M: 16, N: 16, K: 16}\nb: &large\n- {M: 64, N: 64, K: 64}\n"


@pytest.fixture
def only(tmp_path):
    def only(text, *conditions):
        (tmp_path / "in").write_text(text)
        return draft_workload([str(tmp_path / "in")], RunOptions.parse({"only": conditions}))

    return only


@pytest.fixture
def pipe(monkeypatch):
    """Makes standard input a pipe into which a text is written, once or without end."""
    state, writing = os.pipe()

    def write(text, endless):
        try:
            while os.write(writing, text.encode()) and endless:
                pass
        except BrokenPipeError:
            pass
        os.close(writing)

    with os.fdopen(state) as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        yield lambda text, endless=False: Thread(target=write, args=(text, endless)).start()


@pytest.fixture
def small_limits(monkeypatch):
    for name, size_bytes in [("MOST_TEXT", 100), ("_BLOCK", 100), ("MOST_LOG", 10_000)]:
        monkeypatch.setattr(source, f"{name}_BYTES", size_bytes)


@pytest.mark.parametrize("text", ["M,N,K\n1,2,3", "sizes: 1x2x3", "- Exact: [1, 2, 3]"])
def test_options_supply_what_is_left_out(read, text):
    workload = read(text, **ALL_DEFAULTS)
    assert list(workload.entries) == [Problem.create(1, 2, 3, "f16", trans_a="T", batch=5)]
    assert not any("no effect" in line for line in workload.notes.lines())


@pytest.mark.parametrize(
    "text",
    [
        "M,N,K,batch,type,transA,transB\n1,2,3,1,f32,N,false",
        "sizes: 1x2x3x1\ndtype: f32\ntrans: NN",
        "rocblas-bench -f gemm -m 1 -n 2 -k 3 --lda 1 --ldb 3 --ldc 1",
        "GemmTunableOp_float_NN,nn_1_2_3",
    ],
)
def test_options_never_override_and_say_so(read, text):
    workload = read(text, **ALL_DEFAULTS, order="column")
    assert list(workload.entries) == [Problem.create(1, 2, 3)]
    places = [each["place"] for each in workload.notes.as_dicts()]
    assert places[-4:] == ["--dtype", "--trans", "--batch", "--order"]


@pytest.mark.parametrize("text", ["M,N,K,transA\n1,2,3,T\n", "sizes: 1x2x3\n", None])
def test_row_order_is_refused_where_it_cannot_be_obeyed(tmp_path, text):
    (path := tmp_path / "in").write_text(text or "")
    inputs = ([path], []) if text else ([], ["1x2x3"])
    with pytest.raises(InputError, match=r"only for a bare table.*is always column-major"):
        read_files(*inputs, InputDefaults(order="row"))


def test_row_order_names_the_inputs_that_it_does_not_turn(tmp_path):
    (path := tmp_path / "in").write_text("M,N,K\n1,2,3\n")
    workload = read_files([path], ["4x5x6"], InputDefaults(order="row"))
    assert [(each.m, each.n) for each in workload.entries] == [(2, 1), (4, 5)]
    assert workload.notes.lines()[-1].startswith("--size: --order row is only for a bare table")


def test_a_config_takes_the_batch_but_keeps_its_types(tmp_path):
    (tmp_path / "in").write_text("ProblemType: {OperationType: GEMM, DataType: s, Batched: true}")
    workload = read_files([tmp_path / "in"], ["1x2x3"], InputDefaults(dtype="f16", batch=5))
    assert [(each.a_type, each.batch) for each in workload.entries] == [("f32", 5)]
    assert workload.notes.lines()[-1].startswith("--dtype: --dtype has no effect")


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        (["dtype=half"], ["f16"]),
        (["dtype=f8", "dtype=f16"], ["f16", "f8_fnuz"]),
        (["trans=tn", "m=..8"], ["bf16"]),
        (["n=9.."], ["bf16"]),
        (["m=512"], ["f8_fnuz"]),
        (["size=8x64x8"], ["bf16"]),
        (["size=8..64"], ["f16", "bf16"]),
    ],
)
def test_filters_count_what_they_drop(only, conditions, kept):
    workload = only(MIXED, *conditions)
    assert [each.a_type for each in workload.entries] == kept
    assert sum(each["count"] for each in workload.skipped.as_dicts()) == 3 - len(kept)


def test_a_list_is_chosen_by_name(only):
    assert [each.m for each in only(LISTS, "name=l*").entries] == [64]


@pytest.mark.parametrize(
    ("text", "condition", "message"),
    [
        (LISTS, "name=smal", "no list or test is named smal; did you mean small?"),
        (LISTS, "name=x*", "the names are small, large"),
        (MIXED, "name=small", "no input has named lists or tests"),
        (MIXED, "dtype=f64", "dtype=f64 leaves none of the 3 problems"),
        (MIXED, "bf16", "not KEY=VALUE"),
        (MIXED, "type=bf16", "did you mean dtype?"),
        (MIXED, "m=9..8", "out of range"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused(only, text, condition, message):
    with pytest.raises(InputError) as caught:
        only(text, condition)
    assert caught.value.place == "--only"
    assert message in caught.value.message


def test_sequences_spaces_and_gpus_follow_the_filter():
    paths = [str(ROOT / "configs" / f"{name}.yaml") for name in ("sequence", "geko", "tensile")]
    assert len(draft_workload(paths, RunOptions.parse({"only": ["m=1.."]})).sequences) == 1
    workload = draft_workload(paths, RunOptions.parse({"only": ["size=200x96x320"]}))
    assert [each.problems for each in workload.spaces] == [tuple(workload.entries)]
    assert workload.sequences == workload.file_settings.hardware == []
    assert len(workload.skipped.lines()) == 3


def test_the_calling_library_makes_another_sweep(read):
    commands = "rocblas-bench -f gemm", "hipblaslt-bench -r f32_r"
    one, other = (
        describe_sweep([], read(f"{each} -m 128 -n 128 -k 128"), Settings(), "gpu")
        for each in commands
    )
    assert one["problems"].keys() == other["problems"].keys()
    assert fingerprint(one) != fingerprint(other)


def test_standard_input_joins_other_inputs(pipe):
    pipe(COMMAND + "rocblas-bench -f axpy -n 5\n")
    workload = read_files(["-", ROOT / "configs/table.csv"])
    assert (workload.listed, workload.skipped.lines()) == (4, ["<stdin>:2: axpy is not a GEMM"])
    assert re.fullmatch(
        "sweep-runs/stdin-[0-9a-f]{8}",
        output_location("", describe_sweep(["-"], Workload(), Settings(), "cpu"), print),
    )
    with pytest.raises(InputError, match="only once"):
        read_files(["-", "-"])


@pytest.mark.parametrize(
    ("text", "message"), [("y\n", "only a log"), ("\0", "only a log"), (COMMAND, "over the limit")]
)
def test_endless_input_is_refused(pipe, small_limits, text, message):
    pipe(text, endless=True)
    with pytest.raises(InputError, match=message):
        read_files(["-"])


def test_a_huge_file_is_refused_unread(tmp_path):
    path = Path(tmp_path, "in")
    path.touch()
    os.truncate(path, source.MOST_LOG_BYTES + 1)
    with pytest.raises(InputError, match=r"is over the limit of 2\.0 GiB"):
        read_files([path])


def test_a_log_reads_the_same_across_blocks(read, small_limits):
    script = "B=hipblaslt-bench\n" + "$B -m 1 \\\n -n 2 \\\n -k 3\n" * 50 + "$B --help\n"
    workload = read(script)
    assert (workload.listed, workload.skipped.lines()) == (50, ["in:152: it only prints help"])


def test_geko_takes_its_sizes_from_a_profile_log(read):
    workload = read(f"ARCH: gfx942\nSIZE_OPTION: 2\nGEMM_LOG_PATH: {ROOT}/configs/profile.yaml")
    assert [
        (each.calls, each.from_rocblas, len(each.spaces)) for each in workload.entries.values()
    ] == [
        (96, False, 1),
        (48, True, 1),
    ]
