"""What the GPU benchmarks share: a device, and a long re-timing that owes nothing to the race."""

import random
from statistics import median

from sweep.measure.station import Station
from sweep.providers import load_providers
from sweep.runtimes import runtime_class
from sweep.runtimes.base import Burst
from sweep.runtimes.discovery import find_devices
from sweep.settings import Settings

_BURST_US = 3000


def open_station():
    name, _ = find_devices("auto")
    if name == "cpu":
        raise SystemExit("this benchmark needs a GPU")
    runtime = runtime_class(name)()
    providers = load_providers([], runtime)
    builds = ", ".join(f"{each.name} {each.build()}" for each in providers)
    print(f"{runtime.device.model}, {builds}\n", flush=True)
    return Station(runtime, providers, Settings())


def replay_graphs_us(runtime, bench, keys, typical_us, rounds):
    """Each solution's median time, from graphs of about 3 ms replayed in shuffled turns."""
    launches = min(max(int(_BURST_US / typical_us), 4), 1000)
    bench.load(keys)
    graphs = {
        key: runtime.capture(lambda step=step: [step() for _ in range(launches)])
        for key in keys
        for step in [bench.step(key)]
    }
    samples_us, shuffler = {key: [] for key in keys}, random.Random(0)
    for _ in range(rounds):
        order = shuffler.sample(list(keys), len(keys))
        bursts = [Burst(graphs[key].launch, lambda: None) for key in order]
        for key, time_us in zip(order, runtime.time_us(bursts), strict=True):
            samples_us[key].append(time_us / launches)
    for graph in graphs.values():
        graph.destroy()
    return {key: median(samples) for key, samples in samples_us.items()}


def print_table(headers, rows):
    for row in [headers, ["---"] * len(headers), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
