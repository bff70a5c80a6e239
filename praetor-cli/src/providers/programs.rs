//! Agents that are programs.

use praetor_agents::{Auth, ClaudeCodeAgent, CodexAgent};
use praetor_core::{Error, ErrorKind, Key, Kind, Result, Runtime};

use super::AGENTS;

const AUTH: Kind = Kind::Choice(&["auto", "login", "api-key"]);

const CLAUDE_BIN: Key =
    Key::new(AGENTS, "claude-bin", Kind::Text, "claude", "The Claude Code program").user_only();
const CLAUDE_AUTH: Key =
    Key::new(AGENTS, "claude-auth", AUTH, "auto", "How Claude Code signs in").user_only();
const CODEX_BIN: Key =
    Key::new(AGENTS, "codex-bin", Kind::Text, "codex", "The Codex program").user_only();
const CODEX_AUTH: Key =
    Key::new(AGENTS, "codex-auth", AUTH, "auto", "How Codex signs in").user_only();

pub(super) const KEYS: &[Key] = &[CLAUDE_BIN, CLAUDE_AUTH, CODEX_BIN, CODEX_AUTH];

pub(super) fn register(runtime: &Runtime) -> Result<()> {
    let text = |key: &'static Key| runtime.settings().text(key).unwrap_or(key.default);
    let auth = |key| text(key).parse::<Auth>().map_err(|why| Error::new(ErrorKind::Usage, why));
    // Agents start elsewhere, so a relative path must be made whole here.
    let program = |key| match text(key) {
        path if path.contains('/') => runtime.project().environment().resolve(path),
        name => name.into(),
    };
    let claude = ClaudeCodeAgent::new().program(program(&CLAUDE_BIN)).auth(auth(&CLAUDE_AUTH)?);
    let codex = CodexAgent::new().program(program(&CODEX_BIN)).auth(auth(&CODEX_AUTH)?);
    runtime.register("claude", claude)?;
    runtime.register("codex", codex)
}
