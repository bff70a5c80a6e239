//! Runs `verify` and the gates on an exact tree, each in a sandbox of its own.

mod definitions;
mod gates;
mod sandbox;
mod views;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use self::sandbox::{CheckRunner, Halted};
use super::Job;
use crate::base::{Log, Result, digest, text};
use crate::model::{CheckOutcome, CheckResult, EventKind, Feedback, Id, Step, View};
use crate::workspace::Refs;
use crate::workspace::confine::{self, End};

pub(crate) use self::gates::{Gates, keep_gates, require_known_drops};

#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) command: String,
    pub(crate) required: bool,
    pub(crate) env: BTreeMap<String, String>,
    is_gate: bool,
    timeout: Option<Duration>,
    bash: bool,
    view: Option<View>,
    /// What to add to its failure, if a person may not expect it to run.
    origin: Option<String>,
}

impl Check {
    pub(crate) fn verify(name: String, command: String, env: BTreeMap<String, String>) -> Self {
        let (timeout, view, origin) = Default::default();
        Self {
            name,
            command,
            required: true,
            env,
            is_gate: false,
            timeout,
            bash: false,
            view,
            origin,
        }
    }
}

/// The task's `verify`, then the required gates, then the optional ones.
pub(crate) fn of_task(job: &Job<'_>, gates: &Gates) -> Vec<Check> {
    let verify = job.task.verify.iter();
    let verify = verify.map(|it| Check::verify("verify".into(), it.clone(), job.task.env.clone()));
    let mut checks: Vec<_> = verify.chain(gates.checks()).collect();
    checks.sort_by_key(|check| !check.required);
    checks
}

/// A tree to check, and the history that git is to show around it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    /// The trusted commit, which is shown as the base branch.
    pub(crate) start: Id,
    pub(crate) tree: Id,
    /// The task's commit, which is either on top of `start` with that tree or to be merged with it.
    pub(crate) commit: Id,
    /// Whether people have added commits, which a check of the history has yet to see.
    pub(crate) was_added_to: bool,
    pub(crate) setup: Option<&'a str>,
}

/// What a list of checks made of a tree.
pub(crate) enum Checked {
    Passed {
        results: Vec<CheckResult>,
        /// Why a person must look at it all the same. Each completes the words "it …".
        held: Vec<String>,
    },
    Failed(Feedback),
}

/// Runs checks in order, up to the first required one that fails.
pub(crate) fn run(
    job: &Job<'_>,
    subject: Subject<'_>,
    checks: &[Check],
    log: &Log,
) -> Result<Checked> {
    if checks.is_empty() {
        return Ok(Checked::Passed { results: Vec::new(), held: Vec::new() });
    }
    let surroundings = confine::surroundings(job.cx, subject.tree)?;
    let mut checker = Checker { job, runner: CheckRunner::new(job, log), surroundings };
    match checker.run_all(subject, checks, log) {
        Ok(checked) => Ok(checked),
        Err(Halted::Rejected(feedback)) => Ok(Checked::Failed(feedback)),
        Err(Halted::Error(error)) => Err(error),
    }
}

struct Checker<'a> {
    job: &'a Job<'a>,
    runner: CheckRunner<'a>,
    /// `None` if no pass can be remembered.
    surroundings: Option<String>,
}

impl Checker<'_> {
    fn run_all(
        &mut self,
        subject: Subject<'_>,
        checks: &[Check],
        log: &Log,
    ) -> Result<Checked, Halted> {
        let (mut results, mut held) = (Vec::new(), Vec::new());
        for check in checks {
            let (result, failure) = self.run_one(subject, check)?;
            self.job.emit(EventKind::Checked(result.clone()));
            match failure {
                Some(feedback) if check.required => return Ok(Checked::Failed(feedback)),
                Some(feedback) => self.job.notice(format!("the optional gate {}", feedback.reason)),
                None => {}
            }
            results.push(result);
        }
        for gate in checks.iter().filter(|check| check.is_gate && check.required) {
            held.extend(self.with_base_definition(subject, gate, log)?);
        }
        Ok(Checked::Passed { results, held })
    }

    /// If the tree changes what a gate runs, runs it as the base branch defines it too. Returns the
    /// hold if it fails then.
    fn with_base_definition(
        &mut self,
        subject: Subject<'_>,
        gate: &Check,
        log: &Log,
    ) -> Result<Option<String>, Halted> {
        let (cx, objects) = (self.job.cx, self.job.cx.repo()?.objects()?);
        let commands: Vec<_> = [&*gate.command].into_iter().chain(subject.setup).collect();
        let trees = (objects.tree_of(subject.start)?, subject.tree);
        let (tree, files) =
            definitions::restore(&objects, trees, cx.project().prefix(), &commands)?;
        if files.is_empty() {
            return Ok(None);
        }
        let files = text::enumerate(files.iter().map(|path| path.display()));
        log.line(&format!("praetor: {} again, with the base's version of {files}", gate.name));
        let message = format!("praetor: task {}\n", self.job.task.id);
        let commit = objects.keep_tree(tree, &[subject.start], &message)?;
        let passes = match self.run_one(Subject { tree, commit, ..subject }, gate) {
            Ok((_, failure)) => failure.is_none(),
            Err(Halted::Rejected(_)) if !self.job.is_cancelled() => false,
            Err(halted) => return Err(halted),
        };
        Ok((!passes)
            .then(|| format!("passes the gate {} only with its changes to {files}", gate.name)))
    }

    /// Returns the objection too, if the check fails.
    fn run_one(
        &mut self,
        subject: Subject<'_>,
        check: &Check,
    ) -> Result<(CheckResult, Option<Feedback>), Halted> {
        let mut result = CheckResult {
            name: check.name.clone(),
            command: check.command.clone(),
            required: check.required,
            tree: subject.tree.to_string(),
            outcome: CheckOutcome::Remembered,
            exit_code: Some(0),
            millis: 0,
            output: String::new(),
        };
        // Only passes are remembered: a failure may be the machine's, and be gone next time.
        let (store, fingerprints) = (self.job.cx.store(), self.fingerprints(subject, check)?);
        for fingerprint in fingerprints.iter().flatten() {
            if store.has_passed(fingerprint)? {
                return Ok((result, None));
            }
        }
        let began = Instant::now();
        let outcome = views::run(&mut self.runner, subject, check)?;
        result.millis = began.elapsed().as_millis() as u64;
        (result.outcome, result.exit_code) = match (outcome.ran.end, outcome.passed()) {
            (_, true) => (CheckOutcome::Passed, Some(0)),
            (End::Exited(status), _) => (CheckOutcome::Failed, status.code()),
            _ => (CheckOutcome::TimedOut, None),
        };
        let Some(how) = outcome.failure() else {
            if let Some([without_git, with_git]) = fingerprints {
                store.remember_pass(if outcome.asked.is_some() {
                    &with_git
                } else {
                    &without_git
                })?;
            }
            return Ok((result, None));
        };
        result.output = outcome.ran.tail.clone();
        let feedback =
            Feedback::new(Step::Check, format!("{} (`{}`) {how}", check.name, check.command));
        let feedback = feedback.with_output(outcome.ran.tail).with_remedy(outcome.remedy);
        Ok((result, Some(feedback.with_remedy(check.origin.clone()))))
    }

    /// All that a pass depends on: for a check that does not run git, and for one that does.
    fn fingerprints(&self, subject: Subject<'_>, check: &Check) -> Result<Option<[String; 2]>> {
        let Some(surroundings) = &self.surroundings else { return Ok(None) };
        let (repo, Subject { start, tree, commit, setup, was_added_to }) =
            (self.job.cx.repo()?, subject);
        let files = (repo.objects()?.tree_of(start)?, tree, surroundings);
        let command = (&check.command, &check.env, check.bash, check.view, setup);
        let plain = serde_json::json!([files, command]).to_string();
        let refs = Refs { base: self.job.branch_name(), start, head: None }.packed(repo)?;
        let history = format!("{plain} {:?} {refs}", was_added_to.then_some(commit));
        Ok(Some([digest(plain.as_bytes()), digest(history.as_bytes())]))
    }
}
