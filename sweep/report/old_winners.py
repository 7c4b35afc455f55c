"""This module reports what became of the old winners that a run was given as warm starts."""

from collections.abc import Iterator, Mapping

from sweep.core.trials import OldWinners, Outcome, ProblemResult
from sweep.core.units import count
from sweep.core.workload import Workload


def old_winner_notices(
    workload: Workload, outcomes: Mapping[str, Mapping[str, Outcome]]
) -> Iterator[str]:
    """Yields notices for the user. `outcomes` is keyed by device model, then by problem id."""
    ids = [problem.id for problem, entry in workload.entries.items() if entry.warm_starts]
    for model, own in outcomes.items():
        counts = [
            v.old_winners for id in ids if isinstance(v := own.get(id), ProblemResult) and v.tried
        ]
        found, gone, nameless = OldWinners(*map(sum, zip(*counts, strict=True)))
        if found or gone:
            yield f"{model}: {count(found, 'old winner')} found again, {gone:,} gone"
        if nameless:
            yield (
                f"{model}: {count(nameless, 'old winner')} cannot be found in another build, for "
                "want of a name. rocBLAS, the sparse libraries and a hipBLASLt without its C++ "
                "symbols give only numbers, which now mean other solutions"
            )
        if unsought := sum(not any(each) for each in counts):
            yield (
                f"{model}: old winners were not looked for in {count(unsought, 'problem')}, "
                "being of another architecture, or given after the problem had finished"
            )
