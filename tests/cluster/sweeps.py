"""What the cluster tests ask for, and what must come of it."""

import json
from pathlib import Path

from tests.standin import fastest_index, solutions
from tests.support.command import rows

SMI = Path(__file__).with_name("smi")
N, K = 16, 64


def arguments(*ms, provider="tests.cluster.gated:Gated"):
    """One problem for each m. A closed gate must not look like a hang."""
    sizes = [word for m in ms for word in ("--size", f"{m}x{N}x{K}")]
    return [*sizes, "--provider", provider, "--launch-timeout", "10m"]


def devices(folder):
    """The manifest's record of each model, by architecture."""
    models = json.loads((folder / "manifest.json").read_text())["devices"]
    return {record["arch"]: record | {"model": model} for model, record in models.items()}


def assert_right_winners(folder, ms, archs):
    names = {each.index: each.name for each in solutions()}
    found = devices(folder)
    assert sorted(found) == archs
    winners = [(row["device"], row["m"], row["solution"]) for row in rows(folder, "winners")]
    assert sorted(winners) == sorted(
        (record["model"], m, names[fastest_index(m, N, K)]) for record in found.values() for m in ms
    )
    assert {row["status"] for row in rows(folder, "results")} == {"ok"}


def buses(record):
    """The physical numbers of a model's GPUs, which the stand-in writes into their PCI ids."""
    return sorted(
        int(each["bus_id"].split(":")[1], 16) - 0xA0 for each in record["workers"].values()
    )
