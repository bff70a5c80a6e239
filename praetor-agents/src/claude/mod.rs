//! Claude Code, driven over its `stream-json` protocol.

mod account;
mod clouds;
mod events;
mod hook;
mod subagents;

use praetor_turn::{AgentError, Command, Launcher, Turn, async_trait};
use serde_json::{Value, json};

use self::events::Events;
use self::subagents::Subagents;
use crate::account::Launch;
use crate::guard::Guard;
use crate::guidance::{Briefing, SKILL_TOOL, conventions};
use crate::pipes::Pipes;
use crate::program::{
    Driver, Install, Package, RunEnd, RunRequest, Vendor, follow, model_args, program_agent,
    with_env, workdir_notice,
};
use crate::{Wire, mcp, tools};

static VENDOR: Vendor = Vendor {
    name: "claude",
    title: "Claude Code",
    conventions: &conventions::CLAUDE,
    package: Package {
        name: "@anthropic-ai/claude-code",
        oldest: "2.1.250",
        signature: "Claude Code",
    },
    companions: &[],
    wire: Wire::Anthropic,
    key_vars: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
    account: account::read,
    login_command: "claude auth login",
    // Turns run without the user's settings, so credentials that are named there do not count.
    status_args: &["--setting-sources", "", "auth", "status"],
    status_env: &[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")],
    logged_in: |stdout, _| {
        serde_json::from_str::<Value>(stdout).is_ok_and(|status| status["loggedIn"] == true)
    },
};

/// The arguments of every run. They turn settings files off, so neither the project nor the user
/// adds hooks, servers or plugins.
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
    // The model is not given the tool with which it would find deferred ones.
    ("ENABLE_TOOL_SEARCH", "false"),
];

program_agent! {
    /// Runs Anthropic's `claude` program.
    ///
    /// The provider, its key and the default model are those of the program's own variables and
    /// settings, such as `ANTHROPIC_BASE_URL`. The model is given the project's instructions,
    /// skills and subagents, and the turn's tools.
    ClaudeCodeAgent { vendor: VENDOR, driver: Claude }
}

/// The name of the program's own tool for skills, which leads to ours.
const SKILL_ALIAS: &str = "Skill";

/// What the program calls one of our tools.
fn mcp_name(tool: &str) -> String {
    format!("mcp__{}__{tool}", mcp::SERVER)
}

struct Claude;

#[async_trait]
impl Driver for Claude {
    async fn run(
        &self,
        install: &Install,
        guard: &Guard,
        run_request: RunRequest,
        turn: &mut Turn<'_>,
    ) -> Result<RunEnd, AgentError> {
        let mut system_prompt = Vec::new();
        let instructions = Briefing::new(VENDOR.conventions).give(turn);
        let subagents = Subagents::of(turn, install.login);
        let (launcher, command) = if install.login {
            turn.offer(tools::built_in());
            system_prompt.push(workdir_notice(turn));
            (turn.host(), on_host(install, &subagents)?)
        } else {
            let command = in_sandbox(install, guard, &subagents, turn).await?;
            (turn.sandbox(), with_temporary_folder(command, turn.sandbox()))
        };
        let offered = turn.tools();
        let keeps_stdin_open = !offered.is_empty() || turn.vets_calls();
        system_prompt.extend(instructions);

        let command = subagents
            .configure(with_env(command, ENV))
            .args(ARGS)
            .args(model_args(turn))
            .args(turn.schema().iter().flat_map(|it| ["--json-schema".into(), it.to_string()]))
            .args(run_request.resumes.iter().flat_map(|at| ["--resume".into(), at.id.clone()]));
        let mut pipes = Pipes::spawn(launcher, command).await?;
        if !system_prompt.is_empty() || !subagents.is_empty() || keeps_stdin_open {
            let servers: &[&str] = if offered.is_empty() { &[] } else { &[mcp::SERVER] };
            let mut request = json!({
                "subtype": "initialize",
                "appendSystemPrompt": system_prompt.join("\n\n"),
                "sdkMcpServers": servers,
            });
            subagents.declare(&mut request);
            if offered.iter().any(|tool| tool.spec().name == SKILL_TOOL) {
                // Projects' instructions speak of the program's own tool for skills.
                request["toolAliases"] = json!({ SKILL_ALIAS: mcp_name(SKILL_TOOL) });
            }
            if turn.vets_calls() {
                request["hooks"] = hook::hooks();
            }
            let line = json!({ "type": "control_request", "request_id": "0", "request": request });
            pipes.send(&line.to_string());
        }
        // Without `client_composed`, `@path` would be read and a leading `/` run as a command.
        let message = json!({ "role": "user", "content": content(&run_request) });
        let line = json!({ "type": "user", "message": message, "client_composed": true });
        pipes.send(&line.to_string());
        if !keeps_stdin_open {
            pipes.close();
        }
        let mut events = Events::new(offered, install.login, run_request.resumes.is_some());
        events.has_subagents = !subagents.is_empty();
        follow(VENDOR.name, pipes, &mut events, turn).await
    }
}

/// The prompt, with its images before it, each under its name.
fn content(RunRequest { prompt, images, .. }: &RunRequest) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let blocks = images.iter().flat_map(|image| {
        let source =
            json!({ "type": "base64", "media_type": image.media_type(), "data": image.base64() });
        [
            text(&format!("The image {}:", image.name())),
            json!({ "type": "image", "source": source }),
        ]
    });
    if images.is_empty() { prompt.as_str().into() } else { blocks.chain([text(prompt)]).collect() }
}

/// On macOS the program ignores `TMPDIR`, and its shell tool fails for want of `/tmp`.
fn with_temporary_folder(command: Command, sandbox: &dyn Launcher) -> Command {
    match sandbox.var("CLAUDE_CODE_TMPDIR").or_else(|| sandbox.var("TMPDIR")) {
        Some(folder) => command.env("CLAUDE_CODE_TMPDIR", folder),
        None => command,
    }
}

/// The command for a login, with none of the program's own tools. The program locks its login while
/// refreshing it, so sessions can start at the same time.
fn on_host(install: &Install, subagents: &Subagents) -> Result<Command, AgentError> {
    Ok(command(install, install.with_login()?)
        .args(["--tools", subagents.tool().unwrap_or_default()])
        .args(["--permission-mode", "dontAsk", "--no-chrome"])
        .args(["--allowedTools", &format!("mcp__{}", mcp::SERVER)])
        .env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"))
}

fn command(install: &Install, launch: &Launch) -> Command {
    launch.apply(install.command()).args(launch.settings.iter().flat_map(|it| ["--settings", it]))
}

async fn in_sandbox(
    install: &Install,
    guard: &Guard,
    subagents: &Subagents,
    turn: &Turn<'_>,
) -> Result<Command, AgentError> {
    let launch = install.open_route(guard, turn).await?;
    let mut own_tools = vec!["Bash", "Read", "Edit", "Write", "Glob", "Grep"];
    own_tools.retain(|name| turn.tool_rules().permit(name));
    own_tools.extend(subagents.tool());
    Ok(command(install, &launch)
        .env_remove("CLAUDE_CONFIG_DIR")
        .args(["--tools", &own_tools.join(",")])
        // Every other mode protects folders such as `.vscode`, which a task may have to change.
        // Root may use this one only in a sandbox.
        .args(["--permission-mode", "bypassPermissions"])
        .env("IS_SANDBOX", "1"))
}
