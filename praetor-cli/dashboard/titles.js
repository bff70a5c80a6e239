// Titles that stay apart when there is no room for all of them.

/** A start shorter than this leaves room for what follows it. */
const SHARED_LETTERS = 10;

/** @type {WeakMap<Status, Map<string, [start: string, rest: string]>>} */
const splitTitles = new WeakMap();

/** @param {string} title @param {string} [other] */
function sharedLength(title, other = "") {
  let length = 0;
  while (length < title.length && title[length] === other[length]) length++;
  return length;
}

/** Each title that starts like another, cut where the word begins that tells it apart. @param {Task[]} tasks */
function likeTitles(tasks) {
  const sorted = tasks.toSorted((a, b) => (a.title < b.title ? -1 : Number(a.title > b.title)));
  /** @type {Map<string, [string, string]>} */
  const parts = new Map();
  sorted.forEach(({ id, title }, n) => {
    const neighbours = [sorted[n - 1]?.title, sorted[n + 1]?.title];
    const shared = Math.min(title.length - 1, Math.max(...neighbours.map((other) => sharedLength(title, other))));
    const cut = Math.max(...[" ", "/"].map((sign) => title.lastIndexOf(sign, shared - 1))) + 1;
    if (neighbours.includes(title)) parts.set(id, [`${title} `, `· ${id}`]);
    else if (cut >= SHARED_LETTERS) parts.set(id, [title.slice(0, cut), title.slice(cut)]);
  });
  return parts;
}

/** A task's title, in two parts if another starts the same way. @param {Task} task @param {Status} status */
function titleParts({ id, title }, status) {
  if (!splitTitles.has(status)) splitTitles.set(status, likeTitles(status.tasks));
  return splitTitles.get(status)?.get(id) ?? [title];
}

/** Of a title in two parts, the first is cut before the second is. @param {string[]} parts */
function titleView(parts) {
  return parts.length > 1 ? el("strong", "like", parts.map((part) => el("i", {}, part))) : el("strong", {}, parts);
}
