// A task's log, which grows while a person reads it.

/** Styles a log's lines. A style proves nothing, since an agent can print any line. @param {string[]} lines */
function logLines(lines) {
  return lines.map((line) => el("div", line.startsWith("praetor: ") ? "own" : line.startsWith("> ") ? "call" : {}, line.replace(/\r$/, "")));
}

/** @param {string} id */
function transcriptView(id) {
  const [note, lines] = [el("p", "summary"), el("div", { class: "log", role: "log", "aria-live": "off" })];
  let drawn = "";

  /** Returns whether there is anything new. @param {Excerpt} log */
  function update({ text, left_out }) {
    const words = !text ? "Nothing was printed yet." : left_out ? `This is the end of the log. \`praetor logs ${qualified(id)}\` prints all of it.` : "";
    draw(note, words, () => withCodeSpans(words));
    [note.hidden, lines.hidden] = [!words, !text];
    if (text === drawn) return false;
    // Lines that are there stay, and so does a selection in them.
    const whole = text.startsWith(drawn) ? drawn.lastIndexOf("\n") + 1 : 0;
    if (!whole) lines.replaceChildren();
    else if (whole < drawn.length) lines.lastChild?.remove();
    fill(lines, {}, logLines(text.slice(whole).replace(/\n$/, "").split("\n")));
    drawn = text;
    return true;
  }

  return { root: [note, lines], update };
}
