//! Items that wait to be told, and the pace at which they are.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::message::{Item, Kind};

/// How long an item waits for others to share its message.
pub(super) const GATHER: Duration = Duration::from_secs(2);
/// The pause after a message, before the next of its kind. It doubles while such news keeps coming.
const FIRST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Outbox(BTreeMap<Kind, Lane>);

/// Each kind has its own pace, so that a stream of failures delays no question.
#[derive(Default)]
struct Lane {
    /// By their subjects.
    items: BTreeMap<String, Item>,
    due: Option<Instant>,
    /// When its last message went, and the pause that follows that.
    last: Option<(Instant, Duration)>,
}

impl Outbox {
    pub(super) fn add(&mut self, item: Item, now: Instant) {
        self.add_gathered(item, now + GATHER);
    }

    /// Adds an item that waits for others only until `earliest`.
    pub(super) fn add_gathered(&mut self, item: Item, earliest: Instant) {
        let lane = self.0.entry(item.kind).or_default();
        let due = lane.last.map_or(earliest, |(sent, pause)| earliest.max(sent + pause));
        lane.due.get_or_insert(due);
        lane.items.insert(item.subject.clone(), item);
    }

    pub(super) fn withdraw(&mut self, kind: Kind, subject: &str) {
        if let Some(lane) = self.0.get_mut(&kind) {
            lane.items.remove(subject);
            lane.due.take_if(|_| lane.items.is_empty());
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        self.0.values().filter_map(|lane| lane.due).min()
    }

    /// Every item, since a message that goes anyway may as well tell all.
    pub(super) fn take(&mut self, now: Instant) -> Vec<Item> {
        let mut items = Vec::new();
        for lane in self.0.values_mut().filter(|lane| lane.due.is_some()) {
            let recent = lane.last.filter(|(sent, pause)| now < *sent + *pause * 2);
            let pause = recent.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(pause * 2));
            (lane.due, lane.last) = (None, Some((now, pause)));
            items.extend(std::mem::take(&mut lane.items).into_values());
        }
        items
    }

    /// Lets the next item of a kind go at once, since the last was not told after all.
    pub(super) fn forget_pause(&mut self, kind: Kind) {
        self.0.entry(kind).or_default().last = None;
    }
}
