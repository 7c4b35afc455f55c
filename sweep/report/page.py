"""This module assembles report.html from its text, data, scripts and the charting library."""

import base64
import gzip
import json
from importlib import resources
from pathlib import PurePosixPath

from sweep.analysis import spread
from sweep.analysis.device_summary import DeviceSummary
from sweep.core.units import count
from sweep.race.statistics import CONFIDENCE
from sweep.store.stored import StoredRun

_TRIAL_COLUMNS = [
    *("problem_id", "device", "worker", "provider", "solution", "stage", "status", "reason"),
    *("time_us", "yardstick_us", "reported_at", "samples_us", "clocks_mhz", "powers_w"),
]
_SCRIPTS = ("text.js", "tables.js", "charts.js", "page.js")


def _asset(name: str) -> str:
    return resources.files("sweep.report").joinpath("assets", name).read_text("utf-8")


def _duration(time_us: float) -> str:
    unit_us, unit = (1e6, "s") if time_us >= 1e6 else (1e3, "ms") if time_us >= 1e3 else (1, "µs")
    return f"{time_us / unit_us:,.2f} {unit}"


def _packed(data: object) -> str:
    """Returns gzipped JSON in base64, which holds no markup whatever the users' files held."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()


def render_report(run: StoredRun) -> bytes:
    # Every command imports this module, and few of them need these.
    from jinja2 import Environment, StrictUndefined
    from plotly.offline import get_plotlyjs

    manifest = run.manifest
    devices = sorted(manifest.get("devices", {}).items())
    models = [DeviceSummary(run, name, device) for name, device in devices]
    for trials in run.result_batches(_TRIAL_COLUMNS):
        for model in models:
            model.add(trials)
    problems = run.problems
    data = {
        "labels": {id: str(problem) for id, problem in problems.items()},
        "bins": {"lowest_octave": spread.LOWEST_OCTAVE, "per_octave": spread.BINS_PER_OCTAVE},
        "models": [model.data(problems) for model in models],
    }
    # Pages get passed on, so folders and a URI's secrets stay out.
    inputs = [PurePosixPath(each.partition("?")[0]).name for each in manifest.get("inputs", [])]
    title = ", ".join(inputs[:3])
    if len(inputs) > 3:
        title += f" and {len(inputs) - 3} more"
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"counted": count, "duration": _duration}
    page = environment.from_string(_asset("page.html")).render(
        manifest=manifest,
        title=title,
        problems=len(problems),
        models=models,
        confidence=f"{CONFIDENCE:.0%}",
        style=_asset("page.css"),
        data=_packed(data),
        library=get_plotlyjs(),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    return page.encode(errors="backslashreplace")  # a file's name may be any bytes
