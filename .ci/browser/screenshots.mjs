// Takes pictures of every view, in light and dark, wide and narrow, empty and crowded.

import { setTimeout as sleep } from "node:timers/promises";
import { Project, call, crowd, launch, say, shell, visit } from "./rig.mjs";

const folder = process.argv[2];
const browser = await launch();
const SIZES = { wide: { width: 1360, height: 820 }, narrow: { width: 390, height: 800 } };

/** `shots` has, for each name, the end of the address and the keys to press. */
async function shoot(address, shots) {
  const page = await visit(browser, address, { timezoneId: "UTC" });
  for (const [size, viewport] of Object.entries(SIZES)) {
    await page.setViewportSize(viewport);
    for (const [name, [route, ...keys]] of Object.entries(shots)) {
      await page.evaluate(() => Object.keys(localStorage).forEach((key) => key === "token" || localStorage.removeItem(key)));
      await page.goto("about:blank");
      await page.goto(`${address}#${route}`);
      await page.locator(route.includes("graph") ? ".card, .blank:not(:has(.icon-running))" : route.includes("review") ? ".line" : "main").first().waitFor();
      for (const key of keys) await page.keyboard.press(key, { delay: 150 });
      await sleep(900);
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: `${folder}/${name}-${size}-${colorScheme}.png` });
      }
    }
  }
  if (page.complaints.length) throw new Error(page.complaints.join("\n"));
  await page.close();
}

const CART = `import { price } from "./catalog";

export interface Line {
  sku: string;
  quantity: number;
}

export function total(lines: Line[]): number {
  let sum = 0;
  for (const line of lines) {
    sum += price(line.sku) * line.quantity;
  }
  return sum;
}
`;

const DISCOUNTED = CART.replace('catalog";', 'catalog";\nimport { type Coupon, discount } from "./coupons";')
  .replace("Line[])", "Line[], coupon?: Coupon)")
  .replace("return sum;", "// A coupon never makes the shop pay.\n  return Math.max(0, sum - discount(sum, coupon));");

const COUPONS = `export type Coupon = { percent: number } | { cents: number };

export function discount(sum: number, coupon?: Coupon): number {
  if (!coupon) return 0;
  return "cents" in coupon ? coupon.cents : Math.round((sum * coupon.percent) / 100);
}
`;

async function shop() {
  const project = await Project.create("shop", {
    "src/cart.ts": CART,
    ".github/workflows/ci.yml": "on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: npm ci\n      - run: npm test\n",
  });
  project.write(".praetor/config.toml", 'review = "lenient"\n[gates]\nlint = "sleep 0.4"\n');
  Object.assign(project, { verdict: "It does what the task asks, and the edge cases are covered.", reviewMillis: 900 });
  let seed = 7;
  const pace = () => ({ millis: 300 + ((seed = (seed * 73) % 101) % 10) * 150, dollars: 0.03 + (seed % 7) / 100 });
  const write = (path, content) => call("write", { path, content }, pace());
  const look = () => [call("read", { path: "src/cart.ts" }, { ...pace(), text: "I will read the cart first." }), shell("sleep 0.6; ls src", pace())];
  const add = (id, title, depends_on, { summary = "That is done.", ...keys } = {}, steps = [write(`src/${id}.ts`, "export {};\n")]) =>
    project.task(id, { title, depends_on, verify: "sleep 0.7", script: [...look(), ...steps, say(summary, pace())], ...keys });
  const auto = { merge_strategy: "auto" };
  add("schema", "Add the orders schema", [], { ...auto, priority: "high" });
  add("money", "Keep money in cents", [], { ...auto, priority: "high" });
  add("orders", "Serve orders over REST", ["schema"], auto);
  add("coupons", "Apply coupons to the cart", ["schema", "money"], { retry: 1, prove: true, summary: "The cart takes a coupon for a percentage or a fixed sum, and its total stops at zero.", body: "A coupon takes off a percentage or a fixed sum.\nThe total must never be negative.", verify: "sleep 0.7; grep -q Math.max src/cart.ts || { echo 'cart: expected 0, got -250'; exit 1; }" }, [
    write("src/coupons.ts", COUPONS), say("Coupons are in.", pace()), write("src/cart.ts", DISCOUNTED),
    call("propose_task", { title: "Expire coupons by date", body: "A coupon has no end date yet. Add one, and refuse a coupon after it." }),
  ]);
  add("tax", "Work out tax by country", ["money"], {}, [call("ask_person", { question: "Do the prices in the catalog include VAT, or is it added at checkout?" })]);
  add("ci", "Cache dependencies in CI", [], {}, [shell("sed -i 's/npm ci/npm ci --prefer-offline/' .github/workflows/ci.yml; echo 'prefer-offline=true' > NOTES.md", pace())]);
  add("search", "Search the catalog", ["schema"]);
  add("images", "Resize product images", [], { verify: "sleep 1; echo 'Error: cannot find module sharp'; exit 1" });
  add("gallery", "Show a product gallery", ["images"]);
  add("history", "List past orders", ["orders"]);
  add("stripe", "Take card payments", ["orders"], { priority: "low" }, [shell(`echo 'Running 48 tests'; ${project.gate("end")}`, pace())]);
  add("checkout", "Build the checkout page", ["coupons", "tax", "stripe"]);
  add("receipts", "Send receipts by email", ["stripe"]);
  add("launch", "Write the release notes", ["checkout", "receipts", "search"]);
  project.start("loop", "--max-parallel", "4", "--run-cost-budget-usd", "5");
  const address = await project.ui();
  const status = async () => (await fetch(address.replace("/?", "/api/status?"))).json();
  for (let now; (now = await status()).counts.ready || now.counts.running !== 1 || now.counts.pending_merge !== 4; ) await sleep(500);
  await shoot(address, {
    timeline: ["view=timeline"],
    inbox: ["view=inbox&task=coupons"],
    reading: ["view=inbox&task=coupons&review=coupons", "n", "c", ..."Round?", "Escape"],
    "side-by-side": ["view=inbox&task=coupons&review=coupons", "n", "s"],
    several: ["view=inbox&review=coupons,search,history"],
    items: ["view=inbox"],
    held: ["view=inbox&task=ci", "h"],
    attempts: ["view=tasks&task=coupons", "e"],
    graph: ["view=graph"],
    transcript: ["view=graph&task=stripe"],
    keys: ["view=tasks", "?"],
  });
  await project.remove();
}

/** The morning after a night with failures and stacked results. */
async function morning() {
  const project = await Project.create("shop", { "tests/cart.test.ts": "test(\"total\", () => {});\n" });
  const add = (id, title, depends_on, keys) => project.task(id, { title, depends_on, run: `sleep 0.3; echo > ${id}.ts`, verify: "true", ...keys });
  const fails = (line) => ({ verify: `echo "${line}"; exit 1` });
  add("schema", "Migrate the orders schema", [], fails("error: column total_cents does not exist"));
  for (let n = 1; n <= 24; n++) add(`report-${n}`, `Port the monthly report to the new schema, part ${n}`, [n % 6 === 1 ? "schema" : `report-${n - 1}`]);
  const sizes = ["avatars", "banners", "icons", "previews", "thumbnails"];
  for (const id of sizes) add(id, `Resize the uploaded images that serve as ${id}`, [], fails("Error: Cannot find module 'sharp'"));
  add("gallery", "Show a product gallery", sizes);
  add("cents", "Keep money in cents", [], { labels: ["checkout"], run: "echo > cents.ts; echo >> tests/cart.test.ts" });
  add("coupons", "Apply coupons to the cart", ["cents"], { labels: ["checkout"] });
  add("receipts", "Send receipts by email", ["coupons"], { labels: ["checkout"], verify: "" });
  add("direnv", "Load the shop's settings with direnv", [], { run: "echo > .envrc" });
  add("search", "Search the catalog", [], { paths: ["src/search/"] });
  project.start("loop", "--max-parallel", "4", "--stack");
  const address = await project.ui();
  const status = async () => (await fetch(address.replace("/?", "/api/status?"))).json();
  for (let now; (now = await status()).counts.pending_merge !== 5 || now.counts.failed !== 6; ) await sleep(500);
  for (const command of ["pause", "resume"]) await project.praetor(command).then(() => sleep(1500));
  await shoot(address, {
    morning: ["view=inbox"],
    selected: ["view=inbox&task=coupons", "i"],
    together: ["view=inbox&task=receipts", "i", "k", "k", "k", "i", "M"],
    alike: ["view=inbox&task=avatars", "T"],
    cause: ["view=graph&task=report-12"],
    behind: ["view=tasks"],
    waits: ["view=timeline"],
  });
  await project.remove();
}

async function empty() {
  const project = await Project.create();
  await shoot(await project.ui(), { empty: ["view=inbox"], "empty-timeline": ["view=timeline"] });
  await project.remove();
}

async function crowded() {
  const project = await Project.create("platform");
  crowd(project, (id, n) => {
    const run = n % 47 === 20 ? "exit 1" : `sleep ${1 + ((n * n) % 7)}; echo > ${id}`;
    return n < 380 ? { status: "done" } : { run, verify: "sleep 0.3" };
  });
  project.start("loop", "--max-parallel", "8", "--merge-strategy", "auto");
  const address = await project.ui();
  await sleep(45_000);
  await shoot(address, {
    "crowded-graph": ["view=graph"],
    "crowded-task": ["view=graph&task=s12-test"],
    "crowded-timeline": ["view=timeline"],
    "crowded-tasks": ["view=tasks"],
  });
  await project.remove();
}

for (const scene of [shop, morning, empty, crowded]) await scene();
await browser.close();
