// Defines the globals that a script sees, and returns the functions through which the host drives
// it. Everything crosses as JSON. Nothing here is trusted: the host decides what a request may do.

type Callback = (...values: any[]) => unknown;

interface Registration {
  point: string;
  /** Where it was registered, to locate errors that carry no position of their own. */
  stack: string | undefined;
  tool?: { name: string; description: string; schema: object };
  task?: Praetor.Task;
}

/** What the host knows at a point. It leaves out what does not apply. */
interface HostContext extends Pick<Praetor.Context, "task" | "session" | "attempt"> {
  scratch?: Praetor.Scratch;
  prompt?: string;
  answer?: string;
  call?: Praetor.Call;
  result?: Praetor.ResultContext["result"];
  changed?: string[];
  proposals?: Praetor.Task[];
  failure?: string;
  input?: unknown;
}

interface Outcome {
  scratch?: Praetor.Scratch;
  prompt?: string;
  input?: unknown;
  output?: string;
  objection?: string;
  refusal?: string;
  agent?: string;
  model?: string;
  tasks?: Praetor.Task[];
}

const ROLES: Praetor.Role[] = ["executor", "reviewer", "planner"];
const HOLDABLE = /^(\w+ task\.(start|check|review)|before task\.(merge|done))$/;

class ShellResult implements Praetor.ShellResult {
  code = 0;
  stdout = "";
  stderr = "";

  toString(): string {
    return this.stdout + this.stderr + (this.code == 0 ? "" : `[exit code ${this.code}]`);
  }
}

function encode(value: unknown): string {
  return JSON.stringify(value, (key, item) => {
    if (typeof item == "function" || [Map, Set, Promise].some((kind) => item instanceof kind)) {
      throw new TypeError(`"${key}" holds a ${item.constructor.name}, which JSON cannot hold`);
    }
    return typeof item == "string" ? item.toWellFormed() : item;
  });
}

function text(value: unknown, what: string): string {
  if (typeof value != "string") throw new TypeError(`${what} must be a string, not ${typeof value}`);
  return value;
}

function oneOf(value: string, what: string, known: string[]): string {
  if (!known.includes(value)) throw new TypeError(`unknown ${what} "${value}"; use ${known.join(", ")}`);
  return value;
}

function show(value: unknown): string {
  const isData = typeof value == "object" && !(value instanceof Error || value instanceof ShellResult);
  try {
    return isData ? JSON.stringify(value) : String(value);
  } catch {
    return String(value);
  }
}

/** A tool without a schema still tells the model the names in `({ ref, path }) => …`. */
function schemaOf(run: Callback): object {
  const pattern = /^[^(=]*\(\s*\{([^{}]*)\}/.exec(String(run))?.[1] ?? "";
  const names = pattern.split(",").flatMap((part) => /^\s*(\w+)\s*(?:[:=]|$)/.exec(part)?.[1] ?? []);
  return { type: "object", properties: Object.fromEntries(names.map((name) => [name, {}])) };
}

export default function install(stages: string[], host: (request: string) => string) {
  const registered: Registration[] = [];
  const callbacks: Callback[] = [];
  let loading = true;
  let seed: number | undefined;

  function register(entry: Omit<Registration, "stack">, callback: unknown): void {
    if (!loading) throw new TypeError(`${entry.point} can be registered only while the script loads`);
    if (typeof callback != "function") throw new TypeError(`${entry.point} needs a function`);
    registered.push({ ...entry, stack: new Error().stack });
    callbacks.push(callback as Callback);
  }

  function ask(effect: string, details: object = {}): any {
    const answer = JSON.parse(host(encode({ ...details, effect })));
    if ("Err" in answer) throw new Error(answer.Err);
    return answer.Ok ?? undefined;
  }

  const now = (): number => ask("now");

  // One journalled seed for each call, so that drawing many numbers costs one record.
  function random(): number {
    const next = () => {
      seed = ((seed ?? ask("random")) + 0x9e3779b9) | 0;
      const mixed = Math.imul(seed ^ (seed >>> 16), 0x85ebca6b);
      const again = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
      return (again ^ (again >>> 16)) >>> 0;
    };
    return ((next() >>> 11) * 2 ** 32 + next()) / 2 ** 53;
  }

  const around = (when: string) => (point: string, hook: Callback) =>
    register({ point: `${when} ${oneOf(point, "hook point", stages)}` }, hook);
  globalThis.hooks = { before: around("before"), after: around("after") };
  globalThis.prompts = {
    define: (role, build) => register({ point: `prompt ${oneOf(role, "role", ROLES)}` }, build),
  };
  globalThis.tools = {
    define(name: string, second: any, third?: any) {
      const [run, options = {}] = typeof second == "function" ? [second, third] : [third, second];
      Object.keys(options).forEach((key) => oneOf(key, "option", ["description", "schema"]));
      const { description = `The project's tool ${name}.`, schema = schemaOf(run) } = options;
      if (schema?.type != "object") throw new TypeError(`a tool's schema needs type: "object"`);
      const tool = { name: text(name, "a name"), description: text(description, "a description"), schema };
      register({ point: `tool ${name}`, tool }, run);
    },
  };
  globalThis.workflow = {
    task(task) {
      const id = text(task?.id, "a task's id");
      register({ point: `task ${id}`, task: JSON.parse(encode(task)) }, () => {});
      return id;
    },
    agent: (choose) => register({ point: "workflow.agent" }, choose),
    followUp: (add) => register({ point: "workflow.followUp" }, add),
  };
  globalThis.effects = {
    async shell(command, options) {
      const argv = typeof command == "string" ? ["/bin/sh", "-c", command] : command;
      return Object.assign(new ShellResult(), ask("shell", { ...options, argv }));
    },
    read: async (path, options) => ask("read", { ...options, path }),
    write: async (path, text, options) => ask("write", { ...options, path, text }),
    fetch: async (url, options) => ask("fetch", { ...options, url }),
    sleep: async (milliseconds) => ask("sleep", { milliseconds }),
    now,
    random,
  };
  globalThis.load = async (path) => ask("load", { path });
  const log = (...values: unknown[]) => void ask("say", { line: values.map(show).join(" ") });
  globalThis.console = { log, info: log, debug: log, warn: log, error: log };

  Math.random = random;
  Date.now = now;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: (real) => new real(now()).toString(),
    construct: (real, values, target) => Reflect.construct(real, values.length ? values : [now()], target),
  });
  Reflect.deleteProperty(globalThis, "performance");

  /** Builds `ctx`. It is frozen, so that a misspelt assignment is an error and not a hook that does nothing. */
  function contextOf(point: string, facts: HostContext, outcome: Outcome): object {
    const { prompt, input, ...rest } = facts;
    const objector = (verb: string, allowed: boolean) => (reason: string) => {
      if (!allowed) throw new TypeError(`ctx.${verb} cannot be used in "${point}"`);
      outcome.objection ??= text(reason, "a reason");
    };
    return Object.freeze({
      ...rest,
      task: Object.freeze(facts.task),
      deny: objector("deny", point == "before tool.call"),
      hold: objector("hold", HOLDABLE.test(point)),
      fail(reason: string): never {
        throw new Error((outcome.refusal = text(reason, "a reason")));
      },
      get prompt() {
        return outcome.prompt ?? prompt;
      },
      set prompt(value) {
        if (prompt === undefined) throw new TypeError(`"${point}" has no prompt`);
        outcome.prompt = text(value, "ctx.prompt");
      },
    });
  }

  async function dispatch(point: string, callback: Callback, facts: HostContext, outcome: Outcome) {
    const ctx = contextOf(point, facts, outcome);
    if (point.startsWith("prompt ")) {
      outcome.prompt = text(await callback(facts.prompt, ctx), "a prompt");
    } else if (point.startsWith("tool ")) {
      outcome.output = show((await callback(facts.input ?? {}, ctx)) ?? "");
    } else if (point == "workflow.agent") {
      const choice = (await callback(ctx)) as Praetor.Choice;
      const { agent, model } = typeof choice == "object" ? { ...choice } : { agent: choice, model: undefined };
      if (agent !== undefined) outcome.agent = text(agent, "an agent's name");
      if (model !== undefined) outcome.model = text(model, "a model's name");
    } else if (point == "workflow.followUp") {
      outcome.tasks = [(await callback(ctx)) ?? []].flat() as Praetor.Task[];
    } else {
      await callback(ctx);
      outcome.input = facts.call?.input;
      if (facts.result) outcome.output = text(facts.result.output, "ctx.result.output");
    }
  }

  let finish = (): Outcome => ({});

  return {
    loaded(): string {
      loading = false;
      return encode(registered);
    },

    async call(index: number, json: string): Promise<void> {
      const facts: HostContext = JSON.parse(json);
      const outcome: Outcome = {};
      facts.scratch ??= {};
      seed = undefined;
      finish = () => ({ ...outcome, scratch: facts.scratch });
      await dispatch(registered[index].point, callbacks[index], facts, outcome);
    },

    /** What the last call left, whether it returned or threw. */
    outcome: (): string => encode(finish()),
  };
}
