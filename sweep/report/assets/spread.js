// This script draws the histogram of one problem's solutions. Its x is log2(time / the winner's time).

const ROUND_STEPS = [1, 2, 5];
const ratioText = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;

// Returns at most about `most` round ratios between two octaves, among them 1.
function roundRatios(lowOctave, highOctave, most) {
  const [low, high] = [2 ** lowOctave, 2 ** highOctave];
  const multiples = (step, from, to) =>
    Array.from({ length: Math.floor(to / step) - Math.ceil(from / step) + 1 }, (_, at) => (Math.ceil(from / step) + at) * step);
  if (high / low > 4) return multiples(Math.ceil((highOctave - lowOctave) / most), lowOctave, highOctave).map((octave) => 2 ** octave);
  const steps = [0.001, 0.01, 0.1, 1].flatMap((unit) => ROUND_STEPS.map((step) => step * unit));
  return multiples(steps.find((step) => (high - low) / step <= most), low, high);
}

// `providers` are all those of the device model, so that each keeps its colour.
function spreadChart(row, providers, onlyProvider) {
  const { first, per_octave: perOctave, counts } = row.spread ?? { counts: {} };
  const edge = (bin) => (first + bin) / perOctave;
  const ratio = (bin) => (perOctave > 32 ? thousandths : hundredths)(2 ** edge(bin));
  const shown = providers.filter((name) => Object.hasOwn(counts, name) && (!onlyProvider || name === onlyProvider));
  const traces = shown.map((name) => {
    const bins = [...counts[name].keys()].filter((bin) => counts[name][bin]);
    return {
      type: "bar", name: chartText(clipped(name, 30)), width: 0.92 / perOctave,
      marker: { color: seriesColour(providers.indexOf(name)), line: { width: 0 } },
      x: bins.map((bin) => edge(bin + 0.5)),
      y: bins.map((bin) => counts[name][bin]),
      describe: (at) => [name, `${counted(counts[name][bins[at]], "solution")}: ${ratio(bins[at])}–${ratio(bins[at] + 1)}×`],
    };
  });
  if (!traces.length) return { traces };

  const marks = [{ x: 0, text: row.speedup === 1 ? "winner: the default" : "winner", dash: "solid" }];
  if (row.speedup > 1) marks.push({ x: Math.log2(row.speedup), text: "default", dash: "dash" });
  const drawn = [...traces.flatMap((trace) => trace.x), ...marks.map((mark) => mark.x)];
  const range = [least(drawn) - 1.5 / perOctave, greatest(drawn) + 1.5 / perOctave];
  const ticks = roundRatios(...range, narrowWindow.matches ? 5 : 10);
  const tallest = sum(traces, (trace) => greatest(trace.y));
  const layout = {
    height: 320, barmode: "stack", margin: { t: 64, r: 16, b: 48, l: 8 }, ...legendAbove,
    xaxis: { title: "Time over the winner's", range, tickvals: ticks.map(Math.log2), ticktext: ticks.map((each) => `${ratioText(each)}×`) },
    yaxis: { title: "Solutions", dtick: tallest < 8 ? 1 : undefined },
    // The winner's line is the taller, so that the two labels never overlap.
    shapes: marks.map(({ x, dash }, at) => ({
      type: "line", x0: x, x1: x, y0: 0, y1: at ? 1.08 : 1.16, yref: "paper", line: { color: colour("ink"), width: 1.5, dash },
    })),
    annotations: marks.map(({ x, text }, at) => ({
      x, text, y: at ? 1 : 1.08, yref: "paper", yanchor: "bottom", showarrow: false, borderpad: 3,
      xanchor: x > range[0] + 0.7 * (range[1] - range[0]) ? "right" : "left",
    })),
  };
  return { traces, layout };
}
