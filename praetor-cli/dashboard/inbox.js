// The inbox: tasks and proposals that wait for a person.

/** The inbox's groups. Those that hold other work up come first. @type {[DisplayStatus[], string][]} */
const INBOX_GROUPS = [
  [["asking"], "Questions"],
  [["held"], "Held changes"],
  [["pending_merge"], "Ready to merge"],
  [["merge_failed", "failed"], "Failures"],
];

/** @typedef {Choice & {title: string, line: string, tone: string, shape: keyof typeof ICONS}} Item */

/** @param {Status} status @returns {{title: string, items: Item[]}[]} */
function inboxOf(status) {
  const groups = INBOX_GROUPS.map(([looks, title]) => {
    const tasks = status.tasks.filter((task) => looks.includes(displayStatusOf(task)) && !status.merges?.open.includes(task.id));
    const items = tasks.map((task) => {
      const [tone, reason] = [displayStatusOf(task), taskReason(task, status)];
      const line = task.awaits_only_merge ? task.id : reason || task.id;
      return { task: task.id, proposal: "", title: task.title, line, tone, shape: DISPLAY_STATUSES[tone].shape };
    });
    return { title, items };
  });
  /** @type {Item[]} */
  const proposed = status.proposals.map((it) => ({ task: "", proposal: it.id, title: titleOf(it), line: `after ${it.after}`, tone: "proposed", shape: "proposed" }));
  return [...groups, { title: "Proposed tasks", items: proposed }].filter(({ items }) => items.length);
}

/** @type {(choice: Choice) => boolean} */
const isChosen = ({ task, proposal }) => task === state.route.task && proposal === state.route.proposal;

/** @type {View & {next(): Choice}} */
const inbox = (() => {
  const [list, empty] = [el("div", "items"), el("div", "fill")];
  const [root, rows] = [el("section", "inbox", list, empty), new Rows(list)];
  /** @type {Choice[]} */
  let items = [];

  function mergeEverything() {
    const open = state.status?.merges?.open;
    const tasks = state.status?.tasks.filter((task) => displayStatusOf(task) === "pending_merge" && !open?.includes(task.id)) ?? [];
    return tasks.length && !report ? mergeAll(tasks) : undefined;
  }

  /** @param {Item} item */
  function row({ task, proposal, title, line, tone, shape }) {
    return {
      key: `item ${task} ${proposal}`,
      make: () => button(null, () => go({ task, proposal }), { class: "item", "data-id": task || proposal }),
      update(/** @type {HTMLElement} */ row) {
        fill(row, { "data-tone": tone, "aria-current": isChosen({ task, proposal }) });
        draw(row, [title, line, shape], () => [icon(shape), el("strong", {}, title), el("span", {}, line.replaceAll("`", ""))]);
      },
    };
  }

  /** @param {Status} status */
  function update(status) {
    const groups = inboxOf(status);
    items = groups.flatMap((group) => group.items.map(({ task, proposal }) => ({ task, proposal })));
    rows.show(groups.flatMap(({ title, items }) => {
      const all = items.length > 1 && items[0]?.tone === "pending_merge" && mergeEverything();
      const contents = () => [el("h2", {}, title, el("span", "count", String(items.length))), all && actionButton({ ...all, weight: undefined }, mergeEverything)];
      return [{ key: title, make: () => el("div", "group"), update: (/** @type {HTMLElement} */ row) => void draw(row, items.length, contents) }, ...items.map(row)];
    }));
    const left = status.tasks.filter((task) => task.status !== "done" && task.status !== "cancelled").length;
    const advice = !left ? "Every task is finished." : status.runtime || status.merges?.open.length ? "Results, questions and failures appear here as they come." : `\`${status.plan ? `praetor plan run ${status.plan}` : "praetor run"}\` goes on with the ${plural(left, "open task")}.`;
    draw(empty, [items.length > 0, status.tasks.length > 0, advice], () => !items.length && (status.tasks.length ? emptyState("done", "Nothing needs you", advice) : noTasks()));
  }

  /** Where to go once what is chosen has been dealt with. */
  function next() {
    const place = items.findIndex(isChosen);
    return items[place + 1] ?? items[place - 1] ?? { task: "", proposal: "" };
  }

  const reveal = () => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  return { title: "Inbox", root, update, order: () => items, reveal, next, keys: { M: () => confirmAction(mergeEverything()) } };
})();

function noTasks() {
  return emptyState("proposed", "No tasks yet", '`praetor add --title "…"` writes one, and `praetor run` works on it.');
}
