// The dashboard as a person uses it.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { call, crowd, say, shell } from "./rig.mjs";
import { click, decide, looks, scenario, sees, write } from "./scenario.mjs";

scenario("a person watches a run, reads diffs, rejects one result and merges another", async (project, open) => {
  project.write(".praetor/config.toml", 'review = "lenient"\n');
  const work = shell(`${project.gate("work")}; echo hello > greeting.txt`, { text: "I will greet." });
  project.task("greet", { body: "Be polite.", verify: "grep hello greeting.txt", script: [work, say("I have greeted.")] });
  project.task("count", { script: [write("count.txt", "one\n"), say("Done."), write("count.txt", "one\ntwo\n")] });
  project.task("ship", { depends_on: ["greet"], run: "cp greeting.txt shipped.txt" });
  const page = await open(await project.ui());
  await looks(page, "greet", "ready");
  await sees(page, ".run", "No run is up");
  assert.doesNotMatch(page.url(), /token/);

  project.start("loop", "--max-parallel", "2", "--run-cost-budget-usd", "5");
  await looks(page, "greet", "running");
  await looks(page, "count", "pending_merge");
  await sees(page, '[data-id="ship"][data-critical]', "greet");
  await page.click('[data-id="greet"]');
  await sees(page, ".log", "I will greet.");
  project.release("work");
  await sees(page, ".log", "I have greeted.");
  await looks(page, "greet", "pending_merge");

  await page.getByRole("button", { name: "Inbox" }).click();
  await page.click('.item[data-id="count"]');
  await sees(page, ".line.added", "one");
  await click(page, "Reject");
  await page.getByLabel("What should change?").fill("Count to two.");
  await click(page, "Reject");
  await sees(page, ".toasts", "count goes back to work in this run");
  await page.click('.item[data-id="count"]');
  await sees(page, ".line.added", "two");
  assert.ok(project.heard.some((request) => request.includes("Count to two.")));

  await page.click('.item[data-id="greet"]');
  await sees(page, ".line.added", "hello");
  await page.getByRole("tab", { name: "Attempts" }).click();
  await sees(page, ".steps", "grep hello greeting.txt");
  await sees(page, ".steps", project.verdict);
  await page.getByRole("tab", { name: "Prompt" }).click();
  await sees(page, ".prompt", "Be polite.");
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\n");
  await click(page, "Merge");
  await click(page, "Merge");
  await sees(page, ".toasts", "Merged greet");
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\ngreeting.txt\n");
  assert.equal(project.git("show", "main:greeting.txt"), "hello\n");
  await looks(page, "ship", "pending_merge");

  await click(page, "Timeline");
  for (const lane of ["session-01", "session-02", "Merges", "Budget $5.00"]) await sees(page, ".chart text", lane);
  for (const part of ["phase-model", "phase-tools", "check-passed", "spent"]) await sees(page, `.chart .${part}`);
  await page.reload();
  await sees(page, ".chart text", "session-01");
  project.server.kill("SIGINT");
  await sees(page, ".alerts", "does not answer");
});

scenario("the inbox is cleared by keyboard, with no run up", async (project, open) => {
  project.task("asks", { script: [call("ask_person", { question: "Which colour?" }), say("I wait."), write("colour", "red\n")] });
  project.task("held", { run: "echo > .envrc; echo > plain" });
  project.task("idea", { script: [write("idea", "\n"), call("propose_task", { title: "Follow up", body: "More." })] });
  project.task("fails", { run: "echo > fails", verify: `test -e ${project.root}/signals/mended` });
  project.task("hopeless", { run: "exit 1" });
  await project.praetor("run", "--max-parallel", "4");
  const page = await open(await project.ui());
  const isOn = (title) => sees(page, ".panel h2", title);

  await sees(page, ".panel .callout", "Which colour?");
  await decide(page, "a", "Make it red.");
  await isOn("Task held");
  await sees(page, ".file[data-held]", ".envrc");
  assert.equal(await page.locator(".file[data-held]").count(), 1);
  await page.keyboard.press("m");
  assert.equal(await page.locator("dialog").count(), 0);
  await decide(page, "h");
  await sees(page, ".toasts", "Merged held");
  await isOn("Task idea");
  await decide(page, "m");
  await sees(page, ".toasts", "Merged idea");
  await isOn("Task fails");
  await page.keyboard.press("j");
  await isOn("Task hopeless");
  await decide(page, "x");
  await isOn("Follow up");
  await sees(page, ".counter", "1 cancelled");
  await decide(page, "a");
  await isOn("Task fails");
  await decide(page, "t");
  await sees(page, ".blank", "Nothing needs you");

  project.release("mended");
  await project.praetor("run", "--max-parallel", "4", "--merge-strategy", "auto");
  assert.ok(project.heard.some((request) => request.includes("Make it red.")));
  assert.ok(project.heard.some((request) => request.includes("# Follow up")));
  assert.equal(project.git("ls-tree", "--name-only", "main"), ".envrc\nREADME.md\ncolour\nfails\nidea\nplain\n");
  await sees(page, ".counter", "5 done");
});

scenario("a merge that fails says why, and a plan is watched from the same page", async (project, open) => {
  for (const id of ["left", "right"]) project.task(id, { run: `echo > ${id}`, verify: "! ls left right" });
  await project.praetor("run", "--max-parallel", "2");
  const page = await open(await project.ui());
  await decide(page, "M");
  await sees(page, ".toasts", "right was not merged");
  await looks(page, "right", "merge_failed");
  assert.equal(project.git("ls-tree", "--name-only", "main"), "README.md\nleft\n");

  const settings = { agents: { executor: { agent: "openrouter" }, reviewer: { agent: "none" } } };
  const tasks = [{ id: "one", title: "The first step", acceptance: ["It is done"] }];
  const file = (await project.praetor("plan", "path", "steps")).trim();
  project.write(file, JSON.stringify({ name: "Steps", settings, tasks }));
  await page.getByLabel("Source").selectOption("steps");
  await click(page, "Graph");
  await looks(page, "one", "ready");
  await project.praetor("plan", "run", "steps");
  await looks(page, "one", "done");
  assert.equal(await page.locator(".card").count(), 1);
});

scenario("markup stays text, in the dashboard and in a report that needs no server", async (project, open) => {
  const markup = (word) => `<img src=x onerror=alert('${word}')>`;
  const [title, file, log, line] = [`${markup("title")}</script>`, markup("file"), `</script>${markup("log")}`, markup("line")];
  project.task("odd", { title, verify: `echo "${markup("check")}"`, script: [write(file, `${line}\u202e\n`), say(log)] });
  await project.praetor("run", "--max-parallel", "2");
  async function read(page) {
    await sees(page, ".item", title);
    await sees(page, ".panel h2", title);
    await sees(page, ".file .path", file);
    await sees(page, ".line.added", `${line}\\u202e`);
    const places = [["l", ".log", log], ["e", ".steps", markup("check")], ["2", ".card", title], ["4", ".row", title], ["3", ".chart", "odd"]];
    for (const [key, selector, text] of places) {
      assert.equal(await page.locator("img").count(), 0);
      await page.keyboard.press(key);
      await sees(page, selector, text);
    }
  }
  const live = await open(await project.ui());
  await read(live);
  // Should the page's code ever slip, the browser refuses.
  await assert.rejects(live.evaluate(() => (document.body.innerHTML = "<i></i>")), /TrustedHTML/);
  await live.close();
  live.complaints = live.complaints.filter((it) => !it.includes("TrustedHTML"));

  await project.praetor("report");
  const report = await open(pathToFileURL(`${project.folder}/praetor-report.html`).href, { offline: true });
  await read(report);
  await report.keyboard.press("1");
  await sees(report, ".line.added");
  assert.equal(await report.locator("[aria-keyshortcuts]").count(), 0);
});

scenario("a page without the token shows nothing of the project", async (project, open) => {
  project.task("canary", {});
  const page = await open((await project.ui()).split("?")[0]);
  await sees(page, ".alerts", "the token is missing or wrong");
  assert.doesNotMatch(await page.innerText("body"), /canary/);
});

scenario("a thousand tasks are drawn, searched and kept up to date", async (project, open, context) => {
  crowd(project, () => ({}));
  const address = await project.ui();
  async function timed(what, steps) {
    const began = performance.now();
    const result = await steps();
    context.diagnostic(`${what}: ${Math.round(performance.now() - began)} ms`);
    return result;
  }
  const page = await open(address);
  await timed("drawing", () => sees(page, ".card"));
  const places = await page.locator(".card").evaluateAll((cards) => cards.map((card) => card.style.translate));
  assert.equal(new Set(places).size, 1000);
  await timed("finding a task", async () => {
    await page.getByLabel("Find a task").fill("s12-test");
    await page.keyboard.press("Enter");
    await sees(page, ".panel h2", "Service 12: test");
    await sees(page, ".card[aria-current] strong");
  });
  await timed("cancelling it", async () => {
    await decide(page, "x");
    await looks(page, "s12-test", "cancelled");
  });
});

scenario("a tangle of a thousand tasks is drawn with each one after its parents", async (project, open) => {
  const parentsOf = (n) => (n ? [...new Set([0, Math.max(0, n - 1 - ((n * n) % 23)), (n * 7919) % 1009 % n])] : []);
  for (let n = 0; n < 1000; n++) project.task(`t${n}`, { depends_on: parentsOf(n).map((parent) => `t${parent}`) });
  const page = await open(await project.ui());
  await sees(page, ".card");
  const lefts = new Map(await page.locator(".card").evaluateAll((cards) => cards.map((card) => [card.dataset.id, parseFloat(card.style.translate)])));
  for (let n = 0; n < 1000; n++) for (const parent of parentsOf(n)) assert.ok(lefts.get(`t${parent}`) < lefts.get(`t${n}`), `t${n}`);
});

scenario("a commit that joins a result while its diff is open is not merged unread", async (project, open) => {
  project.task("greet", { run: "echo hello > greeting.txt" });
  await project.praetor("run", "--max-parallel", "2");
  await project.praetor("open", "greet");
  const page = await open(await project.ui());
  await sees(page, ".panel-body", "greeting.txt");
  await sees(page, ".notes", "Nothing checked this result");

  project.write(".praetor/worktrees/greet/extra.txt", "unread\n");
  project.git("-C", ".praetor/worktrees/greet", "add", "extra.txt");
  project.git("-C", ".praetor/worktrees/greet", "commit", "-m", "More");
  await decide(page, "m");
  await sees(page, ".toasts", "nothing was merged");
  await page.click('[data-id="greet"]');
  await sees(page, ".panel-body", "extra.txt");
  assert.doesNotMatch(project.git("ls-tree", "main"), /greeting/);

  await decide(page, "m");
  await sees(page, ".toasts", "Merged greet");
  assert.match(project.git("ls-tree", "main"), /extra/);
});
