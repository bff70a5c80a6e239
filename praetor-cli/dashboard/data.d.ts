// What the server answers: see `src/dashboard/views.rs`. Any string may have been written by an agent.

type Label =
  | "pending" | "ready" | "asking" | "running" | "pending_merge"
  | "merge_failed" | "done" | "failed" | "blocked" | "cancelled";

interface Task {
  id: string;
  title: string;
  status: Label;
  reason: string | null;
  question: string | null;
  held: string[];
  attempts: number;
  /** The commit of a result that waits for a merge. */
  commit: string | null;
  unchecked: boolean;
  cautions: { kind: string; text: string }[];
  proof: string | null;
  awaits_only_merge: boolean;
  /** Whether it has `run` in place of an agent. */
  is_command: boolean;
  is_for_pull_request: boolean;
  pull_request: string | null;
  depends_on: string[];
  children: string[];
  /** Whether its work builds on a result that has not landed. */
  stacked: boolean;
  /** How many tasks wait for it at any depth, if it needs a person. */
  blocks: number;
  /** The nearest such tasks that it waits for. */
  blocked_by: string[];
  labels: string[];
}

/** A stack of results, the tasks that have one cause, or one task. */
interface InboxItem {
  kind: "question" | "held" | "result" | "failure" | "obstacle" | "cancelled";
  /** Parents first. */
  tasks: { id: string }[];
  cause: string | null;
  blocks: number;
}

interface Proposal {
  id: string;
  after: string;
  body: string;
}

interface Spending {
  input_tokens: number;
  output_tokens: number;
  cost_micros: number | null;
  unpriced_tokens: number;
}

interface Session {
  name: string;
  agent: string;
  task: string;
  phase: string;
  seconds: number;
}

interface Live {
  paused: boolean;
  sandbox: string;
  max_sessions: number;
  sessions: Session[];
  merge_queue: string[];
  spent: Spending;
  budget_usd: number | null;
}

interface Fault {
  error: string;
  hint?: string | null;
  place?: string | null;
}

type Outcome = { message: string } | Fault;

type MergeEnding = Outcome & { number: number; task?: string };

/** The server tells these even if it cannot give the status. A report has only `plan`. */
interface Sources {
  plan?: string | null;
  plans?: string[];
  has_queue?: boolean;
  /** The plans that have a run up. An empty one is the queue. */
  running?: string[];
}

interface Status extends Sources {
  project: string | null;
  plan: string | null;
  runtime: Live | null;
  tasks: Task[];
  /** What blocks most comes first. */
  inbox: InboxItem[];
  critical_path: string[];
  proposals: Proposal[];
  parked: Record<string, string>;
  faults: Fault[];
  spent: Spending;
  /** Not in a report. */
  merges?: { open: string[]; endings: MergeEnding[] };
}

interface Checked {
  type: "checked";
  name: string;
  command: string;
  required: boolean;
  outcome: "passed" | "remembered" | "failed" | "timed_out";
  exit_code: number | null;
  millis: number;
  output: string;
}

type Step = { time: string; candidate?: number } & (
  | Checked
  | { type: "attempt_started"; attempt: number; session: string; agent: string }
  | { type: "reviewed"; reviewer: string; passed: boolean; reason: string }
  | ({ type: "rejected"; step: string; reason: string; hints: string[]; output: string } & RejectedStep)
  | { type: "merge_started" }
  | { type: "merged"; branch: string; commit: string }
  | { type: "note"; message: string }
);

interface TaskHistory {
  body: string;
  acceptance: string[];
  run: string | null;
  verify: string | null;
  agent: string;
  branch: string | null;
  spent: Spending;
  /** Those of each attempt stand together. */
  events: Step[];
  candidates: CandidateStatus[];
}

interface CandidateStatus {
  number: number;
  agent: string;
  verdict: "waiting" | "running" | "passed" | "failed" | "stopped";
  attempt: number | null;
  chosen: boolean;
  /** Why it was chosen, failed, waits or was stopped. */
  reason: string | null;
  summary: string;
  held: string[];
  size: { files: number; added: number; removed: number } | null;
  spent: Spending;
  can_be_picked: boolean;
}

/** Part of a log or a diff, and how many bytes are not in it. */
interface Excerpt {
  text: string;
  left_out: number;
}

interface Stretch {
  task: string;
  session: string | null;
  phase: string;
  from: number;
  to: number;
  failed: boolean;
  worker?: string;
}

interface WorkerStatus {
  name: string;
  /** Why it gets no jobs. */
  misfit?: string;
}

type TimeRange = [from: number, to: number];

interface Timeline {
  run: string;
  runs: string[];
  began: string;
  millis: number;
  live: boolean;
  max_sessions: number;
  sessions: string[];
  /** Absent if the run used none. */
  workers?: WorkerStatus[];
  stretches: Stretch[];
  checks: Stretch[];
  /** For a person's `approval` or `answer`. */
  waits: Stretch[];
  pauses: TimeRange[];
  cost: [millis: number, micros: number][];
  spent: Spending;
  budget_usd: number | null;
}

interface TaskAnswers {
  task: TaskHistory;
  log: Excerpt;
  diff: ResultDiff;
  prompt: SentPrompt;
}

interface Answers extends TaskAnswers {
  status: Status;
  timeline: Timeline | null;
  lines: FileLines;
  image: FileImage;
}

/** What `praetor report` writes into the page. */
interface Written {
  written: string;
  status: Status;
  timeline: Timeline | null;
  tasks: Record<string, { [Name in keyof TaskAnswers]: TaskAnswers[Name] | Fault }>;
}

// Types that only the page uses.

/** Where a person is in the details. Each is empty for the default. */
interface ReadingPlace {
  /** The tasks in the full-width reading view, with commas between them. */
  review: string;
  tab: string;
  /** An attempt's number, `review` or `start`. */
  since: string;
  attempt: string;
  file: string;
}

/** What is shown. It is kept in the address. */
interface Route extends ReadingPlace {
  view: string;
  /** Empty for the queue; `null` for whichever the server was started with. */
  plan: string | null;
  task: string;
  proposal: string;
  run: string;
}

type Choice = Pick<Route, "task" | "proposal">;

/** Where a card is in the graph's frame, and how large. */
interface Anchor extends Point {
  id: string;
  scale: number;
}

/** What a reload keeps beyond the route. */
interface Kept {
  filter: { look: DisplayStatus | ""; words: string };
  ticked: [name: string, commit: string | null][];
  graph: { onlyCritical: boolean; hidesDone: boolean };
  anchor: Anchor;
  zoom: { run: string; range: TimeRange };
}

interface View {
  title: string;
  root: HTMLElement;
  update(status: Status): void;
  /** What `j` and `k` step through. */
  order(): Choice[];
  /** Brings what is chosen into sight. */
  reveal?(): void;
  /** Asks for whatever it needs beyond the status. */
  load?(): Promise<void>;
  keys?: Record<string, () => void>;
}

type Child = Node | string | false | null | undefined | Child[];

type Attributes = Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>;

/** Not in every browser. */
interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: { createScriptURL(url: string): string }): { createScriptURL(url: string): string };
  };
}
