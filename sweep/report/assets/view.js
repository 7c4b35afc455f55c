// This script keeps the view, which is what the reader has chosen, in the address after the #.
// The page is drawn from the address alone, so Back, Forward, a reload and a link all agree.

const VIEW_KEYS = ["model", "provider", "problem", "failed_problem", "failed_provider", "status", "cause", "section"];
const focusedAt = new Map(); // what had the focus when each history entry was left
let drawView;

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_KEYS.map((key) => [key, given.get(key) ?? ""]));
}

function goToSection(id) {
  byId(id)?.scrollIntoView();
  byId(id)?.querySelector("select")?.focus({ preventScroll: true });
}

// Adds a history entry. With a `section` among the changes, it also scrolls there.
function changeView(changes) {
  const entry = history.state ?? 0;
  const chosen = Object.entries({ ...currentView(), section: "", ...changes }).filter(([, value]) => value);
  focusedAt.set(entry, document.activeElement);
  focusedAt.delete(entry + 1);
  history.pushState(entry + 1, "", `#${new URLSearchParams(chosen)}`);
  drawView(currentView());
  if (changes.section) goToSection(changes.section);
}

function followView(draw) {
  drawView = draw;
  addEventListener("popstate", () => {
    draw(currentView());
    focusedAt.get(history.state ?? 0)?.focus({ preventScroll: true });
  });
  draw(currentView());
  // The browser cannot restore the scroll position, since the page was still short when it tried.
  goToSection(currentView().section);
}

const NO_FAILURE_FILTERS = { failed_problem: "", failed_provider: "", status: "", cause: "" };
const openProblem = (id) => changeView({ problem: id, section: "spread-part" });
const openFailures = (id) => changeView({ ...NO_FAILURE_FILTERS, failed_problem: id, section: "failures-part" });
