//! What is shown of a failed command's output: its first failures, and its end.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::RegexSet;

use super::{Tail, printable};

/// How much of the output's start is searched for failures.
const HEAD_BYTES: usize = 4 << 20;
const END_BYTES: usize = 16 << 10;
const END_LINES: usize = 60;
/// How many lines before the end are kept, and how much of each.
const EARLY_LINES: usize = 60;
const EARLY_CHARS: usize = 300;
/// The context of a failure.
const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 12;

/// What a failure looks like, and then what only mentions one.
static FAILURES: LazyLock<Option<RegexSet>> = LazyLock::new(|| {
    RegexSet::new([
        r"(?i)(^|[^a-z0-9_/.-])(fail(s|ed|ures?)?|errors?|fatal|panic(ked)?|traceback|not ok|assertion)($|[^a-z0-9_/.-]|\.$|\. )",
        r"[A-Za-z](Error|Exception)(:|$)|✗|✘|✖|✕",
        r"(?i)^\s*(ok(?-u:\b)|(--- )?pass(ed)?(?-u:\b)|warn(ing)?(?-u:\b))|(?-u:\b)(ok|passed)\s*(\[[ 0-9]+%\])?$|(?-u:\b)(0|no) (fail|error)",
        r"^\s*[✓✔]",
    ])
    .ok()
});

fn is_failure(line: &str) -> bool {
    let found = FAILURES.as_ref().map(|patterns| patterns.matches(line));
    found.is_some_and(|found| found.matched_any() && found.iter().all(|pattern| pattern < 2))
}

/// The index of the first line that looks like a failure.
pub(crate) fn failure_line(output: &str) -> Option<usize> {
    output.lines().position(is_failure)
}

/// Collects a command's output.
pub(crate) struct Excerpt {
    head: Vec<u8>,
    tail: Tail,
    total: usize,
}

impl Excerpt {
    pub(crate) fn new() -> Self {
        Self { head: Vec::new(), tail: Tail::new(END_BYTES), total: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.head.extend(&bytes[..bytes.len().min(HEAD_BYTES - self.head.len())]);
        self.tail.push(bytes);
        self.total = self.total.saturating_add(bytes.len());
    }

    /// The last lines alone.
    pub(crate) fn end(&mut self) -> String {
        self.tail.last_lines(END_LINES)
    }

    /// The lines around the first failures, or else the first lines, and then the end. A line of its
    /// own stands for each gap.
    pub(crate) fn text(&mut self) -> String {
        let in_tail = self.tail.text().trim_end().lines().count();
        let is_end_cut = self.total > END_BYTES && in_tail <= END_LINES;
        let head = String::from_utf8_lossy(&self.head).into_owned();
        let mut early: Vec<_> = head.trim_end().lines().collect();
        let unread = self.total.saturating_sub(self.head.len() + END_BYTES);
        if unread == 0 {
            let in_end = in_tail.min(END_LINES).saturating_sub(is_end_cut.into());
            early.truncate(early.len().saturating_sub(in_end));
        }
        let end = self.end();
        let mut kept = BTreeSet::new();
        let failures = (0..early.len()).filter(|at| is_failure(&shortened(early[*at])));
        for at in failures {
            kept.extend(at.saturating_sub(LINES_BEFORE)..early.len().min(at + LINES_AFTER + 1));
            if kept.len() >= EARLY_LINES {
                break;
            }
        }
        if kept.is_empty() && failure_line(&end).is_none() {
            kept.extend(0..early.len().min(EARLY_LINES));
        }
        let gap = |count: usize| match count {
            0 => String::new(),
            1 => "[… 1 line left out …]\n".into(),
            _ => format!("[… {count} lines left out …]\n"),
        };
        let (mut text, mut next) = (String::new(), 0);
        for at in kept {
            text += &format!("{}{}\n", gap(at - next), shortened(early[at]));
            next = at + 1;
        }
        text += &match unread {
            0 => gap(early.len() - next),
            _ => format!("[… over {} lines left out …]\n", early.len() - next),
        };
        format!("{text}{}{end}", if is_end_cut { "[…]" } else { "" })
    }
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(EARLY_CHARS) {
        Some((end, _)) => printable(&line[..end]) + "[…]",
        None => printable(line),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(lines: impl IntoIterator<Item = String>) -> String {
        let mut excerpt = Excerpt::new();
        lines.into_iter().for_each(|line| excerpt.push(format!("{line}\n").as_bytes()));
        excerpt.text()
    }

    #[test]
    fn failures_are_told_from_lines_that_mention_one() {
        for line in [
            "test parse ... FAILED",
            "error[E0308]: mismatched types",
            "--- FAIL: TestParse (0.00s)",
            "not ok 3 - parse",
            "E   AssertionError: 1 != 2",
            "  ✗ parses dates",
        ] {
            assert!(is_failure(line), "{line}");
        }
        for line in [
            "test error::fails_well ... ok",
            "tests/a.py::test[error] PASSED [ 50%]",
            "   Compiling quick-error v1.2.3",
            "src/error.rs",
            "12 passed; 0 failed;",
            "  ✓ reports an error",
        ] {
            assert!(!is_failure(line), "{line}");
        }
    }

    #[test]
    fn every_line_is_shown_or_counted() {
        for (count, failing) in
            [(5, 2), (60, 1), (61, 1), (400, 41), (400, 339), (400, 0), (9000, 7000)]
        {
            let line = |n| if n == failing { format!("{n} FAILED") } else { format!("{n} fine") };
            let (text, mut next) = (of((1..=count).map(line)), 1);
            for shown in text.lines() {
                match shown.strip_prefix("[… ") {
                    Some(gap) => next += gap.split(' ').next().unwrap().parse::<usize>().unwrap(),
                    None => {
                        assert_eq!(shown, line(next));
                        next += 1;
                    }
                }
            }
            assert_eq!(next, count + 1);
            assert!(text.contains(&line(failing.max(41).min(count))) && text.lines().count() < 130);
        }
    }

    #[test]
    fn a_long_line_is_cut_with_a_mark_at_either_end() {
        let text = of([format!("error: {} end", "語".repeat(END_BYTES))]);
        assert!(
            text.starts_with("error: 語")
                && text.contains("語[…]\n[…]")
                && text.ends_with("語 end")
        );
    }
}
