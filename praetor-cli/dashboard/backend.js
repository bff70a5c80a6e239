// Where answers come from: the server, or the report that is written into the page.

/** @type {Written | null} */
const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");

/** The token is not kept in a cookie, which the browser would send to every other port of this host too. */
const token = report ? "" : takeToken();

/** Moves the token out of the address bar, where a shared screen would show it. */
function takeToken() {
  const given = new URLSearchParams(location.search).get("token");
  try {
    if (given) localStorage.setItem("token", given);
    history.replaceState(null, "", `/${location.hash}`);
    return localStorage.getItem("token") ?? "";
  } catch {
    return given ?? "";
  }
}

/** @param {unknown} answer @returns {answer is Fault} */
function isFault(answer) {
  return typeof answer === "object" && answer !== null && "error" in answer;
}

/** @param {string} name @param {Record<string, string | null | undefined>} about */
function addressOf(name, about) {
  const given = Object.entries(about).flatMap(([key, value]) => (value == null ? [] : [[key, value]]));
  return `/api/${name}?${new URLSearchParams(given)}`;
}

/**
 * @param {string} address
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
async function request(address, body) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  try {
    const response = await fetch(address, body ? { headers, method: "POST", body: JSON.stringify(body) } : { headers });
    const isJson = response.headers.get("content-type") === "application/json";
    return isJson ? await response.json() : { error: (await response.text()) || response.statusText };
  } catch {
    return { error: "The dashboard's server does not answer", hint: "What you see may be out of date. `praetor ui` starts it again, at a new address." };
  }
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {DiffQuery & {run?: string | null, blob?: string, from?: string}} about
 */
async function query(name, about = {}) {
  /** @type {Record<string, unknown> | undefined} */
  const written = report ? { ...report, ...(about.id ? report.tasks[about.id] : {}) } : undefined;
  const only = name === "diff" ? { text: "false" } : {};
  const answer = written ? written[name] : await request(addressOf(name, { plan: state.route.plan, ...only, ...about }));
  return /** @type {Answers[Name] | Fault} */ (answer === undefined ? { error: "This is not in the report" } : answer);
}

/**
 * @param {"act" | "merge"} name
 * @param {string | null} plan The one that was shown when the person decided.
 * @param {object} body
 */
async function send(name, plan, body) {
  return /** @type {{message?: string} | Fault} */ (await request(addressOf(name, { plan }), body));
}

/** @type {EventSource | undefined} */
let changes;

/**
 * Calls `onChange` whenever there may be news. A hidden page does not listen, since a browser has only
 * a few connections for each server.
 * @param {() => void} onChange
 */
function listen(onChange) {
  changes?.close();
  if (report || document.hidden) return;
  changes = new EventSource(addressOf("changes", { plan: state.route.plan, token }));
  changes.onmessage = changes.onerror = onChange;
}
