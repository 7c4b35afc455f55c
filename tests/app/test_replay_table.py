import gzip

import pytest

from sweep import SweepError
from sweep.app.replay.table import read_table
from sweep.core.problem import Problem

CLEAN = "m,n,k,batch,solution,time_us\n8,4,2,1,MT8x8,1.5\n8,4,2,1,MT4x4,2.5\n16,4,2,3,MT8x8,4\n"
CELLS = {
    Problem.create(8, 4, 2): {"recorded:MT8x8": [1.5], "recorded:MT4x4": [2.5]},
    Problem.create(16, 4, 2, batch=3): {"recorded:MT8x8": [4]},
}


def read(tmp_path, data, name="times.csv"):
    (path := tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_table(str(path))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace("16,", "16.0,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("m,n,k,batch,solution,time_us", '"M","N","K","Batch","Solution","Time us"'),
        "Timings, run 2\n\n" + CLEAN.replace("\n16", "\n,,,,,\n\n16"),
        CLEAN.replace("\n16", "\nm,n,k,batch,solution,time_us\n16"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text).cells == CELLS


def test_a_packed_table(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "times.csv.gz").cells == CELLS


def test_gflops_repeats_and_failures(tmp_path):
    text = "m,n,k,solution,gflops\n10,10,10,a,2\n10,10,10,a,4\n10,10,10,b,-1\n10,10,10,c,NaN\n"
    (cells,) = read(tmp_path, text).cells.values()
    assert cells["recorded:a"] == [1, 0.5]
    assert cells["recorded:b"] == cells["recorded:c"] == "the table has no time for it"


def test_without_a_solution_column_the_other_columns_are_its_parameters(tmp_path):
    recording = read(tmp_path, "block,unroll,ms_0,ms_1\n16,2,0.5,0.25\n")
    assert list(recording.cells.values()) == [{"recorded:block=16,unroll=2": [500, 250]}]
    assert "the columns block, unroll are taken as parameters" in recording.notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace("2.5", "fast"), "times.csv:3: time_us is 'fast', which is not a finite"),
        (CLEAN.replace(",", ";").replace("2.5", "2,5"), ":3: time_us is '2,5', which has a comma"),
        (CLEAN.replace("2.5", "2,5"), "times.csv:3: has 7 cells, and the header 6"),
        (CLEAN.replace("16,", "1e1,"), "times.csv:4: m is '1e1', which is not a whole number"),
        (CLEAN[:-10], "times.csv:4: has 4 cells"),
        (CLEAN.replace("time_us", "seconds"), "has no header with gflops or time_us"),
        (CLEAN.replace(",k,", ",depth,"), "times.csv:1: the header lacks k"),
        (CLEAN.splitlines()[0], "times.csv:1: has no rows below its header"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text; save it as CSV UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, data, message):
    with pytest.raises(SweepError) as raised:
        read(tmp_path, data)
    assert message in str(raised.value)
