//! Picks the agent that a task needs first: its executor, or its reviewer if only the review is left.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use crate::agents::{self, Pick};
use crate::base::{ErrorKind, Result};
use crate::config::keys;
use crate::delivery::Job;
use crate::model::{Layer, Reason, Resume, Task};
use crate::scheduler::state::Availability;
use crate::steps::hooks::Choice;

pub(super) struct AgentChoice {
    /// The task as it was when the agent was picked.
    pub(super) task: Arc<Task>,
    /// What hooks chose, unless they failed.
    pub(super) choice: Option<Choice>,
    pub(super) availability: Availability,
}

/// Whether [`pick_agent`] needs no script and no probe.
pub(super) fn is_instant(job: &Job<'_>, choice: Option<&Choice>, is_merge: bool) -> bool {
    let for_command = Choice::default();
    choice.or(job.task.run.as_ref().map(|_| &for_command)).is_some_and(|choice| {
        let mut needed =
            agents::reviewer(&job.settings).into_iter().chain(preferred(job, choice, is_merge));
        needed.all(|name| job.cx.agents.can_pick_at_once(&job.settings, name))
    })
}

/// `choice` is what hooks have chosen already, if they have been asked.
pub(super) fn pick_agent(
    job: &Job<'_>,
    choice: Option<Choice>,
    is_merge: bool,
) -> Result<AgentChoice> {
    let choice = choice.map_or_else(|| job.ask_for_choice(), Ok);
    let picked = choice.clone().and_then(|choice| pick(job, preferred(job, &choice, is_merge)));
    let availability = match picked {
        Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Unavailable) => {
            Availability::Down(Reason::AgentDown { error: error.brief() })
        }
        other => other?,
    };
    Ok(AgentChoice { task: Arc::clone(&job.task), choice: choice.ok(), availability })
}

fn preferred<'a>(job: &'a Job<'_>, choice: &'a Choice, is_merge: bool) -> Option<&'a str> {
    let (settings, progress) = (&job.settings, &job.record.progress);
    if let Some(Resume::Review(_)) = progress.rework.as_ref().map(|rework| &rework.from) {
        return agents::reviewer(settings);
    }
    // `merge` does not have the flags of the run that chose the result's agent.
    let author = progress.candidate.as_ref().map(|result| &*result.agent).filter(|author| {
        is_merge
            && settings.layer(&keys::AGENT) != Layer::Flag
            && *author != "run"
            && agents::fallbacks(settings, settings.agent())
                .iter()
                .all(|(_, spare)| spare != author)
    });
    let executor = progress.stall.agent.as_deref().or(choice.agent.as_deref()).or(author);
    job.task.run.is_none().then(|| executor.unwrap_or(settings.agent()))
}

fn pick(job: &Job<'_>, preferred: Option<&str>) -> Result<Availability> {
    let pool = &job.cx.agents;
    if agents::reviewer(&job.settings)
        .into_iter()
        .chain(preferred)
        .any(|name| pool.is_being_probed(name))
    {
        return Ok(Availability::BeingProbed);
    }
    // Nothing is spent on work that could never be reviewed.
    if let Some(reviewer) = agents::reviewer(&job.settings) {
        pool.pick(&job.settings, reviewer)?;
    }
    let Some(preferred) = preferred else { return Ok(Availability::Nobody) };
    if let Some(spent) = pool.budgets().find(|budget| budget.is_exhausted()) {
        let reason = Reason::BudgetSpent { budget: spent.name().into() };
        return Ok(Availability::BudgetSpent { reason, account: spent.to_string() });
    }
    Ok(match pool.pick(&job.settings, preferred)? {
        Pick::Agent(picked) => Availability::Agent { cap: pool.caps()?.of(&picked.name), picked },
        Pick::Parked(agent, until) => {
            let (now, left) =
                (Instant::now(), until.duration_since(SystemTime::now()).unwrap_or_default());
            Availability::RateLimited {
                reason: Reason::RateLimited { agent, until },
                until: now.checked_add(left).unwrap_or(now),
            }
        }
    })
}
