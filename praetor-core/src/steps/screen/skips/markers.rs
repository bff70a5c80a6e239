//! The markers that switch tests off, and the conditions under which they do.

use std::collections::BTreeSet;
use std::ops::Range;

use super::code::{Code, is_word};

/// The start of each marker. A longer word, as in `skipif` or `@DisabledOnOs`, takes a condition.
const SKIPS: &[&str] = &[
    "#[ignore",
    "#[cfg_attr",
    "mark.skip",
    "mark.xfail",
    "pytest.skip(",
    "pytest.xfail(",
    "py.test.xfail(",
    ".importorskip",
    "unittest.skip",
    "@skip",
    ".skipTest(",
    "@unittest.expectedFailure",
    "it.skip",
    "test.skip",
    "describe.skip",
    "test.todo",
    "it.todo",
    "xit(",
    "xtest(",
    "xdescribe(",
    "xit ",
    "{ skip: true",
    "t.Skip(",
    "t.Skipf(",
    "t.SkipNow(",
    "t.skip(",
    "@Disabled",
    "@Ignore",
    "Skip =",
    "markTestSkipped",
];

/// Markers that switch all other tests off.
const FOCUSES: &[&str] = &["it.only", "test.only", "describe.only"];

/// How many conditions are kept for one test. It keeps the time linear for any input.
const MAX_CONDITIONS: usize = 64;

/// A quick look, which may take a comment or a string for a marker.
pub(in crate::steps::screen) fn may_hold_marker(text: &str) -> bool {
    SKIPS.iter().chain(FOCUSES).any(|marker| offsets(text, marker).next().is_some())
}

/// `exit(` holds `xit(`, and `list.skip` holds `t.skip`.
fn offsets<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = usize> + 'a {
    let found = text.match_indices(marker).map(|(at, _)| at);
    found.filter(move |at| !(marker.starts_with(is_word) && text[..*at].ends_with(is_word)))
}

pub(super) fn has_focus(statement: &str) -> bool {
    FOCUSES.iter().any(|marker| offsets(statement, marker).next().is_some())
}

/// Each marker of a statement: its offset in the file, and when it skips.
pub(super) fn find(code: &Code<'_>, span: Range<usize>, is_attribute: bool) -> Vec<(usize, Skip)> {
    let (text, mut found) = (code.bare(span.clone()), Vec::new());
    for marker in SKIPS.iter().filter(|marker| text.contains(**marker)) {
        let applies = match *marker {
            "#[cfg_attr" => text.split(|c| !is_word(c)).any(|word| word == "ignore"),
            "Skip =" => is_attribute,
            "xit " => text.starts_with(marker) && code.is_string(span.start + marker.len()),
            _ => true,
        };
        for at in offsets(text, marker).filter(|_| applies) {
            let rest = &text[at + marker.len()..];
            let ending = rest.split(|c| !is_word(c)).next().filter(|_| marker.ends_with(is_word));
            let ending = ending.unwrap_or_default();
            let arguments = rest[ending.len()..].strip_prefix('(');
            let first = arguments.map(|rest| code.argument(span.end - rest.len()));
            let takes_condition = !ending.is_empty()
                || matches!(*marker, "#[cfg_attr" | "mark.xfail" | ".importorskip");
            let skip = match first.filter(|_| takes_condition) {
                Some(first) => Skip::by_argument(code, first, ending),
                None if ending.is_empty() => Skip::always(),
                None => Skip::named(ending),
            };
            found.push((span.start + at, skip));
        }
    }
    found
}

/// When a test is skipped. The default is never.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Skip {
    is_always: bool,
    /// Any one of them skips it.
    conditions: BTreeSet<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Condition {
    /// All of them must hold. Each is its text without negations, and whether it is negated.
    terms: BTreeSet<(String, bool)>,
}

impl Skip {
    pub(super) fn always() -> Self {
        Self { is_always: true, ..Self::default() }
    }

    fn named(name: &str) -> Self {
        let condition = Condition { terms: [(name.into(), false)].into() };
        Self { is_always: false, conditions: [condition].into() }
    }

    fn by_argument(code: &Code<'_>, first: Range<usize>, ending: &str) -> Self {
        let text = code.bare(first.clone()).trim_start();
        let keyword = text.split_once('=').filter(|(name, value)| {
            name.trim_end().chars().all(is_word) && !value.starts_with('=')
        });
        match keyword {
            Some((name, _))
                if matches!(name.trim_end(), "reason" | "strict" | "raises" | "run") =>
            {
                Self::always()
            }
            _ if text.is_empty() => Self::always(),
            _ => {
                let value = keyword.map_or(text, |(_, value)| value);
                let (span, unless) =
                    (first.end - value.len()..first.end, ending.ends_with("nless"));
                match code.in_string(span.clone()) {
                    // pytest evaluates a condition that is a string.
                    Some(inner) => Self::when(&inner, inner.all(), unless),
                    None => Self::when(code, span, unless),
                }
            }
        }
    }

    /// Skips if the expression at `span` holds, or with `unless` if it does not.
    pub(super) fn when(code: &Code<'_>, span: Range<usize>, unless: bool) -> Self {
        let (any, all) = (["or", "||"], ["and", "&&"]);
        let (any, all) = if unless { (all, any) } else { (any, all) };
        let mut skip = Self::default();
        for alternative in split(code, span, any) {
            let terms = split(code, alternative, all).into_iter().map(|span| {
                let bare = code.bare(span.clone());
                let nots = bare.split(|c| !is_word(c)).filter(|word| *word == "not").count();
                let is_negated = (nots + bare.matches('!').count() + usize::from(unless)) % 2 == 1;
                let text = code.squeezed(span).replace("!=", "==").replace("not", "");
                (format!("{:.200}", text.replace(['!', '(', ')'], "")), is_negated)
            });
            let constant = |(text, is_negated): &(String, bool)| match text.as_str() {
                "True" | "true" | "1" | "all" => Some(!is_negated),
                "False" | "false" | "0" => Some(*is_negated),
                _ => None,
            };
            let terms: BTreeSet<_> = terms.filter(|term| constant(term) != Some(true)).collect();
            if terms.is_empty() {
                return Self::always();
            } else if terms.iter().all(|term| constant(term).is_none()) {
                skip.conditions.insert(Condition { terms });
            }
        }
        skip
    }

    pub(super) fn is_never(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn is_always(&self) -> bool {
        self.is_always
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.is_always |= other.is_always;
        let room = MAX_CONDITIONS.saturating_sub(self.conditions.len());
        self.conditions.extend(other.conditions.iter().take(room).cloned());
    }

    /// Whether this plainly skips where `before` did not. Conditions cannot be evaluated here, so one
    /// that is merely other text counts as reworded.
    pub(super) fn is_wider_than(&self, before: &Self) -> bool {
        let is_widened = |new: &Condition| {
            before.conditions.difference(&self.conditions).any(|old| {
                let is_turned = |(text, is_negated): &(String, bool)| {
                    old.terms.contains(&(text.clone(), !is_negated))
                };
                new.terms.is_subset(&old.terms) || new.terms.iter().any(is_turned)
            })
        };
        !before.is_always
            && (self.is_always
                || self.conditions.len() > before.conditions.len()
                || self.conditions.difference(&before.conditions).any(is_widened))
    }
}

/// The operands of an operator that has a word and a sign.
fn split(code: &Code<'_>, span: Range<usize>, [word, sign]: [&str; 2]) -> Vec<Range<usize>> {
    let text = code.bare(span.clone());
    let words = offsets(text, word).filter(|at| !text[at + word.len()..].starts_with(is_word));
    let words = words.map(|at| (at, word.len()));
    let mut operators: Vec<_> =
        words.chain(offsets(text, sign).map(|at| (at, sign.len()))).collect();
    operators.sort_unstable();
    operators.truncate(MAX_CONDITIONS);
    let (mut operands, mut start) = (Vec::new(), span.start);
    for (at, length) in operators {
        operands.push(start..span.start + at);
        start = span.start + at + length;
    }
    operands.push(start..span.end);
    operands
}
