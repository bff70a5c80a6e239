//! Follows one job from home: it acts on the job's progress, and keeps its order up to date.

use std::time::{Duration, Instant};

use praetor_turn::Urgency;

use super::budgets::Account;
use super::dispatch::Connection;
use super::exchange::{is_damage, is_outage, of_the_seam};
use super::protocol::{Entry, Order, Progress, Report, Spec, Stop, order_file, progress_file};
use super::record::JobRecord;
use super::waiting::Waiting;
use super::{Farm, JobState, Request};
use crate::base::Result;
use crate::config::keys;
use crate::model::{EventKind, Proposal, TaskId};
use crate::store::Durability;

/// How often the store is asked for news. The queue tells of a job's end at once.
pub(super) const PAUSE: Duration = Duration::from_millis(500);
/// The same for a job that may be waiting for more of a budget, or is to stop.
const SHORT_PAUSE: Duration = Duration::from_millis(100);
/// A job that is done sooner costs no look at the workers.
const QUICK: Duration = Duration::from_secs(1);
/// By then a worker has announced a job that it has taken.
const ANNOUNCED: Duration = Duration::from_secs(3);
/// How long workers get to find the queue again once it is back.
const RECONNECTION: Duration = Duration::from_secs(15);
/// How long a job that is to stop gets to send what it has.
pub(super) const STOP_PATIENCE: Duration = Duration::from_secs(20);

pub(super) enum End {
    Reported(Report),
    Lost(String),
    Cancelled,
}

pub(super) struct Follower<'a> {
    farm: &'a Farm,
    connection: &'a Connection,
    spec: &'a Spec,
    request: &'a Request,
    record: &'a mut JobRecord,
    account: Account<'a>,
    began: Instant,
    /// Whether an earlier run has followed it.
    is_adopted: bool,
    /// The order as this run has last written it.
    written: Option<Order>,
    is_started: bool,
    /// When this run first knew that a worker has it.
    taken: Option<Instant>,
    /// Since when the queue is done with it, and how.
    closed: Option<(Instant, String)>,
    stopping: Option<Instant>,
    /// What its worker last said to be in the way.
    obstacle: Option<String>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        farm: &'a Farm,
        connection: &'a Connection,
        (spec, request): (&'a Spec, &'a Request),
        record: &'a mut JobRecord,
        is_adopted: bool,
    ) -> Result<Self> {
        let (settings, pays) =
            (farm.machine.settings.with_job(&spec.step().settings)?, spec.agent().is_some());
        let budgets = farm.agents.budgets().filter(|_| pays).cloned().collect();
        let task = spec.step().attempt.candidate.filter(|_| pays);
        let task = task.and_then(|_| farm.agents.budget_of(&settings, spec.step()));
        let account = Account {
            shares: &farm.shares,
            job: record.job.id.clone(),
            task: record.attempt.task.clone(),
            budgets,
            of_task: task,
            sessions: farm.machine.settings.count(&keys::MAX_PARALLEL),
            counted: record.recorded,
            ceiling: None,
            promised: [0; 2],
        };
        Ok(Self {
            farm,
            connection,
            spec,
            request,
            account,
            record,
            began: Instant::now(),
            is_adopted,
            written: None,
            is_started: false,
            taken: None,
            closed: None,
            stopping: None,
            obstacle: None,
        })
    }

    pub(super) fn follow(mut self, waiting: &mut Waiting<'_>) -> Result<End> {
        loop {
            match self.look(waiting) {
                Ok(Some(end)) => return Ok(end),
                Ok(None) => {}
                Err(error) if is_damage(&error) => {
                    return Ok(End::Lost(error.message().into()));
                }
                Err(error) if is_outage(&error) && self.has_given_up(waiting) => {
                    return Ok(End::Cancelled);
                }
                Err(error) if is_outage(&error) => waiting.pause(error.brief())?,
                Err(error) => return Err(error),
            }
        }
    }

    fn look(&mut self, waiting: &mut Waiting<'_>) -> Result<Option<End>> {
        let is_urgent = self.stopping.is_some() || self.account.has_budget();
        let (pause, worker) =
            (if is_urgent { SHORT_PAUSE } else { PAUSE }, &self.connection.worker);
        // Without the queue, a job that has begun still goes on through the store.
        let mut of_queue = Ok(());
        if self.written.is_some() && !self.is_started {
            of_queue = of_the_seam(worker.start(&self.record.job));
            self.is_started = of_queue.is_ok();
        }
        if self.is_started && self.closed.is_none() {
            match of_the_seam(worker.wait(&self.record.job, pause)) {
                Ok(JobState::Closed(how)) => self.closed = Some((Instant::now(), how)),
                state => of_queue = state.map(drop),
            }
        } else if self.is_started {
            std::thread::sleep(pause);
        }
        if (self.written.is_some() || self.is_adopted)
            && let Some(report) = self.read_progress(waiting)?
        {
            return Ok(Some(End::Reported(report)));
        }
        if self.has_given_up(waiting) {
            return Ok(Some(End::Cancelled));
        }
        self.write_order()?;
        of_queue?;
        if self.closed.is_none() && self.began.elapsed() < QUICK {
            return Ok(None);
        }
        self.look_at_workers(waiting)
    }

    /// Whether the step is cancelled, and there is nothing more to wait for.
    fn has_given_up(&mut self, waiting: &Waiting<'_>) -> bool {
        if self.record.worker.is_none() {
            return waiting.is_cancelled_unbegun();
        }
        let is_cancelled = self.request.port.cancel().is(Urgency::NextPhase);
        is_cancelled && self.stopping.get_or_insert_with(Instant::now).elapsed() > STOP_PATIENCE
    }

    fn write_order(&mut self) -> Result<()> {
        let (port, record) = (&self.request.port, &self.record);
        let stops = [(Urgency::Kill, Stop::Kill), (Urgency::NextPhase, Stop::NextPhase)];
        let order = Order {
            queue: record.job.queue.clone(),
            description: record.description.clone(),
            avoid: record.avoid.clone(),
            told: if matches!(self.spec, Spec::Attempt(_)) { port.messages()? } else { Vec::new() },
            ceiling: self.account.renew(),
            stop: stops
                .into_iter()
                .find(|(urgency, _)| port.cancel().is(*urgency))
                .map(|(_, stop)| stop),
        };
        if self.written.as_ref() != Some(&order) {
            self.connection.exchange.write(&order_file(&record.job.id), &order)?;
            if order.stop.is_some() {
                // The order says the same, so this may fail.
                let _ = self.connection.worker.cancel(&record.job);
            }
            self.written = Some(order);
        }
        Ok(())
    }

    /// Acts on each new message. Returns the report, if one has it.
    fn read_progress(&mut self, waiting: &mut Waiting<'_>) -> Result<Option<Report>> {
        let (exchange, port) = (&self.connection.exchange, &self.request.port);
        while let Some((progress, log)) =
            exchange.read_with(&progress_file(&self.record.job.id, self.record.read))?
        {
            let Progress { worker, entries, spent, ceiling, obstacle, report } = progress;
            (self.record.spent, self.obstacle) = (spent, obstacle);
            if !matches!(report, Some(Report::HandedBack)) {
                if self.record.worker.is_none() {
                    port.log()
                        .line(&format!("praetor: {} on the worker {worker}", self.spec.name()));
                }
                waiting.over(&worker, self.taken.is_none());
                self.taken.get_or_insert_with(Instant::now);
            }
            self.record.worker = Some(worker);
            port.log().write(&log);
            entries.into_iter().try_for_each(|entry| self.act_on(entry))?;
            self.account
                .count(spent, ceiling.as_ref())
                .into_iter()
                .for_each(|warning| port.emit(warning));
            if report.is_some() {
                return Ok(report);
            }
            self.record.read += 1;
            self.farm.save(self.record, Durability::Deferred)?;
        }
        Ok(None)
    }

    /// A worker may do through its port only what a step on this machine does.
    fn act_on(&mut self, entry: Entry) -> Result<()> {
        let (port, attempt) = (&self.request.port, &self.spec.step().attempt);
        match entry {
            Entry::Event(EventKind::Spent { agent, role, usage }) => {
                self.record.note_recorded(usage);
                port.emit(EventKind::Spent { agent, role, usage });
            }
            Entry::Event(
                kind @ (EventKind::Phase { .. }
                | EventKind::ToolCalled { .. }
                | EventKind::ToolReturned
                | EventKind::AgentFailed { .. }
                | EventKind::Retrying { .. }
                | EventKind::Switched { .. }
                | EventKind::Budget { .. }
                | EventKind::LeftOut { .. }
                | EventKind::Checked(_)
                | EventKind::Flaked { .. }
                | EventKind::Reviewed { .. }
                | EventKind::Notice { .. }),
            ) => port.emit(kind),
            Entry::Once(kind @ (EventKind::SignedIn { .. } | EventKind::Notice { .. })) => {
                if self.farm.machine.is_first_mention(&format!("{kind:?}")) {
                    self.farm.store.emit(&attempt.source, None, kind);
                }
            }
            Entry::Event(_) | Entry::Once(_) => {}
            Entry::Prompt(prompt) => port.note_prompt(attempt.number, &prompt),
            Entry::Proposal(proposal) => {
                let may_propose = matches!(self.spec, Spec::Attempt(spec) if spec.may_propose);
                if may_propose && proposal.id.parse::<TaskId>().is_ok() {
                    port.propose(Proposal { after: attempt.task.to_string(), ..proposal })?;
                }
            }
            Entry::Effect(place, effect) => port.journal().record(&place, &effect)?,
            Entry::Said(line) => port.journal().say(&line),
        }
        Ok(())
    }

    /// Says why the job waits, or finds that it is lost.
    fn look_at_workers(&mut self, waiting: &mut Waiting<'_>) -> Result<Option<End>> {
        let (roster, record) = (&self.farm.roster, &self.record);
        let survey = roster.survey(self.connection);
        survey.fault.clone().map_or(Ok(()), Err)?;
        match (&self.closed, &record.worker) {
            (None, None) => match roster.place(&survey, &self.request.pool, None, &[]) {
                Ok(_) => waiting.in_line(),
                Err(why) => waiting.obstructed(why)?,
            },
            (Some((_, how)), None) => return Ok(Some(End::Lost(how.clone()))),
            // A queue that was down gives up on jobs that have gone on meanwhile.
            (Some((since, how)), Some(_))
                if survey.began > self.taken.map_or(*since, |at| (at + ANNOUNCED).max(*since))
                    && !survey.has_job(&record.job.id) =>
            {
                let doubt = roster.last_fault().max(self.is_adopted.then_some(self.began));
                if doubt.is_none_or(|at| at.elapsed() > RECONNECTION) {
                    // The worker may have finished, and left its list, since the last look.
                    let how = how.clone();
                    return Ok(Some(
                        self.read_progress(waiting)?.map_or(End::Lost(how), End::Reported),
                    ));
                }
            }
            (_, Some(worker)) if let Some(why) = &self.obstacle => {
                waiting.obstructed(format!("on {worker}: {why}"))?;
            }
            (_, Some(worker)) => {
                waiting.over(worker, self.taken.is_none());
                self.taken.get_or_insert_with(Instant::now);
            }
        }
        Ok(None)
    }
}
