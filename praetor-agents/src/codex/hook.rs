//! Holding each tool call for the turn.
//!
//! `codex exec` cannot ask its caller, but it runs a hook before each call. The hook hands the call
//! to a clerk, a shell that runs beside the program, whose pipes lead here.

use std::path::Path;

use praetor_turn::{AgentError, Command, Launcher, ToolResult, Turn};
use serde_json::{Value, json};

use super::VENDOR;
use crate::pipes::{Heard, Pipes};
use crate::program::tool_hook::{self, Decision};

/// The `type` of the event that stands for a held call.
pub(super) const HELD: &str = "praetor.held";

/// The program runs a hook only if the hash of its declaration is trusted. Trusting this one alone
/// keeps the user's hooks off, and any that the executor wrote. After a change to the declaration,
/// `hooks/list` of `codex app-server` gives the new hash.
const SETTINGS: [&str; 3] = [
    "features.hooks=true",
    r#"hooks.PreToolUse=[{hooks=[{type="command",command='/bin/sh -c "$PRAETOR_HOOK"',timeout=86400}]}]"#,
    r#"hooks.state={"/<session-flags>/config.toml:pre_tool_use:0:0"={trusted_hash="sha256:c1b0f4dc16628b1bff13f3fc7f286bc984239212a7d950a78a8df1134ef5662a"}}"#,
];

/// Only the status 2 blocks a call; after any other failure it would run.
const HOOK: &str = r#"
call=$(mktemp -d "$PRAETOR_CALLS/XXXXXX") && mkfifo "$call/answer" && cat > "$call/input" &&
    { echo "${call##*/}" > "$PRAETOR_CALLS/queue" && head -n 1 <&3; } 3<> "$call/answer" && exit
echo "the call could not be shown to praetor" >&2
exit 2"#;

const CLERK: &str = r#"
rm -rf "$1" && mkdir -p "$1" && cd "$1" && mkfifo queue && exec 3<> queue && echo || exit
while read -r call <&3; do
    tr -d '\n' < "$call/input"; echo
    IFS= read -r answer || exit
    printf '%s\n' "$answer" 1<> "$call/answer"
    rm -r "./$call"
done"#;

pub(super) struct Clerk {
    pipes: Pipes,
    /// Whether the hook has ever run. The program skips one that it does not trust, in silence.
    asked: bool,
}

impl Clerk {
    /// Starts a clerk, if the turn vets calls, and gives `command` the hook.
    pub(super) async fn start(
        place: &dyn Launcher,
        scratch: &Path,
        command: Command,
        turn: &Turn<'_>,
    ) -> Result<(Command, Option<Self>), AgentError> {
        if !turn.vets_calls() {
            return Ok((command, None));
        }
        let folder = scratch.join("held-calls");
        let mut pipes = Pipes::spawn(place, Command::shell(CLERK).arg("sh").arg(&folder)).await?;
        if !matches!(pipes.next().await?, Heard::Out(_)) {
            return Err(tool_hook::skipped(VENDOR.name));
        }
        let no_shell = (!turn.tool_rules().permit("shell")).then_some("features.shell_tool=false");
        let command = command
            .args(SETTINGS.into_iter().chain(no_shell).flat_map(|setting| ["-c", setting]))
            .env("PRAETOR_HOOK", HOOK)
            .env("PRAETOR_CALLS", folder);
        Ok((command, Some(Self { pipes, asked: false })))
    }

    /// Waits for the next call, and returns it as an event. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Value, AgentError> {
        loop {
            match self.pipes.next().await? {
                Heard::Out(line) => {
                    let call: Value =
                        serde_json::from_str(&line).map_err(|_| tool_hook::skipped(VENDOR.name))?;
                    return Ok(json!({ "type": HELD, "call": call }));
                }
                Heard::Err(_) => {}
                Heard::Exit(_) => return Err(tool_hook::skipped(VENDOR.name)),
            }
        }
    }

    pub(super) async fn answer(
        &mut self,
        held: &Value,
        turn: &mut Turn<'_>,
    ) -> Result<(), AgentError> {
        let mut call = tool_hook::call(held);
        let patch = call.input["command"].as_str().unwrap_or_default();
        let edits = patch.contains("*** Update File:") || patch.contains("*** Delete File:");
        match held["tool_name"].as_str() {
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
        self.asked = true;
        self.pipes.send(&decision.to_json().to_string());
        Ok(())
    }

    /// Fails if a call has begun and the hook has never run.
    pub(super) fn confirm(&self) -> Result<(), AgentError> {
        if self.asked { Ok(()) } else { Err(tool_hook::skipped(VENDOR.name)) }
    }
}
