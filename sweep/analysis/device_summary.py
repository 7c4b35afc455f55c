"""This module gathers everything that the HTML report says about one device model."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sweep.analysis.blocks import Blocks
from sweep.analysis.failures import Failures
from sweep.analysis.gain import (
    describe_faulty_default,
    describe_other_providers,
    faulty_defaults,
    has_failed,
    workload_gain,
)
from sweep.analysis.reasons import plain_reason
from sweep.analysis.roofline import find_peaks, find_roof, is_stand_in
from sweep.analysis.spread import Spread
from sweep.analysis.timeline import Timeline
from sweep.core.problem import Problem
from sweep.core.tables import Row
from sweep.store.manifest_types import StoredDevice
from sweep.store.stored import StoredRun

_SHOWN = [
    *("problem_id", "calls", "provider", "solution", "solution_index", "time_us", "gflops"),
    *("default_provider", "default_solution", "default_time_us"),
    *("speedup", "speedup_low", "speedup_high"),
    *("dense_provider", "dense_solution", "dense_time_us", "speedup_over_dense"),
    *("speedup_over_dense_low", "speedup_over_dense_high"),
    *("validated", "solutions", "solutions_tried", "search", "left_out", "reason"),
    *("load", "tied_with", "verified", "withdrawn", "refusals"),
    *("clock_mhz", "power_w", "default_clock_mhz", "default_power_w"),
]
_CAVEATS = {
    "cpu": "These times are the CPU's. They say nothing about any GPU.",
    "replayed": "These times were replayed from a recording. Nothing was run or validated here.",
    "stand-in": "These times come from stand-in libraries. They say nothing about any GPU.",
}


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _weight_us(row: Row) -> float:
    return float(row["calls"] * (row["default_time_us"] or row["time_us"] or 0))


def _with_plain_reason(record: Row) -> Row:
    return record | {"reason": plain_reason(record.get("reason"))}


def _begun_ms(run: StoredRun) -> int:
    try:
        return int(datetime.fromisoformat(run.manifest.get("created_at", "")).timestamp() * 1e3)
    except ValueError:
        return 0


class DeviceSummary:
    """A DeviceSummary holds one device model's winners, gain and statistics of trials."""

    def __init__(
        self, run: StoredRun, name: str, device: StoredDevice, labels: Mapping[str, str]
    ) -> None:
        self.name, self.device, self.peaks = name, device, find_peaks(device)
        runtime = "replayed" if device["runtime"] == "replay" else device["runtime"]
        self.label = "stand-in" if is_stand_in(device) else runtime
        self.caveat = _CAVEATS.get(self.label)
        own = run.winners.filter(pc.equal(run.winners["device"], name))
        self.rows = sorted(own.select(_SHOWN).to_pylist(), key=_weight_us, reverse=True)
        for row in self.rows:
            row["reason"] = plain_reason(row["reason"])
        self.won = [row for row in self.rows if row["solution"]]
        self.failed = sum(map(has_failed, self.rows))
        self.left_out = sum(row["left_out"] for row in self.rows)
        self.unfinished = len(run.entries) - len(self.rows)
        self.withdrawn = sum(bool(row["withdrawn"]) for row in self.rows)
        self.unvalidated = sum(not row["validated"] for row in self.won)
        by_id = {row["problem_id"]: row for row in self.rows}
        libraries = run.libraries.filter(pc.field("device") == name).to_pylist()
        self.gain = workload_gain(run.entries, by_id)
        self.other_providers = describe_other_providers(run.entries, by_id, libraries)
        self.sequences = [
            _with_plain_reason(record) | {"layers": [*map(_with_plain_reason, record["layers"])]}
            for record in run.sequences
            if record["device"] == name
        ]
        failed = (pc.field("device") == name) & pc.field("default_failure").is_valid()
        rows = [row for table in (own, run.libraries) for row in table.filter(failed).to_pylist()]
        self.faulty_defaults = [
            describe_faulty_default(row, labels[row["problem_id"]]) for row in faulty_defaults(rows)
        ]
        self.trials = 0
        self._blocks, self._spread = Blocks(), Spread(self.won)
        self.failures, self._timeline = Failures(), Timeline(_begun_ms(run))
        self._providers = {row["provider"] for row in self.won}

    def add(self, trials: pa.Table) -> None:
        own = pc.equal(trials["device"], self.name)
        if pc.any(own).as_py():
            trials = trials if pc.all(own).as_py() else trials.filter(own)
            self.trials += trials.num_rows
            self._providers.update(pc.unique(trials["provider"]).to_pylist())
            for each in self._spread, self.failures, self._timeline, self._blocks:
                each.add(trials)

    def data(self, problems: Mapping[str, Problem]) -> Row:
        """Returns the data that the page's script draws, apart from the `failures`."""
        spreads = self._spread.by_problem()
        return {
            "name": self.name,
            "providers": sorted(self._providers),
            "won": [
                {name: _short(value) for name, value in row.items() if value is not None}
                | self._roofline(problems[row["problem_id"]])
                | spreads[row["problem_id"]]
                | {"blocks": self._blocks.of(row["problem_id"])}
                for row in self.won
            ],
            "remarks": [
                {"problem_id": row["problem_id"], "reason": row["reason"], "outcome": _outcome(row)}
                for row in self.rows
                if row["reason"] or not row["solution"]
            ],
            "refusals": [
                {"problem_id": row["problem_id"], "reason": plain_reason(refusal)}
                for row in self.rows
                for refusal in (row["refusals"] or "").splitlines()
            ],
            "memory_tb_per_s": self.peaks and self.peaks.memory_tb_per_s,
            "sequences": self.sequences,
            "spans": self._timeline.spans(),
            "workers": [
                {"name": name, **each, "set_aside": plain_reason(each.get("set_aside")) or None}
                for name, each in self.device["workers"].items()
            ],
        }

    def _roofline(self, problem: Problem) -> Row:
        roof = self.peaks and find_roof(problem, self.peaks)
        return {"roof": {k: _short(v) for k, v in roof._asdict().items()}} if roof else {}


def _outcome(row: Row) -> str:
    return "has a winner" if row["solution"] else "left out" if row["left_out"] else "no winner"
