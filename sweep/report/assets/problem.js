// This script shows one problem: its winner, its solutions, its blocks and its parameters.

function describeSearch(row) {
  if (!row.solutions) return `A quick pass tried ${counted(row.solutions_tried, "solution")}`;
  if (row.solutions_tried >= row.solutions) return `Every solution was tried, ${whole(row.solutions)} in all`;
  return `${whole(row.solutions_tried)} of ${counted(row.solutions, "solution")} were tried, by ${row.search} search`;
}

function describeParameters({ parameters, provider }) {
  if (!parameters) return "In a run of this size, parameters are analysed for the heaviest problems only.";
  if (!parameters.length) return "No parameter in the solutions' names stands out, or too few solutions were timed to tell.";
  return `How much of the spread among the ${provider} solutions tried goes with each parameter alone. Parameters vary together, so the shares overlap and show no cause.`;
}

function showParameters(row) {
  // A parameter whose values are words has a row for each word, such as "order=row".
  const valueText = (value, { parameter }) => (parameter.includes("=") ? "present" : String(value));
  const valueColumn = (title, key) => ({ ...numberColumn(title, key, valueText), absent: "absent" });
  say("parameters-summary", describeParameters(row));
  drawTable("parameters", row.parameters ?? [], [
    textColumn("Parameter", "parameter"),
    numberColumn("Explains", "share", percent),
    valueColumn("Winner's value", "winner"),
    valueColumn("Fastest on average", "best"),
    valueColumn("Slowest on average", "worst"),
    numberColumn("Slowest over fastest", "ratio", (ratio) => `${hundredths(ratio)}×`),
  ]);
}

function showProblem(row, model, provider) {
  const dense = row.dense_solution ? " The dense ones among them are not drawn." : "";
  say("spread-summary", `${describeSearch(row)}.${dense} The winner takes ${hundredths(row.time_us)} µs:`);
  const ties = row.tied_with?.length ? `, tied with ${row.tied_with.join("; ")}` : "";
  byId("spread-winner").replaceChildren(copyButton(row.solution), ` ${row.provider}:${row.solution}${ties}`);
  const failed = model.failedTrials.get(row.problem_id) ?? 0;
  Object.assign(byId("spread-failures"), {
    hidden: !failed, textContent: `Show its ${counted(failed, "failed trial")}`, onclick: () => openFailures(row.problem_id),
  });
  drawChart("spread-chart", () => spreadChart(row, model.providers, provider));
  say("spread-empty", byId("spread-chart").hidden ? `No solution${provider && ` of ${provider}`} has a first timing to draw.` : "");
  byId("blocks-part").hidden = !row.blocks.length;
  drawTable("blocks", row.blocks, [
    textColumn("Step", "step"),
    numberColumn("Round", "round"),
    timeColumn("Time", "time_us"),
    numberColumn("MHz", "clock_mhz"),
    numberColumn("W", "power_w"),
    nameColumn("Solution", "solution"),
  ]);
  showParameters(row);
}
