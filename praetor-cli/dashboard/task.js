// The panel that shows one task, several as one diff, or one proposal. As the reading view, it takes the whole width.

const TABS = /** @type {const} */ ({
  diff: { title: "Diff", key: "d" },
  attempts: { title: "Attempts", key: "e" },
  log: { title: "Transcript", key: "l" },
  prompt: { title: "Prompt", key: "p" },
  candidates: { title: "Candidates", key: "g" },
});

/** @typedef {keyof typeof TABS} Tab */

const TAB_NAMES = /** @type {Tab[]} */ (Object.keys(TABS));

/** The tab to open first, by the task's status. @type {(task: Task) => Tab} */
function firstTab({ status }) {
  if (status === "pending_merge" || status === "done") return "diff";
  if (status === "failed" || status === "merge_failed") return "attempts";
  return status === "running" || status === "asking" ? "log" : "prompt";
}

/** Says why an answer is not there, which is seldom anybody's mistake. @param {Fault} fault */
function missingNote({ error, hint }) {
  return callout("pending", "note", el("p", {}, withCodeSpans(error)), hint && el("p", {}, withCodeSpans(hint)));
}

/** @template T @param {T | Fault | undefined} answer @param {(answer: T) => Child} view */
function answerView(answer, view) {
  return !answer ? el("p", "summary", "Loading…") : isFault(answer) ? missingNote(answer) : view(answer);
}

const panel = (() => {
  const [head, facts, notes, actions] = [el("div", "panel-head"), el("div", "facts"), el("div", "notes"), el("div", "buttons")];
  const [tabs, body] = [el("div", { class: "tabs", role: "tablist" }), el("div", { class: "panel-body", role: "tabpanel" })];
  const root = el("aside", { class: "panel", "aria-label": "Details", tabindex: -1, scroll: () => reader.scrolled() }, head, facts, relations.root, notes, actions, tabs, body);
  let shown = opened("");

  /** What is known of the tasks that are shown. @param {string} key @param {Task} [task] If there is only one. */
  function opened(key, task) {
    return {
      key,
      firstTab: task ? firstTab(task) : "diff",
      attempts: task?.attempts,
      /** @type {Map<string, {stage: string, answer: TaskHistory | Fault}>} */
      histories: new Map(),
      /** @type {Excerpt | Fault | undefined} */
      log: undefined,
      views: { attempts: attemptsView(), candidates: candidatesView(), log: transcriptView(task?.id ?? "") },
      /** @type {Tab | undefined} */
      drawnTab: undefined,
      /** Where something stood on the screen when each tab was left. @type {Map<Tab, {landmark: Element, top: number}>} */
      places: new Map(),
    };
  }

  const currentTab = () => (chosenTask() && TAB_NAMES.find((tab) => tab === state.route.tab)) || shown.firstTab;

  /** @param {Task} task */
  function historyOf({ id }) {
    const answer = shown.histories.get(id)?.answer;
    return isFault(answer) ? undefined : answer;
  }

  function close() {
    if (state.route.review) toggleReadingView();
    else go({ task: "", proposal: "" });
  }

  /** @param {string} title @param {Child} look */
  function heading(title, look) {
    return [el("h2", {}, title), look, button(icon("close"), close, { class: "button quiet close", "aria-label": "Close the details" })];
  }

  /** @param {string} id */
  function link(id) {
    const task = state.tasks.get(id);
    const look = task ? displayStatusOf(task) : "pending";
    return button([icon(DISPLAY_STATUSES[look].shape), id], () => go({ task: id, proposal: "" }), { class: "link", "data-tone": look, disabled: !task });
  }

  /** @param {Status} status */
  function update(status) {
    const [tasks, task, proposal] = [tasksInReview(), chosenTask(), chosenProposal()];
    const key = JSON.stringify([status.plan, tasks.map(({ id }) => id), proposal?.id]);
    root.hidden = !tasks.length && !proposal;
    tabs.hidden = !task;
    fill(root, { "data-reading": Boolean(state.route.review) && tasks.length > 0 });
    relations.update(task, status);
    if (key !== shown.key) {
      reader.reset();
      shown = opened(key, task);
      root.scrollTop = 0;
    }
    for (const { id, commit } of tasks) if (!commit) reviewedCommits.delete(qualified(id));
    const offered = offeredActions();
    const current = (/** @type {Action} */ { key }) => () => offeredActions().find((it) => it.key === key);
    draw(actions, offered.map((it) => [it.label, it.weight]), () => offered.map((it) => actionButton(it, current(it))));
    if (task) return showTask(task, status);
    if (tasks.length) return showSeveral(tasks);
    if (!proposal) return;
    draw(head, proposal, () => heading(titleOf(proposal), el("span", { class: "chip", "data-tone": "proposed" }, icon("proposed"), "Proposed")));
    draw(facts, proposal, () => [el("code", {}, proposal.id), el("span", {}, "proposed by ", link(proposal.after))]);
    draw(notes, null, () => null);
    draw(body, proposal, () => el("div", "prompt", proposal.body));
  }

  /** @param {Task[]} tasks */
  function showSeveral(tasks) {
    draw(head, tasks.length, () => heading(`${plural(tasks.length, "task")} as one diff`, null));
    draw(facts, null, () => null);
    draw(notes, tasks.map((task) => [task, historyOf(task), isOutdated(task), waitsForVerdict(task)]), () => el("ol", "combined", tasks.map((task) => combinedRow(task, historyOf(task)))));
    draw(body, "diff", () => reader.root);
    reader.update([]);
  }

  /** @param {Task} task @param {Status} status */
  function showTask(task, status) {
    // A new attempt is read from the last review, whatever was compared before it.
    if (task.attempts !== shown.attempts) keepPlace({ since: "", attempt: "", file: "" });
    shown.attempts = task.attempts;
    const history = historyOf(task);
    const [look, reason] = [displayStatusOf(task), taskReason(task, status)];
    draw(head, [task.title, look], () => heading(task.title, chip(look)));
    const parents = task.depends_on.map((id) => state.tasks.get(id)?.status);
    draw(facts, [task.id, task.attempts, task.depends_on, parents, history?.spent, history?.agent, history?.branch, history?.candidates.length, task.pull_request], () => [
      el("code", {}, task.id),
      history && !history.run && el("span", {}, history.agent),
      history?.candidates.length ? el("span", {}, plural(history.candidates.length, "candidate")) : task.attempts > 0 && el("span", {}, plural(task.attempts, "attempt")),
      history && cost(history.spent) && el("span", {}, cost(history.spent)),
      history?.branch && el("span", {}, "on ", el("code", {}, history.branch)),
      // The address is the forge's word, so it may be anything.
      task.pull_request && /^https?:\/\//.test(task.pull_request) && el("a", { class: "link", href: task.pull_request, target: "_blank", rel: "noreferrer" }, "Pull request"),
      parents.length > 0 && el("span", {}, "after ", task.depends_on.slice(0, 8).map(link), parents.length > 8 && `and ${parents.length - 8} more`),
    ]);
    // The relations say what a blocked task waits for.
    const isPlain = (task.awaits_only_merge && !isBeingMerged(task)) || (task.status === "blocked" && task.blocked_by.length > 0);
    const hasMoved = isOutdated(task);
    draw(notes, [look, reason, task, hasMoved, history?.events, history?.summary], () => [
      hasMoved && outdatedNote(),
      reason && !isPlain && reason !== task.held.join("; ") && callout(look, DISPLAY_STATUSES[look].shape, el("p", {}, withCodeSpans(reason))),
      history && [summaryView(history), evidence(task, history.events)],
      cautionsView(task),
      task.held.length > 0 && callout("held", "held", el("strong", {}, "Held for a person to read"), heldCauses(task)),
    ]);
    if (!tabs.children.length) fill(tabs, {}, TAB_NAMES.map((tab) => button(TABS[tab].title, () => choose(tab), { class: "tab", role: "tab" })));
    const [tab, left] = [currentTab(), shown.drawnTab];
    TAB_NAMES.forEach((it, n) => tabs.children[n]?.setAttribute("aria-selected", String(it === tab)));
    tabs.children[TAB_NAMES.indexOf("candidates")]?.toggleAttribute("hidden", tab !== "candidates" && !history?.candidates.length);
    shown.drawnTab = tab;
    if (left && left !== tab) switchTab(task, left, tab);
    else showTab(task, tab);
  }

  /** Each tab comes back as it was left. @param {Task} task @param {Tab} left @param {Tab} tab */
  function switchTab(task, left, tab) {
    const landmark = body.querySelector(".file[aria-current]") ?? body;
    shown.places.set(left, { landmark, top: landmark.getBoundingClientRect().top });
    root.scrollTop = 0;
    showTab(task, tab);
    const before = shown.places.get(tab);
    if (before?.landmark.isConnected) root.scrollTop += before.landmark.getBoundingClientRect().top - before.top;
    if (tab === "attempts") revealFailures(body);
    // What had the focus may have gone with its tab.
    if (document.activeElement === document.body) root.focus({ preventScroll: true });
  }

  /** @param {Task} task @param {Tab} tab */
  function showTab(task, tab) {
    const { key, log, views } = shown;
    const [answer, history] = [shown.histories.get(task.id)?.answer, historyOf(task)];
    /** @type {<T>(answer: T | Fault | undefined, view: (answer: T) => Child, inputs?: unknown) => void} */
    const show = (answer, view, inputs) => void draw(body, [key, tab, isFault(answer) ? answer : Boolean(answer), inputs], () => answerView(answer, view));
    if (tab === "diff") {
      // The summary above the diff comes first, or it would move the reader's place.
      show(answer, () => reader.root);
      if (history) reader.update(history.attempts);
    } else if (tab === "prompt") {
      show(answer, (it) => promptView(task.id, it), history && [history.body, history.acceptance, history.run, history.verify, history.attempts]);
    } else if (tab === "candidates") {
      show(answer, ({ candidates }) => (candidates.length ? views.candidates.root : el("p", "summary", "It has had no candidates.")), !history?.candidates.length);
      if (history) views.candidates.update(task, history);
    } else if (tab === "attempts") {
      show(answer, ({ events }) => (events.length ? views.attempts.root : el("p", "summary", "It has not run.")), !history?.events.length);
      if (history) views.attempts.update(history);
    } else {
      const isAtEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 40;
      show(log, () => views.log.root);
      if (log && !isFault(log) && views.log.update(log) && isAtEnd && task.status === "running") root.scrollTop = root.scrollHeight;
    }
  }

  /** @param {Tab} tab */
  function choose(tab) {
    if (!chosenTask()) return;
    keepPlace({ tab });
    render();
    void load();
  }

  let asked = 0;

  async function load() {
    const [tasks, task, own, tab, turn] = [tasksInReview(), chosenTask(), shown, currentTab(), ++asked];
    if (!tasks.length) return;
    const diff = tab === "diff" && reader.load();
    const stageOf = (/** @type {Task} */ { attempts, status }) => `${attempts} ${status}`;
    // Of several tasks, only those that have moved on are asked for again.
    const due = tasks.filter((it) => task || own.histories.get(it.id)?.stage !== stageOf(it));
    const asking = due.map(async (it) => /** @type {const} */ ([it.id, { stage: stageOf(it), answer: asOfChosen(await query("task", { id: it.id })) }]));
    const [histories, log] = await Promise.all([Promise.all(asking), task && tab === "log" ? query("log", { id: task.id }) : own.log]);
    if (turn === asked && own === shown) {
      for (const [id, history] of histories) own.histories.set(id, history);
      own.log = log;
      render();
    }
    await diff;
  }

  /** The keys of what is shown. @returns {Record<string, () => void>} */
  const keys = () => (root.hidden ? {} : { ...reader.keys(), ...(chosenTask() && { o: toggleReadingView }) });
  return { root, update, load, choose, close, keys };
})();

/** @param {Proposal} proposal */
function titleOf({ id, body }) {
  return body.trim().split("\n")[0]?.replace(/^#+\s*/, "") || id;
}
