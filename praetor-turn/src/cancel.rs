//! Cancellation, which only escalates.

use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError, Weak};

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
pub struct Cancel(Arc<Token>);

#[derive(Debug, Default)]
struct Token {
    urgency: watch::Sender<Option<Urgency>>,
    children: Mutex<Vec<Weak<Token>>>,
}

// tokio's locks are so only while no crate of the build turns on its feature `parking_lot`.
impl RefUnwindSafe for Token {}

impl Cancel {
    /// A token on which nothing has been requested.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the urgency. A lower one than before changes nothing.
    pub fn request(&self, urgency: Urgency) {
        let children = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.urgency.send_modify(|now| *now = (*now).max(Some(urgency)));
        children.iter().filter_map(Weak::upgrade).for_each(|child| Self(child).request(urgency));
    }

    /// A token that follows this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        let mut children = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        let child = Self::new();
        child.0.urgency.send_replace(*self.0.urgency.borrow());
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&child.0));
        child
    }

    /// Whether at least this urgency was requested.
    pub fn is(&self, urgency: Urgency) -> bool {
        *self.0.urgency.borrow() >= Some(urgency)
    }

    /// Waits until at least this urgency is requested.
    pub async fn reached(&self, urgency: Urgency) {
        // `self` is a sender, so the channel cannot close while this waits.
        let _ = self.0.urgency.subscribe().wait_for(|now| *now >= Some(urgency)).await;
    }
}
