//! Why a task waits or failed, and why a run left ready tasks undone.

/// Begins a reason that holds only for as long as a parent is unmerged.
pub(crate) const CANNOT_STACK: &str = "cannot start on top of";

/// Begins the reason of a result that waits for its parents' merges.
pub(crate) const BUILDS_ON: &str = "it builds on";

/// Follows the name of a parked agent, in a reason that lapses when it is parked no more.
pub(crate) const RATE_LIMITED: &str = " is rate limited until ";

/// What can keep a run from starting tasks that are ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// The budget of the run or the plan is spent.
    Budget,
    /// Their agent is rate limited for longer than `max-wait`.
    RateLimit,
    /// Their agent cannot run.
    AgentDown,
    /// The plan's `timeout` has passed.
    TimeLimit,
    /// The plan has had its `max-iterations` or `max-transitions`.
    StepLimit,
}
