//! Pushes what has landed, and no more of the user's own commits than that needs.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use super::Host;
use crate::base::{Error, Result, text};
use crate::config::keys;
use crate::delivery::Context;
use crate::git::{Objects, Pushed, Remote, TASK_TRAILER};
use crate::model::Id;
use crate::sources::Source;

/// Pushes the base branch up to its last landing, if the settings say so and the remote lacks one.
pub(super) fn push(cx: &Context, source: &Source, base: &str) -> Result<()> {
    let is_wanted =
        cx.settings.is_on(&keys::PUSH) && !cx.cancel.is(praetor_turn::Urgency::NextPhase);
    if !is_wanted {
        return Ok(());
    }
    // Before the tip is read, since another result may land during the push.
    let has_landed = cx.has_landed.swap(false, Relaxed);
    let (git, objects) = (cx.repo()?.require_git()?, cx.repo()?.objects()?);
    let to = git.remote_of(base).within(std::time::Duration::from_secs(600));
    let (tip, pushed, remote) =
        (git.base(base)?.tip, to.fetch(base).unwrap_or_else(|_| to.tracking(base)), to.name);
    let unpushed = objects.walk([tip], pushed)?;
    let (of_tasks, mut own): (Vec<_>, Vec<_>) =
        unpushed.into_iter().partition(|commit| objects.trailer(*commit, TASK_TRAILER).is_some());
    // The merges that stack tasks on one another are praetor's too.
    own.retain(|commit| objects.parents(*commit).len() < 2);
    let say = |message: String| cx.store().notice(source.name(), None, message);
    if of_tasks.is_empty() {
        let mut message =
            format!("nothing is pushed, since no work has landed that {remote} lacks");
        if pushed.is_some() && !own.is_empty() {
            message += &format!("; your own {} stay here", named(&objects, &own));
        }
        say(message);
        return Ok(());
    }
    // The oldest state of the branch that has all the work, and all that the remote is known to have.
    let needed: Vec<_> = of_tasks
        .into_iter()
        .chain(pushed.filter(|it| objects.contains(tip, *it).unwrap_or(false)))
        .collect();
    let mut last = tip;
    while let Some(parent) = objects.parent_of(last)
        && !needed.contains(&last)
        && objects.contained(parent, &needed)?.len() == needed.len()
    {
        last = parent;
    }
    // A later commit to the same files may mend the work, or take it back.
    let changed = |from, to| objects.changes(objects.tree_of(from)?, objects.tree_of(to)?);
    let later_files: HashSet<_> =
        changed(last, tip)?.into_iter().map(|change| change.path).collect();
    let mut is_amended = false;
    for &commit in
        needed.iter().filter(|commit| !later_files.is_empty() && Some(**commit) != pushed)
    {
        let changes = changed(objects.parent_of(commit).unwrap_or(commit), commit)?;
        is_amended |= changes.iter().any(|change| later_files.contains(&change.path));
    }
    if is_amended && !has_landed {
        say(format!(
            "nothing is pushed, since nothing has landed, and your own commits change the work that {remote} lacks"
        ));
        return Ok(());
    } else if is_amended {
        last = tip;
    }
    let outcome = to.push(&Host, base, last, &[]).and_then(|pushed| match pushed {
        Pushed::Accepted => Ok(()),
        Pushed::Refused(why) => Err(refused(&to, base, &why)),
    });
    outcome.map_err(|error| {
        error.with_hint(format!(
            "the work has landed on {base} here; bring in any new commits of the remote, then push"
        ))
    })?;
    let later: HashSet<_> = objects.commits_since(last, tip)?.into_iter().collect();
    let (left, taken): (Vec<_>, Vec<_>) =
        own.into_iter().partition(|commit| later.contains(commit));
    let mut message = format!("pushed {base} to {remote}");
    if !taken.is_empty() {
        message += &format!(", with your own {}", named(&objects, &taken));
    }
    if !left.is_empty() {
        message += &format!("; your later {} stay here", named(&objects, &left));
    }
    say(message);
    Ok(())
}

pub(super) fn refused(remote: &Remote<'_>, branch: &str, why: &str) -> Error {
    Error::host(format!("{} refused the push of {branch}: {why}", remote.name))
}

fn named(objects: &Objects, commits: &[Id]) -> String {
    let subject = |commit: &Id| {
        format!(
            "{commit:.7} \"{:.60}\"",
            objects.message(*commit).lines().next().unwrap_or_default()
        )
    };
    format!("commits ({})", text::enumerate(commits.iter().map(subject)))
}
