//! Works out what the sandbox kept from a failed command, and the command that would allow it.
//!
//! A task writes the output that is read here. So a path is suggested only if
//! [`Project::may_suggest`](crate::Project) agrees, and what is said of paths is kept from agents,
//! since it tells which of them exist on the host.

mod hosts;
mod outside;
mod paths;
mod ports;

use std::path::PathBuf;

use praetor_sandbox::Level;

use super::Confined;
use crate::base::text;
use crate::model::{Hint, Id};
use crate::workspace::Machine;

pub(crate) use hosts::any_refusal;
pub(crate) use outside::outside_warnings;

/// A command that has failed in a sandbox.
pub(super) struct Failed<'a> {
    pub(super) machine: &'a Machine,
    pub(super) confined: &'a Confined,
    /// The tree that the workspace was given.
    pub(super) tree: Id,
    /// Paths in the workspace that the host put there.
    pub(super) supplied: &'a [PathBuf],
    pub(super) output: &'a str,
}

impl Failed<'_> {
    pub(super) fn hint(&self) -> Hint {
        let level = self.machine.settings.sandbox().unwrap_or(Level::Off);
        if level == Level::Off {
            return Hint::default();
        }
        let refused = self.confined.refused_hosts();
        let network = hosts::hint(self.machine, &refused, self.output)
            .or_else(|| ports::hint(level, &self.confined.forwarded(), self.output));
        Hint { network, paths: paths::hint(self) }
    }
}

/// The end of every hint: the command that allows these hosts, registries or paths.
fn remedy<'a>(machine: &Machine, words: impl IntoIterator<Item = &'a str>) -> String {
    let mut quoted = Vec::new();
    for word in words.into_iter().map(text::shell_word) {
        if !quoted.contains(&word) {
            quoted.push(word);
        }
    }
    if !machine.project().is_replica() {
        return format!("to allow that, run `praetor sandbox allow {}`", quoted.join(" "));
    }
    let for_paths = if quoted.iter().any(|word| word == "--write") { "write" } else { "read" };
    let flags = quoted.iter().filter(|word| *word != "--write").map(|word| {
        format!("--allow-{} {word}", if word.contains('/') { for_paths } else { "host" })
    });
    format!("to allow that, start the workers with `{}`", flags.collect::<Vec<_>>().join(" "))
}

/// Whether a line, in lower case, has one of these texts.
fn has_any(line: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| line.contains(sign))
}

/// A line without its paths and addresses, whose words say nothing of what happened.
fn prose(line: &str) -> String {
    line.split_whitespace().filter(|word| !word.contains('/')).collect::<Vec<_>>().join(" ")
}

/// Whether a line has a name, and not just as a part of a longer one.
fn names(line: &str, name: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "-_".contains(c);
    line.match_indices(name).any(|(at, _)| {
        let (before, after) = (&line[..at], &line[at + name.len()..]);
        let after = after.strip_prefix('.').unwrap_or(after);
        !before.ends_with(|c| is_part(c) || c == '.') && !after.starts_with(is_part)
    })
}

/// Marks of a complaint after which its program went on.
#[rustfmt::skip]
const ASIDES: &[&str] = &[
    "warn", "notice", "info:", "debug:", "ignoring", "ignored", "continuing", "skipping",
    "falling back", "using default", "optional",
];

/// The starts of lines that report a failure of the project's own code.
#[rustfmt::skip]
const OWN_FAILURES: &[&str] = &[
    "assert", "e   assert", "expected", "error[e", "syntaxerror", "typeerror", "nameerror",
];

/// The part of the output that can hold the cause of the failure, in lower case and as written. It
/// begins after the last failure of the project's own code, unless `is_cause` holds for that line.
fn last_failure(output: &str, is_cause: impl Fn(&str) -> bool) -> Vec<(String, &str)> {
    let mut lines: Vec<_> = output.lines().map(|line| (line.to_lowercase(), line)).collect();
    let is_own = |line: &str| {
        let start = line.trim_start();
        OWN_FAILURES.iter().any(|sign| start.starts_with(sign))
            || has_any(line, &["assertionerror", "assertion failed", "assertion `", ": expected "])
    };
    let last = lines.iter().rposition(|(line, _)| is_own(line) && !is_cause(line));
    lines.split_off(last.map_or(0, |last| last + 1))
}
