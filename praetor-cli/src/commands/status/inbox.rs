//! What `praetor status` says of the work that failures, questions and results hold up.

use std::collections::HashMap;

use praetor_core::{InboxItem, InboxKind, Overview, Source, Status, TaskStatus};

use crate::table::{cell, counted, some_of};
use crate::terminal::{BOLD, Text};

/// How many items are listed.
const MOST_ITEMS: usize = 5;
const CAUSE_COLUMNS: usize = 100;

/// What a task holds up and what holds it up, where its reason does not say so.
pub(super) fn relations(task: &TaskStatus, statuses: &HashMap<&str, Status>) -> Vec<String> {
    let named = |id: &str| statuses.get(id).map_or(id.into(), |status| format!("{id} ({status})"));
    let causes: Vec<_> = task.blocked_by.iter().map(|id| named(id.as_str())).collect();
    let is_parent = |cause: &str| task.depends_on.iter().any(|parent| parent == cause);
    let cause = match task.status {
        _ if causes.is_empty() => None,
        Status::PendingMerge if task.awaits_only_merge => Some("builds on"),
        Status::Pending | Status::Blocked => {
            task.blocked_by.iter().any(|id| !is_parent(id.as_str())).then_some("held up by")
        }
        _ => None,
    };
    let cause = cause.map(|words| format!("{words} {}", some_of(&causes)));
    let blocks = (task.blocks > 0).then(|| format!("blocks {}", counted(task.blocks, "task")));
    cause.into_iter().chain(blocks).collect()
}

/// The items that hold work up or have several tasks, each with the command that sees to it.
pub(super) fn first_items(overview: &Overview, source: &Source) -> Text {
    let items: Vec<_> =
        overview.inbox.iter().filter(|item| item.blocks > 0 || item.tasks.len() > 1).collect();
    if items.is_empty() {
        return Text::new();
    }
    let mut text = Text::new().styled(BOLD, "Needs you first").line("");
    for item in items.iter().take(MOST_ITEMS) {
        let ids: Vec<_> = item.tasks.iter().map(|task| task.id.as_str()).collect();
        let blocks = match item.blocks {
            0 => String::new(),
            count => format!("; blocks {}", counted(count, "task")),
        };
        text = text.line(format!("- {}: {}{blocks}", some_of(&ids), summary(item)));
        text = text.detail(&cell(item.cause.as_deref().unwrap_or_default(), CAUSE_COLUMNS));
        text = text.detail(&remedy(item, overview, source).unwrap_or_default());
    }
    if let more @ 1.. = items.len().saturating_sub(MOST_ITEMS) {
        text = text.line(format!("… and {more} more; `praetor ui` lists them"));
    }
    text.line("")
}

fn summary(item: &InboxItem) -> String {
    match (item.kind, item.tasks.len()) {
        (InboxKind::Question, _) => "asks a question".into(),
        (InboxKind::Held, 1) => "its result is held".into(),
        (InboxKind::Held, count) => format!("a stack of {count} results, with a held change"),
        (InboxKind::Result, 1) => "its result waits".into(),
        (InboxKind::Result, count) => format!("a stack of {count} results"),
        (InboxKind::Failure, 1) => "failed".into(),
        (InboxKind::Failure, count) => format!("{count} failed with one cause"),
        (InboxKind::Cancelled, _) => "cancelled".into(),
        _ => "cannot go on".into(),
    }
}

/// The command that retries a whole group of failed tasks.
fn remedy(item: &InboxItem, overview: &Overview, source: &Source) -> Option<String> {
    let [first, _, ..] = &item.tasks[..] else { return None };
    let status = overview.tasks.iter().find(|task| task.id == first.id)?.status;
    let names: Vec<_> = item.tasks.iter().map(|task| source.qualify(&task.id)).collect();
    (status == Status::Failed).then(|| format!("`praetor reset {}` retries them", names.join(" ")))
}
