//! Claude Code, Codex and other agents for praetor.
