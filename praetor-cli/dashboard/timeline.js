// One run in time: a lane for each session, each worker and the merge queue, and its cost beneath.

/** @type {Record<string, string>} */
const PHASES = { setup: "Set-up", model: "Model", tools: "Tools, commands", check: "Checks", review: "Review", answer: "Awaits your answer", approval: "Awaits your merge", waiting: "Awaits a worker", queued: "In line", merge: "Merge" };

const LANE = { height: 50, bar: 18, top: 20 };
const AXIS_HEIGHT = 26;
const COST_HEIGHT = 130;

/** @typedef {{name: string, note: string, stretches: Stretch[], checks: Stretch[]}} Lane */

/** @param {Timeline} run @param {TimeRange} range @returns {Lane[]} */
function lanesOf({ sessions, max_sessions, stretches, checks, waits, workers }, range) {
  /** @type {(name: string, word: string, own: Stretch[], checks?: Stretch[]) => Lane[]} */
  const lane = (name, word, own, checks = []) => (own.length ? [{ name, note: `${percent(busyMillis(own, range), range[1] - range[0])} ${word}`, stretches: own, checks }] : []);
  const of = (/** @type {Stretch[]} */ all, /** @type {string | null} */ session) => all.filter((it) => it.session === session);
  const unused = max_sessions - sessions.length;
  const on = (/** @type {Stretch[]} */ all, /** @type {string} */ worker) => all.filter((it) => it.worker === worker);
  const ofWorker = (/** @type {WorkerStatus} */ { name, misfit }) => lane(name, "busy", on(stretches, name), on(checks, name))[0] ?? { name, note: misfit ? "does not fit" : "never used", stretches: [], checks: [] };
  return [
    ...sessions.flatMap((name) => lane(name, "busy", of(stretches, name), of(checks, name))),
    ...(unused > 0 ? [{ name: `${unused} more`, note: "never used", stretches: [], checks: [] }] : []),
    ...(workers ?? []).map(ofWorker),
    ...lane("For you", "waiting", waits),
    ...lane("In line", "waiting", stretches.filter((it) => it.phase === "queued")),
    ...lane("Merges", "busy", stretches.filter((it) => it.phase === "merge"), of(checks, null)),
  ];
}

/** What kept workers from a run that asked for them. @param {Timeline} run */
function workerNotes({ workers }) {
  if (workers?.length === 0) return ["This run has seen no worker."];
  return (workers ?? []).flatMap(({ name, misfit }) => (misfit ? [`${name} gets no jobs: ${misfit}.`] : []));
}

/** Round times for the axis's ticks, between `from` and `to`, with their labels. @param {number} from @param {number} to @param {number} most */
function ticks(from, to, most) {
  const steps = [0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200].map((seconds) => seconds * 1000);
  const step = steps.find((it) => (to - from) / it <= most) ?? Math.ceil((to - from) / most / 864e5) * 864e5;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, n) => (first + n) * step).map((time) => ({ time, label: tickLabel(time) }));
}

/** A time with nothing rounded away, so that no two ticks read the same. @param {number} millis */
function tickLabel(millis) {
  /** @type {[number, string][]} */
  const parts = [[Math.floor(millis / 36e5), "h"], [Math.floor(millis / 6e4) % 60, "min"], [(millis % 6e4) / 1000, "s"]];
  return parts.filter(([count]) => count).map((part) => part.join(" ")).join(" ") || "0";
}

/** An id in so many letters. Ids that are alike mostly differ at their end. @param {string} id @param {number} letters */
function shortId(id, letters) {
  const start = Math.floor((letters - 1) / 3);
  return id.length > letters ? `${id.slice(0, start)}…${id.slice(start + 1 - letters)}` : id;
}

/** @type {View} */
const timeline = (() => {
  const [picker, figures, legend, chart, tip, empty] = [el("span"), el("div", "figures"), el("div", "legend"), el("div", "chart"), el("div", { class: "tip", hidden: true }), el("div", "fill")];
  const [brush, zoomOut] = [el("div", { class: "brush", hidden: true }), button("Whole run", () => zoomTo())];
  const keys = { "+": () => shift(0, 0.5), "=": () => shift(0, 0.5), "-": () => shift(0, 2), ArrowLeft: () => shift(-0.25, 1), ArrowRight: () => shift(0.25, 1), f: () => zoomTo() };
  const zoom = el("div", "joined", button("−", keys["-"], { "aria-label": "Zoom out" }), button("+", keys["+"], { "aria-label": "Zoom in" }), zoomOut);
  const plot = el("div", "plot", chart, brush);
  const misfits = el("div", "workers");
  const content = el("div", "scroll", figures, misfits, legend, plot);
  const toolbar = el("div", "toolbar", picker, el("span", "summary", "Drag across the lanes to zoom in"), zoom);
  const root = el("section", "timeline", toolbar, content, empty, tip);
  /** @type {{key: string, answer?: Timeline | Fault | null}} */
  let known = { key: "" };
  /** @type {Kept["zoom"] | undefined} */
  let zoomed = acrossReloads("zoom", () => zoomed);
  /** What turns a place in the chart into a lane and a time. */
  let scale = { lanes: /** @type {Lane[]} */ ([]), left: 0, from: 0, perPixel: 1 };
  let version = 0;
  const keyNow = () => JSON.stringify([state.route.plan, state.route.run]);
  const current = () => (known.key === keyNow() && !isFault(known.answer) && known.answer) || undefined;

  /** @type {(run: Timeline) => TimeRange} */
  const inView = (run) => zoomed?.range ?? activeRange(run);

  /** @param {TimeRange} [range] */
  function zoomTo(range) {
    zoomed = range && { run: current()?.run ?? "", range };
    render();
  }

  /** Moves the range in view by a part of its length, and stretches it by a factor. @param {number} part @param {number} factor */
  function shift(part, factor) {
    const run = current();
    if (!run) return;
    const [from, to] = inView(run);
    const length = Math.max(10, Math.min(run.millis, (to - from) * factor));
    const start = Math.max(0, Math.min(run.millis - length, (from + to - length) / 2 + part * length));
    zoomTo([start, start + length]);
  }

  /** @param {Timeline} run @param {number} width */
  function drawing(run, width) {
    const [from, to] = inView(run);
    const [lanes, left] = [lanesOf(run, [from, to]), width < 600 ? 78 : 104];
    scale = { lanes, left, from, perPixel: (to - from) / Math.max(1, width - left - 4) };
    const x = (/** @type {number} */ time) => Math.round(10 * (left + (Math.min(to, Math.max(from, time)) - from) / scale.perPixel)) / 10;
    const inSight = (/** @type {Stretch[]} */ all) => all.filter((it) => it.to >= from && it.from <= to);
    /** One path for many bars, since there may be tens of thousands. @type {(all: Stretch[], name: string, y: number, height: number, least?: number) => Child} */
    const bars = (all, name, y, height, least = 0.4) =>
      all.length > 0 && svg("path", { class: name, d: all.map((it) => `M${x(it.from)} ${y}h${Math.max(least, x(it.to) - x(it.from)).toFixed(1)}v${height}H${x(it.from)}z`).join("") });

    /** @param {Lane} lane @param {number} n */
    function laneView({ name, note, stretches, checks }, n) {
      const [own, attempts] = [inSight(stretches), inSight(attemptsOf(stretches))];
      let labelled = "";
      const labels = attempts.map(({ task, from, to }, n) => {
        const letters = Math.floor((x(Math.min(to, attempts[n + 1]?.from ?? to)) - x(from) - 4) / 6.7);
        if (letters < Math.min(5, task.length) || task === labelled) return null;
        labelled = task;
        return svg("text", { class: "label", x: x(from) + 1, y: LANE.top - 5 }, shortId(task, letters));
      });
      const ends = attempts.filter((it) => it.to <= to).map((it) => ({ ...it, from: it.to - 2 * scale.perPixel }));
      return svg("g", { class: "lane", transform: `translate(0 ${AXIS_HEIGHT + n * LANE.height})` },
        svg("text", { class: "name", y: LANE.top + 6 }, shortId(name, Math.floor(left / 7.4))),
        svg("text", { y: LANE.top + 20 }, note),
        svg("rect", { class: "idle", x: left, y: LANE.top, width: Math.max(0, width - left - 4), height: LANE.bar }),
        Object.keys(PHASES).map((phase) => bars(own.filter((it) => it.phase === phase), `phase-${phase}`, LANE.top, LANE.bar)),
        // Results wait side by side, so no gap is drawn where one wait ends.
        bars(ends.filter((it) => (it.session || it.phase === "merge") && x(it.to) - left > 2 && attempts.length < width / 12), "gap", LANE.top, LANE.bar),
        bars(ends.filter((it) => it.failed), "check-failed", LANE.top - 3, LANE.bar + 3, 3),
        [false, true].map((failed) => bars(inSight(checks).filter((it) => it.failed === failed), failed ? "check-failed" : "check-passed", LANE.top + LANE.bar + 2, 3, 3)),
        bars(attempts.filter((it) => it.task === state.route.task), "chosen", LANE.top - 1, LANE.bar + 2),
        labels,
      );
    }

    /** @param {number} top */
    function costView(top) {
      const [budget, total] = [(run.budget_usd ?? 0) * 1e6, run.cost.at(-1)?.[1] ?? 0];
      const y = (/** @type {number} */ micros) => COST_HEIGHT - ((COST_HEIGHT - 22) * micros) / Math.max(budget, total);
      const steps = new Map(run.cost.filter(([time]) => time <= to).map(([time, micros]) => [x(time), y(micros)]));
      const line = `M${left} ${steps.get(left) ?? y(0)}${[...steps].map(([x, y]) => `H${x}V${y.toFixed(1)}`).join("")}H${x(to)}`;
      return svg("g", { class: "cost", transform: `translate(0 ${top})` },
        svg("text", { class: "name", y: COST_HEIGHT / 2 + 8 }, "Cost"),
        svg("text", { y: COST_HEIGHT / 2 + 22 }, dollars(spentBy(run, to) - spentBy(run, from))),
        spentBy(run, 0) > 0 && svg("text", { x: left + 6, y: y(0) - 6 }, `On top of ${dollars(spentBy(run, 0))} from earlier runs`),
        svg("path", { class: "area", d: `${line}V${y(0)}H${left}z` }),
        svg("path", { class: "spent", d: line }),
        budget > 0 && [svg("path", { class: "budget", d: `M${left} ${y(budget)}H${x(to)}` }), svg("text", { class: "limit", x: left + 6, y: y(budget) - 6 }, `Budget ${dollars(budget)}`)],
      );
    }

    const [end, hasCost] = [AXIS_HEIGHT + lanes.length * LANE.height, run.budget_usd || run.cost.at(-1)?.[1]];
    const height = end + (hasCost ? COST_HEIGHT : 0) + 12;
    const axis = ticks(from, to, (width - left) / (to > 6e4 ? 130 : 90)).map(({ time, label }) => [
      svg("path", { class: "tick", d: `M${x(time)} 4V${height - 4}` }),
      x(time) + label.length * 6 < width - 8 && svg("text", { class: "time", x: x(time) + 5, y: 14 }, label),
    ]);
    const pauses = run.pauses.filter(([start, stop]) => stop >= from && start <= to).map(([start, stop]) => [
      svg("rect", { class: "paused", x: x(start), y: AXIS_HEIGHT - 6, width: Math.max(1, x(stop) - x(start)), height: end - AXIS_HEIGHT + 14 }),
      x(stop) - x(start) > 50 && svg("text", { x: x(start) + 5, y: end + 4 }, "Paused"),
    ]);
    return svg("svg", { width, height, role: "img", "aria-label": `What ${plural(run.sessions.length, "session")} did over ${duration(run.millis)}` }, pauses, axis, lanes.map(laneView), hasCost ? costView(end + 8) : null);
  }

  /** @param {MouseEvent} event */
  function under(event) {
    const box = chart.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top - AXIS_HEIGHT];
    const [time, lane] = [scale.from + (x - scale.left) * scale.perPixel, scale.lanes[Math.floor(y / LANE.height)]];
    const at = (/** @type {Stretch[]} */ all, slack = 0) => all.findLast((it) => it.from - slack <= time && time <= it.to + slack);
    const stretch = lane && (at(lane.stretches) ?? at(lane.stretches, 3 * scale.perPixel));
    return { x, time, stretch, check: lane && at(lane.checks, 2 * scale.perPixel), isCost: y > scale.lanes.length * LANE.height && x >= scale.left };
  }

  /** @type {{x: number, time: number} | undefined} */
  let dragged;
  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    dragged = under(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    const { x, time, stretch, check, isCost } = under(event);
    brush.hidden = !dragged;
    if (dragged) Object.assign(brush.style, { left: `${Math.min(x, dragged.x)}px`, width: `${Math.abs(x - dragged.x)}px` });
    const spent = isCost && current()?.cost.findLast(([when]) => when <= time);
    tip.hidden = Boolean(dragged) || !(stretch || spent);
    draw(tip, [stretch, check, spent && [spent, duration(time)]], () => [
      stretch && [el("strong", {}, state.tasks.get(stretch.task)?.title ?? stretch.task), el("div", {}, `${PHASES[stretch.phase]}: ${duration(stretch.to - stretch.from)}${stretch.worker ? ` on ${stretch.worker}` : ""}${stretch.failed ? ", then rejected" : ""}`)],
      check && verdict(!check.failed, `${check.phase}: ${duration(check.to - check.from)}`),
      spent && `${dollars(spent[1])} after ${duration(time)}`,
    ]);
    Object.assign(tip.style, { left: `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8)}px`, top: `${event.clientY + 16}px` });
  });
  plot.addEventListener("pointerup", (event) => {
    const [start, { x, time, stretch }] = [dragged, under(event)];
    [dragged, brush.hidden] = [undefined, true];
    if (!start) return;
    const [from, to] = [Math.max(0, Math.min(start.time, time)), Math.min(current()?.millis ?? 0, Math.max(start.time, time))];
    if (Math.abs(x - start.x) > 8 && to - from >= 10) zoomTo([from, to]);
    else if (stretch) go({ task: stretch.task, proposal: "" });
  });
  plot.addEventListener("pointercancel", () => ([dragged, brush.hidden] = [undefined, true]));
  plot.addEventListener("pointerleave", () => (tip.hidden = true));
  new ResizeObserver(() => requestAnimationFrame(render)).observe(root);

  /** @param {Timeline} run */
  function runPicker({ run, runs }) {
    const name = (/** @type {string} */ id) => `Run ${runs.indexOf(id) + 1} of ${runs.length}`;
    if (report || runs.length < 2) return el("strong", { title: run }, name(run));
    const when = (/** @type {string} */ id) => formatTime(id.replace(/^(....)(..)(..)-(..)(..)(..).*/, "$1-$2-$3T$4:$5:$6Z"));
    const choices = [...new Set([...runs.slice(-200).toReversed(), run])].map((id) => el("option", { value: id, selected: id === state.route.run }, `${name(id)} · ${when(id)}`));
    const usual = el("option", { value: "" }, state.route.run ? "The last run that did work" : `${name(run)} · the last that did work`);
    const select = el("select", { "aria-label": "Run", change: () => go({ run: select.value }) }, usual, choices);
    return select;
  }

  function update() {
    const [run, answer] = [current(), known.key === keyNow() ? known.answer : undefined];
    content.hidden = toolbar.hidden = !run;
    draw(empty, run ? 0 : [answer === null, answer], () => (isFault(answer) ? faultNote(answer) : answer === null && emptyState("ready", "Nothing has run yet", "Once a run starts, this shows where its time and money go.")));
    if (!run) return;
    zoomOut.disabled = !zoomed;
    draw(picker, [run.run, run.runs, state.route.run], () => runPicker(run));
    draw(figures, [version, zoomed], () => runFigures(run, inView(run), Boolean(zoomed)));
    draw(misfits, version, () => workerNotes(run).map((note) => el("p", "summary", note)));
    draw(legend, version, () => {
      const seen = new Set([...run.stretches, ...run.waits].map((it) => it.phase));
      const entries = [...Object.entries(PHASES).flatMap(([phase, word]) => (seen.has(phase) ? [[`phase-${phase}`, word]] : [])), ...(run.pauses.length ? [["paused", "Paused"]] : []), ["idle", "Idle"], ["check-passed", "Check passed"], ["check-failed", "Failed or rejected"]];
      return entries.map(([name, word]) => el("span", {}, el("i", `swatch ${name}`), word));
    });
    draw(chart, [version, zoomed, plot.clientWidth, state.route.task], () => drawing(run, plot.clientWidth));
  }

  async function load() {
    const key = keyNow();
    const answer = await query("timeline", { run: state.route.run || null });
    if (key !== keyNow()) return;
    if (!isFault(answer) && answer?.run !== zoomed?.run) zoomed = undefined;
    [known, version] = [{ key, answer }, version + 1];
    render();
  }

  const order = () => [...new Set(current()?.stretches.map((it) => it.task))].map((task) => ({ task, proposal: "" }));
  return { title: "Timeline", root, update, load, order, keys };
})();
