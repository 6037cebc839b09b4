// A stored drive in the page. docs/stored-drives.md describes its tables.
const STEP_S = 0.05;
const KINDS = ["car", "van", "truck", "emergency vehicle", "cyclist", "pedestrian", "cone", "barrier", "warning sign", "object", "car door"];
const INTEGERS = { i1: Int8Array, i2: Int16Array, i4: Int32Array, i8: BigInt64Array };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const seconds = (step) => `${(Math.round(step / 2) / 10).toFixed(1)} s`;

/** The point that is so far ahead of a pose, and to its left. */
function toWorld({ x_m, y_m, heading_rad }, ahead, left = 0) {
  const [cos, sin] = [Math.cos(heading_rad), Math.sin(heading_rad)];
  return [x_m + ahead * cos - left * sin, y_m + ahead * sin + left * cos];
}

/** Front left, rear left, rear right and front right. */
const cornersOf = (body) =>
  [[1, 1], [-1, 1], [-1, -1], [1, -1]].map(([a, b]) => toWorld(body, (a * body.length_m) / 2, (b * body.width_m) / 2));

/** The last row from `first` to `last` whose value is at most `wanted`, or else the first. */
function rowAt(values, wanted, first = 0, last = values.length - 1) {
  while (first < last) {
    const middle = (first + last + 1) >> 1;
    if (values[middle] <= wanted) first = middle;
    else last = middle - 1;
  }
  return first;
}

const rowOf = (table, row) => Object.fromEntries(Object.entries(table).map(([name, column]) => [name, column[row]]));
const rowsOf = (table) => Array.from(Object.values(table ?? {})[0] ?? [], (_, row) => rowOf(table, row));

/** The first and last row of each run of equal values. */
function runsOf(values = []) {
  const runs = new Map();
  values.forEach((value, row) => runs.set(value, [runs.get(value)?.[0] ?? row, row]));
  return runs;
}

function interpolated(table, step, first = 0, last = table.step.length - 1) {
  const before = rowAt(table.step, step, first, last);
  const after = Math.min(before + 1, last);
  const share = clamp((step - table.step[before]) / (table.step[after] - table.step[before] || 1), 0, 1);
  return Object.fromEntries(Object.entries(table).map(([name, column]) =>
    [name, column[before] + (name === "lamps" ? 0 : share * (column[after] - column[before]))]));
}

/** Each array of an .npz file of integers, flat. */
async function arraysIn(bytes) {
  const [view, text, arrays] = [new DataView(bytes.buffer), new TextDecoder(), {}];
  for (let at = 0; view.getUint32(at, true) === 0x04034b50;) {
    const nameEnd = at + 30 + view.getUint16(at + 26, true);
    const start = nameEnd + view.getUint16(at + 28, true);
    const name = text.decode(bytes.subarray(at + 30, nameEnd - ".npy".length));
    at = start + view.getUint32(at + 18, true);
    const stream = new Blob([bytes.subarray(start, at)]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
    const npy = await new Response(stream).arrayBuffer();
    const dataStart = 10 + new DataView(npy).getUint16(8, true);
    const [, type] = text.decode(npy.slice(10, dataStart)).match(/'descr': '.(\w+)'/);
    arrays[name] = new (INTEGERS[type] ?? Uint8Array)(npy, dataStart);
  }
  return arrays;
}

function restored(lines, columns) {
  const count = lines.length / Object.keys(columns).length;
  return Object.fromEntries(Object.entries(columns).map(([name, { unit, sums, missing }], line) => {
    const values = Float64Array.from(lines.subarray(line * count, (line + 1) * count), Number);
    for (let sum = 0; sum < sums; sum++) {
      for (let row = 1; row < count; row++) values[row] += values[row - 1];
    }
    return [name, values.map((value) => (value === missing ? NaN : value * unit))];
  }));
}

/** A page that is opened from disk cannot fetch, so the drive comes as a script. */
async function loadDrive(url) {
  const script = element("script", { src: url });
  await new Promise((resolve, reject) => {
    Object.assign(script, { onload: resolve, onerror: reject });
    document.head.append(script);
  }).finally(() => script.remove());
  const arrays = await arraysIn(Uint8Array.from(atob(script.drive), (character) => character.charCodeAt(0)));
  const header = JSON.parse(new TextDecoder().decode(arrays.header));
  const tables = Object.entries(header.tables).map(([name, columns]) => [name, restored(arrays[name], columns)]);
  return new Drive(Object.fromEntries(tables), header.vehicle);
}

class Drive {
  /** A baseline's outline has only the tables `ego`, `actors` and `tracks`. */
  constructor(tables, vehicle) {
    Object.assign(this, { tables, vehicle, lastStep: tables.ego.step.at(-1) });
    const tracks = runsOf(tables.tracks.id);
    this.actors = rowsOf(tables.actors).map((body) => ({ body, rows: tracks.get(body.id) }));
    this.lights = runsOf(tables.lights?.light);
    const next = { pose: 0, proposal: 0, score: 0, corner: 0 };
    this.plans = rowsOf(tables.plans).map((plan) => {
      const first = { ...next };
      next.pose += plan.poses;
      next.proposal += plan.poses * plan.proposals;
      next.score += plan.scores;
      next.corner += 8 * plan.key_agent_steps;
      return { ...plan, first };
    });
  }

  /** The ego as a body, whose pose is its centre's. After its last step it stays there. */
  ego(step) {
    const axle = interpolated(this.tables.ego, step);
    const [x_m, y_m] = toWorld(axle, this.vehicle.rear_axle_to_centre_m);
    return { ...axle, ...this.vehicle, x_m, y_m, height_m: 1.5, kind: 0 };
  }

  others(step) {
    const { tracks } = this.tables;
    step = Math.min(step, this.lastStep);
    return this.actors
      .filter(({ rows: [first, last] }) => tracks.step[first] <= step && step <= tracks.step[last])
      .map(({ body, rows }) => ({ ...interpolated(tracks, step, ...rows), ...body }));
  }

  /** The points of the ego's rear axle, or of an actor's centre, over its whole life. */
  path(id) {
    const table = id === undefined ? this.tables.ego : this.tables.tracks;
    const [first, last] = id === undefined ? [0, table.step.length - 1] : this.actors.find(({ body }) => body.id === id)?.rows ?? [0, -1];
    return Array.from({ length: last - first + 1 }, (_, row) => [table.x_m[first + row], table.y_m[first + row]]);
  }

  /** 0 to 3 for green, yellow, red and off; undefined if it is not known. */
  lightColour(light, step) {
    const rows = this.lights.get(light);
    return rows && this.tables.lights.colour[rowAt(this.tables.lights.step, step, ...rows)];
  }

  /** The plan in force, as points in the world. Its proposals come worst first. */
  plan(step) {
    const plan = this.plans.length && this.plans[rowAt(this.tables.plans.step, step)];
    if (!plan?.poses) return null;
    const origin = interpolated(this.tables.ego, plan.step);
    const points = (table, first, count) =>
      Array.from({ length: count }, (_, row) => toWorld(origin, table.x_m[first + row], table.y_m[first + row]));
    const line = (table, first) => [toWorld(origin, 0), ...points(table, first, plan.poses)];
    const proposals = Array.from({ length: plan.proposals }, (_, index) => ({
      points: line(this.tables.proposal_poses, plan.first.proposal + index * plan.poses),
      share: plan.scores ? this.tables.scores.share[plan.first.score + index] : NaN,
    }));
    const keyAgents = Array.from({ length: 2 * plan.key_agent_steps }, (_, index) => ({
      points: points(this.tables.key_agents, plan.first.corner + 4 * index, 4),
      wouldHit: index < plan.key_agent_steps,
    }));
    return {
      points: line(this.tables.plan_poses, plan.first.pose),
      proposals: proposals.sort((a, b) => (a.share || 0) - (b.share || 0)),
      keyAgents: keyAgents.filter((each) => each.points.flat().every(Number.isFinite)),
    };
  }
}

/** The first step at which the two cars are further apart than this; null if they never are. */
function partingStep(one, other, apart_m) {
  for (let step = 0; step <= Math.min(one.lastStep, other.lastStep); step++) {
    const [a, b] = [one.ego(step), other.ego(step)];
    if (Math.hypot(a.x_m - b.x_m, a.y_m - b.y_m) > apart_m) return step;
  }
  return null;
}
