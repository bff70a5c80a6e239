// A diff: the list of its files, the files, and a reader's place among them.

/**
 * @typedef {object} DiffOptions
 * @property {DiffQuery} about What the diff was asked for with, to ask for one file of it.
 * @property {() => boolean} isSplit Whether the old and the new lines stand side by side.
 * @property {boolean} [isCombined] Whether each file names its tasks.
 * @property {boolean} [isReadOnly] Whether it is no result, and so takes neither comments nor viewed marks.
 * @property {LineComment[]} [earlier] Comments that were made on its old side.
 * @property {Child} [tools] More for its toolbar.
 * @property {(path: string) => void} [moved] Hears which file the reader is at; none above the first.
 */

/** @typedef {ReturnType<typeof fileView>} FileView */

/** @param {ChangedFile} file */
function folderOf({ path }) {
  return path.slice(0, path.lastIndexOf("/") + 1);
}

/** Held files first, generated ones last, and each folder's files together. @param {ChangedFile[]} files */
function inReadingOrder(files) {
  const rank = (/** @type {ChangedFile} */ file) => (file.held.length ? 0 : file.generated ? 2 : 1);
  const { compare } = new Intl.Collator("en", { numeric: true });
  return files.toSorted((a, b) => rank(a) - rank(b) || compare(folderOf(a), folderOf(b)) || compare(a.path, b.path));
}

/** The heading that a file is listed under. @param {ChangedFile} file */
function groupOf(file) {
  return [file.held.length ? "held" : file.generated && "generated", oneLine(folderOf(file))].filter(Boolean).join(" · ");
}

/** @param {FileView[]} views @param {(place: number) => void} choose */
function fileList(views, choose) {
  const entries = views.map(({ file }, n) => button(null, () => choose(n), { class: "file-entry", title: file.path, "data-status": file.status, "data-generated": file.generated, tabindex: n ? -1 : 0 }));
  const root = el("nav", { class: "file-list", "aria-label": "Files" }, views.map(({ file }, n) => {
    const before = views[n - 1]?.file;
    return [groupOf(file) !== (before ? groupOf(before) : "") && el("h3", {}, groupOf(file) || "./"), entries[n]];
  }));

  function update() {
    views.forEach(({ file, isViewed }, n) => {
      const [entry, viewed] = [entries[n], isViewed()];
      const count = draftsOn(file).length;
      if (!entry) return;
      draw(entry, [viewed, count], () => [
        viewed ? icon("done") : file.held.length ? icon("held") : el("b", { "aria-hidden": "true" }, file.status.charAt(0).toUpperCase()),
        el("span", "name", oneLine(file.path.slice(folderOf(file).length))),
        el("span", "unseen", [file.status, file.held.length > 0 && "held", viewed && "viewed"].filter(Boolean).join(", ")),
        count > 0 && el("span", { class: "count strong", title: plural(count, "comment") }, String(count)),
        tally(file),
      ]);
    });
  }

  /** The list is one stop for Tab, and the arrow keys move within it. @param {number} place */
  function select(place) {
    for (const entry of root.querySelectorAll('[tabindex="0"]')) fill(entry, { "aria-current": false, tabindex: -1 });
    const entry = entries[Math.max(0, place)];
    if (entry) fill(entry, { "aria-current": place >= 0, tabindex: 0 });
    // `scrollIntoView` would scroll the files too.
    const top = entries[place]?.offsetTop ?? 0;
    root.scrollTop = Math.min(Math.max(root.scrollTop, top + 80 - root.clientHeight), top - 50);
  }

  return { root, entries, update, select };
}

/** Its owner calls `update` when marks, drafts or the layout may have changed. @param {ResultDiff} diff @param {DiffOptions} options */
function diffView(diff, options) {
  const views = inReadingOrder(diff.files).map((file) => fileView(file, options));
  const [list, files, progress] = [fileList(views, goTo), el("div", "files", views.map((view) => view.root)), el("span", "progress")];
  const sum = (/** @type {"added" | "removed"} */ kind) => diff.files.reduce((total, file) => total + file[kind], 0);
  const count = plural(views.length, "file");
  const opener = button(count, () => showList(opener.ariaExpanded !== "true"), { class: "button list-opener", "aria-expanded": "false" });
  const bar = el("div", "diff-bar", opener, el("strong", {}, count), tally({ added: sum("added"), removed: sum("removed") }), progress, options.tools);
  const root = el("div", { class: "diff", "data-single": views.length < 2 }, bar, el("div", "diff-body", list.root, files));
  /** The file that the reader is at, or -1 above the first. */
  let place = -1;
  let drawnFor = "";

  // The first files are there at once, for the browser's search too; the others as they come near.
  let room = LINES_AT_ONCE;
  for (const view of views) if (view.root.open && (room -= view.file.added + view.file.removed + 20) > 0) view.drawBody();
  const viewOf = (/** @type {EventTarget | null} */ target) => views.findIndex((view) => target instanceof Node && view.root.contains(target));
  /** @type {Set<FileView>} */
  const near = new Set();
  const nearness = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) {
      const view = views[viewOf(target)];
      if (view && isIntersecting) near.add(view), void view.see();
      else if (view) near.delete(view), view.leave();
    }
  }, { rootMargin: "600px", scrollMargin: "600px" });
  for (const view of views) nearness.observe(view.body);

  /** @param {boolean} isOpen */
  function showList(isOpen) {
    fill(opener, { "aria-expanded": String(isOpen) });
    if (!isOpen) return;
    list.select(place);
    list.entries[Math.max(0, place)]?.focus({ preventScroll: true });
  }

  /** @param {number} next */
  function setPlace(next) {
    if (next === place) return;
    views[place]?.root.removeAttribute("aria-current");
    views[(place = next)]?.root.setAttribute("aria-current", "true");
    files.classList.toggle("begun", place >= 0);
    list.select(place);
    options.moved?.(views[place]?.file.path ?? "");
  }

  /** @param {number} next */
  function goTo(next) {
    const view = views[next];
    if (!view) return;
    showList(false);
    void view.see();
    view.root.focus({ preventScroll: true });
    view.root.scrollIntoView();
    setPlace(next);
  }

  /** Follows the scrolling. The file with the focus stays the place for as long as it is in sight. */
  function scrolled() {
    const [top, box] = [bar.getBoundingClientRect().bottom, views[place]?.root.getBoundingClientRect()];
    if (box && viewOf(document.activeElement) === place && box.bottom > top && box.top < innerHeight) return;
    setPlace(files.getBoundingClientRect().top > top ? -1 : views.findIndex((view) => view.root.getBoundingClientRect().bottom > top + 8));
  }

  function markViewed() {
    const [from, view] = [Math.max(0, place), views[Math.max(0, place)]];
    view?.setViewed(!view.isViewed());
    const next = view?.isViewed() ? [...views.slice(from), ...views].find((it) => !it.isViewed()) : view;
    goTo(next ? views.indexOf(next) : from);
  }

  function update() {
    const ids = diff.tasks.map(({ id }) => id);
    const viewed = views.map((view) => view.isViewed());
    const key = JSON.stringify([viewed, ids.map((id) => drafts.get(id)), diff.files.map(listenersOf), options.isSplit()]);
    if (key === drawnFor) return;
    drawnFor = key;
    const done = viewed.filter(Boolean).length;
    draw(progress, done, () => [el("progress", { value: done, max: views.length, "aria-hidden": "true" }), `${done} of ${views.length} viewed`]);
    list.update();
    for (const view of views) view.update();
  }

  files.addEventListener("focusin", ({ target }) => setPlace(viewOf(target)));
  root.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (!(target instanceof HTMLElement) || target.closest("textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const stops = list.root.contains(target) ? list.entries : [...files.querySelectorAll(".file, .file[open] :is(.line:not(.pair > .same:first-child), .unfold, .more)")];
    const [from, direction] = [stops.indexOf(target), { ArrowDown: 1, ArrowUp: -1 }[key]];
    const next = direction && from >= 0 && stops[from + direction];
    if (next instanceof HTMLElement) next.focus({ preventScroll: true }), (next.matches(".file") ? next.firstElementChild : next)?.scrollIntoView({ block: "nearest" });
    else if (key === "Enter" && target instanceof HTMLDetailsElement) target.open = !target.open;
    else if (key === "c" ? files.contains(target) : key === "Enter" && target.matches(".line")) views[place]?.comment();
    else if (key === "Escape" && opener.ariaExpanded === "true") showList(false), opener.focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  update();
  return {
    root, update, scrolled,
    noteShown: () => near.forEach((view) => view.noteShown()),
    isRead: () => views.every((view) => view.isRead()),
    /** @param {string} path */
    open: (path) => goTo(views.findIndex(({ file }) => file.path === path)),
    keys: { n: () => goTo(place + 1), b: () => goTo(Math.max(0, place - 1)), v: markViewed, c: () => views[Math.max(0, place)]?.comment() },
  };
}
