// A task's candidates side by side, and the choice of another.

/** @type {Record<CandidateStatus["verdict"], {title: string, tone: string, shape: keyof typeof ICONS}>} */
const VERDICTS = {
  waiting: { title: "Waiting", tone: "pending", shape: "pending" },
  running: { title: "Running", tone: "running", shape: "running" },
  passed: { title: "Passed", tone: "done", shape: "done" },
  failed: { title: "Failed", tone: "failed", shape: "failed" },
  stopped: { title: "Stopped", tone: "pending", shape: "cancelled" },
};

/** How many of a candidate's files are open at first. */
const FILES_OPEN = 6;

/**
 * Makes a history that of the chosen candidate: what happens after the choice follows on from its
 * attempt, whichever candidate was the last to start.
 * @param {TaskHistory | Fault} history
 * @returns {TaskHistory | Fault}
 */
function asOfChosen(history) {
  const chosen = isFault(history) ? undefined : history.candidates.find((it) => it.chosen);
  if (isFault(history) || !chosen) return history;
  const { events } = history;
  const start = events.findLastIndex((step) => step.type === "attempt_started" && step.candidate === chosen.number);
  const end = events.findLastIndex((step) => step.candidate) + 1;
  const isOwn = (/** @type {Step} */ step, /** @type {number} */ n) => n >= start && step.candidate === chosen.number;
  const rivals = events.slice(0, end).filter((step, n) => !isOwn(step, n));
  return { ...history, agent: chosen.agent, events: [...rivals, ...events.filter(isOwn), ...events.slice(end)] };
}

/** @param {Task} task @param {CandidateStatus} candidate @returns {Action} */
function pickAction({ id, pull_request }, { number, held }) {
  return {
    label: "Pick", key: "", weight: "primary", keepsSelection: true, question: `Make candidate ${number} the result of ${id}?`,
    explanation: [
      `Nothing lands yet. Tasks that were built on the present result start again${pull_request ? ", and its pull request is closed" : ""}.`,
      held.length > 0 && " This candidate is held, so it also needs your release.",
    ],
    request() {
      // The person knows of this change of the result, so it needs no warning.
      reviewedCommits.delete(qualified(id));
      return ["act", { action: "pick", id, candidate: number }];
    },
  };
}

/** @param {Task} task @param {CandidateStatus} candidate */
function candidateCard(task, candidate) {
  const { number, agent, chosen, reason, summary, held, size, spent } = candidate;
  const { title, tone, shape } = VERDICTS[candidate.verdict];
  const pick = candidate.can_be_picked && !report && button("Pick", () => confirmAction(pickAction(task, candidate)), { "aria-label": `Pick candidate ${number}` });
  return [
    el("div", "title", el("h3", {}, `Candidate ${number}`), chosen && el("span", { class: "chip", "data-tone": "proposed" }, icon("merge"), "Chosen"), pick),
    el("p", "figures",
      el("span", { class: "verdict", "data-tone": tone }, icon(shape), title),
      agent !== "run" && el("strong", {}, agent),
      size && [tally(size), el("span", {}, plural(size.files, "file"))],
      cost(spent) && el("span", {}, cost(spent)),
    ),
    reason && el("p", "why", withCodeSpans(chosen && candidate.verdict === "passed" ? `Chosen, since ${reason}` : reason)),
    held.length > 0 && callout("held", "held", held.map((cause) => el("p", {}, `Held: it ${cause}`))),
    summary.trim() && el("figure", "said", el("blockquote", {}, withCodeSpans(plainLines(summary.trim())))),
  ];
}

/** Draws what an attempt left. @param {HTMLElement} parent @param {string} id @param {number} attempt */
async function showAttemptFiles(parent, id, attempt) {
  const about = { id, attempt: String(attempt) };
  const diff = await query("diff", about);
  if (isFault(diff)) return void fill(parent, {}, missingNote(diff));
  const views = inReadingOrder(diff.files).map((file) => fileView(file, { about, isSplit: () => false, isReadOnly: true }));
  fill(parent, {}, views.length ? views.map((view) => view.root) : el("p", "summary", "It changes nothing."));
  views.forEach((view, n) => {
    view.root.open &&= n < FILES_OPEN;
    view.root.addEventListener("toggle", () => void view.see());
    void view.see();
  });
}

/** Keeps each diff, and a person's place in it, while the other candidates go on. */
function candidatesView() {
  const root = el("div", "candidates");
  const rows = new Rows(root);

  /** @param {Task} task @param {TaskHistory} history */
  function update(task, { candidates, attempts }) {
    rows.show(candidates.map((candidate) => ({
      key: String(candidate.number),
      make: () => el("section", { class: "candidate", "aria-label": `Candidate ${candidate.number}` }, el("div", "card-head"), el("div")),
      update(row) {
        const [card, diff] = fill(row, { "data-chosen": candidate.chosen }).children;
        const left = attempts.find(({ number, commit }) => number === candidate.attempt && commit);
        if (card) draw(card, [candidate, task.pull_request], () => candidateCard(task, candidate));
        // A report holds only the chosen result's diff.
        if (diff) draw(diff, left, () => {
          const files = el("div", "files");
          if (left && !report) void showAttemptFiles(files, task.id, left.number);
          return files;
        });
      },
    })));
  }

  return { root, update };
}
