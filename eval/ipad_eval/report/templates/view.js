// What the table shows: its filters, order, page and open rows. The address holds all of it, as
// in report.html#cause=red+light&row=NAME, so that Back, reloading and links restore it.
const FILTERS = ["search", "outcome", "change", "cause"];
const SETTINGS = [...FILTERS, "sort", "page"];

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(SETTINGS.map((name) => [name, given.get(name) ?? ""]));
  return { ...view, open: new Set(given.getAll("row")) };
}

function addressOf(view) {
  const settings = SETTINGS.filter((name) => view[name]).map((name) => [name, view[name]]);
  const address = new URL(location.href);
  address.hash = new URLSearchParams([...settings, ...[...view.open].map((id) => ["row", id])]);
  return address.href;
}

// A step is what Back undoes. An entry without `visited` is a link that was followed or typed.
function remember(view, { step }) {
  const address = addressOf(view);
  history[step && address !== location.href ? "pushState" : "replaceState"]({ visited: true }, "", address);
}
