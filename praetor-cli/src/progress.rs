//! Follows work while it runs: its events go to the terminal, and signals go to it.

use std::time::{Duration, SystemTime};

use praetor_core::workers::WorkerStatus;
use praetor_core::{
    Cancel, Error, ErrorKind, Event, EventKind, Events, Result, StallAction, Status, Urgency,
};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;
use crate::terminal::{self, BAD, BOLD, GOOD, Text, WARNING};

/// How long killed work gets to record where it stood. The next run recovers either way.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Drives `work` to its end, showing each event. The first Ctrl-C asks for `first`, and each
/// further one is more urgent.
pub(crate) async fn follow<T>(
    mut events: Events,
    cancel: &Cancel,
    first: Urgency,
    mut show: impl FnMut(&Event),
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let work = until_stopped(cancel, first, work);
    tokio::pin!(work);
    let outcome = loop {
        tokio::select! {
            biased;
            outcome = &mut work => break outcome,
            Some(event) = events.next() => show(&event),
        }
    };
    std::iter::from_fn(|| events.try_next()).for_each(|event| show(&event));
    outcome
}

/// Drives `work` to its end, and turns signals into requests to stop, beginning with `first`.
pub(crate) async fn until_stopped<T>(
    cancel: &Cancel,
    first: Urgency,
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
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::pin!(work, overdue);
    loop {
        tokio::select! {
            biased;
            _ = interrupt.recv() => escalate(cancel, first),
            // The sender of SIGTERM will not wait for an agent to finish.
            _ = terminate.recv() => escalate(cancel, Urgency::NextPhase),
            outcome = &mut work => return outcome,
            () = &mut overdue => std::process::exit(Exit::INTERRUPTED.0.into()),
        }
    }
}

fn escalate(cancel: &Cancel, least: Urgency) {
    let steps = [
        (Urgency::Drain, "letting running tasks finish; Ctrl-C again cancels them"),
        (Urgency::NextPhase, "cancelling at the next phase; Ctrl-C again kills"),
        (Urgency::Kill, "killing all work"),
    ];
    let is_next = |(urgency, _): &(Urgency, &str)| *urgency >= least && !cancel.is(*urgency);
    let Some((urgency, notice)) = steps.into_iter().find(is_next) else { return };
    cancel.request(urgency);
    terminal::note(notice);
}

/// Prints an event as `[name] id`. Scripts match those lines, so all else goes beneath them.
pub(crate) fn print_event(event: &Event) {
    let (name, style, detail) = match &event.kind {
        EventKind::RunStarted { .. } => ("drain_started", BOLD, None),
        EventKind::RunFinished { .. } => ("drain_finished", BOLD, None),
        EventKind::AttemptStarted { .. } => ("task_dispatched", BOLD, None),
        EventKind::Accepted { .. } => ("task_completed", GOOD, None),
        EventKind::Rejected(feedback) => ("attempt_rejected", WARNING, Some(&feedback.reason)),
        EventKind::Published { url, branch, .. } => {
            ("pull_request", GOOD, Some(url.as_ref().unwrap_or(branch)))
        }
        EventKind::MergeStarted => ("merge_started", BOLD, None),
        EventKind::Merged { .. } => ("merge_succeeded", GOOD, None),
        EventKind::Unchanged { branch: Some(_), reason, .. } => {
            ("merge_succeeded", GOOD, Some(reason))
        }
        EventKind::Status { to: Status::Failed, .. } => ("task_failed", BAD, None),
        EventKind::Status { to: Status::Blocked, .. } => ("task_blocked", BAD, None),
        EventKind::Status { to: Status::MergeFailed, .. } => ("merge_failed", BAD, None),
        EventKind::Status { to: Status::PendingMerge, reason, .. } => {
            ("task_pending_merge", WARNING, reason.as_ref())
        }
        _ => return print_notice(&event.kind, event.task.as_deref()),
    };
    let task = event.task.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
    let line = Text::new().styled(style, format!("[{name}]")).line(task);
    let candidate = event.candidate.map(|number| format!("candidate {number}"));
    let detail = candidate.into_iter().chain(detail.cloned()).collect::<Vec<_>>();
    line.detail(&detail.join(": ")).eprint();
}

/// Prints an event if it is something that a person should know.
pub(crate) fn print_notice(kind: &EventKind, task: Option<&str>) {
    let about = task.map(|id| format!("{id}: ")).unwrap_or_default();
    notice(kind).into_iter().for_each(|message| terminal::note(format!("{about}{message}")));
}

/// An event's line in a task's history: its [`notice`], its proof, or the files that were left out.
pub(crate) fn history_note(kind: &EventKind) -> Option<String> {
    if let EventKind::Proved { failed_before, .. } = kind {
        let found = if *failed_before { "failed before, passes now" } else { "passed before too" };
        return Some(format!("verify {found}"));
    }
    if let EventKind::Assigned { worker, step, .. } = kind {
        return Some(format!("{step} on the worker {worker}"));
    }
    let EventKind::LeftOut { paths, more, .. } = kind else { return notice(kind) };
    let more = if *more > 0 { format!(" and {more} more") } else { String::new() };
    Some(format!("ignored, so left out of the result: {}{more}", paths.join(", ")))
}

/// An event in words, if a person who follows a run should hear of it.
pub(crate) fn notice(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Notice { message, .. } | EventKind::Budget { message, spent: false, .. } => {
            message.clone()
        }
        EventKind::Flaked { name, .. } => {
            format!("{name} failed, and then passed on the same tree")
        }
        EventKind::Published { url, branch, commit, .. } => {
            format!("pushed {commit:.10} to {}", url.as_ref().unwrap_or(branch))
        }
        EventKind::Obstructed { reason, .. } => reason.clone(),
        EventKind::Budget { message, .. } => format!("{message}, and is spent"),
        EventKind::Unchanged { reason, .. } => reason.clone(),
        EventKind::Chosen { number, agent, reason, .. } => {
            format!("candidate {number}, by {agent}, is its result: {reason}")
        }
        // With none, the first task that waits for one says so.
        EventKind::Workers { workers, .. } if !workers.is_empty() => workers_in_brief(workers),
        EventKind::AttemptAdopted { attempt, .. } => {
            format!("attempt {attempt} is taken up where workers have it")
        }
        EventKind::Told { text, .. } => format!("was told: {text}"),
        EventKind::Asked { question, .. } => format!("asks: {question}"),
        EventKind::Proposed(proposal) => {
            format!("proposes {}; `praetor proposals` shows it", proposal.id)
        }
        EventKind::SignedIn { agent, auth, .. } => format!("{agent} signs in by {auth}"),
        EventKind::Switched { from, to, class, reason, .. } => {
            format!("{to} takes over from {from} ({}): {reason}", class.name())
        }
        EventKind::Parked { agent, until, reason, .. } => {
            let wait = until.duration_since(SystemTime::now()).unwrap_or_default().as_secs();
            let wait = if wait < 120 { format!("{wait} s") } else { format!("{} min", wait / 60) };
            format!("{agent} is parked for {wait}: {reason}")
        }
        EventKind::Stalled { action: StallAction::BudgetReduced, .. } => {
            "it has stalled, and starts a new conversation with a smaller prompt".into()
        }
        EventKind::Prompted { role, cut, .. } if !cut.is_empty() => {
            format!("the {role}'s prompt was cut to its budget: {}", cut.join(", "))
        }
        _ => return None,
    })
}

/// The workers that fit, and a line for each that does not or has a weak sandbox.
fn workers_in_brief(workers: &[WorkerStatus]) -> String {
    let (fitting, misfits): (Vec<_>, Vec<_>) = workers.iter().partition(|it| it.misfit.is_none());
    let names: Vec<_> = fitting.iter().map(|it| it.name.as_str()).collect();
    let first = (!names.is_empty()).then(|| format!("workers: {}", crate::table::some_of(&names)));
    let weak = fitting.iter().filter(|it| it.sandbox != "full");
    let weak = weak.map(|it| format!("{} has the sandbox level {}", it.name, it.sandbox));
    let misfits = misfits.iter().map(|it| {
        format!("{} gets no jobs: {}", it.name, it.misfit.as_deref().unwrap_or_default())
    });
    first.into_iter().chain(weak).chain(misfits).collect::<Vec<_>>().join("\n")
}
