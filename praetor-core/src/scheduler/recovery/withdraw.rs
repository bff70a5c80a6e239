//! Tells the forge at once what a person's command has taken back.

use crate::base::Result;
use crate::board::Board;
use crate::delivery::pull_request::withdraw;
use crate::delivery::{Context, Job};
use crate::model::{Status, Target, Withdrawn};
use crate::scheduler::pull_request::after_withdrawal;
use crate::sources::Source;
use crate::steps::hooks::Watched;

/// What the forge cannot be told now stays in the records, and any later run tells it.
pub(crate) fn withdraw_now(cx: &Context, source: &Source) -> Result<()> {
    let mut board = Board::load_sound(&cx.shared, source)?.0;
    for key in board.graph.keys() {
        let entry = board.entry(key);
        let Some(branch) =
            entry.record.remote_branches.first().filter(|_| entry.record.owes_withdrawal())
        else {
            continue;
        };
        let job = Job::new(
            cx,
            source,
            &entry.task,
            &entry.record,
            Target::PullRequest(branch.base.clone()),
        );
        if !job.lock_unchanged()? {
            continue;
        }
        let mut withdrawn = Withdrawn::default();
        if let Err(error) = withdraw(&job, &mut withdrawn) {
            job.notice(format!("its pull request can still be merged, until `praetor sync` reaches the forge: {error}"));
        }
        board.update(key, |entry, events| {
            if after_withdrawal(entry, withdrawn, events) {
                entry.record.progress.ending_due =
                    Watched::by(&cx.shared.registry.hooks).has(Status::Done);
            }
        })?;
    }
    Ok(())
}
