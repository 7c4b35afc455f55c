// This script draws a Plotly chart in the page's theme, and again when the theme or the width changes.
// Text goes through chartText, and never into a template or a category axis.

const SERIES = 6;
const narrowWindow = matchMedia("(max-width: 700px)");
const redrawers = new Map(); // by the chart's id

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const seriesColour = (at) => colour(`series-${at % SERIES}`);
const legendAbove = { showlegend: true, legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", traceorder: "normal" } };

function themedLayout({ xaxis, yaxis, ...layout }) {
  const axis = ({ title, ...rest }) => ({
    gridcolor: colour("line"), zeroline: false, automargin: true, title: { text: title, standoff: 10 }, ...rest,
  });
  return {
    height: 340, margin: { t: 28, r: 16, b: 48, l: 8 }, showlegend: false, hovermode: "closest",
    font: { family: "system-ui, sans-serif", size: 12, color: colour("ink") },
    paper_bgcolor: colour("paper"), plot_bgcolor: colour("paper"),
    modebar: { bgcolor: colour("paper"), color: colour("quiet"), activecolor: colour("accent") },
    // On a phone, a drag must scroll the page.
    dragmode: narrowWindow.matches ? false : "zoom",
    xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout,
  };
}

// `build` returns the traces and the layout. Besides Plotly's keys, a trace may have `describe`,
// which returns the lines of a point's tooltip, and `choose`, which takes a click on a point.
function drawChart(id, build) {
  const chart = byId(id);
  let traces;
  const draw = () => {
    const built = build();
    traces = built.traces;
    chart.hidden = !traces.some((trace) => trace.x.length);
    if (chart.hidden) return;
    Plotly.react(
      chart,
      traces.map(({ describe, choose, ...trace }) => ({ hoverinfo: describe ? "none" : "skip", ...trace })),
      { ...themedLayout(built.layout), uirevision: id }, // which keeps the zoom
      {
        responsive: true, displaylogo: false, showTips: false,
        modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
      },
    );
  };
  hideTooltip();
  Plotly.purge(chart);
  redrawers.set(id, draw);
  draw();
  if (chart.hidden) return;
  chart.on("plotly_hover", ({ points: [point], event }) =>
    showTooltip(chart, traces[point.curveNumber].describe(point.pointNumber), event),
  );
  chart.on("plotly_unhover", hideTooltip);
  chart.on("plotly_click", ({ points: [point] }) => {
    const { choose } = traces[point.curveNumber];
    if (!choose) return;
    hideTooltip();
    choose(point.pointNumber);
  });
}

const namedRows = (names, longest) => ({
  tickvals: names.map((_, at) => at),
  ticktext: names.map((name) => `${chartText(clipped(name, longest))}  `),
  range: [names.length - 0.4, -0.6],
  showgrid: false,
  fixedrange: true,
});

const redrawCharts = () => redrawers.forEach((draw) => draw());
addEventListener("themechange", redrawCharts);
narrowWindow.addEventListener("change", redrawCharts);
