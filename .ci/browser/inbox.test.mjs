// What needs a person first, and keeping one's place and bearings in the dashboard.

import assert from "node:assert/strict";
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { click, decide, looks, scenario, sees } from "./scenario.mjs";

const PHONE = { width: 390, height: 760 };

/** @param {import("playwright-core").Page} page @param {string[]} keys */
async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** @type {(page: import("playwright-core").Page, selector: string) => Promise<string[]>} */
const idsOf = (page, selector) => page.locator(selector).evaluateAll((all) => all.map((it) => it.dataset.id));

/** @type {(page: import("playwright-core").Page, title: string) => Promise<void>} */
const isOn = (page, title) => page.locator(".panel h2").getByText(title, { exact: true }).waitFor();

/** @type {(page: import("playwright-core").Page, name: string) => import("playwright-core").Locator} */
const figure = (page, name) => page.locator(".figure", { hasText: name }).locator("strong");

scenario("failures lead by what they block, and those with one cause are retried together", async (project, open) => {
  const lacks = (module) => `test -e ${project.root}/signals/${module} || { echo "$PWD/x.js"; echo 'Error: cannot find module ${module}'; exit 1; }`;
  let n = 0;
  for (const [id, blocked] of [["few", 57], ["some", 92], ["most", 144], ["zero", 0]]) {
    project.task(id, { run: lacks(id) });
    for (let step = 0; step < blocked; step++, n++) {
      project.task(`t${n}`, { title: `Move the billing service to the new client, step ${n}`, depends_on: [step % 10 ? `t${n - 1}` : id], run: "true" });
    }
  }
  const alike = ["p1", "p2", "p3", "p4", "p5"];
  for (const id of alike) project.task(id, { run: `echo > ${id}`, verify: `echo ${id}; ${lacks("sharp")}` });
  project.task("gallery", { depends_on: alike, run: "echo > gallery" });
  await project.praetor("run", "--max-parallel", "4");
  const page = await open(await project.ui());

  await isOn(page, "Task most");
  assert.deepEqual(await idsOf(page, ".item"), ["most", "some", "few", "p1", "p2", "p3", "zero"]);
  assert.deepEqual((await page.locator(".item .blocks").allInnerTexts()).slice(0, 3), ["blocks 144", "blocks 92", "blocks 57"]);
  await sees(page, '.item[data-id="most"]', "Error: cannot find module most");
  await sees(page, ".cluster", /5 failed with one cause.*blocks 1.*cannot find module sharp/);
  await click(page, "Show 2 more");
  await sees(page, '.item[data-id="p5"]');
  await sees(page, ".relations .link", "t149");
  await click(page, "144 tasks");
  await sees(page, ".toolbar", "144 of 303 tasks");

  // `t3` is the start of `t30` and its like, and `t9` is ten steps from its cause.
  await press(page, "2", "/");
  await page.keyboard.type("t3");
  await press(page, "Enter");
  await isOn(page, "Move the billing service to the new client, step 3");
  const [number, card] = await Promise.all([".card[aria-current] .like > :last-child", ".card[aria-current]"].map((it) => page.locator(it).boundingBox()));
  assert.ok(number.width > 5 && number.x + number.width <= card.x + card.width);
  await press(page, "/");
  await page.keyboard.type("t9");
  await press(page, "Enter");
  await sees(page, ".relations .cause", /Task few.*cannot find module few/);
  await press(page, "u");
  await isOn(page, "Task few");

  await page.setViewportSize(PHONE);
  await press(page, "1", "j", "j", "j", "j");
  await isOn(page, "Task p1");
  project.release("sharp");
  await decide(page, "T");
  await sees(page, ".toasts", "Retrying 5 tasks");
  await isOn(page, "Task zero");
  await project.praetor("run", "--max-parallel", "4");
  await press(page, "Escape");
  await sees(page, ".selection", "5 results");
  assert.ok(await page.evaluate(() => [document.body, ...document.querySelectorAll(".items, .selection")].every((it) => it.scrollWidth <= it.clientWidth)));
});

scenario("stacked results stand in order, and a merge or a rejection says first what it takes along", async (project, open) => {
  const task = (id, keys) => project.task(id, { run: `echo > ${id}`, verify: "true", ...keys });
  task("c-top", { depends_on: ["d-middle"] });
  task("d-middle", { depends_on: ["e-bottom"] });
  task("e-bottom");
  task("held", { run: "echo > .envrc" });
  task("on-held", { depends_on: ["held"] });
  task("web-1", { labels: ["web"], verify: "" });
  task("web-2", { labels: ["web"] });
  await project.praetor("run", "--max-parallel", "4", "--stack");
  const page = await open(await project.ui());
  await sees(page, ".cluster", "Stack of 3");
  assert.deepEqual(await idsOf(page, ".item"), ["held", "on-held", "e-bottom", "d-middle", "c-top", "web-1", "web-2"]);
  await sees(page, '.item[data-id="c-top"]', "lands after d-middle");
  await sees(page, '.item[data-id="web-1"] .caution', "no check ran");

  await press(page, "j");
  await isOn(page, "Task on-held");
  await sees(page, ".relations .cause", /Task held.*\.envrc/);
  assert.equal(await page.locator('[aria-keyshortcuts="m"]').count(), 0);
  await press(page, "i", "j", "j", "D");
  await page.waitForURL(/review=on-held($|&)/);
  await press(page, "Escape", "I", "D");
  await page.waitForURL(/review=e-bottom%2Cd-middle%2Cc-top($|&)/);
  await press(page, "Escape", "r");
  await sees(page, "dialog .callout", /1 task built on it starts again too.*c-top/);
  await press(page, "Escape");
  await decide(page, "r");
  await looks(page, "e-bottom", "pending_merge");
  await sees(page, ".counter", "2 waiting");
  await project.praetor("run", "--max-parallel", "4", "--stack");
  await sees(page, ".cluster", "Stack of 3");

  await page.getByLabel("Select by label").selectOption("web");
  for (const id of ["web-2", "on-held", "c-top"]) await page.getByRole("checkbox", { name: `Select ${id}` }).click();
  await page.reload();
  await sees(page, ".selection", "3 selected");
  await press(page, "M");
  const [leftOut, added] = await page.locator("dialog .callout").allTextContents();
  assert.match(leftOut, /1 result will not be merged.*on-held.*builds on held/);
  assert.match(added, /also merges e-bottom, d-middle/);
  const ids = ["e-bottom", "d-middle", "c-top", "web-1"];
  const commits = ids.map((id) => project.git("rev-parse", `praetor/${id}`).trim());
  assert.deepEqual(await page.locator("dialog .commit").allInnerTexts(), commits.map((it) => it.slice(0, 7)));
  await press(page, "Enter");
  await sees(page, ".toasts", "Merged 4 results");
  assert.deepEqual(project.git("log", "--first-parent", "--reverse", "--format=%P", "main").match(/(?<= )\w+/g).toSorted(), commits.toSorted());
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\nc-top\nd-middle\ne-bottom\nweb-1\n");
});

scenario("errors do not pile up, and merges that the dashboard gives up are named", async (project, open) => {
  for (const id of ["a", "b"]) project.task(id, { run: `echo > ${id}`, verify: "test ! -e moved" });
  project.task("slow", { run: "echo > slow", verify: `test ! -e moved || { touch ${project.root}/signals/began; ${project.gate("end")}; }` });
  project.task("then", { run: "echo > then" });
  await project.praetor("run", "--max-parallel", "4");
  project.write("moved", "");
  project.git("add", "moved");
  project.git("commit", "-qm", "Move on");
  const page = await open(await project.ui());
  await isOn(page, "Task a");
  await press(page, "i", "j", "i");
  await decide(page, "M");
  await sees(page, ".toasts", "2 results were not merged");
  await sees(page, ".cluster", "2 failed with one cause");
  await page.click('.item[data-id="a"]');
  await decide(page, "m");
  await sees(page, ".toasts", "a was not merged");
  await page.click('.item[data-id="a"]');
  await decide(page, "T");
  await page.locator('.toasts [data-tone="failed"]').first().waitFor({ state: "detached" });

  for (const id of ["slow", "then"]) {
    await page.click(`.item[data-id="${id}"]`);
    await isOn(page, `Task ${id}`);
    await decide(page, "m");
  }
  while (!fs.existsSync(`${project.root}/signals/began`)) await sleep(50);
  project.server.kill("SIGINT");
  await sees(page, ".toasts", /then was not merged.*the dashboard was ended first/);
  project.release("end");
  assert.match((await project.server.ended).said, /not merged, since the dashboard was ended first: then; `praetor merge --retry then@\w{40}`/);
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\nmoved\nslow\n");
});

scenario("a loop is shown as it is through a typo, a pause and a wait, and its figures are those in view", async (project, open) => {
  const work = { run: `${project.gate("work")}; echo > work` };
  project.task("work", work);
  project.task("after", { depends_on: ["work"], run: "echo > after" });
  const loop = project.start("loop", "--max-parallel", "2");
  const page = await open(await project.ui());
  await looks(page, "work", "running");

  project.task("work", { ...work, verfy: "true" });
  await sees(page, ".alerts", "work.md");
  await page.reload();
  await looks(page, "work", "running");
  await looks(page, "after", "pending");
  await sees(page, ".run", "1 of 2 sessions");
  assert.equal(await page.locator(".alerts .callout").count(), 1);
  await press(page, "1");
  assert.doesNotMatch(await page.innerText("main"), /finished/);
  project.task("work", { ...work, status: "running" });
  await page.locator(".alerts .callout").waitFor({ state: "detached" });

  // The second click of a double click may come after the first has had its effect.
  const { x, y } = await page.getByRole("button", { name: "Pause" }).boundingBox();
  await page.mouse.click(x + 20, y + 10);
  await sees(page, ".run", "Paused");
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  project.release("work");
  await looks(page, "work", "pending_merge");
  await sleep(1200);
  await sees(page, ".run", "Paused");
  await click(page, "Resume");
  await decide(page, "m");
  await looks(page, "after", "pending_merge");

  await press(page, "3");
  for (const part of [".paused", ".phase-approval"]) await sees(page, `.chart ${part}`);
  assert.match(await figure(page, "Longest wait").innerText(), /\d (s|min)$/);
  await sees(page, ".figure", "then idle for");
  const [busy, idle] = [await figure(page, "Sessions busy").innerText(), await page.getByText("then idle for").innerText()];
  await press(page, "4", "3");
  await page.getByText(idle, { exact: true }).waitFor({ state: "detached" });
  assert.equal(await figure(page, "Sessions busy").innerText(), busy);

  // At the start of its attempt, one of two sessions is busy throughout.
  const bar = await page.locator(".chart .phase-tools").first().boundingBox();
  await page.mouse.move(bar.x + 5, bar.y + 5);
  await page.mouse.down();
  await page.mouse.move(bar.x + 45, bar.y + 5);
  await page.mouse.up();
  await press(page, "+");
  await page.reload();
  await figure(page, "In view").waitFor();
  assert.equal(await figure(page, "Sessions busy").innerText(), "50%");
  await sees(page, ".lane", /session-01100% busy/);
  const labels = await page.locator(".chart .time").allTextContents();
  assert.ok(labels.length > 1 && new Set(labels).size === labels.length, labels.join());

  loop.kill("SIGINT");
  await loop.ended;
  await project.praetor("run", "--max-parallel", "2");
  for (const [flags, shown] of [[[], "Run 1 of 2"], [["--run-id", "2"], "Run 2 of 2"]]) {
    await project.praetor("report", ...flags);
    await sees(await open(`${pathToFileURL(`${project.folder}/praetor-report.html`)}#view=timeline`), ".toolbar", shown);
  }
});

scenario("a plan's run is seen from the queue and has its own cost, and a broken plan is no dead end", async (project, open) => {
  const settings = { agents: { executor: { agent: "openrouter" }, reviewer: { agent: "none" } } };
  const tasks = [{ id: "one", title: "One", acceptance: ["It is done"] }];
  const file = (await project.praetor("plan", "path", "steps")).trim();
  project.write(file, JSON.stringify({ name: "Steps", settings, tasks }));
  await project.praetor("plan", "run", "steps");
  project.write(file, JSON.stringify({ name: "Steps", settings, tasks: [...tasks, { ...tasks[0], id: "two", title: "Two" }] }));
  let answer = () => {};
  project.beforeAnswer = new Promise((resolve) => (answer = resolve));
  const run = project.start("plan", "run", "steps");
  const page = await open(await project.ui());
  await click(page, "Plan steps is running");
  await looks(page, "two", "running");
  answer();
  await run.ended;
  await press(page, "3");
  await sees(page, ".figure", /Cost\$0\.02\$0\.04 with earlier runs/);

  project.write(file, "{");
  await page.reload();
  await sees(page, ".alerts .callout");
  await page.getByLabel("Source").selectOption("");
  await sees(page, ".blank", "Nothing has run yet");
});

scenario("the chosen card, the search and the zoom outlast hiding and a reload", async (project, open) => {
  for (let n = 0; n < 40; n++) project.task(`t${n}`, { depends_on: n > 1 ? [`t${n >> 1}`] : [], status: n < 24 ? "done" : "pending" });
  const page = await open(await project.ui());
  await sees(page, ".card");
  await press(page, "/");
  await page.keyboard.type("t3");
  await press(page, "Enter");
  await isOn(page, "Task t3");
  await press(page, "+");
  const where = async () => Object.values(await page.locator(".card[aria-current]").boundingBox()).map(Math.round);
  const before = await where();
  await click(page, "Hide done");
  await page.locator('.card[data-id="t2"]').waitFor({ state: "detached" });
  assert.deepEqual(await where(), before);
  await page.reload();
  await sees(page, ".card");
  assert.deepEqual([await where(), await page.locator(".card").count(), await page.getByLabel("Find a task").inputValue()], [before, 17, "t3"]);
});
