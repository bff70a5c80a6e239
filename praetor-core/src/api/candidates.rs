//! The command that picks among a task's candidates, and the tally of agents.

use super::import::write_back;
use crate::api::Runtime;
use crate::base::Result;
use crate::board::Board;
use crate::model::{Status, TaskId};
use crate::reports::{self, AgentTally};
use crate::scheduler;
use crate::sources::Source;

impl Runtime {
    /// Makes another of a task's [candidates](crate::History::candidates) its result, by its number.
    ///
    /// That one must have passed. It waits for a merge with its own holds, and no approval of the
    /// former result counts for it. Tasks that were stacked on the former result start again, and a
    /// pull request of that is closed. Returns each task that changed, with the status that it had:
    /// none, if the candidate is the result already.
    pub async fn pick(
        &self,
        source: &Source,
        name: &str,
        number: u32,
    ) -> Result<Vec<(TaskId, Status)>> {
        let (source, name) = (source.clone(), name.to_owned());
        self.command(&self.settings_for(&source), move |cx| {
            let changed = scheduler::pick(&cx, &source, &name, number)?;
            scheduler::withdraw_now(&cx, &source)?;
            cx.store().ring(source.name())?;
            write_back(&cx, &source);
            Ok(changed)
        })
        .await
    }

    /// What each agent has won, landed and cost as an executor, by its name.
    pub fn agent_tallies(&self, source: &Source) -> Result<Vec<AgentTally>> {
        Ok(reports::tallies(&Board::load_sound(&self.shared, source)?.0, &self.ledger(source)?))
    }
}
