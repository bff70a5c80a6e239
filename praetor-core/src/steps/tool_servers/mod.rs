//! Gives an executor the tools of MCP servers.
//!
//! praetor is each server's only client, and offers its tools as the turn's own. So they reach
//! every kind of agent in one way, and their calls pass the tool rules and the hooks.

mod catalog;
mod code;
mod connection;
mod down;
mod imports;
mod loss;
mod names;
mod own_files;
mod start;
mod tool;
mod trusted;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use praetor_turn::Tool;

pub(crate) use self::catalog::Catalog;
pub(super) use self::catalog::enabled_in;
use self::connection::{Connection, Offer};
use self::down::without_secrets;
use self::names::Names;
pub(crate) use self::names::is_barred;
pub(crate) use self::own_files::OwnFiles;
use self::start::Started;
use self::tool::{Server, ServerTool};
pub(crate) use self::watch::Watch;
use super::StepContext;
use super::guidance::TurnGuidance;
use crate::base::{Result, locked, text};
use crate::config::{ToolServer, Transport};
use crate::model::{AttemptSpec, Id, Performer, Reason};
use crate::workspace::confine::{Confined, TaskSandbox};
use crate::workspace::{Footprint, Machine, Workspace, is_bytecode};

/// How much of a server's own instructions the model gets.
const INSTRUCTION_BYTES: usize = 4 << 10;
/// The variables that stand for the folder of a `.mcp.json`.
const FOLDER_VARS: &[&str] = &["PWD", "CLAUDE_PROJECT_DIR", "workspaceFolder"];

/// The servers that an attempt is to have.
pub(super) fn wanted(machine: &Machine, spec: &AttemptSpec) -> Result<Vec<ToolServer>> {
    let mut all = match spec.performer {
        Performer::Agent(_) => Catalog::read(machine, spec.trusted)?.enabled,
        Performer::Command(_) => Vec::new(),
    };
    all.retain(|server| !is_barred(&server.name, &spec.allowed_tools, &spec.denied_tools));
    Ok(all)
}

/// Why the attempt need not begin, if one of its servers has just failed to start for another.
pub(super) fn known_fault(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    wanted: &[ToolServer],
) -> Result<Option<Reason>> {
    let (health, tree) =
        (&step.agents.servers, step.machine.repo()?.objects()?.tree_of(spec.trusted)?);
    Ok(wanted.iter().find_map(|server| health.failed_start(&server.name, tree, &spec.env)))
}

fn named(paths: &[PathBuf]) -> String {
    text::enumerate(paths.iter().map(|path| path.display()))
}

fn has_local(servers: &[ToolServer]) -> bool {
    servers.iter().any(|server| matches!(server.transport, Transport::Local { .. }))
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

/// Where an attempt's servers start.
pub(super) struct Surroundings<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) sandbox: &'a TaskSandbox,
    /// The tree in the workspace.
    pub(super) shown: Id,
    /// Whether no earlier turn has written to the sandbox's home folder.
    pub(super) has_new_home: bool,
}

/// The running servers of one attempt.
#[derive(Default)]
pub(super) struct ToolServers {
    servers: Vec<Arc<Server>>,
    tools: Vec<Arc<ServerTool>>,
    /// Holds the routes to remote servers.
    host: Option<Arc<Confined>>,
    /// What the model is told about the servers.
    pub(super) briefing: String,
    /// Why the turn cannot begin yet, if a remote server has an outage or a local one is broken.
    pub(super) wait: Option<Reason>,
    /// What the local ones wrote as they started.
    pub(super) footprint: Footprint,
}

impl ToolServers {
    /// Starts the servers. An error is no fault of the task, and has stopped the sandbox.
    pub(super) fn start(
        step: &StepContext<'_>,
        spec: &AttemptSpec,
        around: Surroundings<'_>,
        wanted: &[ToolServer],
    ) -> Result<Self> {
        let mut all = Self::default();
        if wanted.is_empty() {
            return Ok(all);
        }
        if let Err(error) = all.connect(step, spec, &around, wanted) {
            all.stop(step)?;
            return step.machine.wait(around.sandbox.confined.stop()).and(Err(error));
        }
        let Footprint { made, changed, .. } = &all.footprint;
        if !changed.is_empty() {
            let files = named(changed);
            step.notice(format!("what an MCP server wrote to {files} as it started is not kept"));
        }
        if made.iter().any(|path| !is_bytecode(path)) {
            all.briefing += &format!(
                "\n\nAn MCP server made {}. Of that, only the files that you write are kept, and \
                 no logs.",
                named(made)
            );
        }
        Ok(all)
    }

    /// Stops the sandbox, and keeps from its result what the servers made and nobody has written
    /// since. Returns those of these paths that a person may miss.
    pub(super) fn leave_out_their_files(
        &self,
        step: &StepContext<'_>,
        spec: &AttemptSpec,
        workspace: &Workspace,
        sandbox: &mut TaskSandbox,
    ) -> Result<Vec<String>> {
        step.machine.wait(sandbox.confined.stop())?;
        let repo = step.machine.repo()?;
        let trusted = (repo, repo.objects()?.tree_of(spec.trusted)?);
        let mut theirs = step.save(|| self.footprint.settle(&workspace.mirror(), trusted))?;
        sandbox.supplied.extend(theirs.iter().cloned());
        theirs.retain(|path| !is_bytecode(path));
        if !theirs.is_empty() {
            let message = format!("an MCP server's own, so not in the result: {}", named(&theirs));
            step.log().line(&format!("praetor: {message}"));
            step.notice(message);
        }
        Ok(theirs.iter().map(|path| path.display().to_string()).collect())
    }

    fn connect(
        &mut self,
        step: &StepContext<'_>,
        spec: &AttemptSpec,
        around: &Surroundings<'_>,
        wanted: &[ToolServer],
    ) -> Result<()> {
        let (machine, sandbox, mut names) = (step.machine, around.sandbox, Names::default());
        let host = Arc::clone(self.host.insert(Arc::new(machine.host("/".into()))));
        let tree = machine.repo()?.objects()?.tree_of(spec.trusted)?;
        let is_untouched = around.shown == tree && around.has_new_home;
        let offers = match is_untouched || !has_local(wanted) {
            true => Default::default(),
            false => match trusted::offers(step, spec, wanted, &host)? {
                Ok(offers) => offers,
                Err(broken) => {
                    self.wait = Some(broken);
                    return Ok(());
                }
            },
        };
        let own = wanted.iter().map(|server| OwnFiles::of(machine, tree, server));
        let own = own.collect::<Result<Vec<_>>>()?;
        let mut start_all = || {
            for declared in wanted {
                let offer = offers.get(&declared.name);
                let connection =
                    match start::start(step, spec, declared, sandbox, &host, offer.is_some())? {
                        Started::Up(connection) => Arc::<Connection>::from(connection),
                        Started::BrokenByTask(fault) => {
                            self.briefing += &format!("\n\nWith the changes made so far, {fault}");
                            continue;
                        }
                        Started::Waits(reason) => {
                            self.wait = Some(reason);
                            break;
                        }
                        Started::Cancelled => break,
                    };
                let server = Server {
                    declared: declared.clone(),
                    connection: Some(Arc::clone(&connection)).into(),
                    failure: None.into(),
                    has_served: false.into(),
                    host: Arc::clone(&host),
                    port: Arc::clone(&step.port),
                };
                self.add(step, Arc::new(server), offer.unwrap_or(&connection.offer), &mut names);
            }
            Ok(())
        };
        let started = trusted::with_trusted_code(
            step,
            sandbox,
            (tree, around.shown),
            &own,
            || match has_local(wanted) {
                true => {
                    Footprint::of(&around.workspace.mirror(), (machine.repo()?, tree), start_all)
                }
                false => Ok((Footprint::default(), start_all()?)),
            },
        )?;
        match started {
            Some((footprint, ())) => self.footprint = footprint,
            None => {
                let fault =
                    "`setup` fails with the trusted code, from which it builds an MCP server";
                step.notice(format!("the agent goes on without its servers: {fault}"));
                self.briefing += &format!("\n\nYou have no MCP servers in this turn: {fault}.");
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        step: &StepContext<'_>,
        server: Arc<Server>,
        offer: &Offer,
        names: &mut Names,
    ) {
        let name = &server.declared.name;
        for tool in &offer.tools {
            self.tools.push(Arc::new(ServerTool::new(&server, tool, names.give(name, &tool.name))));
        }
        step.log().line(&format!("praetor: MCP server {name}: {} tools", offer.tools.len()));
        if let Some(text) = offer.instructions.clone() {
            let text = without_secrets(&server.declared, text);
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
    pub(super) fn lost(&self, step: &StepContext<'_>) -> Result<Option<Reason>> {
        let failure = |server: &Server| locked(&server.failure).clone();
        let lost = self.servers.iter().find_map(|it| Some((&it.declared, failure(it)?)));
        lost.map_or(Ok(None), |(server, down)| loss::excuse(step, server, &down))
    }

    pub(super) fn stop(&self, step: &StepContext<'_>) -> Result<()> {
        let (machine, Some(host)) = (step.machine, &self.host) else { return Ok(()) };
        for server in self.servers.iter().filter(|it| it.has_served.load(Ordering::Relaxed)) {
            step.agents.servers.note_result(&server.declared.name);
        }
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
