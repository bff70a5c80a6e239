//! Has a task's steps run where they belong: on this machine, or in a pool of workers.

use std::sync::Arc;

use serde_json::json;

use super::Job;
use crate::agents::Probed;
use crate::base::{Log, Result, digest, locked};
use crate::config::keys;
use crate::farm::{Begun, Request};
use crate::model::{
    AgentSpec, AttemptOutcome, AttemptSpec, Check, ChecksOutcome, ChecksSpec, DEFAULT_POOL,
    Feedback, Id, Progress, ReviewOutcome, ReviewSpec, Role, StepSpec, Subject, Task,
};
use crate::steps::StepContext;

/// What tells the task's next attempt from any other. It changes once an attempt's end is recorded.
pub(crate) fn attempt_key(task: &Task, progress: &Progress) -> String {
    let candidate = progress.identity.as_ref().map(|it| it.number);
    let state = (progress.began, progress.retries(), &progress.rework, candidate);
    digest(json!(["attempt", task.fingerprint(""), state]).to_string().as_bytes())
}

impl Job<'_> {
    fn here(&self, spec: &StepSpec, log: &Arc<Log>) -> Result<StepContext<'_>> {
        StepContext::new(&self.cx.machine, &self.cx.agents, spec.clone(), self.port(log))
    }

    fn request(&self, pool: Option<&str>, key: Option<String>, log: &Arc<Log>) -> Request {
        let pool = pool.or(self.settings.text(&keys::POOL)).unwrap_or(DEFAULT_POOL).into();
        Request { pool, key: key.filter(|_| !self.is_silent), begun: None, port: self.port(log) }
    }

    fn key(&self, asked: serde_json::Value) -> Option<String> {
        let candidate = self.record.progress.competing_as();
        let (began, sandbox) = (self.record.progress.began, self.settings.text(&keys::SANDBOX));
        Some(digest(json!([asked, candidate, began, sandbox]).to_string().as_bytes()))
    }

    /// What the task's attempt began with, if a worker has it from a run that is gone.
    pub(crate) fn begun(&self) -> Result<Option<Begun>> {
        let Some(farm) = &self.cx.farm else { return Ok(None) };
        let key = attempt_key(&self.task, &self.record.progress);
        farm.begun(self.source.name(), self.task.id.as_str(), &key)
    }

    /// `feedback` is what the attempt's prompt was made with.
    pub(crate) fn attempt(
        &self,
        spec: AttemptSpec,
        feedback: Option<&[Feedback]>,
        log: &Arc<Log>,
    ) -> Result<AttemptOutcome> {
        let Some(farm) = &self.cx.farm else { return self.here(&spec.step, log)?.attempt(&spec) };
        let (work, stacked_on) = (spec.work.clone(), locked(&self.handle.stacked_on).clone());
        let begun = Some(Begun { work, feedback: feedback.map(Into::into), stacked_on });
        let key = Some(attempt_key(&self.task, &self.record.progress));
        farm.attempt(spec, &Request { begun, ..self.request(self.task.pool.as_deref(), key, log) })
    }

    pub(crate) fn review(&self, spec: ReviewSpec, log: &Arc<Log>) -> Result<ReviewOutcome> {
        let Some(farm) = &self.cx.farm else { return self.here(&spec.step, log)?.review(&spec) };
        // The prompt of a choice holds its changes, and any other the times of the checks.
        let prompt = Some(&spec.prompt).filter(|_| !spec.choices.is_empty());
        let key = self.key(json!([spec.work, spec.reviewer, prompt, self.task.fingerprint("")]));
        farm.review(spec, &self.request(self.task.pool.as_deref(), key, log))
    }

    /// Runs `checks` in order, each after `setup`, up to the first required one that fails.
    pub(crate) fn check(
        &self,
        subject: Subject,
        checks: Vec<Check>,
        setup: Option<String>,
        log: &Arc<Log>,
    ) -> Result<ChecksOutcome> {
        let mut all = ChecksOutcome::default();
        if checks.is_empty() {
            return Ok(all);
        }
        // One task's approval must not cover what others of its batch have changed.
        let may_change = if subject.batch > 1 { Vec::new() } else { self.may_change(log).to_vec() };
        let spec = ChecksSpec { step: self.spec()?, subject, checks, setup, may_change };
        let Some(farm) = &self.cx.farm else { return self.here(&spec.step, log)?.check(&spec) };
        // Whether a base comes up is asked where the task's own work has failed to.
        let pool = |check: &Check| match check.is_same(&Check::setup())
            || check.is_same(&Check::services())
        {
            true => self.task.pool.clone(),
            false => check.pool.clone(),
        };
        for checks in spec.checks.chunk_by(|one, next| pool(one) == pool(next)) {
            let key = self.key(json!([
                subject.start,
                subject.tree,
                subject.was_added_to,
                checks,
                spec.setup,
                spec.may_change
            ]));
            let request = self.request(checks.first().and_then(pool).as_deref(), key, log);
            let part =
                farm.check(ChecksSpec { checks: checks.into(), ..spec.clone() }, &request)?;
            all.results.extend(part.results);
            all.held.extend(
                part.held.into_iter().filter(|it| !all.held.contains(it)).collect::<Vec<_>>(),
            );
            if part.failure.is_some() {
                return Ok(ChecksOutcome { failure: part.failure, held: Vec::new(), ..all });
            }
        }
        Ok(all)
    }

    /// Asks an agent for one word, in a sandbox that shows `start`.
    pub(crate) fn probe(&self, agent: &AgentSpec, role: Role, start: Id) -> Result<Probed> {
        let log = Arc::new(Log::discard());
        match &self.cx.farm {
            None => Ok(self.step(&log)?.probe(agent, role, start)),
            Some(farm) => farm.probe(
                self.spec()?,
                (agent, role),
                start,
                &self.request(self.task.pool.as_deref(), None, &log),
            ),
        }
    }
}
