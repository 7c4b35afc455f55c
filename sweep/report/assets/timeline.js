// This script shows what each worker did over time. One bar can be selected, by a click or by keys.

const ZOOM_STEP = 2;

// Returns the bars as one list for each worker, with times in the axis's unit.
function timelineRows(spans) {
  const startMs = least(spans.map((span) => span.first_ms));
  const lengthMs = Math.max(greatest(spans.map((span) => span.last_ms)) - startMs, 1);
  const [unitMs, unit] = lengthMs > 18e6 ? [36e5, "Hours"] : lengthMs > 3e5 ? [6e4, "Minutes"] : [1e3, "Seconds"];
  const workers = [...new Set(spans.map((span) => span.worker))].sort(naturalOrder);
  const rows = workers.map((worker, row) =>
    spans.filter((span) => span.worker === worker).map((span, place) => ({
      ...span, row, place,
      from: (span.first_ms - startMs) / unitMs,
      // The briefest bar still gets a width that can be seen.
      to: (Math.max(span.last_ms, span.first_ms + lengthMs / 400) - startMs) / unitMs,
    })),
  );
  return { rows, workers, unit };
}

function describeBar(bar, labels) {
  const seconds = `${bar.estimated ? "about " : ""}${hundredths((bar.last_ms - bar.first_ms) / 1e3)} s`;
  const faults = bar.faults ? `, of which ${whole(bar.faults)} crashed or timed out` : "";
  return [clipped(bar.worker, 80), labels[bar.problem_id] ?? "", `${counted(bar.trials, "trial")} in ${seconds}${faults}`];
}

const outlineOf = (bar) => (!bar ? [] : [{
  type: "rect", x0: bar.from, x1: bar.to, y0: bar.row - 0.42, y1: bar.row + 0.42, line: { color: colour("ink"), width: 2 },
}]);

function timelineChart({ rows, workers, unit }, labels, selected, select) {
  const bars = rows.flat();
  const faulty = bars.filter((bar) => bar.faults);
  const colours = [seriesColour(0), colour("pale")];
  const answering = (own) => ({ describe: (at) => describeBar(own[at], labels), choose: (at) => select(own[at]) });
  const traces = [
    {
      type: "bar", orientation: "h", width: 0.6, ...answering(bars),
      marker: { color: bars.map((bar) => colours[bar.place % 2]), line: { width: 0 } },
      base: bars.map((bar) => bar.from), x: bars.map((bar) => bar.to - bar.from), y: bars.map((bar) => bar.row),
    },
    {
      mode: "markers", cliponaxis: false, ...answering(faulty),
      marker: { symbol: "x", size: 11, color: colour("alarm"), line: { color: colour("paper"), width: 1 } },
      x: faulty.map((bar) => bar.to), y: faulty.map((bar) => bar.row),
    },
  ];
  const layout = {
    height: 110 + rows.length * (rows.length > 16 ? 16 : 28), barmode: "overlay", shapes: outlineOf(selected),
    xaxis: { title: `${unit} since the work began` },
    yaxis: namedRows(workers, narrowWindow.matches ? 12 : 44),
  };
  return { traces, layout };
}

// Returns the bar that a key moves to, or nothing if the key is not one that moves.
function barAfterKey(key, bar, rows) {
  const own = rows[bar.row];
  const along = (place) => own[Math.min(Math.max(place, 0), own.length - 1)];
  const middle = (bar.from + bar.to) / 2;
  const distance = (other) => Math.max(other.from - middle, middle - other.to, 0);
  const across = (row) => rows[row]?.reduce((a, b) => (distance(b) < distance(a) ? b : a)) ?? bar;
  switch (key) {
    case "ArrowLeft": return along(bar.place - 1);
    case "ArrowRight": return along(bar.place + 1);
    case "Home": return along(0);
    case "End": return along(own.length - 1);
    case "ArrowUp": return across(bar.row - 1);
    case "ArrowDown": return across(bar.row + 1);
  }
}

function showTimeline(model, labels) {
  const [frame, chart] = [byId("timeline"), byId("timeline-chart")];
  const timeline = timelineRows(model.spans);
  const end = greatest(timeline.rows.flat().map((bar) => bar.to));
  const [toSolutions, toFailures] = [byId("timeline-solutions"), byId("timeline-failures")];
  let selected;

  function showAround(bar, width) {
    const from = Math.min(Math.max((bar.from + bar.to - width) / 2, 0), end - width);
    Plotly.relayout(chart, width >= end ? { "xaxis.autorange": true } : { "xaxis.range": [from, from + width] });
  }

  function visibleWidth() {
    const [from, to] = chart.layout.xaxis.range;
    return to - from;
  }

  function select(bar) {
    selected = bar;
    say("timeline-bar", describeBar(bar, labels).join(" · "));
    toSolutions.hidden = !model.wonById.has(bar.problem_id);
    toFailures.hidden = !model.failedTrials.has(bar.problem_id);
    Plotly.relayout(chart, { shapes: outlineOf(bar) });
    const [from, to] = chart.layout.xaxis.range;
    if (bar.to < from || bar.from > to) showAround(bar, visibleWidth());
    frame.focus({ preventScroll: true });
  }

  toSolutions.onclick = () => openProblem(selected.problem_id);
  toFailures.onclick = () => openFailures(selected.problem_id);
  frame.onfocus = () => selected || !frame.matches(":focus-visible") || select(timeline.rows[0][0]);
  frame.onkeydown = (event) => {
    // Alt with an arrow is the browser's Back or Forward.
    if (event.target !== frame || event.altKey || event.ctrlKey || event.metaKey) return;
    const bar = selected ?? timeline.rows[0][0];
    const moved = barAfterKey(event.key, bar, timeline.rows);
    if (moved) select(moved);
    else if (event.key === "+" || event.key === "=") showAround(bar, visibleWidth() / ZOOM_STEP);
    else if (event.key === "-") showAround(bar, visibleWidth() * ZOOM_STEP);
    else if (event.key === "Enter") [toSolutions, toFailures].find((button) => !button.hidden)?.click();
    else return;
    event.preventDefault();
  };
  say("timeline-bar", "");
  toSolutions.hidden = toFailures.hidden = true;
  frame.hidden = !model.spans.length;
  drawChart("timeline-chart", () => timelineChart(timeline, labels, selected, select));
}

function showWorkers({ spans, workers }) {
  const total = (worker, key) => sum(spans, (span) => (span.worker === worker.name ? span[key] : 0));
  const rows = workers.map((each) => ({ ...each, trials: total(each, "trials"), faults: total(each, "faults") }));
  drawTable("workers", rows, [
    textColumn("Worker", "name"),
    textColumn("Bus", (row) => row.bus_id || null),
    numberColumn("Trials", "trials"),
    numberColumn("Crashes and time-outs", "faults"),
    textColumn("Set aside because", "set_aside", "prose"),
  ]);
}
