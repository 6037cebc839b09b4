// The table of results. Only one page of rows is in the document.
const PAGE_ROWS = 100;
const MOST_URGENT_FIRST = ["regressed", "incomplete", "undecided", "no result", "failed", "flaky", "new", "improved", "unchanged", "passed"];
const FRAGMENT_LETTERS = 5;
const PX = { name: 250, text: 190, cause: 290, padding: 17, arrow: 14 };
const table = byId("results");
const phone = matchMedia("(max-width: 700px)");
const collator = new Intl.Collator("en", { numeric: true });
const urgency = (word) => MOST_URGENT_FIRST.indexOf(word);
const kindsOf = (incidents = []) => [...new Set(incidents.map((each) => each.cause))];
const causesOf = (row) => (row.causes ??= [...kindsOf(row.incidents), ...kindsOf(row.lapses)]);
const causeText = (row) => row.summary ?? capitalised(kindsOf(row.incidents).join(", "));

for (const row of data.rows) {
  for (const key of ["notes", "tags"]) row[key] &&= row[key].map((place) => data.texts[place]);
  if ("command" in row) row.command = data.commandStart + row.command;
}

const compared = data.rows.some((row) => row.change);
const columns = [
  { title: "Name", value: (row) => row.id, most: PX.name },
  { title: "Outcome", value: (row) => row.outcome, word: true },
  ...(compared ? [{ title: "Change", value: (row) => row.change, word: true }] : []),
  { title: data.metric, value: (row) => row.score, decimals: data.decimals },
  ...data.columns.map((title, index) => ({ title, value: (row) => row.values[index], optional: true })),
  { title: "Cause", value: causeText, fills: true },
];
const rowsById = new Map(data.rows.map((row) => [row.id, row]));
const opened = new Map(); // By id: the row of details, which outlives sorting and filtering.
let view, shownColumns, shownIds;

// Columns

function prepare(column, pen) {
  const values = [...new Set(data.rows.map(column.value))].filter((value) => value != null);
  column.numeric = "decimals" in column || values.some((value) => typeof value === "number");
  column.signed = column.title === "Difference";
  if (column.numeric) column.decimals ??= column.signed || column.title === "Baseline" ? data.decimals : fewestDecimals(values);
  const extremes = column.numeric && values.length ? [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b))) : values;
  const longest = extremes.map((value) => textOf(column, value)).sort((a, b) => b.length - a.length).slice(0, 50);
  const widthOf = (texts) => Math.max(0, ...texts.map((text) => pen.measureText(text).width));
  const content = Math.min(widthOf(longest) + (column.most ? PX.arrow : 0), column.most ?? PX.text);
  column.width = Math.ceil(Math.max(content, widthOf(column.title.split(" ")))) + PX.padding;
}

function fewestDecimals(values) {
  let decimals = 0;
  while (decimals < data.decimals && values.some((value) => Number(value.toFixed(decimals)) !== value)) decimals++;
  return decimals;
}

function textOf(column, value) {
  if (typeof value !== "number") return value ?? "";
  const text = value.toFixed(column.decimals);
  if (Number(text) === 0) return text.replace("-", "");
  return column.signed && value > 0 ? `+${text}` : text;
}

// The cause always has room. An opened row lists every value, so any other column may give way.
function columnsThatFit() {
  const needed = columns.filter((column) => !column.optional && !column.fills);
  let room = phone.matches ? 0 : table.parentNode.clientWidth - PX.cause - needed.reduce((sum, each) => sum + each.width, 0);
  return columns.filter((column) => !column.optional || (room -= column.width) >= 0);
}

function heading(column) {
  const label = data.glossary[column.title] ? element("abbr", { title: data.glossary[column.title] }, column.title) : column.title;
  const cell = element("th", { className: column.numeric ? "number" : "", scope: "col" }, element("button", {}, label));
  if (!column.fills) cell.style.width = `${column.width}px`;
  cell.onclick = () => change({ sort: view.sort === `${column.title} up` ? `${column.title} down` : `${column.title} up` });
  return cell;
}

// Filtering and sorting

// Only what the row is seen to say, with a space before each word: "crossing" finds DynamicObjectCrossing.
function wordsOf(row) {
  const texts = columns.filter((column) => !column.numeric).map((column) => column.value(row));
  const text = [...texts, ...causesOf(row), ...(row.tags ?? [])].join(" ");
  return ` ${text} ${text.replace(/(?<=[a-z])(?=[A-Z])|[^\p{L}\p{N}]/gu, " ")}`.toLowerCase();
}

// A sub-score's initials mean its cause, though "dac" may also begin a scene's hexadecimal name.
function matcher(word) {
  const meant = Object.entries(data.synonyms).find(([initials]) => initials.toLowerCase() === word)?.[1];
  if (meant) return (row) => causesOf(row).includes(meant);
  const isFragment = word.length >= FRAGMENT_LETTERS || !/^[a-z\d]/.test(word);
  return (row) => (row.words ??= wordsOf(row)).includes(` ${word}`) || (isFragment && row.id.toLowerCase().includes(word));
}

function selectedRows() {
  const matchers = view.search.toLowerCase().split(/\s+/).filter(Boolean).map(matcher);
  const rows = data.rows.filter((row) =>
    ["outcome", "change"].every((key) => !view[key] || row[key] === view[key]) &&
    (!view.cause || causesOf(row).includes(view.cause)) &&
    matchers.every((matches) => matches(row)));
  const column = columns.find(({ title }) => [`${title} up`, `${title} down`].includes(view.sort));
  if (!column) return rows;
  const sign = view.sort.endsWith(" up") ? 1 : -1;
  const compare = column.numeric ? (a, b) => a - b : collator.compare;
  const isEmpty = (value) => value == null || value === "";
  return rows.map((row) => [column.value(row), row])
    .sort(([a], [b]) => isEmpty(a) || isEmpty(b) ? isEmpty(a) - isEmpty(b) : sign * compare(a, b))
    .map(([, row]) => row);
}

function mostUrgentFirst(a, b) {
  const loss = (row) => row.values[data.columns.indexOf("Difference")] ?? 0;
  return !a.objection - !b.objection || urgency(a.change) - urgency(b.change) ||
    urgency(a.outcome) - urgency(b.outcome) || loss(a) - loss(b) || a.score - b.score;
}

function choices(wordsOfRow, order = (a, b) => b[1] - a[1]) {
  const counts = new Map();
  for (const word of data.rows.flatMap(wordsOfRow)) counts.set(word, (counts.get(word) ?? 0) + 1);
  return [...counts].sort(order).map(([word, count]) => new Option(`${word} (${counted(count)})`, word));
}

function offerChoices() {
  const byUrgency = (a, b) => urgency(a[0]) - urgency(b[0]);
  const faults = choices((row) => kindsOf(row.incidents));
  const lapses = choices((row) => kindsOf(row.lapses));
  const offers = {
    outcome: choices((row) => [row.outcome], byUrgency),
    change: choices((row) => row.change ?? [], byUrgency),
    cause: [...faults, ...(lapses.length ? [element("optgroup", { label: "Not a failure" }, ...lapses)] : [])],
  };
  for (const [name, options] of Object.entries(offers)) {
    byId(name).append(new Option("Any", ""), ...options);
    byId(name).parentNode.hidden = !options.length;
  }
  byId("sort").append(new Option("Worst first", ""), ...columns.flatMap(({ title, numeric }) => [
    new Option(`${title}, ${numeric ? "lowest first" : "A to Z"}`, `${title} up`),
    new Option(`${title}, ${numeric ? "highest first" : "Z to A"}`, `${title} down`),
  ]));
}

// Rows

function tableRow(row) {
  const toggle = element("button", {}, ...breakable(row.id));
  const line = element("tr", { className: row.objection ? "row objected" : "row" }, element("td", {}, toggle));
  for (const column of shownColumns.slice(1)) {
    const text = textOf(column, column.value(row));
    const cell = element("td", { className: column.numeric ? "number" : "" });
    cell.dataset.title = column.title;
    cell.classList.toggle("perfect", column.title in data.synonyms && column.value(row) === 1);
    if (column.word) cell.dataset.word = text;
    if (column.fills && !text) cell.append(element("span", { className: "lapses" }, kindsOf(row.lapses).join(", ")));
    else if (text) cell.append(column.numeric || column.word ? text : element("span", { className: "clamped" }, ...breakable(text)));
    line.append(cell);
  }
  line.onclick = (event) => {
    if (event.target.closest("button") || getSelection().isCollapsed) toggleRow(row);
  };
  row.line = line;
  return line;
}

function toggleRow(row) {
  if (!view.open.delete(row.id)) view.open.add(row.id);
  remember(view, { step: false });
  showDetails(row);
  if (view.open.has(row.id)) reveal(row);
}

// Make the document agree with `view.open` about one row of this page.
function showDetails(row) {
  const isOpen = view.open.has(row.id);
  row.line.classList.toggle("open", isOpen);
  row.line.querySelector("button").ariaExpanded = String(isOpen);
  if (!isOpen) return close(row.id);
  const isNew = !opened.has(row.id);
  if (isNew) {
    const link = addressOf({ open: [row.id] });
    opened.set(row.id, { line: element("tr", { className: "detail" }, rowDetails(row, factsOf(row), link)) });
  }
  const details = opened.get(row.id);
  details.line.cells[0].colSpan = shownColumns.length;
  row.line.after(details.line);
  if (isNew && row.replay) details.unmount = mountReplay(details.line.querySelector(".replay-box"), row);
}

function close(id) {
  opened.get(id)?.unmount?.();
  opened.get(id)?.line.remove();
  opened.delete(id);
}

function factsOf(row) {
  const values = columns.filter((column) => column.optional).map((column) => {
    const name = data.synonyms[column.title] && data.glossary[column.title];
    return [name ? `${name} (${column.title})` : column.title, textOf(column, column.value(row))];
  });
  const tags = (row.tags ?? []).map((tag) => tag.split(/: (.*)/s)).map(([name, value]) => [capitalised(name), value ?? ""]);
  return [...values.filter(([, text]) => text), ...tags];
}

// Show as much of the details as fits, but never scroll the row itself out of sight. They grow as
// pictures load, so this goes on until the reader does something.
function reveal(row) {
  const details = opened.get(row.id).line;
  const scroll = () => {
    if (!details.isConnected) return;
    const above = row.line.getBoundingClientRect().top - table.tHead.offsetHeight;
    const below = details.getBoundingClientRect().bottom - innerHeight;
    scrollBy(0, Math.min(above, Math.max(below, 0)));
  };
  const growth = new ResizeObserver(scroll);
  growth.observe(details);
  for (const type of ["wheel", "pointerdown", "keydown", "popstate"]) {
    addEventListener(type, () => growth.disconnect(), { once: true, capture: true, passive: true });
  }
  scroll();
}

// The whole table

function draw() {
  const fitting = columnsThatFit();
  if (fitting.length !== shownColumns?.length) {
    shownColumns = fitting;
    table.tHead.rows[0].replaceChildren(...fitting.map(heading));
  }
  shownColumns.forEach(({ title }, index) => {
    table.tHead.rows[0].cells[index].ariaSort = { [`${title} up`]: "ascending", [`${title} down`]: "descending" }[view.sort] ?? null;
  });
  const rows = selectedRows();
  const first = pageNumber(rows.length) * PAGE_ROWS - PAGE_ROWS;
  const page = rows.slice(first, first + PAGE_ROWS);
  table.tBodies[0].replaceChildren(...page.map(tableRow));
  page.forEach(showDetails);
  shownIds = new Set(page.map((row) => row.id));
  for (const id of opened.keys()) if (!view.open.has(id)) close(id);

  const among = rows.length < data.rows.length ? `, out of ${counted(data.rows.length)}` : "";
  byId("count").textContent = rows.length
    ? `${counted(first + 1)} to ${counted(first + page.length)} of ${counted(rows.length)}${among}`
    : "Nothing matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = byId("next-below").hidden = first + PAGE_ROWS >= rows.length;
  byId("previous").hidden = byId("next").hidden = rows.length <= PAGE_ROWS;
  byId("previous").onclick = () => turnTo(first / PAGE_ROWS);
  byId("next").onclick = byId("next-below").onclick = () => turnTo(first / PAGE_ROWS + 2);
  byId("clear").hidden = !FILTERS.some((name) => view[name]);
  for (const name of [...FILTERS, "sort"]) if (byId(name).value !== view[name]) byId(name).value = view[name];
}

function pageNumber(rowCount) {
  return Math.max(1, Math.min(parseInt(view.page) || 1, Math.ceil(rowCount / PAGE_ROWS)));
}

function turnTo(page) {
  change({ page: page > 1 ? String(page) : "" });
  byId("count").scrollIntoView({ block: "nearest" });
}

function change(settings, step = true) {
  view = { ...view, page: "", ...settings };
  remember(view, { step });
  draw();
}

// On arriving by a link, Back or Forward. A link to a row leads to the page that has it.
function followAddress() {
  view = viewInAddress();
  const wanted = history.state?.visited ? undefined : [...view.open].at(-1);
  const place = selectedRows().findIndex((row) => row.id === wanted);
  if (place >= 0) view.page = place < PAGE_ROWS ? "" : String(Math.floor(place / PAGE_ROWS) + 1);
  remember(view, { step: false });
  byId("unknown-row").hidden = wanted === undefined || rowsById.has(wanted);
  byId("unknown-row").textContent = `This report has no row named ${wanted}.`;
  draw();
  if (!shownIds.has(wanted)) return;
  rowsById.get(wanted).line.querySelector("button").focus({ preventScroll: true });
  reveal(rowsById.get(wanted));
}

const pen = element("canvas").getContext("2d");
pen.font = `bold ${getComputedStyle(table).fontSize} ${getComputedStyle(table).fontFamily}`;
for (const column of columns) prepare(column, pen);
data.rows.sort(mostUrgentFirst);
offerChoices();

// One spell of typing is one step for Back.
let isTyping = false;
byId("search").oninput = () => {
  change({ search: byId("search").value }, !isTyping);
  isTyping = true;
};
byId("search").onblur = () => (isTyping = false);
for (const name of ["outcome", "change", "cause", "sort"]) byId(name).oninput = () => change({ [name]: byId(name).value });
byId("filters").onsubmit = (event) => event.preventDefault();
byId("clear").onclick = () => {
  change(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  byId("search").focus();
};
addEventListener("popstate", () => {
  isTyping = false;
  followAddress();
});
addEventListener("resize", () => columnsThatFit().length === shownColumns.length || draw());
followAddress();
