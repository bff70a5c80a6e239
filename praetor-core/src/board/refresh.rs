//! Keeps a board when little has changed, which spares a long run reading every record again.

use std::collections::HashSet;
use std::sync::Arc;

use praetor_graph::State;

use super::Board;
use crate::base::{Error, Result};
use crate::model::{Entry, Listed};

impl Board<'_> {
    /// Brings the board up to date, if all that has happened is that tasks were added. Otherwise it
    /// stays as it is, and the result is that of [`Board::of`].
    pub(crate) fn refreshed(&mut self, listed: Vec<Listed>) -> Result<(Option<Self>, Vec<Error>)> {
        if let Some(added) = self.new_entries(&listed)? {
            for entry in added {
                let node = entry.task.node(self.entries.len()).state(entry.state());
                self.graph.push(node).map_err(|invalid| Error::invalid(invalid.to_string()))?;
                self.entries.push(entry);
                self.listed += 1;
            }
            return Ok((None, Vec::new()));
        }
        Self::of(self.shared, self.source, listed).map(|(board, faults)| (Some(board), faults))
    }

    /// The entries that the board lacks, if nothing else has changed and they fit at its end.
    fn new_entries(&mut self, listed: &[Listed]) -> Result<Option<Vec<Entry>>> {
        let is_current = self.edition == Some(self.shared.store.edition()?);
        let Some(added) = is_current.then(|| self.added_in(listed)).flatten() else {
            return Ok(None);
        };
        let (mut ids, mut entries) = (HashSet::new(), Vec::new());
        for listed in added {
            let id = listed.task.id.as_str();
            let entry =
                Entry::new(listed.clone(), self.shared.store.record(self.source.name(), id)?);
            let is_known = |id: &String| self.graph.key(id).is_some() || ids.contains(id.as_str());
            let fits =
                entry.task.depends_on.iter().all(is_known) && entry.record.follow_ups.is_empty();
            if !fits || !ids.insert(id) {
                return Ok(None);
            }
            entries.push(entry);
        }
        Ok(Some(entries))
    }

    /// The tasks that the board lacks. `None` if another has changed or gone, or if putting them at
    /// the end would let a younger task start before them.
    fn added_in<'l>(&mut self, listed: &'l [Listed]) -> Option<Vec<&'l Listed>> {
        let (mut added, mut unseen) = (Vec::new(), self.listed);
        let mut is_seen = vec![false; self.entries.len()];
        for now in listed {
            let Some(key) = self.graph.key(now.task.id.as_str()) else {
                added.push(now);
                continue;
            };
            let place = *self.graph.payload(key);
            let entry = &mut self.entries[place];
            let is_same = entry.record.mirrored == now.status
                && entry.unreadable.is_none()
                && (Arc::ptr_eq(&entry.task, &now.task) || entry.task == now.task);
            let is_overtaking = !added.is_empty() && may_start(entry);
            if !is_same || is_overtaking || std::mem::replace(&mut is_seen[place], true) {
                return None;
            }
            // The source holds this copy anyway.
            entry.task = Arc::clone(&now.task);
            unseen = unseen.checked_sub(1)?;
        }
        // The others are follow-ups, which come after all that the source lists.
        let mut others = self.entries.iter().zip(is_seen).filter(|(_, is_seen)| !is_seen);
        let is_in_order = added.is_empty() || !others.any(|(entry, _)| may_start(entry));
        (unseen == 0 && is_in_order).then_some(added)
    }
}

/// Any other task starts only after a person's command or edit, which has the board made anew.
fn may_start(entry: &Entry) -> bool {
    matches!(entry.state(), State::Pending | State::Running)
}
