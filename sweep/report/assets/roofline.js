// This script shows how far each winner is from the roofline.

function rooflineChart(rows, memoryTbPerS) {
  const intensities = rows.map((row) => row.roof.flops_per_byte);
  const ridges = rows.map((row) => row.roof.peak_tflops / memoryTbPerS);
  const left = least(intensities.concat(ridges)) / 2;
  const right = greatest(intensities.concat(ridges)) * 2;
  const traces = [...new Set(rows.map((row) => row.roof.arithmetic))].flatMap((name, at) => {
    const own = rows.filter((row) => row.roof.arithmetic === name);
    const [peak, color] = [own[0].roof.peak_tflops, seriesColour(at)];
    const roof = {
      mode: "lines", line: { color, width: 1.5 }, name: `${name}: ${whole(peak)} TFLOP/s`,
      x: [left, peak / memoryTbPerS, right],
      y: [left * memoryTbPerS, peak, peak],
    };
    const points = {
      mode: "markers", showlegend: false,
      marker: { color, size: rows.length > 300 ? 4 : 9, opacity: 0.8 },
      x: own.map((row) => row.roof.flops_per_byte),
      y: own.map((row) => row.tflops),
      describe: (point) => [own[point].label, `${percent(own[point].tflops / own[point].roof.tflops)} of its roofline`],
      choose: (point) => openProblem(own[point].problem_id),
    };
    return [roof, points];
  });
  const log = (title) => ({ title, type: "log", dtick: 1, exponentformat: "none" });
  return { traces, layout: { xaxis: log("Operations per byte moved"), yaxis: log("TFLOP/s"), height: 400, ...legendAbove } };
}

function showRoofline(won, memoryTbPerS) {
  byId("roofline-part").hidden = !memoryTbPerS;
  drawChart("roofline-chart", () => rooflineChart(won.filter((row) => row.roof), memoryTbPerS));
  const limit = ({ roof }) => (!roof ? "no published peak" : roof.tflops < roof.peak_tflops ? "memory" : "arithmetic");
  drawTable("roofline", memoryTbPerS ? won : [], [
    problemColumn,
    numberColumn("TFLOP/s", "tflops", hundredths),
    numberColumn("Roofline, TFLOP/s", (row) => row.roof?.tflops, hundredths),
    numberColumn("Reached", (row) => row.roof && row.tflops / row.roof.tflops, percent),
    textColumn("Limited by", limit),
  ]);
}
