"""Other people's deployed files are read as inputs, and their keys written back as they were."""

import csv
from pathlib import Path

import pytest

from sweep.core.workload import Entry, Timing
from sweep.exporters.formats import OVERRIDE_FORMATS, load_file
from sweep.exporters.overrides import Choice, Origin
from sweep.readers import read_files
from tests.support.command import shared


def key_cells(form, text):
    """The text of each entry's key, found without the product's code."""
    rows = [[cell.strip() for cell in row] for row in csv.reader(text.splitlines()) if len(row) > 1]
    if form == "tunableop":
        return {tuple(row[:2]) for row in rows if row[0] != "Validator"}
    if form == "rocblas":  # all but alpha and the index
        return {(*row[:6], *row[7:-1]) for row in rows if row[0] != "transA"}
    if form == "aiter":
        names = "M N K bias dtype outdtype scaleAB bpreshuffle"  # the device is the run's
        entries = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    else:
        names = "transA transB batch_count m n k a_type b_type c_type compute_type"
        entries = [dict(zip(*rows[at : at + 2], strict=True)) for at in range(0, len(rows), 2)]
    return {tuple(entry[name] for name in names.split()) for entry in entries}


@pytest.mark.parametrize(
    "name",
    [
        "aiter_llama70b_bf16_2026-04.csv",
        "aiter_llama70b_bf16_2026-08.csv",
        "hipblaslt_override_gfx950_40col.txt",
        "hipblaslt_override_mi355x_build_a.txt",
        "hipblaslt_override_mi355x_build_b.txt",
        "rocblas_override_mi250.csv",
        "tunableop_gfx942_torch2.4_excerpt.csv",
        "tunableop_mi355x_torch2.14.csv",
    ],
)
def test_keys_are_written_back_unchanged(name):
    path = shared(f"measured/{name}")
    form, loaded, _ = load_file(str(path))
    workload, file_format = read_files([path]), OVERRIDE_FORMATS[form]()
    assert workload.listed == loaded.entries
    origin = Origin("MI355X", "gfx950", 256, {"hipblaslt": "100401-a", "rocblas": "4.0"})
    file_format.prepare(origin, loaded, None)
    # Without their signatures, so that the keys are worked out from the problems.
    entries = [Entry(problem.for_arch("gfx950"), Timing()) for problem in workload.entries]
    library = file_format.libraries[0]
    choices = [
        Choice(each, file_format.key(each.problem), library, "a name", 7, 1.0, 0)
        for each in entries
    ]
    text = next(iter(file_format.render(choices, [], origin, Path("x")).files.values()))
    real, written = key_cells(form, path.read_text()), key_cells(form, text)
    assert real <= written
    # Only rocBLAS gets further rows, for the calls that pass strides of 0.
    assert all(key[10:13] == ("0", "0", "0") for key in written - real)
