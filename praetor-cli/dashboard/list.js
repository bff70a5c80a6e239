// Every task as a row, and the filter that the list and the graph share.

/** How many rows are drawn before a person asks for more. */
const ROWS_AT_ONCE = 300;

/** @param {Task} task */
function matchesFilter(task) {
  const { look, words } = state.filter;
  const text = words ? `${task.id} ${task.title}`.toLowerCase() : "";
  return (!look || displayStatusOf(task) === look) && words.toLowerCase().split(" ").every((word) => text.includes(word));
}

/** @param {Task} task @returns {Choice} */
function choiceOf(task) {
  return { task: task.id, proposal: "" };
}

function searchBox() {
  const box = el("input", { type: "search", placeholder: "Find a task  /", "aria-label": "Find a task" });
  box.addEventListener("input", () => filter({ words: box.value }));
  box.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") step(1);
    if (key === "Enter" || key === "Escape") box.blur();
  });
  return box;
}

/** @type {View} */
const list = (() => {
  const [box, found, table, end] = [searchBox(), el("span", "summary"), el("div", "table"), el("div", "fill")];
  const [root, rows] = [el("section", "list", el("div", "toolbar", box, found), el("div", "scroll", table, end)), new Rows(table)];
  let limit = ROWS_AT_ONCE;
  /** @type {Task[]} */
  let tasks = [];

  function showMore() {
    limit += ROWS_AT_ONCE;
    render();
  }

  /** @param {Status} status */
  function update(status) {
    tasks = status.tasks.filter(matchesFilter);
    box.value = state.filter.words;
    const shown = tasks.filter((task, n) => n < limit || task.id === state.route.task);
    draw(found, [tasks.length, status.tasks.length], () => `${tasks.length < status.tasks.length ? `${tasks.length.toLocaleString()} of ` : ""}${plural(status.tasks.length, "task")}`);
    rows.show(shown.map((task) => ({
      key: task.id,
      make: () => button(null, () => go(choiceOf(task)), { class: "row", "data-id": task.id }),
      update(row) {
        const [look, reason] = [displayStatusOf(task), taskReason(task, status)];
        fill(row, { "aria-current": task.id === state.route.task });
        draw(row, [task.title, look, reason], () => [chip(look), el("strong", {}, task.title), el("code", {}, task.id), el("span", "why", reason.replaceAll("`", ""))]);
      },
    })));
    const left = tasks.length - shown.length;
    draw(end, [left, !tasks.length, !status.tasks.length], () => {
      if (!tasks.length) return status.tasks.length ? emptyState("pending", "No task matches", "Change the words, or the status above.") : noTasks();
      return left > 0 && button(`Show more: ${plural(left, "task")} left`, showMore, { class: "button more" });
    });
  }

  const reveal = () => table.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  return { title: "Tasks", root, update, order: () => tasks.map(choiceOf), reveal };
})();
