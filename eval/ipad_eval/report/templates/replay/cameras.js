// The cameras where the drive was filmed, and elsewhere a sketch from behind the car.
const FRAMES_PER_S = 5;
const STEPS_PER_FRAME = 4;
const CHASE = { behind_m: 9, above_m: 4.4, down_rad: 0.2, near_m: 0.5, far_m: 80 };

class Cameras {
  /** `video` has a `url`, and `spans` of steps, each filmed from its first to its last. */
  constructor(side, video, redraw) {
    this.side = side;
    this.sketch = element("canvas", { role: "img", ariaLabel: "A sketch from behind the car" });
    this.caption = element("figcaption", {});
    this.steps = (video?.spans ?? []).flatMap(([first, last]) =>
      Array.from({ length: Math.ceil((last - first) / STEPS_PER_FRAME) + 1 }, (_, frame) => Math.min(first + frame * STEPS_PER_FRAME, last)));
    const screen = element("div", { className: "replay-screen" }, this.sketch);
    if (video) {
      this.video = element("video", { src: video.url, muted: true, playsInline: true, preload: "auto", hidden: true });
      this.video.onseeked = redraw;
      // After a seek that comes before its first frame is out, Chromium may go on showing that frame.
      this.video.requestVideoFrameCallback(() => {
        this.ready = true;
        redraw();
      });
      this.link = element("a", { href: video.url }, "video");
      this.title = video.cameras ? "The planner's cameras" : "The view ahead, which the planner does not get";
      screen.append(this.video);
    }
    this.node = element("figure", { className: "replay-cameras" }, this.caption, screen);
  }

  draw(step) {
    const frame = rowAt(this.steps, step + STEPS_PER_FRAME / 2);
    const filmed = Math.abs(this.steps[frame] - step) <= STEPS_PER_FRAME / 2;
    const shows = filmed && this.ready;
    const text = shows ? `${this.title} · ` : `Sketch from behind: ${filmed ? "the video has not loaded" : "this moment was not filmed"}`;
    if (text !== this.caption.firstChild?.data) this.caption.replaceChildren(text, shows ? this.link : "");
    if (this.video) this.video.hidden = !shows;
    if (!shows) return this.drawSketch(step);
    if (frame !== this.frame && !this.video.seeking) this.video.currentTime = ((this.frame = frame) + 0.5) / FRAMES_PER_S;
  }

  drawSketch(step) {
    const context = freshContext(this.sketch);
    if (!context) return;
    const { drive, ground, incidents, ink } = this.side;
    const [width, height, ego] = [this.sketch.clientWidth, this.sketch.clientHeight, drive.ego(step)];
    const [eyeX, eyeY] = toWorld(ego, -CHASE.behind_m);
    const [cos, sin, focal] = [Math.cos(ego.heading_rad), Math.sin(ego.heading_rad), 0.75 * width];
    const [cosDown, sinDown] = [Math.cos(CHASE.down_rad), Math.sin(CHASE.down_rad)];
    // To depth, right and down.
    const seen = ([x, y, z = ego.z_m]) => {
      const [ahead, below] = [(x - eyeX) * cos + (y - eyeY) * sin, ego.z_m + CHASE.above_m - z];
      return [ahead * cosDown + below * sinDown, (x - eyeX) * sin - (y - eyeY) * cos, below * cosDown - ahead * sinDown];
    };
    const pixel = ([depth, right, down]) => [width / 2 + (focal * right) / depth, height / 2 + (focal * down) / depth];
    const pixels = (points, closed = false) => inFront(points.map(seen), closed).map(pixel);
    const outline = (points) => pixels(points, true);

    const horizon = height / 2 - focal * Math.tan(CHASE.down_rad);
    Object.assign(context, { fillStyle: INK.sky }).fillRect(0, 0, width, height);
    Object.assign(context, { fillStyle: INK.terrain }).fillRect(0, horizon, width, height);
    const near = groundNear(ground, ego, CHASE.far_m, drive, step);
    paint(context, near.areas, outline, 0.8, true);
    paint(context, near.lines, pixels, 1.4, false);
    paint(context, near.stops, outline, 1, true);
    drawPlan(context, drive.plan(step), pixels, false);

    const depthOf = (body) => seen([body.x_m, body.y_m, body.z_m])[0];
    const bodies = drive.others(step).map((each) => ({ ...each, ink: markOf(incidents, each.id, step)?.ink ?? kindInk(each.kind) }));
    const shown = [...bodies, { ...ego, ink }].filter((each) => depthOf(each) > 3 && onLevel(ego, each.x_m, each.y_m, each.z_m));
    for (const body of shown.sort((a, b) => depthOf(b) - depthOf(a))) {
      context.globalAlpha = depthOf(body) < CHASE.behind_m - 2 ? 0.3 : 1; // It would hide the car.
      for (const [face, shade] of facesOf(body, [eyeX, eyeY, ego.z_m + CHASE.above_m])) {
        for (const coat of [body.ink, shade]) fill(context, outline(face), coat);
      }
    }
  }
}

/** The part of a line or an outline that is in front of the eye. */
function inFront(points, closed) {
  return points.flatMap((point, index) => {
    const next = points[closed ? (index + 1) % points.length : Math.min(index + 1, points.length - 1)];
    const [shows, nextShows] = [point, next].map(([depth]) => depth >= CHASE.near_m);
    const cut = shows === nextShows ? [] : [between(point, next, (CHASE.near_m - point[0]) / (next[0] - point[0]))];
    return shows ? [point, ...cut] : cut;
  });
}

/** The faces of a body that the eye sees, each with its shade. A car is a box with a cabin on it. */
function facesOf(body, [eyeX, eyeY, eyeZ]) {
  const [x_m, y_m] = toWorld(body, -0.06 * body.length_m);
  const cabin = cornersOf({ ...body, x_m, y_m, length_m: 0.5 * body.length_m, width_m: 0.88 * body.width_m });
  const boxes = body.kind === 0 ? [[cornersOf(body), 0, 0.6, 0x30], [cabin, 0.6, 1, 0x80]] : [[cornersOf(body), 0, 1, 0x30]];
  return boxes.flatMap(([corners, ...rest]) => {
    const [low, high] = rest.slice(0, 2).map((share) => body.z_m + share * body.height_m);
    const sides = corners.flatMap((a, index) => {
      const b = corners[(index + 1) % 4];
      const facing = (b[1] - a[1]) * (eyeX - a[0]) - (b[0] - a[0]) * (eyeY - a[1]) > 0;
      const shade = `#000000${(rest[2] + (index % 2 ? 0 : 0x28)).toString(16)}`;
      return facing ? [[[[...a, low], [...b, low], [...b, high], [...a, high]], shade]] : [];
    });
    return eyeZ > high ? [...sides, [corners.map((corner) => [...corner, high]), "#0000"]] : sides;
  });
}
