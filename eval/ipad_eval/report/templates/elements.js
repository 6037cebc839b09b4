// All text goes into the page through `element`, and so stays text.
const byId = (id) => document.getElementById(id);
const counted = (count) => count.toLocaleString("en");
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Text whose lines may break within ParkedObstacleTwoWays, but not within "2.5 s".
function breakable(text) {
  return text.split(/(\d [sm](?:\/s)?\b)/).flatMap((part, index) => index % 2
    ? element("span", { className: "quantity" }, part)
    : part.split(/(?<=[a-z])(?=[A-Z])/).flatMap((word, place) => (place ? [element("wbr"), word] : word)));
}
