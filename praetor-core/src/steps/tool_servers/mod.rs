//! Gives an executor the tools of MCP servers.
//!
//! praetor is each server's only client, and offers its tools as the turn's own. So they reach
//! every kind of agent in one way, and their calls pass the tool rules and the hooks.

mod catalog;
mod connection;
mod names;
mod start;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use praetor_turn::Tool;

pub(crate) use self::catalog::Catalog;
use self::connection::{Connection, without_secrets};
use self::names::Names;
use self::tool::{Server, ServerTool};
use super::StepContext;
use super::guidance::TurnGuidance;
use crate::base::{Result, locked};
use crate::config::{ToolServer, Transport};
use crate::model::{AttemptSpec, Performer, Reason};
use crate::workspace::confine::{Confined, TaskSandbox};
use crate::workspace::{Machine, Workspace};

/// How much of a server's own instructions the model gets.
const INSTRUCTION_BYTES: usize = 4 << 10;

/// The servers that an attempt is to have.
pub(super) fn wanted(machine: &Machine, spec: &AttemptSpec) -> Result<Vec<ToolServer>> {
    match spec.performer {
        Performer::Agent(_) => Ok(Catalog::read(machine, spec.trusted)?.enabled),
        Performer::Command(_) => Ok(Vec::new()),
    }
}

/// The programs that the sandbox must show. Only the user may name one of the host's.
pub(super) fn programs(servers: &[ToolServer]) -> impl Iterator<Item = PathBuf> {
    let declared = servers.iter().filter(|server| server.folders_up.is_none());
    declared.filter_map(|server| match &server.transport {
        Transport::Local { command, .. } => {
            command.first().map(PathBuf::from).filter(|program| program.is_absolute())
        }
        Transport::Remote { .. } => None,
    })
}

/// The running servers of one attempt.
pub(super) struct ToolServers {
    servers: Vec<Arc<Server>>,
    tools: Vec<Arc<ServerTool>>,
    /// Holds the routes to remote servers.
    host: Option<Arc<Confined>>,
    /// What the model is told about the servers.
    pub(super) briefing: String,
}

impl ToolServers {
    /// Starts the servers. An error is no fault of the task, and has stopped the sandbox.
    pub(super) fn start(
        step: &StepContext<'_>,
        spec: &AttemptSpec,
        (workspace, sandbox): (&Workspace, &mut TaskSandbox),
        wanted: &[ToolServer],
    ) -> Result<Self> {
        let (machine, mut names) = (step.machine, Names::default());
        let mut all =
            Self { servers: Vec::new(), tools: Vec::new(), host: None, briefing: String::new() };
        let has_local = wanted.iter().any(|it| matches!(it.transport, Transport::Local { .. }));
        let strays = || if has_local { workspace.mirror().strays() } else { Ok(Vec::new()) };
        let before = strays()?;
        for declared in wanted {
            let host = all.host.get_or_insert_with(|| Arc::new(machine.host("/".into()))).clone();
            match start::start(step, spec, declared, sandbox, &host) {
                Ok(start::Started::Up(connection)) => {
                    all.add(step, declared, *connection, host, &mut names);
                }
                Ok(start::Started::BrokenByTask(fault)) => {
                    all.briefing += &format!("\n\nWith the changes made so far, {fault}");
                }
                Ok(start::Started::Cancelled) => break,
                Err(error) => {
                    all.stop(machine)?;
                    return machine.wait(sandbox.confined.stop()).and(Err(error));
                }
            }
        }
        for path in strays()?.into_iter().filter(|path| !before.contains(path)) {
            // The agent may put work into a folder with an ordinary name.
            let is_hidden =
                path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
            if is_hidden || !workspace.mirror().folder.join(&path).is_dir() {
                let shown = path.display();
                step.log().line(&format!(
                    "praetor: an MCP server's own, so not part of the result: {shown}"
                ));
                all.briefing += &format!("\n\nAn MCP server made {shown}, which is not kept.");
                sandbox.supplied.push(path);
            }
        }
        Ok(all)
    }

    fn add(
        &mut self,
        step: &StepContext<'_>,
        declared: &ToolServer,
        connection: Connection,
        host: Arc<Confined>,
        names: &mut Names,
    ) {
        let (name, connection) = (&declared.name, Arc::new(connection));
        let server = Arc::new(Server {
            declared: declared.clone(),
            connection: Some(Arc::clone(&connection)).into(),
            is_lost: false.into(),
            host,
            port: Arc::clone(&step.port),
        });
        for tool in &connection.tools {
            self.tools.push(Arc::new(ServerTool::new(&server, tool, names.give(name, &tool.name))));
        }
        step.log().line(&format!("praetor: MCP server {name}: {} tools", connection.tools.len()));
        if let Some(text) = connection.client.peer_info().and_then(|it| it.instructions.clone()) {
            let text = without_secrets(declared, text);
            let text = &text[..text.floor_char_boundary(INSTRUCTION_BYTES)];
            self.briefing += &format!("\n\nThe MCP server {name} says of its tools:\n{text}");
        }
        self.servers.push(server);
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        self.tools.iter().map(|tool| Arc::clone(tool) as Arc<dyn Tool>)
    }

    /// The entries of a task's tool rules, and the names of the servers' tools that they stand for.
    pub(super) fn with_covered<'a>(&'a self, rules: &'a [String]) -> impl Iterator<Item = &'a str> {
        let covered = self.tools.iter().filter(|tool| {
            rules.iter().any(|rule| names::covers(rule, &tool.server.declared.name, &tool.own_name))
        });
        rules.iter().chain(covered.map(|tool| &tool.spec.name)).map(String::as_str)
    }

    /// Adds the names that the servers' tools have here to each subagent's lists of tools.
    pub(super) fn name_tools_for_subagents(&self, guidance: &mut TurnGuidance) {
        for subagent in guidance.by_conventions.iter_mut().flat_map(|it| &mut it.subagents) {
            for list in [&mut subagent.tools, &mut subagent.denied_tools] {
                *list = self.with_covered(list).map(String::from).collect();
            }
        }
    }

    /// Why the agent needs another turn, if it was left without a server.
    pub(super) fn lost(&self, step: &StepContext<'_>) -> Option<Reason> {
        let lost = self.servers.iter().find(|server| *locked(&server.is_lost))?;
        let reason = Reason::ToolServerLost { server: lost.declared.name.clone() };
        step.agents.servers.excuses_loss(&step.spec.attempt).then_some(reason)
    }

    pub(super) fn stop(&self, machine: &Machine) -> Result<()> {
        let Some(host) = &self.host else { return Ok(()) };
        machine.wait(async {
            for server in &self.servers {
                let connection = server.connection.lock().await.take();
                if let Some(connection) = connection.and_then(Arc::into_inner) {
                    connection.close().await;
                }
            }
            host.stop().await
        })
    }
}
