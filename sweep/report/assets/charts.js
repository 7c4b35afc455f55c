// This script draws the charts.
// Text goes through chartText, and never into a hover template or a category axis.

const COLOURS = ["#1f6f8b", "#c98a1b", "#5b8c5a", "#8a6bab", "#7d8793", "#b5651d"];
const [INK, GRID, PALE, ALARM] = ["#1f2933", "#e9ecef", "#8fbccb", "#c0392b"];
const MOST_BARS = 10;

function drawChart(id, traces, { xaxis, yaxis, ...layout }, choose) {
  const chart = byId(id);
  Plotly.purge(chart);
  chart.hidden = !traces.some((trace) => trace.x.length);
  if (chart.hidden) return;
  const axis = ({ title, ...rest }) => ({
    gridcolor: GRID, zeroline: false, automargin: true, title: { text: title, standoff: 10 }, ...rest,
  });
  Plotly.newPlot(
    chart,
    traces.map((trace) => ({ hoverinfo: "text", ...trace })),
    {
      height: 340, margin: { t: 24, r: 16, b: 48, l: 56 }, showlegend: false, hovermode: "closest",
      font: { family: "system-ui, sans-serif", size: 12, color: INK },
      hoverlabel: { bgcolor: "white", align: "left" },
      xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout,
    },
    { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] },
  );
  if (choose) chart.on("plotly_click", ({ points: [point] }) => point.data.meta && choose(point.data.meta[point.pointNumber]));
}

const namedRows = (names) => ({
  tickvals: names.map((_, at) => at),
  ticktext: names.map((name) => `${chartText(clipped(name, 44))}  `),
  range: [names.length - 0.4, -0.6],
  showgrid: false,
});

function drawGains(gainers, choose) {
  const rows = gainers.slice(0, MOST_BARS);
  const savedAt = (row, key) => row.calls * row.default_time_us * (1 - 1 / row[key]);
  const bars = {
    type: "bar", orientation: "h", marker: { color: COLOURS[0] }, meta: rows.map((row) => row.at),
    x: rows.map((row) => row.saved_us),
    y: rows.map((_, at) => at),
    error_x: {
      array: rows.map((row) => savedAt(row, "speedup_high") - row.saved_us),
      arrayminus: rows.map((row) => row.saved_us - savedAt(row, "speedup_low")),
      color: INK, thickness: 1, width: 3,
    },
    hovertext: rows.map((row) => chartText(row.label, withInterval(row, "speedup"), clipped(row.solution, 80))),
  };
  const xaxis = { title: "Time saved over all calls, µs", exponentformat: "none" };
  const layout = { xaxis, yaxis: namedRows(rows.map((row) => row.label)), height: 84 + 24 * rows.length, bargap: 0.3 };
  drawChart("gains-chart", [bars], layout, choose);
}

function drawRoofline(rows, memoryTbPerS, choose) {
  const intensities = rows.map((row) => row.roof.flops_per_byte);
  const ridges = rows.map((row) => row.roof.peak_tflops / memoryTbPerS);
  const left = intensities.concat(ridges).reduce((a, b) => Math.min(a, b), Infinity) / 2;
  const right = intensities.concat(ridges).reduce((a, b) => Math.max(a, b), 0) * 2;
  const traces = [...new Set(rows.map((row) => row.roof.arithmetic))].flatMap((name, at) => {
    const own = rows.filter((row) => row.roof.arithmetic === name);
    const [peak, color] = [own[0].roof.peak_tflops, COLOURS[at % COLOURS.length]];
    const roof = {
      mode: "lines", line: { color, width: 1.5 }, hoverinfo: "skip", name: `${name}: ${whole(peak)} TFLOP/s`,
      x: [left, peak / memoryTbPerS, right],
      y: [left * memoryTbPerS, peak, peak],
    };
    const points = {
      mode: "markers", showlegend: false, meta: own.map((row) => row.at),
      marker: { color, size: rows.length > 300 ? 4 : 9, opacity: 0.7 },
      x: own.map((row) => row.roof.flops_per_byte),
      y: own.map((row) => row.tflops),
      hovertext: own.map((row) => chartText(row.label, `${percent(row.tflops / row.roof.tflops)} of its roofline`)),
    };
    return [roof, points];
  });
  const log = (title) => ({ title, type: "log", dtick: 1, exponentformat: "none" });
  const layout = { xaxis: log("Operations per byte moved"), yaxis: log("TFLOP/s"), height: 400 };
  const legend = { x: 1, y: 0.04, xanchor: "right" };
  drawChart("roofline-chart", traces, { ...layout, showlegend: true, legend }, choose);
}

function drawSpread(row, bins) {
  const edge = (at) => bins.lowest_octave + at / bins.per_octave;
  const last = row.bins.length - 1;
  const [from, to] = [(at) => hundredths(2 ** edge(at)), (at) => hundredths(2 ** edge(at + 1))];
  const range = (at) => (at === 0 ? `under ${to(at)}` : at === last ? `over ${from(at)}` : `${from(at)}–${to(at)}`);
  const bars = {
    type: "bar", marker: { color: PALE }, y: row.bins,
    x: row.bins.map((_, at) => edge(at + 0.5)),
    hovertext: row.bins.map((number, at) => `${counted(number, "solution")}: ${range(at)}×`),
  };
  const marks = [[0, row.speedup === 1 ? "winner: the default" : "winner", COLOURS[0], "right"]];
  if (row.speedup > 1) marks.push([Math.log2(row.speedup), "default", COLOURS[1], "left"]);
  const ticks = [1, 1.5, 2, 3, 4, 8, 16, 32];
  drawChart("spread-chart", [bars], {
    height: 280, bargap: 0.08,
    xaxis: { title: "Time over the winner's", tickvals: ticks.map(Math.log2), ticktext: ticks.map((n) => `${n}×${n === 32 ? "+" : ""}`) },
    yaxis: { title: "Solutions" },
    shapes: marks.map(([x, , color]) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line: { color, width: 2 } })),
    annotations: marks.map(([x, text, color, xanchor]) => ({
      x, text, xanchor, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, font: { color },
    })),
  });
}

function drawTimeline(spans, labels) {
  const workers = [...new Set(spans.map((span) => span.worker))].sort(naturalOrder);
  const rowOf = new Map(workers.map((name, at) => [name, at]));
  const startMs = Math.min(...spans.map((span) => span.first_ms));
  const lengthMs = Math.max(...spans.map((span) => span.last_ms)) - startMs;
  const [unitMs, unit] = lengthMs > 18e6 ? [36e5, "Hours"] : lengthMs > 3e5 ? [6e4, "Minutes"] : [1e3, "Seconds"];
  const describe = (span) => chartText(clipped(span.worker, 80), labels[span.problem_id] ?? "", counted(span.trials, "trial"));
  const bars = {
    type: "bar", orientation: "h", width: 0.6, hovertext: spans.map(describe),
    marker: { color: spans.map((_, at) => (at % 2 ? PALE : COLOURS[0])) },
    base: spans.map((span) => (span.first_ms - startMs) / unitMs),
    x: spans.map((span) => Math.max(span.last_ms - span.first_ms, lengthMs / 1000, 1) / unitMs),
    y: spans.map((span) => rowOf.get(span.worker)),
  };
  const faulty = spans.filter((span) => span.faults);
  const crosses = {
    mode: "markers", marker: { symbol: "x", size: 9, color: ALARM }, hovertext: faulty.map(describe),
    x: faulty.map((span) => (span.last_ms - startMs) / unitMs),
    y: faulty.map((span) => rowOf.get(span.worker)),
  };
  drawChart("timeline-chart", [bars, crosses], {
    height: 110 + rowOf.size * (rowOf.size > 16 ? 14 : 28), barmode: "overlay",
    xaxis: { title: `${unit} since the first report` }, yaxis: namedRows(workers),
  });
}
