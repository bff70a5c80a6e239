// The results that a person has ticked in the inbox, and the toolbar that reads and merges them.

const selection = (() => {
  /** The commit that each had when it was ticked, by its task's qualified name. @type {Map<string, string | null>} */
  const ticked = new Map(acrossReloads("ticked", () => [...ticked]));
  const all = checkbox("Select all results", toggleAll);
  const [count, labels] = [el("span", "summary"), el("span")];
  const read = button(["Read as one", el("kbd", { "aria-hidden": "true" }, "D")], readSelected, { "aria-keyshortcuts": !report && "D" });
  const merge = button(null, mergeSelected, { "aria-keyshortcuts": !report && "M" });
  const toolbar = el("div", "selection", all, count, labels, el("div", "buttons", read, merge));
  /** The results that can be ticked, in the inbox's order. @type {Task[]} */
  let results = [];

  const has = (/** @type {string} */ id) => ticked.has(qualified(id));
  const selected = () => results.filter((task) => has(task.id));

  /** @param {string} name @param {() => void} click */
  function checkbox(name, click) {
    return button(el("i"), click, { class: "checkbox", role: "checkbox", "aria-label": name });
  }

  /** @param {Task[]} tasks @param {boolean} isOn */
  function set(tasks, isOn) {
    for (const { id, commit } of tasks) isOn ? ticked.set(qualified(id), commit) : ticked.delete(qualified(id));
    render();
  }

  /** @param {string} id */
  function toggle(id) {
    set(results.filter((task) => task.id === id), !has(id));
  }

  function toggleAll() {
    set(results, !selected().length);
  }

  /** With nothing ticked, all that waits. */
  function toMerge() {
    return selected().length ? selected() : results.filter((task) => task.status === "pending_merge");
  }

  function mergeSelected() {
    if (toMerge().length) confirmAction(mergeTogether(toMerge()));
  }

  /** With nothing ticked, the chosen result's stack. */
  function readSelected() {
    const stack = tasksOf(itemOf(state.route.task)?.tasks.map((task) => task.id) ?? []).filter((task) => task.commit);
    readAsOne(selected().length ? selected() : stack);
  }

  /** @param {string[]} names */
  function labelPicker(names) {
    function change() {
      const label = picker.value;
      picker.value = "";
      ticked.clear();
      set(results.filter((task) => task.labels.includes(label)), true);
    }
    const picker = el("select", { "aria-label": "Select by label", change }, el("option", { value: "" }, "Label"), names.map((name) => el("option", { value: name }, name)));
    return picker;
  }

  /** @param {Status} status */
  function update(status) {
    results = report ? [] : tasksOf(status.inbox.flatMap((item) => item.tasks.map((task) => task.id))).filter(awaitsMerge);
    const waiting = new Map(results.map((task) => [qualified(task.id), task.commit]));
    for (const [name, commit] of ticked) {
      if (waiting.get(name) === commit) continue;
      ticked.delete(name);
      if (waiting.has(name)) toast({ error: `${name} has changed, and is no longer selected` });
    }
    const [some, names] = [ticked.size, [...new Set(results.flatMap((task) => task.labels))].sort()];
    toolbar.hidden = results.length < 2;
    fill(all, { "aria-checked": !some ? "false" : some < results.length ? "mixed" : "true" });
    draw(count, [some, results.length], () => (some ? `${some.toLocaleString()} selected` : plural(results.length, "result")));
    draw(labels, names, () => names.length > 0 && labelPicker(names));
    [read.hidden, labels.hidden, merge.hidden] = [!some, some > 0, !toMerge().length];
    draw(fill(merge, { class: some ? "button primary" : "button" }), some > 0, () => [some ? "Merge" : "Merge all", el("kbd", { "aria-hidden": "true" }, "M")]);
  }

  const box = (/** @type {Task} */ { id }) => checkbox(`Select ${id}`, () => toggle(id));
  return { toolbar, update, has, box, keys: { i: () => toggle(state.route.task), I: toggleAll, D: readSelected, M: mergeSelected } };
})();
