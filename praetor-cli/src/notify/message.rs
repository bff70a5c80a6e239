//! What a notification says, as data and in words.

use std::collections::BTreeMap;

use praetor_core::{
    Error, Halt, Proposal, RunOutcome, Runtime, Source, Status, TaskStatus, printable,
};
use serde::Serialize;
use serde_json::{Value, json};

/// How many items the JSON has.
const MAX_ITEMS: usize = 100;
/// How many items the words have. Together with the next, it keeps them within ntfy's 4,096 bytes.
const MAX_LINES: usize = 8;
const LINE_BYTES: usize = 300;
const TEXT_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Occasion {
    RunEnded,
    Drained,
    Stalled,
    NeedsPerson,
}

/// In the order in which a message lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Agent,
    Budget,
    Obstacle,
    Question,
    Held,
    MergeFailed,
    Failed,
    Proposal,
    Review,
    /// It makes a message due, and is not listed in it.
    Drained,
}

impl Kind {
    pub(super) fn is_stall(self) -> bool {
        matches!(self, Self::Agent | Self::Budget | Self::Obstacle)
    }
}

/// One thing that stalls the run or waits for a person.
#[derive(Serialize)]
pub(super) struct Item {
    pub(super) kind: Kind,
    task: Option<String>,
    pub(super) text: String,
    /// The task, agent, obstacle or proposal that it is about. A later item of the same kind replaces it.
    #[serde(skip)]
    pub(super) subject: String,
}

impl Item {
    pub(super) fn new(kind: Kind, task: Option<&str>, text: &str) -> Self {
        let text = cut(&printable(text), TEXT_BYTES);
        Self { kind, task: task.map(Into::into), text, subject: task.unwrap_or_default().into() }
    }

    pub(super) fn of_agent(agent: &str, reason: &str) -> Self {
        let text = format!("{agent} is unavailable: {reason}");
        Self { subject: agent.into(), ..Self::new(Kind::Agent, None, &text) }
    }

    pub(super) fn of_obstacle(task: Option<&str>, reason: &str) -> Self {
        Self { subject: reason.into(), ..Self::new(Kind::Obstacle, task, reason) }
    }

    pub(super) fn of_halt(halt: Halt, words: &str) -> Self {
        let kind = match halt {
            Halt::Budget | Halt::TimeLimit | Halt::StepLimit => Kind::Budget,
            Halt::RedBase | Halt::Forge => Kind::Obstacle,
            _ => Kind::Agent,
        };
        Self::new(kind, None, words)
    }

    pub(super) fn of_proposal(proposal: &Proposal) -> Self {
        let item = Self::new(Kind::Proposal, Some(&proposal.after), &proposal.id);
        Self { subject: proposal.id.clone(), ..item }
    }

    /// What a task needs of a person, if anything.
    pub(super) fn of_task(task: &TaskStatus) -> Option<Self> {
        let reason = task.reason.as_deref().unwrap_or_default();
        let (kind, text) = match (task.status, &task.question) {
            (_, Some(question)) => (Kind::Question, question.as_str()),
            (Status::Failed, _) => (Kind::Failed, reason),
            (Status::MergeFailed, _) => (Kind::MergeFailed, reason),
            (Status::PendingMerge, _) if !task.held.is_empty() => (Kind::Held, reason),
            (Status::PendingMerge, _) if task.obstructed => (Kind::Obstacle, reason),
            (Status::PendingMerge, _) if task.awaits_only_merge => (Kind::Review, &*task.title),
            (Status::PendingMerge, _) if let Some(url) = &task.pull_request => {
                return Some(Self::new(
                    Kind::Review,
                    Some(task.id.as_str()),
                    &format!("{url}: {reason}"),
                ));
            }
            (Status::PendingMerge, _) => (Kind::Review, reason),
            _ => return None,
        };
        Some(Self::new(kind, Some(task.id.as_str()), text))
    }

    /// Why a task that is ready does not start, if it has a reason.
    pub(super) fn of_ready_task(task: &TaskStatus) -> Option<Self> {
        Some(Self::new(Kind::Obstacle, Some(task.id.as_str()), task.reason.as_ref()?))
    }

    fn line(&self) -> String {
        let verb = match self.kind {
            Kind::Question => "asks",
            Kind::MergeFailed => "could not be merged",
            Kind::Failed => "failed",
            Kind::Proposal => "proposes",
            Kind::Review => "waits for review",
            _ => "waits",
        };
        let about = self.task.as_ref().map(|task| format!("{task} {verb}: ")).unwrap_or_default();
        format!("- {}", one_line(&(about + &self.text)).trim_end_matches(':'))
    }
}

#[derive(Serialize)]
pub(super) struct Message {
    event: Occasion,
    time: String,
    project: String,
    source: String,
    outcome: Option<RunOutcome>,
    error: Option<String>,
    /// How many tasks have each status.
    counts: BTreeMap<&'static str, usize>,
    items: Vec<Item>,
    /// How many items are left out.
    more: usize,
    /// The project's folder, and the plan if it is one.
    #[serde(skip)]
    name: String,
}

impl Message {
    pub(super) fn new(runtime: &Runtime, source: &Source, event: Occasion) -> Self {
        let root = runtime.project().root();
        let plan = source.plan().map(|plan| format!(", plan {}", plan.slug())).unwrap_or_default();
        Self {
            event,
            time: format!("{:.0}", jiff::Timestamp::now()),
            project: root.to_string_lossy().into(),
            source: source.name().into(),
            outcome: None,
            error: None,
            counts: BTreeMap::new(),
            items: Vec::new(),
            more: 0,
            name: format!("{}{plan}", root.file_name().unwrap_or_default().display()),
        }
    }

    pub(super) fn occasion(self, event: Occasion) -> Self {
        Self { event, ..self }
    }

    pub(super) fn ending(self, outcome: Option<RunOutcome>, error: Option<&Error>) -> Self {
        let error = error.map(|error| cut(&printable(&error.to_string()), TEXT_BYTES));
        Self { outcome, error, ..self }
    }

    pub(super) fn counts(mut self, tasks: &[TaskStatus]) -> Self {
        tasks.iter().for_each(|task| *self.counts.entry(task.status.name()).or_default() += 1);
        self
    }

    pub(super) fn items(self, mut items: Vec<Item>) -> Self {
        items.sort_by_key(|item| item.kind);
        // One outage is the reason of every task that waits for it.
        items.dedup_by(|a, b| a.kind.is_stall() && a.text == b.text);
        let more = items.drain(MAX_ITEMS.min(items.len())..).count();
        Self { items, more, ..self }
    }

    /// What the `notify` command reads.
    pub(super) fn json(&self) -> Value {
        let mut json = json!(self);
        json["text"] = self.text().into();
        json
    }

    /// A headline, then a line for each of the first items.
    pub(super) fn text(&self) -> String {
        let what = match (self.event, self.outcome) {
            _ if self.error.is_some() => "the run ended with an error",
            (Occasion::RunEnded, Some(RunOutcome::Interrupted)) => "the run was interrupted",
            (Occasion::RunEnded, _) => "the run ended",
            (Occasion::Drained, _) => "the loop has nothing left to do",
            (Occasion::Stalled, _) => "work has stalled",
            (Occasion::NeedsPerson, _) => "the run needs you",
        };
        let counts: Vec<_> =
            self.counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
        let counts =
            if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(", ")) };
        let mut lines = vec![format!("praetor in {}: {what}{counts}", one_line(&self.name))];
        lines.extend(self.error.iter().map(|error| format!("- {}", one_line(error))));
        lines.extend(self.items.iter().take(MAX_LINES).map(Item::line));
        if let more @ 1.. = self.items.len().saturating_sub(MAX_LINES) + self.more {
            lines.push(format!("… and {more} more"));
        }
        lines.join("\n")
    }
}

/// A task's text must not pass for a line of praetor's own.
fn one_line(text: &str) -> String {
    cut(&printable(text).split_whitespace().collect::<Vec<_>>().join(" "), LINE_BYTES)
}

pub(super) fn cut(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}
