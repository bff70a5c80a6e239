// What stands above every view: the source, the views, the run, and the tasks by status.

const MOST_ALERTS = 3;

const header = (() => {
  const [source, links, run, alerts] = [el("div", "source"), el("nav", { "aria-label": "Views" }), el("div", "run"), el("div", "alerts")];
  const [bar, counts, spent] = [el("div", { class: "bar", "aria-hidden": "true" }), el("div", "counts"), el("span", "spent")];
  const brand = el("h1", {}, el("span", "logo", icon("logo")), el("span", {}, "praetor"));
  const help = button("?", () => showKeys(), { class: "button quiet help", "aria-label": "Keys" });
  // The second click of a double click would undo the first.
  const pause = el("button", { type: "button", class: "button", click: (event) => event instanceof MouseEvent && event.detail < 2 && steer() });
  const elsewhere = el("span", "elsewhere");
  const strip = el("div", "strip", counts, spent, bar);
  const root = el("header", {}, el("div", "top", brand, source, links, run, elsewhere, pause, help), strip, alerts);
  const [linkRows, countRows] = [new Rows(links), new Rows(counts)];
  /** The sources from the last answer that had them, so that a person can switch away from a broken one. */
  let sources = { project: "", plan: "", all: /** @type {string[]} */ ([]), running: /** @type {string[]} */ ([]) };

  const switchTo = (/** @type {string} */ plan) => go({ plan, task: "", proposal: "", run: "" });
  const runningElsewhere = () => sources.running.filter((slug) => slug !== sources.plan);

  function sourceView() {
    const { project, plan, all } = sources;
    const name = (/** @type {string} */ slug) => (slug ? `Plan: ${slug}` : "Queue");
    const choices = [...new Set([...all, plan])].map((slug) => el("option", { value: slug, selected: slug === plan }, name(slug)));
    const select = el("select", { "aria-label": "Source", change: () => switchTo(select.value) }, choices);
    return [el("strong", {}, project), all.length && choices.length > 1 ? select : plan && el("span", {}, name(plan))];
  }

  /** A way to each other source that has a run up. */
  function elsewhereView() {
    const words = (/** @type {string} */ slug) => (slug ? `Plan ${slug} is running` : "The queue is running");
    return runningElsewhere().map((slug) => button(el("span", {}, words(slug)), () => switchTo(slug), { class: "button run", "data-tone": "done" }));
  }

  /** Says that merges were under way when the server went. @param {Status | undefined} status */
  function lostMerges(status) {
    const open = state.fault ? (status?.merges?.open ?? []) : [];
    const hint = "`praetor status` shows which of them landed, and `praetor merge` goes on with the rest.";
    return open.length ? [{ error: `You confirmed the merge of ${someOf(open)}, which may not have happened`, hint }] : [];
  }

  /** @param {Status} status @returns {[string, string]} */
  function runState({ runtime, merges }) {
    if (report) return ["pending", `Report of ${formatTime(report.written)}`];
    if (state.fault) return ["failed", "Out of date"];
    const merging = merges?.open.length ? `Merging ${merges.open.length}` : "";
    if (!runtime) return merging ? ["running", merging] : ["pending", runningElsewhere().length ? "" : "No run is up"];
    const busy = `${runtime.sessions.length} of ${plural(runtime.max_sessions, "session")}`;
    const words = [runtime.paused ? "Paused" : "Live", busy, merging].filter(Boolean).join(" · ");
    return [runtime.paused ? "pending_merge" : "done", words];
  }

  async function steer() {
    const action = state.status?.runtime?.paused ? "resume" : "pause";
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
    const told = state.fault?.plans ? state.fault : status;
    if (told) sources = { project: status?.project ?? sources.project, plan: told.plan ?? "", all: [...(told.has_queue ? [""] : []), ...(told.plans ?? [])], running: told.running ?? [] };
    sources.plan = state.route.plan ?? sources.plan;
    draw(source, [sources.project, sources.plan, sources.all], sourceView);
    draw(elsewhere, runningElsewhere(), elsewhereView);
    const waiting = status ? inboxSize(status) : 0;
    document.title = visible(`${waiting ? `(${waiting}) ` : ""}${[sources.project, "praetor"].filter(Boolean).join(" · ")}`);
    linkRows.show(Object.entries(VIEWS).map(([view, { title }]) => ({
      key: view,
      make: () => button(null, () => showView(view), { class: "tab" }),
      update(row) {
        fill(row, { "aria-current": view === state.route.view && "page" });
        draw(row, view === "inbox" && waiting, () => [title, view === "inbox" && waiting > 0 && el("span", "count strong", String(waiting))]);
      },
    })));
    const faults = [...(state.fault ? [state.fault] : []), ...lostMerges(status), ...(status?.faults ?? [])];
    draw(alerts, [faults, status?.parked], () => [
      faults.slice(0, MOST_ALERTS).map(faultNote),
      faults.length > MOST_ALERTS && el("p", "summary", withCodeSpans(`And ${plural(faults.length - MOST_ALERTS, "more fault")}, which \`praetor status\` lists.`)),
      Object.entries(status?.parked ?? {}).map(([agent, until]) => callout("pending_merge", "note", `${agent} is rate limited until ${formatTime(until)}.`)),
    ]);
    run.hidden = pause.hidden = strip.hidden = !status;
    if (!status) return;
    const [[tone, words], live] = [runState(status), report || state.fault ? null : status.runtime];
    draw(fill(run, { "data-tone": tone, hidden: !words }), words, () => el("span", {}, words));
    draw(fill(pause, { hidden: !live }), live?.paused, () => (live?.paused ? "Resume" : "Pause"));
    draw(spent, cost(status.spent), () => cost(status.spent) && [el("b", {}, cost(status.spent)), " spent in all"]);
    showCounts(status);
  }

  return { root, update };
})();
