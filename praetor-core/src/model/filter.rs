//! A person's choice among the tasks of a source.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, text};

/// Chooses each task that is named, or has any of the labels. An empty filter chooses none.
///
/// It displays as the arguments that give `praetor run` the same choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[must_use]
pub struct TaskFilter {
    pub(crate) ids: Vec<String>,
    pub(crate) labels: Vec<String>,
}

impl TaskFilter {
    /// Also chooses the task with this id, or the only one whose id starts this way.
    pub fn id(mut self, name: impl Into<String>) -> Self {
        self.ids.push(name.into());
        self
    }

    /// Also chooses every task with this label. A comma separates several.
    pub fn label(mut self, label: impl AsRef<str>) -> Self {
        let labels = label.as_ref().split(',').map(str::trim).filter(|label| !label.is_empty());
        let before = self.labels.len();
        self.labels.extend(labels.map(String::from));
        if self.labels.len() == before {
            // No task has it, so the mistake is reported.
            self.labels.push(label.as_ref().into());
        }
        self
    }

    /// The filter without its ids, if it then still chooses a task that has these labels.
    #[doc(hidden)]
    pub fn by_labels(&self, labels: &[String]) -> Option<Self> {
        self.has_any_of(labels).then(|| Self { ids: Vec::new(), labels: self.labels.clone() })
    }

    pub(crate) fn of_labels(labels: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        labels.into_iter().fold(Self::default(), Self::label)
    }

    pub(crate) fn has_any_of(&self, labels: &[String]) -> bool {
        labels.iter().any(|label| self.labels.contains(label))
    }

    /// Fails if one of its labels is not among those that tasks have.
    pub(crate) fn require_labels<'a>(&self, known: impl Iterator<Item = &'a String>) -> Result<()> {
        let known: BTreeSet<_> = known.map(String::as_str).collect();
        let unknown = self.labels.iter().filter(|label| !known.contains(label.as_str()));
        Error::gather(unknown.map(|label| {
            let hint = match text::nearest(label, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if known.is_empty() => "`praetor add --label` gives a task one".into(),
                None => format!("the labels are {}", text::enumerate(&known)),
            };
            Error::invalid(format!("no task has the label `{label}`")).with_hint(hint)
        }))
    }
}

impl fmt::Display for TaskFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|it| format!("--label {}", text::shell_word(it)));
        f.pad(&self.ids.iter().cloned().chain(labels).collect::<Vec<_>>().join(" "))
    }
}
