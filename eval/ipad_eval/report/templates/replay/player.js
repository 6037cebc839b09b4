// One row's replay: the views, the controls and the time line around one clock.
const LEAD_UP_S = 3;
const CAPTION_LASTS_S = 2;
const RATES = [0.25, 0.5, 1, 2, 4, 16];

const stepOf = (time_s) => Math.round(time_s / STEP_S);

function sideOf(name, drive, ground, incidents = []) {
  const steps = (each) => ({ ...each, step: stepOf(each.time_s), until: each.until_s && stepOf(each.until_s) });
  return { name, drive, ground, incidents: incidents.map(steps), ink: INK[name] };
}

/** The baseline's side if there is one, then the candidate's. */
async function loadSides({ drive: url, incidents, baseline }) {
  const drive = await loadDrive(url);
  const candidate = sideOf("candidate", drive, groundOf(drive.tables), incidents);
  if (!baseline) return [candidate];
  const whole = baseline.drive && (await loadDrive(baseline.drive).catch(() => null));
  const before = whole || new Drive(baseline.outline, drive.vehicle);
  return [{ ...sideOf("baseline", before, whole ? groundOf(whole.tables) : candidate.ground, baseline.incidents), outlined: !whole }, candidate];
}

class Player {
  constructor(replay, sides) {
    const candidate = sides.at(-1);
    Object.assign(this, { step: 0, playing: false, stopAt: Infinity, frame: 0 });
    const redraw = () => this.drawSoon();
    this.viewpoint = new Viewpoint([...candidate.ground.route, ...sides.flatMap(({ drive }) => drive.path())]);
    this.aboves = sides.map((side) => new Above(side, sides.find((each) => each !== side), this.viewpoint, redraw));
    this.cameras = new Cameras(candidate, replay.video, redraw);
    this.marks = this.marksOf(sides, replay.baseline);
    this.timeline = new Timeline(sides, this.marks, replay.video?.spans ?? [], { seek: (step) => this.seek(step), show: (mark) => this.show(mark) });
    this.caption = element("p", { className: "replay-caption", hidden: sides.every(({ incidents }) => !incidents.length) });

    const figures = this.aboves.map(({ canvas, side }) => {
      const title = sides.length === 1 ? "From above" : side.name === "candidate" ? "This run" : side.outlined ? "Baseline, with only the nearest actors" : "Baseline";
      return element("figure", { className: "replay-above" }, element("figcaption", { className: sides.length > 1 ? side.name : "" }, title), element("div", { className: "replay-screen" }, canvas));
    });
    const parts = [this.parting ?? [], ...figures, this.cameras.node, this.controls(), this.timeline.node, legend(sides, replay.video)];
    this.node = element("div", { className: `replay${sides.length > 1 ? " compared" : ""}` }, ...parts.flat());
    this.node.onkeydown = (event) => this.press(event);
    this.sizes = new ResizeObserver(redraw);
    this.sizes.observe(this.node);
    this.opening = this.marks.find((mark) => mark.foremost) ?? this.marks.find((mark) => mark.kind === "parting");
  }

  marksOf(sides, baseline) {
    const marks = sides.flatMap(({ name, incidents }) => incidents.map((each) => name === "baseline"
      ? { ...each, kind: "of-baseline", sign: "!", text: `Baseline: ${each.text}`, foremost: false }
      : { ...each, kind: "incident", sign: "!" }));
    if (baseline) {
      const step = partingStep(sides[0].drive, sides[1].drive, baseline.apart_m);
      const apart = `${baseline.apart_m} m apart`;
      const text = step === null ? `The two cars are never ${apart}.` : `The two cars part at ${seconds(step)}, when they are first ${apart}.`;
      const mark = { step, kind: "parting", sign: "Y", text };
      const button = element("button", { onclick: () => this.show(mark) }, "Show that moment");
      this.parting = element("p", { className: "replay-parting" }, text, ...(step === null ? [] : [button]));
      if (step !== null) marks.push(mark);
    }
    return marks.sort((a, b) => a.step - b.step);
  }

  controls() {
    const button = (text, ariaLabel, act) => element("button", { ariaLabel, title: ariaLabel, onclick: () => (act(), this.drawSoon()) }, text);
    this.playButton = button("Play", "", () => (this.playing ? this.pause() : this.play()));
    this.playButton.className = "replay-play";
    this.clock = element("output", { className: "replay-clock", ariaLive: "off" });
    this.rate = element("select", { ariaLabel: "Rate of play" }, ...RATES.map((rate) => new Option(`${rate}×`, rate, rate === 1, rate === 1)));
    this.modeButton = button("Whole drive", "", () => this.viewpoint.reset(!this.viewpoint.following));
    const zooms = [["−", "Zoom out", 1 / 1.5], ["+", "Zoom in", 1.5]].map(([sign, name, factor]) => button(sign, name, () => this.viewpoint.zoomBy(factor)));
    const group = (...children) => element("div", { className: "replay-buttons" }, ...children);
    return element("div", { className: "replay-controls" }, group(this.playButton, this.rate, this.clock), group(...zooms, this.modeButton), this.caption);
  }

  press(event) {
    if (!event.target.matches("canvas, input") || event.altKey || event.ctrlKey || event.metaKey) return;
    const steps = event.shiftKey ? stepOf(1) : 1;
    const act = {
      " ": () => (this.playing ? this.pause() : this.play()),
      ArrowLeft: () => this.seek(Math.round(this.step) - steps),
      ArrowRight: () => this.seek(Math.round(this.step) + steps),
    }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  }

  seek(step) {
    this.step = clamp(step, 0, this.timeline.lastStep);
    this.pause();
  }

  /** Plays the seconds that lead up to a mark, and stops on it. */
  show({ step }) {
    if (!step || matchMedia("(prefers-reduced-motion: reduce)").matches) return this.seek(step);
    this.seek(step - stepOf(LEAD_UP_S));
    this.play(step);
  }

  play(stopAt = this.timeline.lastStep) {
    if (this.step >= stopAt) this.step = 0;
    Object.assign(this, { playing: true, stopAt, drawnAt: performance.now() });
    this.drawSoon();
  }

  pause() {
    this.playing = false;
    this.drawSoon();
  }

  drawSoon() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.frame = 0;
    if (this.playing) {
      const elapsed_s = Math.min((performance.now() - this.drawnAt) / 1000, 0.5);
      this.drawnAt = performance.now();
      this.step = Math.min(this.step + (elapsed_s * this.rate.value) / STEP_S, this.stopAt);
      this.playing = this.step < this.stopAt && this.node.isConnected;
    }
    for (const part of [...this.aboves, this.cameras, this.timeline]) part.draw(this.step);
    const current = this.marks.findLast(({ step, until, kind }) =>
      kind !== "parting" && step <= this.step && this.step <= (until ?? step) + stepOf(CAPTION_LASTS_S));
    this.caption.className = `replay-caption ${current?.kind ?? ""}`;
    const texts = [
      [this.caption, current?.text ?? ""],
      [this.clock, `${seconds(this.step)} of ${seconds(this.timeline.lastStep)}`],
      [this.playButton, this.playing ? "Pause" : "Play"],
      [this.modeButton, this.viewpoint.following ? "Whole drive" : "Follow the car"],
    ];
    for (const [node, text] of texts) if (node.textContent !== text) node.textContent = text;
    if (this.playing) this.drawSoon();
  }

  close() {
    this.sizes.disconnect();
    cancelAnimationFrame(this.frame);
    this.playing = false;
  }
}

/** Only of what this drive has. */
function legend(sides, video) {
  const { drive, incidents } = sides.at(-1);
  const has = (test) => drive.actors.some(({ body }) => test(body.kind));
  const plans = (column) => drive.plans.some((plan) => plan[column]);
  const entries = [
    [INK.candidate, sides.length > 1 ? "This run's car" : "The car", true],
    [INK.plan, "Its plan", plans("poses")],
    [plans("scores") ? `linear-gradient(90deg, ${SCORE_INKS})` : INK.unrated, plans("scores") ? "Proposals, worst to best" : "Proposals", plans("proposals")],
    [`linear-gradient(90deg, ${INK.expected} 50%, ${INK.obstacle} 0)`, "Outlined: what it expects to hit, or nearly", drive.tables.key_agents.x_m.some(Number.isFinite)],
    [INK.baseline, "The baseline's car", sides.length > 1],
    [INK.hit, "What it hit", incidents.some((each) => each.hit)],
    [INK.blocking, "In its way", incidents.some((each) => each.actor_id && !each.hit)],
    [INK.person, "Pedestrian or cyclist", has((kind) => kindInk(kind) === INK.person)],
    [INK.obstacle, "Obstacle", has((kind) => kindInk(kind) === INK.obstacle)],
    ["var(--faint)", "Filmed, on the time line", video],
  ];
  return element("ul", { className: "replay-legend" }, ...entries.filter(([, , shown]) => shown).map(([background, text]) => {
    const swatch = element("i", {});
    swatch.style.background = background;
    return element("li", {}, swatch, text);
  }));
}

function mount(box, { replay }) {
  let [player, closed] = [null, false];
  box.append(element("div", { className: "replay-waiting" }, "Loading the drive…"));
  loadSides(replay).then((sides) => {
    if (closed) return;
    player = new Player(replay, sides);
    box.replaceChildren(player.node);
    player.show(player.opening ?? { step: 0 });
  }, () => {
    const text = `The replay needs ${decodeURIComponent(replay.drive)} beside this page, and could not read it. “ipad report” writes a missing one again.`;
    box.replaceChildren(element("p", { className: "notice" }, text));
  });
  return () => {
    closed = true;
    player?.close();
  };
}
