"""This module gives the problems of one run labels that tell them apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sweep.core.problem import Problem


def _details(problem: Problem) -> list[str]:
    """Returns what `str` leaves out, where it is not the usual value."""
    usual = Problem.fill(1, 1, 1, problem.a_type)
    words = (
        [f"compute={problem.compute_type}"] if problem.compute_type != usual.compute_type else []
    )
    if problem.alpha != 1:
        words.append(f"alpha={problem.alpha:g}")
    for name in "c_type", "bias_type":
        if getattr(problem, name) not in (None, problem.d_type):
            words.append(f"{name}={getattr(problem, name)}")
    for name in "abcde" if problem.e_type else "abcd":
        layout = problem.layout(name)
        if layout.ld != layout.rows:
            words.append(f"ld{name}={layout.ld}")
        if layout.stride != layout.ld * layout.cols:
            words.append(f"stride_{name}={layout.stride}")
    return words


def labels(problems: Iterable[Problem]) -> dict[str, str]:
    """Returns a distinct label for each problem, by id. Look-alikes get the details that differ."""
    alike: dict[str, dict[str, Problem]] = defaultdict(dict)
    for problem in problems:
        alike[str(problem)][problem.id] = problem
    found = {}
    for short, group in alike.items():
        details = {id: _details(each) if len(group) > 1 else [] for id, each in group.items()}
        shared = set.intersection(*map(set, details.values()))
        for id, words in details.items():
            found[id] = " ".join([short, *(word for word in words if word not in shared)])
    uses = Counter(found.values())  # two alphas may differ beyond the digits shown
    return {id: text if uses[text] == 1 else f"{text} id={id}" for id, text in found.items()}
