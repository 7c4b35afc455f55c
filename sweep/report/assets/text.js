// This script formats numbers, and has the only two functions by which text reaches the page.

const byId = (id) => document.getElementById(id);
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // a string becomes a text node
  return made;
}

// Plotly reads tags and entities in every label and tooltip.
const chartText = (...lines) =>
  lines.map((line) => line.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;")).join("<br>");

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const fixed = (digits) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).format;
const [whole, tenths, hundredths, thousandths] = [0, 1, 2, 3].map(fixed);
const percent = (share) => `${tenths(100 * share)}%`;
const times = (ratio) => `${thousandths(ratio)}×`;
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const withInterval = (row, key) =>
  `${times(row[key])} (${thousandths(row[`${key}_low`])}–${thousandths(row[`${key}_high`])})`;
