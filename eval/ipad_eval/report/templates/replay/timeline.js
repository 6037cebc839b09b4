// The time line: the marks, the curves of speed and time to collision, and the slider over them.
const TOP_TIME_TO_COLLISION_S = 10;
const MARK_ROWS = 3;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

class Timeline {
  /** The candidate is the last of `sides`. A mark has a `step`, a `text` and a `kind`. */
  constructor(sides, marks, filmedSpans, { seek, show }) {
    this.sides = sides;
    this.lastStep = Math.max(1, ...sides.map(({ drive }) => drive.lastStep));
    this.readings = [];
    this.slider = element("input", { type: "range", min: 0, max: this.lastStep, value: 0, ariaLabel: "Time" });
    this.slider.oninput = () => seek(this.slider.valueAsNumber);
    this.playhead = element("div", { className: "replay-playhead" });

    const fastest = Math.max(...sides.map(({ drive }) => drive.tables.ego.speed_mps.reduce((a, b) => Math.max(a, b))));
    const charts = [
      this.chart("Speed", "speed_mps", 5 * Math.ceil(Math.max(fastest, 1) / 5), "m/s"),
      this.chart("Time to collision", "time_to_collision_s", TOP_TIME_TO_COLLISION_S, "s"),
    ];
    const bands = marks.map((mark) => this.band(`replay-band ${mark.kind}`, mark.step, mark.until ?? mark.step));
    const filmed = filmedSpans.map(([first, last]) => this.band("replay-filmed", first, last));
    const plots = element("div", { className: "replay-plots" }, ...bands, ...charts, ...filmed, this.playhead, this.slider);
    this.node = element("div", { className: "replay-timeline" }, this.markRow(marks, show), plots, this.axis());
  }

  place(step) {
    return `${(100 * step) / this.lastStep}%`;
  }

  band(className, first, last) {
    const band = element("div", { className });
    Object.assign(band.style, { left: this.place(first), width: this.place(last - first) });
    return band;
  }

  chart(title, column, top, unit) {
    const sides = this.sides.filter(({ drive }) => drive.tables.ego[column]);
    const curves = sides.map(({ drive: { tables: { ego } }, ink }) => {
      const points = Array.from(ego.step, (step, row) => `${step},${clamp(1 - Math.abs(ego[column][row]) / top, 0, 1).toFixed(3)}`);
      return svg("polyline", { points: points.join(" "), stroke: ink });
    });
    const values = sides.map((side) => {
      const node = element("output", { className: side.name, ariaLive: "off" });
      this.readings.push({ node, side, column, unit });
      return node;
    });
    const heading = element("div", { className: "replay-reading" }, element("span", {}, title), ...values, element("small", {}, `0 to ${top} ${unit}`));
    const plot = svg("svg", { viewBox: `0 0 ${this.lastStep} 1`, preserveAspectRatio: "none", role: "img", "aria-label": title }, ...curves);
    return element("div", { className: "replay-chart" }, heading, plot);
  }

  /** Marks that would cover each other go in different rows. */
  markRow(marks, show) {
    const latest = [];
    const buttons = marks.map((mark) => {
      const free = latest.findIndex((step) => mark.step - step > this.lastStep / 14);
      const row = free >= 0 ? free : latest.length < MARK_ROWS ? latest.length : latest.indexOf(Math.min(...latest));
      latest[row] = mark.step;
      const button = element("button", { className: mark.kind, title: mark.text, ariaLabel: mark.text }, mark.sign);
      Object.assign(button.style, { left: this.place(mark.step), bottom: `${24 * row}px` });
      button.onclick = () => show(mark);
      return button;
    });
    const node = element("div", { className: "replay-marks" }, ...buttons);
    node.style.height = `${24 * latest.length}px`;
    return node;
  }

  axis() {
    const total_s = this.lastStep * STEP_S;
    const power = 10 ** Math.floor(Math.log10(total_s / 6));
    const every_s = power * [1, 2, 5, 10].find((digit) => total_s / (digit * power) <= 6.5);
    const ticks = Array.from({ length: Math.floor(total_s / every_s) + 1 }, (_, index) => {
      const tick = element("span", {}, `${+(index * every_s).toFixed(2)} s`);
      tick.style.left = this.place((index * every_s) / STEP_S);
      return tick;
    });
    return element("div", { className: "replay-axis", ariaHidden: "true" }, ...ticks);
  }

  draw(step) {
    Object.assign(this.slider, { value: Math.round(step), ariaValueText: seconds(step) });
    this.playhead.style.left = this.place(step);
    for (const { node, side: { drive, name }, column, unit } of this.readings) {
      const value = drive.ego(step)[column];
      const beyond = unit === "s" && value >= TOP_TIME_TO_COLLISION_S - 0.05;
      const text = step > drive.lastStep ? "ended" : beyond ? `over ${TOP_TIME_TO_COLLISION_S} s` : `${(Math.round(10 * value) / 10 + 0).toFixed(1)} ${unit}`;
      node.textContent = name === "baseline" ? `baseline ${text}` : text;
    }
  }
}
