// What stands above every view: the source, the views, the run, and the tasks by status.

const header = (() => {
  const [source, links, run, alerts] = [el("div", "source"), el("nav", { "aria-label": "Views" }), el("div", "run"), el("div", "alerts")];
  const [pause, bar, counts, spent] = [el("span"), el("div", { class: "bar", "aria-hidden": "true" }), el("div", "counts"), el("span", "spent")];
  const brand = el("h1", {}, el("span", "logo", icon("logo")), el("span", {}, "praetor"));
  const help = button("?", () => showKeys(), { class: "button quiet help", "aria-label": "Keys" });
  const strip = el("div", "strip", counts, spent, bar);
  const root = el("header", {}, el("div", "top", brand, source, links, run, pause, help), strip, alerts);
  const [linkRows, countRows] = [new Rows(links), new Rows(counts)];
  /** The sources from the last good answer, so that a person can switch away from a broken plan. */
  let sources = { project: "", plan: "", all: /** @type {string[]} */ ([]) };

  function sourceView() {
    const { project, plan, all } = sources;
    const name = (/** @type {string} */ slug) => (slug ? `Plan: ${slug}` : "Queue");
    const choices = all.map((slug) => el("option", { value: slug, selected: slug === plan }, name(slug)));
    const select = el("select", { "aria-label": "Source", change: () => go({ plan: select.value, task: "", proposal: "", run: "" }) }, choices);
    return [el("strong", {}, project), all.length > 1 ? select : plan && el("span", {}, name(plan))];
  }

  /** @param {Status} status @returns {[string, string]} */
  function runState({ runtime, merges }) {
    if (report) return ["pending", `Report of ${formatTime(report.written)}`];
    if (state.fault) return ["failed", "Out of date"];
    const merging = merges?.open.length ? `Merging ${merges.open.length}` : "";
    if (!runtime) return merging ? ["running", merging] : ["pending", "No run is up"];
    const busy = `${runtime.sessions.length} of ${plural(runtime.max_sessions, "session")}`;
    const words = [runtime.paused ? "Paused" : "Live", busy, merging].filter(Boolean).join(" · ");
    return [runtime.paused ? "pending_merge" : "done", words];
  }

  /** @param {string} action */
  async function steer(action) {
    const outcome = await send("act", state.route.plan, { action });
    if (isFault(outcome)) toast(outcome);
    refresh();
  }

  /** @param {Status} status */
  function showCounts({ tasks }) {
    const looks = /** @type {DisplayStatus[]} */ (Object.keys(DISPLAY_STATUSES));
    const tallies = looks.map((look) => ({ look, count: tasks.filter((task) => displayStatusOf(task) === look).length }));
    const shown = tallies.filter(({ look, count }) => count || look === state.filter.look);
    strip.hidden = !tasks.length;
    draw(bar, shown, () => shown.map(({ look, count }) => {
      const part = el("i", { "data-tone": look });
      part.style.flexGrow = String(count);
      return part;
    }));
    const choose = (/** @type {DisplayStatus} */ look) => {
      const isFiltered = state.route.view === "graph" || state.route.view === "tasks";
      filter({ look: isFiltered && state.filter.look === look ? "" : look });
      if (!isFiltered) go({ view: "tasks", task: "", proposal: "" });
    };
    countRows.show(shown.map(({ look, count }) => ({
      key: look,
      make: () => button(null, () => choose(look), { class: "counter", "data-tone": look }),
      update(row) {
        fill(row, { "aria-pressed": String(state.filter.look === look) });
        draw(row, count, () => [icon(DISPLAY_STATUSES[look].shape), el("b", {}, count.toLocaleString()), ` ${DISPLAY_STATUSES[look].word.toLowerCase()}`]);
      },
    })));
  }

  /** @param {Status | undefined} status */
  function update(status) {
    if (status) sources = { project: status.project ?? "", plan: status.plan ?? "", all: [...(status.has_queue ? [""] : []), ...(status.plans ?? [])] };
    sources.plan = state.route.plan ?? sources.plan;
    draw(source, sources, sourceView);
    const waiting = status ? inboxOf(status).reduce((sum, { items }) => sum + items.length, 0) : 0;
    document.title = visible(`${waiting ? `(${waiting}) ` : ""}${[sources.project, "praetor"].filter(Boolean).join(" · ")}`);
    linkRows.show(Object.entries(VIEWS).map(([view, { title }]) => ({
      key: view,
      make: () => button(null, () => showView(view), { class: "tab" }),
      update(row) {
        fill(row, { "aria-current": view === state.route.view && "page" });
        draw(row, view === "inbox" && waiting, () => [title, view === "inbox" && waiting > 0 && el("span", "count strong", String(waiting))]);
      },
    })));
    const faults = [...(state.fault ? [state.fault] : []), ...(status?.faults.slice(0, 3) ?? [])];
    draw(alerts, [faults, status?.parked], () => [
      faults.map(faultNote),
      Object.entries(status?.parked ?? {}).map(([agent, until]) => callout("pending_merge", "note", `${agent} is rate limited until ${formatTime(until)}.`)),
    ]);
    run.hidden = pause.hidden = strip.hidden = !status;
    if (!status) return;
    const [[tone, words], live] = [runState(status), report || state.fault ? null : status.runtime];
    draw(fill(run, { "data-tone": tone }), words, () => el("span", {}, words));
    draw(pause, live?.paused, () => live && button(live.paused ? "Resume" : "Pause", () => void steer(live.paused ? "resume" : "pause")));
    draw(spent, cost(status.spent), () => cost(status.spent) && [el("b", {}, cost(status.spent)), " spent in all"]);
    showCounts(status);
  }

  return { root, update };
})();
