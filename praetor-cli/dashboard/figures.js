// The figures of a run, over the range of time that is in view.

/** @type {(stretch: {from: number, to: number}) => number} */
const lengthOf = ({ from, to }) => to - from;

/** How much of a range any stretch covers. @param {{from: number, to: number}[]} stretches Sorted. They may overlap. @param {TimeRange} range */
function busyMillis(stretches, [start, end]) {
  let [total, until] = [0, start];
  for (const { from, to } of stretches) [total, until] = [total + Math.max(0, Math.min(to, end) - Math.max(from, until)), Math.max(until, to)];
  return total;
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
  return `${Math.round((100 * part) / (whole || 1))}%`;
}

/** Joins the stretches of each attempt. @param {Stretch[]} stretches */
function attemptsOf(stretches) {
  /** @type {Stretch[]} */
  const attempts = [];
  for (const stretch of stretches) {
    const last = attempts.at(-1);
    if (last?.task === stretch.task && stretch.session && stretch.phase !== "setup") Object.assign(last, { to: stretch.to, failed: stretch.failed });
    else attempts.push({ ...stretch });
  }
  return attempts;
}

/** Each result's whole wait to be merged: for a person, and then in line. @param {Timeline} run */
function waitsToMerge({ waits, stretches }) {
  const inLine = new Map(stretches.filter((it) => it.phase === "queued").map((it) => [`${it.task} ${it.from}`, it]));
  const approvals = waits.filter((it) => it.phase === "approval");
  return [...approvals.map((it) => ({ ...it, to: inLine.get(`${it.task} ${it.to}`)?.to ?? it.to })), ...inLine.values()];
}

/** The run without the idle time at its end, which grows for as long as a loop is up. @param {Timeline} run @returns {TimeRange} */
function activeRange({ stretches, waits, pauses, millis }) {
  const rests = [...waits.flatMap(({ from, to }) => [from, to]), ...pauses.flat()].filter((time) => time < millis);
  const last = [...stretches.map((it) => it.to), ...rests].reduce((a, b) => Math.max(a, b), 0);
  // The margin shows the start of a wait or a pause that goes on.
  return [0, Math.max(10, Math.min(millis, Math.round(last * 1.05) || millis))];
}

/** What had been spent by a time, a plan's earlier runs included. @param {Timeline} run @param {number} time */
function spentBy({ cost }, time) {
  return (time > 0 ? cost.findLast(([when]) => when <= time) : cost[0])?.[1] ?? 0;
}

/** @param {Timeline} run @param {TimeRange} range */
function costNote(run, [from, to]) {
  const [total, budget] = [spentBy(run, to), (run.budget_usd ?? 0) * 1e6];
  const ofBudget = budget ? `${percent(total, budget)} of ${dollars(budget)}` : "";
  if (run.spent.unpriced_tokens) return `and ${plural(run.spent.unpriced_tokens, "unpriced token")}`;
  if (spentBy(run, from) > 0) return `${ofBudget || dollars(total)} with ${from > 0 ? "what came before" : "earlier runs"}`;
  return ofBudget || (total === spentBy(run, Infinity) ? plural(run.spent.input_tokens + run.spent.output_tokens, "token") : `of ${dollars(spentBy(run, Infinity))}`);
}

/** An attempt or a wait that reaches into the range counts with its whole length. @param {Timeline} run @param {TimeRange} range @param {boolean} isZoomed */
function runFigures(run, range, isZoomed) {
  const [from, to] = range;
  const ofSessions = run.sessions.map((name) => run.stretches.filter((it) => it.session === name));
  const busy = ofSessions.reduce((sum, own) => sum + busyMillis(own, range), 0);
  const longest = (/** @type {Stretch[]} */ all) => all.filter((it) => it.to > from && it.from < to).sort((a, b) => lengthOf(b) - lengthOf(a))[0];
  const [attempt, wait] = [longest(ofSessions.flatMap(attemptsOf)), longest(waitsToMerge(run))];
  const [paused, idle] = [busyMillis(run.pauses.map(([from, to]) => ({ from, to })), range), run.millis - to];
  /** @type {(name: string, value: string, note: string) => HTMLElement} */
  const figure = (name, value, note) => el("div", "figure", el("span", {}, name), el("strong", {}, value), el("span", { title: note }, note));
  return [
    isZoomed ? figure("In view", duration(to - from), `of ${duration(run.millis)}`)
      : idle >= 1000 ? figure("Worked for", duration(to), `then idle for ${duration(idle, true)}`)
      : figure(run.live ? "Running for" : "Took", duration(run.millis), `from ${formatTime(run.began)}`),
    figure("Sessions busy", percent(busy, (to - from) * Math.max(run.max_sessions, run.sessions.length)), `of ${plural(run.max_sessions, "session")}`),
    attempt && figure("Longest attempt", duration(lengthOf(attempt)), attempt.task),
    wait && figure("Longest wait to merge", duration(lengthOf(wait)), wait.to < run.millis ? wait.task : `${wait.task}, ${run.live ? "so far" : "until the run ended"}`),
    paused > 0 && figure("Paused", duration(paused), `${percent(paused, to - from)} of the time`),
    cost(run.spent) && figure("Cost", run.spent.cost_micros === null ? "unknown" : dollars(spentBy(run, to) - spentBy(run, from)), costNote(run, range)),
  ];
}
