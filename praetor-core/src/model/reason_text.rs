//! The words in which a person is told a [`Reason`].

use std::fmt;

use super::{Reason, RedGate};
use crate::base::format_instant;

const BY_ITSELF: &str = " (a run lands an automatic result by itself)";

impl fmt::Display for Reason {
    #[rustfmt::skip]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ByTracker { why } => write!(f, "by its tracker: {why}"),
            Self::DependencyFailed => write!(f, "a task that it depends on failed"),
            Self::BeingWritten => write!(f, "its file is being written"),
            Self::MaxPending { most } =>
                write!(f, "max-pending ({most}) is reached; merge or reject a result"),
            Self::StepLimit { setting, most } => write!(f, "the run has reached {setting} ({most})"),
            Self::BudgetSpent { budget } => write!(f, "the {budget}'s budget is spent"),
            Self::RateLimited { agent, until } =>
                write!(f, "{agent} is rate limited until {}", format_instant(*until)),
            Self::ProviderDown { agent, cause, until } => write!(f,
                "the provider of {agent} is down ({cause}); it is tried again at {}", format_instant(*until)),
            Self::AgentAtCap { agent, most } =>
                write!(f, "{agent} has all the sessions that it may have ({most})"),
            Self::AwaitsAgent => write!(f, "waits for a hook to choose its agent, or for that agent's probe or an MCP server's"),
            Self::Shortage { error } => write!(f, "paused: {error}"),
            Self::PathsOverlap { other } => write!(f, "its paths overlap those of {other}"),
            Self::ParentNotInCheckout { parent, base } => write!(f,
                "the result of {parent} is on {base} but not in your checkout; bring it in first"),
            Self::ParentUncommitted { parent, base } => write!(f,
                "the result of {parent} is in your checkout but not on {base}; commit it first"),
            Self::ParentWithdrawn { parent, name, base } => write!(f,
                "the result of {parent} is not on {base}; bring it back, have it made again with \
                 `praetor reset {name}`, or remove the dependency"),
            Self::CannotStack { parent, obstacle } =>
                write!(f, "cannot start on top of {parent}{obstacle}"),
            Self::HeldByHook { objection } => write!(f, "held by a hook: {objection}"),
            Self::UnheardMessage => write!(f, "its agent has a message to hear"),
            Self::CopyConflicts { files } => write!(f,
                "the agent's edit of {files} conflicts with its unmerged version, so it gets another turn"),
            Self::ToolServerDown { server, cause, until } => write!(f,
                "{server} is down ({cause}); it is tried again at {}", format_instant(*until)),
            Self::ToolServerBroken { server, how, remedy, .. } => write!(f,
                "the MCP server {server} {how}, which is no fault of this task; {remedy}; a task \
                 with `denied_tools: [mcp__{server}]` runs without it, and can mend its files"),
            Self::ToolServerLost { server } =>
                write!(f, "its agent was left without the MCP server {server}"),
            Self::Question { question } => write!(f, "asks: {question}"),
            Self::ParentDidNotLand { parent } =>
                write!(f, "it was built on a result of {parent} that did not land"),
            Self::Outgrown { objection } => write!(f, "{objection}, and goes back to its agent"),
            Self::InMergeQueue { base } => write!(f, "its result is in the merge queue of {base}"),
            Self::BaseIsMoving { base } => write!(f,
                "{base} moved during its checks, so they run again; it lands once {base} stays put"),
            Self::AwaitsTurn { files } => write!(f,
                "waits for its turn at {files}, where another result is being repaired"),
            Self::RedBase(red) => {
                let RedGate { base, commit, objection, gate, mends_another, .. } = &**red;
                if gate == "services" {
                    return write!(f, "{objection}, also without this change; the work goes on when \
                                      it comes up, and `praetor sandbox run -- true` shows its log");
                }
                let at = commit.map(|commit| format!(" at {commit:.10}")).unwrap_or_default();
                write!(f, "{base} is red{at}, without this change: {objection}; \
                           the work is kept until that is mended")?;
                if gate == "setup" { return Ok(()) }
                match mends_another {
                    true => write!(f, "; to have this task mend it, add that command to its `verify` with `&&`"),
                    false => write!(f, ", as by a task whose `verify` is that command"),
                }
            }
            Self::Held { causes, name } => write!(f,
                "{}; release it with `praetor merge {name} --accept-held`", Self::held_because(causes)),
            Self::BuildsOn { parents } =>
                write!(f, "it builds on {parents}, which must be merged first"),
            Self::Redone { why, name } => write!(f,
                "it was redone, because {why}; read `praetor diff {name}`, then merge it again"),
            Self::BranchMoved { approved, name } => write!(f,
                "its branch has moved since {approved:.10} was approved; read `praetor diff {name}`, \
                 then merge it again"),
            Self::EmptyResult { answer } => write!(f, "waits for `praetor merge`, with {answer}"),
            Self::CheckoutEdited { files } => write!(f,
                "your own edits overlap it in {files}; set them aside, then `praetor merge` or any run applies it"),
            Self::EditsInTheWay { files } => write!(f,
                "your uncommitted edits overlap it in {files}; commit or stash just those, then \
                 `praetor merge`{BY_ITSELF}"),
            Self::GatesUnreadable { base, error } => write!(f,
                "the gates of {base} cannot be read: {error}; commit a mended file, then \
                 `praetor merge`{BY_ITSELF}"),
            Self::GitBusy { operation, base } =>
                write!(f, "finish your {operation} on {base}, then `praetor merge`{BY_ITSELF}"),
            Self::GitLocked { lock } => write!(f,
                "git has left {lock}; remove it if no git command is running, then `praetor merge`{BY_ITSELF}"),
            Self::PullRequestNotAllowed { asker } => write!(f,
                "{asker} asks for a pull request, which pushes with your credentials; agree with \
                 `--merge-strategy pr` or `praetor config set merge-strategy pr --project .`, or keep \
                 the result here with `--merge-strategy manual`"),
            Self::HoldsDropped { from } => write!(f,
                "it holds a commit that was forced off {from}, and gets a new pull request once its \
                 parents are free of that"),
            Self::AwaitsPush => write!(f, "its result has passed, and is to be pushed; `praetor sync` or any run does that"),
            Self::InPullRequest { note: None } => write!(f, "its pull request is open"),
            Self::InPullRequest { note: Some(note) } => write!(f, "its pull request is open; {note}"),
            Self::ForgeUnusable { error, is_temporary: true } =>
                write!(f, "pull requests wait until the forge is back: {error}"),
            Self::ForgeUnusable { error, is_temporary: false } =>
                write!(f, "pull requests wait: {error}; put that right, then `praetor sync`"),
            Self::ForgeRefused { error } => write!(f, "{error}; `praetor sync` tries again"),
            Self::ParentNotPushed { parents } =>
                write!(f, "it builds on {parents}, whose result must be pushed first"),
            Self::SeveralParents { parents } => write!(f,
                "it builds on {parents}, and its pull request opens once all but one of those are merged"),
            Self::ParentCancelled { parent, name } => write!(f,
                "it builds on {parent}, which is cancelled; `praetor reset {name}` has both made again"),
            Self::MergedIntoParent { parent } =>
                write!(f, "it is merged into the branch of {parent}, and is done when that is"),
            Self::TakenOffParent { parent, name } => write!(f,
                "it was merged into the branch of {parent}, and then reverted or dropped there; \
                 `praetor reset {name}` has it made again"),
            Self::NeedsRebase { from, objection, branch, name } => write!(f,
                "it holds a commit that was forced off {from}, and without that {objection}; rebase \
                 {branch} and push it by force, or have it run again without people's commits by \
                 `praetor reset {name}`"),
            Self::RemoteBranchGone { branch, remote } => write!(f,
                "{branch} is gone from {remote}, and the base branch lacks its work; cancel or reset it"),
            Self::RoundsUsed { objection, rounds } => write!(f,
                "{objection}, and pull-request-rounds ({rounds}) is reached; see to it yourself, or raise that"),
            Self::NeedsPerson { objection } =>
                write!(f, "{objection}, and a task that runs a command has no agent for that"),
            Self::NotMended { jobs } => write!(f,
                "CI failed on its pull request, and its agent changed nothing: {jobs}; run that again, or push a fix"),
            Self::RevisionFailed { cause } => write!(f,
                "{cause}; push a fix to its branch, or have it tried again with `praetor merge --retry`"),
            Self::RejectedUnchanged => write!(f,
                "nothing has changed since it was rejected; reject it again, push a fix, or accept it with `praetor merge --retry`"),
            Self::PullRequestClosed => write!(f, "its pull request was closed"),
            Self::BranchGone { branch, kept } => write!(f,
                "its branch is gone; `git branch {branch} {kept:.10}` brings the result back"),
            Self::WorktreeEdited { folder, files } =>
                write!(f, "{folder} has uncommitted edits in {files}; commit them first"),
            Self::WouldDropCommits { objection } =>
                write!(f, "{objection}, and running it again would drop your commits; resolve that on its branch, or reset it"),
            Self::NoAgentForRepair { objection: Some(objection), cause } =>
                write!(f, "{objection}; no agent could take it back: {cause}"),
            Self::NoAgentForRepair { objection: None, cause } =>
                write!(f, "no agent could take it back: {cause}"),
            Self::HandedOver { cause, folder, base, name } => write!(f,
                "{cause}; in {folder}, run `git merge {base}`, put it right and commit, then \
                 `praetor merge --retry {name}`"),
            Self::Needs { parents } => write!(f, "needs {parents}"),
            Self::MarkedBlocked => write!(f, "its file says so; `praetor reset` releases it"),
            Self::WaitsFor { parents, also: None } => write!(f, "waits for {parents}"),
            Self::WaitsFor { parents, also: Some(also) } =>
                write!(f, "waits for {parents}; it {also}"),
            Self::OtherRunsAlone { other } => write!(f, "waits for {other}, which runs alone"),
            Self::RunsAlone => write!(f, "runs alone, once the others finish"),
            Self::RunnerGone => write!(f, "its runner is gone; the next run resumes it"),
            Self::BeingJudged => write!(f, "its work is being checked"),
            Self::BeingDelivered => write!(f, "its result has passed, and is being delivered"),
            Self::AwaitsMerge => write!(f, "waits for `praetor merge`"),
            Self::AgentDown { error: text }
            | Self::BudgetRanOut { error: text }
            | Self::HostError { error: text }
            | Self::Rejected { objection: text, .. }
            | Self::Unchanged { answer: text }
            | Self::Words { text } => f.write_str(text),
        }
    }
}

impl Reason {
    /// The words for a hold, without its remedy. Each cause completes the words "it …".
    pub(crate) fn held_because(causes: &[String]) -> String {
        format!("held, because it {}", causes.join("; "))
    }
}
