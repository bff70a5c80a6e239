//! What the user has set up: the environment, the project's folders, settings and prompt templates.

mod allowance;
pub(crate) mod commit_message;
mod environment;
mod private_paths;
mod project;
pub(crate) mod prompts;
pub(crate) mod registries;
pub(crate) mod settings;
mod stacks;

pub use allowance::Allowance;
pub use environment::Environment;
pub use project::Project;
pub(crate) use project::{FOLDER, key as project_key};
pub use settings::{Effective, Field, Key, Kind, Origin, Settings, UserFile};
pub(crate) use settings::{Listed, ToolServer, Transport, servers_in};
pub(crate) use settings::{Service, checks_in, keys, services_in, switch};
pub use stacks::{Detected, Suggestion};
