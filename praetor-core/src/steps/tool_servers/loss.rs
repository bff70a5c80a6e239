//! Finds out whose fault it is that a turn ended without one of its servers.

use std::time::Duration;

use praetor_turn::{AgentError, ErrorKind};
use rmcp::model::CallToolRequestParams;

use super::Catalog;
use super::connection::{Connection, Failure};
use super::down::Down;
use super::start::unless_cancelled;
use crate::agents::{Loss, Probed, Service};
use crate::base::Result;
use crate::config::{ToolServer, Transport};
use crate::model::{Id, Reason};
use crate::steps::StepContext;

/// No server has this tool, so a call to it passes the same limits as any other and does nothing.
const NO_TOOL: &str = "praetor_connection_test";
const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// Why the task waits at no cost, unless the failure is its own.
pub(super) fn excuse(
    step: &StepContext<'_>,
    server: &ToolServer,
    down: &Down,
) -> Result<Option<Reason>> {
    let (agents, attempt, name) = (step.agents, &step.spec.attempt, &server.name);
    if let Transport::Local { .. } = server.transport {
        let reason = Reason::ToolServerLost { server: name.clone() };
        return Ok(agents.servers.excuses_local_loss(attempt).then_some(reason));
    }
    // A person waits for a single prompt.
    if step.machine.settings.is_single_prompt {
        return Ok(None);
    }
    let (service, mut cause) = (Service::ToolServer(name), down.cause(server));
    if cause.kind == ErrorKind::Unavailable {
        // The server has greeted, so its address is right.
        (cause.kind, cause.hint) = (ErrorKind::Transient, None);
    }
    let outage = agents.confirm_outage(&attempt.source, service, &cause, || probe(step, server))?;
    // With these, a server speaks of itself or of the account, and not of one request.
    let may_be_own = !matches!(down.status, Some(401 | 403 | 429 | 502..=504));
    let loss = Loss { server: name, cause, is_outage: outage.is_some(), may_be_own };
    let Some(rest) = agents.rest_after(attempt, loss)? else {
        let message = "answers other calls, so the fault is this task's";
        step.log().line(&format!("praetor: the MCP server {name} {message}"));
        return Ok(None);
    };
    Ok(Some(outage.unwrap_or(rest).reason()))
}

impl StepContext<'_> {
    /// Asks whether a remote server takes calls, as the commit `trusted` and the user declare it.
    pub(crate) fn probe_tool_server(&self, name: &str, trusted: Id) -> Probed {
        // Whatever is wrong with the declaration now, the next attempt reports it.
        let all = Catalog::read(self.machine, trusted).map(|it| it.enabled).unwrap_or_default();
        let is_it =
            |it: &&ToolServer| it.name == name && matches!(it.transport, Transport::Remote { .. });
        all.iter().find(is_it).map_or(Ok(()), |server| probe(self, server))
    }
}

/// A server can greet and still fail every call, so the probe makes one. It needs no model.
fn probe(step: &StepContext<'_>, server: &ToolServer) -> Probed {
    let host = step.machine.host("/".into());
    let ask = async {
        let connection = Connection::open(server, &host, &host).await?;
        let limit = server.timeout.min(PROBE_LIMIT);
        let answer = connection.call(CallToolRequestParams::new(NO_TOOL), limit).await;
        connection.close().await;
        match answer {
            // Any other refusal may be how a healthy server meets an unknown tool.
            Err(Failure::Down(down))
                if matches!(down.status, None | Some(401 | 408 | 429 | 502..=504)) =>
            {
                Err(down)
            }
            _ => Ok(()),
        }
    };
    let answer = step.machine.wait(unless_cancelled(step.port.cancel(), ask));
    let stopped = step.machine.wait(host.stop());
    stopped.map_err(|error| AgentError::new(ErrorKind::Failed, error.brief()))?;
    answer.unwrap_or(Ok(())).map_err(|down| down.cause(server))
}
