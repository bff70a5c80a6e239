// Syntax colours and changed words. A worker finds them, and a diff reads as well without.

/** How long one file may keep the worker from the others. */
const COLOUR_MILLIS = 20_000;

/** One file at a time is read and coloured. @type {{worker?: Worker, isBusy: boolean, waiting: Set<() => Promise<void>>}} */
const colouring = { isBusy: false, waiting: new Set() };

/** Queues a file's colouring, or takes it out again once the reader has passed the file. @param {() => Promise<void>} job */
async function queueColouring(job, isWanted = true) {
  if (!isWanted) return void colouring.waiting.delete(job);
  colouring.waiting.add(job);
  if (colouring.isBusy) return;
  colouring.isBusy = true;
  for (const next of colouring.waiting) {
    colouring.waiting.delete(next);
    await next().catch(reportError);
  }
  colouring.isBusy = false;
}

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
  const colours = await askForColours({ path, passages });
  lines.forEach((line, n) => (line.pieces = colours?.[n]));
}

/** @param {DiffLine} line @returns {Child} */
function colouredText({ text, pieces }) {
  let end = 0;
  return pieces?.map(([length, scope, isChanged]) => {
    const part = text.slice(end, (end += length));
    return scope || isChanged ? el(isChanged ? "mark" : "span", { class: scope ? `syntax-${scope}` : null }, part) : part;
  }) ?? text;
}
