//! Runs a project's TypeScript or JavaScript hooks, on an embedded engine and without Node.
//!
//! A [`Script`] is read once. Each session then gets an [`Environment`] of its own, which shares
//! nothing with the others and serves as the [`Hooks`](praetor_turn::Hooks) of its turns. Its
//! effects run through the turn's launcher, and are kept in the turn's
//! [`Journal`](praetor_turn::Journal).
//!
//! ```
//! use praetor_script::{Limits, Script};
//! use praetor_turn::{Agent, AgentError, Conversation, Reply, Turn, TurnBuilder, async_trait};
//!
//! struct Echo;
//!
//! #[async_trait]
//! impl Agent for Echo {
//!     async fn stream(&self, turn: &mut Turn<'_>) -> Result<Reply, AgentError> {
//!         Ok(Reply::text(turn.prompt()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("hooks.ts");
//! std::fs::write(&path, r#"
//!     hooks.before("turn.prepare", (ctx: { prompt: string }) => {
//!         ctx.prompt += " Add a test.";
//!     });
//! "#)?;
//! let hooks = Script::load(&path, Limits::default())?.instantiate();
//!
//! let mut conversation = Conversation::new();
//! let turn = TurnBuilder::new("Fix the parser.").hooks(Some(&hooks));
//! assert_eq!(turn.run(&Echo, &mut conversation).await?, "Fix the parser. Add a test.");
//! # Ok(()) }
//! ```

mod bridge;
mod effect;
mod engine;
mod environment;
mod error;
mod modules;
mod nesting;
mod script;
mod tool;
mod typescript;
mod worker;

pub use environment::Environment;
pub use error::ScriptError;
pub use script::{Limits, Registration, Script};
