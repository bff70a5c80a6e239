//! What the scheduler is told, and what it asks for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use praetor_graph::State;

use super::Availability;
use crate::model::{AttemptId, EventKind, Picked, Reason, Status, Task, TaskId};
use crate::scheduler::outcome::Next;

/// What holds for a whole run.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) mode: Mode,
    pub(crate) sessions: usize,
    /// The most results that one round of the merge queue can land.
    pub(crate) batch: usize,
    /// How many results may wait for a merge; 0 for any number.
    pub(crate) max_pending: u64,
    /// A plan's limit on attempts, and on all starts and ends of steps.
    pub(crate) max_attempts: StepLimit,
    pub(crate) max_transitions: StepLimit,
    pub(crate) time_limit: Option<Duration>,
    /// How long after its last progress a run still waits for a rate limit to end.
    pub(crate) max_wait: Option<Duration>,
    /// How long after a push a run that stays up pushes again, idle or not.
    pub(crate) push_every: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StepLimit {
    pub(crate) setting: &'static str,
    /// 0 for no limit.
    pub(crate) most: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Ends when nothing can start.
    Run,
    /// Stays up, and looks for changes this often even if nothing wakes it.
    Loop { rescan: Duration },
    /// Takes each of a person's results once.
    Merge,
}

/// All that the scheduler knows of a task's record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub(crate) status: Status,
    /// Its place in the graph, going by its record alone.
    pub(crate) state: State,
    /// Whether it is for this run to take on.
    pub(crate) is_wanted: bool,
    /// Whether it needs an attempt, and not just a delivery.
    pub(crate) needs_attempt: bool,
    /// Whether this run has it, and one of its candidates could start beside any that are under way.
    pub(crate) has_idle_candidate: bool,
    /// Whether its next step only chooses among its candidates, which is no attempt.
    pub(crate) needs_only_choice: bool,
    /// Whether its dependents may start on its unmerged result.
    pub(crate) is_stackable: bool,
    /// Whether it waits for something outside the run, which the run is to keep an eye on.
    pub(crate) is_obstructed: bool,
    /// Whether it has a pull request to look at, or a result for one.
    pub(crate) is_followed: bool,
    /// Whether its result lands without waiting for a person.
    pub(crate) lands: bool,
    pub(crate) goes_to_checkout: bool,
    /// Whether it has ended, and the hooks for that have yet to run.
    pub(crate) hooks_due: bool,
}

/// Something that the driver has been asked to do, and has yet to report the end of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flight {
    /// From [`Action::Examine`] until the task has started, or is known to wait.
    Admission(TaskId),
    Attempt(AttemptId),
    Delivery(TaskId),
    CompletionHooks(TaskId),
    /// One round of the merge queue.
    Round,
    Recheck,
    /// A look at one pull request.
    Follow,
    Look,
    Poll,
    Push,
}

impl Flight {
    pub(crate) fn task(&self) -> Option<&TaskId> {
        match self {
            Self::Admission(task) | Self::Delivery(task) | Self::CompletionHooks(task) => {
                Some(task)
            }
            Self::Attempt(attempt) => Some(&attempt.task),
            Self::Round | Self::Recheck | Self::Follow | Self::Look | Self::Poll | Self::Push => {
                None
            }
        }
    }
}

/// How far a run has been told to stop. It only ever goes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    No,
    /// No attempt starts. Results are still delivered, and hooks run.
    Drain,
    /// After an error, no hooks run either.
    Fault,
    /// Nothing starts.
    Now,
}

#[derive(Debug)]
pub(crate) enum Input {
    /// Time has passed.
    Clock,
    /// Asks what is to start. The driver repeats it until there is no action.
    Dispatch,
    /// The driver has written all that it had put off, and is about to wait.
    Idle,

    Paused(bool),
    Stop(Stop),
    /// The store has news, or anything may have changed.
    Bell,
    /// A task's file is open for writing.
    Writing(PathBuf),
    /// A task's file was closed, moved or removed.
    Written {
        file: PathBuf,
        news: News,
    },

    /// A task's result has conflicted in these files and needs a repair, or else it changes them
    /// while another is being repaired there.
    NeedsTurn {
        task: TaskId,
        files: Vec<String>,
        is_repair: bool,
    },

    /// The answers to the actions of the same names.
    Examined {
        task: TaskId,
        standing: Standing,
    },
    AgentPicked {
        task: TaskId,
        availability: Availability,
    },
    Started {
        task: TaskId,
        start: Start,
    },
    Polled {
        /// Changes when the bell rings, or the hooks are edited.
        bell: u64,
        source: u64,
        has_orphans: bool,
        took: Duration,
    },
    /// `tasks` is `None` if they could not be read.
    Looked {
        tasks: Option<Vec<(Arc<Task>, Standing)>>,
        took: Duration,
    },
    /// The results that have left the merge queue, each with its outcome as in [`Input::Ended`].
    RoundEnded(Vec<(TaskId, Option<(Next, Standing)>)>),
    /// The tasks whose obstacle has gone, and whether any still wait for one.
    Rechecked {
        freed: Vec<(TaskId, Standing)>,
        are_left: bool,
        took: Duration,
    },
    /// A look at a pull request is over. With it comes the task, if its status has changed.
    Followed(Option<(TaskId, Standing)>),
    /// No look is due before `next`. With `is_awaited`, a result waits for the forge to be back.
    NothingToFollow {
        next: Option<Instant>,
        is_awaited: bool,
    },
    /// Any other end of a flight. `outcome` is `None` if there was none to record, or it could not be.
    Ended {
        flight: Flight,
        outcome: Option<(Next, Standing)>,
        is_progress: bool,
    },
}

/// What a file holds, compared with the tasks as they were last read.
#[derive(Debug)]
pub(crate) enum News {
    /// Nothing new, as when this run has written a status line.
    None,
    /// A task that is new, or has changed.
    Task(TaskId),
    Unreadable,
}

/// What came of [`Action::Start`].
#[derive(Debug)]
pub(crate) enum Start {
    /// The task is claimed, and this attempt is under way.
    Attempt(AttemptId, Standing),
    /// The same for a candidate's attempt, beside which those of the task's others may start.
    Candidate(AttemptId, Standing),
    /// The task is claimed, and has a result to deliver.
    Delivery(Standing),
    /// The task is no longer as it was read, and this run does not have it.
    Changed(Standing),
    /// Something outside the graph is in its way.
    Obstacle(Reason),
}

#[derive(Debug)]
pub(crate) enum Action {
    /// Find out whether a ready task has landed elsewhere, and how it stands.
    Examine(TaskId),
    /// Pick its agent. The answer may take long, since a script or a probe may have to run.
    PickAgent(TaskId),
    /// Claim it. If it needs an attempt and nothing is in the way, start that in this session.
    Start {
        task: TaskId,
        session: usize,
        agent: Option<Picked>,
        can_wait_for_room: bool,
        /// Whether the run has said that it has nothing to do, and must now say that it has.
        wakes: bool,
    },
    /// Record why it waits, and with `announce` say so too. There is no answer.
    Defer {
        task: TaskId,
        reason: Reason,
        announce: bool,
    },
    /// Record that no agent can take it, which ends its admission.
    Refuse {
        task: TaskId,
        reason: Reason,
        is_claimed: bool,
    },
    Deliver(TaskId),
    /// Run a round of the merge queue on these results, each with the files that it may not change yet.
    Round(Vec<(TaskId, Vec<String>)>),
    /// Find out whose obstacles have gone.
    Recheck,
    /// Look at the pull request that is due next, if one is.
    Follow,
    RunCompletionHooks(TaskId),
    /// Clear away what a task that has left the run no longer needs. There is no answer.
    Tidy(TaskId),
    /// Make a claimed task pending again, since the run ends. There is no answer.
    HandBack(TaskId),
    /// Take the stamps of the bell, the hooks and the source, and look for tasks whose owner has died.
    Poll,
    /// Read the tasks anew, without those in these files.
    Look {
        being_written: Vec<PathBuf>,
    },
    Push,
    Emit(EventKind),
    /// Have every step stop at its next phase.
    Cancel,
}
