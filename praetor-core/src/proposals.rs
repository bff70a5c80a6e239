//! Tasks that agents have suggested. One is only an event until a person or a hook accepts it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::lock::Lock;
use crate::runtime::Shared;
use crate::store::Durability;
use crate::{Error, EventKind, Result, Runtime, Source, Task, board};

/// A task that an agent suggests. All its text is the agent's: see [`printable`](crate::printable).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// The id that the task would have.
    pub id: String,
    /// The task whose agent suggests it, and which it would depend on.
    pub after: String,
    /// Its prompt, which begins with its title.
    pub body: String,
}

pub(crate) fn open(shared: &Shared, source: &Source) -> Result<Vec<Proposal>> {
    let kinds = |name| {
        let events = shared.store.events_of_type(source.name(), name, 0)?;
        Ok::<_, Error>(events.into_iter().map(|(_, event)| event.kind))
    };
    let decided = kinds("decided")?.filter_map(|kind| match kind {
        EventKind::Decided { proposal, .. } => Some(proposal),
        _ => None,
    });
    let decided: HashSet<_> = decided.collect();
    let open = kinds("proposed")?.filter_map(|kind| match kind {
        EventKind::Proposed(proposal) if !decided.contains(&proposal.id) => Some(proposal),
        _ => None,
    });
    Ok(open.collect())
}

impl Runtime {
    /// The proposals that wait for a person, oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        open(&self.shared, &Source::queue())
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
        let _alone = Lock::take(&self.project().state("locks/proposals"))?;
        let open = self.proposals()?;
        let id = match board::complete(name, || open.iter().map(|it| it.id.as_str())) {
            Err(error) if error.kind() == crate::ErrorKind::Usage => return Err(error),
            found => found.ok(),
        };
        let proposal = open.iter().find(|it| Some(it.id.as_str()) == id).ok_or_else(|| {
            Error::invalid(format!("there is no open proposal `{name}`"))
                .with_hint("`praetor proposals` lists them")
        })?;
        // The file is there if an earlier call died before it could record that.
        if accepted && !self.project().file("tasks").join(format!("{}.md", proposal.id)).exists() {
            self.add(Task::new(&proposal.id, &proposal.body)?.after(&proposal.after))?;
        }
        let (queue, kind) =
            (Source::queue(), EventKind::Decided { proposal: proposal.id.clone(), accepted });
        let task = Some(proposal.after.as_str());
        self.shared.commit(queue.name(), task, None, vec![kind], Durability::Synced)?;
        Ok(proposal.clone())
    }
}
