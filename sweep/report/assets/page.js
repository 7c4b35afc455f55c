// This script opens the page, and redraws the parts that a change of the view affects.

function prepareModel(model, labels) {
  model.won = model.won.map((row) => ({
    ...row,
    label: labels[row.problem_id],
    tflops: row.gflops / 1e3,
    saved_us: row.speedup && row.verified !== false ? row.calls * row.default_time_us * (1 - 1 / row.speedup) : 0,
  }));
  model.wonById = new Map(model.won.map((row) => [row.problem_id, row]));
  model.failedTrials = failedTrialsByProblem(model.failures);
}

// Draws what depends on the device model alone, and returns the function that filters its failures.
function showModel({ models, labels }, model) {
  const shown = models.indexOf(model);
  for (const part of document.querySelectorAll("[data-model]")) part.hidden = Number(part.dataset.model) !== shown;
  fillPicker(byId("provider"), [["", "All"], ...model.providers.map((name) => [name, name])]);
  fillPicker(byId("problem"), model.won.map((row) => [row.problem_id, row.label]));
  byId("gains-part").hidden = byId("spread-part").hidden = !model.won.length;
  showSequences(model.sequences);
  showTimeline(model, labels);
  showWorkers(model);
  return showFailures(model, labels);
}

function showWinners(model, provider) {
  const won = model.won.filter((row) => !provider || row.provider === provider);
  byId("provider-note").hidden = !provider;
  say("provider-note", `Below, only the winners, solutions and failures of ${provider} are shown. The figures above cover every provider.`);
  showGains(won, provider, sum(model.won, (row) => Math.max(row.saved_us, 0)));
  showRoofline(won, model.memory_tb_per_s);
}

// Returns a function that draws a view. A part whose inputs are the same keeps its sorting and focus.
function viewDrawer(data) {
  const inputsByPart = new Map();
  const hasChanged = (part, ...inputs) => {
    const before = inputsByPart.get(part);
    inputsByPart.set(part, inputs);
    return !before || inputs.some((input, at) => input !== before[at]);
  };
  let filterFailures;
  return (view) => {
    const model = data.models.find((each) => each.name === view.model) ?? data.models[0];
    const provider = model.providers.includes(view.provider) ? view.provider : "";
    const problem = model.wonById.get(view.problem) ?? model.won.find((row) => row.provider === provider) ?? model.won[0];
    if (hasChanged("model", model)) filterFailures = showModel(data, model);
    if (hasChanged("winners", model, provider)) showWinners(model, provider);
    if (hasChanged("problem", problem, provider) && problem) showProblem(problem, model, provider);
    const filters = Object.keys(NO_FAILURE_FILTERS).map((key) => view[key]);
    if (hasChanged("failures", model, provider, ...filters)) filterFailures(view, provider);
    byId("model").selectedIndex = data.models.indexOf(model);
    byId("provider").value = provider;
    byId("problem").value = problem?.problem_id;
  };
}

function connectControls({ models }) {
  byId("model").onchange = ({ target }) =>
    changeView({ model: models[target.selectedIndex].name, provider: "", ...NO_FAILURE_FILTERS });
  byId("provider").onchange = ({ target }) =>
    changeView({ provider: target.value, failed_provider: target.value });
  byId("problem").onchange = ({ target }) => changeView({ problem: target.value });
  for (const link of document.querySelectorAll("a[href^='#']")) {
    link.onclick = (event) => {
      // Following the link itself would drop the view from the address.
      event.preventDefault();
      changeView({ section: link.hash.slice(1) });
    };
  }
}

async function openPage() {
  Object.assign(byId("theme"), { value: themeChoice, onchange: ({ target }) => chooseTheme(target.value) });
  const data = await unpackData(byId("data").textContent);
  if (data.models.length) {
    await runPackedScript(byId("plotly").textContent);
    data.models.forEach((model) => prepareModel(model, data.labels));
    connectControls(data);
    followView(viewDrawer(data));
  }
  document.body.dataset.ready = "";
}

openPage();
