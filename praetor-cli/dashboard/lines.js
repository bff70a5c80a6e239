// The lines of one file in a diff, with the gaps and the comments between them.

/** How many lines are drawn before a person asks for more. */
const LINES_AT_ONCE = 2000;

/** How many unchanged lines one click unfolds. */
const UNFOLD_STEP = 20;

/** A file up to this size is read whole to colour it, since a hunk may start inside a comment or a string. */
const WHOLE_FILE_BYTES = 256 << 10;

/** @param {DiffLine} line @returns {{side: "old" | "new", line: number}} */
function placeOf(line) {
  return line.kind === "removed" ? { side: "old", line: line.old } : { side: "new", line: line.new };
}

/** @param {Gap} gap @param {((from: number, to: number) => void) | undefined} unfold */
function gapView({ from, to, heading, isFirst, isLast }, unfold) {
  const [end, count] = [to ?? Infinity, (to ?? Infinity) - from];
  const all = to === undefined ? "The rest of the file" : plural(count, "unchanged line");
  /** @type {(label: string, name: string, from: number, to: number) => Child} */
  const offer = (label, name, from, to) => unfold && button(label, () => unfold(from, to), { class: "unfold", "aria-label": name });
  const steps = count > UNFOLD_STEP && [
    !isFirst && offer(`↓ ${UNFOLD_STEP}`, `Show the next ${UNFOLD_STEP} lines`, from, from + UNFOLD_STEP),
    !isLast && offer(`↑ ${UNFOLD_STEP}`, `Show the previous ${UNFOLD_STEP} lines`, end - UNFOLD_STEP, end),
  ];
  return el("div", "fold", steps, offer(all, `Show ${all.toLowerCase()}`, from, end) ?? el("span", {}, all), el("code", {}, heading));
}

/** A line, and those around it. @typedef {{line: DiffLine, around: (DiffLine | undefined)[]}} Passage */

/** @param {DiffLine[]} lines @param {DiffLine} line @returns {Passage} */
function passageAt(lines, line, place = lines.indexOf(line)) {
  return { line, around: [-3, -2, -1, 1, 2, 3].map((offset) => lines[place + offset]) };
}

/**
 * @param {ChangedFile} file With as much of its patch as there is.
 * @param {DiffOptions} options
 * @param {(passage: Passage) => void} [redirect] Takes the wish to comment, if the lines are no one task's.
 */
function linesView(file, options, redirect) {
  const root = el("div", "lines");
  const rows = new Rows(root);
  let [lines, limit] = [parsePatch(file), LINES_AT_ONCE];
  /** How many lines the new side has, once it is read. A new or a deleted file has none that are not in its patch. */
  let total = file.old && file.new && !file.left_out ? undefined : 0;
  /** @type {Promise<Fault | undefined> | undefined} */
  let reading;
  /** @type {DiffLine | undefined} */
  let editing;
  /** @type {WeakMap<Element, DiffLine>} */
  const lineIn = new WeakMap();
  const keyOf = (/** @type {DiffLine | undefined} */ line) => line && `${line.kind} ${line.old} ${line.new}`;

  /** Fetches the unchanged lines, once. */
  function readWhole() {
    return (reading ??= (async () => {
      /** @type {string[]} */
      let source = [];
      while (total === undefined) {
        const answer = await query("lines", { blob: file.new?.blob, from: String(source.length + 1) });
        if (isFault(answer)) return (reading = undefined), answer;
        source = source.concat(answer.lines);
        if (source.length >= answer.total || !answer.lines.length) [lines, total] = [withContext(lines, source, file), source.length];
      }
      return undefined;
    })());
  }

  const isSmall = (file.new?.bytes ?? 0) <= WHOLE_FILE_BYTES;

  let isColoured = false;

  async function findColours() {
    if (isColoured) return;
    isColoured = true;
    if (!report && isSmall) await readWhole();
    await colourLines(file.path, lines.filter((line) => isSmall || !line.isFolded));
    update();
  }

  /** @param {number} from @param {number} to */
  async function unfold(from, to) {
    const fault = await readWhole();
    if (fault) return toast(fault);
    const opened = lines.filter((line) => line.isFolded && line.new >= from && line.new < to);
    for (const line of opened) line.isFolded = false;
    limit += Math.min(opened.length, LINES_AT_ONCE);
    update();
    elementOf(opened[0] ?? lines.at(-1))?.focus({ preventScroll: true });
    isColoured &&= opened.every((line) => line.pieces);
    await queueColouring(findColours);
  }

  /** @param {DiffLine | undefined} line */
  function elementOf(line) {
    return [.../** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll(".line"))].findLast((element) => lineIn.get(element) === line);
  }

  /** @param {DiffLine} line @returns {Draft} */
  function blankDraft(line) {
    const place = placeOf(line);
    return { path: file.path, ...place, blob: file[place.side]?.blob ?? "", quote: line.text, text: "" };
  }

  /** Opens the comment on a line, or closes the open one. @param {DiffLine} [line] */
  function edit(line) {
    if (line && (options.isReadOnly || !listenersOf(file).length)) return;
    if (line && redirect) return redirect(passageAt(lines, line));
    const before = editing;
    editing = line;
    if (line) (line.isFolded = false), (limit = Math.max(limit, lines.filter((it) => !it.isFolded).indexOf(line) + 1));
    update();
    (line ? root.querySelector("textarea") : elementOf(before))?.focus();
  }

  /** @param {DiffLine | undefined} line @param {("old" | "new")[]} sides */
  function lineView(line, sides) {
    if (!line) return el("div", "line-none");
    const numbers = sides.map((side) => el("i", { "data-number": line.kind !== (side === "old" ? "added" : "removed") && line[side] }));
    const element = el("div", { class: `line ${line.kind}`, tabindex: -1 }, numbers, el("span", { class: "code", "data-ending": line.ending || null }));
    lineIn.set(element, line);
    return element;
  }

  /** @param {Element} element */
  function showText(element) {
    const [line, code] = [lineIn.get(element), element.lastElementChild];
    if (line && code) draw(code, Boolean(line.pieces), () => colouredText(line));
  }

  /** The comments of the last rejection, each at the nearest old line that reads as the one it was made on. */
  function earlierComments() {
    return (options.earlier ?? []).filter(({ path, side }) => side === "new" && path === (file.renamed_from ?? file.path)).map((comment) => {
      const alike = lines.filter((line) => line.kind !== "added" && line.text.trim() === comment.quote.trim());
      return { comment, line: alike.sort((a, b) => Math.abs(a.old - comment.line) - Math.abs(b.old - comment.line))[0] };
    });
  }

  function update() {
    const [ids, written, earlier] = options.isReadOnly ? [[], [], []] : [listenersOf(file), draftsOn(file), earlierComments()];
    const draftOn = (/** @type {DiffLine} */ line) => written.find(({ draft }) => isSameLine(draft, blankDraft(line)));
    /** @type {(key: string, make: () => HTMLElement, update?: (row: HTMLElement) => void) => Parameters<Rows["show"]>[0][number]} */
    const row = (key, make, update = () => {}) => ({ key, make, update });
    const commentsOn = (/** @type {DiffLine} */ line) => {
      const { id = ids.at(-1) ?? "", draft = blankDraft(line) } = draftOn(line) ?? {};
      const title = options.isCombined ? `Draft for ${id}` : "Draft";
      const aside = (/** @type {HTMLElement} */ row) => void fill(row, { "data-side": draft.side });
      return [
        ...earlier.flatMap((it, n) => (it.line === line ? [row(`earlier ${n}`, () => fill(commentCard("You wrote", it.comment.text), { "data-sent": true }))] : [])),
        ...(line === editing ? [row(`editor ${keyOf(line)}`, () => commentEditor(draft, id, () => edit()), aside)] : []),
        ...(line !== editing && draft.text ? [row(`draft ${keyOf(line)} ${id} ${draft.text}`, () => commentCard(title, draft.text, button("Edit", () => edit(line), { class: "link" })), aside)] : []),
      ];
    };
    for (const line of lines) if (line.isFolded && (draftOn(line) || earlier.some((it) => it.line === line))) line.isFolded = false;
    const unfolded = lines.filter((line) => !line.isFolded);
    const [shown, left] = [withGaps(unfolded.slice(0, limit), unfolded.length > limit ? 0 : total), unfolded.length - limit];
    const isSplit = options.isSplit() && Boolean(file.old && file.new);
    fill(root, { "data-split": isSplit, "data-commentable": ids.length > 0 });
    const more = () => button(`Show more: ${plural(left, "line")} left`, () => ((limit += LINES_AT_ONCE), update()), { class: "button more" });
    rows.show([
      ...(isSplit ? sideBySide(shown) : shown).flatMap((it) => {
        if ("from" in it) return [row(`gap ${it.from} ${it.to}`, () => gapView(it, report ? undefined : (from, to) => void unfold(from, to)))];
        if ("kind" in it) return [row(`line ${keyOf(it)}`, () => lineView(it, ["old", "new"]), showText), ...commentsOn(it)];
        const pair = () => el("div", "pair", lineView(it[0], ["old"]), lineView(it[1], ["new"]));
        return [row(`pair ${it.map(keyOf)}`, pair, ({ children }) => [...children].forEach(showText)), ...[...new Set(it)].flatMap((line) => (line ? commentsOn(line) : []))];
      }),
      ...(left > 0 ? [row(`more ${left}`, more)] : []),
    ]);
  }

  /** Its lines that read as the passage's does, each with how many of its neighbours do too. @param {Passage} passage */
  function matches({ line, around }) {
    return lines.flatMap((own, place) => {
      if (own.kind !== line.kind || own.text !== line.text) return [];
      const alike = passageAt(lines, own, place).around.filter((it, n) => it && it.text === around[n]?.text).length;
      return line.kind === "same" && alike < 2 ? [] : [{ alike, distance: Math.abs(own.new - line.new), file, edit: () => edit(own) }];
    });
  }

  /** Opens a comment on the line that has the focus, or else on the first change. */
  function comment() {
    const focused = document.activeElement && lineIn.get(document.activeElement);
    const drawn = lines.filter((line) => !line.isFolded).slice(0, limit);
    edit(focused ?? drawn.find(({ kind }) => kind === "added") ?? drawn.find(({ kind }) => kind === "removed"));
  }

  root.addEventListener("click", ({ target }) => {
    const line = target instanceof Element && target.matches(".line > i") && target.parentElement && lineIn.get(target.parentElement);
    if (line) edit(line);
  });
  // Side by side, a selection stays on the side where it began.
  root.addEventListener("pointerdown", ({ target }) => {
    const line = target instanceof Element && target.closest(".pair > *");
    fill(root, { "data-selecting": line && (line.previousSibling ? "new" : "old") });
  });
  update();
  return { root, update, comment, matches, colour: (isWanted = true) => void queueColouring(findColours, isWanted) };
}

/**
 * The lines of a file that several tasks changed. Their sum has neither one author nor any task's numbers,
 * so each task's own change takes its place once there is a comment.
 * @param {ChangedFile} file @param {DiffOptions} options
 */
function sharedLinesView(file, options) {
  const sum = linesView(file, options, (passage) => void commentOn(passage));
  const root = el("div", {}, sum.root);
  let views = [sum];
  /** @type {Promise<ChangedFile[]> | undefined} */
  let asked;

  /** @param {string} id */
  async function changeBy(id) {
    for (const path of new Set([file.path, file.renamed_from ?? file.path])) {
      const answer = await query("diff", { id, path });
      if (!isFault(answer)) return answer.files;
    }
    return [];
  }

  const ownChanges = () => (asked ??= Promise.all(file.tasks.map(changeBy)).then((all) => (all.every((it) => it.length && !it.some(({ left_out }) => left_out)) ? all.flat() : [])));

  /** Whether that could be done. */
  async function takeApart() {
    const changes = await ownChanges();
    if (!changes.length) return (asked = undefined), false;
    if (views[0] !== sum) return true;
    views = changes.map((own) => linesView(own, options));
    draw(root, "apart", () => changes.map((own, n) => [el("p", "file-note", el("span", "tag owner", `by ${own.tasks}`)), views[n]?.root]));
    for (const view of views) view.colour();
    return true;
  }

  /** @param {Passage} passage */
  async function commentOn(passage) {
    if (!(await takeApart())) return toast({ error: "This file's changes could not be shown by task", hint: "Open a task by itself to comment on it." });
    // Of two tasks that wrote the same line, the later has the last word.
    const [best] = views.toReversed().flatMap((view) => view.matches(passage)).sort((a, b) => b.alike - a.alike || a.distance - b.distance);
    if (!best) toast({ message: "Several tasks changed this file. Choose the line in the change of one." });
    else if (!listenersOf(best.file).length) toast({ message: `That line is by ${best.file.tasks}, which takes no comments` });
    else best.edit();
  }

  function update() {
    if (views[0] === sum && draftsOn(file).length) void takeApart();
    for (const view of views) view.update();
  }

  /** A file in sight also fetches its parts, so that a comment's box is there before the first key. */
  function colour(isWanted = true) {
    if (isWanted && listenersOf(file).length) void ownChanges();
    for (const view of views) view.colour(isWanted);
  }

  update();
  return { root, update, colour, comment: () => (views.find((view) => view.root.contains(document.activeElement)) ?? views[0])?.comment() };
}
