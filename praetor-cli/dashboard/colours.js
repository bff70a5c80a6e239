// Syntax colours and changed words. A worker finds them, and a diff reads as well without.

/** How long one file may keep the worker from the others. */
const COLOUR_MILLIS = 20_000;

/** @type {{worker?: Worker, last: Promise<unknown>}} */
const colouring = { last: Promise.resolve() };

/** @param {ColourRequest} request @returns {Promise<Colours | undefined>} */
function askForColours(request) {
  return new Promise((resolve) => {
    const worker = (colouring.worker ??= startWorker("colours"));
    const giveUp = () => (clearTimeout(timer), worker.terminate(), (colouring.worker = undefined), resolve(undefined));
    const timer = setTimeout(giveUp, COLOUR_MILLIS);
    worker.onmessage = ({ data }) => (clearTimeout(timer), resolve(data));
    worker.onerror = (event) => (event.preventDefault(), giveUp());
    worker.postMessage(request);
  });
}

/** Gives each line its `pieces`. @param {string} path @param {DiffLine[]} lines */
async function colourLines(path, lines) {
  const passages = passagesOf(lines).map((passage) => passage.map(({ kind, text }) => ({ kind, text })));
  const answer = colouring.last.then(() => askForColours({ path, passages }));
  colouring.last = answer;
  const colours = await answer;
  lines.forEach((line, n) => (line.pieces = colours?.[n]));
}

/** @param {DiffLine} line @returns {Child} */
function colouredText({ text, pieces }) {
  let end = 0;
  return pieces?.map(([length, scope, isChanged]) => {
    const part = text.slice(end, (end += length));
    return scope || isChanged ? el(isChanged ? "mark" : "span", { "data-scope": scope || null }, part) : part;
  }) ?? text;
}
