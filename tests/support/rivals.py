"""This module puts several scripted providers on one device."""

from sweep.providers import kind_of
from sweep.runtimes.cpu import CpuRuntime
from sweep.worker.context import DeviceContext
from tests.support.scripted import Scripted


def clock_us(context):
    return sum(provider.clock_us for provider in context.providers)


def rival_context(settings, build="1", unlucky=None, **times_us):
    """`times_us` is by provider. The first sample of the solution named `unlucky` is tenfold."""
    runtime = CpuRuntime()
    providers = [
        type(name, (Scripted, kind_of(name)), {"name": name, "is_sparse": "sparse" in name})(
            runtime, solutions=own, build=build
        )
        for name, own in times_us.items()
    ]
    context, victims = DeviceContext(runtime, providers, settings), {unlucky}

    def time_us(burst):
        before_us = clock_us(context)
        burst.announce()
        burst.enqueue()
        name = context.watchdog.read().key.partition(":")[2]
        factor = 10 if name in victims else 1
        victims.discard(name)
        return (clock_us(context) - before_us) * factor

    runtime.time_us = lambda bursts: list(map(time_us, bursts))
    return context
