// Several results that are read as one diff: what stands above it, and what can be done with them.

/** @param {Task[]} tasks @returns {Action[]} */
function combinedActions(tasks) {
  const waiting = tasks.filter(waitsForVerdict);
  // Only what the diff has shown is merged from it.
  const shown = tasks.filter((task) => awaitsMerge(task) && reviewedCommits.has(qualified(task.id)));
  const mergeable = mergePlan(shown).landing;
  const commented = waiting.find(({ id }) => drafts.get(id).length);
  return [
    ...(mergeable.length ? [{ ...mergeTogether(shown), label: `Merge ${plural(mergeable.length, "result")}`, key: "m", done: () => go({ review: "" }) }] : []),
    ...(commented ? [{ ...rejection(commented), label: `Reject ${commented.id}`, keepsSelection: true }] : []),
  ];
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
