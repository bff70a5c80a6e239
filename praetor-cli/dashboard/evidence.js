// What comes before a result's diff: the agent's summary, the checks, and reasons for care.

/** @type {(check: Checked) => boolean} */
const hasPassed = ({ outcome }) => outcome === "passed" || outcome === "remembered";

/** @param {boolean} passed @param {Child[]} children */
function verdict(passed, ...children) {
  return el("span", { class: "verdict", "data-tone": passed ? "done" : "failed" }, icon(passed ? "done" : "failed"), el("span", "unseen", passed ? "Passed: " : "Failed: "), children);
}

/** The line of a failed check's output that says most. @param {Checked} check */
function failureOf(check) {
  const line = !hasPassed(check) && check.failure_line !== null && check.output.split("\n")[check.failure_line]?.trim();
  return line && el("code", { class: "quote", title: line }, line);
}

/** The checks, the proof and the review of the latest attempt, in one line. @param {Task} task @param {Step[]} steps */
function evidence({ proof }, steps) {
  const latest = steps.slice(Math.max(0, steps.findLastIndex((step) => step.type === "attempt_started")));
  const checks = new Map(latest.flatMap((step) => (step.type === "checked" ? [[step.name, step]] : [])));
  const review = latest.findLast((step) => step.type === "reviewed");
  return el("div", "evidence",
    [...checks.values()].map((check) => verdict(hasPassed(check), check.name, !check.required && " (optional)", failureOf(check))),
    proof && verdict(true, proof),
    review && verdict(review.passed, "review", el("span", { class: "quote", title: review.reason }, review.reason)),
  );
}

/** @param {Task} task */
function cautionsView({ unchecked, cautions }) {
  const others = cautions.filter(({ kind }) => kind !== "unchecked").map(({ text }) => `${text.charAt(0).toUpperCase()}${text.slice(1)}`);
  const all = [...(unchecked ? ["Nothing checked this result: it has no `verify`, and no gate is required."] : []), ...others];
  return all.length > 0 && callout("pending_merge", "held", el("span", "unseen", "Read with care: "), all.map((text) => el("p", {}, withCodeSpans(text))));
}

/** It is set apart, since it is the agent's claim and no finding. @param {TaskHistory} history */
function summaryView({ summary, agent }) {
  return summary.trim() && el("figure", "said", el("figcaption", {}, `Summary by ${agent}`), el("blockquote", {}, withCodeSpans(plainLines(summary.trim()))));
}
