//! The words of the comment that shows a task's status on its issue, where anyone may read them.

use std::path::Path;
use std::sync::LazyLock;

use praetor_core::task_sources::StatusUpdate;
use praetor_core::{Project, Status};
use regex::Regex;

use super::web_address;
use crate::forge::{Place, Token, cut, inert, pattern};

const REASON_BYTES: usize = 400;

/// A URL, or a path that begins outside the project, with the character before it.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\w+://[^\s`'"]+|(?<before>^|[^\w./~]|\s-\w)(?:~\w*|\.\.)?/[^\s`'"]+"#)
});

pub(super) fn text(update: &StatusUpdate, project: &Project, token: &Token) -> String {
    let pull_request = update.pull_request.as_deref().and_then(web_address);
    let mut text = match update.to {
        Status::Pending => "praetor has queued this issue.",
        Status::Running => "praetor is working on this issue.",
        Status::PendingMerge => "praetor has a result for this issue, which waits for a merge.",
        Status::MergeFailed => "praetor has a result for this issue, but could not merge it.",
        Status::Failed => "praetor failed at this issue.",
        Status::Blocked => "praetor cannot start on this issue.",
        Status::Cancelled => "praetor's task for this issue was cancelled.",
        Status::Done => "praetor's task for this issue is done.",
        _ => "praetor has a task for this issue.",
    }
    .to_owned();
    let has_failed = matches!(update.to, Status::Failed | Status::MergeFailed | Status::Blocked);
    let reason = update.reason.as_deref().filter(|_| has_failed).unwrap_or_default();
    // The lines after the first are a program's output, which may hold anything.
    if let Some(line) = reason.lines().find(|line| !line.trim().is_empty()) {
        let variable = |name| project.environment().var(name).map(Path::new);
        let others = [Some(project.home()), variable("HOME"), variable("TMPDIR")];
        let own = [project.root(), project.checkout()];
        let line = without_addresses(&token.redact(line), &own, others.into_iter().flatten());
        text += &format!("\n\n{}", inert(&cut(&line, REASON_BYTES), Place::Block));
    }
    if let Some(address) = pull_request {
        text += &format!("\n\nIts pull request is {address}");
    }
    text
}

/// `line` with paths in the project's `own` folders made relative, and other paths and URLs left
/// out. The pattern would stop at a space, so the folders that are known are taken out first.
fn without_addresses<'a>(
    line: &str,
    own: &[&'a Path],
    others: impl Iterator<Item = &'a Path>,
) -> String {
    let named = |folder: &'a Path| folder.parent().and(folder.to_str());
    let mut line = line.to_owned();
    for folder in own.iter().copied().filter_map(named) {
        line = line.replace(&format!("{folder}/"), "");
    }
    for folder in own.iter().copied().chain(others).filter_map(named) {
        line = line.replace(folder.trim_end_matches('/'), "/_");
    }
    ADDRESS.replace_all(&line, "${before}…").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_place_on_the_machine_is_named() {
        let (project, home) = (Path::new("/home/a b/work"), Path::new("/home/a b"));
        for (line, shown) in [
            ("/home/a b/work/src/x.rs:3 and/or 1/2 failed", "src/x.rs:3 and/or 1/2 failed"),
            ("in /home/a b/work, see `/home/a b/.cache/log`", "in … see `…`"),
            ("cc -I/opt/x PATH=/a:/b ~/y ../../z", "cc -I… PATH=… … …"),
            ("'https://me:key@db.internal/x' file:///etc/y", "'…' …"),
        ] {
            assert_eq!(
                without_addresses(line, &[project], [home, Path::new("/")].into_iter()),
                shown
            );
        }
    }
}
