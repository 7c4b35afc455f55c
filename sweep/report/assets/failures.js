// This script shows what failed: problems, causes, and every failed trial, with their filters.

const MOST_LISTED_CAUSES = 300; // the table of causes reaches the rest
const NO_REASON = "no reason given";

// Returns the number of failed trials by problem id.
function failedTrialsByProblem({ problem_id: ids }) {
  const counts = new Uint32Array(ids.values.length);
  for (let row = 0; row < ids.codes.length; row++) counts[ids.codes[row]]++;
  return new Map(ids.values.map((id, code) => [id, counts[code]]));
}

function describeFailures({ remarks, refusals, failures }) {
  const trials = failures.status.codes.length;
  const lost = remarks.filter((row) => row.outcome === "no winner").length;
  const refused = new Set(refusals.map((row) => row.problem_id)).size;
  const sentences = [
    trials && `${counted(trials, "trial")} failed. A solution that fails cannot win.`,
    lost && `${counted(lost, "problem")} ended without a winner.`,
    refused && `For ${counted(refused, "problem")}, a provider offered nothing.`,
  ];
  return sentences.filter(Boolean).join(" ") || "Nothing failed.";
}

function showRemarks(model, labels) {
  const refusals = model.refusals.map((row) => ({ ...row, outcome: "a provider offered nothing" }));
  say("failures-summary", describeFailures(model));
  drawTable("remarks", [...model.remarks, ...refusals], [
    textColumn("Problem", (row) => labels[row.problem_id], "problem"),
    textColumn("Outcome", "outcome"),
    textColumn("Reason", "reason", "prose"),
  ]);
}

function drawCauses(columns) {
  const text = (name) => ({ row }) => textAt(columns[name], row);
  const choose = ({ row }) => changeView({
    cause: String(columns.cause.codes[row]),
    status: textAt(columns.status, row),
    failed_provider: textAt(columns.provider, row),
    section: "failures-part",
  });
  return drawTable("causes", [], [
    { ...textColumn("Reason", (group) => text("cause")(group) || NO_REASON, "prose"), choose },
    textColumn("Status", text("status")),
    textColumn("Provider", text("provider")),
    numberColumn("Trials", "trials"),
    numberColumn("Problems", "problems"),
  ]);
}

function drawFailedTrials(columns) {
  const column = (title, name, kind) => ({
    ...textColumn(title, (row) => textAt(columns[name], row).trim() || null, kind),
    sorted: (rows, sign) => rowsSortedBy(rows, columns[name], sign),
  });
  const withoutIndex = (row) => textAt(columns.solution, row).replace(/^\S* /, "");
  const searched = ["problem", "provider", "solution", "status", "stage", "worker", "reason"].map((name) => columns[name]);
  return drawTable("failures", [], [
    column("Problem", "problem", "problem"),
    column("Provider", "provider"),
    { ...column("Solution", "solution", "name"), copied: withoutIndex },
    column("Status", "status"),
    column("Stage", "stage"),
    { ...column("Worker", "worker"), longest: 22 },
    column("Reason", "reason", "prose"),
  ], { search: (rows, words) => rowsWithWords(rows, words, searched), paging: pages, stays: true });
}

// Each filter has its key in the view, its column, and how the view and the picker name a code.
function failureFilters(columns, labels) {
  const byValue = (key, column, text = String) => ({
    key, column, text, valueAt: (code) => column.values[code], codeOf: (value) => column.values.indexOf(value),
  });
  return [
    { ...byValue("failed_problem", columns.problem_id, (id) => labels[id] ?? id), isByName: true },
    byValue("failed_provider", columns.provider),
    byValue("status", columns.status),
    {
      key: "cause", column: columns.cause, most: MOST_LISTED_CAUSES, valueAt: String, codeOf: Number,
      text: (code) => clipped(columns.cause.values[code] || NO_REASON, 100),
    },
  ];
}

// Lists a filter's values, by name or the most frequent first, and returns a function that selects one.
function drawFilter({ key, column, text, valueAt, most, isByName }, rows) {
  const picker = byId(key.replace("_", "-"));
  const counts = countsByCode(column, rows);
  const values = [...counts.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, most).map(valueAt);
  if (isByName) values.sort((a, b) => naturalOrder(text(a), text(b)));
  fillPicker(picker, [["", "All"], ...values.map((value) => [value, text(value)])]);
  picker.onchange = () => changeView({ [key]: picker.value });
  return (value) => {
    if (value && !values.includes(value)) {
      values.push(value);
      picker.append(new Option(text(value), value));
    }
    picker.value = value;
  };
}

// Returns a function that applies a view's filters.
function showFailures(model, labels) {
  showRemarks(model, labels);
  const columns = failureColumns(model.failures, labels);
  const all = new Uint32Array(columns.status.codes.length).map((_, row) => row);
  byId("failures-part").hidden = byId("causes-part").hidden = !all.length;
  const filters = failureFilters(columns, labels).map((filter) => ({ ...filter, select: drawFilter(filter, all) }));
  const [setCauses, setTrials] = [drawCauses(columns), drawFailedTrials(columns)];
  byId("clear-filters").onclick = () => {
    byId("failures").querySelector("input").value = "";
    changeView(NO_FAILURE_FILTERS);
    setTrials(all);
  };
  let groups;
  let causesProvider;
  return (view, provider) => {
    filters.forEach(({ key, select }) => select(view[key]));
    const wanted = filters.filter(({ key }) => view[key]).map(({ key, column, codeOf }) => [column, codeOf(view[key])]);
    setTrials(rowsWithCodes(all, wanted));
    if (provider === causesProvider) return;
    causesProvider = provider;
    groups ??= groupedByCause(all, columns);
    const own = groups.filter(({ row }) => !provider || textAt(columns.provider, row) === provider);
    byId("causes-part").hidden = !own.length;
    setCauses(own);
  };
}
