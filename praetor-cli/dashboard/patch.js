// The lines of one file's change, and how they are arranged. Nothing here touches the page.

/**
 * @typedef {object} DiffLine
 * @property {LineKind} kind
 * @property {string} text Without its line ending.
 * @property {number} old Its number on the old side; for an added line, that of the next old one.
 * @property {number} new The same, on the new side.
 * @property {string} ending What a reader should know about how it ends.
 * @property {string} [heading] The function that git names for the hunk that it starts.
 * @property {boolean} [isFolded] It is context that nobody has asked for.
 * @property {Piece[]} [pieces]
 */

/** Unchanged lines that are not shown, by their new numbers. `to` is exclusive, and unknown at the end of an unread file. @typedef {{from: number, to: number | undefined, heading: string, isFirst: boolean, isLast: boolean}} Gap */

/** How many unchanged lines git puts around a change. */
const CONTEXT_LINES = 3;

/** A carriage return is marked only where it is not simply the file's line ending. @param {string} text @param {ChangedFile} file */
function withoutEnding(text, file) {
  const isUsual = [file.old, file.new].every((side) => !side?.bytes || side.crlf);
  return text.endsWith("\r") ? { text: text.slice(0, -1), ending: isUsual ? "" : "CR" } : { text, ending: "" };
}

/** @param {ChangedFile} file */
function parsePatch(file) {
  /** @type {DiffLine[]} */
  const lines = [];
  let [before, after, heading] = [0, 0, ""];
  for (const row of file.patch.split("\n")) {
    const hunk = /^@@ -(\d+)(,0)?\S* \+(\d+)(,0)?\S* @@ ?(.*)/.exec(row);
    const [kind, last] = [/** @type {const} */ ({ "+": "added", "-": "removed", " ": "same" })[row.charAt(0)], lines.at(-1)];
    // An empty side is numbered by the line before it.
    if (hunk) [before, after, heading] = [Number(hunk[1]) + (hunk[2] ? 1 : 0), Number(hunk[3]) + (hunk[4] ? 1 : 0), hunk[5] ?? ""];
    if (row.startsWith("\\") && last && (file.new ?? file.old)?.kind !== "link") last.ending = `${last.ending} no newline at the end`.trim();
    if (!kind) continue;
    lines.push({ kind, old: before, new: after, heading, ...withoutEnding(row.slice(1), file) });
    [before, after, heading] = [before + Number(kind !== "added"), after + Number(kind !== "removed"), ""];
  }
  return lines;
}

/** The numbers of the line after this one. @param {DiffLine} [line] */
function numbersAfter(line) {
  return line ? { old: line.old + Number(line.kind !== "added"), new: line.new + Number(line.kind !== "removed") } : { old: 1, new: 1 };
}

/** Adds the rest of the file, folded. @param {DiffLine[]} lines @param {string[]} source The new side. @param {ChangedFile} file */
function withContext(lines, source, file) {
  /** @type {(last: DiffLine | undefined, end: number) => DiffLine[]} */
  const between = (last, end) => {
    const first = numbersAfter(last);
    return source.slice(first.new - 1, end - 1).map((text, n) => ({ kind: "same", old: first.old + n, new: first.new + n, isFolded: true, ...withoutEnding(text, file) }));
  };
  return [...lines.flatMap((line, n) => [...between(lines[n - 1], line.new), line]), ...between(lines.at(-1), source.length + 1)];
}

/** Splits lines wherever some are missing between them. @param {DiffLine[]} lines */
function passagesOf(lines) {
  const starts = lines.flatMap((line, n) => (!n || line.new > numbersAfter(lines[n - 1]).new ? [n] : []));
  return starts.map((start, n) => lines.slice(start, starts[n + 1]));
}

/**
 * The lines that are shown, with the gaps between them.
 * @param {DiffLine[]} lines
 * @param {number | undefined} total How many lines the new side has, if that is known.
 * @returns {(DiffLine | Gap)[]}
 */
function withGaps(lines, total) {
  const rows = lines.flatMap((line, n) => {
    const from = numbersAfter(lines[n - 1]).new;
    return line.new > from ? [{ from, to: line.new, heading: line.heading ?? "", isFirst: !n, isLast: false }, line] : [line];
  });
  const from = numbersAfter(lines.at(-1)).new;
  const goesOn = total === undefined ? lines.length > CONTEXT_LINES && lines.slice(-CONTEXT_LINES).every(({ kind }) => kind === "same") : from <= total;
  return goesOn ? [...rows, { from, to: total && total + 1, heading: "", isFirst: false, isLast: true }] : rows;
}

/** @typedef {[left: DiffLine | undefined, right: DiffLine | undefined]} LinePair */

/** Puts each removed line beside the one that took its place. @param {(DiffLine | Gap)[]} rows */
function sideBySide(rows) {
  /** @type {(LinePair | Gap)[]} */
  const paired = [];
  /** The removed lines that have nothing beside them yet. @type {LinePair[]} */
  let alone = [];
  for (const row of rows) {
    if (!("kind" in row) || row.kind === "same") {
      alone = [];
      paired.push("kind" in row ? [row, row] : row);
    } else if (row.kind === "removed") {
      /** @type {LinePair} */
      const pair = [row, undefined];
      alone.push(pair);
      paired.push(pair);
    } else {
      const pair = alone.shift();
      if (pair) pair[1] = row;
      else paired.push([undefined, row]);
    }
  }
  return paired;
}
