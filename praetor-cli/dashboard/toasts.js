// Messages in the corner. A success disappears by itself; an error stays while it is still news.

const MOST_TOASTS = 3;

const toasts = el("div", { class: "toasts", role: "status" });

/** The errors that are shown, oldest first, each with the tasks that it is about. @type {Map<HTMLElement, string[]>} */
const errorToasts = new Map();

/** @param {HTMLElement} note */
function closeToast(note) {
  errorToasts.delete(note);
  note.remove();
}

/** Closes the errors that `isOver` holds for, and returns whether there were any. @param {(tasks: string[]) => boolean} isOver */
function closeErrors(isOver) {
  const over = [...errorToasts].filter(([, tasks]) => isOver(tasks));
  over.forEach(([note]) => closeToast(note));
  return over.length > 0;
}

/** A message takes the place of one that says the same. @param {Outcome} outcome @param {string[]} tasks */
function toast(outcome, tasks = []) {
  const close = button(icon("close"), () => closeToast(note), { class: "button quiet", "aria-label": "Close" });
  const note = fill(isFault(outcome) ? faultNote(outcome) : callout("done", "done", outcome.message), {}, close);
  const shown = () => /** @type {HTMLElement[]} */ ([...toasts.children]);
  shown().filter((it) => it.textContent === note.textContent).forEach(closeToast);
  // An error that names no task is out of date once anything else has happened.
  closeErrors((about) => about.every((id) => tasks.includes(id)));
  const spare = shown().toSorted((a, b) => Number(errorToasts.has(a)) - Number(errorToasts.has(b)));
  spare.slice(0, Math.max(0, spare.length + 1 - MOST_TOASTS)).forEach(closeToast);
  toasts.append(note);
  if (isFault(outcome)) errorToasts.set(note, tasks);
  else setTimeout(() => closeToast(note), 5000);
}

/** Tells how merges have ended, with all the results that did not land in one message. @param {MergeEnding[]} endings */
function toastMerges(endings) {
  const refused = endings.flatMap((it) => (isFault(it) && it.task ? [{ ...it, task: it.task }] : []));
  endings.filter((it) => !it.task).toSorted((a, b) => Number(isFault(a)) - Number(isFault(b))).forEach((it) => toast(it));
  const [first, tasks] = [refused[0], refused.map((it) => it.task)];
  const hint = refused.map((it) => `${it.task}: ${it.hint}`).join("\n");
  if (first) toast(refused.length > 1 ? { error: `${plural(refused.length, "result")} were not merged`, hint } : first, tasks);
}
