"""This module defines a recording, and reads recordings from an earlier run."""

from collections import defaultdict
from dataclasses import dataclass, field

from sweep.core.problem import Problem
from sweep.core.tables import read_trials
from sweep.core.trials import Trial, solution_key
from sweep.runtimes.base import REPLAY_OF
from sweep.store.stored import StoredRun

# From the least careful to the most. A final has no baseline, and adds nothing to a playoff.
_STAGES = ("screen", "fixed", "heat", "semifinal", "playoff")

Cell = list[float] | str  # samples in microseconds, or why the solution failed


@dataclass
class Recording:
    """A Recording holds the recorded times of each problem's solutions on one device model."""

    name: str
    cells: dict[Problem, dict[str, Cell]] = field(default_factory=dict)  # by solution key
    defaults: dict[Problem, str] = field(default_factory=dict)
    calls: dict[Problem, int] = field(default_factory=dict)
    compute_units: int = 0
    notes: list[str] = field(default_factory=list)


def _cell(trials: list[Trial], default_us: float | None) -> Cell | None:
    if failures := [trial for trial in trials if trial.status != "ok"]:
        return f"recorded as {failures[0].status}: {failures[0].reason}"
    if not (timed := [trial for trial in trials if trial.stage in _STAGES]):
        return None
    best = max(timed, key=lambda trial: _STAGES.index(trial.stage))
    # Stages ran at other clocks, and by other methods. The baseline puts them on one scale.
    scale = default_us / best.baseline_us if default_us and best.baseline_us else 1
    return [sample_us * scale for sample_us in best.samples_us]


def read_run(location: str) -> list[Recording]:
    """Returns one recording per device model, of the problems that have a winner."""
    run = StoredRun(location)
    trials: dict[tuple[str, str], dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for batch in run.results.to_batches():
        places = zip(batch["device"].to_pylist(), batch["problem_id"].to_pylist(), strict=True)
        for place, trial in zip(places, read_trials(batch), strict=True):
            trials[place][trial.key].append(trial)
    recordings = {
        model: Recording(REPLAY_OF + model, compute_units=device["compute_units"])
        for model, device in run.manifest["devices"].items()
    }
    for row in filter(lambda row: row["solution"], run.winners.to_pylist()):
        recording, problem = recordings[row["device"]], run.problems[row["problem_id"]]
        recording.calls[problem] = row["calls"]
        recording.cells[problem] = {
            key: cell
            for key, own in trials[row["device"], row["problem_id"]].items()
            if (cell := _cell(own, row["default_time_us"]))
        }
        if row["default_time_us"]:
            key = solution_key(row["default_provider"], row["default_solution"])
            recording.defaults[problem] = key
    return [recording for recording in recordings.values() if recording.cells]
