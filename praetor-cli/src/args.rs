//! The list of commands. A command with many arguments declares them in its own module.

use clap::{ArgGroup, Parser, Subcommand};

use crate::commands;
use crate::flags::{self, Flags};

/// Runs coding agents over a graph of tasks, in a sandbox, and lands only checked work.
///
/// Start with `praetor demo`. A task's id can be shortened to its first letters.
#[derive(Parser)]
#[command(name = "praetor", version, max_term_width = 100)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print no colours, as with NO_COLOR
    #[arg(long, global = true)]
    pub(crate) no_color: bool,
    /// Log what happens to stderr; -vv and -vvv log more, and PRAETOR_LOG takes a filter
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
    Init(commands::init::Init),
    /// Make tasks of a checklist, a tracker's files or a forge's issues
    Import(Box<commands::import::ImportCommand>),
    /// Work through every task that can run
    Run {
        /// Run only these tasks, and those that they need
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// Run only the tasks with this label, and those that they need; may be repeated
        #[arg(long = "label", value_name = "LABEL", hide_short_help = true)]
        labels: Vec<String>,
        /// Print the order, the prompts, the effects of hooks and an estimate, and run nothing
        #[arg(long)]
        dry_run: bool,
        /// With --dry-run, show every task in full, however many there are
        #[arg(long, requires = "dry_run", hide_short_help = true)]
        all: bool,
        #[command(flatten)]
        flags: Flags<flags::Run>,
    },
    /// Check waiting results against the base branch, and land them
    #[command(group = ArgGroup::new("which").required(true))]
    Merge {
        /// The tasks to merge; ID@COMMIT merges only if the result is still that commit
        #[arg(value_name = "ID", group = "which")]
        ids: Vec<String>,
        /// Merge every result that waits, parents first
        #[arg(long, group = "which")]
        all: bool,
        /// Merge the waiting results of the tasks with this label; may be repeated
        #[arg(long = "label", value_name = "LABEL", group = "which")]
        labels: Vec<String>,
        /// Include results whose merge failed before
        #[arg(long)]
        retry: bool,
        /// Release held changes of the named tasks
        #[arg(long, conflicts_with_all = ["all", "labels"])]
        accept_held: bool,
        /// If a result does not merge as it is, land its repair without your approval
        #[arg(long)]
        accept_repairs: bool,
        #[command(flatten)]
        flags: Flags<flags::Merge>,
    },
    /// Read each waiting result in the terminal, and merge, reject or skip it
    Review(commands::review::ReviewCommand),
    /// Look at each pull request once: mend failed CI, answer reviews, and note what was merged
    Sync {
        /// Look at this plan's pull requests, in place of the queue's
        #[arg(long, value_name = "SLUG")]
        plan: Option<String>,
        #[command(flatten)]
        flags: Flags<flags::Run>,
    },
    /// Run `setup` and the gates on the base, or check a task's kept work again and go on from there
    Check {
        /// The task; without one, the base is checked
        id: Option<String>,
        #[command(flatten)]
        flags: Flags<flags::Run>,
    },
    /// Work through the tasks, then stay up for new and edited ones
    Loop(commands::serve::Loop),
    /// Take attempts, checks and reviews from runs on other machines
    Worker(commands::worker::Worker),
    #[command(flatten)]
    Steer(commands::steer::Steer),
    #[command(flatten)]
    Queue(QueueCommand),
    /// Draw the tasks, with their statuses and the critical path
    Graph(commands::graph::Graph),
    /// Review results and watch runs in a browser
    #[cfg(feature = "dashboard")]
    Ui(crate::dashboard::Ui),
    /// Write the dashboard's views as one HTML file
    #[cfg(feature = "dashboard")]
    Report(crate::dashboard::Report),
    /// Print the log of everything that happened, as lines of JSON
    Events(commands::events::Events),
    /// Make and run JSON plans
    #[command(subcommand)]
    Plan(commands::plan::Command),
    /// Judge the latest run of the queue and of each plan
    Eval(commands::plan::reports::Eval),
    /// Give one prompt to an agent, and print its answer as it comes
    Exec(commands::exec::Exec),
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
    Hooks(commands::hooks::Hooks),
    /// Test the sandbox, run a command in it, or allow it a host or a path
    #[command(subcommand)]
    Sandbox(commands::sandbox::Sandbox),
    /// Show and change settings
    #[command(subcommand)]
    Config(commands::config::Config),
    /// Serve these commands to an MCP client, on the standard streams
    Mcp(commands::mcp::Mcp),
    #[command(flatten)]
    Completion(commands::completion::Completion),
}

/// The commands that read or edit the queue, and start no task.
#[derive(Subcommand)]
pub(crate) enum QueueCommand {
    /// Write a new task into the queue, or one for each of many files or lines
    Add(Box<commands::add::Add>),
    /// Show what the runtime is doing, the tasks, and why each one waits
    Status(commands::status::Status),
    /// Show a task's summary, changed files, attempts, checks, verdicts and cost
    Show {
        /// The task
        id: String,
        /// Print every rejection as a line of JSON
        #[arg(long)]
        feedback: bool,
        /// Print its status, its summary and its candidates as one line of JSON
        #[arg(long, conflicts_with = "feedback")]
        json: bool,
    },
    /// Show what went on in one of the queue's runs
    Diagnose(commands::plan::reports::Diagnose),
    /// List what was spent, by task, role and agent
    Costs {
        /// List only each agent's wins, landed tasks and cost for each of those
        #[arg(long)]
        by_agent: bool,
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a result, an attempt or several tasks' work as a diff
    Diff(commands::diff::DiffCommand),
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
    /// Make another of a task's candidates its result, before the merge
    Pick {
        /// The task
        id: String,
        /// The candidate's number, as `praetor show` lists it
        #[arg(value_name = "N")]
        number: u32,
        #[command(flatten)]
        flags: Flags<flags::Forge>,
    },
    /// Send a result back to its agent, for the next run
    Reject(commands::reject::Reject),
    /// Make tasks pending again, and unblock their dependents
    #[command(group = ArgGroup::new("which").required(true).multiple(true))]
    Reset {
        /// The tasks to reset
        #[arg(value_name = "ID", group = "which", conflicts_with_all = ["all_stale", "failed", "labels"])]
        ids: Vec<String>,
        /// Reset every task that is marked as running though its runner is gone
        #[arg(long, group = "which")]
        all_stale: bool,
        /// Reset every task that has failed
        #[arg(long, group = "which", conflicts_with = "all_stale")]
        failed: bool,
        /// Reset the failed, cancelled and stale tasks with this label, but none that is done; may be repeated
        #[arg(long = "label", value_name = "LABEL", group = "which")]
        labels: Vec<String>,
        /// Remove each task's worktree, edits and all, and its branch
        #[arg(long)]
        clean_worktree: bool,
        #[command(flatten)]
        flags: Flags<flags::Forge>,
    },
    /// Stop waiting for rate limits, for example after you change your subscription
    Unpark,
    /// Remove the branches, worktrees, refs and workspaces that finished tasks left
    Gc {
        /// Also remove the work of failed and cancelled tasks and of rejected attempts, for good
        #[arg(long)]
        unmerged: bool,
    },
}

impl QueueCommand {
    /// The settings that the command was given as flags.
    pub(crate) fn flags(&self) -> &[(&'static str, String)] {
        match self {
            Self::Reject(reject) => &reject.flags.0,
            Self::Pick { flags, .. } | Self::Reset { flags, .. } => &flags.0,
            _ => &[],
        }
    }

    /// The ids of the tasks that the command names.
    pub(crate) fn task_ids(&mut self) -> &mut [String] {
        match self {
            Self::Show { id, .. }
            | Self::Logs { id, .. }
            | Self::Open { id }
            | Self::Pick { id, .. } => std::slice::from_mut(id),
            Self::Reject(reject) => std::slice::from_mut(&mut reject.id),
            Self::Diff(diff) => &mut diff.ids,
            Self::Reset { ids, .. } => ids,
            _ => &mut [],
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_declarations_are_consistent() {
        <super::CommandLine as clap::CommandFactory>::command().debug_assert();
    }
}
