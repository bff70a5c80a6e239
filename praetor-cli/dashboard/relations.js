// A task among the others: what holds it up, what it holds up, and what is built on it.

/** How many tasks are named before the rest are only counted. */
const MOST_NAMED = 8;

/** @type {(ids: string[]) => Task[]} */
const tasksOf = (ids) => ids.flatMap((id) => state.tasks.get(id) ?? []);

/** @type {(task: Task) => boolean} */
const isUnfinished = ({ status }) => status !== "done" && status !== "cancelled";

/** @type {(task: Task) => Task[]} */
const unmergedParents = (task) => tasksOf(task.depends_on).filter((parent) => parent.status !== "done");

/** @type {WeakMap<Status, Map<string, InboxItem>>} */
const itemsByTask = new WeakMap();

/** The item of the inbox that has a task. @param {string} id */
function itemOf(id) {
  const { status } = state;
  if (!status) return undefined;
  if (!itemsByTask.has(status)) itemsByTask.set(status, new Map(status.inbox.flatMap((item) => item.tasks.map((task) => [task.id, item]))));
  return itemsByTask.get(status)?.get(id);
}

/** A task's reason for a card or a row, where the error that it printed says most. @param {Task} task @param {Status} status */
function briefReason(task, status) {
  return ((!isBeingMerged(task) && itemOf(task.id)?.cause) || taskReason(task, status)).replaceAll("`", "");
}

/** What holds a task up. For a result, that is only a task with which it cannot be merged. @param {Task} task */
function causesOf(task) {
  if (!awaitsMerge(task)) return tasksOf(task.blocked_by);
  const { culprits } = mergePlan(unmergedParents(task).filter((parent) => !isBeingMerged(parent)));
  const stuck = [...culprits].filter(([it, culprit]) => it === culprit || it.status === "merge_failed");
  return stuck.map(([it]) => it).slice(0, MOST_NAMED);
}

/** The tasks that depend on one at any depth, nearest first, by way of those that `counts`. @param {string} id @param {(task: Task) => boolean} counts */
function descendantsOf(id, counts) {
  const found = new Set(tasksOf([id]));
  for (const task of found) tasksOf(task.children).filter(counts).forEach((child) => found.add(child));
  return [...found].slice(1);
}

/** @param {string[]} names */
function someOf(names) {
  const more = names.length - MOST_NAMED;
  return names.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${more.toLocaleString()} more` : "");
}

/** Tasks by title and id, each with what `more` says of it. @param {Task[]} tasks @param {(task: Task) => Child} [more] */
function taskList(tasks, more, most = MOST_NAMED) {
  const rows = tasks.slice(0, most).map((task) => el("li", {}, task.title, " ", el("code", {}, task.id), more?.(task)));
  return el("ol", "task-list", rows, tasks.length > most && el("li", "rest", `and ${(tasks.length - most).toLocaleString()} more`));
}

/** What else starts again if these tasks' results are given up. A dialog says this first. @param {Task[]} tasks */
function sentBackWith(...tasks) {
  // What is stacked on a pull request follows its next commit instead.
  const built = tasks.filter((task) => !task.pull_request).flatMap(({ id }) => descendantsOf(id, (task) => task.stacked));
  const others = [...new Set(built)].filter((task) => !tasks.includes(task));
  const words = `${plural(others.length, "task")} built on it ${others.length > 1 ? "start" : "starts"} again too`;
  return others.length > 0 && callout("held", "held", el("strong", {}, words), taskList(others));
}

/** What cannot finish without a task. A dialog says this first. @param {Task} task */
function heldUpBy({ id }) {
  const others = descendantsOf(id, isUnfinished);
  return others.length > 0 && callout("held", "held", el("strong", {}, `${plural(others.length, "task")} cannot finish without it`), taskList(others));
}

/** Opens tasks' results as one diff. @param {Task[]} tasks */
function readAsOne(tasks) {
  if (!report && tasks.length) go({ review: tasks.map((task) => task.id).join(",") });
}

/** The part of a task's panel that leads to the tasks around it. */
const relations = (() => {
  const root = el("dl", "relations");

  /** @param {Task} task @param {string} words */
  function link(task, words = task.id) {
    const look = displayStatusOf(task);
    const title = `${task.title}: ${DISPLAY_STATUSES[look].word.toLowerCase()}`;
    return button([icon(DISPLAY_STATUSES[look].shape), words], () => go(choiceOf(task)), { class: "link", "data-tone": look, title });
  }

  /** @param {Task[]} tasks */
  function links(tasks) {
    return [tasks.slice(0, MOST_NAMED).map((task) => link(task)), tasks.length > MOST_NAMED && el("span", {}, `and ${(tasks.length - MOST_NAMED).toLocaleString()} more`)];
  }

  /** @param {Task | undefined} task @param {Status} status */
  function update(task, status) {
    if (!task) return void draw(root, null, () => null);
    const [item, causes, children] = [itemOf(task.id), causesOf(task), tasksOf(task.children)];
    const together = item && item.tasks.length > 1 ? tasksOf(item.tasks.map((it) => it.id)) : [];
    const isStack = item?.kind === "result" || item?.kind === "held";
    // The stack's own row names what is in it.
    const isAllInStack = isStack && !item.blocks && together.length > 0;
    const whyOf = (/** @type {Task} */ cause) => briefReason(cause, status);
    const looks = [causes, children, together].map((tasks) => tasks.map((it) => [it.id, it.title, displayStatusOf(it)]));
    /** @type {(name: string, ...content: Child[]) => Child} */
    const row = (name, ...content) => [el("dt", {}, name), el("dd", {}, content)];
    /** @type {(words: string, click: () => void) => Child} */
    const more = (words, click) => button(words, click, { class: "link words" });
    const below = () => showSearch(`after:${task.id}`);
    draw(root, [task.id, task.blocks, task.labels, isStack, isAllInStack, looks, causes.map(whyOf)], () => [
      causes.length > 0 && row("Held up by", causes.map((cause) => el("div", "cause", link(cause, cause.title), el("span", {}, whyOf(cause))))),
      task.blocks > 0 && !isAllInStack && row("Blocks", more(plural(task.blocks, "task"), below)),
      children.length > 0 && !(isAllInStack && together.length <= MOST_NAMED) && row("Needed by", links(children), children.length > MOST_NAMED && !task.blocks && more("List those that wait", below)),
      together.length > 0 && (isStack
        ? row("Stack", links(together), !report && more("Read as one diff", () => readAsOne(together)))
        : row("Same cause", links(together.filter((other) => other !== task)))),
      task.labels.length > 0 && row("Labels", task.labels.map((label) => more(label, () => showSearch(`label:${label}`)))),
    ]);
  }

  /** Goes to what holds the chosen task up. */
  function showCause() {
    const task = chosenTask();
    const cause = task && causesOf(task)[0];
    if (cause) go(choiceOf(cause));
  }

  return { root, update, showCause };
})();
