//! The command that lands waiting results.

use std::collections::HashSet;

use praetor_core::{
    Cancel, Event, EventKind, Merge, Project, Result, Status, Summary, TaskStatus, Urgency,
};

use super::run::show_summary;
use crate::exit::Exit;
use crate::locate::SourceName;
use crate::progress;
use crate::terminal::say;
use crate::wiring::Wiring;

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
    for TaskStatus { id, status, reason, pull_request, held, .. } in &summary.tasks {
        let reason = reason.clone().unwrap_or_else(|| format!("it is {status}"));
        match status {
            Status::Done if landed.contains(id.as_str()) => {}
            Status::Done if finished.contains(id.as_str()) => {
                say(format!("Applied {id} to the checkout"))?
            }
            Status::MergeFailed => say(format!("Merge failed for {id}: {reason}"))?,
            Status::PendingMerge
                if let Some(url) = pull_request
                    && held.is_empty() =>
            {
                say(format!("Left {id} to the forge, at {url}: {reason}"))?
            }
            _ => say(format!("Skipping {id}: {reason}"))?,
        }
    }
    if skipped.is_empty() && summary.tasks.is_empty() {
        say("Nothing waits for a merge")?;
    }
    Ok(())
}
