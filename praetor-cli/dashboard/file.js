// One file of a diff: its heading, and its lines or its pictures once they come into sight.

/** A patch that the first answer left out is fetched unasked up to this size. */
const UNASKED_BYTES = 512 << 10;

/** The version of each file that a person marked as viewed, by its tasks and its path. */
const viewedVersions = new Saved("viewed", "");

/** How much of a file is noted at a time as having been on the screen. */
const STRIP_PIXELS = 60;

/** What tells one change of a file from any other. @param {ChangedFile} file */
function changeOf({ path, renamed_from, old, new: now }) {
  return JSON.stringify([renamed_from, old?.kind, old?.blob, path, now?.kind, now?.blob]);
}

/** @param {{added: number, removed: number}} counts */
function tally({ added, removed }) {
  return el("span", "tally", added > 0 && el("ins", {}, `+${added.toLocaleString()}`), removed > 0 && el("del", {}, `−${removed.toLocaleString()}`));
}

/** @param {number} bytes */
function fileSize(bytes) {
  return bytes < 1024 ? plural(bytes, "byte") : bytes < 1 << 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`;
}

/** @param {string} path */
function oneLine(path) {
  return path.replaceAll("\n", "\\n");
}

/** What a file's heading says to a reviewer. @param {ChangedFile} file */
function fileTags({ old, new: now, renamed_from, generated, conflicted }) {
  const endings = [old, now].flatMap((side) => (side?.bytes ? [side.crlf ? "CRLF" : "LF"] : []));
  const kind = old && now && old.kind !== now.kind ? (now.kind === "file" && old.kind === "executable" ? "no longer executable" : `now ${now.kind}`) : old && now?.kind !== "file" && now?.kind !== "executable" && now?.kind;
  return [
    renamed_from !== null && `was ${oneLine(renamed_from)}`,
    !old && `new ${now?.kind}`,
    !now && "deleted",
    kind,
    generated && "generated",
    conflicted && "old side has conflicts",
    endings.includes("CRLF") && [...new Set(endings)].join(" → "),
  ].flatMap((tag) => (tag ? [el("span", "tag", tag)] : []));
}

/** @param {string} title @param {FileSide} side @param {string} path */
async function pictureView(title, { blob, bytes }, path) {
  const answer = await query("image", { blob });
  if (isFault(answer)) return el("p", "summary", `${title}: ${answer.error}`);
  const caption = el("figcaption", {}, `${title} · ${fileSize(bytes)}`);
  const picture = el("img", { src: answer.url, alt: `${title}: ${path}`, load: () => caption.append(` · ${picture.naturalWidth} × ${picture.naturalHeight}`) });
  return el("figure", { "data-tone": title === "Before" ? "failed" : "done" }, picture, caption);
}

/** @param {ChangedFile} file @param {DiffOptions} options */
function fileView(file, options) {
  const [name, version] = [`${file.tasks} ${file.path}`, changeOf(file)];
  const isViewed = () => !options.isReadOnly && viewedVersions.get(name) === version;
  const isHeld = file.held.length > 0;
  const mark = button(null, () => setViewed(!isViewed()), { class: "button viewed", "aria-label": `Viewed: ${file.path}` });
  const owners = options.isCombined && file.tasks.map((id) => el("span", "tag owner", `by ${id}`));
  const about = el("span", "about", el("span", "path", oneLine(file.path)), isHeld && chip("held"), fileTags(file), owners);
  const body = el("div", "file-body");
  const root = el("details", { class: "file", tabindex: -1, "data-held": isHeld, open: !isViewed() && (isHeld || !file.generated) }, el("summary", {}, about, tally(file), !options.isReadOnly && mark), body);
  // Until it is drawn, it takes about the room that it will need.
  body.style.setProperty("--height", `${Math.min(Math.max(file.patch.split("\n").length, file.added + file.removed), LINES_AT_ONCE) * 20}px`);
  /** @type {ReturnType<typeof sharedLinesView> | undefined} */
  let lines;
  const pictures = el("div", "pictures");
  let [isDrawn, isSeen, drawnFor] = [false, false, ""];
  /** The strips of its body that have been on the screen. @type {Set<number>} */
  const strips = new Set();
  let [hasPatch, hasPictures, wasShown] = [false, false, false];

  /** @param {ChangedFile} known @param {Child} [problem] */
  function show(known, problem) {
    const { patch, left_out, binary, too_large } = known;
    const note = (/** @type {Child[]} */ ...words) => el("p", "file-note", words);
    const command = withCodeSpans(` \`praetor diff ${file.tasks.map(qualified).join(" ")}\` prints it.`);
    const sizes = [file.old, file.new].flatMap((side) => (side ? [fileSize(side.bytes)] : [])).join(" → ");
    const canAsk = known === file && !report;
    lines = patch ? (file.tasks.length > 1 ? sharedLinesView : linesView)(known, options) : undefined;
    hasPatch = !left_out && !too_large;
    body.replaceChildren();
    fill(body, {}, isHeld && el("p", "file-hold", file.held.map((cause) => `It ${cause}.`).join(" ")), pictures, lines?.root, problem);
    if (too_large) fill(body, {}, note(`It is too large to show: ${sizes}.`, command));
    else if (binary) fill(body, {}, (report || !(file.new ?? file.old)?.image) && note(`A binary file: ${sizes}.`));
    else if (left_out && canAsk) fill(body, {}, button(`Show the change: ${fileSize(left_out)}`, () => void fetchPatch(), { class: "button more" }));
    else if (left_out) fill(body, {}, note(`${fileSize(left_out)} of this change are not shown.`, command));
    else if (!patch) fill(body, {}, note(file.old && file.new ? "Its contents are the same." : "It is empty."));
  }

  async function fetchPatch() {
    const answer = await query("diff", { ...options.about, path: file.path });
    if (isFault(answer)) return show(file, faultNote(answer));
    const same = answer.files.find((it) => it.old?.blob === file.old?.blob && it.new?.blob === file.new?.blob);
    show(same ?? file, !same && faultNote({ error: "The file has changed since this diff was opened", hint: "Open the task again." }));
    lines?.colour();
  }

  /** Draws its lines, if it is open. */
  function drawBody() {
    if (root.open && !isDrawn) (isDrawn = true), show(file);
  }

  /** Also fetches what only a file in sight is worth: colours, pictures, a patch that was left out. */
  async function see() {
    drawBody();
    if (!root.open) return;
    lines?.colour();
    if (isSeen) return;
    isSeen = true;
    const sides = /** @type {const} */ ([["Before", file.old?.blob !== file.new?.blob && file.old], [file.old ? "After" : "New", file.new]]);
    const shown = sides.map(([title, side]) => !report && side && side.image && pictureView(title, side, file.path));
    if (file.left_out && !report && file.left_out <= UNASKED_BYTES) void fetchPatch();
    fill(pictures, {}, await Promise.all(shown));
    hasPictures = true;
  }

  /** Notes which part of it is on the screen now. */
  function noteShown() {
    if (wasShown || !root.open || !hasPatch || !hasPictures) return;
    const { top, height } = body.getBoundingClientRect();
    const [from, to] = [Math.max(0, -top), Math.min(height, innerHeight - top)];
    if (from >= to) return;
    for (let strip = Math.floor(from / STRIP_PIXELS); strip * STRIP_PIXELS < to; strip++) strips.add(strip);
    const all = Array.from({ length: Math.ceil(height / STRIP_PIXELS) }, (_, strip) => strip);
    wasShown = all.every((strip) => strips.has(strip)) && !body.querySelector(".more");
  }

  const isRead = () => wasShown || (file.generated && !isHeld) || isViewed();

  /** @param {boolean} isOn */
  function setViewed(isOn) {
    viewedVersions.set(name, isOn ? version : "");
    root.open = !isOn;
    if (isOn) root.scrollIntoView({ block: "nearest" });
    render();
  }

  function update() {
    const viewed = isViewed();
    draw(fill(mark, { "aria-pressed": String(viewed) }), viewed, () => [icon(viewed ? "done" : "pending"), el("span", {}, "Viewed")]);
    const key = JSON.stringify([options.isSplit(), listenersOf(file), draftsOn(file)]);
    if (key !== drawnFor) lines?.update();
    drawnFor = key;
  }

  function comment() {
    root.open = true;
    void see();
    lines?.comment();
  }

  return { file, root, body, drawBody, see, leave: () => lines?.colour(false), update, comment, isViewed, setViewed, noteShown, isRead };
}
