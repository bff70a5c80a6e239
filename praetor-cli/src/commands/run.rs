//! Commands that run tasks.

use std::time::{Duration, Instant};

use praetor_core::{
    Cancel, Event, EventKind, MergeStrategy, Project, Result, Runtime, Source, Status, Summary,
    TaskFilter, Urgency,
};

use super::summary::{summarize, summarize_only};
use crate::exit::Exit;
use crate::locate::run_queue;
use crate::terminal::{self, Text};
use crate::wiring::Wiring;
use crate::{footer, notify, progress, screen};

const REDRAW: Duration = Duration::from_millis(200);

pub(crate) async fn run(
    wiring: &Wiring,
    project: Project,
    only: Option<TaskFilter>,
    flags: &[(&str, String)],
) -> Result<Exit> {
    let (cancel, queue) = (Cancel::new(), Source::queue());
    let runtime = wiring.runtime_for_work(project, flags, cancel.clone())?;
    let work = run_queue(&runtime, only.clone());
    let ran = watch(&runtime, &cancel, &queue, progress::print_event, work).await;
    show_summary(ran, |summary| summarize_only(summary, &queue, only.as_ref()).print())
        .map(|summary| Exit::from(summary.outcome()))
}

pub(crate) async fn sync(
    wiring: &Wiring,
    project: Project,
    plan: Option<&str>,
    flags: &[(&str, String)],
) -> Result<Exit> {
    let cancel = Cancel::new();
    let runtime = wiring.runtime_for_work(project, flags, cancel.clone())?;
    let plan = plan.map(|slug| runtime.plan(slug)).transpose()?;
    let source = plan.map_or_else(Source::queue, |plan| plan.source());
    let work = runtime.sync(&source);
    let synced =
        progress::follow(runtime.subscribe(), &cancel, Urgency::Drain, progress::print_event, work)
            .await;
    let mut summary = show_summary(synced, |summary| summarize(summary, &source).print())?;
    // A task that failed before it had a pull request is no failure of this command.
    summary.tasks.retain(|task| {
        matches!(task.status, Status::PendingMerge | Status::MergeFailed)
            && task.merge_strategy == MergeStrategy::Pr
    });
    Ok(Exit::from(summary.outcome()))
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
    let work = notify::during(runtime, source, work);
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
