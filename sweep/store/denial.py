"""This module takes the solutions that a resume has newly denied out of a folder's results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import read_trials
from sweep.core.trials import Outcome, ProblemResult, SequenceTimes, is_denied, solution_key
from sweep.store.journal import Contents

DENIED = "not tuned again yet, since its winner was denied"


def _denied_keys(contents: Contents, deny: Sequence[str]) -> set[tuple[str, str, str]]:
    """Returns the device model, problem id and key of each denied solution that has a trial."""
    names = ["device", "problem_id", "provider", "solution", "solution_index"]
    found = set()
    for table in contents.tables():
        distinct = table.group_by(names[2:], use_threads=False).aggregate([]).to_pylist()
        for provider, name, index in (row.values() for row in distinct):
            if is_denied(key := solution_key(provider, name), index, deny):
                own = (pc.field("provider") == provider) & (pc.field("solution") == name)
                own &= pc.field("solution_index").isin([index])
                rows = table.filter(own).select(names[:2]).to_pylist()
                found |= {(row["device"], row["problem_id"], key) for row in rows}
    return found


def _without(result: ProblemResult, denied: set[str]) -> ProblemResult:
    chosen = (key for part in result.parts for key in (part.winner, part.dense, *part.finalists))
    if not denied.isdisjoint(chosen):
        return ProblemResult(left_out=True, reason=DENIED)
    return replace(
        result,
        tied_with=tuple(key for key in result.tied_with if key not in denied),
        libraries=tuple(_without(each, denied) for each in result.libraries),
        sibling_trials=tuple(each for each in result.sibling_trials if each.key not in denied),
    )


def outcomes_after_denial(
    contents: Contents, deny: Sequence[str]
) -> Iterator[tuple[str, str, Outcome]]:
    """Yields the outcomes that change, each after its device model and id.

    One whose winner is denied counts as left out, which a resume tunes again.
    """
    denied: dict[tuple[str, str], set[str]] = {}
    for model, id, key in _denied_keys(contents, deny):
        denied.setdefault((model, id), set()).add(key)
    for model, outcomes in contents.timed().items():
        on_model = {key for (device, _), keys in denied.items() if device == model for key in keys}
        for id, outcome in outcomes.items():
            if isinstance(outcome, SequenceTimes):
                if any(layer.tuned_solution in on_model for layer in outcome.layers):
                    yield model, id, SequenceTimes(left_out=True, reason=DENIED)
            elif (changed := _without(outcome, denied.get((model, id), set()))) != outcome:
                yield model, id, changed


def allowed_trials(batch: pa.RecordBatch, deny: Sequence[str]) -> pa.RecordBatch:
    allowed = [not is_denied(each.key, each.solution_index, deny) for each in read_trials(batch)]
    return batch.filter(pa.array(allowed, pa.bool_()))
