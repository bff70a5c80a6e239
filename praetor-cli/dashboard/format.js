// Words for statuses, times and money.

/** Each look that a task can have, in the order of a task's life. */
const LOOKS = /** @type {const} */ ({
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

/** @typedef {keyof typeof LOOKS} Look */

/** @type {(task: Task) => Look} */
const lookOf = (task) => (task.status === "pending_merge" && task.held.length ? "held" : task.status);

/** @param {Look} look */
function chip(look) {
  return el("span", { class: "chip", "data-tone": look }, icon(LOOKS[look].shape), LOOKS[look].word);
}

/** What a task is doing, or why it is not. @param {Task} task @param {Status} status */
function why(task, { runtime, merges }) {
  const session = runtime?.sessions.find((it) => it.task === task.id);
  if (session) return `${session.phase} · ${session.name} · ${duration(session.seconds * 1000, true)}`;
  if (runtime?.merge_queue.includes(task.id) || merges?.open.includes(task.id)) return "in the merge queue";
  if (lookOf(task) === "held") return task.held.join("; ");
  // The page has a button for that.
  if (task.reason === "waits for `praetor merge`") return "passed, and waits for your merge";
  if (task.status === "ready" && !runtime) return task.reason ?? "starts with the next run";
  return task.question ?? task.reason?.replaceAll("(pending_merge)", "(to merge)").replaceAll(" (pending)", "") ?? "";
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
function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {number} micros */
function dollars(micros) {
  return `$${(micros / 1e6).toFixed(micros > 0 && micros < 1e4 ? 4 : 2)}`;
}

/** An unknown price is not a price of nothing. @param {Spending} spent */
function cost({ cost_micros, unpriced_tokens }) {
  const unpriced = `${unpriced_tokens.toLocaleString()} unpriced tokens`;
  return [cost_micros !== null && dollars(cost_micros), unpriced_tokens > 0 && unpriced].filter(Boolean).join(" + ");
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** What commands call a task. @param {string} id */
function qualified(id) {
  return state.status?.plan ? `${state.status.plan}/${id}` : id;
}
