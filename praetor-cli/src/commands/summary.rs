//! What a run says at its end.

use praetor_core::{MergeStrategy, Source, Status, Summary, TaskFilter, TaskStatus};

use crate::terminal::{self, Text};

/// How many open tasks a summary names.
const MAX_NAMES: usize = 30;
/// How many tasks it names for each flaky check.
const MAX_FLAKES: usize = 5;

/// How many tasks have each status, what became of those that are open, and what to type next.
pub(crate) fn summarize(summary: &Summary, source: &Source) -> Text {
    summarize_only(summary, source, None)
}

/// The same for a run that may have had a filter, which the commands that it suggests then keep to.
pub(crate) fn summarize_only(
    summary: &Summary,
    source: &Source,
    only: Option<&TaskFilter>,
) -> Text {
    let mut text = super::status::status_counts(&summary.tasks);
    let is_open = |task: &&TaskStatus| !matches!(task.status, Status::Done | Status::Cancelled);
    let mut open: Vec<_> = summary.tasks.iter().filter(is_open).collect();
    // Failed tasks come before those that wait for them.
    open.sort_by_key(|task| matches!(task.status, Status::Pending | Status::Blocked));
    for task in open.iter().take(MAX_NAMES) {
        // What halted the run is said once, at the end.
        let halt = summary.halted.as_ref().map(|(_, why)| why);
        let reason = task.reason.as_ref().filter(|why| Some(*why) != halt);
        let reason = reason.map(|why| format!(": {}", why.replace('\n', "\n    ")));
        text = text.plain(format!("  {} ", task.id));
        text = text.styled(terminal::colour(task.status), task.status);
        text = text.line(reason.unwrap_or_default());
        text = task.pull_request.iter().fold(text, |text, url| text.line(format!("    {url}")));
    }
    let command = |verb| match source.plan() {
        Some(plan) => format!("`praetor plan {verb} {}`", plan.slug()),
        None => format!("`praetor {verb}`"),
    };
    if open.len() > MAX_NAMES {
        text = text.line(format!(
            "  … and {} more; see {}",
            open.len() - MAX_NAMES,
            command("status")
        ));
    }
    for (check, tasks) in &summary.flakes {
        let more = tasks
            .len()
            .checked_sub(MAX_FLAKES)
            .filter(|more| *more > 0)
            .map(|more| format!(" and {more} more"));
        let named = tasks[..tasks.len().min(MAX_FLAKES)].join(", ") + &more.unwrap_or_default();
        text = text
            .line(format!("Flaky: {check} failed and then passed on the same tree, for {named}"));
    }
    let first = |status| {
        open.iter().find(|task| task.status == status).map(|task| source.qualify(&task.id))
    };
    let waiting = |is_on_forge| {
        let waits = |task: &&&TaskStatus| {
            let is_for_one = task.merge_strategy == MergeStrategy::Pr;
            task.status == Status::PendingMerge
                && is_for_one == is_on_forge
                && (!is_for_one || task.held.is_empty())
        };
        open.iter().find(waits).map(|task| source.qualify(&task.id))
    };
    let sync = source.plan().map(|plan| format!(" --plan {}", plan.slug())).unwrap_or_default();
    let has_pull_requests = summary.tasks.iter().any(|task| task.pull_request.is_some());
    let run = only.map_or_else(|| command("run"), |only| format!("`praetor run {only}`"));
    let is_plan = source.plan().is_some();
    let has_canary = open.iter().any(|task| task.canary && task.status == Status::PendingMerge);
    let or_stack = if has_canary { "" } else { "; with --stack it need not wait" };
    let steps = [
        first(Status::Failed).map(|id| {
            let again = if is_plan { run.clone() } else { format!("`praetor reset {id}`") };
            format!("`praetor logs {id}` shows why; {again} tries again")
        }),
        open.iter().find(|task| task.question.is_some()).map(|task| {
            format!(
                "`praetor answer {} TEXT` answers it; {run} then goes on",
                source.qualify(&task.id)
            )
        }),
        waiting(true).map(|_| {
            format!(
                "`praetor sync{sync}` follows the pull requests once; `praetor loop` keeps at it"
            )
        }),
        (has_pull_requests
            && !summary.interrupted
            && summary.halted.is_none()
            && open.iter().any(|task| task.ready))
        .then(|| format!("{run} starts the tasks that are ready")),
        waiting(false).map(|id| {
            let task = open.iter().find(|task| task.id.as_str() == id);
            let labels = only.zip(task).and_then(|(only, task)| only.by_labels(&task.labels));
            let (which, what) = match labels {
                Some(labels) => (labels.to_string(), "what is not held"),
                None if is_plan || only.is_some() => (id.clone(), "it, unless it is held"),
                None => ("--all".into(), "what is not held"),
            };
            format!("`praetor diff {id}` shows one; `praetor merge {which}` lands {what}")
        }),
        (first(Status::PendingMerge).and(first(Status::Pending)).filter(|_| !summary.interrupted))
            .map(|_| format!("{run} goes on after the merge{or_stack}")),
        summary.halted.as_ref().map(|(_, why)| format!("{run} goes on once this is past: {why}")),
        (summary.interrupted && !open.is_empty()).then(|| format!("{run} goes on from here")),
    ];
    steps.into_iter().flatten().fold(text, |text, step| text.line(format!("Next: {step}")))
}
