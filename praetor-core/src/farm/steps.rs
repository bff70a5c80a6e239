//! Each kind of step, done by a worker in place of this machine.

use praetor_turn::{AgentError, Urgency};

use super::dispatch::Ended;
use super::protocol::{Outcome, Spec};
use super::{Farm, Request};
use crate::agents::Probed;
use crate::base::Result;
use crate::model::{
    AgentSpec, AttemptOutcome, AttemptSpec, ChecksOutcome, ChecksSpec, Id, ReviewOutcome,
    ReviewSpec, Role, Setback, StepSpec, Talk,
};

impl Farm {
    pub(crate) fn attempt(&self, spec: AttemptSpec, request: &Request) -> Result<AttemptOutcome> {
        self.require_attempts(spec.work.start)?;
        let talk = Talk { heard: spec.heard, question: None };
        Ok(match self.turn(Spec::Attempt(spec), request)? {
            Ok(Outcome::Attempt(outcome)) => outcome,
            other => AttemptOutcome {
                evidence: None,
                setback: Some(setback(other)),
                unready: None,
                talk,
            },
        })
    }

    pub(crate) fn review(&self, spec: ReviewSpec, request: &Request) -> Result<ReviewOutcome> {
        Ok(match self.turn(Spec::Review(spec), request)? {
            Ok(Outcome::Review(outcome)) => outcome,
            other => ReviewOutcome { setback: Some(setback(other)), preference: None },
        })
    }

    pub(crate) fn check(&self, spec: ChecksSpec, request: &Request) -> Result<ChecksOutcome> {
        let (machine, is_for_merge) = (&self.machine, spec.subject.batch > 0);
        let slot = machine.wait(machine.check_slots.take(is_for_merge, request.port.cancel()));
        Ok(match slot.as_ref().map(|_| self.run(Spec::Checks(spec), request)).transpose()? {
            Some(Ended::Done(ref done)) if let Outcome::Checks(outcome) = &**done => {
                outcome.clone()
            }
            _ => ChecksOutcome::cancelled(),
        })
    }

    pub(crate) fn probe(
        &self,
        step: StepSpec,
        (agent, role): (&AgentSpec, Role),
        start: Id,
        request: &Request,
    ) -> Result<Probed> {
        Ok(match self.run(Spec::Probe { step, agent: agent.clone(), role, start }, request)? {
            Ended::Done(ref done) if let Outcome::Probe(fault) = &**done => {
                fault.clone().map_or(Ok(()), |it| Err(it.on("a worker")))
            }
            Ended::AgentDown(cause) => Err(cause),
            _ => {
                Err(AgentError::new(praetor_turn::ErrorKind::Cancelled, "the probe was cancelled"))
            }
        })
    }

    /// Runs a step that may have an agent, within that agent's cap. A setback stands for a step that
    /// has not taken place.
    fn turn(&self, spec: Spec, request: &Request) -> Result<Result<Outcome, Setback>> {
        let (agent, source) = (spec.agent().cloned(), spec.step().attempt.source.clone());
        let (caps, name) = (self.agents.caps()?, agent.as_ref().map_or("", |it| &it.name));
        let _place = self.machine.wait(async {
            tokio::select! {
                place = caps.take(name) => place,
                () = request.port.cancel().reached(Urgency::NextPhase) => None,
            }
        });
        Ok(match (self.run(spec, request)?, agent) {
            (Ended::Done(outcome), _) => Ok(*outcome),
            (Ended::AgentDown(cause), Some(agent)) => {
                Err(Setback::Paused(self.park(&source, &agent, cause)?))
            }
            _ => Err(Setback::Interrupted),
        })
    }
}

fn setback(ended: Result<Outcome, Setback>) -> Setback {
    ended.err().unwrap_or(Setback::Interrupted)
}
