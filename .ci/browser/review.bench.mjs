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
  // The page's own processor time depends less on what else the machine does.
  const tools = await page.context().newCDPSession(page);
  await tools.send("Performance.enable", { timeDomain: "threadTicks" });
  const busy = async () => (await tools.send("Performance.getMetrics")).metrics.find(({ name }) => name === "ThreadTime").value * 1000;
  async function timed(what, steps, times = 1) {
    const [wasBusy, began] = [await busy(), performance.now()];
    for (let n = 0; n < times; n++) await steps();
    await page.evaluate(() => new Promise(requestAnimationFrame));
    const [took, used] = [performance.now() - began, (await busy()) - wasBusy].map((millis) => Math.round(millis / times));
    context.diagnostic(`${what}: ${took} ms, and ${used} ms on the page's thread`);
  }
  await timed("opening it", async () => (await page.click(".row"), await sees(page, ".line.added")));
  await sees(page, ".diff-bar", "+12,000−12,000");
  await timed("its first colours", () => sees(page, ".line mark"));
  await timed("full width", () => page.keyboard.press("o"));
  await timed("the next file", () => page.keyboard.press("n"), 20);
  await timed("marking a file as viewed", () => page.keyboard.press("v"), 20);
  await timed("the last file, with its colours", async () => (await page.click(".file-entry:last-child"), await sees(page, ".file:last-child mark")));
  await timed("side by side", async () => (await page.keyboard.press("s"), await sees(page, ".file:last-child .pair")));
  await page.keyboard.press("c");
  await timed("a key in a comment", () => page.keyboard.press("x"), 20);
});
