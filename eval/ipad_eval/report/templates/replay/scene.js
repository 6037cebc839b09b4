// What both views draw: the ground as shapes of points [x, y, z], and the colours of everything.
const INK = {
  terrain: "#232d2a", sky: "#3b4a5e", road: "#474d56", side: "#3b4149", pavement: "#666c74",
  white: "#dfe3e8", yellow: "#e3c04b", kerb: "#8b9199", route: "#ffffff1c", dark: "#14181d",
  candidate: "#3d8bff", baseline: "#2fc98a", plan: "#35e6ff", unrated: "#c8ccd4",
  vehicle: "#d5d9e0", person: "#ff7ad9", obstacle: "#ff9d3d", emergency: "#fff08a",
  expected: "#ff8a8a", sign: "#b3372f", hit: "#ff4040", blocking: "#ffc93d",
};
const LIGHT_INKS = ["#35e06a", "#ffd23d", "#ff4545", "#777"];
const SCORE_INKS = ["#6a3fd0", "#9a3fc4", "#c44aa6", "#e2637f", "#f5875b", "#fcb23f", "#f4e33a"];
// By the flags of `LaneKind`, in the order of painting.
const SURFACES = [[8 | 64, INK.pavement], [2 | 4 | 16 | 128, INK.side], [1 | 32, INK.road]];
// By `Marking`: how far each of its lines is to the left, and whether it is broken.
const MARKINGS = [[], [[0, false]], [[0, true]], [[0.14, false], [-0.14, false]], [[0.14, false], [-0.14, true]], [[0.14, true], [-0.14, false]], [[0.14, true], [-0.14, true]], [[0, false]]];
const KERB = 7;
const DASH_M = 3;

const scoreInk = (share) => SCORE_INKS[Math.round(clamp(share, 0, 1) * (SCORE_INKS.length - 1))] ?? INK.unrated;
const kindInk = (kind) => (kind < 3 ? INK.vehicle : kind === 3 ? INK.emergency : kind < 6 ? INK.person : INK.obstacle);
const between = (a, b, share) => a.map((value, axis) => value + share * (b[axis] - value));

/** False for what is further above or below a place than a steep road could climb. An outline has no heights. */
const onLevel = (place, x, y, z) => !(Math.abs(z - place.z_m) > 3.5 + 0.15 * Math.hypot(x - place.x_m, y - place.y_m));

function shape(points, properties) {
  const middle = between(points[0], points[points.length >> 1], 0.5);
  const reach = Math.max(...points.map(([x, y]) => Math.hypot(x - middle[0], y - middle[1])));
  return { points, middle, reach, ...properties };
}

/** The painted parts of a line from `a` to `b`, which begins so far along a broken marking. */
function dashes(a, b, along) {
  const [length, found] = [Math.hypot(b[0] - a[0], b[1] - a[1]) || 1e-9, []];
  for (let start = -(along % (2 * DASH_M)); start < length; start += 2 * DASH_M) {
    if (start + DASH_M > 0) found.push([start, start + DASH_M].map((at) => between(a, b, clamp(at / length, 0, 1))));
  }
  return found;
}

function groundOf({ lanes, crosswalks, stop_lines, route }) {
  const [areas, lines, points] = [SURFACES.map(() => []), [], rowsOf(lanes)];
  const edge = (point, sign, further = 0) => {
    const scale = sign + further / (Math.hypot(point.left_x_m, point.left_y_m) || 1);
    return [point.x_m + scale * point.left_x_m, point.y_m + scale * point.left_y_m, point.z_m];
  };
  let along = 0;
  points.slice(1).forEach((end, index) => {
    const start = points[index];
    if (start.piece !== end.piece) return void (along = 0);
    const surface = SURFACES.findIndex(([kinds]) => kinds & start.kind);
    const apron = start.junction && start.kind === 1 ? 1.5 : 0; // It fills the gaps between a junction's lanes.
    areas[surface].push(shape([edge(start, 1, apron), edge(start, -1), edge(end, -1), edge(end, 1, apron)], { ink: SURFACES[surface][1] }));
    for (const [side, sign] of [["left", 1], ["right", -1]]) {
      const marking = start[`${side}_marking`];
      const ink = marking === KERB ? INK.kerb : start[`${side}_yellow`] ? INK.yellow : INK.white;
      for (const [offset, broken] of MARKINGS[marking]) {
        const ends = [edge(start, sign, offset), edge(end, sign, offset)];
        lines.push(...(broken ? dashes(...ends, along) : [ends]).map((each) => shape(each, { ink })));
      }
    }
    along += Math.hypot(end.x_m - start.x_m, end.y_m - start.y_m);
  });
  const corners = rowsOf(crosswalks).map(({ x_m, y_m, z_m }) => [x_m, y_m, z_m]);
  const stripes = [];
  for (let row = 0; row < corners.length; row += 4) {
    const [a, b, c, d] = corners.slice(row, row + 4);
    const count = 2 * Math.round(Math.hypot(b[0] - a[0], b[1] - a[1])) + 1;
    for (let stripe = 0; stripe < count; stripe += 2) {
      const [from, to] = [stripe / count, (stripe + 1) / count];
      stripes.push(shape([between(a, b, from), between(a, b, to), between(d, c, to), between(d, c, from)], { ink: "#7d838c" }));
    }
  }
  const stops = rowsOf(stop_lines).map((line) =>
    shape(cornersOf({ ...line, length_m: 0.7, width_m: 0.9 * line.width_m }).map((point) => [...point, line.z_m]), { line }));
  return { areas: [...areas.flat(), ...stripes], lines, stops, route: rowsOf(route).map(({ x_m, y_m }) => [x_m, y_m]) };
}

/** The ground around a place, with the stop lines in their lights' colours. */
function groundNear(ground, place, reach_m, drive, step, levelOf = place) {
  const near = ({ middle: [x, y, z], reach }) =>
    Math.hypot(x - place.x_m, y - place.y_m) < reach_m + reach && (z < levelOf.z_m || onLevel(levelOf, x, y, z - 0.15 * reach));
  const lit = (stop) => ({ ...stop, ink: LIGHT_INKS[drive.lightColour(stop.line.light, step)] ?? INK.white });
  return { areas: ground.areas.filter(near), lines: ground.lines.filter(near), stops: ground.stops.filter(near).map(lit) };
}

/** An actor that an incident names, as `ink` and `label`. */
function markOf(incidents, id, step) {
  const own = incidents.filter((each) => each.actor_id === id);
  const [incident] = own.sort((a, b) => !a.hit - !b.hit || Math.abs(a.step - step) - Math.abs(b.step - step));
  if (!incident) return null;
  return incident.hit ? { ink: INK.hit, label: `hit at ${seconds(incident.step)}` } : { ink: INK.blocking, label: "in the way" };
}

/** A canvas's context, sized to the screen, to be drawn on in CSS pixels. Null while it is hidden. */
function freshContext(canvas) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  if (!width || !height) return null;
  Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return Object.assign(context, { lineJoin: "round", font: "600 12px system-ui, sans-serif", textBaseline: "middle" });
}

function trace(context, points) {
  points.forEach(([x, y], index) => (index ? context.lineTo(x, y) : context.moveTo(x, y)));
}

function stroke(context, points, ink, width, closed = false) {
  context.beginPath();
  trace(context, points);
  if (closed) context.closePath();
  Object.assign(context, { strokeStyle: ink, lineWidth: width }).stroke();
}

function fill(context, points, ink) {
  context.beginPath();
  trace(context, points);
  Object.assign(context, { fillStyle: ink }).fill();
}

/** Many shapes, with one path for each run of a colour. Areas are outlined too, to close their seams. */
function paint(context, shapes, pixelsOf, lineWidth, filled) {
  context.lineWidth = lineWidth;
  shapes.forEach(({ points, ink }, index) => {
    if (ink !== shapes[index - 1]?.ink) context.beginPath();
    trace(context, pixelsOf(points));
    if (filled) context.closePath();
    if (ink === shapes[index + 1]?.ink) return;
    Object.assign(context, { fillStyle: ink, strokeStyle: ink }).stroke();
    if (filled) context.fill();
  });
}

function label(context, text, [x, y], ink) {
  const width = context.measureText(text).width + 10;
  x = clamp(x, 2, context.canvas.clientWidth - width - 2);
  context.beginPath();
  context.roundRect(x, y - 9, width, 18, 4);
  Object.assign(context, { fillStyle: "#14181dd9" }).fill();
  Object.assign(context, { fillStyle: ink }).fillText(text, x + 5, y + 1);
}
