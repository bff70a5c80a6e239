// What a task asks, and what its agent was really sent.

/** @param {TaskHistory} history */
function taskText({ body, acceptance, run, verify }) {
  /** @type {(title: string, content: Child) => Child} */
  const part = (title, content) => content && [el("h3", {}, title), content];
  return [
    el("div", "prompt", plainLines(body.trim()) || "It has no text."),
    part("Acceptance criteria", acceptance.length > 0 && el("ul", {}, acceptance.map((it) => el("li", {}, it)))),
    part("Runs, in place of an agent", run && el("pre", "output", run)),
    part("Verified by", verify && el("pre", "output", verify)),
  ];
}

/** @param {string} id @param {TaskHistory} history */
function promptView(id, history) {
  const numbers = history.attempts.filter((it) => it.has_prompt).map(({ number }) => String(number));
  const chosen = history.candidates.find((it) => it.chosen);
  const latest = numbers.find((it) => it === String(chosen?.attempt)) ?? numbers.at(-1);
  if (!latest) return [!history.run && el("p", "summary", "No prompt is on record. This is the task as it is written."), taskText(history)];
  const sent = el("div");
  let wanted = latest;

  /** @param {string} attempt */
  async function show(attempt) {
    const answer = await query("prompt", { id, attempt: (wanted = attempt) });
    if (attempt !== wanted) return;
    draw(sent, attempt, () => (isFault(answer) ? missingNote(answer) : [
      el("pre", "prompt output", plainLines(answer.text)),
      answer.left_out > 0 && el("p", "summary", `${fileSize(answer.left_out)} of it are not shown.`),
    ]));
  }

  void show(latest);
  const choice = numbers.length > 1 && !report ? picker("Attempt", numbers.map((it) => [it, `attempt ${it}`]), latest, (it) => void show(it)) : `attempt ${latest}`;
  return [el("p", "range", "Sent to the agent in ", choice), sent, el("details", "written", el("summary", "summary", "The task as it is written"), el("div", "panel-body", taskText(history)))];
}
