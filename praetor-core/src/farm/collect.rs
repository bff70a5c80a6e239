//! Takes in what a job has left. Its tree is trusted no more than a folder that an agent has had.

use praetor_turn::Urgency;

use super::dispatch::Ended;
use super::exchange::damaged;
use super::protocol::{Done, Outcome, Spec};
use super::record::JobRecord;
use super::{Farm, Request, conversation, replica};
use crate::base::{Error, ErrorKind, Result};
use crate::model::{AttemptOutcome, AttemptSpec, EventKind, Id, Setback};
use crate::steps::{ConversationDir, Port, repeated};
use crate::workspace::{Imported, import_tree};

impl Farm {
    /// `None` if the worker was stopped before the end. `spec` then goes on from what it had done.
    pub(super) fn collect(
        &self,
        spec: &mut Spec,
        request: &Request,
        record: &mut JobRecord,
        done: &Done,
    ) -> Result<Option<Outcome>> {
        let (port, worker) = (&*request.port, record.worker.clone().unwrap_or_default());
        let mut outcome = done.outcome.clone();
        let has_failed = match (&*spec, &mut outcome) {
            (Spec::Attempt(spec), Outcome::Attempt(outcome)) => {
                self.take_in(spec, port, done, outcome)?;
                outcome.setback.is_some()
            }
            (Spec::Checks(_), Outcome::Checks(outcome)) => outcome.failure.is_some(),
            (Spec::Review(_), Outcome::Review(outcome)) => outcome.setback.is_some(),
            (Spec::Probe { .. }, Outcome::Probe(fault)) => fault.is_some(),
            _ => return Err(damaged("its report is of another kind of step".into())),
        };
        done.scratch
            .iter()
            .flatten()
            .for_each(|scratch| port.journal().set_scratch(scratch.clone()));
        let attempt = &spec.step().attempt;
        if !matches!(spec, Spec::Checks(_) | Spec::Probe { .. }) {
            self.agents.blame.set(attempt, done.faults.clone());
        }
        for (agent, fault) in &done.parked {
            let cause = fault.clone().on(&worker);
            if self.is_down_everywhere(request, &worker, agent, &cause)? {
                self.park(&attempt.source, agent, cause)?;
            }
        }
        if let Some(agent) = spec.agent().filter(|_| !has_failed && done.parked.is_empty()) {
            self.roster.forgive(&worker, &agent.name);
            self.agents.note_answer(&agent.name);
        }
        if done.was_stopped && has_failed && !port.cancel().is(Urgency::NextPhase) {
            let message = format!(
                "{worker} was stopped during the {}; another goes on, at no attempt",
                spec.name()
            );
            port.emit(EventKind::Notice { message });
            if let (Spec::Attempt(spec), Outcome::Attempt(last)) = (spec, &outcome) {
                *spec = repeated(spec, Some(last));
            }
            return Ok(None);
        }
        // After a pause the task's record may be just as before, so the outcome must not count twice.
        if let Outcome::Attempt(outcome) = &outcome
            && !done.was_stopped
            && outcome.setback.as_ref().is_none_or(|it| Setback::objection(it).is_some())
            && outcome.unready.is_none()
        {
            record.collected = Some((outcome.clone(), done.scratch.clone()));
        }
        Ok(Some(outcome))
    }

    /// The outcome that a run had collected when it was killed.
    pub(super) fn collect_again(&self, record: JobRecord, port: &dyn Port) -> Result<Ended> {
        let (outcome, scratch) =
            record.collected.clone().ok_or_else(|| Error::host("a job has no outcome"))?;
        scratch.into_iter().flatten().for_each(|scratch| port.journal().set_scratch(scratch));
        self.close(record).map(|()| Ended::Done(Outcome::Attempt(outcome).into()))
    }

    /// Stores the tree and the conversation of an attempt here, and makes its evidence name them.
    fn take_in(
        &self,
        spec: &AttemptSpec,
        port: &dyn Port,
        done: &Done,
        outcome: &mut AttemptOutcome,
    ) -> Result<()> {
        let (repo, exchange) = (self.machine.repo()?, &self.connection()?.exchange);
        let Some(evidence) = &mut outcome.evidence else { return Ok(()) };
        let import = || {
            let imported = self.import(done, spec.work.tree, evidence.tree)?;
            let saved = ConversationDir::of_spec(self.machine.project(), spec);
            done.conversation
                .iter()
                .try_for_each(|it| conversation::receive(exchange, repo, it, &saved))?;
            Ok(imported)
        };
        let imported = import().map_err(|error: Error| match error.kind() {
            ErrorKind::Host => damaged(format!("its result cannot be read: {error}")),
            _ => error,
        })?;
        evidence.refused.extend(imported.refused);
        evidence.tree = imported.tree;
        evidence.kept = port.keeper().keep(&spec.step.attempt, spec.work.start, imported.tree)?;
        Ok(())
    }

    /// Builds the tree that a job has `left` anew, from its changes to the one that it was `given`.
    pub(super) fn import(&self, done: &Done, given: Id, left: Id) -> Result<Imported> {
        let (repo, exchange) = (self.machine.repo()?, &self.connection()?.exchange);
        done.objects.iter().try_for_each(|pack| replica::fetch(exchange, repo, pack))?;
        import_tree(&*repo.objects()?, (given, left), &self.machine.settings)
    }
}
