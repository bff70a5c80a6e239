//! The adapters against shell scripts that stand in for the programs.
//!
//! Nothing here is confined. The real programs in the real sandbox are tested from `praetor-cli`.
#![cfg(test)]

mod acp;
mod acp_updates;
mod claude;
mod codex;
mod fixture;
mod output;
mod sign_in;
mod tool_hook;
mod tools;
