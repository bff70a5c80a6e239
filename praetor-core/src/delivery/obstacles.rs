//! Whether what kept a task's work from going on has gone.

use std::path::Path;

use super::red_base::{self, Retry};
use super::{Gates, Job, apply, missing_parent, tracker_edits};
use crate::base::Result;
use crate::model::{Check, Reason, RedGate, Task};
use crate::steps::tool_servers::is_barred;
use crate::workspace::starting_point;

/// Tasks of one group get one answer from [`retries`].
pub(crate) fn group(task: &Task, obstacle: &Reason) -> (String, Option<String>) {
    let own = match obstacle {
        Reason::RedBase(red) if !red_base::is_to_mend(task, &red.command) => None,
        Reason::GitLocked { .. } | Reason::GitBusy { .. } | Reason::GatesUnreadable { .. } => None,
        _ => Some(task.id.to_string()),
    };
    (obstacle.to_string(), own)
}

/// How many of the tasks that wait for the same obstacle as this one should try again.
pub(crate) fn retries(job: &Job<'_>, obstacle: &Reason) -> Result<usize> {
    let (cx, repo, base) = (job.cx, job.cx.repo()?, job.branch_name());
    let branch = || repo.require_git()?.base(base);
    let result = job.record.progress.candidate.as_deref();
    let has_gone = match (obstacle, result) {
        (Reason::RedBase(red), _) => {
            let gate = Check { command: red.command.clone(), is_gate: true, ..Check::default() };
            has_moved(job, red)?
                || !red_base::may_blame_base(job, &gate)
                || match red_base::retry(cx, red) {
                    Retry::Nobody => false,
                    Retry::Scout => return Ok(1),
                    Retry::All => true,
                }
        }
        (Reason::ToolServerBroken { server, tree, .. }, _) => {
            let (health, task) = (&cx.agents.servers, &job.task);
            let now = repo.objects()?.tree_of(starting_point(cx, &job.target)?)?;
            is_barred(server, &task.allowed_tools, &task.denied_tools)
                || health.failed_start(server, *tree, &task.env).is_none()
                || now != *tree && health.is_first_try(&job.attempt_id(), now)
        }
        (Reason::GitLocked { lock }, _) => !Path::new(lock).exists(),
        (Reason::GitBusy { .. }, _) => !repo.require_git()?.is_busy(&branch()?),
        (Reason::BuildsOn { .. }, _) => job.unmerged.is_empty(),
        (Reason::GatesUnreadable { .. }, _) => {
            Gates::of(job, branch()?.tip, [])?.unreadable.is_none()
        }
        (Reason::ParentWithdrawn { .. }, _) => {
            missing_parent(cx, job.source, &job.parents, (base, branch()?.tip), None)?.is_none()
        }
        (Reason::CheckoutEdited { .. }, Some(result)) => apply::fits(cx, &result.work)?,
        (Reason::EditsInTheWay { .. }, Some(result)) => {
            let (objects, branch) = (repo.objects()?, branch()?);
            let tip = objects.tree_of(branch.tip)?;
            let merged = repo.merge(objects.tree_of(result.work.start)?, tip, result.work.tree)?;
            let changes = objects.changes(tip, merged.tree)?;
            match &branch.worktree {
                Some(folder) => {
                    let edited = repo.require_git()?.in_the_way(folder, &changes)?;
                    tracker_edits::of_people(cx, &branch, edited).is_empty()
                }
                None => true,
            }
        }
        _ => true,
    };
    Ok(if has_gone { usize::MAX } else { 0 })
}

/// Whether the base has changed in a way that may matter to the gate that it failed. Results can go
/// on landing outside a red gate's `paths`, and must not each have all who wait checked again.
fn has_moved(job: &Job<'_>, red: &RedGate) -> Result<bool> {
    let tip = starting_point(job.cx, &job.target)?;
    let now = job.cx.repo()?.objects()?.tree_of(tip)?;
    if now == red.seen {
        return Ok(false);
    }
    let applies =
        |gates: &Gates| gates.checks().any(|gate| gate.required && gate.command == red.command);
    let mut gates = Gates::of(job, tip, job.record.progress.candidate.as_deref())?;
    let is_gone = !applies(&gates);
    gates.narrow(job.cx, red.seen, now)?;
    Ok(is_gone || applies(&gates))
}
