//! One request: where it works, how it reports progress, and how it is cancelled.

use std::time::Duration;

use praetor_core::{
    Cancel, Environment, Event, EventKind, Events, Project, Result, Runtime, Source, Summary,
    Urgency, printable,
};
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::OwnedRwLockReadGuard;

use crate::commands::tmux;
use crate::wiring::Wiring;
use crate::{notify, progress};

/// Clients give up on a call that stays silent for long.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub(super) struct Call {
    wiring: Wiring,
    pub(super) environment: Environment,
    /// `None` for work that goes on in the background after the request was answered.
    request: Option<RequestContext<RoleServer>>,
    cancel: Cancel,
    closing: Cancel,
    _busy: OwnedRwLockReadGuard<()>,
}

/// The arguments that were given, as flags.
pub(super) fn flags<const N: usize>(
    given: [(&'static str, Option<String>); N],
) -> Vec<(&'static str, String)> {
    let given = given.into_iter().filter_map(|(name, value)| Some((name, value?)));
    given.filter(|(_, value)| !value.is_empty()).collect()
}

impl Call {
    pub(super) fn new(
        wiring: Wiring,
        environment: Environment,
        request: RequestContext<RoleServer>,
        closing: Cancel,
        busy: OwnedRwLockReadGuard<()>,
    ) -> Self {
        Self {
            wiring,
            environment,
            request: Some(request),
            cancel: Cancel::new(),
            closing,
            _busy: busy,
        }
    }

    pub(super) fn set_folder(&mut self, folder: &str) {
        self.environment = self.environment.clone().in_folder(self.environment.resolve(folder));
    }

    /// For work that goes on after the answer, until the server ends.
    pub(super) fn detached(self) -> Self {
        Self { request: None, ..self }
    }

    pub(super) fn runtime(&self, project: Project, flags: &[(&str, String)]) -> Result<Runtime> {
        self.wiring.runtime(project, flags)
    }

    pub(super) fn runtime_for_work(
        &self,
        project: Project,
        flags: &[(&str, String)],
    ) -> Result<Runtime> {
        self.wiring.runtime_for_work(project, flags, self.cancel.clone())
    }

    pub(super) async fn drain(&self, runtime: &Runtime, source: &Source) -> Result<Summary> {
        self.follow_run(runtime, source, runtime.run(source)).await
    }

    /// Drives a run of `source`, with its windows and its notifications.
    pub(super) async fn follow_run(
        &self,
        runtime: &Runtime,
        source: &Source,
        run: impl Future<Output = Result<Summary>>,
    ) -> Result<Summary> {
        let _windows = tmux::watch(runtime, source).await?;
        let work = notify::during(runtime, source, run);
        self.follow(runtime.subscribe(), |_| (), work).await
    }

    /// Drives the work of a [`Call::runtime_for_work`] to its end, and tells `on_event` and the client of its events.
    pub(super) async fn follow<T>(
        &self,
        mut events: Events,
        mut on_event: impl FnMut(&Event),
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let request_cancelled = async {
            match &self.request {
                Some(request) => request.ct.cancelled().await,
                None => std::future::pending().await,
            }
        };
        tokio::pin!(work, request_cancelled);
        let (mut outcome, mut reports) = (None, 0);
        let mut quiet_until = tokio::time::Instant::now() + HEARTBEAT;
        loop {
            let is_running = !self.cancel.is(Urgency::NextPhase);
            let event = match (events.try_next(), outcome.take()) {
                (None, Some(outcome)) => return outcome,
                (Some(event), ended) => {
                    outcome = ended;
                    Some(event)
                }
                (None, None) => tokio::select! {
                    Some(event) = events.next() => Some(event),
                    () = tokio::time::sleep_until(quiet_until) => None,
                    ended = &mut work => {
                        outcome = Some(ended);
                        continue;
                    }
                    () = self.cancel_when_asked(&mut request_cancelled), if is_running => continue,
                },
            };
            event.iter().for_each(&mut on_event);
            if let Some(message) = event.as_ref().map_or(Some("still working".into()), message) {
                (reports, quiet_until) = (reports + 1, tokio::time::Instant::now() + HEARTBEAT);
                self.report(reports, &message).await;
            }
        }
    }

    /// Cancels the work once the client withdraws its request or the server closes.
    async fn cancel_when_asked(&self, request_cancelled: impl Future<Output = ()>) {
        tokio::select! {
            () = request_cancelled => {}
            () = self.closing.reached(Urgency::NextPhase) => {}
        }
        self.cancel.request(Urgency::NextPhase);
    }

    async fn report(&self, count: u32, message: &str) {
        let Some(request) = self.request.as_ref().filter(|r| !r.ct.is_cancelled()) else { return };
        let Some(token) = request.meta.get_progress_token() else { return };
        let report = ProgressNotificationParam::new(token, count.into());
        // A client that has gone must not stop the work.
        let _ = request.peer.notify_progress(report.with_message(printable(message))).await;
    }
}

fn message(event: &Event) -> Option<String> {
    let what = match &event.kind {
        EventKind::AttemptStarted { attempt, .. } => format!("attempt {attempt} started"),
        EventKind::Rejected(feedback) => format!("rejected: {}", feedback.reason),
        EventKind::Status { to, .. } => to.to_string(),
        other => progress::notice(other)?,
    };
    Some(event.task.as_ref().map_or(what.clone(), |task| format!("{task}: {what}")))
}
