"""This module finds the forks that a task may launch, so that their builds can go with it."""

from collections.abc import Iterable, Iterator

from sweep.core.tables import read_trials
from sweep.core.trials import ProblemResult, split_key
from sweep.messages import (
    AdvanceRace,
    CheckSiblings,
    QuickPass,
    Retime,
    RetryFault,
    Task,
    TimeBatch,
    TimeSequence,
)
from sweep.providers import TENSILE


def _of_results(results: Iterable[ProblemResult]) -> Iterator[str | None]:
    for part in (part for result in results for part in result.parts):
        yield from (part.winner, *part.finalists)


def _keys(task: Task) -> Iterable[str | None]:
    match task:
        case TimeBatch():
            return task.batch.keys
        case RetryFault():
            return [task.suspect]
        case AdvanceRace():
            return {t.key for batch in task.history for t in read_trials(batch) if t.status == "ok"}
        case QuickPass():
            return *task.leaders, *(t.key for batch in task.history for t in read_trials(batch))
        case Retime():
            return _of_results([task.result])
        case CheckSiblings():
            return task.keys
        case TimeSequence():
            return _of_results(task.results.values())
    return ()


def forks_in(task: Task) -> list[str]:
    keys = map(split_key, filter(None, _keys(task)))
    return [name for provider, name in keys if provider == TENSILE]
