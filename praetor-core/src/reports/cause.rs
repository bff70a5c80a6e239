//! What a failure comes down to, so that tasks which failed alike can be put together.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::{Result, printable};
use crate::board::Board;
use crate::model::{CheckOutcome, Entry, EventKind, Feedback, Reason, Step};

/// The most of a command's line that is quoted.
const QUOTE_BYTES: usize = 300;

pub(super) struct Cause {
    /// Two failures have one cause if this is equal.
    pub(super) signature: Signature,
    /// It may quote a command's output.
    pub(super) words: String,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Signature {
    /// The errors that a command printed, whichever command it was.
    Printed(BTreeSet<String>),
    /// A command that printed nothing, or that was stopped at its time limit.
    Silent {
        command: String,
        exit_code: Option<i32>,
    },
    Conflict(Vec<String>),
    /// A command that the base fails.
    RedBase(String),
    /// A stored reason, as a whole, and the command of a task that has one.
    Reason(String, Option<String>),
}

/// `None` if nothing is stored, as for a task whose file says that it failed.
pub(super) fn cause(
    board: &Board<'_>,
    Entry { task, record, .. }: &Entry,
) -> Result<Option<Cause>> {
    let Some(mut reason) = record.reason.as_ref() else { return Ok(None) };
    while let Reason::HandedOver { cause, .. }
    | Reason::RevisionFailed { cause }
    | Reason::NoAgentForRepair { cause, .. } = reason
    {
        reason = cause;
    }
    let (words, mut command) = (reason.to_string(), None);
    match reason {
        Reason::RedBase(red) => {
            return Ok(Some(Cause { signature: Signature::RedBase(red.command.clone()), words }));
        }
        Reason::Rejected { objection, step, .. } => {
            let verdicts =
                board.shared.store.last_verdicts(board.source.name(), task.id.as_str())?;
            let mut verdicts = verdicts.iter().map(|event| &event.kind);
            let feedback = verdicts.find_map(|kind| match kind {
                EventKind::Rejected(feedback) if feedback.reason == *objection => Some(feedback),
                _ => None,
            });
            if let Some(cause) =
                feedback.and_then(|it| of_rejection(it, verdicts, task.id.as_str()))
            {
                return Ok(Some(cause));
            }
            command = task.run.clone().filter(|_| *step == Step::Execute);
        }
        _ => {}
    }
    Ok(Some(Cause { signature: Signature::Reason(words.clone(), command), words }))
}

/// `before` has the checks and rejections that came before the feedback, latest first.
fn of_rejection<'e>(
    feedback: &Feedback,
    before: impl Iterator<Item = &'e EventKind>,
    id: &str,
) -> Option<Cause> {
    let words = feedback.reason.clone();
    if !feedback.conflicts.is_empty() {
        return Some(Cause { signature: Signature::Conflict(feedback.conflicts.clone()), words });
    }
    let mut checks = before.map_while(|kind| match kind {
        EventKind::Checked(check) => Some(check),
        _ => None,
    });
    let check = checks.find(|it| it.required && !it.passed() && it.output == feedback.output);
    let has_timed_out = check.is_some_and(|check| check.outcome == CheckOutcome::TimedOut);
    of_output(&feedback.output, id).filter(|_| !has_timed_out).or_else(|| {
        let (command, exit_code) = check.map(|it| (it.command.clone(), it.exit_code))?;
        Some(Cause { signature: Signature::Silent { command, exit_code }, words })
    })
}

/// An error's name and message, without the place that comes before them.
static ERROR: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i-u:[a-z]*(error|exception|fatal)(\[\w+\]| TS\d+)?): .*").ok());

/// Any other line that tells of trouble, such as the name of a test that failed.
static TROUBLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "not found|no such|denied|refused|cannot|could not|unable to|not ok|fail|failed";
    Regex::new(&format!(r"(?i-u:\b({words})\b)|[✕✖✗]")).ok()
});

/// What differs between two runs of one failure: folders, times, ids, durations and tallies of tests.
static INCIDENTAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"\B/([\w.@+-]+/)+",
        r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*",
        r"\b(0x)?[0-9a-f]{7,}\b",
        r"\b\d[\d.]* ?m?s\b",
        r"\b\d+ (passed|skipped|ignored|filtered|total)\b",
    ];
    Regex::new(&format!("(?-u:{})", patterns.join("|"))).ok()
});

/// Goes by the lines that tell of errors, or else by the last line. `None` if there is no output.
fn of_output(output: &str, id: &str) -> Option<Cause> {
    let (error, trouble, incidental) = (ERROR.as_ref()?, TROUBLE.as_ref()?, INCIDENTAL.as_ref()?);
    let output = printable(output);
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let errors = lines().filter_map(|line| Some(error.find(line)?.as_str()));
    let others = lines().filter(|line| trouble.is_match(line) && !error.is_match(line));
    let mut telling: Vec<_> = errors.chain(others).collect();
    if telling.is_empty() {
        telling.push(lines().next_back()?);
    }
    // An id that is a plain word may stand in a message by chance.
    let is_id = |word: &str| word == id && !id.chars().all(char::is_alphabetic);
    let plain = |line: &&str| {
        let line = incidental.replace_all(line, "");
        let words = line.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
        words.filter(|word| !word.is_empty() && !is_id(word)).collect::<Vec<_>>().join(" ")
    };
    let first = telling.first()?;
    Some(Cause {
        signature: Signature::Printed(telling.iter().map(plain).collect()),
        words: first[..first.floor_char_boundary(QUOTE_BYTES)].into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(one: &str, other: &str) -> bool {
        of_output(one, "t1").unwrap().signature == of_output(other, "t2").unwrap().signature
    }

    #[test]
    fn one_error_is_one_cause_whatever_surrounds_it() {
        let pytest = |name, time| {
            format!(
                "ERROR collecting tests/{name}.py\ntests/{name}.py:1: in <module>\n\
                 E   ModuleNotFoundError: No module named 'sharp'\n1 error in {time}s\n"
            )
        };
        assert!(are_alike(&pytest("cart", "0.12"), &pytest("tax", "3.40")));
        let words = of_output(&pytest("cart", "1"), "a").unwrap().words;
        assert_eq!(words, "ModuleNotFoundError: No module named 'sharp'");
        for (one, other) in [
            ("t1: connection refused after 12 ms", "t2: connection refused after 7 ms"),
            ("sh: /work/1/bin/x: not found", "building\nsh: /work/2/bin/x: not found"),
            ("2031-01-02T10:00:01Z no licence", "2031-01-03T11:30:09Z no licence"),
            ("test a ... FAILED\nFAILED. 9 passed", "test a ... FAILED\nFAILED. 12 passed"),
        ] {
            assert!(are_alike(one, other), "{one}");
        }
    }

    #[test]
    fn one_last_line_does_not_hide_different_errors() {
        let cargo =
            |name| format!("test {name} ... FAILED\nerror: test failed, to rerun pass --lib");
        for (one, other) in [
            (&*cargo("cart"), &*cargo("tax")),
            ("cat: src/a.txt: No such file", "cat: src/b.txt: No such file"),
            ("expected 3, got 4", "expected 3, got 5"),
            ("connect to port 5432: refused", "connect to port 6379: refused"),
        ] {
            assert!(!are_alike(one, other), "{one}");
        }
        assert!(of_output(" \n", "a").is_none());
    }
}
