//! What queries answer with. All of it is derived from the records and the event log.

mod diagnose;
mod eval;
mod outline;
mod overview;
mod runs;
mod status;
mod stream;
mod timeline;

pub use diagnose::Query;
pub(crate) use diagnose::diagnose;
pub(crate) use eval::{evaluate, evaluate_project, status_word};
pub use outline::{Logged, Outline};
pub(crate) use outline::{events_after, outline};
pub(crate) use overview::{Activity, live_run, overview};
pub use overview::{Live, Overview, SessionStatus};
pub(crate) use runs::{Run, last_ending, spans};
pub use status::{Summary, TaskStatus};
pub(crate) use status::{describe, describe_all};
pub(crate) use timeline::timeline;
pub use timeline::{Stretch, Timeline};
