// The page's state, its routing, and polling the server.

/** @type {Record<string, View>} */
const VIEWS = { inbox, graph, timeline, tasks: list };

const state = {
  route: routeInAddress(),
  /** @type {Status | undefined} */
  status: undefined,
  /** @type {Map<string, Task>} */
  tasks: new Map(),
  /** Why the status could not be had at the last try. @type {(Fault & Sources) | undefined} */
  fault: undefined,
  /** @type {Kept["filter"]} */
  filter: { look: "", words: "" },
};
Object.assign(state.filter, acrossReloads("filter", () => state.filter));

const stage = el("div", "stage-area");
const main = el("main", {}, stage, panel.root);

const currentView = () => VIEWS[state.route.view] ?? inbox;
const chosenTask = () => (tasksInReview().length === 1 ? tasksInReview()[0] : undefined);
const chosenProposal = () => state.status?.proposals.find(({ id }) => id === state.route.proposal && !state.route.review);

/** Whether the inbox has room for an item beside its list. */
const isWide = () => matchMedia("(min-width: 861px)").matches;

/** @returns {Route} */
function routeInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [view = "", task = "", proposal = "", run = ""] = ["view", "task", "proposal", "run"].map((name) => given.get(name) ?? "");
  return { view: Object.hasOwn(VIEWS, view) ? view : "", plan: report ? null : given.get("plan"), task, proposal, run, ...placeIn(given) };
}

/** @param {Route} route */
function addressFor(route) {
  const given = Object.entries(route).flatMap(([name, value]) => (value || (name === "plan" && value === "") ? [[name, value]] : []));
  return `#${new URLSearchParams(given)}`;
}

/** @param {Partial<Route>} change @param {"pushState" | "replaceState"} [how] */
function go(change, how) {
  const route = { ...state.route, ...placeAfter(state.route, change), ...change };
  // Stepping through tasks adds no history entries, but on a phone, Back closes the details.
  const isNewPlace = route.view !== state.route.view || route.plan !== state.route.plan || (panel.root.hidden && !isWide()) || (route.review && !state.route.review);
  history[how ?? (isNewPlace ? "pushState" : "replaceState")](null, "", addressFor(route));
  applyRoute(route);
}

/** @param {Route} route */
function applyRoute(route) {
  const isOtherSource = route.plan !== state.route.plan;
  state.route = route;
  if (isOtherSource) {
    Object.assign(state, { status: undefined, tasks: new Map(), fault: undefined, filter: { look: "", words: "" } });
    listen(refresh);
    refresh();
  }
  render();
  currentView().reveal?.();
  if (!panel.root.hidden && !(document.activeElement instanceof HTMLInputElement)) panel.root.focus({ preventScroll: true });
  void Promise.all([panel.load(), currentView().load?.()]);
}

/** @param {string} view */
function showView(view) {
  go({ view, task: "", proposal: "" });
  openFirstItem();
}

function openFirstItem() {
  const first = state.route.view === "inbox" && panel.root.hidden && isWide() && inbox.order()[0];
  if (first) go(first, "replaceState");
}

/** @param {Partial<typeof state.filter>} change */
function filter(change) {
  Object.assign(state.filter, change);
  render();
}

function render() {
  const { status } = state;
  header.update(status);
  main.hidden = !status;
  if (!status) return;
  const view = currentView();
  if (stage.firstChild !== view.root) stage.replaceChildren(view.root);
  main.dataset.view = state.route.view;
  panel.update(status);
  view.update(status);
}

/** The number of the last merge outcome that was shown. @type {number | undefined} */
let lastMergeOutcome;

/** @param {Status} status */
function receive(status) {
  const [isFirst, hadItems] = [!state.status, state.status && inboxSize(state.status) > 0];
  Object.assign(state, { status, tasks: new Map(status.tasks.map((task) => [task.id, task])), fault: undefined });
  const endings = status.merges?.endings ?? [];
  const news = endings.filter(({ number }) => number > (lastMergeOutcome ?? Infinity));
  // An error about results is over once none of them waits any more.
  closeErrors((ids) => ids.length > 0 && !tasksOf(ids).some(awaitsMerge));
  toastMerges(news);
  if (news.some(isFault)) reader.reread();
  lastMergeOutcome = endings.at(-1)?.number ?? 0;
  if (!state.route.view) go({ view: inboxSize(status) ? "inbox" : "graph" }, "replaceState");
  render();
  if (!hadItems) openFirstItem();
  if (isFirst) currentView().reveal?.();
}

const polling = { isBusy: false, isDue: false, timer: 0 };

/** Asks for everything that is shown. Calls that come meanwhile lead to one more round. */
async function refresh() {
  if (polling.isBusy) return void (polling.isDue = true);
  clearTimeout(polling.timer);
  Object.assign(polling, { isBusy: true, isDue: false });
  const [began, { plan }] = [performance.now(), state.route];
  try {
    const status = await query("status");
    if (plan !== state.route.plan) return;
    if (isFault(status)) return void ((state.fault = status), render());
    receive(status);
    await Promise.all([panel.load(), currentView().load?.()]);
  } finally {
    // With very many tasks, polling must not slow the run down.
    await new Promise((resume) => setTimeout(resume, Math.min(5000, Math.max(100, performance.now() - began))));
    polling.isBusy = false;
    // No event tells of a log that grows, a run that is killed, or a rate limit that ends.
    const isWorking = state.status?.tasks.some((task) => task.status === "running");
    const rest = polling.isDue ? 0 : isWorking ? 700 : state.status?.runtime || state.status?.running?.length || state.fault ? 5000 : 60_000;
    if (!report && !document.hidden) polling.timer = setTimeout(refresh, rest);
  }
}

document.body.append(header.root, main, toasts);
addEventListener("keydown", onKeyDown);
addEventListener("popstate", () => applyRoute({ ...routeInAddress(), view: routeInAddress().view || state.route.view }));
// Another window may have changed a draft or a mark, and the width decides the layout of a diff.
for (const event of ["storage", "resize"]) addEventListener(event, render);
document.addEventListener("visibilitychange", () => listen(refresh));
render();
listen(refresh);
void refresh();
