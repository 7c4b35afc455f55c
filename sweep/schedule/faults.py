"""This module decides whether a fault belongs to a solution or to the GPU that it ran on."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.messages import Fault

# Three false alarms in a row set a GPU aside, and every success makes up for some of them.
_SUSPICION_LIMIT, _SUSPICION_DECAY = 2.5, 0.8


@dataclass(eq=False)
class Gpu:
    """A Gpu is one physical device's record of faults. It outlives the workers on that device."""

    name: str
    successes: int = 0
    suspicion: float = 0.0
    just_faulted: bool = False
    set_aside: str = ""  # why it gets no more work, or "" while it does

    def succeed(self) -> None:
        self.successes += 1
        self.suspicion *= _SUSPICION_DECAY
        self.just_faulted = False


class Incident(NamedTuple):
    """An Incident is a fault, the GPU that it happened on, and that GPU's successes until then."""

    fault: Fault
    gpu: Gpu
    successes_before: int


@dataclass
class FaultTracker:
    """A FaultTracker holds one problem's faults until a retry shows what caused each.

    A suspect is the key of the solution that was running, or None for the problem's set-up.
    """

    awaiting_retry: dict[str | None, Incident] = field(default_factory=dict)
    _unrepeated: dict[str | None, list[Incident]] = field(default_factory=dict)

    def may_retry(
        self, suspect: str | None, gpu: Gpu, usable: Collection[Gpu], more_coming: bool
    ) -> bool:
        """Says whether `gpu` may run the retry, which belongs on a second GPU that is sound."""
        others = [each for each in usable if each is not self.awaiting_retry[suspect].gpu]
        if sound := [each for each in others if not each.just_faulted]:
            return gpu in sound
        # A GPU that has yet to get anything right proves little, so wait if another is on its way.
        return gpu in (others or [gpu]) and bool(gpu.successes or not more_coming)

    def record(self, fault: Fault, gpu: Gpu, retried: bool) -> bool:
        """Records a fault, and says whether its suspect is now known to be at fault."""
        # A solution that fails only now and then passes its retries. An earlier fault counts
        # against it once the GPU of that fault has shown that it works.
        earlier = self._unrepeated.get(fault.suspect, [])
        credible = any(each.gpu.successes > each.successes_before for each in earlier)
        if not (retried or (fault.exact and credible)):
            self.awaiting_retry.setdefault(fault.suspect, Incident(fault, gpu, gpu.successes))
            return False
        self.awaiting_retry.pop(fault.suspect, None)
        for each in earlier:
            each.gpu.suspicion = max(each.gpu.suspicion - 1, 0)
        return True

    def clear(self, suspect: str | None, retried_on: Gpu) -> Incident | None:
        """Clears a suspect that passed its retry. Returns the incident if its GPU is to blame."""
        incident = self.awaiting_retry.pop(suspect)
        if not incident.fault.exact:
            return None  # the suspect was a guess among several that were queued
        self._unrepeated.setdefault(suspect, []).append(incident)
        if incident.gpu is retried_on:
            return None
        incident.gpu.suspicion += 1
        if incident.gpu.suspicion >= _SUSPICION_LIMIT:
            reason = incident.fault.reason
            incident.gpu.set_aside = f"it keeps failing where others succeed ({reason})"
        return incident
