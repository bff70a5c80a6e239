//! Gates: the checks that belong to the project.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};

/// A named check that every result of the project goes through. It is stored with results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) name: String,
    pub(crate) command: String,
    pub(crate) required: bool,
    pub(crate) timeout: Option<Duration>,
    /// Whether it is written for bash, as a plan's gates are.
    pub(crate) bash: bool,
    /// `None` leaves the choice to what the gate asks of git.
    pub(crate) view: Option<View>,
    /// It runs only on a tree that changes one of these, unless there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<String>,
    /// Whether it runs only on the tree that will land.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) at_merge: bool,
    /// The pool of workers that runs it, if not the run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pool: Option<String>,
    /// The layer of settings that gave it.
    #[serde(skip)]
    pub(crate) layer: Layer,
}

/// How git shows a result to a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum View {
    /// As CI sees a pull request: a commit on the task's branch, with a clean status.
    Committed,
    /// As a commit hook sees it: staged, on top of the base branch.
    Staged,
}

impl Gate {
    pub(crate) fn new(name: &str, command: &str) -> Result<Self> {
        if command.trim().is_empty() {
            return Err(Error::invalid(format!("the gate `{name}` has no command")).with_hint(format!(
                "give it one, as `{name} = \"COMMAND\"` under [gates] or `--gate {name}=COMMAND`"
            )));
        }
        Ok(Self {
            name: name.trim().into(),
            command: command.into(),
            required: true,
            timeout: None,
            bash: false,
            view: None,
            paths: Vec::new(),
            at_merge: false,
            pool: None,
            layer: Layer::Default,
        })
    }

    /// Whether the two differ at most in how strictly they are applied.
    pub(crate) fn is_same_check(&self, other: &Self) -> bool {
        (&self.name, &self.command, &self.pool) == (&other.name, &other.command, &other.pool)
    }

    /// Makes it apply wherever `other` does, and as strictly.
    pub(crate) fn tighten(&mut self, other: &Self) {
        self.required |= other.required;
        self.at_merge &= other.at_merge;
        // Joining two lists would let a `!` line of one cancel a line of the other.
        if self.paths != other.paths {
            self.paths.clear();
        }
    }
}

/// Where the value of a setting came from, weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Layer {
    #[default]
    Default,
    User,
    Repository,
    /// The section for this project in the user's file.
    UserProject,
    Task,
    Flag,
}
