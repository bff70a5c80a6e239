//! The values that people type as words: statuses, priorities and modes.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray, VariantNames};

use crate::base::{Error, Result, text};

/// Where a task stands.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has not started, or is to start again.
    #[default]
    Pending,
    /// It is being worked on, checked or delivered.
    Running,
    /// Its result passed the checks and waits for a person.
    PendingMerge,
    /// Its result could not be merged.
    MergeFailed,
    /// A person called it off.
    Cancelled,
    /// Its result was delivered.
    Done,
    /// It used up its attempts.
    Failed,
    /// Something that it depends on failed.
    Blocked,
}

/// Which of the ready tasks starts first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Priority {
    /// After the others.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Before the others.
    High,
}

/// Who lands a checked result on the base branch.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum MergeStrategy {
    /// A person, with `praetor merge`.
    #[default]
    Manual,
    /// The merge queue, at once.
    Auto,
    /// The people of a forge, by a pull request.
    Pr,
}

/// How a reviewing agent judges a result.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Review {
    /// There is no review.
    #[default]
    Off,
    /// Only a real defect rejects.
    Lenient,
    /// Any unmet criterion rejects.
    Strict,
}

/// Which of a task's [candidates](crate::Candidates) becomes its result.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PickRule {
    /// Of all that pass, the reviewer's choice, or else the smallest change.
    #[default]
    Best,
    /// The first that passes, which stops the others.
    First,
}

/// How a run left its source.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Every task is done.
    Success,
    /// Some are done, or wait.
    #[default]
    Partial,
    /// Some failed, and none is done.
    Failed,
    /// It was interrupted, or met its time limit or its budget.
    Canceled,
}

/// Finds the value that `word` names. Letter case does not count, and `-` or a space may stand for
/// `_`. `what` names the kind of value in the error.
fn parse<T: Copy + VariantArray + VariantNames>(what: &str, word: &str) -> Result<T> {
    let names = <T as VariantNames>::VARIANTS;
    let wanted = word.trim().to_lowercase().replace(['-', ' '], "_");
    let mut all = names.iter().zip(<T as VariantArray>::VARIANTS);
    all.find(|(name, _)| **name == wanted).map(|(_, value)| *value).ok_or_else(|| {
        Error::invalid(format!("unknown {what} `{word}`")).with_hint(text::suggest(word, names))
    })
}

/// Gives each enum `NAMES`, `name` and `FromStr`, so that callers need none of strum's traits.
macro_rules! impl_names {
    ($($type:ty: $what:literal,)*) => {$(
        impl $type {
            /// Every value, as it is written.
            pub const NAMES: &[&str] = <Self as VariantNames>::VARIANTS;

            /// The value as it is written.
            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                parse($what, word)
            }
        }
    )*};
}

impl_names! {
    Status: "status",
    Priority: "priority",
    MergeStrategy: "merge strategy",
    Review: "review mode",
    PickRule: "way to pick",
    Outcome: "outcome",
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words are stored, and typed by people, so renaming a variant must not change them.
    #[test]
    fn every_word_is_the_same_typed_printed_and_stored() {
        fn check<T>(expected: &str)
        where
            T: VariantArray + FromStr + Serialize + PartialEq + std::fmt::Display,
        {
            let words: Vec<_> = T::VARIANTS.iter().map(T::to_string).collect();
            assert_eq!(words.join(" "), expected);
            for (value, word) in T::VARIANTS.iter().zip(words) {
                assert_eq!(serde_json::json!(value), word);
                assert!(word.parse::<T>().is_ok_and(|parsed| parsed == *value), "{word}");
            }
        }
        check::<Status>("pending running pending_merge merge_failed cancelled done failed blocked");
        check::<Priority>("low normal high");
        check::<MergeStrategy>("manual auto pr");
        check::<Review>("off lenient strict");
        check::<PickRule>("best first");
        check::<Outcome>("success partial failed canceled");
        assert_eq!(format!("{:6}|", Status::Done), "done  |");
    }

    #[test]
    fn spelling_is_lenient_and_a_typo_gets_a_hint() {
        for word in [" Pending-Merge ", "PENDING MERGE"] {
            assert_eq!(word.parse::<Status>().unwrap(), Status::PendingMerge);
        }
        let error = "manaul".parse::<MergeStrategy>().unwrap_err();
        assert_eq!(error.message(), "unknown merge strategy `manaul`");
        assert_eq!(error.hint(), Some("did you mean `manual`?"));
    }
}
