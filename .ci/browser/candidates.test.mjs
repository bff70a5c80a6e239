// A task's candidates, side by side.

import assert from "node:assert/strict";
import { say, shell } from "./rig.mjs";
import { click, scenario, sees } from "./scenario.mjs";

scenario("a person compares candidates, picks another and merges that one", async (project, open) => {
  const work = "case $PRAETOR_CANDIDATE in 1) printf 'one\\ntwo\\nthree\\n';; 2) echo one;; 3) echo '<b>zero</b>';; esac > count.txt";
  project.task("count", { candidates: 3, verify: "grep one count.txt", script: [shell(work), say("I have counted.")] });
  await project.praetor("run", "--max-parallel", "3");
  const page = await open(await project.ui());
  await page.getByRole("button", { name: "Inbox" }).click();
  await page.click('.item[data-id="count"]');
  // The last candidate failed its check, which is no evidence against the result.
  await sees(page, '.evidence .verdict[data-tone="done"]', "verify");
  await page.keyboard.press("o");
  await page.getByRole("tab", { name: "Candidates" }).click();

  const column = (number) => `[aria-label="Candidate ${number}"]`;
  await sees(page, `${column(1)} .line.added`, "three");
  await sees(page, `${column(2)}[data-chosen] .why`, "it is the smallest change");
  await sees(page, `${column(2)} .figures`, /Passed.*openrouter.*\+1.*1 file.*\$0\.04/);
  await sees(page, `${column(3)} .figures`, "Failed");
  await sees(page, `${column(3)} .line.added`, "<b>zero</b>");
  const tops = await page.$$eval(".candidate .file", (files) => files.map((it) => it.getBoundingClientRect().top));
  assert.deepEqual(tops, [tops[0], tops[0], tops[0]]);
  assert.equal(await page.getByRole("button", { name: /^Pick/ }).count(), 1);

  await page.getByRole("button", { name: "Pick candidate 1" }).focus();
  await page.keyboard.press("Enter");
  await sees(page, "dialog", "Make candidate 1 the result of count?");
  await page.keyboard.press("Enter");
  await sees(page, `${column(1)}[data-chosen] .why`, "a person picked it");
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\n");

  await page.setViewportSize({ width: 390, height: 800 });
  assert.ok(await page.$eval(".panel", (panel) => panel.scrollWidth <= panel.clientWidth));
  await page.getByRole("tab", { name: "Diff" }).click();
  await sees(page, ".reading .line.added", "three");
  await click(page, "Merge");
  await click(page, "Merge");
  await sees(page, ".toasts", "Merged count");
  assert.equal(project.git("show", "main:count.txt"), "one\ntwo\nthree\n");
});
