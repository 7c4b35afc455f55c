// This script fills each part of the page with one device model's data.

const say = (id, text) => (byId(id).textContent = text);
const timeColumn = (title, key) => numberColumn(`${title} µs`, key, hundredths);
const problemColumn = (choose) => ({ ...textColumn("Problem", "label"), choose: (row) => choose(row.at) });
const labelColumn = (title, labels) => textColumn(title, (row) => labels[row.problem_id]);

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

function showGains(won, choose) {
  const rows = [...won].sort((a, b) => b.saved_us - a.saved_us);
  const gainers = rows.filter((row) => row.saved_us > 0);
  const savedUs = sum(gainers, (row) => row.saved_us);
  let [leaders, leadersUs] = [0, 0];
  while (leadersUs < 0.8 * savedUs) leadersUs += gainers[leaders++].saved_us;
  const summary = leaders
    ? `${percent(leadersUs / savedUs)} of the time saved comes from ${counted(leaders, "problem")}.`
    : "No winner is known to beat a default.";
  byId("gains-part").hidden = !won.length;
  say("gains-summary", `${summary} Click a problem to see its solutions, or a column's heading to sort.`);
  drawGains(gainers, choose);
  drawTable("gains", rows, [
    problemColumn(choose),
    numberColumn("Calls", "calls"),
    timeColumn("Default", "default_time_us"),
    timeColumn("Best", "time_us"),
    numberColumn("Gain (interval)", "speedup", (gain, row) => (gain === 1 ? "default stays" : withInterval(row, "speedup"))),
    numberColumn("Of the saving", (row) => (row.saved_us > 0 ? row.saved_us / savedUs : null), percent),
    textColumn("Load", "load"),
    numberColumn("Ties", (row) => row.tied_with?.length || null),
    textColumn("Winner", (row) => `${row.solution_index ?? ""} ${row.solution}`.trim(), "name"),
  ]);
  const steady = won.filter((row) => row.load === "steady");
  byId("load-part").hidden = !steady.length;
  drawTable("load", steady, [
    problemColumn(choose),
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
    problemColumn(choose),
    timeColumn("Dense", "dense_time_us"),
    timeColumn("Sparse", "time_us"),
    numberColumn("Gain over dense (interval)", "speedup_over_dense", (_, row) => withInterval(row, "speedup_over_dense")),
    textColumn("Best dense solution", "dense_solution", "name"),
  ]);
}

function showRoofline(won, memoryTbPerS, choose) {
  byId("roofline-part").hidden = !memoryTbPerS;
  drawRoofline(won.filter((row) => row.roof), memoryTbPerS, choose);
  const limit = ({ roof }) => (!roof ? "no published peak" : roof.tflops < roof.peak_tflops ? "memory" : "arithmetic");
  drawTable("roofline", memoryTbPerS ? won : [], [
    problemColumn(choose),
    numberColumn("TFLOP/s", "tflops", hundredths),
    numberColumn("Roofline, TFLOP/s", (row) => row.roof?.tflops, hundredths),
    numberColumn("Reached", (row) => row.roof && row.tflops / row.roof.tflops, percent),
    textColumn("Limited by", limit),
  ]);
}

function showProblem(row, bins) {
  const tried = !row.solutions ? `A quick pass tried ${counted(row.solutions_tried, "solution")}` : row.solutions_tried < row.solutions
    ? `${whole(row.solutions_tried)} of ${counted(row.solutions, "solution")} were tried, by ${row.search} search`
    : `Every solution was tried, ${whole(row.solutions)} in all`;
  const dense = row.dense_solution ? " The dense ones among them are not drawn." : "";
  say("spread-summary", `${tried}.${dense} The winner takes ${hundredths(row.time_us)} µs:`);
  const ties = row.tied_with?.length ? `, tied with ${row.tied_with.join("; ")}` : "";
  say("spread-winner", `${row.provider}:${row.solution}${ties}`);
  byId("blocks-part").hidden = !row.blocks.length;
  drawTable("blocks", row.blocks, [
    textColumn("Step", "step"),
    numberColumn("Round", "round"),
    timeColumn("Time", "time_us"),
    numberColumn("MHz", "clock_mhz"),
    numberColumn("W", "power_w"),
    textColumn("Solution", "solution", "name"),
  ]);
  drawSpread(row, bins);
  say("parameters-summary", !row.parameters
    ? "In a run of this size, parameters are analysed for the heaviest problems only."
    : !row.parameters.length
      ? "No parameter in the solutions' names stands out, or too few solutions were timed to tell."
      : `How much of the spread among the ${row.provider} solutions tried goes with each parameter alone. Parameters vary together, so the shares overlap and show no cause.`);
  drawTable("parameters", row.parameters ?? [], [
    textColumn("Parameter", "parameter"),
    numberColumn("Explains", "share", percent),
    numberColumn("Winner's value", "winner", String),
    numberColumn("Fastest on average", "best", String),
    numberColumn("Slowest on average", "worst", String),
    numberColumn("Slowest over fastest", "ratio", (ratio) => `${hundredths(ratio)}×`),
  ]);
}

function showFailures({ failures, remarks }, labels) {
  const trials = sum(failures, (row) => row.trials);
  const lost = remarks.filter((row) => row.outcome === "no winner").length;
  say("failures-summary", trials || lost
    ? `${counted(trials, "trial")} failed${lost ? `, and ${counted(lost, "problem")} ended without a winner` : ""}. A solution that fails cannot win. Reasons that differ only in their numbers share a row.`
    : "Nothing failed.");
  drawTable("remarks", remarks, [
    labelColumn("Problem", labels),
    textColumn("Outcome", "outcome"),
    textColumn("Reason", "reason", "prose"),
  ]);
  drawTable("failures", [...failures].sort((a, b) => b.trials - a.trials), [
    textColumn("Status", "status"),
    numberColumn("Trials", "trials"),
    numberColumn("Problems", "problems"),
    textColumn("Reason", "reason", "prose"),
    textColumn("For example", (row) => `${row.provider}:${row.solution} on ${labels[row.problem_id]}`, "prose"),
  ]);
}

function showWorkers({ spans, workers }, labels) {
  drawTimeline(spans, labels);
  const total = (key) => (worker) => sum(spans, (span) => (span.worker === worker.name ? span[key] : 0));
  const rows = workers.map((each) => ({ ...each, trials: total("trials")(each), faults: total("faults")(each) }));
  drawTable("workers", rows, [
    textColumn("Worker", "name"),
    textColumn("Bus", (row) => row.bus_id || null),
    numberColumn("Trials", "trials"),
    numberColumn("Crashes and time-outs", "faults"),
    textColumn("Set aside because", "set_aside", "prose"),
  ]);
}

function showModel({ models, labels, bins }, shown) {
  for (const part of document.querySelectorAll("[data-model]")) part.hidden = Number(part.dataset.model) !== shown;
  const model = models[shown];
  const won = model.won.map((row, at) => ({
    ...row, at,
    label: labels[row.problem_id],
    tflops: row.gflops / 1e3,
    saved_us: row.speedup && row.verified !== false ? row.calls * row.default_time_us * (1 - 1 / row.speedup) : 0,
  }));
  const picker = byId("problem");
  picker.replaceChildren(...won.map((row) => element("option", {}, row.label)));
  picker.onchange = () => showProblem(won[picker.selectedIndex], bins);
  const choose = (at) => {
    picker.selectedIndex = at;
    picker.onchange();
    byId("spread-part").scrollIntoView();
  };
  showSequences(model.sequences);
  showGains(won, choose);
  showRoofline(won, model.memory_tb_per_s, choose);
  byId("spread-part").hidden = !won.length;
  if (won.length) picker.onchange();
  showFailures(model, labels);
  showWorkers(model, labels);
}

async function openPage() {
  const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
  const data = await new Response(new Response(packed).body.pipeThrough(new DecompressionStream("gzip"))).json();
  const picker = byId("model");
  picker.onchange = () => showModel(data, picker.selectedIndex);
  if (data.models.length) picker.onchange();
  document.body.dataset.ready = "";
}

openPage();
