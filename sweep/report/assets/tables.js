// This script draws tables that sort and filter.
// It makes only the rows in view, so long ones stay fast.

const FIRST_ROWS = 15;
const MORE_ROWS = 200;
const PAGE_ROWS = 20;

// A column may also have:
//   choose   takes a click on a cell
//   copied   returns the text for a Copy button
//   sorted   replaces the usual sort
//   absent   the text for a missing value
//   longest  the most characters to show
const getter = (key) => (typeof key === "function" ? key : (row) => row[key]);
const textColumn = (title, key, kind = "") => ({ title, kind, value: getter(key), format: String });
const numberColumn = (title, key, format = whole) => ({ title, kind: "number", value: getter(key), format });
const timeColumn = (title, key) => numberColumn(`${title} µs`, key, hundredths);
const nameColumn = (title, key) => ({ ...textColumn(title, key, "name"), copied: getter(key) });
const problemColumn = { ...textColumn("Problem", "label", "problem"), choose: (row) => openProblem(row.problem_id) };

function cellText(column, row) {
  const value = column.value(row);
  return value == null ? (column.absent ?? "–") : column.format(value, row);
}

function makeCell(column, row) {
  const text = cellText(column, row);
  const cell = element("td", { className: column.kind });
  cell.dataset.title = column.title;
  if (column.copied) cell.append(element("div", {}, copyButton(column.copied(row)), element("span", { title: text }, text)));
  else if (column.choose) cell.append(element("button", { className: "link", onclick: () => column.choose(row) }, text));
  else if (text.length > column.longest) cell.append(element("span", { title: text }, clipped(text, column.longest)));
  else cell.append(text);
  return cell;
}

function sortedBy(rows, column, sign) {
  if (column.sorted) return column.sorted(rows, sign);
  const compare = column.kind === "number" ? (a, b) => a - b : naturalOrder;
  return [...rows].sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    return a == null || b == null ? (a == null) - (b == null) : sign * compare(a, b);
  });
}

function searchOfCells(columns) {
  const lines = new Map();
  const line = (row) => {
    if (!lines.has(row)) lines.set(row, columns.map((each) => cellText(each, row)).join(" ").toLowerCase());
    return lines.get(row);
  };
  return (rows, words) => rows.filter((row) => words.every((word) => line(row).includes(word)));
}

// The two ways through a long table. `range` updates the controls and returns the rows to show.
function showMore(redraw) {
  let limit = FIRST_ROWS;
  const tally = element("span", { role: "status" });
  const more = element("button", { onclick: () => ((limit += MORE_ROWS), redraw()) }, "Show more");
  const range = (total) => {
    tally.textContent = `${whole(Math.min(limit, total))} of ${counted(total, "row")}`;
    more.hidden = limit >= total;
    return [0, limit];
  };
  return { controls: [tally, more], range, rewind() {} };
}

function pages(redraw) {
  let page = 1;
  const turnTo = (wanted) => ((page = Math.trunc(wanted) || 1), redraw());
  const tally = element("span", { role: "status" });
  const number = element("input", { type: "number", min: 1, ariaLabel: "Page", onchange: () => turnTo(number.value) });
  const pageCount = element("span");
  const previous = element("button", { onclick: () => turnTo(page - 1) }, "Previous");
  const next = element("button", { onclick: () => turnTo(page + 1) }, "Next");
  const pager = element("span", { className: "pager" }, previous, number, pageCount, next);
  const range = (total) => {
    const last = Math.max(1, Math.ceil(total / PAGE_ROWS));
    page = Math.min(Math.max(page, 1), last);
    const [from, to] = [(page - 1) * PAGE_ROWS, Math.min(page * PAGE_ROWS, total)];
    tally.textContent = total ? `${whole(from + 1)}–${whole(to)} of ${counted(total, "row")}` : "No row matches";
    Object.assign(number, { max: last, value: page });
    pageCount.textContent = `of ${whole(last)}`;
    // A button that is truly disabled would lose the focus.
    [previous.ariaDisabled, next.ariaDisabled, pager.hidden] = [page === 1, page === last, last === 1];
    return [from, to];
  };
  return { controls: [tally, pager], range, rewind: () => (page = 1) };
}

// Returns a function that replaces the rows, and keeps the filter's words and the order.
function drawTable(id, rows, columns, { search = searchOfCells(columns), paging = showMore, stays = false } = {}) {
  let found;
  let sortRows = (unsorted) => unsorted;
  const body = element("tbody");
  const pager = paging(fill);
  const filter = element("input", { type: "search", placeholder: "Filter by words", ariaLabel: "Filter by words", oninput: find });
  const heads = columns.map((column, at) =>
    element("th", { className: column.kind }, element("button", { onclick: () => sort(at) }, column.title)),
  );

  function fill() {
    const shown = Array.from(found.slice(...pager.range(found.length)));
    body.replaceChildren(...shown.map((row) => element("tr", {}, ...columns.map((each) => makeCell(each, row)))));
  }

  function find() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = words.length ? search(rows, words) : rows;
    pager.rewind();
    fill();
  }

  function setRows(given) {
    rows = sortRows(given);
    byId(id).hidden = !rows.length && !stays;
    find();
  }

  function sort(at) {
    const before = heads[at].ariaSort;
    const descending = before ? before === "ascending" : columns[at].kind === "number";
    heads.forEach((head) => (head.ariaSort = null));
    heads[at].ariaSort = descending ? "descending" : "ascending";
    sortRows = (unsorted) => sortedBy(unsorted, columns[at], descending ? -1 : 1);
    setRows(rows);
  }

  const table = element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body);
  byId(id).replaceChildren(
    element("div", { className: "tools" }, filter, ...pager.controls),
    element("div", { className: "scroll" }, table),
  );
  setRows(rows);
  return setRows;
}
