// This script draws tables that sort and filter.
// It makes only the rows in view, so long ones stay fast.

const FIRST_ROWS = 15;
const MORE_ROWS = 200;

const getter = (key) => (typeof key === "function" ? key : (row) => row[key]);
const textColumn = (title, key, kind = "") => ({ title, kind, value: getter(key), format: String });
const numberColumn = (title, key, format = whole) => ({ title, kind: "number", value: getter(key), format });

function cellText(column, row) {
  const value = column.value(row);
  return value == null ? "–" : column.format(value, row);
}

function makeCell(column, row) {
  const text = cellText(column, row);
  const content = column.choose ? element("button", { onclick: () => column.choose(row) }, text) : text;
  return element("td", { className: column.kind, title: column.kind === "name" ? text : "" }, content);
}

function sortedBy(rows, column, sign) {
  const compare = column.kind === "number" ? (a, b) => a - b : naturalOrder;
  return [...rows].sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    return a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b);
  });
}

function drawTable(id, rows, columns) {
  let limit = FIRST_ROWS;
  const lines = new Map();
  const line = (row) => {
    if (!lines.has(row)) lines.set(row, columns.map((each) => cellText(each, row)).join(" ").toLowerCase());
    return lines.get(row);
  };
  const body = element("tbody");
  const tally = element("span");
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter", oninput: fill });
  const more = element("button", { onclick: () => ((limit += MORE_ROWS), fill()) }, "Show more");
  const heads = columns.map((column, at) =>
    element("th", { className: column.kind }, element("button", { onclick: () => sort(at) }, column.title)),
  );

  function fill() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => words.every((word) => line(row).includes(word)));
    const shown = found.slice(0, limit);
    body.replaceChildren(...shown.map((row) => element("tr", {}, ...columns.map((each) => makeCell(each, row)))));
    tally.textContent = `${whole(shown.length)} of ${counted(found.length, "row")}`;
    more.hidden = shown.length === found.length;
  }

  function sort(at) {
    const before = heads[at].ariaSort;
    const descending = before ? before === "ascending" : columns[at].kind === "number";
    heads.forEach((head) => (head.ariaSort = null));
    heads[at].ariaSort = descending ? "descending" : "ascending";
    rows = sortedBy(rows, columns[at], descending ? -1 : 1);
    fill();
  }

  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body);
  byId(id).hidden = !rows.length;
  byId(id).replaceChildren(
    element("div", { className: "tools" }, filter, tally, more),
    element("div", { className: "scroll" }, table),
  );
  fill();
}
