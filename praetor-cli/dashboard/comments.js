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
  return listenersOf(file).flatMap((id) => drafts.get(id).filter(({ path }) => path === file.path || path === file.renamed_from).map((draft) => ({ id, draft })));
}

/**
 * A comment being written. Each key saves it, so that there is no way to lose it.
 * @param {Draft} draft
 * @param {string} id The task that it is for.
 * @param {() => void} close
 */
function commentEditor(draft, id, close) {
  const label = `Comment on ${draft.side === "old" ? "removed " : ""}line ${draft.line}`;
  const box = el("textarea", { rows: 2, "aria-label": label, placeholder: label, input: () => save(box.value) });
  const save = (/** @type {string} */ text) => saveDraft(id, { ...draft, text });
  box.value = draft.text;
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey)))) return;
    event.preventDefault();
    close();
  });
  const buttons = [
    button(["Done", el("kbd", { "aria-hidden": "true" }, "Ctrl ↵")], close, { class: "button primary" }),
    button("Delete", () => (save(""), close())),
  ];
  return el("div", "comment editing", box, el("div", "buttons", buttons, el("span", "summary", "Sent when you reject the result.")));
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

/** @param {Task} task */
function hasDrafts(task) {
  return waitsForVerdict(task) && drafts.get(task.id).length > 0;
}

/** A child can be rejected only before its parent, which has it made again. @param {Task[]} tasks */
function childrenFirst(tasks) {
  const counted = tasks.map((task) => ({ task, below: descendantsOf(task.id, () => true).length }));
  return counted.sort((a, b) => a.below - b.below).map(({ task }) => task);
}

/** @param {Task} task @returns {Pick<Action, "request" | "done">} */
function rejectionRequest({ id, commit: latest, is_command }) {
  const commit = reviewedCommits.get(qualified(id)) ?? latest ?? undefined;
  const comments = () => (is_command ? [] : drafts.get(id).map(({ quote, ...comment }) => comment));
  return { request: (text) => ["act", { action: "reject", id, text: is_command ? "" : text, commit, comments: comments() }], done: () => drafts.set(id) };
}

/**
 * Also sends the comments on the results that are made again because of it.
 * @param {Task} task
 * @param {Task[]} others More tasks with comments, which get the same words. `task` builds on none of them.
 * @returns {Action}
 */
function rejection(task, others = []) {
  const named = [...others, task];
  const built = named.flatMap(({ id, pull_request }) => (pull_request ? [] : descendantsOf(id, (it) => it.stacked)));
  const earlier = childrenFirst([...new Set([...others, ...built])].filter(hasDrafts));
  const steps = new Map(earlier.map((it) => {
    const step = rejectionRequest(it);
    return [it, others.includes(it) ? step : { ...step, request: () => step.request("") }];
  }));
  const [list, all] = [el("div"), [task, ...earlier.toReversed()]];
  const commentsFor = (/** @type {Task} */ { id }) => commentList(drafts.get(id), (draft) => [
    earlier.length > 0 && el("span", "tag", `for ${id}`),
    button("Delete", () => (saveDraft(id, { ...draft, text: "" }), showList()), { class: "link" }),
  ]);
  const showList = () => (draw(list, all.map(({ id }) => drafts.get(id)), () => all.map(commentsFor)), list);
  const common = {
    ...rejectionRequest(task), label: "Reject", key: "r", question: `Send ${someOf(named.map(({ id }) => id).reverse())} back?`, attachment: showList,
    first: () => [...steps].flatMap(([{ id }, step]) => (drafts.get(id).length ? [step] : [])),
    refused: () => (reader.reread(), refresh()),
  };
  if (task.is_command) {
    return { ...common, explanation: [sentBackWith(task), "This task is a command, with no agent to read a comment. Its result is set aside, and the command runs afresh."] };
  }
  const words = others.length ? "Each agent gets the comments on its own lines, and what you write here." : "Its agent goes on from this result, with your comments.";
  return { ...common, explanation: [sentBackWith(...named), words], textLabel: "What should change?", isTextOptional: () => drafts.get(task.id).length > 0 };
}
