//! What a new task starts from: a branch, or the checkout as it is.

use super::{Machine, Mirror, Owner};
use crate::base::{Error, Lock, Result};
use crate::config::{Key, Settings, keys};
use crate::model::{Id, Layer, MergeStrategy, Target};

/// Where the settings send a new task's result.
pub(crate) fn default_target(machine: &Machine) -> Result<Target> {
    let settings = &machine.settings;
    if settings.merge_strategy() == MergeStrategy::Pr {
        return match settings.text(&keys::ISOLATION) {
            Some("off") => Err(Error::usage(
                "a pull request needs a commit, and `isolation = \"off\"` makes none",
            )
            .with_hint("leave that setting out, or use --merge-strategy manual")),
            _ => machine.base().map(Target::PullRequest),
        };
    }
    let is_manual = settings.merge_strategy() == MergeStrategy::Manual;
    let asks_for_merge = is_manual && settings.layer(&keys::MERGE_STRATEGY) == Layer::Flag;
    let in_place = match settings.text(&keys::ISOLATION) {
        Some("off") => true,
        Some("worktree") => false,
        _ => settings.count(&keys::MAX_PARALLEL) == 1 && !asks_for_merge,
    };
    if !in_place {
        return machine.base().map(Target::Branch);
    }
    let flagged = |key: &Key| {
        settings.layer(key) == Layer::Flag
            && if key.name == keys::MERGE_STRATEGY.name { !is_manual } else { settings.is_on(key) }
    };
    match [keys::MERGE_STRATEGY, keys::STACK, keys::PUSH].into_iter().find(flagged) {
        Some(key) => Err(Error::usage(format!(
            "--{} needs a parallel run: this one leaves results in the checkout, uncommitted",
            key.name
        ))
        .with_hint("add --max-parallel 2 or more, or --isolation worktree for one session")),
        None => Ok(Target::Checkout),
    }
}

/// Where a new task with these `settings` of its own goes, in a run whose tasks go to `usual`.
pub(crate) fn target_of(machine: &Machine, settings: &Settings, usual: &Target) -> Result<Target> {
    Ok(match (settings.merge_strategy(), usual) {
        (MergeStrategy::Pr, _) => Target::PullRequest(machine.base()?),
        (_, Target::PullRequest(base)) => Target::Branch(base.clone()),
        (_, usual) => usual.clone(),
    })
}

/// The base branch's tip, or a commit that holds the checkout as it is.
pub(crate) fn starting_point(machine: &Machine, target: &Target) -> Result<Id> {
    let repo = machine.repo()?;
    if let Target::Branch(base) = target {
        return Ok(repo.require_git()?.base(base)?.tip);
    }
    if let Target::PullRequest(base) = target {
        let remote = repo.require_git()?.remote_of(base);
        return remote.tracking(base).ok_or_else(|| {
            Error::host(format!("{base} has yet to be fetched from {}", remote.name)).with_hint(
                format!(
                    "`git fetch {0}` says why, and `git push {0} {base}` puts it there",
                    remote.name
                ),
            )
        });
    }
    let (tree, head) =
        (checkout_tree(machine)?, repo.git().map(|git| git.head()).transpose()?.flatten());
    let objects = repo.objects()?;
    match head {
        Some(head) if objects.tree_of(head)? == tree => Ok(head),
        _ => objects.keep_tree(
            tree,
            head.as_slice(),
            "praetor: the checkout, with its uncommitted edits\n",
        ),
    }
}

/// The last commit of what a new task would start from.
pub(crate) fn revision(machine: &Machine, target: &Target) -> Option<Id> {
    let git = machine.repo().ok()?.git()?;
    match target {
        Target::Branch(base) => git.base(base).ok().map(|branch| branch.tip),
        Target::PullRequest(base) => git.remote_of(base).tracking(base),
        Target::Checkout => git.head().ok()?,
    }
}

/// The checkout as it is now.
pub(crate) fn checkout_tree(machine: &Machine) -> Result<Id> {
    let (project, repo) = (machine.project(), machine.repo()?);
    if let Some(git) = repo.git() {
        return machine.checkout.tree(repo, git);
    }
    let _lock = Lock::take(&project.state("locks/checkout-index"))?;
    let mirror =
        Mirror::new(project.checkout().into(), project.state("git/checkout-index"), Owner::User);
    let imported = mirror.import(repo, repo.objects()?.empty_tree()?, &[], &machine.settings)?;
    if imported.too_many {
        return Err(Error::unavailable("the folder has more files than max-changed-files allows")
            .with_hint("list what tasks do not need in a .gitignore, or raise that setting"));
    }
    Ok(imported.tree)
}
