//! Lets the turn vet each tool call.
//!
//! `codex exec` cannot ask its caller, but it runs a hook before each call. The hook hands the call
//! to a proxy: a shell script that runs beside the program, and whose pipes praetor holds.

use std::path::Path;

use praetor_turn::{AgentError, Command, Launcher, ToolResult, Turn};
use serde_json::{Value, json};

use super::VENDOR;
use crate::pipes::{Pipes, ProcessEvent};
use crate::program::tool_hook::{self, Decision};

/// The `type` of the event that praetor makes for a call that waits to be vetted.
pub(super) const HOOK_EVENT: &str = "praetor.held";

/// The program runs a hook only if the hash of its declaration is trusted. Trusting this one alone
/// keeps the user's hooks off, and any that the executor wrote. After a change to the declaration,
/// `hooks/list` of `codex app-server` gives the new hash.
const SETTINGS: [&str; 3] = [
    "features.hooks=true",
    r#"hooks.PreToolUse=[{hooks=[{type="command",command='/bin/sh -c "$PRAETOR_HOOK"',timeout=86400}]}]"#,
    r#"hooks.state={"/<session-flags>/config.toml:pre_tool_use:0:0"={trusted_hash="sha256:c1b0f4dc16628b1bff13f3fc7f286bc984239212a7d950a78a8df1134ef5662a"}}"#,
];

/// The hook, which queues the call and prints the answer. It fails with status 2, because the
/// program runs the call after any other failure.
const HOOK_SCRIPT: &str = r#"
call=$(mktemp -d "$PRAETOR_CALLS/XXXXXX") && mkfifo "$call/answer" && cat > "$call/input" &&
    { echo "${call##*/}" > "$PRAETOR_CALLS/queue" && head -n 1 <&3; } 3<> "$call/answer" && exit
echo "the call could not be shown to praetor" >&2
exit 2"#;

const PROXY_SCRIPT: &str = r#"
rm -rf "$1" && mkdir -p "$1" && cd "$1" && mkfifo queue && exec 3<> queue && echo || exit
while read -r call <&3; do
    tr -d '\n' < "$call/input"; echo
    IFS= read -r answer || exit
    printf '%s\n' "$answer" 1<> "$call/answer"
    rm -r "./$call"
done"#;

pub(super) struct HookProxy {
    pipes: Pipes,
    /// Whether the hook has ever run. The program silently skips a hook that it does not trust.
    hook_has_run: bool,
}

impl HookProxy {
    /// Starts a proxy, if the turn vets calls, and gives `command` the hook.
    pub(super) async fn start(
        launcher: &dyn Launcher,
        scratch: &Path,
        command: Command,
        turn: &Turn<'_>,
    ) -> Result<(Command, Option<Self>), AgentError> {
        if !turn.vets_calls() {
            return Ok((command, None));
        }
        let folder = scratch.join("held-calls");
        let mut pipes =
            Pipes::spawn(launcher, Command::shell(PROXY_SCRIPT).arg("sh").arg(&folder)).await?;
        if !matches!(pipes.next().await?, ProcessEvent::Out(_)) {
            return Err(tool_hook::skipped(VENDOR.name));
        }
        let no_shell = (!turn.tool_rules().permit("shell")).then_some("features.shell_tool=false");
        let command = command
            .args(SETTINGS.into_iter().chain(no_shell).flat_map(|setting| ["-c", setting]))
            .env("PRAETOR_HOOK", HOOK_SCRIPT)
            .env("PRAETOR_CALLS", folder);
        Ok((command, Some(Self { pipes, hook_has_run: false })))
    }

    /// Waits for the next call, and returns it as an event. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Value, AgentError> {
        loop {
            match self.pipes.next().await? {
                ProcessEvent::Out(line) => {
                    let call: Value =
                        serde_json::from_str(&line).map_err(|_| tool_hook::skipped(VENDOR.name))?;
                    return Ok(json!({ "type": HOOK_EVENT, "call": call }));
                }
                ProcessEvent::Err(_) => {}
                ProcessEvent::Exit(_) => return Err(tool_hook::skipped(VENDOR.name)),
            }
        }
    }

    pub(super) async fn answer(
        &mut self,
        input: &Value,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        let mut call = tool_hook::call(input);
        let patch = call.input["command"].as_str().unwrap_or_default();
        let edits = patch.contains("*** Update File:") || patch.contains("*** Delete File:");
        match input["tool_name"].as_str() {
            Some("Bash") => call.name = "shell".into(),
            Some("apply_patch") if !edits => call.name = "write".into(),
            _ => {}
        }
        let decision = Decision::of(&mut call, turn).await?;
        // The program's own events leave a refused call out.
        if let Decision::Deny(reason) = &decision {
            let result = ToolResult::new(&call.id, Err(reason.clone()));
            turn.call_started(call).await?;
            turn.call_finished(result).await?;
        }
        self.hook_has_run = true;
        self.pipes.send(&decision.to_json().to_string());
        Ok(())
    }

    /// Fails if the hook has never run. Call it when a tool call begins.
    pub(super) fn require_hook_ran(&self) -> Result<(), AgentError> {
        if self.hook_has_run { Ok(()) } else { Err(tool_hook::skipped(VENDOR.name)) }
    }
}
