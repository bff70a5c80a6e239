// The task graph. It is laid out again only when its shape changes; a status only changes a card.

const CARD = { width: 216, height: 66 };

/** Below this scale a card is only a colour. */
const READABLE = 0.42;

/** Limits beyond which a graph is unreadable, or too slow to lay out. */
const MOST_CARDS = 3000;
const LAYOUT_MILLIS = 30_000;

/**
 * Calls `done` with the layout, or without one if that fails. Returns a function that calls it off.
 * @param {Shape} shape
 * @param {(layout?: Layout) => void} done
 */
function startLayout(shape, done) {
  const worker = startWorker("layout");
  const stop = () => (worker.terminate(), clearTimeout(timer));
  /** @type {typeof done} */
  const end = (layout) => (stop(), done(layout));
  const timer = setTimeout(end, LAYOUT_MILLIS);
  worker.onmessage = ({ data }) => end(data);
  worker.onerror = (event) => (event.preventDefault(), end());
  worker.postMessage(shape);
  return stop;
}

/** @param {Point[]} points */
function curve(points) {
  const parts = points.map(({ x, y }, n) => {
    const from = points[n - 1];
    return from ? `C${(from.x + x) / 2} ${from.y} ${(from.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return `${parts.join("")}m-6-4 6 4-6 4`;
}

/** @type {View} */
const graph = (() => {
  const [frames, plain, critical, near] = [svg("g"), svg("path", { class: "wire" }), svg("path", { class: "wire critical" }), svg("path", { class: "wire near" })];
  const [wires, cards, notice] = [svg("g", {}, frames, plain, critical, near), el("div", "cards"), el("div", "notice")];
  const frame = el("div", "canvas", svg("svg", { "aria-hidden": "true" }, wires), cards, notice);
  const camera = new Camera(frame, ({ x, y, scale }) => {
    wires.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    cards.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    frame.classList.toggle("far", scale < READABLE);
  });
  /** @type {Kept["graph"]} */
  const options = acrossReloads("graph", () => options) ?? { onlyCritical: false, hidesDone: false };
  const toggle = (/** @type {keyof typeof options} */ name) => () => ((options[name] = !options[name]), render());
  const [box, pathButton, doneButton] = [searchBox(), button(null, toggle("onlyCritical")), button("Hide done", toggle("hidesDone"))];
  const keys = { "+": () => camera.zoom(1.5), "=": () => camera.zoom(1.5), "-": () => camera.zoom(1 / 1.5), f: () => camera.fit(), c: toggle("onlyCritical"), ArrowLeft: () => follow("from"), ArrowRight: () => follow("to") };
  const zoom = el("div", "joined", button("−", keys["-"], { "aria-label": "Zoom out" }), button("+", keys["+"], { "aria-label": "Zoom in" }), button("Fit", keys.f));
  const root = el("section", "graph", el("div", "toolbar", box, pathButton, doneButton, zoom), frame);
  const rows = new Rows(cards);

  /** What is drawn, which lags behind the tasks while the worker is busy. */
  let drawn = { key: "", source: "", ids: /** @type {string[]} */ ([]), layout: /** @type {Layout | undefined} */ (undefined) };
  let wanted = { key: "", stop: () => {} };
  let marked = "";
  /** The tasks that are not dimmed, from left to right. @type {Task[]} */
  let lit = [];
  /** Where the camera was before a reload, until the first layout. */
  let restored = acrossReloads("anchor", () => anchorAmong(drawn.ids));

  /** @param {string} id @returns {Box | undefined} */
  function boxOf(id) {
    const corner = drawn.layout?.places[drawn.ids.indexOf(id)];
    return corner && { ...corner, ...CARD };
  }

  /**
   * The card that is to stay where it is: the chosen one if it is in sight, or else the nearest to the middle.
   * There is none while the camera fits the graph.
   * @param {string[]} ids
   * @returns {Anchor | undefined}
   */
  function anchorAmong(ids) {
    const [{ scale, isFitted }, kept] = [camera, new Set(ids)];
    const all = drawn.layout?.places.flatMap((corner, n) => {
      const [id = "", x, y] = [drawn.ids[n], camera.x + corner.x * scale, camera.y + corner.y * scale];
      const distance = id === state.route.task && camera.sees({ ...corner, ...CARD }) ? -1 : Math.hypot(x - frame.clientWidth / 2, y - frame.clientHeight / 2);
      return kept.has(id) && !isFitted ? [{ id, x, y, scale, distance }] : [];
    });
    return all?.sort((a, b) => a.distance - b.distance)[0];
  }

  /** Goes to a parent or to a child. @param {"from" | "to"} side */
  function follow(side) {
    const here = drawn.ids.indexOf(state.route.task);
    const line = drawn.layout?.lines.find((it) => it[side === "from" ? "to" : "from"].includes(here));
    const id = drawn.ids[line?.[side][0] ?? -1];
    if (id) go({ task: id, proposal: "" });
  }

  function reveal() {
    const card = boxOf(state.route.task);
    if (card && (camera.scale < READABLE || !camera.sees(card))) camera.centre(card, Math.max(camera.scale, 0.8));
    else if (card) camera.isFitted = false;
  }

  /** Fits the whole graph into view. If that makes it too small to read, centres the current task. */
  function frameGraph() {
    const busy = lit.find((task) => task.status === "running") ?? lit.find((task) => task.status !== "done") ?? lit[0];
    const card = busy && boxOf(busy.id);
    const isTooSmall = camera.whole < (drawn.ids.length < 60 ? READABLE : 0.03);
    if (card && isTooSmall) camera.centre(card, 0.8);
    else camera.fit();
    camera.isFitted = true;
    reveal();
  }

  new ResizeObserver(() => frame.clientWidth && (camera.isFitted ? frameGraph() : reveal())).observe(frame);

  /** @param {Task[]} tasks @param {string} source */
  function layOut(tasks, source) {
    const places = new Map(tasks.map((task, n) => [task.id, n]));
    const parents = tasks.map((task) => [...new Set(task.depends_on)].flatMap((id) => places.get(id) ?? []));
    const ids = [...places.keys()];
    const key = JSON.stringify([source, ids, parents]);
    if (key === wanted.key) return;
    wanted.stop();
    wanted = { key, stop() {} };
    if (!ids.length || ids.length > MOST_CARDS) return void (drawn = { key, source, ids: [], layout: undefined });
    // A hidden task that a search has found is not drawn yet.
    const isSought = drawn.ids.length > 0 && !drawn.ids.includes(state.route.task);
    const aspect = frame.clientWidth / frame.clientHeight || 1.6;
    wanted.stop = startLayout({ parents, card: CARD, aspect }, (layout) => {
      const anchor = restored ?? (source === drawn.source ? anchorAmong(ids) : undefined);
      [drawn, restored] = [{ key, source, ids: layout ? ids : [], layout }, undefined];
      camera.world = layout ?? CARD;
      render();
      const card = anchor && boxOf(anchor.id);
      if (!card) return frameGraph();
      camera.move(anchor.x - card.x * anchor.scale, anchor.y - card.y * anchor.scale, anchor.scale);
      if (isSought) reveal();
    });
  }

  /** @param {string[]} path */
  function drawWires(path) {
    const key = JSON.stringify([drawn.key, path, state.route.task]);
    if (key === marked) return;
    marked = key;
    const { ids, layout } = drawn;
    const [lines, here] = [layout?.lines ?? [], ids.indexOf(state.route.task)];
    const places = new Map(ids.map((id, n) => [id, n]));
    const after = new Map(path.map((id, n) => [places.get(id), places.get(path[n + 1] ?? "")]));
    /** @type {(wire: SVGElement, has: (line: Layout["lines"][0]) => boolean) => void} */
    const trace = (wire, has) => wire.setAttribute("d", lines.filter(has).map((line) => curve(line.points)).join(""));
    trace(plain, () => true);
    trace(critical, ({ from, to }) => from.some((task) => to.includes(after.get(task) ?? -1)));
    trace(near, ({ from, to }) => from.includes(here) || to.includes(here));
    draw(frames, drawn.key, () => layout?.frames.map((it) => svg("rect", { class: "frame", rx: 14, ...it })));
  }

  /** @param {Status} status */
  function update(status) {
    const tasks = status.tasks.filter((task) => !options.hidesDone || task.status !== "done" || task.id === state.route.task);
    layOut(tasks, status.plan ?? "");
    // A critical path of a single task is not highlighted.
    const path = status.critical_path.length > 1 ? status.critical_path : [];
    const onPath = new Set(path);
    const placed = drawn.ids.flatMap((id, n) => {
      const [task, place] = [state.tasks.get(id), drawn.layout?.places[n]];
      return task && place ? [{ task, place, isLit: matchRank(task) !== undefined && (!options.onlyCritical || !path.length || onPath.has(id)) }] : [];
    });
    lit = placed.filter((it) => it.isLit).sort((a, b) => a.place.x - b.place.x || a.place.y - b.place.y).map((it) => it.task);
    rows.show(placed.map(({ task, place, isLit }) => ({
      key: task.id,
      make: () => button(null, () => go(choiceOf(task)), { class: "card", "data-id": task.id, tabindex: -1 }),
      update(card) {
        const [look, reason] = [displayStatusOf(task), briefReason(task, status)];
        const marks = { "data-tone": look, "data-dim": !isLit, "data-critical": onPath.has(task.id), "aria-current": task.id === state.route.task };
        const [title, word] = [titleParts(task, status), DISPLAY_STATUSES[look].word + (task.blocks ? `, blocks ${task.blocks.toLocaleString()}` : "")];
        draw(card, [title, word, reason, place, marks], () => {
          fill(card, { ...marks, title: [task.title, `${task.id}: ${word}`, reason].join("\n").trim() });
          card.style.translate = `${place.x}px ${place.y}px`;
          return [icon(DISPLAY_STATUSES[look].shape), titleView(title), el("span", {}, el("b", {}, word), reason && ` · ${reason}`)];
        });
      },
    })));
    drawWires(path);
    box.value = state.filter.words;
    fill(doneButton, { "aria-pressed": String(options.hidesDone) });
    fill(pathButton, { "aria-pressed": String(options.onlyCritical), disabled: !path.length, title: "The longest chain of unfinished tasks. No number of sessions shortens it." });
    draw(pathButton, path.length, () => [el("i", "swatch critical"), "Critical path", path.length > 0 && el("span", "count", String(path.length))]);
    const isBusy = drawn.key !== wanted.key;
    draw(notice, [placed.length > 0, isBusy, tasks.length, status.tasks.length], () => {
      if (placed.length) return null;
      if (!tasks.length) return status.tasks.length ? emptyState("done", "Every task is done", "They are hidden.") : noTasks();
      return isBusy ? emptyState("running", `Laying out ${plural(tasks.length, "task")}`, "") : emptyState("note", "This graph is too large to draw", "Hide what is done, or look under Tasks. `praetor graph --format dot` exports it.");
    });
  }

  return { title: "Graph", root, update, order: () => bestMatches(lit).map(choiceOf), reveal, keys };
})();
