// Finds the syntax and the changed words of a diff's lines. It runs in a worker, since some texts take a grammar very long.

/** A longer line is data or minified code, and stays plain. */
const LONGEST_LINE = 2000;

/** A line of which more than this share has changed is a new line, and marks in it would be noise. */
const MOST_CHANGED = 0.65;

/** Names and endings that highlight.js does not know a language by. */
const LANGUAGES = new Map(Object.entries({
  "cmakelists.txt": "cmake", "cargo.lock": "toml", "uv.lock": "toml", "poetry.lock": "toml", containerfile: "dockerfile",
  gemfile: "ruby", rakefile: "ruby", gradle: "groovy", pyi: "python", envrc: "bash", cfg: "ini", htm: "xml", vue: "xml", svelte: "xml",
}));

/** @typedef {ColourRequest["passages"][number][number] & {scopes: string[], changes: boolean[]}} Line Both lists go by character. */

/** @param {string} path */
function languageOf(path) {
  const name = path.slice(path.lastIndexOf("/") + 1).toLowerCase();
  const ending = name.slice(name.lastIndexOf(".") + 1);
  return [LANGUAGES.get(name), LANGUAGES.get(ending), ending].find((it) => it && hljs.getLanguage(it));
}

/** @param {Line[]} lines */
function joined(lines) {
  return lines.map(({ text }) => (text.length > LONGEST_LINE ? "" : text)).join("\n");
}

/** Gives each character of one side's lines its innermost scope. @param {Line[]} lines @param {string} language */
function findSyntax(lines, language) {
  const { value } = hljs.highlight(joined(lines), { language, ignoreIllegals: true });
  /** @type {string[]} */
  const open = [];
  let [row, column] = [0, 0];
  for (const [token, scope] of value.matchAll(/<span class="(?:hljs-)?([^" ]*)[^>]*>|<\/span>|&[^;]+;|[^]/g)) {
    const line = lines[row];
    if (scope !== undefined) open.push(scope);
    else if (token === "</span>") open.pop();
    else if (token === "\n") [row, column] = [row + 1, 0];
    else if (line) line.scopes[column++] = open.at(-1) ?? "";
  }
}

/** Marks the characters of one side's lines that the other side lacks. @param {Line[]} lines @param {{value: string, added: boolean, removed: boolean}[]} parts */
function markWords(lines, parts) {
  // A space between two changed words is marked with them.
  const isChanged = (/** @type {number} */ n) => Boolean(parts[n]?.added || parts[n]?.removed);
  const flags = parts.flatMap(({ value }, n) => Array(value.length).fill(isChanged(n) || (/^ +$/.test(value) && isChanged(n - 1) && isChanged(n + 1))));
  let start = 0;
  for (const line of lines) {
    const { length } = joined([line]);
    const changes = flags.slice(start, start + length);
    const ink = changes.filter((_, n) => line.text.charAt(n).trim());
    if (ink.filter(Boolean).length <= ink.length * MOST_CHANGED) line.changes = changes;
    start += length + 1;
  }
}

/** @param {Line[]} before @param {Line[]} after */
function findChanges(before, after) {
  if (before.length === after.length && before.length > 1) return before.forEach((line, n) => findChanges([line], after.slice(n, n + 1)));
  const parts = before.length && after.length ? Diff.diffWordsWithSpace(joined(before), joined(after), { maxEditLength: 400 }) : undefined;
  if (!parts) return;
  markWords(before, parts.filter((part) => !part.added));
  markWords(after, parts.filter((part) => !part.removed));
}

/** @param {Line} line */
function piecesOf({ text, scopes, changes }) {
  /** @type {Piece[]} */
  const pieces = [];
  for (let n = 0; n < text.length; n++) {
    const [scope, isChanged, last] = [scopes[n] ?? "", changes[n] ?? false, pieces.at(-1)];
    if (last && last[1] === scope && last[2] === isChanged) last[0]++;
    else pieces.push([1, scope, isChanged]);
  }
  return pieces;
}

addEventListener("message", (/** @type {MessageEvent<ColourRequest>} */ { data: { path, passages } }) => {
  const language = languageOf(path);
  /** @type {Colours} */
  const colours = passages.flatMap((passage) => {
    /** @type {Line[]} */
    const lines = passage.map((line) => ({ ...line, scopes: [], changes: [] }));
    // The new side is last, so that it decides the colours of the lines that both have.
    if (language) for (const other of ["added", "removed"]) findSyntax(lines.filter(({ kind }) => kind !== other), language);
    const kinds = lines.map(({ kind }) => kind[0]).join("");
    for (const { index, 1: removed = "", 2: added = "" } of kinds.matchAll(/(r+)(a*)/g)) {
      const middle = index + removed.length;
      findChanges(lines.slice(index, middle), lines.slice(middle, middle + added.length));
    }
    return lines.map(piecesOf);
  });
  postMessage(colours);
});
