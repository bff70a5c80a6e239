// The inbox: what waits for a person, with what holds up most work first.

/** The sections of what blocks nothing, by the kinds of item. @type {[InboxItem["kind"], string][]} */
const INBOX_SECTIONS = [["question", "Questions"], ["held", "Held changes"], ["result", "Ready to merge"], ["failure", "Failures"], ["obstacle", "Cannot go on"]];

/** How many tasks with one cause are shown before a person asks for all. */
const FEW_ALIKE = 3;

/** The items in their sections, each without the results that are being merged. @param {Status} status */
function inboxSections({ inbox, merges }) {
  const open = new Set(merges?.open);
  const items = inbox.map((item) => ({ ...item, tasks: item.tasks.filter(({ id }) => !open.has(id)) })).filter((item) => item.tasks.length);
  const rest = INBOX_SECTIONS.map(([kind, title]) => ({ title, items: items.filter((item) => !item.blocks && item.kind === kind) }));
  return [{ title: "Blocking other work", items: items.filter((item) => item.blocks) }, ...rest].filter((section) => section.items.length);
}

/** @type {(items: InboxItem[]) => number} */
const tasksIn = (items) => items.reduce((sum, item) => sum + item.tasks.length, 0);

/** How many tasks and proposals wait for a person. @param {Status} status */
function inboxSize(status) {
  return tasksIn(inboxSections(status).flatMap((section) => section.items)) + status.proposals.length;
}

/** @type {(choice: Choice) => boolean} */
const isChosen = ({ task, proposal }) => task === state.route.task && proposal === state.route.proposal;

/** @param {number} count */
function blocksTag(count) {
  return count > 0 && el("span", { class: "blocks", title: `${plural(count, "task")} cannot finish before this is seen to` }, `blocks ${count.toLocaleString()}`);
}

/** @typedef {{key: string, make(): HTMLElement, update(row: HTMLElement): void, choice?: Choice}} InboxRow */

/** @type {View & {next(pastItem?: boolean): Choice}} */
const inbox = (() => {
  const [list, empty] = [el("div", "items"), el("div", "fill")];
  const [root, rows] = [el("section", "inbox", selection.toolbar, list, empty), new Rows(list)];
  /** The groups that show all their tasks, by the first of those. @type {Set<string>} */
  const opened = new Set();
  let limit = ROWS_AT_ONCE;
  /** @type {Choice[]} */
  let order = [];

  /** @param {string} key @param {string} name The class. @param {unknown} inputs @param {() => Child} contents @returns {InboxRow} */
  function plainRow(key, name, inputs, contents) {
    return { key: `${name} ${key}`, make: () => el("div", name), update: (row) => void draw(row, inputs, contents) };
  }

  /** @param {string} title @param {number} count */
  function heading(title, count) {
    return plainRow(title, "group", count, () => el("h2", {}, title, el("span", "count", count.toLocaleString())));
  }

  /**
   * @param {Choice} choice
   * @param {{tone: string, isMember?: boolean, tickable?: Task}} look
   * @param {unknown} inputs
   * @param {() => Child} contents
   * @returns {InboxRow}
   */
  function card(choice, { tone, isMember, tickable }, inputs, contents) {
    return {
      key: `item ${choice.task} ${choice.proposal} ${Boolean(tickable)}`,
      choice,
      make: () => el("div", "entry", button(null, () => go(choice), { class: "item", "data-id": choice.task || choice.proposal }), tickable && selection.box(tickable)),
      update(row) {
        const [item, box] = fill(row, { "data-member": isMember }).children;
        if (item) draw(fill(item, { "data-tone": tone, "aria-current": isChosen(choice) && "true" }), [tone, inputs], contents);
        if (box) fill(box, { "aria-checked": String(selection.has(choice.task)) });
      },
    };
  }

  /** @param {Task} task @param {InboxItem} item @param {Status} status */
  function taskCard(task, item, status) {
    const [look, isMember, title] = [item.kind === "obstacle" ? "blocked" : displayStatusOf(task), item.tasks.length > 1, titleParts(task, status)];
    const isPlain = task.awaits_only_merge && !task.held.length && !unmergedParents(task).length;
    const line = isPlain || (isMember && item.cause) ? "" : briefReason(task, status);
    const blocks = isMember && (!item.cause || task.blocks === item.blocks) ? 0 : task.blocks;
    const tickable = !report && awaitsMerge(task) ? task : undefined;
    return card(choiceOf(task), { tone: look, isMember, tickable }, [title, line, blocks, task.cautions], () => [
      icon(DISPLAY_STATUSES[look].shape),
      el("span", "head", titleView(title), blocksTag(blocks)),
      el("span", "sub", el("code", {}, task.id), line && ` · ${line}`),
      cautionTags(task),
    ]);
  }

  /** What stands above a stack, or above the tasks that have one cause. @param {InboxItem} item @param {Task[]} tasks */
  function cluster(item, tasks) {
    const ids = tasks.map((task) => task.id);
    const words = item.kind === "failure" ? `${tasks.length} failed with one cause` : item.kind === "obstacle" ? `${tasks.length} wait for one cause` : `Stack of ${tasks.length}`;
    const isStack = !item.cause;
    const canMerge = isStack && mergePlan(tasks).landing.length > 0;
    return plainRow(ids[0] ?? "", "cluster", [item, canMerge], () => [
      el("div", "head", el("h3", {}, words), blocksTag(item.blocks), !report && el("div", "buttons",
        isStack && button("Read as one", () => readAsOne(tasksOf(ids))),
        canMerge && button("Merge", () => confirmAction(mergeTogether(tasksOf(ids))), { "aria-label": `Merge the stack of ${ids[0]}` }),
        item.kind === "failure" && button("Retry all", () => confirmAction(retryTogether(item) || undefined)),
      )),
      item.cause && el("p", { title: item.cause }, item.cause.replaceAll("`", "")),
    ]);
  }

  /** @param {InboxItem} item @param {Status} status */
  function itemRows(item, status) {
    const tasks = tasksOf(item.tasks.map((task) => task.id));
    const key = tasks[0]?.id ?? "";
    if (tasks.length < 2) return tasks.map((task) => taskCard(task, item, status));
    const isCut = item.cause && tasks.length > FEW_ALIKE + 1 && !opened.has(key);
    const shown = tasks.filter((task, n) => !isCut || n < FEW_ALIKE || task.id === state.route.task);
    const showAll = () => (opened.add(key), render());
    const end = plainRow(key, "cluster-end", tasks.length - shown.length, () => shown.length < tasks.length && button(`Show ${tasks.length - shown.length} more`, showAll, { class: "link words" }));
    return [cluster(item, tasks), ...shown.map((task) => taskCard(task, item, status)), end];
  }

  /** @param {Proposal} proposal */
  function proposalCard(proposal) {
    const contents = () => [icon("proposed"), el("span", "head", el("strong", {}, titleOf(proposal))), el("span", "sub", `after ${proposal.after}`)];
    return card({ task: "", proposal: proposal.id }, { tone: "proposed" }, proposal, contents);
  }

  /** @param {Status} status */
  function advice({ tasks, faults, runtime, merges, plan }) {
    const left = tasks.filter(isUnfinished).length;
    if (faults.length) return "Only the fault above does.";
    if (!left) return "Every task is finished.";
    if (runtime || merges?.open.length) return "Results, questions and failures appear here as they come.";
    return `\`${plan ? `praetor plan run ${plan}` : "praetor run"}\` goes on with the ${plural(left, "open task")}.`;
  }

  /** @param {Status} status */
  function update(status) {
    selection.update(status);
    const { proposals } = status;
    const all = [
      ...inboxSections(status).flatMap(({ title, items }) => [heading(title, tasksIn(items)), ...items.flatMap((item) => itemRows(item, status))]),
      ...(proposals.length ? [heading("Proposed tasks", proposals.length), ...proposals.map(proposalCard)] : []),
    ];
    order = all.flatMap((row) => row.choice ?? []);
    const end = Math.max(limit, all.findIndex((row) => row.choice && isChosen(row.choice)) + 2);
    const showMore = () => ((limit = end + ROWS_AT_ONCE), render());
    rows.show(all.length > end ? [...all.slice(0, end), plainRow("", "end", end, () => button("Show more", showMore, { class: "button more" }))] : all);
    const [title, words] = [status.faults.length ? "No task needs you" : "Nothing needs you", advice(status)];
    draw(empty, [all.length > 0, status.tasks.length > 0, words], () => !all.length && (status.tasks.length || status.faults.length ? emptyState("done", title, words) : noTasks()));
  }

  /** Where to go once what is chosen has been dealt with, or with `pastItem` all of its item. */
  function next(pastItem = false) {
    const dealtWith = new Set(pastItem ? itemOf(state.route.task)?.tasks.map((task) => task.id) : []);
    const [here, isLeft] = [order.findIndex(isChosen), (/** @type {Choice} */ it) => !isChosen(it) && !dealtWith.has(it.task)];
    return order.slice(here + 1).find(isLeft) ?? order.findLast(isLeft) ?? { task: "", proposal: "" };
  }

  const reveal = () => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  return { title: "Inbox", root, update, order: () => order, reveal, next, keys: selection.keys };
})();

function noTasks() {
  return emptyState("proposed", "No tasks yet", '`praetor add --title "…"` writes one, and `praetor run` works on it.');
}
