//! Whether the user has agreed that a task's result is pushed with their credentials.

use std::ffi::OsString;
use std::path::Path;

use crate::base::Result;
use crate::delivery::Context;
use crate::delivery::may_change::{can_tasks_change, in_checkout};
use crate::model::{Entry, MergeStrategy, Reason};

/// Why a task cannot start, if only others than the user have asked for its pull request. One that
/// has started had their word then, and keeps it.
pub(crate) fn missing_consent(cx: &Context, entry: &Entry) -> Result<Option<Reason>> {
    let task = &entry.task;
    if entry.record.progress.target.is_some()
        || cx.settings.allows_pull_requests()
        || cx.settings.for_task(task).merge_strategy() != MergeStrategy::Pr
    {
        return Ok(None);
    }
    let asker = match (task.merge_strategy, task.path()) {
        _ if task.is_push_scripted => "the project's script",
        (Some(MergeStrategy::Pr), Some(file)) if !is_users_own(cx, file)? => {
            "a task file that comes with the repository"
        }
        // The user wrote it, in a file or in a program of their own.
        (Some(MergeStrategy::Pr), _) => return Ok(None),
        _ => "the repository's .praetor/config.toml",
    };
    Ok(Some(Reason::PullRequestNotAllowed { asker: asker.into() }))
}

/// Whether neither a clone nor a task's result can have brought the file.
fn is_users_own(cx: &Context, file: &Path) -> Result<bool> {
    let Some(inside) = in_checkout(cx.project(), file) else { return Ok(true) };
    if can_tasks_change(&inside) {
        return Ok(false);
    }
    let mut pattern = OsString::from(":(literal)");
    pattern.push(inside);
    // A file in a submodule is neither tracked nor among the others.
    let others = cx.repo()?.require_git()?.call(["ls-files", "--others", "--"]).arg(pattern);
    Ok(!others.run()?.is_empty())
}
