// The panel that shows one task, or one proposal.

const TABS = /** @type {const} */ ({
  diff: { title: "Diff", key: "d" },
  attempts: { title: "Attempts", key: "e" },
  log: { title: "Transcript", key: "l" },
  prompt: { title: "Prompt", key: "p" },
});

/** @typedef {keyof typeof TABS} Tab */

const TAB_NAMES = /** @type {Tab[]} */ (Object.keys(TABS));

/** The tab to open first, by the task's status. @type {(task: Task) => Tab} */
function firstTab({ status }) {
  if (status === "pending_merge" || status === "done") return "diff";
  if (status === "failed" || status === "merge_failed") return "attempts";
  return status === "running" || status === "asking" ? "log" : "prompt";
}

/** @type {(check: Checked) => boolean} */
const hasPassed = ({ outcome }) => outcome === "passed" || outcome === "remembered";

/** @param {boolean} passed @param {Child[]} children */
function verdict(passed, ...children) {
  return el("span", { class: "verdict", "data-tone": passed ? "done" : "failed" }, icon(passed ? "done" : "failed"), el("span", "unseen", passed ? "Passed: " : "Failed: "), children);
}

/** The checks and the review of the latest attempt, in one line. @param {Step[]} steps */
function evidence(steps) {
  const latest = steps.slice(Math.max(0, steps.findLastIndex((step) => step.type === "attempt_started")));
  const checks = new Map(latest.flatMap((step) => (step.type === "checked" ? [[step.name, step]] : [])));
  const review = latest.findLast((step) => step.type === "reviewed");
  return [
    [...checks.values()].map((check) => verdict(hasPassed(check), check.name, !check.required && " (optional)")),
    review && verdict(review.passed, "review", el("span", "quote", review.reason)),
  ];
}

/** @param {Step} step @param {Step | undefined} before */
function stepView(step, before) {
  const time = el("time", { datetime: step.time, title: formatTime(step.time) }, new Date(step.time).toLocaleTimeString());
  /** @type {(tone: string, shape: keyof typeof ICONS, title: Child, ...more: Child[]) => HTMLElement} */
  const item = (tone, shape, title, ...more) =>
    el("li", { "data-tone": tone }, icon(shape), el("div", {}, el("div", "step", el("strong", {}, title), time), more));
  const output = (/** @type {string} */ text) => text && el("pre", "output", text);
  switch (step.type) {
    case "attempt_started":
      return el("li", "stage", el("h3", {}, `Attempt ${step.attempt}`), `${step.agent === "run" ? "its command" : step.agent} in ${step.session}`, time);
    case "merge_started":
      return el("li", "stage", el("h3", {}, "Merge"), time);
    case "checked": {
      const took = duration(step.millis);
      const how = { passed: `passed in ${took}`, remembered: "passed earlier, on the same tree", failed: `failed in ${took}`, timed_out: `was stopped after ${took}` }[step.outcome];
      const look = hasPassed(step) ? "done" : "failed";
      return item(look, look, `${step.name} ${how}${step.required ? "" : " (optional)"}`, el("p", {}, el("code", {}, step.command)), output(step.output));
    }
    case "reviewed": {
      const look = step.passed ? "done" : "failed";
      return item(look, look, `Review by ${step.reviewer} ${step.passed ? "passed" : "failed"}`, el("p", {}, step.reason));
    }
    case "rejected": {
      const isRepeated = before?.type === "checked" && before.output === step.output;
      const hints = step.hints.map((hint) => el("p", {}, `Hint: ${hint}`));
      return item("failed", "blocked", step.step === "person" ? "Sent back by a person" : "Rejected", el("p", {}, withCodeSpans(step.reason)), hints, !isRepeated && output(step.output));
    }
    case "merged":
      return item("done", "merge", `Landed on ${step.branch}`, el("p", {}, el("code", {}, step.commit.slice(0, 10))));
    default:
      return item("pending", "note", "Note", el("p", {}, withCodeSpans(step.message)));
  }
}

/** @param {TaskHistory} history */
function promptView({ body, acceptance, run, verify }) {
  /** @type {(title: string, content: Child) => Child} */
  const part = (title, content) => content && [el("h3", {}, title), content];
  return [
    el("div", "prompt", body.trim() || "It has no text."),
    part("Acceptance criteria", acceptance.length > 0 && el("ul", {}, acceptance.map((it) => el("li", {}, it)))),
    part("Runs, in place of an agent", run && el("pre", "output", run)),
    part("Verified by", verify && el("pre", "output", verify)),
  ];
}

/** Styles a log's lines. A style proves nothing, since an agent can print any line. @param {string[]} lines */
function logLines(lines) {
  return lines.map((line) => el("div", line.startsWith("praetor: ") ? "own" : line.startsWith("> ") ? "call" : {}, line));
}

const panel = (() => {
  const [head, facts, notes, actions] = [el("div", "panel-head"), el("div", "facts"), el("div", "notes"), el("div", "buttons")];
  const [tabs, body] = [el("div", { class: "tabs", role: "tablist" }), el("div", { class: "panel-body", role: "tabpanel" })];
  const root = el("aside", { class: "panel", "aria-label": "Details", tabindex: -1 }, head, facts, notes, actions, tabs, body);
  /** @type {{key: string, tab: Tab, answers: {[Name in keyof TaskAnswers]?: TaskAnswers[Name] | Fault}, stage: string}} */
  let shown = { key: "", tab: "prompt", answers: {}, stage: "" };
  /** The transcript as it is drawn. */
  let drawn = { text: "", lines: el("div", "log") };

  /** @param {string} title @param {Child} look */
  function heading(title, look) {
    const close = button(icon("close"), () => go({ task: "", proposal: "" }), { class: "button quiet close", "aria-label": "Close the details" });
    return [el("h2", {}, title), look, close];
  }

  /** @param {string} id */
  function link(id) {
    const task = state.tasks.get(id);
    const look = task ? displayStatusOf(task) : "pending";
    return button([icon(DISPLAY_STATUSES[look].shape), id], () => go({ task: id, proposal: "" }), { class: "link", "data-tone": look, disabled: !task });
  }

  /** @param {Status} status */
  function update(status) {
    const [task, proposal] = [chosenTask(), chosenProposal()];
    const key = JSON.stringify([status.plan, task?.id, proposal?.id]);
    root.hidden = !task && !proposal;
    tabs.hidden = !task;
    if (key !== shown.key) {
      // Reopening a task forgets which commit was reviewed before.
      if (task) reviewedCommits.delete(qualified(task.id));
      shown = { key, tab: task ? firstTab(task) : "prompt", answers: {}, stage: "" };
      root.scrollTop = 0;
    }
    const offered = offeredActions();
    const current = (/** @type {Action} */ { key }) => () => offeredActions().find((it) => it.key === key);
    draw(actions, offered.map((it) => [it.label, it.weight]), () => offered.map((it) => actionButton(it, current(it))));
    if (task) return showTask(task, status);
    if (!proposal) return;
    draw(head, proposal, () => heading(titleOf(proposal), el("span", { class: "chip", "data-tone": "proposed" }, icon("proposed"), "Proposed")));
    draw(facts, proposal, () => [el("code", {}, proposal.id), el("span", {}, "proposed by ", link(proposal.after))]);
    draw(notes, null, () => null);
    draw(body, proposal, () => el("div", "prompt", proposal.body));
  }

  /** @param {Task} task @param {Status} status */
  function showTask(task, status) {
    const stage = `${task.attempts} ${task.status} ${task.commit}`;
    // The diff of an earlier commit must not stand beside the button that merges this one.
    if (stage !== shown.stage) shown = { ...shown, stage, answers: { ...shown.answers, diff: undefined } };
    if (!task.commit) reviewedCommits.delete(qualified(task.id));
    const history = isFault(shown.answers.task) ? undefined : shown.answers.task;
    const [look, reason] = [displayStatusOf(task), taskReason(task, status)];
    draw(head, [task.title, look], () => heading(task.title, chip(look)));
    const parents = task.depends_on.map((id) => state.tasks.get(id)?.status);
    draw(facts, [task.id, task.attempts, task.depends_on, parents, history?.spent, history?.agent, history?.branch, task.pull_request], () => [
      el("code", {}, task.id),
      history && !history.run && el("span", {}, history.agent),
      task.attempts > 0 && el("span", {}, plural(task.attempts, "attempt")),
      history && cost(history.spent) && el("span", {}, cost(history.spent)),
      history?.branch && el("span", {}, "on ", el("code", {}, history.branch)),
      // The address is the forge's word, so it may be anything.
      task.pull_request && /^https?:\/\//.test(task.pull_request) && el("a", { class: "link", href: task.pull_request, target: "_blank", rel: "noreferrer" }, "Pull request"),
      parents.length > 0 && el("span", {}, "after ", task.depends_on.slice(0, 8).map(link), parents.length > 8 && `and ${parents.length - 8} more`),
    ]);
    const isPlain = task.awaits_only_merge && !status.merges?.open.includes(task.id);
    const hasMoved = isOutdated(task);
    draw(notes, [look, reason, task.held, task.reason, task.unchecked, hasMoved, history?.events], () => [
      hasMoved && callout("held", "held", el("p", {}, "It has changed since you opened its diff. Read it again before you merge it.")),
      task.unchecked && callout("held", "note", el("p", {}, withCodeSpans("Nothing checked this result: it has no `verify`, and no gate is required."))),
      task.held.length > 0 && callout("held", "held", el("strong", {}, "Held for a person to read"), heldCauses(task)),
      reason && !isPlain && reason !== task.held.join("; ") && callout(look, DISPLAY_STATUSES[look].shape, el("p", {}, withCodeSpans(reason))),
      history && el("div", "evidence", evidence(history.events)),
    ]);
    if (!tabs.children.length) fill(tabs, {}, TAB_NAMES.map((tab) => button(TABS[tab].title, () => choose(tab), { class: "tab", role: "tab" })));
    TAB_NAMES.forEach((tab, n) => tabs.children[n]?.setAttribute("aria-selected", String(tab === shown.tab)));
    showTab(task);
  }

  /** @param {Task} task */
  function showTab(task) {
    const { key, tab, answers } = shown;
    /** @type {<T>(answer: T | Fault | undefined, view: (answer: T) => Child, inputs?: unknown) => boolean} */
    const show = (answer, view, inputs = answer) =>
      draw(body, [key, tab, inputs], () => (!answer ? el("p", "summary", "Loading…") : isFault(answer) ? callout("pending", "note", el("p", {}, withCodeSpans(answer.error)), answer.hint && el("p", {}, withCodeSpans(answer.hint))) : view(answer)));
    if (tab === "diff") show(answers.diff, (diff) => diffView(diff, task), [isFault(answers.diff) || !answers.diff ? answers.diff : shown.stage, task.held]);
    if (tab === "prompt") show(answers.task, promptView);
    if (tab === "attempts") {
      show(answers.task, ({ events }) => (events.length ? el("ol", "steps", events.map((step, n) => stepView(step, events[n - 1]))) : el("p", "summary", "It has not run.")));
    }
    if (tab !== "log") return;
    const log = isFault(answers.log) ? undefined : answers.log;
    const isAtEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 40;
    const start = (/** @type {Excerpt} */ { text, left_out }) => {
      drawn = { text: "", lines: el("div", { class: "log", role: "log", "aria-live": "off" }) };
      const cut = left_out > 0 && `This is the end of the log. \`praetor logs ${qualified(task.id)}\` prints all of it.`;
      return text ? [cut && el("p", "summary", withCodeSpans(cut)), drawn.lines] : el("p", "summary", "Nothing was printed yet.");
    };
    show(answers.log, start, log ? [!log.text, !log.left_out] : answers.log);
    if (!log || log.text === drawn.text) return;
    // Lines that are there stay, and so does a selection in them.
    const whole = log.text.startsWith(drawn.text) ? drawn.text.lastIndexOf("\n") + 1 : 0;
    if (!whole) drawn.lines.replaceChildren();
    else if (whole < drawn.text.length) drawn.lines.lastChild?.remove();
    fill(drawn.lines, {}, logLines(log.text.slice(whole).replace(/\n$/, "").split("\n")));
    drawn.text = log.text;
    if (isAtEnd && task.status === "running") root.scrollTop = root.scrollHeight;
  }

  /** @param {Tab} tab */
  function choose(tab) {
    shown.tab = tab;
    render();
    void load();
  }

  let asked = 0;

  async function load() {
    const [task, { tab, answers }, turn] = [chosenTask(), shown, ++asked];
    if (!task) return;
    const about = { id: task.id };
    // The diff is fetched again only when the task's attempt, status or commit changes.
    const needsDiff = tab === "diff" && (!answers.diff || isFault(answers.diff));
    const [history, log, diff] = await Promise.all([query("task", about), tab === "log" ? query("log", about) : answers.log, needsDiff ? query("diff", about) : answers.diff]);
    if (turn !== asked || answers !== shown.answers) return;
    Object.assign(answers, { task: history, log, diff });
    if (diff && !isFault(diff) && task.commit && !reviewedCommits.has(qualified(task.id))) reviewedCommits.set(qualified(task.id), diff.commit);
    render();
  }

  /** Reloads the open diff, after a merge was refused because the result had changed. */
  function reread() {
    const task = chosenTask();
    if (task) reviewedCommits.delete(qualified(task.id));
    shown.answers.diff = undefined;
  }

  return { root, update, load, choose, reread };
})();

/** @param {Proposal} proposal */
function titleOf({ id, body }) {
  return body.trim().split("\n")[0]?.replace(/^#+\s*/, "") || id;
}
