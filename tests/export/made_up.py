"""This module makes up runs with chosen results, which a real sweep cannot produce on demand."""

from types import MappingProxyType

import pyarrow as pa

from sweep.core.problem import Problem
from sweep.core.tables import TRIALS, WINNERS, library_rows, winner_row
from sweep.core.trials import ProblemResult
from sweep.core.workload import Entry, Timing
from sweep.store.stored import StoredRun

MODEL = "AMD Instinct MI300X (gfx942, 304 CUs)"
BUILDS = {"hipblaslt": "100401-standin", "rocblas": "5.2.0.standin"}
VALIDATORS = """Validator,PT_VERSION,2.9.1
Validator,HIP_VERSION,702
Validator,HIPBLASLT_VERSION,100401-standin
Validator,ROCBLAS_VERSION,5.2.0.standin
Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-
"""


def linear(m=4096, n=64, k=1024, dtype="bf16", **fields):
    return Problem.create(m, n, k, dtype, trans_a="T", **fields)


def won(index, speedup=1.25, library="hipblaslt", default_us=100.0, validated=True, need_bytes=0):
    return ProblemResult(
        winner=f"{library}:solution{index}",
        winner_index=index,
        time_us=default_us / speedup,
        default=f"{library}:default",
        default_time_us=default_us,
        speedup=speedup,
        validated=validated,
        workspace_bytes=need_bytes,
    )


def device(runtime="hip", builds=BUILDS):
    workers = {"0": {"versions": {"target": "gfx942:sramecc+:xnack-"}}}
    hardware = {"runtime": runtime, "arch": "gfx942", "compute_units": 304}
    return hardware | {"builds": builds, "workers": workers}


class MadeUpRun(StoredRun):
    """`results` is by problem, with None for an unfinished one. They are all MODEL's."""

    outcomes = MappingProxyType({})

    def __init__(self, results, calls=None, from_rocblas=(), devices=None):
        self.entries = entries = [
            Entry(each, Timing(), (calls or {}).get(each, 1), from_rocblas=each in from_rocblas)
            for each in results
        ]
        self.location = "made-up"
        self.problems = {each.id: each for each in results}
        self.manifest = {"devices": devices or {MODEL: device()}}
        ended = [(each, MODEL, end) for each in entries if (end := results[each.problem])]
        self.winners = pa.Table.from_pylist([winner_row(*each) for each in ended], WINNERS)
        rows = [row for each in ended for row in library_rows(*each)]
        self.libraries = pa.Table.from_pylist(rows, WINNERS)

    def result_batches(self, columns):
        return [TRIALS.empty_table().select(columns)]
