"""Inputs of every format, cut off or corrupted at random places. The seeds are fixed."""

import random
from contextlib import suppress

import pytest

from sweep.core.errors import InputError
from sweep.report.plan import plan_as_dict
from tests.export.test_check import AITER, HIPBLASLT, ROCBLAS, TUNABLEOP
from tests.readers.samples import SAMPLES
from tests.support.command import ROOT

TRIALS = 60
INPUTS = {path.name: path.read_text() for path in sorted((ROOT / "configs").glob("*.*"))}
INPUTS |= SAMPLES | {
    "hipblaslt override": HIPBLASLT,
    "rocblas override": ROCBLAS,
    "tunableop results": TUNABLEOP,
    "aiter results": AITER,
    "tensile's sizes": "- Exact: [128, 64, 2, 256]\n- Range: [[16, 16, 48], 0, [1], [320]]\n",
}
JUNK = [*(bytes([each]) for each in b"\0\xff\r\n\t \"'`,;:#$&*-[]{}\\09eE."), b"9" * 5000, b"-1"]


def remarks(workload):
    found = workload.skipped.as_dicts() + workload.notes.as_dicts()
    return {(each["place"], each["reason"]) for each in found}


def corrupted(data, draw):
    for _ in range(draw.randint(1, 3)):
        at, other = draw.randrange(len(data)), draw.randrange(len(data))
        inserted = draw.choice([b"", draw.choice(JUNK), draw.randbytes(4), data[other:][:40]])
        data = data[:at] + inserted + data[at + draw.choice([0, 1, 8]) :]
    return data


@pytest.mark.parametrize("name", INPUTS)
def test_a_cut_never_changes_a_problem_in_silence(read, name):
    text, draw = INPUTS[name], random.Random(name)
    whole = read(text)
    assert whole.entries
    # A cut between two lines leaves a whole file, which nothing can tell from one written so.
    places = [at for at in range(1, len(text)) if text[:at].rpartition("\n")[2].strip()]
    for at in draw.sample(places, min(TRIALS, len(places))):
        with suppress(InputError):
            cut = read(text[:at])
            if not cut.entries.keys() <= whole.entries.keys():
                last_line = f"in:{len(text[:at].splitlines())}"
                assert last_line in {place for place, _ in remarks(cut) - remarks(whole)}, text[:at]


@pytest.mark.parametrize("name", INPUTS)
def test_corruption_gives_a_plan_or_an_error_with_its_place(read, name, monkeypatch):
    monkeypatch.setattr("sweep.report.spaces._MOST_COUNTED", 0)  # counting kernels is slow
    draw = random.Random(name)
    for _ in range(TRIALS):
        data = corrupted(INPUTS[name].encode(), draw)
        try:
            plan = plan_as_dict(read(data), None, {})
        except InputError as error:
            assert error.place.partition(":")[0] == "in", data
        else:
            sizes = [each[key] for each in plan["problems"] for key in ("m", "n", "k", "batch")]
            assert all(size >= 1 for size in sizes), data
