//! The runtime's own settings.

use super::Key;
use super::Kind::{Choice, Count, Duration, Gates, List, Number, Switch, Table, Text};
use crate::model::{MergeStrategy, PickRule, Review};

macro_rules! keys {
    ($($constant:ident = $key:expr;)*) => {
        $(pub(crate) const $constant: Key = $key;)*
        pub(super) const ALL: &[Key] = &[$($constant),*];
    };
}

const WORK: &str = "Work";
const CHECKS: &str = "Checks";
const DELIVERY: &str = "Delivery";
const PULL_REQUESTS: &str = "Pull requests";
const FAILURES: &str = "Failures";
const BUDGETS: &str = "Budgets";
const PLANS: &str = "Plans";
const NOTIFICATIONS: &str = "Notifications";
const WORKSPACES: &str = "Workspaces";
const SCRIPTS: &str = "Scripts";
const WORKERS: &str = "Workers";
const SANDBOXING: &str = "Sandbox";

keys! {
    AGENT = Key::new(WORK, "agent", Text, "claude", "The agent that does the work")
        .aliases(&["adapter", "executor", "provider"]);
    MODEL = Key::new(WORK, "model", Text, "", "The agent's model, in place of its own default")
        .aliases(&["executor-model"]);
    MAX_PARALLEL = Key::new(WORK, "max-parallel", Count(1), "1", "How many sessions work at once")
        .aliases(&["max-parallel-tasks"]);
    MAX_PER_AGENT = Key::new(WORK, "max-parallel-per-agent", Table, "",
        "How many sessions one agent may have at once, by its name");
    RUNNER = Key::new(WORK, "runner", Choice(&["direct", "pty", "tmux"]), "direct",
        "`pty` gives commands and checks a terminal; `tmux` shows each session in a window");
    TMUX_SESSION = Key::new(WORK, "tmux-session", Text, "",
        "The tmux session of the `tmux` runner, if not one named after the project");
    MAX_PENDING = Key::new(WORK, "max-pending", Count(0), "0",
        "No task starts while this many results wait for a merge; 0 is no limit");
    ASK_TOOLS = Key::new(WORK, "ask-tools", Switch, "false",
        "Give agents tools to ask you a question and to propose a further task");
    ALLOW_MCP_SERVER = Key::new(WORK, "allow-mcp-server", List, "",
        "The name of a server in the project's .mcp.json whose tools executors get").user_only();
    MCP_SERVERS = Key::new(WORK, "mcp-servers", Table, "",
        "MCP servers whose tools executors get, as NAME.command or NAME.url").user_only();
    RETRY = Key::new(WORK, "retry", Count(0), "0", "Further attempts after one that fails");
    PICK = Key::new(WORK, "pick", Choice(PickRule::NAMES), "best",
        "Whether the best of a task's `candidates` becomes its result, or the first that passes");

    GATES = Key::new(CHECKS, "gates", Gates, "", "A check that every result must pass")
        .aliases(&["gate"]);
    DROP_GATE = Key::new(CHECKS, "drop-gate", List, "",
        "A gate that results need not pass, though they ran under it or the base branch has it")
        .user_only();
    CHECK_TIMEOUT = Key::new(CHECKS, "check-timeout", Duration, "1h",
        "Time limit of `verify`, a gate, `setup`, the hook and a review");
    CHECK_RERUNS = Key::new(CHECKS, "check-reruns", Count(0), "1",
        "How often a failed check runs again on the same tree before it counts; a time-out never does");
    MAX_PARALLEL_CHECKS = Key::new(CHECKS, "max-parallel-checks", Count(0), "0",
        "How many checks run at once, over all sessions and the merge queue; 0 is no limit");
    PROVE = Key::new(CHECKS, "prove", Switch, "false",
        "Also run a task's `verify` with only the result's tests, and object if it passes without the change");
    HOOK = Key::new(CHECKS, "hook", Text, "",
        "A program that runs in the sandbox after the agent; its failure rejects the attempt");
    REVIEW = Key::new(CHECKS, "review", Choice(Review::NAMES), "off",
        "Whether an agent reviews each result, and how strictly");
    REVIEWER = Key::new(CHECKS, "reviewer", Text, "",
        "The agent that reviews, if not the one that did the work");
    REVIEWER_MODEL = Key::new(CHECKS, "reviewer-model", Text, "", "The reviewer's model");
    PROTECT = Key::new(CHECKS, "protect", List, "",
        "A path that no task may change, in .gitignore syntax");

    ISOLATION = Key::new(DELIVERY, "isolation", Choice(&["auto", "worktree", "off"]), "auto",
        "`off` leaves results uncommitted in the checkout, `worktree` commits them; \
         `auto` is `off` with one session");
    MERGE_STRATEGY = Key::new(DELIVERY, "merge-strategy", Choice(MergeStrategy::NAMES), "manual",
        "Whether a committed result waits for `praetor merge`, lands at once, or becomes a pull request");
    MERGE_METHOD = Key::new(DELIVERY, "merge-method", Choice(&["auto", "merge", "squash"]), "auto",
        "Whether a task lands by a merge commit, or as one commit in a straight line; \
         `auto` is `squash` where git has merge.ff=only");
    COMMIT_MESSAGE = Key::new(DELIVERY, "commit-message", Text, "",
        "A template for the message of a task's commit, in place of its title and the agent's summary");
    MERGE_BATCH = Key::new(DELIVERY, "merge-batch", Count(1), "16",
        "The most results that land on one run of the checks; 1 has every landing checked");
    BASE_BRANCH = Key::new(DELIVERY, "base-branch", Text, "",
        "The branch that work starts from and lands on; else main, else the current one, which `HEAD` also names");
    STACK = Key::new(DELIVERY, "stack", Switch, "false",
        "Start a task on top of parents that still wait for a merge");
    PUSH = Key::new(DELIVERY, "push", Switch, "false",
        "Bring the remote's commits in, and push the work that has landed, never by force").user_only();
    FETCH_INTERVAL = Key::new(DELIVERY, "fetch-interval", Duration, "1m",
        "How often a loop with `push` fetches and pushes, besides whenever it becomes idle");
    KEEP_WORKTREES = Key::new(DELIVERY, "keep-worktrees", Switch, "false",
        "Check every committed result out in .praetor/worktrees/");
    SIGN_TIMEOUT = Key::new(DELIVERY, "sign-timeout", Duration, "2m",
        "Time limit of signing a commit");

    FORGE = Key::new(PULL_REQUESTS, "forge", Choice(&["auto", "github", "gitea", "forgejo", "gitlab"]), "auto",
        "The kind of forge; `auto` goes by the remote's host").user_only();
    FORGE_URL = Key::new(PULL_REQUESTS, "forge-url", Text, "",
        "The address of a forge of your own, which may then be sent your token").user_only();
    PULL_REQUEST_ROUNDS = Key::new(PULL_REQUESTS, "pull-request-rounds", Count(0), "5",
        "How often failed CI, review comments and conflicts may send one task back to its agent");
    PULL_REQUEST_POLL = Key::new(PULL_REQUESTS, "pull-request-poll", Duration, "1m",
        "How often `loop` looks at each pull request").user_only();
    BASE_CI_WAIT = Key::new(PULL_REQUESTS, "base-ci-wait", Duration, "1h",
        "How long a failed CI job is kept from the agent while the same job still runs on the base");
    AUTO_MERGE = Key::new(PULL_REQUESTS, "auto-merge", Switch, "false",
        "Ask the forge to merge each pull request once the branch's rules allow").user_only();

    FALLBACK = Key::new(FAILURES, "fallback", Text, "",
        "The agent that takes over when another is down, rate limited or fails in any way");
    FALLBACK_ON_TRANSIENT = Key::new(FAILURES, "fallback-on-transient", Text, "",
        "The agent that takes over after a fault of the network or the provider");
    FALLBACK_ON_AUTH = Key::new(FAILURES, "fallback-on-auth", Text, "",
        "The agent that takes over when a key or a login is missing or refused");
    FALLBACKS = Key::new(FAILURES, "fallbacks", Table, "",
        "The fallback for one agent, by that agent's name; it comes before the general ones");
    PROVIDER_RETRIES = Key::new(FAILURES, "provider-retries", Count(0), "3",
        "How often a request is repeated after a temporary fault or a short rate limit");
    PROVIDER_PAUSE = Key::new(FAILURES, "provider-pause", Duration, "1s",
        "The pause before a request is first repeated; it doubles each time");
    MAX_WAIT = Key::new(FAILURES, "max-wait", Duration, "12h",
        "How long a run with nothing else to do waits for an outage or a rate limit to end");
    IDLE_TIMEOUT = Key::new(FAILURES, "idle-timeout", Duration, "30m",
        "How long an agent or a `run` command may show no sign of life");
    ATTEMPT_TIMEOUT = Key::new(FAILURES, "attempt-timeout", Duration, "0",
        "Time limit of an agent or a `run` command, in each attempt");
    STALL = Key::new(FAILURES, "stall-enabled", Switch, "false",
        "Escalate when a task's attempts keep failing in the same way");
    STALL_WINDOW = Key::new(FAILURES, "stall-window", Count(2), "3",
        "How many of the latest attempts are compared to detect a stall");
    STALL_THRESHOLD = Key::new(FAILURES, "stall-threshold", Number, "0.67",
        "The share of the compared attempts that must be alike for a stall");

    NOTIFY = Key::new(NOTIFICATIONS, "notify", Text, "",
        "A command that runs on the host, with JSON on its input, when a run ends, stalls or needs you")
        .user_only();
    NOTIFY_URL = Key::new(NOTIFICATIONS, "notify-url", Text, "",
        "A webhook that is told when a run ends, stalls or needs you, such as Slack's or ntfy's")
        .user_only();
    KEEP_AWAKE = Key::new(NOTIFICATIONS, "keep-awake", Switch, "true",
        "Keep the machine from sleeping while a run has work, where the system offers that")
        .user_only();

    TASK_DOLLARS = Key::new(BUDGETS, "task-cost-budget-usd", Number, "0",
        "The most that one task may cost, in dollars; 0 is no limit");
    RUN_DOLLARS = Key::new(BUDGETS, "run-cost-budget-usd", Number, "0",
        "The most that one run may cost, in dollars; 0 is no limit");
    TASK_TOKENS = Key::new(BUDGETS, "task-token-budget", Count(0), "0",
        "The most tokens that one task may send and generate; 0 is no limit");
    RUN_TOKENS = Key::new(BUDGETS, "run-token-budget", Count(0), "0",
        "The most tokens that one run may send and generate; 0 is no limit");
    BUDGET_WARNING = Key::new(BUDGETS, "cost-budget-warn-threshold", Number, "0.8",
        "The share of a budget at which a warning is given");
    BUDGET_ENFORCE = Key::new(BUDGETS, "cost-budget-enforce", Switch, "true",
        "Whether a spent budget stops work, and is not only reported");
    PRICES = Key::new(BUDGETS, "prices", Table, "",
        "Dollars for a million tokens, as MODEL.input, MODEL.output and MODEL.cached").user_only();
    EXECUTOR_PROMPT = Key::new(BUDGETS, "executor-prompt-chars", Count(0), "0",
        "The size, in bytes, to which an executor's prompt is cut; 0 is no limit");
    REVIEWER_PROMPT = Key::new(BUDGETS, "reviewer-prompt-chars", Count(0), "500000",
        "The size, in bytes, to which a reviewer's prompt is cut; 0 is no limit");

    PLANNER = Key::new(PLANS, "planner", Text, "claude", "The agent that writes plans");
    PLANNER_MODEL = Key::new(PLANS, "planner-model", Text, "", "The planner's model");
    PLANNER_TIMEOUT = Key::new(PLANS, "planner-timeout", Duration, "0", "The planner's time limit");
    MAX_RETRIES = Key::new(PLANS, "max-retries", Count(1), "3",
        "Attempts at a plan's task, the first included");
    MAX_ITERATIONS = Key::new(PLANS, "max-iterations", Count(0), "0",
        "The most attempts in one run of a plan; 0 is no limit");
    MAX_TRANSITIONS = Key::new(PLANS, "max-transitions", Count(0), "0",
        "The most starts, verdicts and deliveries in one run of a plan; 0 is no limit");
    TIMEOUT = Key::new(PLANS, "timeout", Duration, "0", "Time limit of one run of a plan");
    PLAN_DOLLARS = Key::new(PLANS, "plan-cost-budget-usd", Number, "0",
        "The most that a plan may cost over all its runs, in dollars; 0 is no limit");
    NO_REVIEW = Key::new(PLANS, "no-review", Switch, "false", "Review no task of a plan");
    GATE_TESTS = Key::new(PLANS, "gate-tests-cmd", Text, "go test ./...",
        "The command of a plan's gate `tests`, if neither the plan nor [gates] has one");
    GATE_LINT = Key::new(PLANS, "gate-lint-cmd", Text, "golangci-lint run", "The command of a plan's gate `lint`, if neither the plan nor [gates] has one");
    GATE_STANDARDS = Key::new(PLANS, "gate-standards-cmd", Text,
        "go test ./... && golangci-lint run", "The command of a plan's gate `standards`, if neither the plan nor [gates] has one");

    SETUP = Key::new(WORKSPACES, "setup", Text, "",
        "A command that prepares a workspace, in the sandbox, before the agent and the checks");
    SERVICES = Key::new(WORKSPACES, "services", Table, "",
        "Servers that start in each sandbox, as NAME.command, NAME.ready, NAME.env.VARIABLE and NAME.timeout");
    COPY = Key::new(WORKSPACES, "copy", List, "",
        "An ignored file or folder of the checkout that tasks get a copy of").user_only();
    BUILD_FOLDERS = Key::new(WORKSPACES, "build-folders", List, "cargo",
        "The name of an ignored folder that a workspace keeps from task to task; `cargo` stands \
         for Cargo's own files in `target`, and an empty list keeps nothing");
    KEEP_LAST_RUNS = Key::new(WORKSPACES, "keep-last-runs", Count(0), "20",
        "How many runs of a queue or a plan keep their files of events; 0 is all");
    MAX_FILE_MIB = Key::new(WORKSPACES, "max-file-mib", Count(1), "100",
        "The largest file that a task may write, in MiB");
    MAX_CHANGED_FILES = Key::new(WORKSPACES, "max-changed-files", Count(1), "100000",
        "The most files that one attempt may write");
    MIN_FREE_MIB = Key::new(WORKSPACES, "min-free-mib", Count(0), "256",
        "No task starts while the disk has less room than this, in MiB");

    SCRIPT_HOST_EFFECTS = Key::new(SCRIPTS, "script-host-effects", Switch, "false",
        "Let hooks on a task's steps run effects outside the sandbox, with all your rights")
        .user_only();
    SCRIPT_MEMORY_MIB = Key::new(SCRIPTS, "script-memory-mib", Count(4), "64",
        "The memory of a script in each session, in MiB").user_only();
    SCRIPT_TIME_LIMIT = Key::new(SCRIPTS, "script-time-limit", Duration, "5s",
        "How long a script may compute in one call, not counting its effects").user_only();
    MAX_FOLLOW_UPS = Key::new(SCRIPTS, "max-follow-ups", Count(0), "10",
        "The most follow-up tasks that one task may lead to, counting follow-ups of follow-ups");

    POOL = Key::new(WORKERS, "pool", Text, crate::model::DEFAULT_POOL,
        "The pool that a worker serves, and that gets the work of tasks and gates which name none");
    WORKER_TIMEOUT = Key::new(WORKERS, "worker-timeout", Duration, "30s",
        "How long a worker may be silent before its jobs go to others; at least 5s");

    SANDBOX = Key::new(SANDBOXING, "sandbox", Choice(&["full", "landlock", "seatbelt", "off"]),
        if cfg!(target_os = "macos") { "seatbelt" } else { "full" },
        "How tasks are confined; macOS has only seatbelt, its default, and off").user_only();
    ALLOW_HOST = Key::new(SANDBOXING, "allow-host", List, "",
        "A host that tasks may reach, as NAME, *.NAME or NAME:PORT, or a registry: npm, pypi, \
         crates, go or maven").user_only();
    ALLOW_READ = Key::new(SANDBOXING, "allow-read", List, "", "A path that tasks may read")
        .user_only();
    ALLOW_WRITE = Key::new(SANDBOXING, "allow-write", List, "", "A path that tasks may change")
        .user_only();
    PASS_ENV = Key::new(SANDBOXING, "pass-env", List, "", "A variable of yours that tasks get")
        .user_only();
    MAX_PROCESSES = Key::new(SANDBOXING, "max-processes", Count(0), "4096",
        "The most processes and threads in one sandbox, where the host can enforce it; 0 is no cap")
        .user_only();
    MAX_MEMORY_MIB = Key::new(SANDBOXING, "max-memory-mib", Count(0), "0",
        "The most memory in one sandbox, in MiB, where the host can enforce it; 0 is no cap")
        .user_only();
}
