// What a person can do. The runtime decides whether it is allowed; this only chooses what to offer.

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {string} key
 * @property {"primary" | "danger"} [weight]
 * @property {string} question The dialog's heading.
 * @property {Child} explanation
 * @property {string} [textLabel] The label of a text that the person must write.
 * @property {() => boolean} [isTextOptional]
 * @property {() => Child} [attachment] What the dialog shows of the comments on lines.
 * @property {(text: string) => ["act" | "merge", object]} request
 * @property {() => Pick<Action, "request" | "done">[]} [first] What must succeed before the request, and has not yet.
 * @property {() => void} [instead] A step that decides nothing, and takes the place of the dialog.
 * @property {() => void} [done]
 * @property {() => void} [refused]
 * @property {boolean} [keepsSelection] Whether the inbox stays on this item afterwards.
 * @property {boolean} [isForItem] Whether it deals with all the tasks of an item of the inbox.
 * @property {boolean} [isRefused] Whether the dialog only says why this cannot be done.
 */

/** The commit that each diff had when it was opened. A merge approves that one, and no later one. @type {Map<string, string>} */
const reviewedCommits = new Map();

/** Whether a result has changed since its diff was opened. @param {Task} task */
function isOutdated({ id, commit }) {
  return Boolean(commit) && (reviewedCommits.get(qualified(id)) ?? commit) !== commit;
}

/** @param {Task[]} tasks @returns {["merge", object]} */
function mergeRequest(tasks, accept_held = false) {
  const seen = Object.fromEntries(tasks.map((task) => [task.id, task.attempts]));
  const commits = Object.fromEntries(tasks.flatMap(({ id, commit }) => (commit ? [[id, reviewedCommits.get(qualified(id)) ?? commit]] : [])));
  return ["merge", { seen, commits, accept_held }];
}

/** @param {Task} task */
function heldCauses(task) {
  return el("ul", {}, task.held.map((cause) => el("li", {}, `It ${cause}`)));
}

/** @param {Task} task @returns {Action[]} */
function taskActions(task) {
  const { id, status } = task;
  const is = (/** @type {Label[]} */ ...labels) => labels.includes(status);
  /** @type {(action: string) => Action["request"]} */
  const act = (action) => (text) => ["act", text ? { action, id, text } : { action, id }];
  const waits = waitsForVerdict(task);
  const isOnTop = waits && !task.is_for_pull_request && unmergedParents(task).some((parent) => !isBeingMerged(parent));
  const agent = state.status?.runtime?.sessions.find((session) => session.task === id)?.agent;
  /** @type {(Action | false)[]} */
  const offered = [
    waits && !task.held.length && task.is_for_pull_request && is("merge_failed") && {
      label: "Try again", key: "m", weight: "primary", question: `Try the pull request of ${id} again?`,
      explanation: "Its agent gets all its rounds again.",
      request: () => mergeRequest([task]),
    },
    isOnTop && mergeWithParents(task),
    waits && !task.held.length && !task.is_for_pull_request && !isOnTop && {
      label: is("merge_failed") ? "Merge again" : "Merge", key: "m", weight: "primary",
      question: `Merge ${id}?`,
      explanation: "praetor checks the merged result, and lands it only if that passes.",
      attachment: () => unsentComments([task]),
      request: () => mergeRequest([task]),
    },
    waits && task.held.length > 0 && !isOnTop && {
      // A different key from a plain merge, so that nobody releases a held change out of habit.
      label: task.is_for_pull_request ? "Release and push" : "Release and merge", key: "h", weight: "danger",
      question: `Release the held change of ${id}?`,
      explanation: ["A task may not make such a change alone. Release it only if you have read it.", heldCauses(task)],
      attachment: () => unsentComments([task]),
      request: () => mergeRequest([task], true),
    },
    waits && rejection(task),
    is("asking") && {
      label: "Answer", key: "a", weight: "primary", question: `Answer ${id}`, textLabel: "Your answer",
      explanation: task.question, request: act("answer"),
    },
    agent !== undefined && agent !== "run" && {
      label: "Tell", key: "a", question: `Tell ${id}`, textLabel: "Your message", keepsSelection: true,
      explanation: "Its agent hears this before any result of it is accepted.",
      request: act("tell"),
    },
    is("failed", "merge_failed", "cancelled") && {
      label: "Retry", key: "t", weight: is("failed") ? "primary" : undefined, question: `Start ${id} afresh?`,
      explanation: [sentBackWith(task), "It gets all its attempts again and a new conversation, and what it blocked goes on."],
      request: act("retry"),
    },
    is("failed", "merge_failed") && retryTogether(itemOf(id)),
    !is("done", "cancelled") && {
      label: "Cancel task", key: "x", question: `Cancel ${id}?`,
      explanation: [heldUpBy(task), "Its processes are killed and no result of it lands. Its work is kept."],
      request: act("cancel"),
    },
  ];
  return offered.filter((action) => action !== false);
}

/** @param {Proposal} proposal @returns {Action[]} */
function proposalActions({ id, after }) {
  return [
    {
      label: "Accept", key: "a", weight: "primary", question: `Add ${id} to the queue?`,
      explanation: `It runs after ${after}, with this text as its prompt and no check of its own.`,
      request: () => ["act", { action: "accept", id }],
    },
    {
      label: "Dismiss", key: "x", question: `Dismiss ${id}?`, explanation: "The proposal is dropped.",
      request: () => ["act", { action: "dismiss", id }],
    },
  ];
}

/** The actions for the selected task or proposal. */
function offeredActions() {
  const [task, proposal] = [chosenTask(), chosenProposal()];
  return report ? [] : task ? taskActions(task) : proposal ? proposalActions(proposal) : combinedActions(tasksInReview());
}

/** @param {Action} action @param {() => Action | undefined} current The same, as of the click. */
function actionButton(action, current) {
  const attributes = { class: `button ${action.weight ?? ""}`, "aria-keyshortcuts": action.key };
  return button([action.label, el("kbd", { "aria-hidden": "true" }, action.key)], () => confirmAction(current()), attributes);
}

/** @param {string} title @param {Child[]} children */
function openDialog(title, ...children) {
  const dialog = el("dialog", { "aria-label": title, close: () => dialog.remove() }, el("h2", {}, title), children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** What was typed into a dialog and not sent, by the dialog's question. */
const unsentTexts = new Saved("text", "");

/** Every action is confirmed, so that neither a stray key nor a row that has moved can take one. @param {Action} [action] */
function confirmAction(action) {
  if (!action) return;
  if (action.instead) return action.instead();
  const { plan } = state.route;
  const text = el("textarea", { rows: 4, autofocus: true, "aria-label": action.textLabel, placeholder: action.textLabel });
  const hint = el("kbd", { "aria-hidden": "true" }, action.textLabel ? "Ctrl ↵" : "↵");
  const confirm = el("button", { class: `button ${action.weight ?? "primary"}`, autofocus: !action.textLabel, hidden: action.isRefused, disabled: action.isRefused }, action.label, hint);
  const problem = el("div", { role: "alert" });
  const buttons = el("div", "buttons", button("Back", () => dialog.close()), confirm);
  const form = el("form", {}, el("div", "explanation", action.explanation), action.attachment?.(), action.textLabel && text, problem, buttons);
  text.value = unsentTexts.get(action.question);
  text.addEventListener("input", () => unsentTexts.set(action.question, text.value));
  const dialog = openDialog(action.question, form);
  text.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (confirm.disabled) return;
    if (action.textLabel && !text.value.trim() && !action.isTextOptional?.()) return void draw(problem, "empty", () => callout("held", "note", "Write something first."));
    confirm.disabled = true;
    const [words, next] = [text.value.trim(), inbox.next(action.isForItem)];
    const steps = [...(action.first?.() ?? []), action].map((step) => ({ step, request: step.request(words) }));
    for (const { step, request: [name, body] } of steps) {
      const outcome = await send(name, plan, body);
      if (isFault(outcome)) {
        // The dialog stays, and with it what was typed.
        confirm.disabled = false;
        return draw(problem, outcome, () => faultNote(outcome)), action.refused?.();
      }
      if (step === action) dialog.close(), unsentTexts.set(action.question);
      step.done?.();
      if (outcome.message) toast({ message: outcome.message });
    }
    if (state.route.view === "inbox" && !action.keepsSelection) go(next);
    refresh();
  });
}
