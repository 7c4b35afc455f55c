"""This module collects the blocks that were timed under sustained load."""

from collections import defaultdict
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from sweep.core.tables import Row
from sweep.core.trials import STEADY_STAGE, VERIFY_STEADY_STAGE


class Blocks:
    """Blocks collects each problem's block times, clocks and power, batch by batch."""

    def __init__(self) -> None:
        self._rows: dict[str, list[Row]] = defaultdict(list)  # by problem id

    def add(self, trials: pa.Table) -> None:
        timed = pc.field("stage").isin([STEADY_STAGE, VERIFY_STEADY_STAGE]) & (
            pc.field("status") == "ok"
        )
        for trial in trials.filter(timed).to_pylist():
            readings = trial["samples_us"], trial["clocks_mhz"], trial["powers_w"]
            self._rows[trial["problem_id"]] += [
                {
                    "solution": trial["solution"],
                    "step": "final" if trial["stage"] == STEADY_STAGE else "verification",
                    "round": number,
                    "time_us": round(time_us, 3),
                    "clock_mhz": clock_mhz,
                    "power_w": power_w,
                }
                for number, time_us, clock_mhz, power_w in zip(count(1), *readings, strict=False)
            ]

    def of(self, problem_id: str) -> list[Row]:
        return self._rows.get(problem_id, [])
