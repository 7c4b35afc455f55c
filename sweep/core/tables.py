"""This module defines the columns of a run folder's tables, and converts to and from them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult, Trial, solution_key, split_key
from sweep.core.workload import Entry

Row = dict[str, Any]  # of any of these tables


def _columns(arrow_type: pa.DataType, names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, arrow_type) for name in names.split()]


TRIALS = pa.schema(
    [
        ("problem_id", pa.string()),
        *_columns(pa.int64(), "m n k batch"),
        *_columns(pa.string(), "device worker provider solution stage status reason"),
        ("time_us", pa.float64()),
        ("samples_us", pa.list_(pa.float64())),
        ("launches_per_sample", pa.int64()),
        ("yardstick_us", pa.float64()),
        ("validated", pa.bool_()),
        ("solution_index", pa.int64()),
        ("reported_at", pa.timestamp("ms", "UTC")),
        *_columns(pa.list_(pa.float64()), "clocks_mhz powers_w"),
        ("workspace_bytes", pa.int64()),
    ]
)

WINNERS = pa.schema(
    [
        ("problem_id", pa.string()),
        *_columns(pa.int64(), "m n k batch"),
        *_columns(pa.string(), "trans_a trans_b"),
        *_columns(pa.int64(), "lda ldb ldc ldd stride_a stride_b stride_c stride_d"),
        *_columns(pa.string(), "a_type b_type c_type d_type compute_type"),
        *_columns(pa.float64(), "alpha beta alpha_imag beta_imag"),
        *_columns(pa.string(), "scale_a scale_b scale_c scale_d"),
        ("alpha_vector", pa.bool_()),
        *_columns(pa.string(), "bias_type activation"),
        *_columns(pa.float64(), "clamp_low clamp_high"),
        ("e_type", pa.string()),
        *_columns(pa.int64(), "lde stride_e"),
        *_columns(pa.string(), "sparse extras"),
        ("calls", pa.int64()),
        *_columns(pa.string(), "device provider solution"),
        ("solution_index", pa.int64()),
        *_columns(pa.float64(), "time_us gflops"),
        *_columns(pa.string(), "default_provider default_solution"),
        ("default_solution_index", pa.int64()),
        *_columns(pa.float64(), "default_time_us speedup speedup_low speedup_high"),
        *_columns(pa.string(), "dense_provider dense_solution"),
        ("dense_solution_index", pa.int64()),
        *_columns(pa.float64(), "dense_time_us speedup_over_dense"),
        *_columns(pa.float64(), "speedup_over_dense_low speedup_over_dense_high"),
        ("validated", pa.bool_()),
        *_columns(pa.int64(), "solutions solutions_tried"),
        ("search", pa.string()),
        ("left_out", pa.bool_()),
        ("reason", pa.string()),
        ("load", pa.string()),
        ("tied_with", pa.list_(pa.string())),
        ("verified", pa.bool_()),
        ("withdrawn", pa.string()),
        *_columns(pa.float64(), "clock_mhz power_w default_clock_mhz default_power_w"),
        ("workspace_bytes", pa.int64()),
        *_columns(pa.string(), "default_failure refusals"),
        *_columns(pa.string(), "op members bias_gradient"),
        *_columns(pa.bool_(), "permuted_scales swizzle_a swizzle_b amax"),
        *_columns(pa.int64(), "experts top_k"),
        ("routing", pa.string()),
    ]
)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Returns the table with empty columns for those that an earlier release did not write."""
    for column in schema:
        if column.name not in table.schema.names:
            table = table.append_column(column, pa.nulls(table.num_rows, column.type))
    return table


def trial_batch(
    problem: Problem, model: str, worker: str, trials: Sequence[Trial]
) -> pa.RecordBatch:
    shared = {name: getattr(problem, name) for name in ("m", "n", "k", "batch")}
    shared |= {"problem_id": problem.id, "device": model, "worker": worker}
    shared["reported_at"] = int(time.time() * 1e3)
    columns: dict[str, Any] = {
        name: pa.repeat(pa.scalar(value, TRIALS.field(name).type), len(trials))
        for name, value in shared.items()
    }
    fields = dict(zip(Trial._fields, zip(*trials, strict=True), strict=True))
    providers, names = zip(*map(split_key, fields.pop("key")), strict=True)
    columns |= {
        "provider": providers,
        "solution": names,
        "time_us": [trial.time_us if trial.samples_us else None for trial in trials],
        "launches_per_sample": fields.pop("launches"),
        "yardstick_us": fields.pop("baseline_us"),
    }
    return pa.RecordBatch.from_pydict(columns | fields, TRIALS)


def read_trials(batch: pa.RecordBatch) -> Iterator[Trial]:
    """Yields the trials without their clocks and power, which only the report reads."""
    names = (
        "provider solution stage status reason samples_us launches_per_sample yardstick_us "
        "validated solution_index"
    )
    columns = [batch[name].to_pylist() for name in names.split()]
    for provider, name, stage, status, reason, samples_us, *rest in zip(*columns, strict=True):
        yield Trial(solution_key(provider, name), stage, status, reason, tuple(samples_us), *rest)


def _name_beside(key: str, provider: str | None) -> str:
    """Returns a solution's name, with its provider only if that differs from the winner's."""
    return key.removeprefix(f"{provider}:")


def winner_row(entry: Entry, model: str, result: ProblemResult) -> Row:
    provider, solution = split_key(result.winner) if result.winner else (None, None)
    default_provider, default = split_key(result.default) if result.default else (None, None)
    dense_provider, dense = split_key(result.dense) if result.dense else (None, None)
    return entry.problem.as_dict() | {
        "problem_id": entry.problem.id,
        "calls": entry.calls,
        "device": model,
        "provider": provider,
        "solution": solution,
        "solution_index": result.winner_index,
        "time_us": result.time_us,
        "gflops": result.time_us and entry.problem.flops / result.time_us / 1e3,
        "default_provider": default_provider,
        "default_solution": default,
        "default_solution_index": result.default_index,
        "default_time_us": result.default_time_us,
        "speedup": result.speedup,
        "speedup_low": result.speedup_low,
        "speedup_high": result.speedup_high,
        "dense_provider": dense_provider,
        "dense_solution": dense,
        "dense_solution_index": result.dense_index,
        "dense_time_us": result.dense_time_us,
        "speedup_over_dense": result.speedup_over_dense,
        "speedup_over_dense_low": result.speedup_over_dense_low,
        "speedup_over_dense_high": result.speedup_over_dense_high,
        "validated": result.validated,
        "solutions": None if result.is_quick else result.solutions,
        "solutions_tried": result.tried,
        "search": result.search if result.tried else None,
        "left_out": result.left_out,
        "reason": result.reason,
        "load": result.load if result.winner else None,
        "tied_with": [_name_beside(key, provider) for key in result.tied_with],
        "verified": result.verified,
        "withdrawn": result.withdrawn and _name_beside(result.withdrawn, provider),
        "clock_mhz": result.clock_mhz,
        "power_w": result.power_w,
        "default_clock_mhz": result.default_clock_mhz,
        "default_power_w": result.default_power_w,
        "workspace_bytes": result.workspace_bytes,
        "default_failure": result.default_failure,
        "refusals": "\n".join(" ".join(each.split()) for each in result.refusals) or None,
    }


def library_rows(entry: Entry, model: str, result: ProblemResult) -> list[Row]:
    """Returns a winner's row for each library: its best solution against its own default."""
    results = [replace(each, search=result.search) for each in result.libraries] or [result]
    rows = [winner_row(entry, model, each) for each in results]
    return [
        row
        for row in rows
        if row["provider"] and row["default_provider"] in (row["provider"], None)
    ]
