// This script shows the gains: of sequences, of each problem, under load, and of sparse over dense.

const MOST_BARS = 10;

function showSequences(sequences) {
  byId("sequences-part").hidden = !sequences.length;
  const timed = [
    timeColumn("As filed", "time_us"),
    timeColumn("Tuned", "tuned_time_us"),
    numberColumn("Gain", (row) => (row.time_us && row.tuned_time_us ? row.time_us / row.tuned_time_us : null), times),
    textColumn("Note", (row) => row.reason || (row.method ? `timed by ${row.method}` : ""), "prose"),
  ];
  const layers = sequences.flatMap(({ name, layers }) => layers.map((layer) => ({ ...layer, sequence: name })));
  drawTable("passes", sequences, [textColumn("Sequence", "name"), ...timed]);
  drawTable("layers", layers, [textColumn("Sequence", "sequence"), textColumn("Layer", "name"), ...timed]);
}

function gainsChart(rows) {
  const savedAt = (row, key) => row.calls * row.default_time_us * (1 - 1 / row[key]);
  const bars = {
    type: "bar", orientation: "h", marker: { color: seriesColour(0) },
    x: rows.map((row) => row.saved_us),
    y: rows.map((_, at) => at),
    error_x: {
      array: rows.map((row) => savedAt(row, "speedup_high") - row.saved_us),
      arrayminus: rows.map((row) => row.saved_us - savedAt(row, "speedup_low")),
      color: colour("ink"), thickness: 1, width: 3,
    },
    describe: (at) => [rows[at].label, withInterval(rows[at], "speedup"), clipped(rows[at].solution, 120)],
    choose: (at) => openProblem(rows[at].problem_id),
  };
  const xaxis = { title: "Time saved over all calls, µs", exponentformat: "none", tickangle: 0 };
  const yaxis = namedRows(rows.map((row) => row.label), 44);
  if (!narrowWindow.matches) return { traces: [bars], layout: { xaxis, yaxis, height: 88 + 24 * rows.length, bargap: 0.3 } };
  // Labels beside the bars would leave the bars no room, so they go above.
  const annotations = rows.map((row, at) => ({
    text: chartText(clipped(row.label, 42)), showarrow: false, borderpad: 0,
    x: 0, xref: "paper", xanchor: "left", y: at - 0.2, yanchor: "bottom",
  }));
  const unlabelled = { ...yaxis, showticklabels: false, range: [rows.length - 0.6, -0.8] };
  const layout = { xaxis: { ...xaxis, nticks: 4 }, yaxis: unlabelled, annotations, height: 88 + 38 * rows.length, bargap: 0.64 };
  return { traces: [bars], layout };
}

function describeGains(won, gainers, provider) {
  if (!won.length) return `No winner is from ${provider}.`;
  const savedUs = sum(gainers, (row) => row.saved_us);
  let [leaders, leadersUs] = [0, 0];
  while (leadersUs < 0.8 * savedUs) leadersUs += gainers[leaders++].saved_us;
  const own = provider ? `${provider} won ${counted(won.length, "problem")}. ` : "";
  const summary = leaders
    ? `${percent(leadersUs / savedUs)} of the time ${provider ? "it " : ""}saved comes from ${counted(leaders, "problem")}.`
    : "No winner is known to beat a default.";
  return `${own}${summary} Click a problem to see its solutions, or a column's heading to sort.`;
}

// `won` holds the winners of `provider`, or all if that is empty. `savedUs` is what all of them save.
function showGains(won, provider, savedUs) {
  const rows = [...won].sort((a, b) => b.saved_us - a.saved_us);
  const gainers = rows.filter((row) => row.saved_us > 0);
  say("gains-summary", describeGains(won, gainers, provider));
  drawChart("gains-chart", () => gainsChart(gainers.slice(0, MOST_BARS)));
  drawTable("gains", rows, [
    problemColumn,
    numberColumn("Calls", "calls"),
    timeColumn("Default", "default_time_us"),
    timeColumn("Best", "time_us"),
    numberColumn("Gain (interval)", "speedup", (gain, row) => (gain === 1 ? "default stays" : withInterval(row, "speedup"))),
    numberColumn("Of the saving", (row) => (row.saved_us > 0 ? row.saved_us / savedUs : null), percent),
    textColumn("Load", "load"),
    numberColumn("Ties", (row) => row.tied_with?.length || null),
    textColumn("Provider", "provider"),
    { ...nameColumn("Winner", (row) => `${row.solution_index ?? ""} ${row.solution}`.trim()), copied: (row) => row.solution },
  ]);
  const steady = won.filter((row) => row.load === "steady");
  byId("load-part").hidden = !steady.length;
  drawTable("load", steady, [
    problemColumn,
    timeColumn("Default", "default_time_us"),
    numberColumn("Default MHz", "default_clock_mhz"),
    numberColumn("Default W", "default_power_w"),
    timeColumn("Best", "time_us"),
    numberColumn("Best MHz", "clock_mhz"),
    numberColumn("Best W", "power_w"),
  ]);
  const sparse = won.filter((row) => row.dense_solution);
  byId("sparse-part").hidden = !sparse.length;
  drawTable("sparse", sparse, [
    problemColumn,
    timeColumn("Dense", "dense_time_us"),
    timeColumn("Sparse", "time_us"),
    numberColumn("Gain over dense (interval)", "speedup_over_dense", (_, row) => withInterval(row, "speedup_over_dense")),
    nameColumn("Best dense solution", "dense_solution"),
  ]);
}
