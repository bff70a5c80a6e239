//! Follows work while it runs: its events go to the terminal, and signals go to it.

use std::time::Duration;

use praetor_core::{Cancel, Error, ErrorKind, Event, EventKind, Events, Result, Status, Urgency};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::terminal::{self, BAD, BOLD, GOOD, Text, WARY};

/// How long killed work gets to record where it stood. The next run recovers either way.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Drives `work` to its end, showing each event. Each Ctrl-C makes the request to stop more urgent.
pub(crate) async fn follow<T>(
    mut events: Events,
    cancel: &Cancel,
    mut show: impl FnMut(&Event),
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let listen = |kind| {
        signal(kind)
            .map_err(|why| Error::new(ErrorKind::Host, format!("cannot watch signals: {why}")))
    };
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let overdue = async {
        cancel.reached(Urgency::Kill).await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    tokio::pin!(work, overdue);
    let outcome = loop {
        tokio::select! {
            biased;
            _ = interrupt.recv() => escalate(cancel),
            // Whoever sends this will not wait for an agent to finish.
            _ = terminate.recv() => {
                cancel.request(Urgency::Drain);
                escalate(cancel);
            }
            Some(event) = events.next() => show(&event),
            outcome = &mut work => break outcome,
            () = &mut overdue => std::process::exit(Exit::INTERRUPTED.0.into()),
        }
    };
    std::iter::from_fn(|| events.try_next()).for_each(|event| show(&event));
    outcome
}

fn escalate(cancel: &Cancel) {
    let (urgency, notice) = match (cancel.is(Urgency::Drain), cancel.is(Urgency::NextPhase)) {
        (false, _) => (Urgency::Drain, "letting running tasks finish; Ctrl-C again cancels them"),
        (true, false) => (Urgency::NextPhase, "cancelling at the next phase; Ctrl-C again kills"),
        (true, true) => (Urgency::Kill, "killing all work; `praetor run` resumes it"),
    };
    cancel.request(urgency);
    terminal::note(notice);
}

/// Prints an event as `[name] id`. Scripts match those lines, so all else goes beneath them.
pub(crate) fn announce(event: &Event) {
    let (name, style, detail) = match &event.kind {
        EventKind::RunStarted => ("drain_started", BOLD, None),
        EventKind::RunFinished => ("drain_finished", BOLD, None),
        EventKind::AttemptStarted { .. } => ("task_dispatched", BOLD, None),
        EventKind::Accepted { .. } => ("task_completed", GOOD, None),
        EventKind::Rejected(feedback) => ("attempt_rejected", WARY, Some(&feedback.reason)),
        EventKind::MergeStarted => ("merge_started", BOLD, None),
        EventKind::Merged { .. } => ("merge_succeeded", GOOD, None),
        EventKind::Status { to: Status::Failed, .. } => ("task_failed", BAD, None),
        EventKind::Status { to: Status::Blocked, .. } => ("task_blocked", BAD, None),
        EventKind::Status { to: Status::MergeFailed, .. } => ("merge_failed", BAD, None),
        EventKind::Status { to: Status::PendingMerge, reason, .. } => {
            ("task_pending_merge", WARY, reason.as_ref())
        }
        _ => return remark(event),
    };
    let task = event.task.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
    let line = Text::new().styled(style, format!("[{name}]")).line(task);
    line.detail(detail.map_or("", String::as_str)).tell();
}

/// Prints an event if it is something that a person should know.
pub(crate) fn remark(event: &Event) {
    match (&event.kind, &event.task) {
        (EventKind::Notice { message, .. }, Some(id)) => terminal::note(format!("{id}: {message}")),
        (EventKind::Notice { message, .. }, None) => terminal::note(message),
        (EventKind::SignedIn { agent, auth, .. }, _) => {
            terminal::note(format!("{agent} signs in by {auth}"));
        }
        _ => {}
    }
}
