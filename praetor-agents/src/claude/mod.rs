//! Claude Code, driven over its `stream-json` protocol.

mod events;
mod hold;

use std::path::PathBuf;

use praetor_turn::{
    Agent, AgentError, Command, Description, Launcher, Needs, Reply, Turn, async_trait,
};
use serde_json::{Value, json};

use self::events::Events;
use crate::guard::Guard;
use crate::pipes::Pipes;
use crate::program::{
    Driver, Ending, Install, Opening, Program, Vendor, follow, instructions, whereabouts,
};
use crate::{Auth, Wire, mcp, tools};

static VENDOR: Vendor = Vendor {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    companions: &[],
    wire: Wire::Anthropic,
    key_vars: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    url_var: "ANTHROPIC_BASE_URL",
    default_url: "https://api.anthropic.com",
    login_command: "claude auth login",
    // Turns run without the user's settings, so credentials that are named there do not count.
    status_args: &["--setting-sources", "", "auth", "status"],
    status_env: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")],
    logged_in: |stdout, _| {
        serde_json::from_str::<Value>(stdout).is_ok_and(|status| status["loggedIn"] == true)
    },
};

/// No settings file is read, so neither the tree nor the user adds hooks, servers or plugins.
const ARGS: &[&str] = &[
    "-p",
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
    "--input-format",
    "stream-json",
    "--setting-sources",
    "",
    "--strict-mcp-config",
    "--disable-slash-commands",
];

const ENV: &[(&str, &str)] = &[
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // A background job would start another turn after the result.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // The runtime decides what follows a failure; left alone, the program tries for minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
];

/// Runs Anthropic's `claude` program.
///
/// The key is read from `ANTHROPIC_API_KEY` or `ANTHROPIC_AUTH_TOKEN`, and the provider's address
/// from `ANTHROPIC_BASE_URL`. The model is given the project's `CLAUDE.md`, or else its
/// `AGENTS.md`, and the turn's tools.
#[derive(Debug)]
pub struct ClaudeCodeAgent {
    program: Program,
}

impl ClaudeCodeAgent {
    /// Uses `claude` from the host's `PATH`, with [`Auth::Auto`].
    pub fn new() -> Self {
        Self { program: Program::new(&VENDOR) }
    }

    /// Names the program: a path, or a name to look up on the host's `PATH`.
    #[must_use]
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program.name = program.into();
        self
    }

    /// Chooses how it signs in.
    #[must_use]
    pub fn auth(mut self, auth: Auth) -> Self {
        self.program.auth = auth;
        self
    }
}

impl Default for ClaudeCodeAgent {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Agent for ClaudeCodeAgent {
    async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        self.program.probe(host).await
    }

    async fn describe(&self, host: &dyn Launcher) -> Description {
        self.program.describe("Claude Code", host).await
    }

    async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
        self.program.converse(&Claude, turn).await
    }
}

struct Claude;

#[async_trait]
impl Driver for Claude {
    async fn run(
        &self,
        install: &Install,
        guard: &Guard,
        opening: Opening,
        turn: &mut Turn<'_>,
    ) -> Result<Ending, AgentError> {
        let mut briefing = Vec::new();
        let (place, command) = if install.login {
            turn.offer(tools::built_in());
            briefing.push(whereabouts(turn));
            (turn.host(), on_host(install, turn.host()))
        } else {
            (turn.sandbox(), in_sandbox(install, guard, turn).await?)
        };
        let offered = turn.tools();
        let asks_back = !offered.is_empty() || turn.vets_calls();
        briefing.extend(instructions(turn, ["CLAUDE.md", "AGENTS.md"]));

        let command = ENV.iter().fold(command, |command, (name, value)| command.env(name, value));
        let command = command
            .args(ARGS)
            .args(turn.model().into_iter().flat_map(|model| ["--model", model]))
            .args(turn.schema().iter().flat_map(|it| ["--json-schema".into(), it.to_string()]))
            .args(opening.resumes.iter().flat_map(|at| ["--resume".into(), at.id.clone()]));
        let mut pipes = Pipes::spawn(place, command).await?;
        if !briefing.is_empty() || asks_back {
            let servers: &[&str] = if offered.is_empty() { &[] } else { &[mcp::SERVER] };
            let mut request = json!({
                "subtype": "initialize",
                "appendSystemPrompt": briefing.join("\n\n"),
                "sdkMcpServers": servers,
            });
            if turn.vets_calls() {
                request["hooks"] = hold::hooks();
            }
            let line = json!({ "type": "control_request", "request_id": "0", "request": request });
            pipes.send(&line.to_string());
        }
        // Without `client_composed`, `@path` would be read and a leading `/` run as a command.
        let message = json!({ "role": "user", "content": opening.prompt });
        let line = json!({ "type": "user", "message": message, "client_composed": true });
        pipes.send(&line.to_string());
        if !asks_back {
            pipes.close();
        }
        let mut events = Events::new(offered, install.login, opening.resumes.is_some());
        follow(VENDOR.name, pipes, &mut events, turn).await
    }
}

/// The program locks its login while it refreshes it, so sessions can start side by side.
fn on_host(install: &Install, host: &dyn Launcher) -> Command {
    install
        .command_with_login(host)
        .args(["--tools", "", "--permission-mode", "dontAsk", "--no-chrome"])
        .args(["--allowedTools", &format!("mcp__{}", mcp::SERVER)])
        .env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1")
}

async fn in_sandbox(
    install: &Install,
    guard: &Guard,
    turn: &Turn<'_>,
) -> Result<Command, AgentError> {
    let (key_var, mut route) = VENDOR.route(turn.host())?;
    if key_var == "ANTHROPIC_AUTH_TOKEN" {
        (route.header, route.prefix) = ("authorization".into(), "Bearer ".into());
    }
    let endpoint = turn.sandbox().route(guard.inspect(VENDOR.wire, route)).await?;
    let mut own_tools = vec!["Bash", "Read", "Edit", "Write", "Glob", "Grep"];
    own_tools.retain(|name| turn.tool_rules().permit(name));
    Ok(install
        .command_with_key(key_var, &endpoint.placeholder)
        .env(VENDOR.url_var, endpoint.url)
        .env_remove("CLAUDE_CONFIG_DIR")
        .args(["--tools", &own_tools.join(",")])
        // Every other mode protects folders such as `.vscode`, which a task may have to change.
        // Root may use this one only in a sandbox.
        .args(["--permission-mode", "bypassPermissions"])
        .env("IS_SANDBOX", "1"))
}
