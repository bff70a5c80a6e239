//! The agents that come with praetor: [`ClaudeCodeAgent`], [`CodexAgent`] and [`MockAgent`].
//!
//! The first two drive their vendors' unmodified programs, in one of two ways (see [`Auth`]):
//!
//! - With an **API key**, the whole program runs in the turn's sandbox. It is given a placeholder,
//!   and the host adds the real key to the requests that it lets through.
//! - With a **login**, the program runs on the host, where it keeps its token to itself, and every
//!   tool that the model can call runs in the sandbox.
//!
//! An [`AcpAgent`] runs Copilot CLI, Gemini CLI, Kimi Code, OpenCode or any other program that
//! speaks the Agent Client Protocol, and a [`CommandAgent`] one that reads its prompt on standard
//! input. These run wholly in the sandbox.
//!
//! Agents learn about the machine only from the launchers of their turn, so they need no
//! arguments. A turn without launchers shows what a missing program looks like:
//!
//! ```
//! use praetor_agents::{Auth, ClaudeCodeAgent, MockAgent};
//! use praetor_turn::{Conversation, ErrorKind, TurnBuilder};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let mut conversation = Conversation::new();
//! assert!(TurnBuilder::new("hello").run(&MockAgent::new(), &mut conversation).await.is_ok());
//!
//! let claude = ClaudeCodeAgent::new().auth(Auth::ApiKey);
//! let error = TurnBuilder::new("hello").run(&claude, &mut conversation).await.unwrap_err();
//! assert_eq!(error.kind, ErrorKind::Unavailable);
//! assert_eq!(error.message, "cannot find `claude` on PATH");
//! # }
//! ```

mod account;
mod acp;
mod auth;
mod broker_client;
mod claude;
mod codex;
mod command;
mod failure;
mod guard;
mod guidance;
mod json;
mod mcp;
mod mock;
mod pipes;
mod prices;
mod program;
mod rest;
mod tools;
mod wire;

pub use acp::AcpAgent;
pub use auth::Auth;
pub use claude::ClaudeCodeAgent;
pub use codex::CodexAgent;
pub use command::CommandAgent;
pub use mock::MockAgent;
pub use prices::prices;
pub use program::Recipe;
pub use rest::RestAgent;
pub use wire::Wire;
