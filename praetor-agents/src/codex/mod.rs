//! Codex, driven through `codex exec --json`.

mod account;
mod events;
mod failure;
mod history;
mod hook;
mod login;
mod relay;
mod tools;

use std::path::Path;

use praetor_turn::{AgentError, Command, Launcher, Turn, async_trait};
use serde_json::Value;

use self::events::Events;
use self::hook::HookProxy;
use crate::Wire;
use crate::guard::Guard;
use crate::guidance::{self, Briefing, conventions};
use crate::mcp::ToolServer;
use crate::pipes::Pipes;
use crate::program::{
    Driver, Install, Package, RunEnd, RunRequest, Vendor, follow, model_args, program_agent,
};

static VENDOR: Vendor = Vendor {
    name: "codex",
    title: "Codex",
    conventions: &conventions::CODEX,
    package: Package { name: "@openai/codex", oldest: "0.145.0", signature: "codex" },
    companions: &["codex-code-mode-host", "../codex-path/rg"],
    wire: Wire::Responses,
    key_vars: &["OPENAI_API_KEY", "CODEX_API_KEY"],
    account: account::read,
    login_command: "codex login",
    status_args: &["login", "status"],
    status_env: &[],
    logged_in: |stdout, stderr| {
        let mut lines = stdout.lines().chain(stderr.lines());
        lines.any(|line| line.starts_with("Logged in") || line.starts_with("API key configured"))
    },
};

/// The program rejects longer prompts.
const PROMPT_CHARS: usize = 1 << 20;

/// Settings for every run. Each is valid both as a line of `config.toml` and as an argument of
/// `-c`.
const SETTINGS: &[&str] = &[
    // The program's own sandbox cannot be nested in ours, and nobody is there to approve.
    r#"sandbox_mode="danger-full-access""#,
    r#"approval_policy="never""#,
    r#"web_search="disabled""#,
    "allow_login_shell=false",
    // Nothing that an executor can edit is loaded as instructions.
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "skills.bundled.enabled=false",
    "agents.enabled=false",
    // Sending analytics delays the exit when there is no network.
    "analytics.enabled=false",
    "features.apps=false",
    "features.browser_use=false",
    "features.computer_use=false",
    "features.goals=false",
    "features.hooks=false",
    "features.image_generation=false",
    "features.memories=false",
    "features.plugins=false",
    "features.shell_snapshot=false",
    "features.unbounded_connection_retries=false",
];

program_agent! {
    /// Runs OpenAI's `codex` program.
    ///
    /// The provider, its key and the default model are those of the program's `config.toml`, else
    /// `OPENAI_BASE_URL`. The model is given the project's instructions and skills.
    CodexAgent { vendor: VENDOR, driver: Codex }
}

struct Codex;

#[async_trait]
impl Driver for Codex {
    async fn run(
        &self,
        install: &Install,
        guard: &Guard,
        run_request: RunRequest,
        turn: &mut Turn<'_>,
    ) -> Result<RunEnd, AgentError> {
        // The project's instructions go into the prompt: on the host there is no file for them, and
        // an argument might be too long.
        let instructions = Briefing::new(VENDOR.conventions).give(turn);
        let mut run_request = run_request.with_instructions(instructions);
        run_request.prompt += &tools::prompt_section(turn);
        let run_request = run_request.check_length(PROMPT_CHARS, VENDOR.name)?;
        if install.login {
            return login::run(install, run_request, turn).await;
        }
        let home = crate::program::private_home(turn)?.join(".codex");
        guidance::clear_home(turn).await?;
        let tool_server = ToolServer::open(turn, turn.sandbox()).await?;
        let command = in_sandbox(install, guard, &home, turn).await?;
        let command = tools::with_server(command, tool_server.as_ref());
        let (pipes, hook_proxy) = start(turn.sandbox(), &home, command, &run_request, turn).await?;
        let mut events = Events::new(run_request.resumes, None, hook_proxy);
        tokio::select! {
            end = follow(VENDOR.name, pipes, &mut events, turn) => end,
            error = ToolServer::serve(tool_server.as_ref()) => Err(error.into()),
        }
    }
}

async fn in_sandbox(
    install: &Install,
    guard: &Guard,
    home: &Path,
    turn: &Turn<'_>,
) -> Result<Command, AgentError> {
    let sandbox = turn.sandbox();
    let launch = install.open_route(guard, turn).await?;

    let mut settings: Vec<_> = SETTINGS.iter().map(|line| line.to_string()).collect();
    settings.extend(launch.settings.iter().cloned());
    let project = quoted(&sandbox.workdir().to_string_lossy());
    settings.push(format!("projects.{project}.trust_level=\"untrusted\"\n"));
    // The settings are written before every turn, because the executor may have changed them.
    sandbox.write_file(&home.join("config.toml"), settings.join("\n").as_bytes()).await?;
    Ok(launch.apply(install.command()).env("CODEX_HOME", home).arg("exec"))
}

/// A TOML string: JSON's escapes are all valid there.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Completes a `codex exec` command, starts it and hands it the prompt.
///
/// The program takes a schema and images only as files. These and the hook proxy's go in `scratch`.
async fn start(
    launcher: &dyn Launcher,
    scratch: &Path,
    command: Command,
    run_request: &RunRequest,
    turn: &Turn<'_>,
) -> Result<(Pipes, Option<HookProxy>), AgentError> {
    let (mut command, hook_proxy) = HookProxy::start(launcher, scratch, command, turn).await?;
    if let Some(schema) = turn.schema() {
        let file = scratch.join("answer-schema.json");
        launcher.write_file(&file, schema.to_string().as_bytes()).await?;
        command = command.arg("--output-schema").arg(file);
    }
    if run_request.is_text_only {
        command = command.args(["-c", "features.view_image=false"]);
    }
    let mut images = Vec::new();
    for (number, image) in run_request.images.iter().enumerate() {
        let file = scratch.join(image.media_type().replace('/', &format!("-{}.", number + 1)));
        launcher.write_file(&file, &image.bytes()).await?;
        images.push(format!("--image={}", file.display()));
    }
    let command = command
        .args(["--json", "--skip-git-repo-check", "--ignore-rules"])
        .args(model_args(turn))
        .args(run_request.resumes.iter().flat_map(|saved| ["resume".into(), saved.id.clone()]))
        .args(images)
        .arg("-");
    let mut pipes = Pipes::spawn(launcher, command).await?;
    pipes.send(&run_request.prompt);
    pipes.close();
    Ok((pipes, hook_proxy))
}
