// The bird's-eye view.
const FOLLOW_SPAN_M = 48;
const LEAST_PX = 6; // Smaller bodies are drawn at this size.

/** Where the views from above look. In a gate both share one, so that they pan and zoom together. */
class Viewpoint {
  constructor(points) {
    const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]).sort((a, b) => a - b));
    this.extent = { x_m: (xs[0] + xs.at(-1)) / 2, y_m: (ys[0] + ys.at(-1)) / 2, width_m: xs.at(-1) - xs[0], height_m: ys.at(-1) - ys[0] };
    this.reset(true);
  }

  /** Following has the car point up the page. Otherwise the whole drive shows, with north up. */
  reset(following) {
    Object.assign(this, { following, zoom: 1, pan: [0, 0] });
  }

  /** `about` is in pixels from the middle of the view. */
  zoomBy(factor, about = [0, 0]) {
    factor = clamp(this.zoom * factor, 1 / 8, this.following ? 16 : 256) / this.zoom;
    this.zoom *= factor;
    this.pan = this.pan.map((shift, axis) => about[axis] + (shift - about[axis]) * factor);
  }

  projection(ego, width, height) {
    const { extent, pan } = this;
    const centre = this.following ? ego : { ...extent, heading_rad: Math.PI / 2 };
    const fitted = Math.min(width / (extent.width_m + 30), height / (extent.height_m + 30));
    const scale = this.zoom * (this.following ? height / FOLLOW_SPAN_M : fitted);
    const [left, top] = [width / 2 + pan[0], height * (this.following ? 0.66 : 0.5) + pan[1]];
    const [cos, sin] = [Math.cos(centre.heading_rad), Math.sin(centre.heading_rad)];
    const pixel = ([x, y]) => {
      const [east, north] = [x - centre.x_m, y - centre.y_m];
      return [left - scale * (north * cos - east * sin), top - scale * (east * cos + north * sin)];
    };
    const [x_m, y_m] = toWorld(centre, (top - height / 2) / scale, (left - width / 2) / scale);
    return { pixel, scale, middle: { x_m, y_m }, reach_m: Math.hypot(width, height) / 2 / scale };
  }
}

class Above {
  /** `side` has a drive, its incidents, ground and ink; `other` is the side that it is compared with. */
  constructor(side, other, viewpoint, redraw) {
    Object.assign(this, { side, other, viewpoint, pointer: null, paths: new Map() });
    const canvas = (this.canvas = element("canvas", { tabIndex: 0, role: "img" }));
    const place = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      const [before, now] = [this.pointer, (this.pointer = place(event))];
      if (before && canvas.hasPointerCapture(event.pointerId)) viewpoint.pan = viewpoint.pan.map((shift, axis) => shift + now[axis] - before[axis]);
      redraw();
    };
    canvas.onpointerleave = () => {
      this.pointer = null;
      redraw();
    };
    // The wheel scrolls the page until the view has been clicked.
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      const anchor = [canvas.clientWidth / 2, canvas.clientHeight * (viewpoint.following ? 0.66 : 0.5)];
      viewpoint.zoomBy(2 ** clamp(-event.deltaY / 200, -0.4, 0.4), place(event).map((at, axis) => at - anchor[axis]));
      redraw();
    }, { passive: false });
  }

  draw(step) {
    const context = freshContext(this.canvas);
    if (!context) return;
    const { drive, ground, incidents, ink } = this.side;
    const [width, height, ego] = [this.canvas.clientWidth, this.canvas.clientHeight, drive.ego(step)];
    const { pixel, scale, middle, reach_m } = this.viewpoint.projection(ego, width, height);
    const pixels = (points) => points.map(pixel);
    const pathOf = (side, id) => pixels(this.pathOf(side.drive, id));

    Object.assign(context, { fillStyle: INK.terrain }).fillRect(0, 0, width, height);
    const near = groundNear(ground, middle, reach_m, drive, step, ego);
    paint(context, near.areas, pixels, 0.8, true);
    if (scale > 1) paint(context, near.lines, pixels, Math.max(0.13 * scale, 0.4), false);
    stroke(context, pixels(ground.route), INK.route, Math.max(2.2 * scale, 7));
    paint(context, near.stops, pixels, 1, true);
    for (const { line } of near.stops.filter(({ line }) => line.sign >= 0)) {
      const octagon = Array.from({ length: 8 }, (_, corner) => {
        const angle = ((corner + 0.5) * Math.PI) / 4;
        return pixel(toWorld(line, 0.8 * Math.cos(angle) - 1.6, 0.8 * Math.sin(angle)));
      });
      fill(context, octagon, INK.sign);
      stroke(context, octagon, INK.white, 0.1 * scale, true);
    }

    for (const side of [this.other, this.side].filter(Boolean)) stroke(context, pathOf(side), `${side.ink}b0`, 2);
    context.setLineDash([3, 4]);
    for (const { actor_id, hit } of incidents) if (hit) stroke(context, pathOf(this.side, actor_id), `${INK.hit}b0`, 1.5);
    context.setLineDash([]);

    const body = (each, fillInk) => this.drawBody(context, each, fillInk, pixels, scale);
    const others = drive.others(step).map((each) => ({ ...each, mark: markOf(incidents, each.id, step) }));
    for (const each of others) {
      context.globalAlpha = onLevel(ego, each.x_m, each.y_m, each.z_m) ? 1 : 0.25;
      body(each, each.mark?.ink ?? kindInk(each.kind));
    }
    context.globalAlpha = 1;
    if (this.other && step <= this.other.drive.lastStep) stroke(context, pixels(cornersOf(this.other.drive.ego(step))), this.other.ink, 2, true);
    body(ego, ink);
    if (step <= drive.lastStep) drawPlan(context, drive.plan(step), pixels, scale > 3);

    if (ego.length_m * scale < 2 * LEAST_PX) {
      const [x, y] = pixel([ego.x_m, ego.y_m]);
      label(context, "▲ the car", [x - 10, y + 14], INK.white);
    }
    for (const each of this.viewpoint.following ? [] : incidents) {
      const { x_m, y_m } = drive.ego(each.step);
      const [x, y] = pixel([x_m, y_m]);
      label(context, `✕ ${seconds(each.step)}`, [x - 9, y - 16], INK.white);
    }
    this.annotate(context, others, pixel, scale);
    this.drawScale(context, scale, height);
    const marked = others.filter(({ mark }) => mark).map(({ kind, id, mark }) => `; ${KINDS[kind]} ${id}, ${mark.label}`);
    this.canvas.ariaLabel = `From above at ${seconds(step)}: ${others.length} other actors${marked.join("")}`;
  }

  pathOf(drive, id) {
    const key = id ?? drive;
    if (!this.paths.has(key)) this.paths.set(key, drive.path(id));
    return this.paths.get(key);
  }

  drawBody(context, body, ink, pixels, scale) {
    const [length_m, width_m] = [body.length_m, body.width_m].map((size) => Math.max(size, LEAST_PX / scale));
    const corners = pixels(cornersOf({ ...body, length_m, width_m }));
    fill(context, corners, ink);
    stroke(context, corners, INK.dark, 1, true);
    if (body.kind > 3 || body.length_m * scale < 16) return;
    const part = (ahead, left, length, width) => {
      const [x_m, y_m] = toWorld(body, ahead * length_m, left * width_m);
      return pixels(cornersOf({ ...body, x_m, y_m, length_m: length, width_m: width * width_m }));
    };
    fill(context, part(0.2, 0, 0.6, 0.78), "#14181d88");
    if (body.lamps & 1 || body.brake > 0) fill(context, part(-0.47, 0, 0.3, 0.9), "#e01818");
    for (const [lamp, left] of [[2, 0.4], [4, -0.4]]) if (body.lamps & lamp) fill(context, part(0.45, left, 0.5, 0.25), "#ffa200");
  }

  /** Rings and names the marked actors, and tells of the one under the pointer. */
  annotate(context, others, pixel, scale) {
    for (const each of others) {
      const [x, y] = pixel([each.x_m, each.y_m]);
      const radius = Math.max((Math.hypot(each.length_m, each.width_m) / 2) * scale + 3, 11);
      const pointed = this.pointer && Math.hypot(x - this.pointer[0], y - this.pointer[1]) < 0.8 * radius;
      const shows = x > -radius && x < this.canvas.clientWidth + radius;
      if (!shows || !(each.mark || pointed)) continue;
      const ink = each.mark?.ink ?? INK.white;
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      Object.assign(context, { strokeStyle: ink, lineWidth: 2 }).stroke();
      const speed = each.speed_mps === undefined ? "" : `, ${Math.abs(each.speed_mps).toFixed(1)} m/s`;
      const text = pointed ? `${KINDS[each.kind]} ${each.id}${speed}` : each.mark.label;
      label(context, text, [x + 0.7 * radius, y - 0.7 * radius - 11], each.mark?.ink === INK.hit ? "#ff9a9a" : ink);
    }
  }

  drawScale(context, scale, height) {
    const power = 10 ** Math.floor(Math.log10(70 / scale));
    const metres = power * [5, 2, 1].find((digit) => digit * power * scale <= 70.01);
    const [right, y] = [10 + metres * scale, height - 10];
    stroke(context, [[10, y - 4], [10, y], [right, y], [right, y - 4]], INK.white, 1.5);
    label(context, `${+metres.toPrecision(1)} m`, [right + 5, y - 3], INK.white);
  }
}

function drawPlan(context, plan, pixels, dotted) {
  if (!plan) return;
  for (const { points, share } of plan.proposals) stroke(context, pixels(points), scoreInk(share), 1.2);
  for (const { points, wouldHit } of plan.keyAgents) stroke(context, pixels([...points, points[0]]), wouldHit ? INK.expected : INK.obstacle, 1);
  stroke(context, pixels(plan.points), INK.plan, 2.5);
  context.fillStyle = INK.plan;
  for (const [x, y] of dotted ? pixels(plan.points.slice(1)) : []) {
    context.beginPath();
    context.arc(x, y, 3, 0, 2 * Math.PI);
    context.fill();
  }
}
