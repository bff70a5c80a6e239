//! What the user has set up: the environment, the project's folders, settings and prompt templates.

mod environment;
mod project;
pub(crate) mod prompts;
pub(crate) mod settings;

pub use environment::Environment;
pub use project::Project;
pub(crate) use project::{FOLDER, key as project_key};
pub use settings::{Effective, Field, Key, Kind, Origin, Settings, UserFile};
pub(crate) use settings::{checks_in, keys, switch};
