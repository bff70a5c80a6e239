//! Tries a failed request again.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::Layer;
use crate::{Agent, AgentError, ErrorKind, Reply, Turn};

/// A longer pause is not worth holding a session for. The runtime can give it other work.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// How often progress starts the count again. A program that cannot resume its conversation could
/// otherwise work its way to the same fault for ever.
const MOST_FRESH_STARTS: u32 = 20;

/// Repeats a request after a temporary fault or a short rate limit. It waits as long as the
/// provider asks, or else twice as long each time.
///
/// For an agent that runs tools itself, one request is a whole session. So the count starts again
/// whenever the agent has got further.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    times: u32,
    first_pause: Duration,
}

impl Retry {
    /// Repeats each request so many times at most.
    pub fn new(times: u32, first_pause: Duration) -> Self {
        Self { times, first_pause }
    }

    fn pause(&self, error: &AgentError, tries: u32) -> Option<Duration> {
        let own = self.first_pause.saturating_mul(2_u32.saturating_pow(tries)).min(LONGEST_PAUSE);
        let asked = error.resets_at.map(|at| at.duration_since(SystemTime::now()).unwrap_or(own));
        let may_pass = matches!(error.kind, ErrorKind::Transient | ErrorKind::RateLimit);
        Some(asked.unwrap_or(own))
            .filter(|pause| may_pass && tries < self.times && *pause <= LONGEST_PAUSE)
    }
}

#[async_trait]
impl Layer for Retry {
    async fn stream(&self, turn: &mut Turn<'_>, next: &dyn Agent) -> Result<Reply, AgentError> {
        let (mut tries, mut fresh_starts, mut furthest) = (0, 0, 0);
        loop {
            let error = match next.stream(turn).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let progress = turn.progress();
            if progress > furthest && fresh_starts < MOST_FRESH_STARTS {
                (tries, fresh_starts, furthest) = (0, fresh_starts + 1, progress);
            }
            let Some(pause) = self.pause(&error, tries) else { return Err(error) };
            turn.back_off(&error, pause).await?;
            tries += 1;
        }
    }
}
