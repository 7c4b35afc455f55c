// This script formats numbers, and has the only functions by which text reaches the page.

const byId = (id) => document.getElementById(id);
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // a string becomes a text node
  return made;
}

const say = (id, text) => (byId(id).textContent = text);

function fillPicker(picker, valuesAndTexts) {
  const options = document.createDocumentFragment();
  for (const [value, text] of valuesAndTexts) options.append(new Option(text, value));
  picker.replaceChildren(options);
}

// Plotly reads tags and entities in every label.
const chartText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

// It cuts the middle, since labels and workers' names often differ only at their ends.
function clipped(text, length) {
  const tail = Math.floor(length * 0.45);
  return text.length > length ? `${text.slice(0, length - tail - 1)}…${text.slice(-tail)}` : text;
}

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
const fixed = (digits) =>
  new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).format;
const [whole, tenths, hundredths, thousandths] = [0, 1, 2, 3].map(fixed);
const percent = (share) => `${tenths(100 * share)}%`;
const times = (ratio) => `${thousandths(ratio)}×`;
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const withInterval = (row, key) =>
  `${times(row[key])} (${thousandths(row[`${key}_low`])}–${thousandths(row[`${key}_high`])})`;
