// Words for statuses, times and money.

/** Each status that the page shows, with its word and icon, in the order of a task's life. */
const DISPLAY_STATUSES = /** @type {const} */ ({
  done: { word: "Done", shape: "done" },
  pending_merge: { word: "To merge", shape: "merge" },
  held: { word: "Held", shape: "held" },
  asking: { word: "Asking", shape: "asking" },
  merge_failed: { word: "Merge failed", shape: "failed" },
  failed: { word: "Failed", shape: "failed" },
  blocked: { word: "Blocked", shape: "blocked" },
  running: { word: "Running", shape: "running" },
  ready: { word: "Ready", shape: "ready" },
  pending: { word: "Waiting", shape: "pending" },
  cancelled: { word: "Cancelled", shape: "cancelled" },
});

/** @typedef {keyof typeof DISPLAY_STATUSES} DisplayStatus */

/** @type {(task: Task) => DisplayStatus} */
const displayStatusOf = (task) => (task.status === "pending_merge" && task.held.length ? "held" : task.status);

/** @param {DisplayStatus} look */
function chip(look) {
  return el("span", { class: "chip", "data-tone": look }, icon(DISPLAY_STATUSES[look].shape), DISPLAY_STATUSES[look].word);
}

/** What a task is doing, or why it is not. @param {Task} task @param {Status} status */
function taskReason(task, { runtime, merges }) {
  const session = runtime?.sessions.find((it) => it.task === task.id);
  if (session) return `${session.phase} · ${session.name} · ${duration(session.seconds * 1000, true)}`;
  if (runtime?.merge_queue.includes(task.id) || merges?.open.includes(task.id)) return "in the merge queue";
  if (displayStatusOf(task) === "held") return task.held.join("; ");
  // The page has a merge button, so the hint to run a command is left out.
  const parents = task.awaits_only_merge ? unmergedParents(task).map((parent) => parent.id) : [];
  if (task.awaits_only_merge) return parents.length ? `passed, and lands after ${someOf(parents)}` : "passed, and waits for your merge";
  if (task.status === "blocked" && task.blocked_by.length) return `held up by ${someOf(task.blocked_by)}`;
  if (task.status === "ready" && !runtime) return task.reason ?? "starts with the next run";
  return task.question ?? task.reason?.replaceAll("(pending_merge)", "(to merge)").replaceAll(" (pending)", "").replace(/^waits for `praetor merge`/, "waits for your merge") ?? "";
}

/** @param {number} millis */
function duration(millis, inWholeSeconds = false) {
  const seconds = Math.round(millis / 1000);
  const two = (/** @type {number} */ large, /** @type {string} */ unit, /** @type {string} */ small) =>
    `${Math.floor(large / 60)} ${unit}${large % 60 ? ` ${large % 60} ${small}` : ""}`;
  if (seconds >= 3600) return two(Math.round(seconds / 60), "h", "min");
  if (seconds >= 60) return two(seconds, "min", "s");
  if (seconds >= 10 || inWholeSeconds) return `${seconds} s`;
  return millis >= 1000 || !millis ? `${Number((millis / 1000).toFixed(1))} s` : `${Math.round(millis)} ms`;
}

/** @param {string} time In RFC 3339. */
function formatTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {number} micros */
function dollars(micros) {
  return `$${(micros / 1e6).toFixed(micros > 0 && micros < 1e4 ? 4 : 2)}`;
}

/** Formats a cost. An unknown price is never shown as zero. @param {Spending} spent */
function cost({ cost_micros, unpriced_tokens }) {
  const unpriced = `${unpriced_tokens.toLocaleString()} unpriced tokens`;
  return [cost_micros !== null && dollars(cost_micros), unpriced_tokens > 0 && unpriced].filter(Boolean).join(" + ");
}

/** @param {number} count @param {string} noun */
function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** Text in which CRLF is only a line ending. @param {string} text */
function plainLines(text) {
  return text.replaceAll("\r\n", "\n");
}

/** A task's name on the command line, which for a plan's task is `slug/id`. @param {string} id */
function qualified(id) {
  return state.status?.plan ? `${state.status.plan}/${id}` : id;
}
