//! Conversations, the phase machine that every turn walks, and the traits that join praetor's
//! layers. A crate that adds an agent needs only this one.
//!
//! ```text
//! accept → prepare → preflight → stream → handle → execute → (recover) → persist → finalize
//! ```
//!
//! An [`Agent`] supplies the `stream` phase. It starts processes through a [`Launcher`], which
//! confines them, and it never learns how.
//!
//! ```
//! use praetor_turn::{Agent, AgentError, Conversation, Reply, Turn, TurnBuilder, async_trait};
//!
//! struct Echo;
//!
//! #[async_trait]
//! impl Agent for Echo {
//!     async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
//!         Ok(Reply::text(turn.prompt().to_uppercase()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), AgentError> {
//! let mut conversation = Conversation::new();
//! let answer = TurnBuilder::new("hello").run(&Echo, &mut conversation).await?;
//! assert_eq!(answer, "HELLO");
//! assert_eq!(conversation.messages().len(), 2);
//! # Ok(()) }
//! ```

mod agent;
mod budget;
mod cancel;
mod compaction;
#[cfg(feature = "conformance")]
pub mod conformance;
mod conversation;
#[doc(hidden)]
pub mod countdown;
mod error;
mod event;
mod file_content;
#[doc(hidden)]
pub mod guidance;
mod hooks;
mod image;
mod journal;
mod launcher;
pub mod layers;
mod meter;
mod phase;
mod prices;
mod route;
mod tool;
mod tool_rules;
mod turn;
mod usage;

pub use agent::{Agent, Description, Needs, Reply};
/// The attribute that implementations of this crate's traits need.
pub use async_trait::async_trait;
pub use budget::Budget;
pub use cancel::{Cancel, Urgency};
pub use conversation::{Conversation, Message, Reasoning};
pub use error::{AgentError, ErrorKind};
pub use event::{Recorder, TurnEvent};
#[doc(hidden)]
pub use file_content::FileContent;
pub use hooks::{HookContext, Hooks, Point, Stage, Subject};
pub use image::{Image, ImageError};
pub use journal::{Effect, Journal, MemoryJournal};
pub use launcher::{Command, Control, Launcher, Output, Process};
pub use meter::Meter;
pub use phase::Phase;
pub use prices::{Price, Prices};
pub use route::{Endpoint, Inspector, Observer, Route};
pub use tool::{Tool, ToolCall, ToolOutput, ToolResult, ToolSpec};
pub use tool_rules::ToolRules;
pub use turn::{Turn, TurnBuilder};
pub use usage::{Usage, Usd};
