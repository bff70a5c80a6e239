//! Deletes the branches on the remote whose pull requests were merged or superseded.

use super::Result;
use super::connection::Connection;
use crate::delivery::{DeliveryError, Fault, Job};
use crate::model::{SpentBranch, Withdrawn};

/// No task's pull request goes into these branches. Only a forge that cannot be used is an error.
pub(crate) fn delete_spent(
    job: &Job<'_>,
    all: &[SpentBranch],
    withdrawn: &mut Withdrawn,
) -> Result<()> {
    for spent in all {
        let (to, name) = (Connection::for_task(job.cx, &spent.branch.base)?, &spent.branch.name);
        match delete(job, &to, spent) {
            Err(error) if error.fault == Fault::Request => {
                job.notice(format!("{name} stays on {}: {error}", to.remote))
            }
            other => other?,
        }
        withdrawn.settled.push(spent.clone());
    }
    Ok(())
}

fn delete(job: &Job<'_>, to: &Connection, SpentBranch { branch, tip }: &SpentBranch) -> Result<()> {
    match to.fetch(job.cx, &branch.name)? {
        None => Ok(()),
        Some(now) if now != *tip => Err(DeliveryError::refused("it has later commits")),
        // A forge closes the pull requests into a branch that is deleted.
        Some(_) if to.forge.is_needed(&branch.name)? => {
            Err(DeliveryError::refused("another pull request may need it"))
        }
        Some(_) => to.delete(job.cx, &branch.name, *tip),
    }
}
