//! Cancellation, which only escalates.

use tokio::sync::watch;

/// How soon work should stop. Later variants include the earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Urgency {
    /// Start nothing new; let running turns finish.
    Drain,
    /// Stop at the next phase boundary, or when the grace period ends.
    NextPhase,
    /// Stop now.
    Kill,
}

/// A request to stop, shared by all of its clones.
#[derive(Clone, Debug, Default)]
pub struct Cancel(watch::Sender<Option<Urgency>>);

impl Cancel {
    /// A token on which nothing has been requested.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the urgency. A lower one than before changes nothing.
    pub fn request(&self, urgency: Urgency) {
        self.0.send_modify(|now| *now = (*now).max(Some(urgency)));
    }

    /// Whether at least this urgency was requested.
    pub fn is(&self, urgency: Urgency) -> bool {
        *self.0.borrow() >= Some(urgency)
    }

    /// Waits until at least this urgency is requested.
    pub async fn reached(&self, urgency: Urgency) {
        // `self` is a sender, so the channel cannot close while this waits.
        let _ = self.0.subscribe().wait_for(|now| *now >= Some(urgency)).await;
    }
}
