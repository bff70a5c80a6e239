// The keyboard.

/** @type {Record<string, [keys: string, meaning: string][]>} */
const KEY_HELP = {
  "Go to": [["1 2 3 4", "Inbox, graph, timeline, tasks"], ["j k", "The next task, or the one before"], ["d e l p g", "Its diff, attempts, transcript, prompt, candidates"], ["Space", "Scroll its details"], ["u", "What holds it up"], ["/", "Find a task"], ["Esc", "Close"]],
  "In a diff": [["o", "Full width, and back"], ["n b", "The next file, or the one before"], ["v", "Mark as viewed, and go on"], ["↓ ↑", "From line to line"], ["c", "Comment on the line"], ["↵", "Open or close the file"], ["s", "Side by side"]],
  Decide: [["m", "Merge"], ["h", "Release a held change, and merge"], ["r", "Reject, with a comment"], ["a", "Answer, tell or accept"], ["t T", "Retry it, or all with its cause"], ["x", "Cancel or dismiss"]],
  "In the inbox": [["i I", "Select a result, or all"], ["D", "Read those, or its stack, as one diff"], ["M", "Merge those, or else all"]],
  "In the graph and the timeline": [["← →", "A parent or a child; earlier or later"], ["+ -", "Zoom"], ["f", "Fit"], ["c", "The critical path alone"]],
};

function showKeys() {
  const groups = Object.entries(KEY_HELP).filter(([title]) => !report || !["Decide", "In the inbox"].includes(title));
  const lists = groups.map(([title, keys]) => [
    el("h3", {}, title),
    el("dl", {}, keys.map(([keys, meaning]) => [el("dt", {}, keys.split(" ").map((key) => el("kbd", {}, key))), el("dd", {}, meaning)])),
  ]);
  const dialog = openDialog("Keys", lists, el("div", "buttons", button("Close", () => dialog.close())));
}

/** Selects the next or the previous item of the view. @param {1 | -1} direction */
function step(direction) {
  const order = currentView().order();
  const place = order.findIndex(isChosen);
  const next = order[place < 0 ? 0 : place + direction];
  if (next) go(next);
}

function startSearch() {
  if (state.route.review) go({ review: "" });
  if (!currentView().root.querySelector("input")) go({ view: "tasks", task: "", proposal: "" });
  currentView().root.querySelector("input")?.select();
}

/** @param {KeyboardEvent} event */
function onKeyDown(event) {
  const { key, target } = event;
  const isTyping = target instanceof Element && target.closest("input, textarea, select");
  // A key that is held down must not confirm the dialog that it has just opened.
  if (event.repeat && key === "Enter" && !isTyping) event.preventDefault();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  /** @type {Record<string, () => void>} */
  const keys = {
    j: () => step(1),
    k: () => step(-1),
    "/": startSearch,
    "?": showKeys,
    u: relations.showCause,
    Escape: () => closeErrors(() => true) || (panel.root.hidden ? filter({ look: "", words: "" }) : panel.close()),
    ...Object.fromEntries(Object.keys(VIEWS).map((view, n) => [n + 1, () => showView(view)])),
    ...Object.fromEntries(TAB_NAMES.map((tab) => [TABS[tab].key, () => panel.choose(tab)])),
    ...Object.fromEntries(offeredActions().map((action) => [action.key, () => confirmAction(action)])),
    ...panel.keys(),
    // The reading view covers the view, and so its keys.
    ...(state.route.review ? {} : currentView().keys),
  };
  if (!Object.hasOwn(keys, key)) return;
  event.preventDefault();
  keys[key]?.();
}
