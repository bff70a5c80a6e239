//! The steps of a task: an attempt, the screen, the checks and the review.
//!
//! A step takes a spec and returns an outcome, both from `model`. All else that it tells or asks
//! goes through its [`Port`], so it knows no store and no board. The screen, the prompts, and the
//! hooks between steps always run on the user's own machine.

mod ask_tools;
mod attempt;
mod checks;
mod context;
mod context_files;
mod conversation_dir;
pub(crate) mod guidance;
pub(crate) mod hooks;
pub(crate) mod planner;
mod port;
mod preference;
pub(crate) mod prompt;
mod repeat;
mod rescue;
mod review;
mod review_prompt;
mod run;
mod screen;
pub(crate) mod tool_servers;
mod turn;
pub(crate) mod verdict;

pub(crate) use attempt::{committed_hook, repeated};
pub(crate) use checks::redefines;
pub(crate) use context::{Brought, StepContext};
pub(crate) use conversation_dir::ConversationDir;
pub(crate) use port::{Keeper, Port};
pub(crate) use rescue::{rescue, rescue_all};
pub(crate) use review_prompt::{for_choice, for_reviewer};
pub(crate) use screen::{Globs, OwnTests, Screened, adds_secret, expand_braces, screen};
pub(crate) use turn::ask_unconfined;
