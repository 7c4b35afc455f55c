"""What the GPU benchmarks share: a device, and a long re-timing that owes nothing to the race."""

import random
from statistics import mean, median

from sweep.core.options import Settings
from sweep.providers.loading import load_providers
from sweep.runtimes import runtime_class
from sweep.runtimes.base import Burst
from sweep.runtimes.discovery import find_devices
from sweep.worker.context import DeviceContext

_BURST_US, _NEIGHBOURS = 1000, 6


def open_context(provider_names=()):
    name, _ = find_devices("auto")
    if name == "cpu":
        raise SystemExit("this benchmark needs a GPU")
    runtime = runtime_class(name)()
    providers = load_providers(provider_names, runtime)
    builds = ", ".join(f"{each.name} {each.build()}" for each in providers)
    print(f"{runtime.device.model}, {builds}\n", flush=True)
    return DeviceContext(runtime, providers, Settings(providers=tuple(provider_names)))


def replay_graphs_us(runtime, runner, keys, typical_us, rounds):
    """Each solution's time, from graphs of about 1 ms that are replayed in shuffled rounds.

    Clocks swing under the power cap, so each time counts relative to its neighbours in the round.
    """
    launches = min(max(int(_BURST_US / typical_us), 4), 1000)
    runner.load(keys)
    graphs = {
        key: runtime.capture(lambda step=step: [step() for _ in range(launches)])
        for key in keys
        for step in [runner.step(key)]
    }
    rng = random.Random(0)
    order, times_us = [], []
    for _ in range(rounds):
        order += (turns := rng.sample(list(keys), len(keys)))
        times_us += runtime.time_us([Burst(graphs[key].launch, lambda: None) for key in turns])
    for graph in graphs.values():
        graph.destroy()
    relative = {key: [] for key in keys}
    for turn, key in enumerate(order):
        nearby_us = times_us[max(turn - _NEIGHBOURS, 0) : turn + _NEIGHBOURS + 1]
        relative[key].append(times_us[turn] / mean(nearby_us))
    return {key: median(each) * mean(times_us) / launches for key, each in relative.items()}
