//! What should make the reader of a result careful, though it has passed.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::Candidate;
use crate::base::text;

/// How many paths a stored doubt names.
const PATHS_KEPT: usize = 5;

/// A reason to read a result with care.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Caution {
    /// One of `unchecked`, `unproved`, `flaky`, `repaired`, `tests_changed` and `strayed`. Later
    /// versions may add more.
    pub kind: &'static str,
    /// The same in words, which may quote paths that a task chose.
    pub text: String,
}

/// A [`Caution`] as it is stored with a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Doubt {
    Unchecked,
    /// `verify` passes without the change too, or could not be tried there.
    Unproved {
        was_tried: bool,
    },
    /// These checks failed, and then passed on the same tree.
    Flaky(Vec<String>),
    /// It did not merge, and was made again. No file is named if a check failed on the merged tree.
    Repaired(Paths),
    /// It changes or deletes tests that were there before.
    TestsChanged(Paths),
    /// It changes files that the task's `paths` do not name.
    Strayed(Paths),
}

/// The first few of some paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Paths {
    first: Vec<String>,
    more: usize,
}

impl Paths {
    /// `None` if there are none.
    pub(crate) fn of(paths: impl IntoIterator<Item = impl ToString>) -> Option<Self> {
        let mut paths = paths.into_iter();
        let first: Vec<_> = paths.by_ref().take(PATHS_KEPT).map(|it| it.to_string()).collect();
        (!first.is_empty()).then(|| Self { first, more: paths.count() })
    }
}

impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.first.join(", "))?;
        if self.more > 0 { write!(f, " and {} more", self.more) } else { Ok(()) }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unchecked => f.write_str("no check ran"),
            Self::Unproved { was_tried: true } => {
                f.write_str("its check proves nothing: verify passes without the change too")
            }
            Self::Unproved { was_tried: false } => {
                f.write_str("verify could not be tried without the change")
            }
            Self::Flaky(checks) => {
                write!(f, "a check was flaky: {} failed, and then passed", text::enumerate(checks))
            }
            Self::Repaired(files) if files.first.is_empty() => {
                f.write_str("it was repaired after it failed on the merged tree")
            }
            Self::Repaired(files) => write!(f, "it was repaired after a conflict in {files}"),
            Self::TestsChanged(files) => write!(f, "tests were changed: {files}"),
            Self::Strayed(files) => write!(f, "it strayed from its paths: {files}"),
        }
    }
}

impl Candidate {
    pub(crate) fn cautions(&self) -> Vec<Caution> {
        let unchecked = (self.unchecked && self.unchanged.is_none()).then_some(&Doubt::Unchecked);
        let all = unchecked.into_iter().chain(&self.doubts);
        all.map(|doubt| Caution { kind: doubt.into(), text: doubt.to_string() }).collect()
    }
}
