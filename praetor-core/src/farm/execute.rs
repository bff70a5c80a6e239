//! Runs one job on a worker.

use std::fs::File;
use std::sync::{Arc, Mutex};

use praetor_turn::{Budget, Cancel, Needs, Urgency};

use super::exchange::is_outage;
use super::outbox::{Outbox, outlast_outage};
use super::protocol::{
    Description, Done, Entry, Order, Outcome, Progress, Report, Spec, job_folder, order_file,
    progress_file,
};
use super::relay::{Relay, RelayJournal};
use super::{Exchange, conversation, replica};
use crate::agents::{self, AgentPool, Service};
use crate::base::beside::beside;
use crate::base::{Cannot, Error, ErrorKind, Lock, Log, Result, files, locked};
use crate::model::{AgentSpec, AttemptOutcome, EventKind, Id};
use crate::steps::{Brought, ConversationDir, StepContext, guidance};
use crate::store::Store;
use crate::workspace::Machine;

/// A project on a worker, under one run's settings.
pub(crate) struct Site {
    pub(crate) machine: Arc<Machine>,
    pub(crate) agents: Arc<AgentPool>,
    pub(crate) store: Arc<Store>,
    /// Tells the person who runs the worker.
    pub(crate) say: Arc<dyn Fn(&str) + Send + Sync>,
}

/// Runs the job with this id, if home has signed it for `queue`. `site` brings the worker's replica
/// up to date. `cancel` stops this job, and `stopping` the whole worker.
pub(crate) fn serve(
    exchange: &Exchange,
    [id, worker, queue]: [&str; 3],
    (cancel, stopping): (&Cancel, &Cancel),
    site: impl Fn(&Description) -> Result<Arc<Site>>,
) -> Result<()> {
    replica::require_id(id)?;
    let order: Option<Order> = outlast_outage(cancel, || exchange.read(&order_file(id)))?;
    let order = order.filter(|order| order.queue == queue && order.stop.is_none());
    let order = order.ok_or_else(|| Error::invalid("the store has no order for it"))?;
    if outlast_outage(cancel, || exchange.read::<Progress>(&progress_file(id, 0)))?.is_some() {
        return Err(Error::invalid("a worker has taken it before"));
    }
    let is_avoided = order.avoid.iter().any(|name| name == worker);
    let outbox = Arc::new(Outbox::new(exchange.clone(), [id, worker], order, cancel.clone()));
    if is_avoided {
        return outbox.finish(Report::HandedBack, stopping);
    }
    outbox.flush()?;
    // A run that collects the job may have a budget, though the one that started it had none.
    let keeper = Arc::clone(&outbox);
    let budget = Budget::new("run").kept_by(move |spent| keeper.permit(spent));
    let note_spending = || outbox.note_spending(budget.total());
    let report = beside([|_: &_| outbox.pump(note_spending)], || {
        let work = std::panic::AssertUnwindSafe(|| run(&outbox, budget.clone(), stopping, &site));
        let report = std::panic::catch_unwind(work);
        outbox.end();
        report.unwrap_or_else(|_| Err(Error::host("the agent or a hook panicked")))
    });
    note_spending();
    outbox.finish(report.unwrap_or_else(report_of), stopping)
}

fn report_of(error: Error) -> Report {
    match error.kind() {
        ErrorKind::Damaged => Report::Damaged(error.message().into()),
        ErrorKind::Invalid => {
            Report::Refused { message: error.to_string(), hint: error.hint().map(Into::into) }
        }
        ErrorKind::Host => Report::Failed(error.brief()),
        _ if is_outage(&error) => Report::Failed(error.brief()),
        _ => Report::Unfit(error.brief()),
    }
}

fn run(
    outbox: &Arc<Outbox>,
    budget: Budget,
    stopping: &Cancel,
    site: &impl Fn(&Description) -> Result<Arc<Site>>,
) -> Result<Report> {
    let (exchange, cancel) = (&outbox.exchange, &outbox.cancel);
    let job: Description =
        outbox.outlast(cancel, || exchange.get_json(&outbox.order().description))?;
    let site = outbox.outlast(cancel, || site(&job))?;
    let (machine, spec, repo) = (&*site.machine, &job.spec, site.machine.repo()?);
    if job.needs_sandbox && machine.settings.sandbox()? == praetor_sandbox::Level::Off {
        return Ok(Report::Unfit(super::roster::NO_SANDBOX.into()));
    }
    // Home has refused every filter that it has itself.
    if let Some(name) = repo.filters_at(spec.shared_commits()[0])?.first() {
        return Ok(Report::Unfit(format!("its git has the filter {name}, which the run's lacks")));
    }
    let attempt = &spec.step().attempt;
    (site.say)(&format!(
        "{} of {} in {}",
        spec.name(),
        attempt.task,
        job.project.setup.name.display()
    ));
    let agents = site.agents.for_job(budget);
    agents.blame.set(attempt, job.faults.clone());
    if let Some(AgentSpec { name, .. }) = spec.agent() {
        // Home remembers rate limits, and a person may have ended this one there.
        if site.store.rate_limit(name)?.is_some() {
            site.store.unpark_all()?;
        }
        let unknown = |error: Error| {
            Err(praetor_turn::AgentError::new(praetor_turn::ErrorKind::Unavailable, error.brief()))
        };
        match agents.health(name).unwrap_or_else(unknown) {
            Ok(needs) => announce(outbox, machine, (name, &needs), spec.shared_commits()[1]),
            Err(cause) => return Ok(Report::AgentDown(cause.into())),
        }
    }

    let folder = machine.project().state("jobs").join(&outbox.id);
    let _in_use = Lock::take(&folder.with_extension("lock"))?;
    let folder = Scratch(folder);
    let conversation = ConversationDir::in_folder(folder.0.join("conversation"));
    outbox.outlast(cancel, || {
        job.objects.as_ref().map(|(pack, _)| replica::fetch(exchange, repo, pack)).transpose()?;
        job.conversation
            .iter()
            .try_for_each(|it| conversation::receive(exchange, repo, it, &conversation))
    })?;
    let log_file = folder.0.join("log");
    let log = Log::open(&log_file, true)?;
    outbox.follow_log(File::open(&log_file).cannot_at("open", &log_file)?);
    let journal = Arc::new(RelayJournal {
        outbox: Arc::clone(outbox),
        effects: Mutex::new(job.effects.iter().cloned().collect()),
        scratch: Mutex::new(job.scratch.clone()),
    });
    let port = Arc::new(Relay { site: Arc::clone(&site), journal: Arc::clone(&journal), log });
    let mut step = StepContext::new(machine, &agents, spec.step().clone(), port)?;
    let task_file = job.task_file.as_bytes().into();
    step.brought = Some(Brought { conversation_dir: conversation.clone(), task_file });
    let mut outcome = match spec {
        Spec::Attempt(spec) => Outcome::Attempt(step.attempt(spec)?),
        Spec::Checks(spec) => Outcome::Checks(step.check(spec)?),
        Spec::Review(spec) => Outcome::Review(step.review(spec)?),
        Spec::Probe { agent, role, start, .. } => {
            Outcome::Probe(step.probe(agent, *role, *start).err().map(Into::into))
        }
    };
    let was_stopped = cancel.is(Urgency::NextPhase);

    let involved =
        spec.agent().map(|it| agents::with_fallbacks(&step.settings, it)).unwrap_or_default();
    let needs = |name: &str| agents.health(name).ok().and_then(Result::ok).unwrap_or_default();
    let (mut objects, mut saved) = (None, None);
    if let Outcome::Attempt(AttemptOutcome { evidence: Some(evidence), .. }) = &mut outcome
        && !outbox.is_withdrawn()
    {
        let store_folder = job_folder(&outbox.id);
        let known = job.objects.as_ref().map_or(spec.shared_commits()[0], |(_, commit)| *commit);
        let is_private = involved.iter().any(|agent| needs(&agent.name).exposes_login);
        evidence.reports_result = spec.agent().map(|_| needs(&evidence.agent).reports_result);
        outbox.outlast(stopping, || {
            if repo.objects()?.tree_of(known)? != evidence.tree {
                let left = repo.objects()?.keep_tree(
                    evidence.tree,
                    &[known],
                    "praetor: a job's result\n",
                )?;
                objects =
                    Some(exchange.put_blob(&store_folder, repo.pack_for(&[left], &[known])?)?);
            }
            saved = conversation::send((exchange, &store_folder), repo, &conversation, is_private)?;
            Ok(())
        })?;
    }
    let mut parked = Vec::new();
    for agent in involved {
        let found = agents.parked(Service::Agent(&agent))?;
        parked.extend(found.map(|it| (agent, it.cause.into())));
    }
    Ok(Report::Done(Box::new(Done {
        outcome,
        was_stopped,
        objects,
        conversation: saved,
        scratch: Some([locked(&journal.scratch).clone()]).filter(|[now]| *now != job.scratch),
        faults: agents.blame.of(attempt),
        parked,
    })))
}

/// Tells home how the agent signs in here, and what it does not get of the project at `start`.
fn announce(outbox: &Outbox, machine: &Machine, (agent, needs): (&str, &Needs), start: Id) {
    let mut notices = needs.notices.clone();
    if let Some(conventions) = needs.conventions
        && machine.is_first_mention(&format!("not loaded for {agent}"))
        && let Ok(phrases @ [_, ..]) = guidance::not_loaded(machine, start, conventions).as_deref()
    {
        notices.push(format!("not loaded for {agent}: {}", phrases.join("; ")));
    }
    let signed_in =
        needs.auth.clone().map(|auth| EventKind::SignedIn { agent: agent.into(), auth });
    let notices = notices.into_iter().map(|message| EventKind::Notice { message });
    notices.chain(signed_in).for_each(|kind| outbox.push(Entry::Once(kind)));
}

/// A job's own folder, which is removed on drop. A task may have left anything in it.
struct Scratch(std::path::PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        // The worker's upkeep tries again.
        let _ = files::remove(&self.0);
    }
}
