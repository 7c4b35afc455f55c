"""This module assembles report.html from its text, data, scripts and the charting library."""

from importlib import resources
from pathlib import PurePosixPath

from sweep.analysis.device_summary import DeviceSummary
from sweep.core.tables import Row
from sweep.core.units import count
from sweep.race.statistics import CONFIDENCE
from sweep.report.page_data import compressed, packed, packed_column
from sweep.report.run_labels import problem_labels
from sweep.store.stored import StoredRun

_TRIAL_COLUMNS = [
    *("problem_id", "device", "worker", "provider", "solution", "stage", "status", "reason"),
    *("time_us", "yardstick_us", "reported_at", "samples_us", "clocks_mhz", "powers_w"),
    "solution_index",
]
# They share one scope. Each comes after those that it uses.
_SCRIPTS = (
    *("text.js", "unpack.js", "view.js", "clipboard.js", "tables.js", "tooltip.js", "charts.js"),
    *("gains.js", "roofline.js", "spread.js", "problem.js", "failure_rows.js", "failures.js"),
    *("timeline.js", "page.js"),
)


def _asset(name: str) -> str:
    return resources.files("sweep.report").joinpath("assets", name).read_text("utf-8")


def _duration(time_us: float) -> str:
    unit_us, unit = (1e6, "s") if time_us >= 1e6 else (1e3, "ms") if time_us >= 1e3 else (1, "µs")
    return f"{time_us / unit_us:,.2f} {unit}"


def _failures(model: DeviceSummary) -> Row:
    return {name: packed_column(column) for name, column in model.failures.columns().items()}


def render_report(run: StoredRun) -> bytes:
    # Every command imports this module, and few of them need these.
    from jinja2 import Environment, StrictUndefined
    from plotly.offline import get_plotlyjs

    manifest = run.manifest
    devices = sorted(manifest.get("devices", {}).items())
    labels = problem_labels(run)
    models = [DeviceSummary(run, name, device, labels) for name, device in devices]
    for trials in run.result_batches(_TRIAL_COLUMNS):
        for model in models:
            model.add(trials)
    problems = run.problems
    data = {
        "labels": labels,
        "models": [model.data(problems) | {"failures": _failures(model)} for model in models],
    }
    # Pages get passed on, so folders and a URI's secrets stay out.
    inputs = [PurePosixPath(each.partition("?")[0]).name for each in manifest.get("inputs", [])]
    title = ", ".join(inputs[:3])
    if len(inputs) > 3:
        title += f" and {len(inputs) - 3} more"
    library = get_plotlyjs()
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"counted": count, "duration": _duration}
    page = environment.from_string(_asset("page.html")).render(
        manifest=manifest,
        title=title,
        problems=len(problems),
        models=models,
        confidence=f"{CONFIDENCE:.0%}",
        style=_asset("page.css"),
        theme=_asset("theme.js"),
        data=packed(data),
        library=compressed(library.encode()),
        library_notice=library.partition("*/")[0].strip("/*\n "),
        script="\n".join(map(_asset, _SCRIPTS)),
    )
    return page.encode(errors="backslashreplace")  # a file's name may be any bytes
