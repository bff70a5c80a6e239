//! How many tries a task asks for, and by whom.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::base::{Error, Result};

/// The tries that a task gets side by side, of which one lands.
///
/// It parses from a number, as in `3`, or from agents' names, as in `claude,codex`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidates(Vec<Option<String>>);

impl Candidates {
    /// The most that one task may have.
    pub const MOST: usize = 20;

    /// This many, all by the task's agent. Fails for 0, and for more than [`Candidates::MOST`].
    pub fn count(count: usize) -> Result<Self> {
        Self::checked(vec![None; count.min(Self::MOST + 1)])
    }

    /// One by each of these agents. A name may be repeated.
    pub fn by(agents: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let named = agents.into_iter().map(|name| match name.as_ref().trim() {
            name if name.starts_with(char::is_alphabetic) => Ok(Some(name.to_lowercase())),
            other => Err(fault(format!("`{other:.100}` is not the name of an agent, or a count"))),
        });
        Self::checked(named.collect::<Result<_>>()?)
    }

    fn checked(agents: Vec<Option<String>>) -> Result<Self> {
        match (1..=Self::MOST).contains(&agents.len()) {
            true => Ok(Self(agents)),
            false => Err(fault(format!("a task can have 1 to {} candidates", Self::MOST))),
        }
    }

    /// The agent of each; `None` for the task's own.
    pub fn agents(&self) -> impl ExactSizeIterator<Item = Option<&str>> {
        self.0.iter().map(Option::as_deref)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.agents().flatten()
    }
}

fn fault(message: String) -> Error {
    Error::invalid(message)
        .with_hint("give a number of candidates, such as 3, or their agents, such as claude, codex")
}

impl FromStr for Candidates {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.trim().parse().map_or_else(|_| Self::by(text.split(',')), Self::count)
    }
}

impl fmt::Display for Candidates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.names().collect::<Vec<_>>().as_slice() {
            [] => self.0.len().fmt(f),
            names => f.pad(&names.join(", ")),
        }
    }
}

impl Serialize for Candidates {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.names().next() {
            Some(_) => to.collect_seq(self.names()),
            None => self.0.len().serialize(to),
        }
    }
}
