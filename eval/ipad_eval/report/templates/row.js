// What an opened row shows.
const COPIED_FOR_MS = 2500;

function rowDetails(row, facts, link) {
  const cell = element("td");
  if (row.objection) cell.append(element("p", { className: "objection" }, row.objection));
  if (row.incidents) cell.append(element("ul", {}, ...row.incidents.map(incidentItem)));
  if (row.lapses) {
    cell.append(element("p", {}, row.incidents ? "Other sub-scores below 1:" : "It passed, with sub-scores below 1:"));
    cell.append(element("ul", {}, ...row.lapses.map(incidentItem)));
  }
  for (const note of row.notes ?? []) cell.append(element("p", {}, note));
  if (!cell.children.length && row.outcome === "passed") cell.append(element("p", {}, "Nothing went wrong."));
  if (row.replay) cell.append(element("div", { className: "replay-box" }));
  if (row.media) cell.append(element("div", { className: "media" }, ...row.media.map(figure)));
  cell.append(element("dl", { className: "facts" }, ...facts.map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value)))));
  cell.append(...(row.attempts ?? []).map(attemptItem));

  const status = element("span", { role: "status" });
  const actions = element("div", { className: "actions" });
  if (row.command) {
    const command = element("pre", {}, row.command);
    const label = element("small", {}, "To run it again, from the folder that this run was started in:");
    cell.append(element("div", { className: "command" }, label, command));
    actions.append(copyButton("Copy command", row.command, status));
  }
  actions.append(copyButton("Copy link", link, status));
  for (const { url, caption } of row.links ?? []) actions.append(element("a", { href: url }, caption));
  actions.append(status);
  cell.append(actions);
  return cell;
}

// The moment and the actor follow only where the message lacks them.
function incidentItem({ cause, message = "", time_s, actor }) {
  const when = time_s === undefined || /\bat [\d.]+ s\b/.test(message) ? "" : ` at ${time_s.toFixed(1)} s`;
  const who = actor && !message.includes(actor) ? [element("small", {}, ` (${actor})`)] : [];
  const heading = element("strong", {}, capitalised(cause) + when);
  return element("li", {}, heading, ...breakable(message && `: ${message}`), ...who);
}

function figure({ url, caption }) {
  const medium = url.endsWith(".mp4")
    ? element("video", { src: url, controls: true, muted: true, loop: true, preload: "auto" })
    : element("img", { src: url, alt: caption });
  const words = element("figcaption", {}, caption);
  medium.onerror = () => {
    words.textContent = `${decodeURIComponent(url)} cannot be shown. Keep this page in its run's folder.`;
    medium.remove();
  };
  return element("figure", {}, url.endsWith(".mp4") ? medium : element("a", { href: url }, medium), words);
}

function attemptItem({ fault, message, stack }, index) {
  const summary = `Attempt ${index + 1}, fault of the ${fault}: ${message}`;
  return stack
    ? element("details", {}, element("summary", {}, summary), element("pre", {}, stack))
    : element("p", {}, summary);
}

// Where the browser forbids the clipboard, the text is shown and selected for the reader to copy.
function copyButton(label, text, status) {
  const button = element("button", {}, label);
  button.onclick = async () => {
    clearTimeout(status.timer);
    try {
      await navigator.clipboard.writeText(text);
      status.textContent = "Copied";
      status.timer = setTimeout(() => status.replaceChildren(), COPIED_FOR_MS);
    } catch {
      const shown = element("pre", {}, text);
      status.replaceChildren("Press Ctrl+C or ⌘C to copy this:", shown);
      getSelection().selectAllChildren(shown);
    }
  };
  return button;
}
