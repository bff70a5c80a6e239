//! Commands that change the queue without running anything.

use praetor_core::{Reset, Result, Runtime, Source, Status, TaskId};

use crate::terminal::say;

/// How many of the tasks that a label chose are listed.
const LISTED: usize = 20;

pub(crate) async fn reset(
    runtime: &Runtime,
    source: &Source,
    reset: Reset,
    if_none: &str,
) -> Result<()> {
    match runtime.reset(source, reset).await?.as_slice() {
        [] => say(if_none),
        changed => list_reset(changed),
    }
}

/// Resets tasks that have one of the `labels`, and says which results stay.
pub(crate) async fn reset_labelled(
    runtime: &Runtime,
    source: &Source,
    reset: Reset,
    labels: &[String],
    if_none: &str,
) -> Result<()> {
    let changed = runtime.reset(source, reset.labelled(labels)).await?;
    list_changed("Reset", &changed, if_none)?;
    let counts = runtime.overview(source)?.labelled(labels)?.counts;
    let kept = [Status::Done, Status::PendingMerge, Status::Running].into_iter();
    let kept: Vec<_> =
        kept.filter_map(|it| Some(format!("{} {it}", counts.get(it.name())?))).collect();
    match kept.is_empty() {
        true => Ok(()),
        false => {
            say(format!("Left alone: {}; `praetor reset ID` starts one again", kept.join(", ")))
        }
    }
}

/// Lists the first of many tasks that a command has changed, each with the status that it had.
pub(super) fn list_changed(verb: &str, changed: &[(TaskId, Status)], if_none: &str) -> Result<()> {
    changed
        .iter()
        .take(LISTED)
        .try_for_each(|(id, was)| say(format!("{verb} {id} (was: {was})")))?;
    match changed.len() {
        0 => say(if_none),
        1..=LISTED => Ok(()),
        all => say(format!("… and {} more", all - LISTED)),
    }
}

pub(super) fn list_reset(changed: &[(TaskId, Status)]) -> Result<()> {
    changed.iter().try_for_each(|(id, was)| say(format!("Reset {id} (was: {was})")))
}

pub(crate) async fn gc(runtime: &Runtime, unmerged: bool) -> Result<()> {
    let mut removed = Vec::new();
    for source in runtime.sources() {
        removed.extend(runtime.gc(&source?, unmerged).await?);
    }
    if removed.is_empty() {
        return say("Nothing to remove");
    }
    removed.iter().try_for_each(|name| say(format!("Removed {name}")))
}
