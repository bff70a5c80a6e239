//! Tasks that other tasks lead to. An agent proposes one, and a person or a hook accepts it; a hook
//! may also add one of its own. Either way it is an object with the keys of a task file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Board, Shared};
use crate::base::{Error, Result};
use crate::model::{EventKind, FollowUp, Listed, Proposal, Record, Task};
use crate::sources::Source;

/// The proposals that nobody has decided on, oldest first.
pub(crate) fn open_proposals(shared: &Shared, source: &Source) -> Result<Vec<Proposal>> {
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

/// Returns those `offered` follow-ups of `parent` that are sound and within the `limit` for one
/// root, and why the others are not.
pub(crate) fn admit(
    board: &Board<'_>,
    parent: &str,
    offered: &[Value],
    limit: usize,
) -> (Vec<FollowUp>, Vec<String>) {
    let (mut added, mut complaints) = (Vec::<FollowUp>::new(), Vec::new());
    if offered.is_empty() {
        return (added, complaints);
    }
    let earlier = || board.graph.keys().flat_map(|key| &board.entry(key).record.follow_ups);
    let root = earlier().find(|known| known.id == parent).map_or(parent, |known| &known.root);
    let room = limit.saturating_sub(earlier().filter(|known| known.root == root).count());
    for object in offered {
        if added.len() == room {
            complaints.push(format!(
                "no more follow-ups: {root} has led to {limit}, and max-follow-ups allows no more"
            ));
            break;
        }
        let exists = |id: &str| {
            board.graph.key(id).is_some()
                || earlier().any(|known| known.id == id)
                || added.iter().any(|known| known.id == id)
        };
        let sound = Task::from_json(object).and_then(|task| {
            task.named_agents().try_for_each(|name| board.shared.registry.agent(name).map(drop))?;
            match task.depends_on.iter().find(|id| !exists(id)) {
                _ if exists(task.id.as_str()) => {
                    Err(Error::invalid(format!("there is a task `{}` already", task.id)))
                }
                Some(id) => Err(Error::invalid(format!("it depends on unknown task `{id}`"))),
                None => Ok(task.id.to_string()),
            }
        });
        match sound {
            Ok(id) => added.push(FollowUp { id, root: root.into(), task: object.clone() }),
            Err(why) => complaints.push(format!("a follow-up is not added: {}", why.brief())),
        }
    }
    (added, complaints)
}

/// The `listed` tasks, then their follow-ups at any depth.
pub(crate) fn with_follow_ups(
    source: &Source,
    mut listed: Vec<Listed>,
    records: &HashMap<String, Record>,
) -> Result<Vec<Listed>> {
    if source.is_submitted() || records.values().all(|record| record.follow_ups.is_empty()) {
        return Ok(listed);
    }
    let mut ids: HashSet<_> = listed.iter().map(|known| known.task.id.to_string()).collect();
    let (first_added, mut next) = (listed.len(), 0);
    while let Some(parent) = listed.get(next) {
        let stored = records.get(parent.task.id.as_str()).into_iter();
        for added in stored.flat_map(|record| &record.follow_ups) {
            if ids.insert(added.id.clone()) {
                listed.push(Listed::pending(Task::from_json(&added.task)?));
            }
        }
        next += 1;
    }
    // Nobody can edit a follow-up, so removing a task that it names must not break the graph.
    for added in &mut listed[first_added..] {
        Arc::make_mut(&mut added.task).depends_on.retain(|id| ids.contains(id));
    }
    Ok(listed)
}
