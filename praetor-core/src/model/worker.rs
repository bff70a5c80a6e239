//! A machine that takes jobs, and the names of such machines and of their pools.

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};

/// The pool of a worker, a task or a gate that names none.
pub(crate) const DEFAULT_POOL: &str = "default";

/// A machine that has lately said that it takes jobs. All its text is that machine's: see
/// [`printable`](crate::printable).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct WorkerStatus {
    /// Its name.
    pub name: String,
    /// The pool whose jobs it takes.
    pub pool: String,
    /// How many jobs it takes at once.
    pub slots: u64,
    /// The version of its praetor.
    pub version: String,
    /// Its system and processor, such as `linux-x86_64`.
    pub platform: String,
    /// The level of its sandboxes.
    pub sandbox: String,
    /// Why it gets no jobs from here, if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misfit: Option<String>,
}

/// Reads the name of a `kind` of thing that is to be part of the names of files and queues.
pub(crate) fn plain_name(kind: &str, typed: &str) -> Result<String> {
    let name = typed.trim();
    let is_plain = name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_plain.then(|| name.to_owned()).ok_or_else(|| {
        Error::invalid(format!("`{typed:.80}` cannot be the name of a {kind}")).with_hint(
            "use up to 64 letters, digits, `-`, `_` and `.`, beginning with a letter or a digit",
        )
    })
}

pub(crate) fn pool_name(typed: &str) -> Result<String> {
    plain_name("pool", typed).map(|name| name.to_lowercase())
}
