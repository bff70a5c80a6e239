//! The values that people type as words: statuses, priorities and modes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, text};

/// Declares an enum whose values people type, in any letter case.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every value, as it is written.
            #[doc(hidden)]
            pub const NAMES: &[&str] = &[$($word),*];

            /// The value as it is written.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word.trim().to_lowercase().replace(['-', ' '], "_").as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(Error::invalid(format!("unknown {} `{word}`", $what))
                        .with_hint(text::suggest(word, Self::NAMES))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

words! {
    /// Where a task stands.
    Status, "status" {
        /// It has not started, or is to start again.
        #[default]
        Pending = "pending",
        /// It is being worked on, checked or delivered.
        Running = "running",
        /// Its result passed the checks and waits for a person.
        PendingMerge = "pending_merge",
        /// Its result could not be merged.
        MergeFailed = "merge_failed",
        /// A person called it off.
        Cancelled = "cancelled",
        /// Its result was delivered.
        Done = "done",
        /// It used up its attempts.
        Failed = "failed",
        /// Something that it depends on failed.
        Blocked = "blocked",
    }
}

words! {
    /// Which of the ready tasks starts first.
    Priority, "priority" {
        /// After the others.
        Low = "low",
        /// The default.
        #[default]
        Normal = "normal",
        /// Before the others.
        High = "high",
    }
}

words! {
    /// Who lands a checked result on the base branch.
    MergeStrategy, "merge strategy" {
        /// A person, with `praetor merge`.
        #[default]
        Manual = "manual",
        /// The merge queue, at once.
        Auto = "auto",
    }
}

words! {
    /// How a reviewing agent judges a result.
    Review, "review mode" {
        /// There is no review.
        #[default]
        Off = "off",
        /// Only a real defect rejects.
        Lenient = "lenient",
        /// Any unmet criterion rejects.
        Strict = "strict",
    }
}

words! {
    /// How a run left its source.
    Outcome, "outcome" {
        /// Every task is done.
        Success = "success",
        /// Some are done, or wait.
        #[default]
        Partial = "partial",
        /// Some failed, and none is done.
        Failed = "failed",
        /// It was interrupted, or met its time limit or its budget.
        Canceled = "canceled",
    }
}
