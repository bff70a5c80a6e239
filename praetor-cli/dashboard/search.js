// The search and the filter that the list and the graph share.

/** The tasks of a status that match the filter, each with its rank: 0 for the best. @type {{key: unknown[], ranks: Map<string, number>}} */
let matches = { key: [], ranks: new Map() };

/** `after:ID` finds all that waits for a task, and `label:NAME` the tasks with a label. @param {string} word @returns {(task: Task) => boolean} */
function testOf(word) {
  const [, key, value = ""] = /^(after|label):(.+)$/.exec(word) ?? [];
  if (key === "label") return (task) => task.labels.includes(value);
  if (key !== "after") return (task) => `${task.id} ${task.title}`.toLowerCase().includes(word.toLowerCase());
  const below = new Set(descendantsOf(value, isUnfinished));
  return (task) => below.has(task);
}

/** @param {Task} task @param {string} words In lower case. */
function rankOf(task, words) {
  const [id, title] = [task.id.toLowerCase(), task.title.toLowerCase()];
  return [id === words, title === words, ` ${title} `.includes(` ${words} `), id.startsWith(words), true].indexOf(true);
}

/** A task's rank among the matches; `undefined` if it is none. @param {Task} task */
function matchRank(task) {
  const { look, words } = state.filter;
  const key = [state.status, look, words];
  if (key.some((part, n) => part !== matches.key[n])) {
    const tests = words.split(" ").filter(Boolean).map(testOf);
    const found = state.status?.tasks.filter((it) => (!look || displayStatusOf(it) === look) && tests.every((test) => test(it))) ?? [];
    matches = { key, ranks: new Map(found.map((it) => [it.id, rankOf(it, words.trim().toLowerCase())])) };
  }
  return matches.ranks.get(task.id);
}

/** Those of `tasks` that match the filter, the best first and otherwise in their order. @param {Task[]} tasks */
function bestMatches(tasks) {
  return tasks.filter((task) => matchRank(task) !== undefined).sort((a, b) => (matchRank(a) ?? 0) - (matchRank(b) ?? 0));
}

/** Lists the tasks that these words find. @param {string} words */
function showSearch(words) {
  state.filter = { look: "", words };
  showView("tasks");
}

function searchBox() {
  const title = "Words of an id or a title, label:NAME, or after:ID for all that waits for a task";
  const box = el("input", { type: "search", placeholder: "Find a task  /", "aria-label": "Find a task", title });
  box.addEventListener("input", () => filter({ words: box.value }));
  box.addEventListener("keydown", ({ key }) => {
    if (key === "Enter" || key === "Escape") box.blur();
    const best = key === "Enter" && bestMatches(state.status?.tasks ?? [])[0];
    if (best) go(choiceOf(best));
  });
  return box;
}
