// Times the reading of a diff of 300 files. It fails only if something is not shown.

import { shell } from "./rig.mjs";
import { scenario, sees } from "./scenario.mjs";

const FILES = 300;

scenario("a diff of 300 files and 24,000 changed lines", async (project, open, context) => {
  const text = Array.from({ length: 400 }, (_, n) => `export const value${n} = compute("old", ${n}); // row ${n}\n`).join("");
  project.commit(Object.fromEntries(Array.from({ length: FILES }, (_, n) => [`src/p${Math.floor(n / 20) + 1}/f${n + 1}.ts`, text])));
  project.task("wide", { script: [shell("sed -i '51,60s/old/new/; 151,160s/old/new/; 251,260s/old/new/; 351,360s/old/new/' src/*/*.ts")] });
  await project.praetor("run", "--max-parallel", "2");
  const page = await open(`${await project.ui()}#view=tasks`);
  await sees(page, ".row");
  await page.evaluate(() => {
    window.longest = 0;
    new PerformanceObserver((list) => (window.longest = Math.max(window.longest, ...list.getEntries().map((it) => it.duration)))).observe({ type: "longtask" });
  });
  async function timed(what, steps, times = 1) {
    const began = performance.now();
    for (let n = 0; n < times; n++) await steps();
    await page.evaluate(() => new Promise(requestAnimationFrame));
    context.diagnostic(`${what}: ${Math.round((performance.now() - began) / times)} ms`);
  }
  await timed("opening it", async () => (await page.click(".row"), await sees(page, ".line.added")));
  context.diagnostic(await page.locator(".diff-bar > .tally").textContent());
  await timed("its first colours", () => sees(page, ".line mark"));
  await timed("full width", () => page.keyboard.press("o"));
  await timed("the next file", () => page.keyboard.press("n"), 30);
  await timed("marking a file as viewed", () => page.keyboard.press("v"), 30);
  await timed("the last file, with its colours", async () => (await page.click(".file-entry:last-child"), await sees(page, ".file:last-child mark")));
  await timed("side by side", async () => (await page.keyboard.press("s"), await sees(page, ".file:last-child .pair")));
  await page.keyboard.press("c");
  await timed("a key in a comment", () => page.keyboard.press("x"), 30);
  context.diagnostic(`the longest freeze: ${await page.evaluate(() => window.longest)} ms`);
  await timed("a reload, back to the last file", async () => (await page.reload(), await sees(page, ".file:last-child .comment")));
});
