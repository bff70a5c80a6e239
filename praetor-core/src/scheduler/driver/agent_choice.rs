//! Picks the agent that a task needs first: its executor, or its reviewer if only the review is left.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use praetor_turn::{self as turn, AgentError};

use crate::agents::{self, Parked, Pick, Service};
use crate::base::{Error, ErrorKind, Log, Result};
use crate::config::keys;
use crate::delivery::Job;
use crate::model::{AgentSpec, EventKind, Halt, Layer, Picked, Reason, Role, Task};
use crate::scheduler::state::Availability;
use crate::steps::hooks::Choice;
use crate::steps::tool_servers::is_barred;
use crate::workspace::starting_point;

/// A probe that is due this soon could fall due between [`is_instant`] and the pick.
const SOON: Duration = Duration::from_millis(500);
/// A wait is never shorter, so that the scheduler does not spin on a time that has passed.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);
/// How long tasks wait before they ask again for an agent that has no key or login.
const SIGN_IN_WAIT: Duration = Duration::from_secs(15);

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
        let (pool, soon) = (&job.cx.agents, SystemTime::now() + SOON);
        Needed::by(job, choice, is_merge).is_ok_and(|needed| {
            let is_due = |name: &String| pool.is_probe_due(Service::ToolServer(name), soon);
            !pool.servers.greeted().iter().any(is_due)
                && needed.all().all(|(agent, _)| {
                    let all = agents::with_fallbacks(&job.settings, agent);
                    pool.can_pick_at_once(&job.settings, &agent.name)
                        && !all.iter().any(|agent| pool.is_probe_due(Service::Agent(agent), soon))
                })
        })
    })
}

/// `choice` is what hooks have chosen already, if they have been asked.
pub(super) fn pick_agent(
    job: &Job<'_>,
    choice: Option<Choice>,
    is_merge: bool,
) -> Result<AgentChoice> {
    let choice = choice.map_or_else(|| job.ask_for_choice(), Ok);
    let picked =
        choice.clone().and_then(|choice| pick(job, &Needed::by(job, &choice, is_merge)?, is_merge));
    let availability = match picked {
        Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Unavailable) => {
            Availability::Down(Reason::AgentDown { error: error.brief() })
        }
        other => other?,
    };
    Ok(AgentChoice { task: Arc::clone(&job.task), choice: choice.ok(), availability })
}

/// The agents that a task's next pass asks for.
struct Needed {
    executor: Option<AgentSpec>,
    reviewer: Option<AgentSpec>,
    is_only_review_left: bool,
}

impl Needed {
    fn by(job: &Job<'_>, choice: &Choice, is_merge: bool) -> Result<Self> {
        let progress = &job.record.progress;
        // The job of a whole contest is its choice.
        let is_only_review_left =
            progress.needs_only_judging() || progress.open_contest().is_some();
        let mut chosen = job.settings.clone();
        choice.apply(&mut chosen)?;
        let executor = executor(job, choice, is_merge).filter(|_| !is_only_review_left);
        Ok(Self {
            executor: executor.map(|name| agents::as_executor(&chosen, name)),
            reviewer: agents::as_reviewer(&job.settings),
            is_only_review_left,
        })
    }

    fn all(&self) -> impl Iterator<Item = (&AgentSpec, Role)> {
        let reviewer = self.reviewer.iter().map(|agent| (agent, Role::Reviewer));
        reviewer.chain(self.executor.iter().map(|agent| (agent, Role::Executor)))
    }

    fn first(&self) -> Option<&AgentSpec> {
        if self.is_only_review_left { &self.reviewer } else { &self.executor }.as_ref()
    }
}

fn executor<'a>(job: &'a Job<'_>, choice: &'a Choice, is_merge: bool) -> Option<&'a str> {
    let (settings, progress) = (&job.settings, &job.record.progress);
    // `merge` does not have the flags of the run that chose the result's agent.
    let author = progress.candidate.as_ref().map(|result| &*result.agent).filter(|author| {
        is_merge
            && settings.layer(&keys::AGENT) != Layer::Flag
            && *author != "run"
            && agents::fallbacks(settings, settings.agent())
                .iter()
                .all(|(_, spare)| spare != author)
    });
    let named =
        settings.unless_flagged(progress.identity.as_ref().and_then(|it| it.agent.as_deref()));
    let executor = progress.stall.agent.as_deref().or(named).or(choice.agent.as_deref()).or(author);
    job.task.run.is_none().then(|| executor.unwrap_or(settings.agent()))
}

fn pick(job: &Job<'_>, needed: &Needed, is_merge: bool) -> Result<Availability> {
    let pool = &job.cx.agents;
    if needed.all().any(|(agent, _)| pool.is_being_probed(&agent.name)) {
        return Ok(Availability::BeingProbed);
    }
    for (agent, role) in needed.all() {
        for agent in agents::with_fallbacks(&job.settings, agent) {
            look_after_outage(job, &agent, role)?;
        }
    }
    // Nothing is spent on work that could never be reviewed.
    if let Some(reviewer) = &needed.reviewer
        && let Pick::Parked(parked) = pick_or_await_sign_in(job, reviewer, is_merge)?
        && !parked.ends_by_itself()
    {
        return Ok(wait_for(job, &parked));
    }
    let Some(preferred) = needed.first() else { return Ok(Availability::Nobody) };
    if let Some(spent) = pool.budgets().find(|budget| budget.is_exhausted()) {
        let reason = Reason::BudgetSpent { budget: spent.name().into() };
        return Ok(Availability::BudgetSpent { reason, account: spent.to_string() });
    }
    if needed.executor.is_some()
        && let Some(parked) = awaited_server(job)?
    {
        return Ok(wait_for(job, &parked));
    }
    Ok(match pick_or_await_sign_in(job, preferred, is_merge)? {
        Pick::Agent(picked) => Availability::Agent { cap: pool.caps()?.of(&picked.name), picked },
        Pick::Parked(parked) => wait_for(job, &parked),
    })
}

/// Picks the planner, which belongs to no run. An outage is waited out until `max-wait` after
/// `began`.
pub(crate) fn await_planner(job: &Job<'_>, planner: &AgentSpec, began: Instant) -> Result<Picked> {
    let max_wait = job.settings.limit(&keys::MAX_WAIT);
    loop {
        for agent in agents::with_fallbacks(&job.settings, planner) {
            look_after_outage(job, &agent, Role::Planner)?;
        }
        let parked = match job.cx.agents.pick_for(&job.settings, planner)? {
            Pick::Agent(picked) => return Ok(picked),
            Pick::Parked(parked) => parked,
        };
        if parked.cause.kind != turn::ErrorKind::Transient
            || max_wait.is_some_and(|most| began.elapsed() >= most)
            || job.is_cancelled()
        {
            return Err(Error::unavailable(parked.reason().to_string()));
        }
        let left = parked.until.duration_since(SystemTime::now()).unwrap_or_default();
        std::thread::sleep(left.clamp(SHORTEST_WAIT, SOON));
    }
}

/// Parks an agent whose provider was down from the start, and probes one whose pause is over.
fn look_after_outage(job: &Job<'_>, agent: &AgentSpec, role: Role) -> Result<()> {
    let (pool, source) = (&job.cx.agents, job.source.name());
    if let Err(cause) = pool.health(&agent.name)?
        && cause.kind == turn::ErrorKind::Transient
    {
        pool.begin_outage(source, Service::Agent(agent), cause)?;
    }
    pool.probe_if_due(source, Service::Agent(agent), || {
        let start = starting_point(job.cx, &job.target);
        let probed = start.and_then(|start| job.probe(agent, role, start));
        probed.unwrap_or_else(|why| Err(AgentError::new(turn::ErrorKind::Failed, why.brief())))
    })
}

/// Probes the MCP servers whose pause is over. Returns why an executor still waits for one.
fn awaited_server(job: &Job<'_>) -> Result<Option<Parked>> {
    let (pool, mut needs) = (&job.cx.agents, job.cx.agents.servers.greeted());
    needs.retain(|name| !is_barred(name, &job.task.allowed_tools, &job.task.denied_tools));
    for name in &needs {
        pool.probe_if_due(job.source.name(), Service::ToolServer(name), || {
            let probed = job.step(&Arc::new(Log::discard())).and_then(|step| {
                Ok(step.probe_tool_server(name, starting_point(job.cx, &job.target)?))
            });
            probed.unwrap_or_else(|why| Err(AgentError::new(turn::ErrorKind::Failed, why.brief())))
        })?;
    }
    pool.awaited_server(&job.attempt_id(), &needs)
}

/// A person may log in while a run is up. A merge has them at hand, so it does not wait for that.
fn pick_or_await_sign_in(job: &Job<'_>, agent: &AgentSpec, is_merge: bool) -> Result<Pick> {
    let pool = &job.cx.agents;
    match (pool.pick_for(&job.settings, agent), pool.health(&agent.name)?) {
        (Err(_), Err(cause)) if cause.kind == turn::ErrorKind::Auth && !is_merge => {
            let until = SystemTime::now() + SIGN_IN_WAIT;
            Ok(Pick::Parked(Box::new(Parked::new(&agent.name, cause, until))))
        }
        (picked, _) => picked,
    }
}

fn wait_for(job: &Job<'_>, parked: &Parked) -> Availability {
    if parked.is_being_probed {
        return Availability::BeingProbed;
    }
    let (now, left) = (Instant::now(), parked.until.duration_since(SystemTime::now()));
    let until = now.checked_add(left.unwrap_or_default().max(SHORTEST_WAIT)).unwrap_or(now);
    let reason = parked.reason();
    let cause = match parked.cause.kind {
        turn::ErrorKind::RateLimit => return Availability::RateLimited { reason, until },
        turn::ErrorKind::Transient => Halt::Outage,
        _ => Halt::AgentDown,
    };
    if cause == Halt::AgentDown && job.cx.agents.is_unreported(&parked.agent) {
        let obstructed = EventKind::Obstructed { reason: reason.to_string() };
        job.cx.store().emit(job.source.name(), None, obstructed);
    }
    Availability::AwaitsProbe { cause, reason, until }
}
