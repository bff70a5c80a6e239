// The globals of .praetor/hooks.ts. `praetor hooks init` rewrites this file.

declare namespace Praetor {
  type Phase =
    | "accept" | "prepare" | "preflight" | "stream" | "handle" | "execute"
    | "recover" | "persist" | "finalize";
  type Role = "executor" | "reviewer" | "planner";

  /** Your own data for the task, kept across attempts and sessions. It must be JSON. */
  interface Scratch {
    [key: string]: any;
  }

  interface Context {
    readonly task: {
      readonly id: string;
      readonly title: string;
      /** The task's file or plan file. For a task that has neither, this script. */
      readonly path: string;
    };
    readonly session: string;
    /** Which try at the task this is, from 1. An interrupted try keeps its number. */
    readonly attempt: number;
    readonly scratch: Scratch;
    /** Fails the step, with this as the whole reason. */
    fail(reason: string): never;
  }

  interface TurnContext extends Context {
    /** A change reaches the agent up to the first `turn.stream`. */
    prompt: string;
    /** The last thing that the agent said in this turn. */
    readonly answer: string | undefined;
  }

  interface Call {
    /** `read`, `write`, `edit`, `search`, `shell`, a name from `tools.define`, or else `nativeName`. */
    readonly name: string;
    /** What the agent calls the tool, such as `Bash`. */
    readonly nativeName: string;
    /** The arguments, in the agent's own form. Change it before the call to rewrite the call. */
    input: Record<string, any>;
  }

  interface CallContext extends Context {
    readonly call: Call;
    /** The call does not run, and the model is told why. */
    deny(reason: string): void;
  }

  interface ResultContext extends Context {
    readonly call: Readonly<Call>;
    /** A change to `output` reaches the model only with a REST provider. */
    readonly result: { output: string; readonly failed: boolean };
  }

  interface AttemptContext extends Context {
    /** Why the last attempt was turned down. */
    readonly failure: string | undefined;
  }

  interface StartContext extends AttemptContext {
    prompt: string;
    /** The task stays pending until the next run. */
    hold(reason: string): void;
  }

  interface DoneContext extends Context {
    /** The paths that the result changes, from the repository's root. */
    readonly changed: readonly string[];
  }

  interface StepContext extends DoneContext {
    /** The result waits for `praetor merge ID --accept-held`. */
    hold(reason: string): void;
  }

  interface FailedContext extends Context {
    readonly failure: string;
  }

  interface EndContext extends Context {
    /** Why the task failed, if it did. */
    readonly failure: string | undefined;
    /** The paths that the task changed, if it is done. */
    readonly changed: readonly string[] | undefined;
    /** What its agent proposed, in the agent's own words. `workflow.followUp` accepts those that it returns. */
    readonly proposals: (Task & { merge_strategy?: "manual" | "auto" })[];
  }

  interface Around extends Record<`turn.${Phase}`, TurnContext> {
    "task.start": StartContext;
    "task.check": StepContext;
    "task.review": StepContext;
    "task.failed": FailedContext;
  }

  interface Before extends Around {
    "tool.call": CallContext;
    "task.merge": StepContext;
    "task.done": StepContext;
  }

  interface After extends Around {
    "tool.call": ResultContext;
    "task.merge": DoneContext;
    "task.done": DoneContext;
  }

  /** The keys of a task file, and its text as `body`. */
  interface Task {
    id: string;
    title?: string;
    body?: string;
    depends_on?: string[];
    run?: string;
    verify?: string;
    acceptance?: string[];
    agent?: string;
    model?: string;
    retry?: number;
    review?: "off" | "lenient" | "strict";
    merge_strategy?: "manual" | "auto" | "pr";
    prove?: boolean;
    candidates?: number | string[];
    pick?: "best" | "first";
    pool?: string;
    labels?: string[];
    canary?: boolean;
    priority?: "low" | "normal" | "high";
    parallel_ok?: boolean;
    timeout?: string;
    env?: Record<string, string>;
    context_files?: string[];
    paths?: string[];
    protect?: string[];
    allowed_tools?: string[];
    denied_tools?: string[];
  }

  /** Returning nothing leaves the choice to the task and the settings. */
  type Choice = string | { agent?: string; model?: string } | undefined | void;
  type Awaitable<T> = T | Promise<T>;
  type Tool<Input> = (input: Input, ctx: Context) => unknown;

  interface ToolOptions {
    description?: string;
    /** A JSON Schema of the input, for the model. The input is not checked against it. */
    schema?: { type: "object"; [keyword: string]: unknown };
  }

  interface Where {
    /** Runs the effect outside the sandbox. Only for a task's steps, and only with `script-host-effects`. */
    host?: boolean;
  }

  interface ShellOptions extends Where {
    stdin?: string;
    env?: Record<string, string>;
    /** In milliseconds; ten minutes unless given. */
    timeout?: number;
  }

  /** As a string, and as a tool's answer, it is the output and any exit code but 0. */
  interface ShellResult {
    readonly code: number;
    readonly stdout: string;
    readonly stderr: string;
  }

  interface FetchOptions extends Where {
    method?: string;
    headers?: Record<string, string>;
    body?: string;
    /** In milliseconds; ten minutes unless given. */
    timeout?: number;
  }

  interface FetchResult {
    readonly status: number;
    /** Whether the status is from 200 to 299. */
    readonly ok: boolean;
    readonly body: string;
  }
}

declare var hooks: {
  before<P extends keyof Praetor.Before>(point: P, hook: (ctx: Praetor.Before[P]) => unknown): void;
  after<P extends keyof Praetor.After>(point: P, hook: (ctx: Praetor.After[P]) => unknown): void;
};

declare var prompts: {
  /** `build` gets the finished default, and returns the prompt. */
  define(
    role: Praetor.Role,
    build: (standard: string, ctx: Praetor.Context) => Praetor.Awaitable<string>,
  ): void;
};

declare var tools: {
  /** What `run` returns or throws goes to the model. */
  define<Input = any>(name: string, run: Praetor.Tool<Input>, options?: Praetor.ToolOptions): void;
  define<Input = any>(name: string, options: Praetor.ToolOptions, run: Praetor.Tool<Input>): void;
};

declare var workflow: {
  /** Adds a task to the queue, and returns its id. */
  task(task: Praetor.Task): string;
  /** Chooses who makes an attempt. It can have no effects. */
  agent(choose: (ctx: Praetor.AttemptContext) => Praetor.Awaitable<Praetor.Choice>): void;
  /** Returns the tasks to add when one is done or has failed, up to `max-follow-ups`. */
  followUp(
    add: (ctx: Praetor.EndContext) => Praetor.Awaitable<Praetor.Task | Praetor.Task[] | undefined | void>,
  ): void;
};

/** Each effect is recorded, and replays when its phase runs again. They run one at a time. */
declare var effects: {
  /** A string goes to `sh -c`. A list is a program and its arguments, and needs no quoting. */
  shell(command: string | readonly string[], options?: Praetor.ShellOptions): Promise<Praetor.ShellResult>;
  read(path: string, options?: Praetor.Where): Promise<string>;
  write(path: string, text: string, options?: Praetor.Where): Promise<void>;
  /** Needs `curl`, and a host that the sandbox allows. */
  fetch(url: string, options?: Praetor.FetchOptions): Promise<Praetor.FetchResult>;
  /** `Date.now()` */
  now(): number;
  /** `Math.random()` */
  random(): number;
  sleep(milliseconds: number): Promise<void>;
};

/** `effects.read`, which can also read `ctx.task.path`. */
declare function load(path: string): Promise<string>;

interface Console {
  log(...data: any[]): void;
  info(...data: any[]): void;
  debug(...data: any[]): void;
  warn(...data: any[]): void;
  error(...data: any[]): void;
}
declare var console: Console;
