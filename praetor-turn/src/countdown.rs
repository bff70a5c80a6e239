//! Time limits that do not count the time for which this process was suspended.
//!
//! The system's clocks run on through `SIGSTOP`, Ctrl-Z and a paused virtual machine. A
//! [`Countdown`] looks at the clock in short steps, and takes a far longer step for a suspension.

use std::pin::pin;
use std::time::Duration;

use tokio::time::Instant;

/// A limit is counted in about this many steps, so one suspension uses an eighth of it at most.
const STEPS: u32 = 16;
const SHORTEST_STEP: Duration = Duration::from_millis(25);
const LONGEST_STEP: Duration = Duration::from_secs(1);

/// What is left of a time limit.
#[derive(Clone, Copy, Debug)]
pub struct Countdown {
    left: Duration,
    step: Duration,
    looked: Instant,
}

impl Countdown {
    /// Starts counting.
    pub fn new(limit: Duration) -> Self {
        let step = (limit / STEPS).clamp(SHORTEST_STEP, LONGEST_STEP);
        Self { left: limit, step, looked: Instant::now() }
    }

    /// Whether the limit is used up. It must be asked often, as [`Countdown::tick`] does.
    pub fn is_over(&mut self) -> bool {
        let now = Instant::now();
        let passed = now.saturating_duration_since(std::mem::replace(&mut self.looked, now));
        self.left = self.left.saturating_sub(passed.min(self.step * 2));
        self.left.is_zero()
    }

    /// Leaves out this much of the time since it was last asked.
    pub fn excuse(&mut self, time: Duration) {
        let now = Instant::now();
        self.looked = self.looked.checked_add(time).map_or(now, |later| later.min(now));
    }

    /// Waits for one step.
    pub async fn tick(&self) {
        tokio::time::sleep(self.step.min(self.left)).await;
    }

    /// Counts only while `work` runs. Returns `None` if the limit is used up first.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        self.looked = Instant::now();
        loop {
            let done = tokio::select! {
                biased;
                done = &mut work => Some(done),
                () = self.tick() => None,
            };
            if self.is_over() || done.is_some() {
                return done;
            }
        }
    }
}

/// Runs `work` under a limit. Returns `None` if the limit is used up first.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    Countdown::new(limit).during(work).await
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_limit_ends_on_time_and_a_suspension_does_not_count() {
        let began = Instant::now();
        assert_eq!(timeout(MINUTE, std::future::pending::<()>()).await, None);
        assert_eq!(began.elapsed().as_secs(), 60);

        let suspended = async {
            tokio::time::advance(60 * MINUTE).await;
            tokio::time::sleep(MINUTE / 2).await;
        };
        assert_eq!(timeout(MINUTE, suspended).await, Some(()));
    }
}
