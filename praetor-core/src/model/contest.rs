//! What the store knows about a task's candidates. These types are a stored format.
//!
//! Each entrant has a [`Progress`] of its own, and its steps see a record that holds just that. So
//! retries, feedback and kept work are the same as for a task with one try. The progress of the
//! entrant that is chosen becomes the task's.

use serde::{Deserialize, Serialize};

use super::{Candidates, Progress, Reason, Record, Status};

/// A task's candidates, and the choice among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contest {
    pub(crate) entrants: Vec<Entrant>,
    /// Whether the first to pass stops the others.
    pub(crate) takes_first: bool,
    /// The flags of its run that say how work is checked, and so who chooses.
    pub(crate) flags: Vec<(String, String)>,
    /// The number of the one that passed first.
    pub(crate) first: Option<u32>,
    pub(crate) decision: Option<Decision>,
}

/// One of a task's candidates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entrant {
    pub(crate) stage: EntrantStage,
    /// Whether the task's owner has a step of it in flight.
    pub(crate) is_running: bool,
    /// The number of its latest attempt among all of the task's; 0 before its first.
    pub(crate) attempt: u32,
    /// The agent that made that attempt.
    pub(crate) author: Option<String>,
    pub(crate) size: Option<ChangeSize>,
    /// Why it failed, waits or was stopped.
    pub(crate) reason: Option<Reason>,
    pub(crate) progress: Progress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EntrantStage {
    /// It has yet to pass or fail, and goes on when its agent can.
    #[default]
    Open,
    /// It goes on only once the task has been released for its reason, and claimed again.
    Obstructed,
    /// It was turned down, and has attempts left.
    Rejected,
    Passed,
    Failed,
    /// The choice was made without it.
    Stopped,
}

/// Which candidate a [`Progress`] is that of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// From 1.
    pub(crate) number: u32,
    /// The agent that the task names for it.
    pub(crate) agent: Option<String>,
}

/// How much a result changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangeSize {
    /// How many files it changes.
    pub files: u64,
    /// How many lines it adds.
    pub added: u64,
    /// How many lines it removes.
    pub removed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) number: u32,
    pub(crate) why: Why,
    /// The task's count of attempts then. Any later attempt reworks the chosen result.
    pub(crate) attempts: u32,
}

/// Why a candidate was chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Why {
    OnlyPass,
    OnlyUnheld,
    OnlyChange,
    First,
    Smallest,
    /// Those that could be chosen all make one change.
    Alike,
    Reviewer {
        reason: String,
    },
    /// It is the smallest, and the reviewer's answer did not count for this cause.
    NoVerdict {
        cause: String,
    },
    Person,
}

impl std::fmt::Display for Why {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OnlyPass => write!(f, "it is the only one that passed"),
            Self::OnlyChange => f.write_str("the others that passed change nothing"),
            Self::OnlyUnheld => write!(f, "it is the only one that passed and is not held"),
            Self::First => write!(f, "it was the first to pass"),
            Self::Smallest => write!(f, "it is the smallest change"),
            Self::Alike => write!(f, "its rivals make the same change"),
            Self::Reviewer { reason } if reason.is_empty() => write!(f, "the reviewer chose it"),
            Self::Reviewer { reason } => write!(f, "the reviewer chose it: {reason}"),
            Self::NoVerdict { cause } => write!(f, "it is the smallest change, and {cause}"),
            Self::Person => write!(f, "a person picked it"),
        }
    }
}

impl Entrant {
    pub(crate) fn number(&self) -> u32 {
        self.progress.identity.as_ref().map_or(0, |it| it.number)
    }
}

impl Contest {
    pub(crate) fn new(candidates: &Candidates, takes_first: bool) -> Self {
        let entrants = candidates.agents().zip(1..).map(|(agent, number)| {
            let identity = Some(Identity { number, agent: agent.map(Into::into) });
            Entrant { progress: Progress { identity, ..Progress::default() }, ..Entrant::default() }
        });
        Self { entrants: entrants.collect(), takes_first, ..Self::default() }
    }

    pub(crate) fn entrant(&self, number: u32) -> Option<&Entrant> {
        self.entrants.iter().find(|it| it.number() == number)
    }

    pub(crate) fn entrant_mut(&mut self, number: u32) -> Option<&mut Entrant> {
        self.entrants.iter_mut().find(|it| it.number() == number)
    }

    pub(crate) fn is_running(&self) -> bool {
        self.entrants.iter().any(|it| it.is_running)
    }
}

impl Progress {
    /// Its candidates, while the choice among them has yet to be made.
    pub(crate) fn open_contest(&self) -> Option<&Contest> {
        self.contest.as_deref().filter(|it| it.decision.is_none() && self.candidate.is_none())
    }

    /// The candidate's number, in the record that a step of one sees before the choice.
    pub(crate) fn competing_as(&self) -> Option<u32> {
        self.identity.as_ref().filter(|_| self.contest.is_none()).map(|it| it.number)
    }

    /// An entrant's progress, with what all of the task's entrants share.
    pub(crate) fn of_entrant(&self, entrant: &Entrant) -> Self {
        Self {
            began: self.began,
            target: self.target.clone(),
            land: self.automatic,
            automatic: self.automatic,
            told: self.told.clone(),
            rejections: self.rejections.clone(),
            stacks: self.stacks,
            ..entrant.progress.clone()
        }
    }

    /// What an entrant keeps of it.
    pub(crate) fn own_part(self) -> Self {
        let (began, target, land, automatic, told, stacks, approval, redone, contest) =
            Default::default();
        let own = Self { rejections: Vec::new(), ..self };
        Self { began, target, land, automatic, told, stacks, approval, redone, contest, ..own }
    }
}

impl Record {
    /// The record as the steps of one entrant see it.
    pub(crate) fn of_entrant(&self, entrant: &Entrant) -> Self {
        Self {
            status: self.status,
            mirrored: self.mirrored,
            owner: self.owner.clone(),
            attempts: entrant.attempt,
            progress: self.progress.of_entrant(entrant),
            ..Self::default()
        }
    }

    /// The number of the attempt that made its present work. That is its latest, unless the work is
    /// a candidate's.
    pub(crate) fn present_attempt(&self) -> u32 {
        let chosen = self.progress.contest.as_deref().and_then(|contest| {
            let decision = contest.decision.as_ref().filter(|it| it.attempts == self.attempts)?;
            contest.entrant(decision.number)
        });
        chosen.map_or(self.attempts, |entrant| entrant.attempt)
    }

    /// Its entrants. The chosen one is as the task has left it since: repaired, say, or rejected.
    pub(crate) fn entrants(&self) -> Vec<Entrant> {
        let (Some(contest), progress) = (&self.progress.contest, &self.progress) else {
            return Vec::new();
        };
        let present = |entrant: &Entrant| {
            if contest.decision.as_ref().is_none_or(|it| it.number != entrant.number()) {
                return entrant.clone();
            }
            let objection = progress.rework.as_ref().and_then(|it| it.feedback.last());
            let (stage, reason) = match self.status {
                Status::Failed => (EntrantStage::Failed, self.reason.clone()),
                _ if progress.rework.is_some() || progress.candidate.is_none() => {
                    (EntrantStage::Rejected, objection.cloned().map(Reason::rejected))
                }
                _ => (EntrantStage::Passed, None),
            };
            let author = progress.candidate.as_ref().map(|result| result.agent.clone());
            Entrant {
                stage,
                reason,
                is_running: stage == EntrantStage::Rejected && self.status == Status::Running,
                attempt: self.present_attempt(),
                author: author.or_else(|| entrant.author.clone()),
                size: entrant.size,
                progress: progress.clone().own_part(),
            }
        };
        contest.entrants.iter().map(present).collect()
    }
}
