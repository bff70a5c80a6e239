//! Starts one server for an attempt, and decides whose fault it is if that fails.

use std::time::{Duration, SystemTime};

use praetor_turn::{Cancel, Urgency};

use super::connection::Connection;
use super::down::Down;
use crate::agents::Service;
use crate::base::{Error, ErrorKind, Result};
use crate::config::{ToolServer, Transport, keys};
use crate::model::{EventKind, Reason};
use crate::steps::StepContext;
use crate::workspace::confine::{Confined, TaskSandbox};

/// The pause between two tries of a remote server doubles, within these bounds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(60));

pub(super) enum Started {
    Up(Box<Connection>),
    /// It starts without the task's changes. The agent goes on without it, and can mend it.
    BrokenByTask(String),
    /// It has answered before, so it has an outage.
    Waits(Reason),
    Cancelled,
}

/// `starts_on_base` says that the server has just started without the task's changes.
pub(super) fn start(
    step: &StepContext<'_>,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
    starts_on_base: bool,
) -> Result<Started> {
    let (health, is_remote) =
        (&step.agents.servers, matches!(server.transport, Transport::Remote { .. }));
    let mut pause = step.settings.limit(&keys::PROVIDER_PAUSE).unwrap_or_default();
    let mut retries = step.settings.count(&keys::PROVIDER_RETRIES);
    let down = loop {
        match open(step, server, sandbox, host) {
            None => return Ok(Started::Cancelled),
            Some(Ok(connection)) => {
                if is_remote {
                    health.note_greeting(&server.name);
                }
                return Ok(Started::Up(Box::new(connection)));
            }
            Some(Err(down)) if down.may_pass && retries > 0 => {
                pause = pause.clamp(PAUSES.0, PAUSES.1);
                rest(step, pause, down.describe(server));
                (retries, pause) = (retries - 1, pause * 2);
            }
            Some(Err(down)) => break down,
        }
    };
    let fault = down.describe(server);
    if starts_on_base {
        step.log().line(&format!("praetor: {fault}"));
        step.notice(format!("the agent goes on without a server that its changes, or those that it is stacked on, break: {fault}"));
        return Ok(Started::BrokenByTask(fault));
    }
    if step.port.cancel().is(Urgency::NextPhase) {
        return Ok(Started::Cancelled);
    }
    if health.greeted().contains(&server.name) && !step.machine.settings.is_single_prompt {
        let (source, service) = (&step.spec.attempt.source, Service::ToolServer(&server.name));
        let parked = step.agents.begin_outage(source, service, down.cause(server))?;
        return Ok(Started::Waits(parked.reason()));
    }
    Err(fatal(step, server, sandbox, down))
}

/// The error that stops the run, for a server that has never started.
pub(super) fn fatal(
    step: &StepContext<'_>,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    down: Down,
) -> Error {
    let (machine, fault) = (step.machine, down.describe(server));
    step.log().line(&format!("praetor: {fault}"));
    let is_local = matches!(server.transport, Transport::Local { .. });
    let remedy = down.hint.or_else(|| is_local.then(|| sandbox.hint(machine, &down.log).text())?);
    let remedy = remedy.unwrap_or_else(|| match is_local {
        true => "try its command with `praetor sandbox run`".into(),
        false => "check its `url`, and run again once it answers".into(),
    });
    let kind = Some(Error::kind_in(&fault)).filter(|kind| is_local && *kind != ErrorKind::Host);
    Error::new(kind.unwrap_or(ErrorKind::Unavailable), fault)
        .with_hint(format!("no task is at fault; {remedy}"))
}

fn rest(step: &StepContext<'_>, pause: Duration, reason: String) {
    step.log().line(&format!("praetor: trying again in {pause:.0?}: {reason}"));
    step.emit(EventKind::Retrying { until: SystemTime::now() + pause, reason });
    let sleep = async { tokio::time::sleep(pause).await };
    step.machine.wait(unless_cancelled(step.port.cancel(), sleep));
}

/// Returns `None` if the step is cancelled.
pub(super) fn open(
    step: &StepContext<'_>,
    server: &ToolServer,
    sandbox: &TaskSandbox,
    host: &Confined,
) -> Option<Result<Connection, Down>> {
    let opening = Connection::open(server, &sandbox.confined, host);
    step.machine.wait(unless_cancelled(step.port.cancel(), opening))
}

pub(super) async fn unless_cancelled<T>(
    cancel: &Cancel,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = cancel.reached(Urgency::NextPhase) => None,
        done = work => Some(done),
    }
}
