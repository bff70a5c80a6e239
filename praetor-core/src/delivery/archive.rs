//! One ref in place of those of all the results with which tasks are done.
//!
//! It names a commit whose parents are those results and the commit that it named before, and whose
//! message lists the refs that it stands for. So each result stays what it was, whatever a person
//! does to the base branch, and however their git collects garbage.

use std::collections::HashMap;
use std::path::PathBuf;

use praetor_turn::Urgency;

use super::Context;
use crate::base::{Lock, Result};
use crate::board::Board;
use crate::model::{Id, Status};
use crate::sources::Source;
use crate::store::Made;

const SUBJECT: &str = "praetor: the results of tasks that are done\n\n";
/// The most refs that one commit takes over. Git locks them all at once to delete them.
const BATCH: usize = 250;

/// Held while a source's archive is read and changed.
pub(super) fn lock_path(cx: &Context) -> PathBuf {
    cx.project().state("locks/upkeep")
}

/// The archive's refs and their commits. There are several only after a crash.
fn tips(
    cx: &Context,
    source: &Source,
    kept: &HashMap<String, Id>,
) -> Result<Vec<(String, Option<Id>)>> {
    let names = cx.store().made(Made::Ref, source.name(), "")?;
    Ok(names.into_iter().map(|name| (name.clone(), kept.get(&name).copied())).collect())
}

/// Moves the results of a source's done tasks into its archive. The caller holds the lock.
pub(super) fn gather(cx: &Context, source: &Source) -> Result<()> {
    let (repo, done) = (cx.repo()?, cx.store().refs_of_done(source.name())?);
    if done.is_empty() {
        return Ok(());
    }
    let kept = repo.kept()?;
    let mut earlier = tips(cx, source, &kept)?;
    for batch in done.chunks(BATCH).take_while(|_| !cx.cancel.is(Urgency::NextPhase)) {
        // A ref that a person has deleted stays deleted.
        let results = Vec::from_iter(batch.iter().filter_map(|it| Some((it, *kept.get(it)?))));
        let mut spent = batch.to_vec();
        if !results.is_empty() {
            let lines = results.iter().map(|(name, commit)| format!("{commit} {name}\n"));
            let message = SUBJECT.to_owned() + &lines.collect::<String>();
            let parents = earlier.iter().filter_map(|(_, commit)| *commit);
            let parents = Vec::from_iter(parents.chain(results.iter().map(|(_, commit)| *commit)));
            let objects = repo.objects()?;
            let commit = objects.keep_tree(objects.empty_tree()?, &parents, &message)?;
            let name = format!("refs/praetor/done/{}-{commit:.7}", source.name());
            cx.store().note_made(Made::Ref, &name, source.name(), "")?;
            repo.keep_synced(&name, commit)?;
            spent.extend(earlier.drain(..).map(|(old, _)| old).filter(|old| *old != name));
            earlier.push((name, Some(commit)));
        }
        release(cx, &spent)?;
    }
    Ok(())
}

/// Lets go of a source's archive, and returns the names of its refs. The result of a task that has
/// been reopened since gets its own ref back.
pub(crate) fn release_archive(cx: &Context, board: &Board<'_>) -> Result<Vec<String>> {
    let source = board.source;
    if cx.store().made(Made::Ref, source.name(), "")?.is_empty() {
        return Ok(Vec::new());
    }
    let (repo, _lock) = (cx.repo()?, Lock::take(&lock_path(cx))?);
    let (objects, (names, tips)): (_, (Vec<_>, Vec<_>)) =
        (repo.objects()?, tips(cx, source, &repo.kept()?)?.into_iter().unzip());
    let mut open = Vec::from_iter(tips.into_iter().flatten());
    while let Some(commit) = open.pop() {
        let (message, mut parents) = (objects.message(commit), objects.parents(commit));
        let Some(lines) = message.strip_prefix(SUBJECT) else { continue };
        for (result, name) in lines.lines().filter_map(|line| line.split_once(' ')) {
            let (result, task): (Id, _) =
                (result.parse()?, name.rsplit('/').nth(1).unwrap_or(name));
            parents.retain(|parent| *parent != result);
            // The record may not know yet that the task's file now holds a new task.
            let is_reopened =
                board.graph.key(task).is_some_and(|key| board.status(key) != Status::Done);
            let is_delivered = cx.store().record(source.name(), task)?.is_some_and(|record| {
                record.status == Status::Done
                    && record.progress.candidate.is_some_and(|it| it.kept == result)
            });
            if is_reopened || !is_delivered {
                cx.store().note_made(Made::Ref, name, source.name(), task)?;
                repo.keep_synced(name, result)?;
            }
        }
        open.extend(parents);
    }
    release(cx, &names).map(|()| names)
}

fn release(cx: &Context, names: &[String]) -> Result<()> {
    cx.repo()?.release(names)?;
    names.iter().try_for_each(|name| cx.store().note_deleted(Made::Ref, name))
}
