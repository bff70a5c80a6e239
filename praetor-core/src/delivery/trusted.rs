//! Commits and pushes that an embedder asks for in the trusted role, outside any task.

use super::Host;
use crate::base::Result;
use crate::config::keys;
use crate::git::Pushed;
use crate::model::Id;
use crate::workspace::Machine;

pub(crate) fn commit_to_new_branch(
    machine: &Machine,
    tree: Id,
    parent: Id,
    branch: &str,
    message: &str,
) -> Result<Id> {
    let (repo, limit) = (machine.repo()?, machine.settings.limit(&keys::SIGN_TIMEOUT));
    let commit = repo.commit(&Host, tree, &[parent], message, limit)?;
    repo.require_git()?.set_branch(&Host, branch, None, Some(commit))?;
    Ok(commit)
}

pub(crate) fn push_branch(machine: &Machine, branch: &str) -> Result<()> {
    let git = machine.repo()?.require_git()?;
    let remote = git.remote_of(branch).unless(&machine.cancel);
    match remote.push(&Host, branch, git.base(branch)?.tip, &[])? {
        Pushed::Accepted(_) => Ok(()),
        Pushed::Refused(why) => Err(super::push::refused(&remote, branch, &why)),
    }
}
