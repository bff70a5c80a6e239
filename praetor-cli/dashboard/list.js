// Every task as a row.

/** How many rows are drawn before a person asks for more. */
const ROWS_AT_ONCE = 300;

/** @param {Task} task @returns {Choice} */
function choiceOf(task) {
  return { task: task.id, proposal: "" };
}

/** @type {View} */
const list = (() => {
  const [box, found, table, end] = [searchBox(), el("span", "summary"), el("div", "table"), el("div", "fill")];
  const results = () => tasks.filter((task) => task.commit || (task.status === "done" && task.attempts > 0));
  const read = button(["Read as one diff", el("kbd", { "aria-hidden": "true" }, "D")], () => readAsOne(results()), { "aria-keyshortcuts": !report && "D" });
  const [root, rows] = [el("section", "list", el("div", "toolbar", box, found, read), el("div", "scroll", table, end)), new Rows(table)];
  let limit = ROWS_AT_ONCE;
  /** @type {Task[]} */
  let tasks = [];

  function showMore() {
    limit += ROWS_AT_ONCE;
    render();
  }

  /** @param {Status} status */
  function update(status) {
    tasks = bestMatches(status.tasks);
    read.hidden = Boolean(report) || tasks.length === status.tasks.length || results().length < 2;
    box.value = state.filter.words;
    const shown = tasks.filter((task, n) => n < limit || task.id === state.route.task);
    draw(found, [tasks.length, status.tasks.length], () => `${tasks.length < status.tasks.length ? `${tasks.length.toLocaleString()} of ` : ""}${plural(status.tasks.length, "task")}`);
    rows.show(shown.map((task) => ({
      key: task.id,
      make: () => button(null, () => go(choiceOf(task)), { class: "row", "data-id": task.id }),
      update(row) {
        const [look, reason, title] = [displayStatusOf(task), briefReason(task, status), titleParts(task, status)];
        fill(row, { "aria-current": task.id === state.route.task });
        draw(row, [title, look, reason, task.blocks], () => [chip(look), el("span", "head", titleView(title), blocksTag(task.blocks)), el("code", {}, task.id), el("span", "why", reason)]);
      },
    })));
    const left = tasks.length - shown.length;
    draw(end, [left, !tasks.length, !status.tasks.length], () => {
      if (!tasks.length) return status.tasks.length ? emptyState("pending", "No task matches", "Change the words, or the status above.") : noTasks();
      return left > 0 && button(`Show more: ${plural(left, "task")} left`, showMore, { class: "button more" });
    });
  }

  const reveal = () => table.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  return { title: "Tasks", root, update, order: () => tasks.map(choiceOf), reveal, keys: { D: () => read.hidden || readAsOne(results()) } };
})();
