// Comments on lines. They are drafts in the browser until one rejection sends all of a task's.

/** `blob` is the version of the file that `line` counts in. @typedef {LineComment & {blob: string}} Draft */

/** By task. */
const drafts = new Saved("comments", /** @type {Draft[]} */ ([]));

/** @type {(one: Draft, other: Draft) => boolean} */
const isSameLine = (one, other) => one.path === other.path && one.blob === other.blob && one.line === other.line && one.side === other.side;

/** Replaces the task's comment on this line. One with no text is dropped. @param {string} id @param {Draft} draft */
function saveDraft(id, draft) {
  const kept = [...drafts.get(id).filter((it) => !isSameLine(it, draft)), ...(draft.text.trim() ? [draft] : [])];
  drafts.set(id, kept.sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line));
  render();
}

/** Whether a result can be sent back. @param {Task} task */
function waitsForVerdict({ id, status }) {
  return (status === "pending_merge" || status === "merge_failed") && !state.status?.merges?.open.includes(id);
}

/** The tasks that changed this file and have an agent that would read a comment. @param {ChangedFile} file */
function listenersOf(file) {
  return file.tasks.filter((id) => {
    const task = state.tasks.get(id);
    return !report && task && waitsForVerdict(task) && !task.is_command;
  });
}

/** @param {ChangedFile} file */
function draftsOn(file) {
  return listenersOf(file).flatMap((id) => drafts.get(id).filter(({ path }) => path === file.path).map((draft) => ({ id, draft })));
}

/**
 * A comment being written. Each key saves it, so that there is no way to lose it.
 * @param {Draft} draft
 * @param {string[]} ids The tasks that it could be for.
 * @param {string} id The one that it is for.
 * @param {() => void} close
 */
function commentEditor(draft, ids, id, close) {
  const label = `Comment on ${draft.side === "old" ? "removed " : ""}line ${draft.line}`;
  const box = el("textarea", { rows: 2, "aria-label": label, placeholder: label, input: () => save(box.value) });
  const save = (/** @type {string} */ text) => saveDraft(id, { ...draft, text });
  box.value = draft.text;
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey)))) return;
    event.preventDefault();
    close();
  });
  const owner = picker("For the task", ids.map((it) => [it, `for ${it}`]), id, (chosen) => (save(""), (id = chosen), save(box.value)));
  const buttons = [
    button(["Done", el("kbd", { "aria-hidden": "true" }, "Ctrl ↵")], close, { class: "button primary" }),
    button("Delete", () => (save(""), close())),
  ];
  return el("div", "comment editing", box, el("div", "buttons", buttons, ids.length > 1 && owner, el("span", "summary", "Sent when you reject the result.")));
}

/** @param {string} title @param {string} text @param {Child} [action] */
function commentCard(title, text, action) {
  return el("div", "comment", el("div", "comment-head", el("strong", {}, title), action), el("p", {}, withCodeSpans(text)));
}

/** Comments away from their lines. @template {LineComment} C @param {C[]} comments @param {(comment: C) => Child} [more] */
function commentList(comments, more) {
  return comments.length > 0 && el("ol", "comments", comments.map((comment) => {
    const { path, line, side, quote, text } = comment;
    const place = el("div", "comment-head", el("code", {}, `${path}:${line}`), side === "old" && el("span", "tag", "removed line"), more?.(comment));
    return el("li", {}, place, quote.trim() && el("pre", {}, quote.trim()), el("p", {}, withCodeSpans(text)));
  }));
}

/** What a merge says of comments that it would leave unsent. @param {Task[]} tasks */
function unsentComments(tasks) {
  const count = tasks.reduce((sum, { id }) => sum + drafts.get(id).length, 0);
  return count > 0 && callout("held", "note", `You wrote ${plural(count, "comment")} on lines. Only a rejection sends comments.`);
}

/** @param {Task} task @returns {Action} */
function rejection(task) {
  const { id } = task;
  const commit = reviewedCommits.get(qualified(id)) ?? task.commit ?? undefined;
  const common = { label: "Reject", key: "r", question: `Send ${id} back?`, refused: () => (reader.reread(), refresh()) };
  if (task.is_command) {
    return {
      ...common, explanation: [sentBackWith(task), "This task is a command, with no agent to read a comment. Its result is set aside, and the command runs afresh."],
      request: () => ["act", { action: "reject", id, text: "", commit }],
    };
  }
  const list = el("div");
  const remove = (/** @type {Draft} */ draft) => button("Delete", () => (saveDraft(id, { ...draft, text: "" }), showList()), { class: "link" });
  const showList = () => (draw(list, drafts.get(id), () => commentList(drafts.get(id), remove)), list);
  return {
    ...common, explanation: [sentBackWith(task), "Its agent goes on from this result, with your comments."], textLabel: "What should change?",
    attachment: showList,
    isTextOptional: () => drafts.get(id).length > 0,
    request: (text) => ["act", { action: "reject", id, text, commit, comments: drafts.get(id).map(({ quote, ...comment }) => comment) }],
    done: () => drafts.set(id),
  };
}
