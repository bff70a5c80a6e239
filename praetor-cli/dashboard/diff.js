// A unified diff, file by file.

/** How many lines are drawn before a person asks for more. */
const LINES_AT_ONCE = 2000;

/** @typedef {{path: string, notes: string[], lines: string[], added: number, removed: number}} FileChange */

/** git puts an unusual name in quotes, with C's escapes. @param {string} name */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  const bytes = [...name.slice(1, -1).matchAll(/\\([0-7]{3})|\\(.)|./gsu)].flatMap(([plain, octal, letter]) => {
    const escaped = letter && ("\x07\b\t\n\v\f\r"["abtnvfr".indexOf(letter)] ?? letter);
    return octal ? [parseInt(octal, 8)] : [...new TextEncoder().encode(escaped ?? plain)];
  });
  return new TextDecoder().decode(new Uint8Array(bytes));
}

/** Every line of a file's contents has a prefix, so none can be mistaken for a heading. @param {string} text */
function parseDiff(text) {
  /** @type {FileChange[]} */
  const files = [];
  for (const line of text.split("\n")) {
    const file = files.at(-1);
    if (line.startsWith("diff --git ")) {
      // The two names are alike, unless a later line says otherwise.
      const names = line.slice("diff --git ".length);
      files.push({ path: unquoted(names.slice((names.length + 1) / 2)).slice(2), notes: [], lines: [], added: 0, removed: 0 });
    } else if (!file || !line) {
      continue;
    } else if (file.lines.length || line.startsWith("@@")) {
      file.lines.push(line);
      file.added += Number(line[0] === "+");
      file.removed += Number(line[0] === "-");
    } else if (line.startsWith("rename to ")) {
      file.path = unquoted(line.slice("rename to ".length));
    } else {
      file.notes.push(...headingNote(line));
    }
  }
  return files;
}

/** What a line of a file's heading says to a reviewer. @param {string} line */
function headingNote(line) {
  const kind = { 100644: "", 100755: "executable", 120000: "link", 160000: "submodule" }[line.slice(-6)];
  if (line.startsWith("rename from ")) return [`was ${unquoted(line.slice("rename from ".length))}`];
  if (line.startsWith("new file ")) return [`new ${kind || "file"}`];
  if (line.startsWith("deleted file ")) return ["deleted"];
  if (line.startsWith("new mode ")) return [`now ${kind || "not executable"}`];
  if (line.startsWith("Binary files ")) return ["binary, not shown"];
  return line.startsWith("index ") && kind === "link" ? [kind] : [];
}

/** @param {{added: number, removed: number}} counts */
function tally({ added, removed }) {
  return el("span", "tally", el("ins", {}, `+${added.toLocaleString()}`), el("del", {}, `−${removed.toLocaleString()}`));
}

/** @param {FileChange} file @param {boolean} isHeld @param {boolean} isOpen */
function fileView(file, isHeld, isOpen) {
  const lines = el("div", "lines");
  let [shown, before, after] = [0, 0, 0];
  const lineView = (/** @type {string} */ line) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    const kind = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)];
    if (!kind) return el("div", "line hunk", el("span", {}, line));
    const numbers = [kind !== "added" && before++, kind !== "removed" && after++];
    return el("div", `line ${kind}`, numbers.map((n) => el("i", { "data-number": n })), el("span", {}, line.slice(1)));
  };
  const showMore = () => {
    more.remove();
    const rows = file.lines.slice(shown, (shown += LINES_AT_ONCE)).map(lineView);
    more.textContent = `Show more: ${plural(file.lines.length - shown, "line")} left`;
    fill(lines, {}, rows, shown < file.lines.length && more);
  };
  const more = button("", showMore, { class: "button more" });
  const notes = file.notes.map((note) => el("span", "tag", note));
  const name = el("span", "path", file.path.replaceAll("\n", "\\n"));
  const summary = el("summary", {}, name, isHeld && chip("held"), notes, tally(file));
  if (isOpen) showMore();
  const toggle = () => shown || showMore();
  return el("details", { class: "file", open: isOpen, "data-held": isHeld, toggle }, summary, lines);
}

/** @param {Excerpt} diff @param {Task} task */
function diffView({ text, left_out }, task) {
  // Each reason for a hold ends in a list of files or folders.
  const isHeld = (/** @type {FileChange} */ { path }) =>
    task.held.some((cause) => {
      const names = cause.replace(/ and \d+ more$/, "");
      return `${names}, `.includes(` ${path}, `) || names.split(/[:,] /).some((name) => path.startsWith(`${name}/`));
    });
  const files = parseDiff(text).toSorted((a, b) => Number(isHeld(b)) - Number(isHeld(a)));
  const sum = (/** @type {"added" | "removed"} */ kind) => files.reduce((total, file) => total + file[kind], 0);
  let room = LINES_AT_ONCE;
  const fits = (/** @type {FileChange} */ file) => room > 0 && (room -= file.lines.length + 1) < LINES_AT_ONCE;
  const cut = `This is not the whole change: ${plural(left_out, "byte")} are left out. \`praetor diff ${qualified(task.id)}\` shows all of it.`;
  return [
    left_out > 0 && callout("held", "held", withCodeSpans(cut)),
    text ? el("p", "summary", plural(files.length, "file"), tally({ added: sum("added"), removed: sum("removed") })) : !left_out && el("p", "summary", "It changes no file."),
    files.map((file) => fileView(file, isHeld(file), fits(file))),
  ];
}
