import csv
from types import SimpleNamespace

import pyarrow as pa
import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.tables import TRIALS, WINNERS, trial_batch, winner_row
from sweep.core.trials import ProblemResult, Trial
from sweep.core.workload import Entry, Timing
from sweep.exporters.base import ExportOptions
from sweep.exporters.tensile_csv import TensileCsvExport, store_tensile_csv
from sweep.store.files import Files

SMALL = Problem.create(10, 20, 50, batch=3, lda=11, ldb=51, ldc=12, ldd=13)  # 60,000 flops
LARGE = Problem.create(100, 100, 100)
HALF = Problem.create(100, 100, 100, "f16")


def stored(*jobs):
    """Each job is a problem, a device, its result and its trials."""
    winners = [winner_row(Entry(job[0], Timing()), job[1], job[2]) for job in jobs]
    batches = [trial_batch(job[0], job[1], "w", job[3]) for job in jobs if job[3]]
    return SimpleNamespace(
        location="run",
        problems={job[0].id: job[0] for job in jobs},
        winners=pa.Table.from_pylist(winners, WINNERS),
        result_batches=lambda columns: [pa.Table.from_batches(batches, TRIALS).select(columns)],
    )


def write_tensile_csv(run, path):
    return TensileCsvExport().export(run, path, ExportOptions()).lines


def timed(key, time_us):
    return Trial(key, "screen", samples_us=(time_us,))


def won(problem, device, key="p:a"):
    return problem, device, ProblemResult(key, time_us=2.0), [timed(key, 2.0)]


def read(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_rows_and_columns_are_tensiles(tmp_path):
    small = [timed("p:b", 1), timed("p:a", 6), timed("p:b", 3), timed("p:c", 1)]
    run = stored(
        (
            SMALL,
            "gpu",
            ProblemResult("p:b", time_us=2.0),
            [*small, Trial("p:c", "final", "crashed")],
        ),
        (
            LARGE,
            "gpu",
            ProblemResult("p:a", time_us=4.0),
            [timed("p:a", 4), timed("p:d", 1), timed("p:d", 8)],
        ),
        (Problem.create(1, 1, 1), "gpu", ProblemResult(reason="none"), []),
    )
    path = tmp_path / "new/out.csv"
    assert write_tensile_csv(run, path) == [f"{path}: 3 sizes of NN f32 on gpu"]
    assert path.read_text().splitlines() == [
        "GFlops,SizeI,SizeJ,SizeK,SizeL,LDD,LDC,LDA,LDB,WinnerFreq,WinnerGFlops,WinnerTimeUS,"
        "WinnerIdx,WinnerName,TotalFlops,WinnerPower,WinnerTemperature,a,b,c,d",
        "0,10,20,3,50,13,12,11,51,,30,2,1,b,60000,,,10,30,-1,-1",
        "1,100,100,1,100,100,100,100,100,,500,4,0,a,2000000,,,500,-1,-1,250",
        "2,1,1,1,1,1,1,1,1,,-1,-1,-1,,2,,,-1,-1,-1,-1",
    ]


def test_each_kind_of_problem_and_each_device_has_its_own_file(tmp_path):
    run = stored(won(LARGE, "x", "p:one"), won(HALF, "x", "p:two"), won(LARGE, "y", "p:three"))
    lines = write_tensile_csv(run, tmp_path / "out.csv")
    assert [line.removeprefix(f"{tmp_path}/") for line in lines] == [
        "out.csv: 1 size of NN f32 on x",
        "out-2.csv: 1 size of NN f16 on x",
        "out-3.csv: 1 size of NN f32 on y",
    ]
    names = ["out.csv", "out-2.csv", "out-3.csv"]
    assert [read(tmp_path / name)[0][17:] for name in names] == [["one"], ["two"], ["three"]]


def test_names_stay_text_and_stay_apart(tmp_path):
    key = 'p:=SUM(1,"2")'
    trials = [timed(key, 2), timed("p:a", 3), timed("q:a", 4)]
    write_tensile_csv(
        stored((LARGE, "x", ProblemResult(key, time_us=2.0), trials)), tmp_path / "out"
    )
    header, row = read(tmp_path / "out")
    assert header[17:] == ['\'=SUM(1,"2")', "p:a", "q:a"]
    assert row[header.index("WinnerName")] == header[17]


@pytest.mark.parametrize(
    ("wanted", "name"), [(True, "tensile_CSVWinner.csv"), (False, "tensile.csv")]
)
def test_the_run_folders_copy_has_winner_columns_on_request(tmp_path, wanted, name):
    run = stored(won(LARGE, "x"))
    run.files = Files(str(tmp_path))
    store_tensile_csv(run, wanted)
    header, row = read(tmp_path / name)
    assert (("WinnerName" in header), len(row), row[-1]) == (wanted, len(header), "1000")


def test_what_cannot_be_exported_is_refused(tmp_path):
    with pytest.raises(InputError, match="run: has no finished problem"):
        write_tensile_csv(stored(), tmp_path / "out")
    with pytest.raises(InputError, match=r"cannot be written .*choose another -o"):
        write_tensile_csv(stored(won(LARGE, "x")), tmp_path)
