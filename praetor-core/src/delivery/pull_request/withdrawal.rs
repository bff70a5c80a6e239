//! Tells the forge what a person has taken back: a cancelled, reset or rejected result must not land.

use super::connection::Connection;
use super::{Result, merged};
use crate::delivery::Job;
use crate::delivery::seam::State;
use crate::model::{Delivered, Status, Withdrawn};

pub(crate) fn withdraw(job: &Job<'_>, withdrawn: &mut Withdrawn) -> Result<()> {
    let (record, own) = (&job.record, job.record.progress.pull.as_deref());
    for branch in record.abandoned_branches() {
        let (to, name) = (Connection::for_task(job.cx, &branch.base)?, &branch.name);
        let own = own.filter(|pull| pull.branch == *name);
        match to.forge.find(name, own.and_then(|pull| pull.number))? {
            Some(found) => match (&found.state, own, &record.progress.candidate) {
                (State::Closed, ..) => {}
                (State::Open | State::Behind, ..) => {
                    to.forge.close(&found)?;
                    job.notice(format!("closed its pull request, {}", found.url));
                }
                (State::Merged(commit), Some(own), Some(result))
                    if record.status == Status::Cancelled =>
                {
                    let mut pull = Box::new(own.clone());
                    merged::note(job, &to, &mut pull, (&found, commit))?;
                    job.notice(format!("{} was merged before it could be closed", found.url));
                    if let Some(Delivered::Arrived(arrival)) =
                        merged::conclude(job, &to, result, &mut pull)?
                    {
                        withdrawn.landed = Some((pull, arrival));
                    }
                }
                (State::Merged(_), ..) => {
                    job.notice(format!("{} was merged before it could be closed", found.url))
                }
            },
            None if to.fetch(job.cx, name)?.is_some() => job.notice(format!(
                "{name} stays on {}; if a request to merge it is open there, close that yourself",
                to.remote
            )),
            None => {}
        }
        withdrawn.closed.push(branch.clone());
    }
    if let Some(pull) = own.filter(|pull| pull.is_rejected) {
        let to = Connection::for_task(job.cx, job.branch_name())?;
        let found = to.forge.find(&pull.branch, pull.number)?;
        if let Some(found) = found.filter(|it| matches!(it.state, State::Open | State::Behind)) {
            to.forge.withhold(&found, pull.passed.last().map(|it| it.to_string()).as_deref())?;
        }
        withdrawn.is_rejection_told = true;
    }
    Ok(())
}
