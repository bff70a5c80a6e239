// Times the graph and the inbox with 1,000 tasks. It fails only if something is not shown.

import { crowd } from "./rig.mjs";
import { scenario, sees } from "./scenario.mjs";

scenario("a graph of 1,000 tasks, of which 21 have failed", async (project, open, context) => {
  crowd(project, (_, n) => ({ status: n < 380 ? "done" : n % 29 === 2 ? "failed" : "pending" }));
  const page = await open(`${await project.ui()}#view=timeline`);
  await sees(page, ".blank");
  /** @param {string} what @param {() => Promise<unknown>} steps */
  async function timed(what, steps, times = 1) {
    const began = performance.now();
    for (let n = 0; n < times; n++) await steps().then(() => page.evaluate(() => new Promise(requestAnimationFrame)));
    context.diagnostic(`${what}: ${Math.round((performance.now() - began) / times)} ms`);
  }
  const press = (/** @type {string} */ key) => () => page.keyboard.press(key);
  await timed("the inbox", () => press("1")().then(() => sees(page, ".item .blocks")));
  await timed("its next item", press("j"), 15);
  await timed("laying the graph out", () => press("2")().then(() => sees(page, ".card")));
  await timed("the next card", press("j"), 15);
  await timed("a step of zoom", press("-"), 4);
  await press("/")();
  await timed("a key in the search", press("s"), 1);
  await page.keyboard.type("12-test");
  await timed("opening the match", () => press("Enter")().then(() => sees(page, ".panel h2", "Service 12: test")));
  await timed("a reload, back to that card", () => page.reload().then(() => sees(page, ".card[aria-current] strong")));
});
