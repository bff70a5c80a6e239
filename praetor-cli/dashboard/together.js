// Deciding on several tasks at once: merging results in order, and retrying failures that have one cause.

/** How many results a dialog lists. */
const MOST_LISTED = 100;

/** Short words for the kinds of caution. @type {Record<string, string>} */
const CAUTION_WORDS = {
  unchecked: "no check ran", unproved: "check proves nothing", flaky: "flaky check",
  repaired: "repaired", tests_changed: "tests changed", strayed: "outside its paths",
};

/** What should make a reader of a result careful. @param {Task} task */
function cautionTags({ cautions }) {
  const tags = cautions.map(({ kind, text }) => el("span", { class: "caution", title: text }, CAUTION_WORDS[kind] ?? kind.replaceAll("_", " ")));
  return tags.length > 0 && el("span", "cautions", tags);
}

/** @type {(task: Task) => boolean} */
const isBeingMerged = ({ id }) => Boolean(state.status?.merges?.open.includes(id));

/** Whether it has a result that waits for a merge from this page. @type {(task: Task) => boolean} */
const awaitsMerge = (task) => waitsForVerdict(task) && !task.is_for_pull_request;

/** Why a result cannot be merged with others, as the end of "it …". Empty if it can. @param {Task} task @param {boolean} isChosen */
function obstacleOf(task, isChosen) {
  if (task.held.length) return `is held, since it ${task.held.join("; ")}`;
  if (!awaitsMerge(task) || (task.status === "merge_failed" && !isChosen)) return "is not ready to merge";
  return isOutdated(task) ? "has changed since you read it" : "";
}

/**
 * What a merge of `chosen` comes to. A result needs those that it builds on, and is left out if one of them is.
 * @param {Task[]} chosen
 */
function mergePlan(chosen) {
  const wanted = new Set(chosen);
  /** For each task, parents first, the one that keeps it from landing. @type {Map<Task, Task | undefined>} */
  const culprits = new Map();
  const parentsOf = (/** @type {Task} */ task) => unmergedParents(task).filter((parent) => !isBeingMerged(parent));
  /** @param {Task} task @returns {Task | undefined} */
  function culpritOf(task) {
    if (!culprits.has(task)) culprits.set(task, obstacleOf(task, wanted.has(task)) ? task : parentsOf(task).map(culpritOf).find(Boolean));
    return culprits.get(task);
  }
  const needed = new Set(chosen.filter((task) => !culpritOf(task)));
  for (const task of needed) parentsOf(task).forEach((parent) => needed.add(parent));
  const landing = [...culprits.keys()].filter((task) => needed.has(task));
  return { landing, added: landing.filter((task) => !wanted.has(task)), leftOut: chosen.filter((task) => !needed.has(task)), culprits };
}

/** @param {Task} task @param {Task} culprit */
function whyLeftOut(task, culprit = task) {
  const why = obstacleOf(culprit, culprit === task);
  return culprit === task ? `It ${why}.${task.held.length ? " Open it to release it." : ""}` : `It builds on ${culprit.id}, which ${why}.`;
}

/** What is not as the person chose comes first, then what lands. @param {ReturnType<typeof mergePlan>} plan */
function mergeExplanation({ landing, added, leftOut, culprits }) {
  const lands = new Set(landing);
  const children = new Set(landing.flatMap((task) => tasksOf(task.children)));
  const freed = [...children].filter((child) => child.status === "pending" && unmergedParents(child).every((parent) => lands.has(parent)));
  const commitOf = (/** @type {Task} */ { id, commit }) => reviewedCommits.get(qualified(id)) ?? commit;
  return [
    leftOut.length > 0 && callout("held", "held", el("strong", {}, `${plural(leftOut.length, "result")} will not be merged`),
      taskList(leftOut, (task) => el("p", {}, whyLeftOut(task, culprits.get(task))))),
    added.length > 0 && callout("pending_merge", "merge", el("strong", {}, `This also merges ${someOf(added.map((task) => task.id))}`),
      el("p", {}, "What you chose builds on that work.")),
    landing.length > 0 && [
      el("p", {}, "praetor checks the merged work, and lands each of these commits only if that passes, parents first."),
      taskList(landing, (task) => [el("code", "commit", commitOf(task)?.slice(0, 7)), cautionTags(task)], MOST_LISTED),
      freed.length > 0 && el("p", {}, `Then ${plural(freed.length, "more task")} can start.`),
    ],
  ];
}

/** @param {Task[]} chosen @returns {Action} */
function mergeTogether(chosen) {
  const plan = mergePlan(chosen);
  // The request is made now, so that it names the commits that the dialog lists.
  const [count, request] = [plan.landing.length, mergeRequest(plan.landing)];
  return {
    label: `Merge ${count.toLocaleString()}`, key: "M", weight: "primary", question: count ? `Merge ${plural(count, "result")}?` : "None of these can be merged",
    explanation: mergeExplanation(plan), request: () => request, attachment: () => unsentComments(plan.landing), keepsSelection: true, isRefused: !count,
  };
}

/** Merges a result after those that it builds on, if they all can be. @param {Task} task @returns {Action | false} */
function mergeWithParents(task) {
  const action = mergeTogether([task]);
  return !action.isRefused && { ...action, label: `Merge with ${plural(mergePlan([task]).added.length, "parent")}`, key: "m", keepsSelection: false };
}

/** Retries a task together with the others that have its cause. @param {InboxItem} [item] @returns {Action | false} */
function retryTogether(item) {
  const tasks = tasksOf(item?.tasks.map((it) => it.id) ?? []).filter((task) => !isBeingMerged(task));
  return item?.kind === "failure" && tasks.length > 1 && {
    label: `Retry all ${tasks.length.toLocaleString()}`, key: "T", question: `Start ${plural(tasks.length, "task")} afresh?`,
    explanation: [
      sentBackWith(...tasks),
      el("p", {}, `Each gets all its attempts again and a new conversation${item.blocks ? `, and the ${plural(item.blocks, "task")} behind them can go on` : ""}. Mend their cause first:`),
      el("pre", "output", item.cause),
      taskList(tasks),
    ],
    request: () => ["act", { action: "retry_all", ids: tasks.map((task) => task.id) }],
    isForItem: true,
  };
}
