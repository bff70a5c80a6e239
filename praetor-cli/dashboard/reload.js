// What a reload keeps beyond the address: the search, the zoom and the like. It stays with the tab.

const acrossReloads = (() => {
  /** @type {Map<string, () => unknown>} */
  const readers = new Map();
  /** @type {Partial<Kept>} */
  let saved = {};
  // A browser may refuse all storage, and the page then starts from its defaults.
  try {
    const { address, parts } = JSON.parse(sessionStorage.getItem("place") ?? "{}");
    if (address === location.href) saved = parts;
    addEventListener("pagehide", () => {
      const parts = Object.fromEntries([...readers].map(([name, read]) => [name, read()]));
      sessionStorage.setItem("place", JSON.stringify({ address: location.href, parts }));
    });
  } catch {}

  /**
   * Returns the part as it was before the reload, and has `read` asked for it before the next.
   * @template {keyof Kept} Name
   * @param {Name} name
   * @param {() => Kept[Name] | undefined} read
   */
  return (name, read) => {
    readers.set(name, read);
    return saved[name];
  };
})();
