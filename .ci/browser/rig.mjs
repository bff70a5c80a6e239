// A scratch project with the real binary, a scripted model, and a browser.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { chromium } = createRequire(`${process.env.DRIVER}/`)("playwright-core");

/** Only so that a test that would hang fails instead. */
const PATIENCE = 90_000;

export const shell = (command, more) => ({ tool: "shell", input: { command }, ...more });
export const call = (tool, input, more) => ({ tool, input, ...more });
export const say = (text, more) => ({ text, ...more });

export function launch() {
  const args = ["--disable-gpu", "--disable-quic"];
  return chromium.launch({ executablePath: path.resolve(process.env.CHROMIUM), args });
}

/** A page that notes each error, each breach of its policy and each request. */
export async function visit(browser, address, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 860 }, locale: "en-GB", ...options });
  page.setDefaultTimeout(PATIENCE);
  Object.assign(page, { complaints: [], asked: [] });
  page.on("pageerror", (error) => page.complaints.push(error.stack));
  page.on("dialog", (dialog) => page.complaints.push(dialog.message()));
  page.on("request", (request) => page.asked.push(request.url()));
  page.on("console", (message) => {
    // The browser logs each answer that is a refusal.
    if (message.type() === "error" && !message.text().startsWith("Failed to load")) page.complaints.push(message.text());
  });
  await page.goto(address);
  return page;
}

export class Project {
  #children = [];
  #scripts = new Map();
  /** The body of each request that the model got. */
  heard = [];
  verdict = "It does what the task asks.";
  /** What the model waits for before each answer. */
  beforeAnswer = Promise.resolve();

  static async create(name = "shop", files = { "README.md": "A project.\n" }) {
    const project = new Project();
    project.root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "praetor-")));
    project.folder = path.join(project.root, name);
    project.model = http.createServer((request, response) => project.#answer(request, response));
    await once(project.model.listen(0, "127.0.0.1"), "listening");
    const home = path.join(project.root, "home");
    project.env = { PATH: process.env.PATH, HOME: home, GIT_CONFIG_NOSYSTEM: "1", OPENROUTER_API_KEY: "canary" };
    const settings = {
      agent: "openrouter",
      "openrouter-model": "scripted",
      "openrouter-url": `http://127.0.0.1:${project.model.address().port}/v1`,
      "allow-write": [path.join(project.root, "signals")],
      "ask-tools": true,
    };
    project.write("../signals/none", "");
    project.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
    project.write("../home/.praetor/config.toml", lines(settings, " = "));
    for (const [file, text] of Object.entries(files)) project.write(file, text);
    project.git("init", "-qb", "main");
    project.git("add", "-A");
    project.git("commit", "-qm", "Start");
    await project.praetor("init", "--no-agents");
    return project;
  }

  /** Lets tasks have the real Claude Code as their agent, with the scripted model behind it. */
  useClaude() {
    Object.assign(this.env, { ANTHROPIC_API_KEY: "canary", ANTHROPIC_BASE_URL: `http://127.0.0.1:${this.model.address().port}` });
    fs.appendFileSync(`${this.env.HOME}/.praetor/config.toml`, lines({ "claude-bin": process.env.CLAUDE }, " = "));
  }

  /** Writes files and commits them. */
  commit(files) {
    for (const [file, text] of Object.entries(files)) this.write(file, text);
    this.git("add", "--", ...Object.keys(files));
    this.git("commit", "-qm", "Add files");
  }

  write(name, text) {
    const file = path.resolve(this.folder, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, text);
  }

  git(...args) {
    return execFileSync("git", args, { cwd: this.folder, env: this.env, encoding: "utf8" });
  }

  /** `script` is what the model replies in this task's conversation, in order. */
  task(id, { title = `Task ${id}`, body = "", script, ...keys }) {
    if (script) this.#scripts.set(title, script);
    this.write(`.praetor/tasks/${id}.md`, `---\n${lines(keys, ": ")}---\n# ${title}\n\n${body}\n`);
  }

  /** Shell code that waits until `release` is called with this name. */
  gate(name) {
    return `until [ -e ${this.root}/signals/${name} ]; do sleep 0.05; done`;
  }

  release(name) {
    this.write(`../signals/${name}`, "");
  }

  /** Its `ended` gives the exit code and all that it printed. */
  start(...args) {
    const child = spawn(process.env.PRAETOR, args, { cwd: this.folder, env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    let said = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (bytes) => (said += bytes));
    child.ended = once(child, "close").then(([code]) => ({ code, said }));
    this.#children.push(child);
    return child;
  }

  /** Failed tasks are no failure of the command. */
  async praetor(...args) {
    const { code, said } = await this.start(...args).ended;
    if (code !== 0 && code !== 3) throw new Error(`praetor ${args.join(" ")} exited with ${code}: ${said}`);
    return said;
  }

  /** Starts the dashboard, and gives its address. */
  async ui() {
    this.server = this.start("ui", "--no-open");
    const failed = this.server.ended.then(({ said }) => [new Error(said)]);
    const [line] = await Promise.race([once(createInterface(this.server.stdout), "line"), failed]);
    if (line instanceof Error) throw line;
    return line;
  }

  async remove() {
    for (const child of this.#children) child.kill("SIGKILL");
    await Promise.all(this.#children.map((child) => child.ended));
    this.model.close().closeAllConnections();
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  async #answer(request, response) {
    const body = Buffer.concat(await request.toArray()).toString();
    if (!body) return response.end(JSON.stringify({ data: [{ id: "scripted", context_length: 1e6 }] }));
    await this.beforeAnswer;
    this.heard.push(body);
    const { messages, model, tools } = JSON.parse(body);
    const { content } = messages.find(({ role }) => role === "user");
    const prompt = Array.isArray(content) ? content.map(({ text }) => text).join("\n") : content;
    const [, script = []] = [...this.#scripts].find(([title]) => `${prompt}\n`.includes(`# ${title}\n`)) ?? [];
    const review = say(JSON.stringify({ decision: "PASS", reason: this.verdict, hints: [] }), { millis: this.reviewMillis });
    const turn = messages.filter(({ role }) => role === "assistant").length;
    const { text = "", tool, input, millis = 0, dollars = 0.02 } = prompt.includes("decision") ? review : (script[turn] ?? say("Done.\nRESULT: PASS"));
    await sleep(millis);
    response.setHeader("content-type", "text/event-stream");
    if (request.url.startsWith("/v1/messages")) return response.end(asAnthropic({ text, tool, input }, turn, model, tools));
    const calls = tool && [{ index: 0, id: `c${turn}`, function: { name: tool, arguments: JSON.stringify(input) } }];
    const chunks = [
      { choices: [{ delta: { content: text, tool_calls: calls } }] },
      { choices: [{ delta: {}, finish_reason: "stop" }] },
      { choices: [], usage: { prompt_tokens: 4000, completion_tokens: 300, cost: dollars } },
    ];
    response.end([...chunks.map((chunk) => JSON.stringify(chunk)), "[DONE]"].map((data) => `data: ${data}\n\n`).join(""));
  }
}

/** A reply as Anthropic streams it. `offered` is the tools of the request. */
function asAnthropic({ text, tool, input }, turn, model, offered = []) {
  const name = tool === "shell" && offered.some(({ name }) => name === "Bash") ? "Bash" : `mcp__praetor__${tool}`;
  const [content_block, delta] = tool
    ? [{ type: "tool_use", id: `c${turn}`, name, input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(input) }]
    : [{ type: "text", text: "" }, { type: "text_delta", text }];
  return Object.entries({
    message_start: { message: { id: `m${turn}`, type: "message", role: "assistant", model, content: [], usage: { input_tokens: 4000, output_tokens: 0 } } },
    content_block_start: { index: 0, content_block },
    content_block_delta: { index: 0, delta },
    content_block_stop: { index: 0 },
    message_delta: { delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage: { output_tokens: 300 } },
    message_stop: {},
  }).map(([type, event]) => `event: ${type}\ndata: ${JSON.stringify({ type, ...event })}\n\n`).join("");
}

function lines(keys, sign) {
  return Object.entries(keys).map(([key, value]) => `${key}${sign}${JSON.stringify(value)}\n`).join("");
}

/** A thousand tasks: twenty services, each with a fan of modules and a chain, and one release. */
export function crowd(project, keysOf) {
  let n = 0;
  const add = (id, title, depends_on) => project.task(id, { title, depends_on, ...keysOf(id, n++) });
  add("base", "Upgrade the framework", []);
  const ends = Array.from({ length: 20 }, (_, service) => {
    const [name, modules] = [`s${service + 1}`, 24 + service * 2];
    add(name, `Prepare service ${service + 1}`, ["base"]);
    const ids = Array.from({ length: modules }, (_, module) => `${name}-m${module + 1}`);
    ids.forEach((id, module) => add(id, `Port module ${module + 1} of service ${service + 1}`, [name]));
    return ["test", "lint", "docs", "stage", "ship"].reduce((parents, step) => {
      add(`${name}-${step}`, `Service ${service + 1}: ${step}`, parents);
      return [`${name}-${step}`];
    }, ids)[0];
  });
  add("release", "Release everything", ends);
  while (n < 1000) add(`chore-${n}`, `Chore ${n}`, []);
}
