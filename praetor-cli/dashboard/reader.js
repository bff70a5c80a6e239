// Which diff a person reads: of which tasks, between which versions, and where in it. The address holds all three.

/** The `since` of a route that shows a whole change, even if some of it was read before. */
const FROM_THE_START = "start";

/** A diff that a person only steps past has not been read. */
const READ_AFTER_MILLIS = 2000;

/** How often the page notes what is on the screen, besides at each scroll. */
const LOOK_MILLIS = 250;

const layoutChoice = new Saved("side by side", false);

/** The tasks in the reading view, or else the chosen one. */
function tasksInReview() {
  const ids = new Set((state.route.review || state.route.task).split(","));
  return [...ids].flatMap((id) => state.tasks.get(id) ?? []);
}

/** @param {URLSearchParams} address @returns {ReadingPlace} */
function placeIn(address) {
  const [review = "", tab = "", since = "", attempt = "", file = ""] = ["review", "tab", "since", "attempt", "file"].map((name) => address.get(name) ?? "");
  return { review, tab, since, attempt, file };
}

/** A move to another task starts at its top. The reading view of one task follows along. @param {Route} route @param {Partial<Route>} change @returns {Partial<Route>} */
function placeAfter(route, change) {
  const follows = route.review && !route.review.includes(",");
  const review = change.review ?? (change.task === undefined ? route.review : follows ? change.task : "");
  const isSame = (review || (change.task ?? route.task)) === (route.review || route.task);
  return isSame ? { review } : { ...placeIn(new URLSearchParams()), review };
}

/** Notes a change in the address, which needs no new entry in the history and takes no focus. @param {Partial<Route>} change */
function keepPlace(change) {
  Object.assign(state.route, change);
  history.replaceState(null, "", addressFor(state.route));
}

function toggleReadingView() {
  const { review, task } = state.route;
  go({ review: review ? "" : task });
  reader.returnToPlace();
}

/** What the person said when they last sent the result back. @param {LastReview} review @param {ResultDiff} diff @param {(path: string) => void} open */
function lastRejection({ text, comments }, { files }, open) {
  const more = (/** @type {LineComment} */ { path }) => {
    const file = files.find((it) => it.path === path || it.renamed_from === path);
    return file ? button("Show", () => open(file.path), { class: "link" }) : el("span", "unchanged", "File not changed");
  };
  return el("figure", "said asked", el("figcaption", {}, "You asked for"), text && el("blockquote", {}, withCodeSpans(text)), commentList(comments, more));
}

const reader = (() => {
  const [range, scope, content, tools] = [el("div", "range"), el("div"), el("div", "reading"), el("div", "tools")];
  const root = el("div", "reading", range, content);
  /** @type {{key: string, answer?: ResultDiff | Fault, isLoading?: boolean, view?: ReturnType<typeof diffView>}} */
  let shown = { key: "" };
  /** It outlasts a change of the range, so that the choices do not flicker. @type {LastReview | null} */
  let review = null;
  const isSplit = () => isWide() && layoutChoice.get("");
  /** A comment box must not vanish under a person's fingers: the next keys would be commands. */
  const isWriting = () => root.querySelector("textarea:focus") !== null;
  const toggleLayout = () => (layoutChoice.set("", !isSplit()), render(), returnToPlace());

  /** @returns {DiffQuery} */
  function wanted() {
    const [tasks, { since, attempt }] = [tasksInReview(), state.route];
    const id = tasks.map((task) => task.id).join(",");
    if (report || tasks.length > 1) return { id };
    const from = since || (tasks.some((task) => task.commit) && !attempt ? "review" : FROM_THE_START);
    return { id, since: from === FROM_THE_START ? undefined : from, attempt: attempt || undefined };
  }

  /** The diff of an earlier commit must not stand beside the button that merges this one. */
  function dropOutdated() {
    const key = JSON.stringify([wanted(), tasksInReview().map(({ attempts, status, commit }) => [attempts, status, commit])]);
    if (key !== shown.key && !isWriting()) shown = { key };
  }

  async function load() {
    dropOutdated();
    const [own, about] = [shown, wanted()];
    if (own.isLoading || (own.answer && !isFault(own.answer))) return;
    own.isLoading = true;
    const answer = await query("diff", about);
    Object.assign(own, { answer, isLoading: false });
    if (own !== shown) return;
    if (!isFault(answer) && !about.attempt) {
      review = answer.review;
      const waiting = answer.tasks.filter(({ id }) => state.tasks.get(id)?.commit);
      for (const { id, commit } of waiting) if (!reviewedCommits.has(qualified(id))) reviewedCommits.set(qualified(id), commit);
      // A comparison completes a reading only if its old side was read.
      if (!report && waiting.length && (answer.kind !== "since" || about.since === "review")) void noteOnceRead(own, answer);
    }
    render();
  }

  /** Notes what of the diff is before the person now, and returns whether any of it is. */
  function look() {
    if (document.hidden || !root.checkVisibility() || document.querySelector("dialog")) return false;
    shown.view?.noteShown();
    return content.getBoundingClientRect().top < innerHeight;
  }

  /** Tells the server once every file has been read, unless the person leaves first. @param {typeof shown} own @param {ResultDiff} diff */
  async function noteOnceRead(own, diff) {
    const { plan } = state.route;
    for (let millis = 0; millis < READ_AFTER_MILLIS || (diff.files.length && !own.view?.isRead()); ) {
      await new Promise((resume) => setTimeout(resume, LOOK_MILLIS));
      if (own !== shown) return;
      if (look()) millis += LOOK_MILLIS;
    }
    for (const { id, commit } of diff.kind === "combined" ? await shownUnmixed(diff) : diff.tasks) await send("act", plan, { action: "read", id, commit });
  }

  /** @param {Partial<Route>} change */
  function chooseRange(change) {
    keepPlace({ ...change, file: "" });
    render();
    void load();
  }

  /** @param {Attempt[]} attempts */
  function showRange(attempts) {
    const numbers = report ? [] : attempts.filter(({ commit }) => commit).map(({ number }) => String(number));
    /** @type {[string, string][]} */
    const choices = numbers.length > 1 || state.route.attempt ? numbers.map((it) => [it, `attempt ${it}`]) : [];
    const [since, attempt] = [wanted().since ?? FROM_THE_START, state.route.attempt];
    const lastRead = !report && review && `${review.rejected ? "your rejection" : "your last reading"} (attempt ${review.attempt})`;
    /** @type {[string, string][]} */
    const starts = lastRead ? [[FROM_THE_START, "the start"], ["review", lastRead]] : [[FROM_THE_START, "the start"]];
    draw(range, [choices, lastRead], () => (choices.length > 0 || lastRead) && [
      el("label", {}, "From", picker("Compare from", [...starts, ...choices], "", (since) => chooseRange({ since }))),
      el("label", {}, "to", picker("Compare to", [["", "the result"], ...choices], "", (attempt) => chooseRange({ attempt }))),
      scope,
    ]);
    const [from, to] = range.querySelectorAll("select");
    if (from && to) [from.value, to.value] = [since === "review" && !lastRead ? FROM_THE_START : since, attempt];
  }

  /** @param {ResultDiff} diff */
  function resultView(diff) {
    const about = wanted();
    const last = diff.kind === "since" && (about.since === "review" || about.since === String(diff.review?.attempt)) ? diff.review : null;
    const options = { about, isSplit, tools, isCombined: diff.kind === "combined", earlier: last?.comments, moved: (/** @type {string} */ file) => keepPlace({ file }) };
    const view = (shown.view = diff.files.length ? diffView(diff, options) : undefined);
    return [
      last?.rejected && !chosenTask()?.is_command && lastRejection(last, diff, (path) => view?.open(path)),
      diff.notes.map((note) => el("p", "summary", withCodeSpans(note))),
      diff.kind === "landed" && el("p", "summary", el("span", {}, "What landed, as ", el("code", {}, diff.commit.slice(0, 10)))),
      view?.root ?? el("p", "summary", diff.kind === "since" ? "Nothing has changed between the two." : "It changes no file."),
    ];
  }

  /** Warns whenever the diff is not all that a merge would land. @param {ResultDiff} [diff] */
  function showScope(diff) {
    const { attempt } = state.route;
    const isOther = diff && attempt && tasksInReview().some(({ commit }) => commit && commit !== diff.commit);
    const whole = () => button("Show the whole change", () => chooseRange({ since: FROM_THE_START, attempt: "" }), { class: "link" });
    draw(scope, [isOther, diff?.kind], () => (isOther
      ? callout("held", "held", "This is not the result that a merge would land. ", whole())
      : diff?.kind === "since" && callout("proposed", "note", "Only what is new. ", whole())));
  }

  function showTools() {
    const tasks = tasksInReview().filter(waitsForVerdict);
    const count = report ? 0 : tasks.reduce((sum, { id }) => sum + drafts.get(id).length, 0);
    const [isReading, isSeveral] = [Boolean(state.route.review), tasksInReview().length > 1];
    if (!tools.children.length) {
      fill(tools, {}, el("span"), button("Side by side", toggleLayout, { class: "button wide-only", title: "Key: s" }), button("Full width", toggleReadingView, { class: "button wide-only", title: "Key: o" }));
    }
    const [unsent, layout, width] = tools.children;
    if (!unsent || !layout || !width) return;
    draw(unsent, count, () => count > 0 && button(`Send ${plural(count, "comment")}`, () => confirmAction(offeredActions().find(({ key }) => key === "r")), { class: "button primary" }));
    fill(layout, { "aria-pressed": String(isSplit()) });
    fill(width, { "aria-pressed": String(isReading), hidden: isSeveral });
  }

  /** Its root must be in the page, to find the reader's place. @param {Attempt[]} attempts Of the one task that is shown. */
  function update(attempts) {
    dropOutdated();
    const { key, answer } = shown;
    showRange(attempts);
    showScope(isFault(answer) ? undefined : answer);
    showTools();
    const isNew = draw(content, [key, isFault(answer) ? answer : Boolean(answer)], () => answerView(answer, resultView));
    if (isNew) returnToPlace();
    shown.view?.update();
  }

  function returnToPlace() {
    if (state.route.file && root.isConnected) shown.view?.open(state.route.file);
  }

  /** Forgets what was read, so that the next merge approves what is shown next. */
  function reset() {
    for (const { id } of tasksInReview()) reviewedCommits.delete(qualified(id));
    [shown, review] = [{ key: "" }, null];
    draw(content, null, () => null);
  }

  /** Fetches the diff again, after a decision was refused. The result may have changed. */
  function reread() {
    if (!isWriting()) reset();
  }

  root.addEventListener("focusout", ({ target }) => target instanceof HTMLTextAreaElement && setTimeout(() => root.isConnected && void load()));

  /** @returns {Record<string, () => void>} */
  const keys = () => (root.isConnected && shown.view ? { ...shown.view.keys, s: toggleLayout } : {});
  /** The tasks whose changes are in the diff. */
  function taskIds() {
    dropOutdated();
    return shown.answer && !isFault(shown.answer) ? shown.answer.tasks.map(({ id }) => id) : [];
  }

  return { root, update, load, reset, reread, keys, taskIds, returnToPlace, scrolled: () => root.isConnected && (look(), shown.view?.scrolled()) };
})();
