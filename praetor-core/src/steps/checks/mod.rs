//! Runs `verify` and the gates on an exact tree, each in a sandbox of its own.

mod definitions;
mod sandbox;
mod views;

use std::path::Path;
use std::time::Instant;

pub(super) use self::definitions::scripts;
use self::sandbox::{CheckRunner, Halted};
use crate::base::{Result, digest, text};
use crate::model::{
    Check, CheckOutcome, CheckResult, ChecksOutcome, ChecksSpec, EventKind, Failure, Feedback, Id,
    Step, Subject, View,
};
use crate::steps::StepContext;
use crate::steps::screen::MayChange;
use crate::workspace::confine::{self, End};
use crate::workspace::{Machine, Refs};

/// Runs checks in order, up to the first required one that fails.
pub(super) fn run(step: &StepContext<'_>, spec: &ChecksSpec) -> Result<ChecksOutcome> {
    let surroundings = confine::surroundings(step.machine, spec.subject.tree)?;
    let may_change = MayChange::new(&spec.may_change, step.machine.project().prefix())?;
    let runner = CheckRunner::new(step, spec.setup.as_deref());
    let mut checker = Checker { step, runner, may_change, surroundings };
    let mut outcome = ChecksOutcome::default();
    match checker.run_all(spec.subject, &spec.checks, &mut outcome) {
        Ok(()) => {}
        Err(Halted::Setup(failure)) => outcome.failure = Some(*failure),
        Err(Halted::Cancelled) => outcome.failure = ChecksOutcome::cancelled().failure,
        Err(Halted::Error(error)) => return Err(error),
    }
    Ok(outcome)
}

/// Whether the second tree changes what a gate's command runs, such as a script of it.
pub(crate) fn redefines(
    machine: &Machine,
    trees: (Id, Id),
    command: &str,
    setup: Option<&str>,
) -> Result<bool> {
    let (objects, prefix) = (machine.repo()?.objects()?, machine.project().prefix());
    let commands: Vec<_> = [command].into_iter().chain(setup).collect();
    definitions::restore(&objects, trees, prefix, &commands, |_| false)
        .map(|(_, files)| !files.is_empty())
}

struct Checker<'a> {
    step: &'a StepContext<'a>,
    runner: CheckRunner<'a>,
    may_change: MayChange<'a>,
    /// `None` if no pass can be remembered.
    surroundings: Option<String>,
}

impl Checker<'_> {
    fn run_all(
        &mut self,
        subject: Subject,
        checks: &[Check],
        outcome: &mut ChecksOutcome,
    ) -> Result<(), Halted> {
        for check in checks {
            let step = self.step;
            let report = |result: &CheckResult| {
                if !check.is_quiet {
                    step.emit(EventKind::Checked(result.clone()));
                }
            };
            let (result, failure) = self.run_with_reruns(subject, check, &report)?;
            outcome.results.push(result);
            match failure {
                Some(failure) if check.required => {
                    outcome.failure = Some(failure);
                    return Ok(());
                }
                Some(failure) => {
                    self.step.notice(format!("the optional gate {}", failure.feedback.reason))
                }
                None => {}
            }
        }
        outcome.held.extend(self.runner.hold.clone());
        for gate in checks.iter().filter(|check| check.is_gate && check.required) {
            outcome.held.extend(self.with_base_definition(subject, gate)?);
        }
        Ok(())
    }

    /// Runs a check until it passes, times out, or has had its reruns. Each run is reported.
    fn run_with_reruns(
        &mut self,
        subject: Subject,
        check: &Check,
        report: &dyn Fn(&CheckResult),
    ) -> Result<(CheckResult, Option<Failure>), Halted> {
        let mut failed = check.has_failed.then(|| check.clone());
        let mut reruns = check.reruns.saturating_sub(check.has_failed.into());
        loop {
            match self.run_one(subject, check) {
                Ok((mut result, None)) => {
                    result.flaky = failed.is_some();
                    report(&result);
                    if let Some(Check { name, command, .. }) = failed {
                        self.step.emit(EventKind::Flaked { name, command });
                    }
                    return Ok((result, None));
                }
                Ok((mut result, Some(failure))) => {
                    result.repeated = !failure.timed_out && reruns > 0;
                    report(&result);
                    if !result.repeated {
                        return Ok((result, Some(failure)));
                    }
                    failed = Some(failure.check);
                }
                Err(Halted::Setup(failure)) if !failure.timed_out && reruns > 0 => {
                    failed = Some(failure.check)
                }
                Err(halted) => return Err(halted),
            }
            reruns -= 1;
            self.step.log().line(&format!("praetor: {} again, on the same tree", check.name));
        }
    }

    /// If the tree changes what a gate runs, runs it as the base branch defines it too. Returns the
    /// hold if it fails then.
    fn with_base_definition(
        &mut self,
        subject: Subject,
        gate: &Check,
    ) -> Result<Option<String>, Halted> {
        let (machine, objects) = (self.step.machine, self.step.machine.repo()?.objects()?);
        let commands: Vec<_> = [&*gate.command].into_iter().chain(self.runner.setup).collect();
        let trees = (objects.tree_of(subject.start)?, subject.tree);
        let is_approved = |path: &Path| {
            let is_approved = self.may_change.covers(path);
            if is_approved {
                let cause = format!("redefines the gate {}: {}", gate.name, path.display());
                self.step.log().line(&format!("praetor: {}", MayChange::note(&cause)));
            }
            is_approved
        };
        let prefix = machine.project().prefix();
        let (tree, files) = definitions::restore(&objects, trees, prefix, &commands, is_approved)?;
        if files.is_empty() {
            return Ok(None);
        }
        let files = text::enumerate(files.iter().map(|path| path.display()));
        self.step
            .log()
            .line(&format!("praetor: {} again, with the base's version of {files}", gate.name));
        let message = format!("praetor: task {}\n", self.step.task());
        let commit = objects.keep_tree(tree, &[subject.start], &message)?;
        let gate = Check { has_failed: false, ..gate.clone() };
        let passes = match self.run_with_reruns(Subject { tree, commit, ..subject }, &gate, &|_| ())
        {
            Ok((_, failure)) => failure.is_none(),
            Err(Halted::Setup(_)) => false,
            Err(halted) => return Err(halted),
        };
        Ok((!passes)
            .then(|| format!("passes the gate {} only with its changes to {files}", gate.name)))
    }

    /// Returns the failure too, if the check fails.
    fn run_one(
        &mut self,
        subject: Subject,
        check: &Check,
    ) -> Result<(CheckResult, Option<Failure>), Halted> {
        let mut result = CheckResult {
            exit_code: Some(0),
            ..CheckResult::new(check, subject, CheckOutcome::Remembered)
        };
        // Only passes are remembered: a failure may be the machine's, and be gone next time.
        let (port, fingerprints) = (&self.step.port, self.fingerprints(subject, check)?);
        for fingerprint in fingerprints.iter().flatten().filter(|_| !check.is_fresh) {
            if port.has_passed(fingerprint)? {
                return Ok((result, None));
            }
        }
        self.runner.take_slot(subject)?;
        let began = Instant::now();
        let outcome = views::run(&mut self.runner, subject, check)?;
        result.millis = began.elapsed().as_millis() as u64;
        (result.outcome, result.exit_code) = match (outcome.ran.end, outcome.passed()) {
            (_, true) => (CheckOutcome::Passed, Some(0)),
            (End::Exited(status), _) => (CheckOutcome::Failed, status.code()),
            _ => (CheckOutcome::TimedOut, None),
        };
        let Some(how) = outcome.failure() else {
            if let (Some([without_git, with_git]), None) = (fingerprints, &self.runner.hold) {
                port.remember_pass(if outcome.asked.is_some() { &with_git } else { &without_git })?;
            }
            return Ok((result, None));
        };
        result.output = outcome.ran.excerpt.clone();
        let feedback =
            Feedback::new(Step::Check, format!("{} (`{}`) {how}", check.name, check.command));
        let feedback = feedback.with_output(outcome.ran.excerpt).with_hint(outcome.hint);
        let failure = Failure {
            feedback: feedback.with_remedy(check.origin.clone()),
            check: check.clone(),
            timed_out: result.outcome == CheckOutcome::TimedOut,
            judges_change: check.view == Some(View::Staged)
                || outcome.asked.is_some_and(|asked| asked.ranges || asked.lists_uncommitted),
        };
        Ok((result, Some(failure)))
    }

    /// All that a pass depends on: for a check that does not run git, and for one that does.
    fn fingerprints(&self, subject: Subject, check: &Check) -> Result<Option<[String; 2]>> {
        let Some(surroundings) = &self.surroundings else { return Ok(None) };
        let (repo, Subject { start, tree, commit, was_added_to, .. }) =
            (self.step.machine.repo()?, subject);
        let files = (repo.objects()?.tree_of(start)?, tree, surroundings);
        let command = (&check.command, &check.env, check.bash, check.view, self.runner.setup);
        let plain = serde_json::json!([files, command]).to_string();
        let refs = Refs { base: &self.step.spec.base, start, head: None }.packed(repo)?;
        let history = format!("{plain} {:?} {refs}", was_added_to.then_some(commit));
        Ok(Some([digest(plain.as_bytes()), digest(history.as_bytes())]))
    }
}
