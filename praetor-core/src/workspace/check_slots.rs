//! The cap on how many checks this machine runs at once.

use praetor_turn::{Cancel, Urgency};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

pub(crate) struct CheckSlots {
    free: Semaphore,
    /// Only one session at a time stands in line for a slot, so the merge queue never has far to go.
    turnstile: Mutex<()>,
}

impl CheckSlots {
    /// 0 is no cap.
    pub(super) fn new(most: u64) -> Self {
        let most =
            usize::try_from(most).ok().filter(|most| (1..Semaphore::MAX_PERMITS).contains(most));
        Self {
            free: Semaphore::new(most.unwrap_or(Semaphore::MAX_PERMITS)),
            turnstile: Mutex::new(()),
        }
    }

    /// Waits for a slot, unless the step is cancelled first.
    pub(crate) async fn take(
        &self,
        is_for_merge: bool,
        cancel: &Cancel,
    ) -> Option<SemaphorePermit<'_>> {
        let slot = async {
            let _in_line = if is_for_merge { None } else { Some(self.turnstile.lock().await) };
            self.free.acquire().await.ok()
        };
        tokio::select! {
            slot = slot => slot,
            () = cancel.reached(Urgency::NextPhase) => None,
        }
    }
}
