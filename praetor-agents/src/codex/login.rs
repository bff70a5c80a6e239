//! Codex with its own login: the program on the host, its commands and patches in the sandbox.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use praetor_turn::{AgentError, Command, Launcher, Turn};
use serde_json::Value;

use super::events::Events;
use super::history::History;
use super::relay::Relay;

use super::{SETTINGS, VENDOR, quoted, start, tools};
use crate::mcp::ToolServer;
use crate::pipes::Pipes;
use crate::program::{
    Install, RunEnd, RunRequest, follow, unconfined_tool_error, var, workdir_notice,
};

/// Tools that only read from MCP servers. Ours is the only server.
const HARMLESS_TOOLS: &[&str] =
    &["list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"];

pub(super) async fn run(
    install: &Install,
    run_request: RunRequest,
    turn: &mut Turn<'_>,
) -> Result<RunEnd, AgentError> {
    let (host, sandbox) = (turn.host(), turn.sandbox());
    let home = codex_home(host);
    let relay = Relay::bind(host.workdir(), sandbox.workdir()).await?;
    let server = install.command().args(["exec-server", "--listen", "stdio"]);
    let server = Pipes::spawn(sandbox, server).await?;

    let tool_server = ToolServer::open(turn, host).await?;
    let command = command(install, &relay, home.as_deref(), turn)?;
    let command = tools::with_server(command, tool_server.as_ref());
    let resumed = run_request.resumes.as_ref().map(|saved| &*saved.id);
    let history = home.as_deref().map(|home| History::new(home, resumed));
    let monitor =
        HostMonitor { relay: &relay, login_lock: lock_login(home.as_deref()).await, history };
    let (pipes, hook_proxy) = start(host, host.workdir(), command, &run_request, turn).await?;
    let mut events = Events::new(run_request.resumes, Some(monitor), hook_proxy);
    tokio::select! {
        end = follow(VENDOR.name, pipes, &mut events, turn) => end,
        error = relay.serve(server) => Err(error),
        error = ToolServer::serve(tool_server.as_ref()) => Err(error.into()),
    }
}

fn codex_home(host: &dyn Launcher) -> Option<PathBuf> {
    let usual = || Some(Path::new(host.var("HOME")?).join(".codex"));
    var(host, "CODEX_HOME").map(PathBuf::from).or_else(usual)
}

fn command(
    install: &Install,
    relay: &Relay,
    home: Option<&Path>,
    turn: &Turn<'_>,
) -> Result<Command, AgentError> {
    let (host, launch) = (turn.host(), install.with_login()?);
    let mut settings: Vec<_> = SETTINGS.iter().map(|line| line.to_string()).collect();
    settings.push("include_environment_context=false".into());
    settings.push(format!("developer_instructions={}", quoted(&workdir_notice(turn))));
    // The user's settings are ignored, including the one that says the login is in the keyring.
    if home.is_some_and(|home| !home.join("auth.json").exists()) {
        settings.push(r#"cli_auth_credentials_store="auto""#.into());
    }
    settings.extend(launch.settings.iter().cloned());
    let direct = var(host, "NO_PROXY").or(var(host, "no_proxy"));
    let direct = direct.map_or("127.0.0.1".into(), |hosts| format!("{hosts},127.0.0.1"));
    Ok(launch
        .apply(install.command())
        .args(["exec", "--ignore-user-config"])
        .args(settings.iter().flat_map(|setting| ["-c", setting]))
        // Unlike an argument, the environment is hidden from other users and from sandboxes.
        .env("CODEX_EXEC_SERVER_URL", relay.url())
        .env("NO_PROXY", &direct)
        .env("no_proxy", &direct)
        // The end of a usage limit is given in local time, without a zone.
        .env("TZ", "UTC"))
}

/// Waits until no other session, in any process, is starting with this login.
///
/// The program refreshes an expiring login as it starts, without a lock, and a refresh token works
/// only once. Locking the folder itself writes nothing to it. If the folder cannot be locked, the
/// program starts without the lock, as the user's own sessions do.
async fn lock_login(home: Option<&Path>) -> Option<File> {
    let folder = File::open(home?).ok()?;
    loop {
        match folder.try_lock() {
            Ok(()) => return Some(folder),
            // A blocking wait could not be cancelled.
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(TryLockError::Error(_)) => return None,
        }
    }
}

/// Checks that a program on the host runs no tool outside the sandbox.
pub(super) struct HostMonitor<'a> {
    relay: &'a Relay,
    login_lock: Option<File>,
    pub(super) history: Option<History>,
}

impl HostMonitor<'_> {
    pub(super) fn check(&mut self, event: &Value) -> Result<(), AgentError> {
        // Any refresh of the login is over by the first event, so the lock can go.
        self.login_lock = None;
        let item = &event["item"];
        let tool = item["tool"].as_str();
        match item["type"].as_str().unwrap_or_default() {
            "command_execution" | "file_change" if self.relay.is_connected() => Ok(()),
            "mcp_tool_call" if item["server"] == crate::mcp::SERVER => Ok(()),
            "mcp_tool_call" if tool.is_some_and(|tool| HARMLESS_TOOLS.contains(&tool)) => Ok(()),
            kind @ ("command_execution" | "file_change" | "mcp_tool_call" | "web_search"
            | "collab_tool_call") => Err(unconfined_tool_error(VENDOR.name, tool.unwrap_or(kind))),
            _ => Ok(()),
        }
    }
}
