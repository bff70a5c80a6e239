// Several results that are read as one diff: what stands above it, and what can be done with them.

/** @param {Task[]} tasks @returns {Action[]} */
function combinedActions(tasks) {
  const shown = tasksOf(reader.taskIds());
  const [chosen, commented] = [shown.filter(awaitsMerge), childrenFirst(tasks.filter(hasDrafts))];
  const [{ landing }, last] = [mergePlan(chosen), commented.pop()];
  // One result may undo what another does, so only the diff of exactly those that land shows what lands.
  const isExact = landing.length === shown.length && landing.every((task) => shown.includes(task));
  const merge = mergeTogether(chosen);
  /** @type {(Action | false | undefined)[]} */
  const offered = [
    landing.length > 0 && (isExact
      ? { ...merge, label: `Merge ${plural(landing.length, "result")}`, key: "m", done: () => go({ review: "" }) }
      : { ...merge, label: `Read the ${landing.length.toLocaleString()} that can be merged`, key: "m", instead: () => readAsOne(landing) }),
    last && { ...rejection(last, commented), label: `Reject ${commented.length ? plural(commented.length + 1, "result") : last.id}`, keepsSelection: true },
  ];
  return offered.flatMap((action) => action || []);
}

/** Those of a combined diff's tasks whose own changes are all in it, just as they made them. @param {ResultDiff} diff */
async function shownUnmixed({ tasks, files }) {
  const shown = new Set(files.map(changeOf));
  const unmixed = [];
  for (const task of tasks.filter(({ id }) => state.tasks.get(id)?.commit)) {
    const own = await query("diff", { id: task.id });
    if (!isFault(own) && own.files.every((file) => shown.has(changeOf(file)))) unmixed.push(task);
  }
  return unmixed;
}

/** @param {Task} task @param {TaskHistory | undefined} history */
function combinedRow(task, history) {
  const { id, title, held } = task;
  const open = button(title, () => go({ task: id, proposal: "", review: id }, "pushState"), { class: "title" });
  const reject = !report && waitsForVerdict(task) && button("Reject", () => confirmAction({ ...rejection(state.tasks.get(id) ?? task), keepsSelection: true }), { "aria-label": `Reject ${id}` });
  return el("li", {}, el("div", "combined-head", chip(displayStatusOf(task)), open, el("code", {}, id), history && evidence(task, history.events)),
    reject,
    history?.summary && el("p", { class: "summary", title: history.summary }, withCodeSpans(history.summary)),
    isOutdated(task) && outdatedNote(),
    held.length > 0 && callout("held", "held", `It ${held.join("; ")}. Open it by itself to release it.`),
    cautionsView(task),
  );
}

function outdatedNote() {
  return callout("held", "held", el("p", {}, "It has changed since you opened its diff. Read it again before you merge it."));
}
