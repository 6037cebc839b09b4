// The table of results. Only one page of rows is in the document, and all text goes in as text.
const PAGE_ROWS = 250;
const MOST_URGENT_FIRST = ["regressed", "incomplete", "undecided", "no result", "failed", "flaky", "new", "improved", "unchanged", "passed"];
const byId = (id) => document.getElementById(id);
const collator = new Intl.Collator("en", { numeric: true });

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const causes = (row) => [...new Set((row.incidents ?? []).map((each) => each.cause))].join(", ");
const urgency = (word) => MOST_URGENT_FIRST.indexOf(word);
const compared = data.rows.some((row) => row.change);
const columns = [
  { title: "Name", value: (row) => row.id },
  { title: "Outcome", value: (row) => row.outcome, word: true },
  ...(compared ? [{ title: "Change", value: (row) => row.change, word: true }] : []),
  { title: data.metric, value: (row) => row.score },
  ...data.columns.map((name) => ({ title: name, value: (row) => row.values[name] })),
  { title: "Cause", value: (row) => row.summary ?? causes(row) },
];
for (const column of columns) {
  column.numeric = data.rows.some((row) => typeof column.value(row) === "number");
}
for (const row of data.rows) {
  const texts = columns.filter((column) => !column.numeric).map((column) => column.value(row));
  row.text = [...texts, row.tags, ...(row.incidents ?? []).map((each) => each.actor)].join(" ").toLowerCase();
}
data.rows.sort((a, b) =>
  urgency(a.change) - urgency(b.change) || urgency(a.outcome) - urgency(b.outcome) || a.score - b.score);

let firstShown = 0;

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const rows = data.rows.filter((row) =>
    ["outcome", "change"].every((key) => !byId(key).value || row[key] === byId(key).value) &&
    words.every((word) => row.text.includes(word)));
  const page = rows.slice(firstShown, firstShown + PAGE_ROWS);
  byId("results").tBodies[0].replaceChildren(...page.map(tableRow));
  const [from, to, total] = [firstShown + 1, firstShown + page.length, rows.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = rows.length ? `${from} to ${to} of ${total}` : "Nothing matches";
  byId("previous").disabled = firstShown === 0;
  byId("next").disabled = firstShown + PAGE_ROWS >= rows.length;
  byId("previous").hidden = byId("next").hidden = rows.length <= PAGE_ROWS;
}

function showFrom(first) {
  firstShown = first;
  draw();
}

function tableRow(row) {
  const toggle = element("button", { ariaExpanded: "false" }, row.id);
  const line = element("tr", { className: "row" }, element("td", {}, toggle));
  for (const column of columns.slice(1)) {
    const value = column.value(row) ?? "";
    const text = typeof value === "number" ? value.toFixed(data.decimals) : value;
    const cell = element("td", { className: column.numeric ? "number" : "" }, text);
    if (column.word) cell.dataset.word = value;
    line.append(cell);
  }
  line.onclick = () => {
    const wasOpen = toggle.ariaExpanded === "true";
    toggle.ariaExpanded = String(!wasOpen);
    if (wasOpen) {
      row.unmount?.();
      return line.nextSibling.remove();
    }
    const detail = element("tr", { className: "detail" }, details(row));
    const reveal = () => detail.scrollIntoView({ block: "nearest" });
    line.after(detail);
    if (row.replay) row.unmount = mountReplay(detail.querySelector(".replay-box"), row);
    // A picture or video has no height until it has loaded.
    for (const type of ["load", "loadedmetadata"]) detail.addEventListener(type, reveal, true);
    reveal();
  };
  return line;
}

function details(row) {
  const cell = element("td", { colSpan: columns.length });
  for (const { cause, message, time_s, actor } of row.incidents ?? []) {
    const when = time_s === null ? "" : ` at ${time_s.toFixed(2)} s`;
    const heading = element("strong", {}, `${cause}${when}${actor ? `, ${actor}` : ""}`);
    cell.append(element("p", {}, heading, message ? `: ${message}` : ""));
  }
  for (const note of row.notes ?? []) cell.append(element("p", {}, note));
  if (row.tags) cell.append(element("p", {}, row.tags));
  if (row.replay) cell.append(element("div", { className: "replay-box" }));
  for (const { url, caption } of row.media ?? []) {
    const medium = url.endsWith(".mp4")
      ? element("video", { src: url, controls: true, muted: true, autoplay: true, loop: true })
      : element("img", { src: url, alt: caption });
    cell.append(element("figure", {}, medium, element("figcaption", {}, caption)));
  }
  (row.attempts ?? []).forEach(({ fault, message, stack }, index) => {
    const summary = `Attempt ${index + 1}, fault of the ${fault}: ${message}`;
    cell.append(stack
      ? element("details", {}, element("summary", {}, summary), element("pre", {}, stack))
      : element("p", {}, summary));
  });
  if (row.command) {
    const command = element("pre", {}, row.command);
    const copy = element("button", {}, "Copy");
    copy.onclick = () => {
      getSelection().selectAllChildren(command);
      navigator.clipboard?.writeText(row.command).catch(() => {});
    };
    cell.append(element("div", { className: "command" }, command, copy));
  }
  if (!cell.children.length) cell.append(element("p", {}, "Nothing went wrong."));
  return cell;
}

function sortBy(column, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = column.numeric
    ? (a, b) => (a ?? -Number.MAX_VALUE) - (b ?? -Number.MAX_VALUE)
    : (a, b) => collator.compare(a ?? "", b ?? "");
  data.rows.sort((a, b) => sign * compare(column.value(a), column.value(b)));
  showFrom(0);
}

for (const column of columns) {
  const title = element("button", {}, column.title.replaceAll("_", " "));
  const heading = element("th", { className: column.numeric ? "number" : "" }, title);
  heading.onclick = () => sortBy(column, heading);
  byId("results").tHead.rows[0].append(heading);
}
for (const key of ["outcome", "change"]) {
  for (const word of MOST_URGENT_FIRST) {
    const count = data.rows.filter((row) => row[key] === word).length;
    if (count) byId(key).append(new Option(`${word} (${count.toLocaleString("en")})`, word));
  }
}
byId("change").hidden = !compared;
for (const id of ["search", "outcome", "change"]) byId(id).oninput = () => showFrom(0);
byId("previous").onclick = () => showFrom(firstShown - PAGE_ROWS);
byId("next").onclick = () => showFrom(firstShown + PAGE_ROWS);
draw();
