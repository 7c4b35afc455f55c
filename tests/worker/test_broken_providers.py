"""A provider that raises or refuses costs the others nothing, and is named."""

import pytest

from sweep import Unsupported
from sweep.core.errors import DeviceError
from sweep.core.options import Settings
from sweep.report.console import make_console
from sweep.report.summary import print_summary
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from tests.support.engine import sweep_context_into, sweep_inline, workload_of
from tests.support.scripted import Scripted


def context_with(method, error, **settings):
    def fail(self, *arguments):
        raise error

    broken = type("Broken", (Scripted,), {"name": "broken", method: fail})(
        runtime := CpuRuntime(), seed=0
    )
    sound = Scripted(runtime, solutions={"best": 50})
    broken.prepare = sound.prepare  # so that they share a clock
    # A default that cannot be launched is a fault, which only a worker process survives.
    providers = [sound, broken] if method == "compile_request" else [broken, sound]
    return DeviceContext(runtime, providers, Settings(**settings))


@pytest.mark.parametrize("budget_s", [None, 60])
@pytest.mark.parametrize("method", ["solutions", "default", "release", "compile_request"])
@pytest.mark.parametrize("error", [RuntimeError("no list"), DeviceError("no list")], ids=repr)
def test_the_other_provider_wins(method, error, budget_s):
    swept = sweep_inline(context_with(method, error, budget_s=budget_s))
    assert swept.result.winner == "scripted:best"
    said = [*swept.notices, *(f"{each.key} {each.reason}" for each in swept.trials)]
    assert any(line.startswith("broken") and "no list" in line for line in said)


@pytest.mark.parametrize("error", [Unsupported("no list"), RuntimeError("no list")], ids=repr)
def test_the_summary_and_the_winners_name_a_provider_that_offered_nothing(tmp_path, error, capsys):
    run = sweep_context_into(tmp_path, context_with("solutions", error), workload_of())
    (refusal,) = run.winners["refusals"].to_pylist()
    assert refusal.startswith("broken: ") and "no list" in refusal
    print_summary(make_console(), workload_of(), run)
    assert f"broken offered nothing for 1 problem: {refusal[8:]}" in capsys.readouterr().out


def test_a_device_that_has_failed_is_not_blamed_on_the_provider():
    context = context_with("solutions", RuntimeError("no list"))
    context.providers[1]._poisoned = True
    with pytest.raises(DeviceError, match="illegal memory access"):
        sweep_inline(context)
