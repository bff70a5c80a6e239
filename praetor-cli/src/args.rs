//! The command line.

use std::ffi::OsString;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use praetor_core::{MergeStrategy, Priority, Review};

use crate::flags::{self, Flags};

/// Runs coding agents over a graph of tasks, in a sandbox, and lands only checked work.
///
/// Start with `praetor demo`. Wherever a command takes a task's id, the start of one will do.
#[derive(Parser)]
#[command(name = "praetor", version, max_term_width = 100)]
pub(crate) struct Praetor {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print no colours, as with NO_COLOR
    #[arg(long, global = true)]
    pub(crate) no_color: bool,
    /// Trace on stderr what happens; -vv and -vvv say more, and PRAETOR_LOG chooses exactly
    #[arg(short, global = true, action = clap::ArgAction::Count)]
    pub(crate) verbosity: u8,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run five tasks in a scratch project, with no key and no network
    Demo {
        /// Keep the scratch project afterwards
        #[arg(long)]
        keep: bool,
        #[command(flatten)]
        flags: Flags<flags::Demo>,
    },
    /// Create a task queue in .praetor/, and tell this project's coding agents about praetor
    Init(crate::commands::init::Init),
    /// Work through every task that can run
    Run {
        /// Print the order, the prompts and the effects of hooks, and run nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        flags: Flags<flags::Run>,
    },
    /// Check results that wait against the base branch, and land them
    #[command(group = ArgGroup::new("which").required(true))]
    Merge {
        /// The tasks to merge; ID@COMMIT merges only if the result is still that commit
        #[arg(value_name = "ID", group = "which")]
        ids: Vec<String>,
        /// Merge every result that waits, parents first
        #[arg(long, group = "which")]
        all: bool,
        /// Include results whose merge failed before
        #[arg(long)]
        retry: bool,
        /// Release held changes of the named tasks
        #[arg(long, conflicts_with = "all")]
        accept_held: bool,
        /// Land what an agent or a command makes of a result that does not merge, unread
        #[arg(long)]
        accept_repairs: bool,
        #[command(flatten)]
        flags: Flags<flags::Merge>,
    },
    /// Work through the tasks, then stay up for new and edited ones
    Loop(crate::commands::serve::Loop),
    #[command(flatten)]
    Steer(crate::commands::steer::Steer),
    #[command(flatten)]
    Brief(Brief),
    /// Draw the tasks, with their statuses and the critical path
    Graph(crate::commands::graph::Graph),
    /// Review results and watch runs in a browser
    #[cfg(feature = "dashboard")]
    Ui(crate::dashboard::Ui),
    /// Write the dashboard's views as one HTML file
    #[cfg(feature = "dashboard")]
    Report(crate::dashboard::Report),
    /// Print the log of everything that happened, as lines of JSON
    Events(crate::commands::events::Events),
    /// Make and run JSON plans
    #[command(subcommand)]
    Plan(crate::commands::plan::Command),
    /// Judge the latest run of the queue and of each plan
    Eval(crate::commands::plan::reports::Eval),
    /// Give one prompt to an agent, and print its answer as it comes
    Exec(Exec),
    /// Say which agents can run here, and whether git and the sandbox work
    Doctor {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
        /// Look at the project in this folder
        #[arg(long, value_name = "FOLDER")]
        workdir: Option<String>,
        /// How long each agent has to answer
        #[arg(long, value_name = "TIME", default_value = "10s")]
        timeout: String,
        #[command(flatten)]
        flags: Flags<flags::Doctor>,
    },
    /// Start a script of hooks, or check it
    #[command(subcommand)]
    Hooks(Hooks),
    /// Test the sandbox, run a command in it, or let it reach a host
    #[command(subcommand)]
    Sandbox(Sandbox),
    /// Show and change settings
    #[command(subcommand)]
    Config(crate::commands::config::Config),
    /// Serve these commands to an MCP client, on the standard streams
    Mcp(crate::commands::mcp::Mcp),
    #[command(flatten)]
    Completion(crate::commands::completion::Completion),
}

/// The commands on a queue that start no task.
#[derive(Subcommand)]
pub(crate) enum Brief {
    /// Write a new task into the queue
    Add(Add),
    /// Show what the runtime is doing, the tasks, and why each one waits
    Status(crate::commands::status::Status),
    /// Show a task's attempts, checks, verdicts and cost
    Show {
        /// The task
        id: String,
        /// Print every rejection as a line of JSON
        #[arg(long)]
        feedback: bool,
    },
    /// Show what went on in one of the queue's runs
    Diagnose(crate::commands::plan::reports::Diagnose),
    /// List what was spent, by task, role and agent
    Costs {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a task's latest result as a diff
    Diff {
        /// The task
        id: String,
        /// Leave control codes and line ends as they are, for `git apply`
        #[arg(long)]
        raw: bool,
    },
    /// Print what a task's agent and checks printed
    Logs {
        /// The task
        id: String,
        /// Go on printing until the task has ended
        #[arg(short, long)]
        follow: bool,
    },
    /// Check a task's latest result out in .praetor/worktrees/, and print the path
    Open {
        /// The task
        id: String,
    },
    /// Send a result back to its agent, for the next run
    Reject {
        /// The task
        id: String,
        /// What the agent should change
        #[arg(short, long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        message: String,
    },
    /// Make tasks pending again, and unblock their dependents
    #[command(group = ArgGroup::new("which").required(true))]
    Reset {
        /// The tasks to reset
        #[arg(value_name = "ID", group = "which")]
        ids: Vec<String>,
        /// Reset every task that is marked as running though its runner is gone
        #[arg(long, group = "which")]
        all_stale: bool,
        /// Remove each task's worktree, edits and all, and its branch
        #[arg(long)]
        clean_worktree: bool,
    },
    /// Stop waiting for rate limits, as after a change of plan or account
    Unpark,
    /// Remove the branches, worktrees, refs and workspaces that finished tasks left
    Gc {
        /// Also remove the work of failed and cancelled tasks and of rejected attempts, for good
        #[arg(long)]
        unmerged: bool,
    },
}

impl Brief {
    /// The tasks that it names.
    pub(crate) fn names(&mut self) -> &mut [String] {
        match self {
            Self::Show { id, .. }
            | Self::Diff { id, .. }
            | Self::Logs { id, .. }
            | Self::Open { id }
            | Self::Reject { id, .. } => std::slice::from_mut(id),
            Self::Reset { ids, .. } => ids,
            _ => &mut [],
        }
    }
}

#[derive(Args, Default)]
pub(crate) struct Add {
    /// What to do, in a line; the id is made from it
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) title: String,
    /// The rest of the prompt; `-` reads it from standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) body: Option<String>,
    /// Tasks that must be done first, separated by commas
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub(crate) depends_on: Vec<String>,
    /// A shell command that must succeed on the result
    #[arg(long, value_name = "COMMAND")]
    pub(crate) verify: Option<String>,
    /// A shell command to run in place of an agent
    #[arg(long, value_name = "COMMAND", conflicts_with = "agent")]
    pub(crate) run: Option<String>,
    /// The agent that does the work
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Its rank among ready tasks
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Priority::NAMES))]
    pub(crate) priority: Option<String>,
    /// Further attempts after one that fails
    #[arg(long, value_name = "N")]
    pub(crate) retry: Option<u32>,
    /// Whether an agent reviews the result, and how strictly
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(Review::NAMES))]
    pub(crate) review: Option<String>,
    /// Whether the result waits for `praetor merge` or lands at once
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(MergeStrategy::NAMES))]
    pub(crate) merge_strategy: Option<String>,
    /// Let it run beside other tasks (the default)
    #[arg(long, overrides_with = "no_parallel_ok")]
    pub(crate) parallel_ok: bool,
    /// Run it while no other task runs
    #[arg(long)]
    pub(crate) no_parallel_ok: bool,
}

#[derive(Args)]
pub(crate) struct Exec {
    /// The prompt; without one, standard input is read
    pub(crate) prompt: Option<String>,
    /// An executor works in the sandbox; a reviewer runs on the host, with all your rights
    #[arg(long, default_value = "executor", value_parser = ["executor", "reviewer"])]
    pub(crate) role: String,
    /// Print only the answer
    #[arg(short, long)]
    pub(crate) quiet: bool,
    /// Stop the agent after this long
    #[arg(long, value_name = "TIME")]
    pub(crate) timeout: Option<String>,
    #[command(flatten)]
    pub(crate) flags: Flags<flags::Exec>,
}

#[derive(Subcommand)]
pub(crate) enum Hooks {
    /// Write a starter .praetor/hooks.ts unless there is a script, and its types
    Init,
    /// Load the script, and list what it registers
    Check,
}

#[derive(Subcommand)]
pub(crate) enum Sandbox {
    /// Try forbidden acts on canaries, to prove the boundary on this machine
    Check {
        #[command(flatten)]
        flags: Flags<flags::Level>,
    },
    /// Run a command as a task would; what it changes is thrown away
    Run {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        flags: Flags<flags::Confinement>,
    },
    /// Let this project's tasks reach hosts, from now on
    Allow {
        /// NAME, *.NAME or NAME:PORT
        #[arg(value_name = "HOST", required = true)]
        hosts: Vec<String>,
    },
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_declarations_are_consistent() {
        <super::Praetor as clap::CommandFactory>::command().debug_assert();
    }
}
