"""This module groups failed trials by their cause."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import Row

_MOST_CAUSES, _LONGEST_REASON = 300, 400
_NUMBER = r"\b(0x[0-9a-f]+|\d[\d.,]*(e[-+]?\d+)?)\b"
_CAUSE = ["status", "provider", "cause"]


class Failures:
    """Failures counts failed trials by cause, batch by batch, and keeps an example of each."""

    def __init__(self) -> None:
        self._causes: dict[tuple[str, ...], Row] = {}
        self._problems: dict[tuple[str, ...], set[str]] = defaultdict(set)

    def add(self, trials: pa.Table) -> None:
        if not (failed := trials.filter(pc.not_equal(trials["status"], "ok"))).num_rows:
            return
        # Reasons that differ only in their numbers have one cause.
        causes = pc.replace_substring_regex(failed["reason"], _NUMBER, "#")
        examples = [(name, "first") for name in ("reason", "solution", "problem_id")]
        groups = (
            failed.append_column("cause", causes)
            .group_by(_CAUSE, use_threads=False)
            .aggregate([([], "count_all"), ("problem_id", "distinct"), *examples])
        )
        for group in groups.sort_by([("count_all", "descending")]).to_pylist():
            key, reason = tuple(group[name] for name in _CAUSE), group["reason_first"]
            if key not in self._causes and len(self._causes) >= _MOST_CAUSES:
                key, reason = key[:2], "further reasons, which results.parquet lists"
            first = {name: group[name] for name in ("status", "provider")} | {
                "reason": reason[:_LONGEST_REASON],
                "solution": group["solution_first"],
                "problem_id": group["problem_id_first"],
                "trials": 0,
            }
            self._causes.setdefault(key, first)["trials"] += group["count_all"]
            self._problems[key].update(group["problem_id_distinct"])

    def rows(self) -> list[Row]:
        return [row | {"problems": len(self._problems[key])} for key, row in self._causes.items()]
