// Reading results in the dashboard, and sending them back.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { say, shell } from "./rig.mjs";
import { click, decide, scenario, sees, write } from "./scenario.mjs";

const numbered = (count, line) => Array.from({ length: count }, (_, n) => `${line(n + 1)}\n`).join("");
const fileNamed = (page, path) => page.locator(".file", { has: page.locator(`.path:text-is("${path}")`) });
const isAt = (page, path) => page.locator(`.file[aria-current] .path:text-is("${path}")`).waitFor();
const press = async (page, ...keys) => { for (const key of keys) await page.keyboard.press(key); };

/** Waits until the middle of an element is on the screen, with nothing over it. */
async function isInSight(locator) {
  await locator.page().waitForFunction((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  }, await locator.elementHandle());
}

/** Notes the page's actions from now on, and puts its clock in the test's hands. */
async function watch(page) {
  const acts = [];
  page.on("request", (request) => request.url().includes("/api/act") && acts.push(request.postDataJSON()));
  await page.clock.install();
  await page.reload();
  const sent = (kind) => acts.filter(({ action }) => action === kind);
  /** The tasks that count as read after a long look at the screen as it is. */
  async function read() {
    await page.clock.runFor(5000);
    await page.evaluate(() => fetch("/").then(() => {}));
    return sent("read").map(({ id }) => id);
  }
  async function untilRead(id) {
    for (let looks = 0; !(await read()).includes(id); looks++) assert.ok(looks < 300, `${id} never counts as read`);
  }
  return { sent, read, untilRead };
}

async function commentOn(page, line, text) {
  await page.locator(`.line.added:has(.code:text-is("${line}")) > i`).last().click();
  await page.locator(".comment textarea").fill(text);
  await press(page, "Escape");
}

/** A PNG of one pixel. */
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const picture = (width) => `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="20" onload="alert(1)"/>\n`;

scenario("a large result is read file by file, and the place outlasts tabs and reloads", async (project, open) => {
  const modules = Array.from({ length: 28 }, (_, n) => `src/m${n + 1}.js`);
  project.commit({
    ...Object.fromEntries(modules.map((path) => [path, 'export const limit = clamp("size", 10);\n'])),
    "lib/long.py": `"""\n${numbered(59, (n) => `while line ${n + 1}`)}"""\n`,
    "lib/dos.txt": "one\r\ntwo\r\n",
    "lib/mixed.txt": "one\ntwo\n",
    "art/logo.svg": picture(30),
  });
  const edits = [
    "sed -i s/10/20/ src/*.js; sed -i 's/line 40/row 40/' lib/long.py; sed -i s/two/three/ lib/dos.txt; sed -i 's/two/two\\r/' lib/mixed.txt",
    `seq 3000 > Cargo.lock; sed -i s/30/40/ art/logo.svg; echo ${PIXEL} | base64 -d > art/dot.png`,
  ];
  project.task("big", { verify: "true", script: [shell(edits.join("; ")), say("I raised every limit.")] });
  await project.praetor("run", "--max-parallel", "2");
  const page = await open(await project.ui());
  await sees(page, ".notes .said", "I raised every limit.");
  await sees(page, ".notes .verdict", "verify");
  await sees(page, ".file");
  assert.deepEqual(await page.locator(".file:not([open]) .path").allTextContents(), ["Cargo.lock"]);
  assert.equal(await page.locator(".file-entry").count(), 34);

  await press(page, "o", "n");
  await isAt(page, "art/dot.png");
  assert.ok(await page.locator(".stage-area").isHidden());
  await sees(page, "figcaption", "1 × 1");
  for (const size of ["30 × 20", "40 × 20"]) await sees(fileNamed(page, "art/logo.svg"), "figcaption", size);

  await press(page, "v", "v");
  await isAt(page, "lib/dos.txt");
  await sees(page, ".progress", "2 of 34 viewed");
  assert.deepEqual(await fileNamed(page, "lib/dos.txt").locator(".code:not([data-ending])").allTextContents(), ["one", "two", "three"]);
  assert.deepEqual(await fileNamed(page, "lib/mixed.txt").locator('.code[data-ending="CR"]').allTextContents(), ["two"]);

  // The hunk starts inside a string, which only the whole file shows.
  await press(page, "n");
  const long = fileNamed(page, "lib/long.py");
  await sees(long, '.same .syntax-string', "while line 37");
  assert.deepEqual(await long.locator("mark").allTextContents(), ["line", "row"]);
  await long.getByRole("button", { name: "Show the previous 20 lines" }).click();
  await sees(long, '.line:has([data-number="17"])', "while line 17");
  await sees(long, ".fold", "16 unchanged lines");
  await long.getByRole("button", { name: "Show 18 unchanged lines" }).click();
  await sees(long, '.line:has([data-number="60"])', "while line 60");

  await page.locator(".file-entry", { hasText: "m12.js" }).click();
  await press(page, "n", "n", "b", "s");
  const chosen = fileNamed(page, "src/m13.js");
  await sees(chosen, '.syntax-keyword', "export");
  await sees(chosen, "mark", "20");
  const [left, right] = await Promise.all([".removed", ".added"].map((kind) => chosen.locator(kind).boundingBox()));
  assert.ok(left.y === right.y && left.x < right.x);
  await press(page, "e");
  await sees(page, ".attempt");
  await press(page, "d");
  await isInSight(chosen.locator(".added"));
  await page.reload();
  await isAt(page, "src/m13.js");
  await isInSight(chosen.locator(".pair .added"));
  assert.ok(await page.locator(".stage-area").isHidden());
  assert.deepEqual(await page.locator(".file:not([open]) .path").allTextContents(), ["art/dot.png", "art/logo.svg", "Cargo.lock"]);

  await page.setViewportSize({ width: 390, height: 760 });
  await click(page, "34 files");
  await page.locator(".file-entry", { hasText: "Cargo.lock" }).click();
  await press(page, "Enter");
  await click(page, "Show more: 1,000 lines left");
  await sees(page, '.line:has([data-number="3000"])');
  assert.equal(await page.locator(".pair").count(), 0);
  assert.ok(await page.locator(".panel").evaluate((panel) => panel.scrollWidth <= panel.clientWidth));

  await project.praetor("report");
  const report = await open(pathToFileURL(`${project.folder}/praetor-report.html`).href, { offline: true });
  await sees(report, ".said", "I raised every limit.");
  await report.locator(".file-entry", { hasText: "m3.js" }).click();
  await sees(fileNamed(report, "src/m3.js"), 'mark.syntax-number', "20");
  await press(report, "c", "p");
  await sees(report, "pre.prompt", "Task big");
});

scenario("comments on lines reach the real Claude Code, and its answer opens on what changed", async (project, open) => {
  project.useClaude();
  project.commit({ "notes.txt": "keep\nold note\n" });
  project.task("rates", {
    agent: "claude", body: "List the rates.", verify: "test -s rates.py",
    script: [
      shell("seq 240 | sed 's/.*/rate_& = &/' > rates.py; sed -i /old/d notes.txt"), say("I listed 240 rates."),
      shell("sed -i 's/= 3$/= 0/; s/= 200$/= 0/' rates.py"), say("Two rates are zero now."),
    ],
  });
  await project.praetor("run", "--max-parallel", "2");
  const page = await open(await project.ui());
  await sees(page, ".said", "I listed 240 rates.");
  const { read, untilRead } = await watch(page);
  await sees(page, ".line.added", "rate_240");
  assert.deepEqual(await read(), [], "most of rates.py has not been on the screen");
  await page.setViewportSize({ width: 1400, height: 6000 });
  await untilRead("rates");
  await page.setViewportSize({ width: 1400, height: 860 });

  await press(page, "n", "c");
  await page.keyboard.type("Why drop this?");
  await press(page, "Escape", "v", "ArrowDown", "ArrowDown", "ArrowDown", "c");
  await page.keyboard.type("Three is <b>wrong</b>");
  await page.reload();
  await sees(page, ".comment", "Three is <b>wrong</b>");
  await page.locator('.line > [data-number="200"]').click();
  await page.keyboard.type("So is this.");
  await press(page, "Control+Enter", "m");
  await sees(page, "dialog", "You wrote 3 comments");
  await press(page, "Escape", "r");
  await page.keyboard.type("Mind the rates.");
  await press(page, "Escape");
  await page.locator("dialog").waitFor({ state: "detached" });
  await click(page, "Send 3 comments");
  assert.equal(await page.getByLabel("What should change?").inputValue(), "Mind the rates.");
  assert.deepEqual(await page.locator("dialog .comment-head code").allTextContents(), ["notes.txt:2", "rates.py:3", "rates.py:200"]);
  await press(page, "Control+Enter");
  await sees(page, ".toasts", "rates goes back to work");

  await project.praetor("run", "--max-parallel", "2");
  for (const words of ["Mind the rates.", "notes.txt:2", "Why drop this?", "rates.py:3", "Three is <b>wrong</b>", "rates.py:200", "rate_200 = 200"]) {
    assert.ok(project.heard.at(-1).includes(words), words);
  }
  await sees(page, ".said", "Two rates are zero now.");
  await sees(page, ".asked", "Mind the rates.");
  await sees(page, ".asked li", /notes.txt:2.*File not changed/);
  assert.deepEqual(await page.locator(".line.added").allTextContents(), ["rate_3 = 0", "rate_200 = 0"]);
  await sees(page, '.line.removed:has([data-number="200"]) + .comment', "So is this.");
  assert.equal(await page.locator(".comment:not([data-sent])").count(), 0);

  await click(page, "Show the whole change");
  await sees(page, ".line.added", "rate_240");
  await sees(page, ".progress", "1 of 2 viewed");
  await page.getByLabel("Compare to").selectOption("1");
  await sees(page, ".line.added", "rate_200 = 200");
  await sees(page, ".callout", "not the result that a merge would land");
  await page.getByLabel("Compare from").selectOption("2");
  await page.reload();
  await sees(page, ".line.removed", "rate_200 = 0");

  await press(page, "p");
  await sees(page, "pre.prompt", "So is this.");
  await page.getByLabel("Attempt", { exact: true }).selectOption("1");
  await page.locator("pre.prompt", { hasText: "So is this." }).waitFor({ state: "detached" });
  const sent = await page.locator("pre.prompt").textContent();
  assert.match(sent, /List the rates[^]*test -s rates.py/);
  assert.ok(project.heard.some((request) => request.includes(JSON.stringify(sent.trim()).slice(1, -1))));
  await click(page, "Merge");
  await click(page, "Merge");
  await sees(page, ".toasts", "Merged rates");
  assert.match(project.git("show", "main:rates.py"), /^rate_200 = 0$/m);
});

scenario("held files, a long failure, a command sent back and a merge mended by hand show as they are", async (project, open) => {
  project.commit({ ".github/workflows/ci.yml": numbered(9, (n) => `# step ${n}`), "list.txt": "start\n", "conf.txt": "plain\n" });
  project.task("copy", { run: "echo copied > conf.txt" });
  project.task("held", { run: "mv .github/workflows/ci.yml moved.yml; for n in $(seq 12); do mkdir d$n; echo x > d$n/.envrc; done; echo x > a-plain" });
  const check = "for n in $(seq 400); do [ $n = 41 ] && echo 'FAILED test_41: expected 2' || echo \"ok $n\"; done; exit 1";
  project.task("fails", { retry: 1, verify: check, script: [write("a", "1\n"), say("Done."), write("a", "2\n")] });
  project.task("append", { run: "echo appended >> list.txt" });
  project.task("clash", { verify: "true", script: [shell("echo by the agent >> list.txt")] });
  await project.praetor("run", "--max-parallel", "3");
  const address = await project.ui();
  const page = await open(`${address}#view=tasks&task=held`);
  await sees(page, ".file[data-held]", "was .github/workflows/ci.yml");
  assert.equal(await page.locator(".file[data-held]").count(), 13);
  assert.equal(await page.locator(".file:last-child:not([data-held]) .path").innerText(), "a-plain");

  await page.click('[data-id="fails"]');
  await sees(page, ".failure", "FAILED test_41");
  assert.deepEqual(await page.locator(".attempt[open] h3").allTextContents(), ["Attempt 2"]);
  await isInSight(page.locator(".attempt[open] .failure").first());
  await sees(page, ".evidence", "FAILED test_41: expected 2");
  await sees(page, ".attempt[open] .cut", "lines left out");
  await click(page, "What changed since attempt 1");
  await sees(page, ".line.removed", "1");

  await page.click('[data-id="append"]');
  await sees(page, ".line.added", "appended");
  await press(page, "c", "r");
  await sees(page, "dialog", "runs afresh");
  assert.equal(await page.locator("textarea").count(), 0);
  await press(page, "Enter");
  await sees(page, ".toasts", "append");
  await project.praetor("run", "--max-parallel", "3");
  await sees(page, ".facts", "2 attempts");
  await sees(page, ".panel-body", "Nothing has changed between the two.");
  await click(page, "Show the whole change");
  await sees(page, ".line.added");
  assert.deepEqual(await page.locator(".line.added").allTextContents(), ["appended"]);

  // The agent leaves the conflict as it is.
  project.commit({ "list.txt": "start\nby a person\n" });
  await page.click('[data-id="clash"]');
  await sees(page, ".line.added", "by the agent");
  await decide(page, "m");
  await sees(page, ".panel .chip", "Merge failed");
  const worktree = (await project.praetor("open", "clash")).trim().split("\n").at(-1);
  project.git("-C", worktree, "merge", "--strategy=ours", "--no-edit", "main");
  project.write(`${worktree}/list.txt`, "start\nby a person\nmended\n");
  project.git("-C", worktree, "commit", "-am", "Mend");
  await project.praetor("merge", "--retry", "clash");
  await sees(page, ".panel-body", "What landed");
  assert.deepEqual(await page.locator(".line:not(.same)").allTextContents(), ["mended"]);

  // The same file comes back, but now it also takes a person's line away.
  await page.click('[data-id="copy"]');
  await sees(page, ".line.added", "copied");
  await press(page, "v");
  await sees(page, ".progress", "1 of 1 viewed");
  project.commit({ "conf.txt": "plain\nby a person\n" });
  await project.praetor("reject", "copy");
  await project.praetor("run", "--max-parallel", "3");
  await sees(page, ".facts", "2 attempts");
  await page.getByLabel("Compare from").selectOption("1");
  const { read, untilRead } = await watch(page);
  await sees(page, ".callout", "Only what is new");
  await page.locator(".file").scrollIntoViewIfNeeded();
  assert.deepEqual(await read(), [], "only a comparison with the last review counts");
  await click(page, "Show the whole change");
  await page.locator(".callout", { hasText: "Only what is new" }).waitFor({ state: "detached" });
  assert.equal(await page.locator(".progress").innerText(), "0 of 1 viewed");
  await press(page, "v");
  await untilRead("copy");
});

scenario("several results are read as one diff, with their evidence first", async (project, open) => {
  project.commit({ "auth.txt": "on\n", "shared.txt": numbered(30, (n) => `line ${n}`) });
  project.task("model", { prove: true, verify: "sh tests/model.sh", script: [shell("echo 1 > model.txt; echo OFF > auth.txt; mkdir tests; echo 'test -e model.txt' > tests/model.sh"), say("I made the model.")] });
  project.task("view", { depends_on: ["model"], paths: ["view.txt", "auth.txt"], verify: "true", script: [shell("echo 2 > view.txt; echo 3 > other.txt; echo on > auth.txt")] });
  project.task("apart", { verify: "true", script: [shell("sed -i '1i top\\nsecond' shared.txt")] });
  project.task("below", { verify: "true", script: [shell("sed -i 's/line 20/twenty/' shared.txt")] });
  project.task("zone", { depends_on: ["below"], verify: "true", script: [write("zone.txt", "far\n")] });
  await project.praetor("run", "--max-parallel", "2", "--stack");
  const page = await open(`${await project.ui()}#view=inbox&review=model,view,apart,below,zone`, { viewport: { width: 1400, height: 2400 } });
  const { sent, read, untilRead } = await watch(page);
  await sees(page, ".combined li", /failed before, passes now.*I made the model/);
  await sees(page, ".combined li", /Task view.*strayed from its paths: other.txt/);
  await sees(page, ".file");
  assert.deepEqual(await page.locator(".file .owner").allTextContents(), ["by model", "by view", "by apart", "by below", "by view", "by zone", "by model"]);
  await untilRead("zone");
  assert.deepEqual(await read(), ["zone"], "the others' changes are undone or mixed");

  await commentOn(page, "twenty", "Not in words.");
  await commentOn(page, "top", "No heading.");
  await commentOn(page, "far", "Too far.");
  await page.reload();
  await sees(page, '.line:has([data-number="20"]) + .comment', /Draft for below.*Not in words/);
  await click(page, "Send 3 comments");
  await press(page, "Control+Enter");
  await sees(page, ".toasts", "below goes back to work");
  const places = sent("reject").map(({ id, comments }) => `${id} ${comments.map(({ path, line }) => `${path}:${line}`)}`);
  assert.deepEqual(places, ["apart shared.txt:1", "zone zone.txt:1", "below shared.txt:20"]);

  // What was sent back is still in this diff, so nothing is merged from it.
  await sees(page, ".panel .button", "Read the 2 that can be merged");
  await press(page, "m");
  await sees(page, ".panel .button", "Merge 2 results");
  assert.equal(await page.locator('.path:text-is("auth.txt")').count(), 0);

  // A parent's rejection takes the comments on its child along.
  await commentOn(page, "3", "Not three.");
  await click(page, "Reject model");
  await sees(page, "dialog .comments", /for view.*Not three/);
  await press(page, "Escape");
  await page.locator("dialog").waitFor({ state: "detached" });

  // Without the child that undid it, the parent's change is shown before it can land.
  await decide(page, "r", " ");
  await sees(page, ".panel .button", "Read the 1 that can be merged");
  await press(page, "m");
  await sees(page, ".line.added", "OFF");
  await decide(page, "m");
  await sees(page, ".counter", "1 done");
  await project.praetor("run", "--max-parallel", "2", "--stack");
  for (const words of [/shared.txt:1\\n> top\\nNo heading/, /shared.txt:20\\n> twenty\\nNot in words/]) assert.match(project.heard.join("\n"), words);

  const again = await open(`${page.asked[0]}#view=inbox&review=apart,below,zone`);
  await sees(again, ".panel .button", "Merge 3 results");
  await decide(again, "m");
  await sees(again, ".counter", "4 done");
  assert.match(project.git("show", "main:shared.txt"), /^top$[^]*^twenty$/m);
});
