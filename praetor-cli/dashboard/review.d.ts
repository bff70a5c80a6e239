// How the page reads results: see `src/dashboard/reading.rs`. Any string may have been written by an agent.
//
// Every route also takes `plan`, and may answer with a `Fault`. A report holds each task's `task`, `log`,
// `diff` (asked with only its `id`) and `prompt` (of its latest attempt), and none of the other answers.

/** `GET /api/diff`. With only an `id`: the result that waits, what landed, or else the latest attempt. */
interface DiffQuery {
  /** A task, or several with commas between them, which are read as one diff. */
  id?: string;
  /** In place of `id`: the tasks with this label, as one diff. */
  label?: string;
  /** Adds the unmerged results that the tasks build on, and those that build on them. */
  stack?: "true";
  /** One task's attempt, in place of its result. Any attempt that has a `commit` will do. */
  attempt?: string;
  /**
   * Only what the task changed since an attempt, by its number, or since the `review`. What the base
   * branch gained meanwhile is not shown. If there is no `review`, the answer is the whole result.
   */
  since?: string;
  /** Only this file, with its patch even if that is long or generated. */
  path?: string;
  /** Without this, the answer is also an `Excerpt` of the whole diff, which the page has no use for. */
  text?: "false";
}

interface ResultDiff {
  /** What is shown. `since` is a comparison, and `combined` is several tasks. */
  kind: "result" | "landed" | "attempt" | "since" | "combined";
  /** The commit of the new side, which a merge and a rejection name. Empty if `combined`. */
  commit: string;
  /** The tasks that are in it, parents first. */
  tasks: { id: string; commit: string; attempt: number | null }[];
  /** The last version before this one that a person read or rejected. Only for one task that is not done. */
  review: LastReview | null;
  /** Sentences to show above the files: that the base moved, which tasks have no result, and the like. */
  notes: string[];
  /** Every changed file, by path. A path comes again if a link took a file's place, or two tasks' changes of it overlap. */
  files: ChangedFile[];
}

interface LastReview {
  attempt: number;
  commit: string;
  time: string;
  /** Whether it was sent back, or only read. */
  rejected: boolean;
  /** What the rejection said. */
  text: string;
  comments: LineComment[];
}

interface ChangedFile {
  /** Its new path; the old one if it is deleted. */
  path: string;
  status: "added" | "deleted" | "modified" | "renamed";
  renamed_from: string | null;
  /** `null` where the file is not there. A viewed mark holds for as long as both sides stay the same. */
  old: FileSide | null;
  new: FileSide | null;
  added: number;
  removed: number;
  /** A lock file, a minified one, or `linguist-generated` by the attributes that the task started from. */
  generated: boolean;
  /** It has no patch and no counts. */
  binary: boolean;
  /** It is over 8 MiB, so it has no patch and no counts here. `praetor diff` prints it. */
  too_large: boolean;
  /** Why a person must read it, under its old or its new path. Empty if it is not held. */
  held: string[];
  /** In a comparison: the earlier version conflicts here with the newer base, so the old side has conflict markers. */
  conflicted: boolean;
  /** The tasks that changed it, parents first. */
  tasks: string[];
  /**
   * The hunks of a unified diff, from the first `@@`, in whole lines, with any `\r` still in them. It is
   * empty or short of its end if `left_out` is above 0.
   */
  patch: string;
  /**
   * How many bytes of the patch are not here. Those of generated files are left out whole, and so are the
   * longest until the answer fits in 2 MiB. Ask again with `path`, which gives up to 4 MiB.
   */
  left_out: number;
}

interface FileSide {
  blob: string;
  kind: "file" | "executable" | "link" | "submodule";
  bytes: number;
  /** Whether `/api/image` can show it. An SVG has a patch as well. */
  image: boolean;
  /** Whether all its lines end in CRLF. Show `\r` only where the sides differ in this, or a line has a stray one. */
  crlf: boolean;
}

/** `GET /api/lines?blob=&from=&count=`: more context. `from` counts from 1; by default, all of the file. */
interface FileLines {
  /** Without their `\n`. Fewer than were asked for at the file's end, and once they hold 4 MiB. */
  lines: string[];
  /** How many the file has. */
  total: number;
}

/** `GET /api/image?blob=`. The bytes decide the type, never the name; anything else, or over 8 MiB, is a `Fault`. */
interface FileImage {
  /** A `data:` address. Use it only as the `src` of an `img`, where an SVG runs and loads nothing. */
  url: string;
}

/** `GET /api/prompt?id=&attempt=`: what the executor was sent, after hooks. By default, in the latest attempt that sent one. */
interface SentPrompt extends Excerpt {
  attempt: number;
}

/** More of `GET /api/task`. */
interface TaskHistory {
  /** What the agent said of its latest result. Empty for a `run` task. */
  summary: string;
  /** Oldest first. */
  attempts: Attempt[];
}

interface Attempt {
  number: number;
  /** `run` for a command. */
  agent: string;
  /** `null` until it has left a tree. */
  commit: string | null;
  has_prompt: boolean;
}

/**
 * More of a `checked` step, and of a `rejected` one. A long `output` has the lines around the first
 * failures, and the end. Each gap is one line such as `[… 280 lines left out …]`.
 */
interface FailedOutput {
  /** The index, among the lines of `output`, of the first that looks like a failure. */
  failure_line: number | null;
}

interface Checked extends FailedOutput {}

/** More of a `rejected` step. */
interface RejectedStep extends FailedOutput {
  /** Absent if there are none. */
  comments?: LineComment[];
}

interface LineComment {
  path: string;
  side: "old" | "new";
  /** From 1. */
  line: number;
  text: string;
  /** The line itself, which the server looks up. */
  quote: string;
}

/**
 * `POST /api/act`. It needs a `text` or a comment. A task whose history has `run` starts afresh and
 * no agent reads the words, so it needs neither.
 */
interface RejectAction {
  action: "reject";
  id: string;
  text: string;
  /** The commit that was read. If the result is another by now, nothing is rejected. */
  commit?: string;
  /** `blob` is that of the side that was shown, so a comment may be made in any kind of diff. */
  comments?: (Omit<LineComment, "quote"> & { blob?: string })[];
}

/**
 * `POST /api/act`, once a person has had all of a waiting result's diff before them. It becomes the `review`
 * when the result next changes, here and in the terminal. Its answer's `message` is empty.
 */
interface ReadAction {
  action: "read";
  id: string;
  commit: string;
}
