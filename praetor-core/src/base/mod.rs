//! Plumbing that knows nothing of tasks: errors, files, locks, logs and text.

pub(crate) mod beside;
mod digest;
mod error;
mod excerpt;
pub(crate) mod files;
pub(crate) mod front_matter;
mod lock;
mod log;
pub(crate) mod parallel;
mod printable;
pub(crate) mod sqlite;
pub(crate) mod text;
mod text_file;
mod time;
pub(crate) mod watch;

pub(crate) use digest::{digest, hex};
pub(crate) use error::{Cannot, Cause};
pub use error::{Error, ErrorKind, Place, Result};
pub(crate) use excerpt::{Excerpt, failure_line};
pub(crate) use files::path_of;
pub(crate) use lock::{Lock, locked};
pub(crate) use log::{Log, Tail};
pub use printable::printable;
pub use text_file::TextFile;
pub(crate) use time::{format_instant, format_time};
pub use watch::{Change, Watch};
