//! Commands that run tasks or land their results.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use praetor_core::{
    Cancel, Event, EventKind, Merge, Project, Result, Runtime, Source, Status, Summary, TaskStatus,
    Urgency,
};

use crate::exit::Exit;
use crate::locate::SourceName;
use crate::terminal::{self, Text, say};
use crate::wiring::Wiring;
use crate::{footer, progress, screen};

/// How many open tasks a summary names.
const MAX_NAMES: usize = 30;
const REDRAW: Duration = Duration::from_millis(200);

pub(crate) async fn run(
    wiring: &Wiring,
    project: Project,
    flags: &[(&str, String)],
) -> Result<Exit> {
    let (cancel, queue) = (Cancel::new(), Source::queue());
    let runtime = wiring.runtime_for_work(project, flags, cancel.clone())?;
    show_summary(drain(&runtime, &cancel, &queue).await, |summary| {
        summarize(summary, &queue).print()
    })
    .map(|summary| Exit::from(summary.outcome()))
}

/// Shows a run's summary, even if the push after it has failed.
pub(super) fn show_summary(
    ran: Result<Summary>,
    show: impl FnOnce(&Summary) -> Result<()>,
) -> Result<Summary> {
    ran.as_ref().map_or_else(Summary::before, Some).map(show).transpose()?;
    ran
}

/// Runs the queue or a plan, and shows its events.
pub(super) async fn drain(runtime: &Runtime, cancel: &Cancel, source: &Source) -> Result<Summary> {
    watch(runtime, cancel, source, progress::print_event, runtime.run(source)).await
}

/// Drives a run. A terminal also gets a live line for each session, and the run's totals at the end.
pub(super) async fn watch(
    runtime: &Runtime,
    cancel: &Cancel,
    source: &Source,
    mut show: impl FnMut(&Event),
    work: impl Future<Output = Result<Summary>>,
) -> Result<Summary> {
    let _windows = super::tmux::watch(runtime, source).await?;
    if !footer::is_possible() {
        return progress::follow(runtime.subscribe(), cancel, Urgency::Drain, show, work).await;
    }
    let (mut totals, is_busy) = (screen::Totals::new(), tokio::sync::watch::Sender::new(true));
    let show = |event: &Event| {
        totals.count(event);
        is_busy.send_modify(|busy| {
            *busy = event.kind == EventKind::Woke || *busy && event.kind != EventKind::Drained
        });
        show(event)
    };
    let redraw = async {
        let mut busy_changes = is_busy.subscribe();
        loop {
            let (began, busy) = (Instant::now(), *busy_changes.borrow_and_update());
            if let Ok(overview) = runtime.overview(source) {
                terminal::show_footer(screen::progress(&overview, footer::size().0, busy));
            }
            // With very many tasks, drawing must not become the main work.
            tokio::time::sleep(REDRAW.max(began.elapsed() * 20)).await;
            if !busy {
                let _ = busy_changes.changed().await;
            }
        }
    };
    let summary = tokio::select! {
        summary = progress::follow(runtime.subscribe(), cancel, Urgency::Drain, show, work) => summary,
        never = redraw => never,
    };
    terminal::show_footer(Text::new());
    summary.inspect(|_| totals.text().eprint())
}

/// How many tasks have each status, what became of those that are open, and what to type next.
pub(crate) fn summarize(summary: &Summary, source: &Source) -> Text {
    let mut text = super::status::status_counts(&summary.tasks);
    let is_open = |task: &&TaskStatus| !matches!(task.status, Status::Done | Status::Cancelled);
    let mut open: Vec<_> = summary.tasks.iter().filter(is_open).collect();
    // Failed tasks come before those that wait for them.
    open.sort_by_key(|task| matches!(task.status, Status::Pending | Status::Blocked));
    for task in open.iter().take(MAX_NAMES) {
        let reason = task.reason.as_ref().map(|why| format!(": {}", why.replace('\n', "\n    ")));
        text = text.plain(format!("  {} ", task.id));
        text = text.styled(terminal::colour(task.status), task.status);
        text = text.line(reason.unwrap_or_default());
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
    let first = |status| {
        open.iter().find(|task| task.status == status).map(|task| source.qualify(&task.id))
    };
    let (run, is_plan) = (command("run"), source.plan().is_some());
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
        first(Status::PendingMerge).map(|id| {
            let (which, what) = if is_plan {
                (&*id, "it, unless it is held")
            } else {
                ("--all", "what is not held")
            };
            format!("`praetor diff {id}` shows one; `praetor merge {which}` lands {what}")
        }),
        (first(Status::PendingMerge).and(first(Status::Pending)).filter(|_| !summary.interrupted))
            .map(|_| format!("{run} goes on after the merge; with --stack it need not wait")),
        summary.halted.as_ref().map(|(_, why)| format!("{run} goes on once this is past: {why}")),
        (summary.interrupted && !open.is_empty()).then(|| format!("{run} goes on from here")),
    ];
    steps.into_iter().flatten().fold(text, |text, step| text.line(format!("Next: {step}")))
}

pub(crate) async fn merge(
    wiring: &Wiring,
    project: Project,
    source_name: &SourceName,
    flags: &[(&str, String)],
    merge: Merge,
) -> Result<Exit> {
    let cancel = Cancel::new();
    let runtime = wiring.runtime_for_work(project, flags, cancel.clone())?;
    let source = source_name.source(&runtime)?;
    let (mut landed, mut finished) = (HashSet::new(), HashSet::new());
    let show = |event: &Event| match (&event.kind, &event.task) {
        (EventKind::Merged { commit, .. }, Some(id)) => {
            // Said at once, since the checks of the next one may take long.
            let _ = say(format!("Merged {id} ({commit})"));
            landed.insert(id.clone());
        }
        (EventKind::Unchanged { reason, .. }, Some(id)) => {
            let _ = say(format!("Merged {id} ({reason})"));
            landed.insert(id.clone());
        }
        (EventKind::Status { to: Status::Done, .. }, Some(id)) => _ = finished.insert(id.clone()),
        (EventKind::Rejected(_) | EventKind::AttemptStarted { .. }, _) => {
            progress::print_event(event)
        }
        _ => progress::print_notice(&event.kind, event.task.as_deref()),
    };
    let work = runtime.merge(&source, merge);
    let merged = progress::follow(runtime.subscribe(), &cancel, Urgency::Drain, show, work).await;
    let skipped = merged.as_ref().map(|merged| merged.skipped.clone()).unwrap_or_default();
    show_summary(merged.map(|merged| merged.summary), |summary| {
        list_merged(summary, &skipped, &landed, &finished)
    })
    .map(|summary| Exit::from(summary.outcome()))
}

/// Prints what became of each task. Those in `landed` were reported as they landed; `finished`
/// holds every task that became done during this merge.
fn list_merged(
    summary: &Summary,
    skipped: &[TaskStatus],
    landed: &HashSet<String>,
    finished: &HashSet<String>,
) -> Result<()> {
    for TaskStatus { id, status, .. } in skipped {
        let remedy = if *status == Status::MergeFailed { "; add --retry" } else { "" };
        say(format!("Skipping {id}: it is {status}{remedy}"))?;
    }
    for TaskStatus { id, status, reason, .. } in &summary.tasks {
        let reason = reason.clone().unwrap_or_else(|| format!("it is {status}"));
        match status {
            Status::Done if landed.contains(id.as_str()) => {}
            Status::Done if finished.contains(id.as_str()) => {
                say(format!("Applied {id} to the checkout"))?
            }
            Status::MergeFailed => say(format!("Merge failed for {id}: {reason}"))?,
            _ => say(format!("Skipping {id}: {reason}"))?,
        }
    }
    if skipped.is_empty() && summary.tasks.is_empty() {
        say("Nothing waits for a merge")?;
    }
    Ok(())
}
