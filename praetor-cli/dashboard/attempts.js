// A task's attempts, the newest first, each with its checks and verdicts.

/** A command's output, which opens at its first failure. @param {{output: string, failure_line?: number | null}} step */
function outputView({ output, failure_line }) {
  const lines = plainLines(output).trimEnd().split("\n");
  const look = (/** @type {string} */ line, /** @type {number} */ n) => (n === failure_line ? "failure" : /^\[… .* left out …\]$/.test(line) ? "cut" : {});
  return output && el("pre", { class: "output scrolls", tabindex: 0 }, lines.map((line, n) => el("span", look(line, n), `${line}\n`)));
}

/** Scrolls each output to its failure, or else to its end. @param {Element} parent */
function revealFailures(parent) {
  for (const output of parent.querySelectorAll(".output.scrolls")) {
    const failure = output.querySelector(".failure");
    output.scrollTop = failure instanceof HTMLElement ? failure.offsetTop - 110 : output.scrollHeight;
  }
}

/** @param {string} time */
function timeView(time) {
  return el("time", { datetime: time, title: formatTime(time) }, new Date(time).toLocaleTimeString());
}

/** @param {Step} step @param {Step | undefined} before */
function stepView(step, before) {
  /** @type {(tone: string, shape: keyof typeof ICONS, title: Child, ...more: Child[]) => HTMLElement} */
  const item = (tone, shape, title, ...more) =>
    el("li", { "data-tone": tone }, icon(shape), el("div", {}, el("div", "step", el("strong", {}, title), timeView(step.time)), more));
  switch (step.type) {
    case "attempt_started":
      return null;
    case "merge_started":
      return item("pending", "merge", "Merge");
    case "checked": {
      const took = duration(step.millis);
      const how = { passed: `passed in ${took}`, remembered: "passed earlier, on the same tree", failed: `failed in ${took}`, timed_out: `was stopped after ${took}` }[step.outcome];
      const look = hasPassed(step) ? "done" : "failed";
      // A check that passed must not push a failure out of sight.
      const output = hasPassed(step) ? step.output && el("details", {}, el("summary", "summary", "Output"), outputView({ output: step.output })) : outputView(step);
      return item(look, look, `${step.name} ${how}${step.required ? "" : " (optional)"}`, el("p", {}, el("code", {}, step.command)), output);
    }
    case "reviewed": {
      const look = step.passed ? "done" : "failed";
      return item(look, look, `Review by ${step.reviewer} ${step.passed ? "passed" : "failed"}`, el("p", {}, step.reason));
    }
    case "rejected": {
      const isRepeated = before?.type === "checked" && before.output === step.output;
      const hints = step.hints.map((hint) => el("p", {}, `Hint: ${hint}`));
      const title = step.step === "person" ? "Sent back by a person" : "Rejected";
      return item("failed", "blocked", title, el("p", {}, withCodeSpans(step.reason)), commentList(step.comments ?? []), hints, !isRepeated && outputView(step));
    }
    case "merged":
      return item("done", "merge", `Landed on ${step.branch}`, el("p", {}, el("code", {}, step.commit.slice(0, 10))));
    default:
      return item("pending", "note", "Note", el("p", {}, withCodeSpans(step.message)));
  }
}

/** @param {Step[]} steps From its start. @param {Attempt[]} attempts All of the task's. */
function attemptView(steps, attempts) {
  const start = steps[0]?.type === "attempt_started" ? steps[0] : undefined;
  const last = steps.findLast((step) => step.type === "rejected" || step.type === "merged");
  const outcome = last && el("span", "tag", last.type === "merged" ? "landed" : last.step === "person" ? "sent back" : "failed");
  const heading = start ? [el("h3", {}, `Attempt ${start.attempt}`), el("span", {}, `${start.agent === "run" ? "its command" : start.agent} in ${start.session}`), start.candidate !== undefined && el("span", "tag", `candidate ${start.candidate}`), outcome, timeView(start.time)] : el("h3", {}, "Before it ran");
  const readable = report ? [] : attempts.filter(({ commit }) => commit).map(({ number }) => number);
  const place = readable.indexOf(start?.attempt ?? 0);
  const [own, earlier] = [readable[place], readable[place - 1]];
  const diffs = own !== undefined && el("div", "buttons",
    button("Its diff", () => go({ tab: "diff", since: FROM_THE_START, attempt: String(own), file: "" })),
    earlier !== undefined && button(`What changed since attempt ${earlier}`, () => go({ tab: "diff", since: String(earlier), attempt: String(own), file: "" })),
  );
  return [el("summary", {}, heading), el("ol", "steps", steps.map((step, n) => stepView(step, steps[n - 1]))), diffs];
}

/** Keeps what a person opened and scrolled while more steps come in. */
function attemptsView() {
  const root = el("div", "attempts");
  const rows = new Rows(root);

  /** @param {TaskHistory} history */
  function update({ events, attempts }) {
    const starts = events.flatMap((step, n) => (!n || step.type === "attempt_started" ? [n] : []));
    const groups = starts.map((start, n) => events.slice(start, starts[n + 1])).reverse();
    /** @type {Element[]} */
    const changed = [];
    rows.show(groups.map((steps, n) => ({
      key: String(groups.length - n),
      make: () => el("details", { class: "attempt", open: !n, toggle: ({ currentTarget }) => currentTarget instanceof Element && revealFailures(currentTarget) }),
      update: (row) => void (draw(row, [steps, attempts], () => attemptView(steps, attempts)) && changed.push(row)),
    })));
    changed.forEach(revealFailures);
  }

  return { root, update };
}
