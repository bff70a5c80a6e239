// Starts the scripts that run off the page's thread. Each is text in the page until it is needed.

/** @type {Map<string, string>} */
const workerAddresses = new Map();

/** @param {string} name The id of the element that holds the script. */
function workerAddress(name) {
  const script = () => new Blob([document.querySelector(`script#${name}`)?.textContent ?? ""], { type: "text/javascript" });
  const address = workerAddresses.get(name) ?? URL.createObjectURL(script());
  workerAddresses.set(name, address);
  return address;
}

const workerPolicy = window.trustedTypes?.createPolicy("workers", { createScriptURL: workerAddress });

/** @param {"layout" | "colours"} name */
function startWorker(name) {
  return new Worker(workerPolicy?.createScriptURL(name) ?? workerAddress(name));
}
