// The replay inside an opened row. `mountReplay(box, row)` returns the function that ends it.
const mountReplay = (() => {
{% for part in ("drive", "scene", "above", "cameras", "timeline", "player") %}
{% include "replay/" ~ part ~ ".js" %}

{% endfor %}
return mount;
})();
