// This script chooses the light or the dark theme. It runs in the head, before anything is painted.

const THEME_KEY = "gemm-sweep-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let themeChoice = "system";

function applyTheme() {
  const isDark = themeChoice === "dark" || (themeChoice === "system" && systemIsDark.matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

function chooseTheme(choice) {
  themeChoice = choice;
  applyTheme();
  try {
    localStorage.setItem(THEME_KEY, choice);
  } catch {
    // A browser may deny storage to a local file. The choice then lasts until the page closes.
  }
}

try {
  const stored = localStorage.getItem(THEME_KEY);
  if (stored === "light" || stored === "dark") themeChoice = stored;
} catch {
  // Without storage, the page follows the system.
}
systemIsDark.addEventListener("change", applyTheme);
applyTheme();
