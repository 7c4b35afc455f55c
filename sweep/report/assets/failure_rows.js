// This script selects, searches, sorts and groups failed trials, of which there may be millions.
// A row is a number, and a column is { values, codes }: the row's text is values[codes[row]].
// Text is compared once for each distinct value, and never once for each row.

const textAt = ({ values, codes }, row) => values[codes[row]];

// Returns the columns of failures.py, with labels for problems and a cause for each trial.
function failureColumns({ problem_id: ids, cause, ...others }, labels) {
  const causeCodes = new Uint32Array(ids.codes.length).map((_, row) => cause.codes[others.reason.codes[row]]);
  return {
    ...others,
    problem_id: ids,
    problem: { values: ids.values.map((id) => labels[id] ?? id), codes: ids.codes },
    cause: { values: cause.values, codes: causeCodes },
  };
}

function countsByCode({ values, codes }, rows) {
  const counts = new Uint32Array(values.length);
  for (let at = 0; at < rows.length; at++) counts[codes[rows[at]]]++;
  return counts;
}

function keptRows(rows, isKept) {
  const kept = new Uint32Array(rows.length);
  let length = 0;
  for (let at = 0; at < rows.length; at++) if (isKept(rows[at])) kept[length++] = rows[at];
  return kept.subarray(0, length);
}

// `wanted` holds pairs of a column and a code.
const rowsWithCodes = (rows, wanted) =>
  wanted.reduce((kept, [{ codes }, code]) => keptRows(kept, (row) => codes[row] === code), rows);

function rowsWithWords(rows, words, columns) {
  return words.reduce((kept, word) => {
    const matching = columns.flatMap((column) => {
      column.lowered ??= column.values.map((value) => value.toLowerCase());
      const matches = column.lowered.map((value) => value.includes(word));
      return matches.includes(true) ? [{ matches, codes: column.codes }] : [];
    });
    return keptRows(kept, (row) => matching.some(({ matches, codes }) => matches[codes[row]]));
  }, rows);
}

// A counting sort, which is stable.
function rowsSortedBy(rows, column, sign) {
  column.order ??= [...column.values.keys()].sort((a, b) => naturalOrder(column.values[a], column.values[b]));
  const counts = countsByCode(column, rows);
  const next = new Uint32Array(counts.length);
  let start = 0;
  for (const code of sign > 0 ? column.order : [...column.order].reverse()) {
    next[code] = start;
    start += counts[code];
  }
  const sorted = new Uint32Array(rows.length);
  for (let at = 0; at < rows.length; at++) sorted[next[column.codes[rows[at]]]++] = rows[at];
  return sorted;
}

// Returns a group for each cause, status and provider, the largest first. Each has its first `row`.
// The rows of one problem must be adjacent.
function groupedByCause(rows, { cause, status, provider, problem }) {
  const groups = new Map();
  for (let at = 0; at < rows.length; at++) {
    const row = rows[at];
    const key = (cause.codes[row] * status.values.length + status.codes[row]) * provider.values.length + provider.codes[row];
    let group = groups.get(key);
    if (!group) groups.set(key, (group = { row, trials: 0, problems: 0, lastProblem: -1 }));
    group.trials++;
    if (group.lastProblem !== problem.codes[row]) group.problems++;
    group.lastProblem = problem.codes[row];
  }
  return [...groups.values()].sort((a, b) => b.trials - a.trials);
}
