//! A person's decisions on the tasks that agents propose.

use crate::api::Runtime;
use crate::base::{Error, Result};
use crate::board::{self, follow_ups};
use crate::model::{Proposal, Task};
use crate::sources::Source;
use crate::store::{Durability, LockName};

impl Runtime {
    /// The proposals that wait for a person, oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        follow_ups::open_proposals(&self.shared, &Source::queue())
    }

    /// Writes a proposal, named by its id or the start of it, into the queue.
    pub fn accept(&self, name: &str) -> Result<Proposal> {
        self.decide(name, true)
    }

    /// Drops a proposal.
    pub fn dismiss(&self, name: &str) -> Result<Proposal> {
        self.decide(name, false)
    }

    fn decide(&self, name: &str, accepted: bool) -> Result<Proposal> {
        self.project().create_state()?;
        let _alone = self.shared.store.lock(LockName::Proposals)?;
        let open = self.proposals()?;
        let id = match board::complete(name, || open.iter().map(|it| it.id.as_str())) {
            Err(error) if error.kind() == crate::base::ErrorKind::Usage => return Err(error),
            found => found.ok(),
        };
        let proposal = open.iter().find(|it| Some(it.id.as_str()) == id).ok_or_else(|| {
            Error::invalid(format!("there is no open proposal `{name}`"))
                .with_hint("`praetor proposals` lists them")
        })?;
        // The file is there if an earlier call died before it could record that.
        if accepted && !self.project().file("tasks").join(format!("{}.md", proposal.id)).exists() {
            self.add(Task::from_json(&proposal.task())?)?;
        }
        let (queue, kind) = (Source::queue(), proposal.decided(accepted));
        let task = Some(proposal.after.as_str());
        self.shared.store.commit(queue.name(), task, None, vec![kind], Durability::Synced)?;
        Ok(proposal.clone())
    }
}
