//! Saves the edits that a dead process left in a workspace.

use std::fs;

use super::{Keeper, guidance};
use crate::base::{Cannot, ErrorKind, Result};
use crate::model::AttemptId;
use crate::workspace::{Machine, Occupant, Workspace};

pub(crate) fn rescue_all(machine: &Machine, keeper: &dyn Keeper) -> Result<()> {
    Workspace::idle(machine.project())
        .try_for_each(|workspace| rescue(machine, &workspace?, keeper))
}

pub(crate) fn rescue(machine: &Machine, workspace: &Workspace, keeper: &dyn Keeper) -> Result<()> {
    let Some(Occupant { source, task, attempt, start, mut supplied, set_aside, footprint }) =
        workspace.occupant()
    else {
        return workspace.vacate();
    };
    let id = AttemptId { source, task: task.parse()?, number: attempt, candidate: None };
    let mut save = || {
        let repo = machine.repo()?;
        let trusted = repo.objects()?.tree_of(start)?;
        supplied.extend(footprint.settle(&workspace.mirror(), (repo, trusted))?);
        let tree = workspace.mirror().import(repo, trusted, &supplied, &machine.settings)?.tree;
        let put_back =
            set_aside.map(|trees| guidance::put_back(repo, trees, trusted, tree)).transpose()?;
        let tree = put_back.map_or(tree, |merged| merged.tree);
        (tree != trusted).then(|| keeper.keep(&id, start, tree)).transpose()
    };
    match save() {
        Ok(None) => {}
        Ok(Some(commit)) => keeper.report_rescue(&id, &format!("commit {commit:.10}")),
        Err(error) if error.kind() != ErrorKind::Host => return Err(error),
        Err(error) => {
            let aside = machine.project().state(format!("rescued-{task}-{}", uuid::Uuid::new_v4()));
            fs::rename(workspace.mirror().folder, &aside).cannot_at("create", &aside)?;
            let place = format!("{}, since they could not be imported ({error})", aside.display());
            keeper.report_rescue(&id, &place);
        }
    }
    workspace.vacate()
}
