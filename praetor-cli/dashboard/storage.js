// What the browser keeps for a reader across reloads: viewed marks, drafts and the layout of diffs.

/** How long an entry that nobody changes is kept. */
const KEPT_MILLIS = 30 * 24 * 3600 * 1000;

/** Values of one kind, by name, for the project and source that are shown. @template T */
class Saved {
  /** What the browser would not store. It lasts until the page closes. @type {Map<string, T>} */
  unsaved = new Map();

  /** @param {string} kind @param {T} empty What a name has before it is set. */
  constructor(kind, empty) {
    this.kind = kind;
    this.empty = empty;
  }

  /** @param {string} name */
  keyOf(name) {
    return `saved ${JSON.stringify([this.kind, state.status?.project, qualified(name)])}`;
  }

  /** @param {string} name @returns {T} */
  get(name) {
    const key = this.keyOf(name);
    try {
      return this.unsaved.get(key) ?? JSON.parse(localStorage.getItem(key) ?? "{}").value ?? this.empty;
    } catch {
      return this.empty;
    }
  }

  /** @param {string} name @param {T} value */
  set(name, value = this.empty) {
    const key = this.keyOf(name);
    try {
      if (JSON.stringify(value) === JSON.stringify(this.empty)) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify({ value, until: Date.now() + KEPT_MILLIS }));
      this.unsaved.delete(key);
    } catch {
      this.unsaved.set(key, value);
    }
  }
}

try {
  for (const [key, entry] of Object.entries(localStorage)) {
    if (key.startsWith("saved ") && JSON.parse(entry).until < Date.now()) localStorage.removeItem(key);
  }
} catch {
  // A browser that stores nothing has nothing to drop.
}
