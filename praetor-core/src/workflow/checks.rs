//! Runs `verify` and the gates on an exact tree, in a workspace that no executor touches.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use praetor_turn::Command;

use super::Job;
use crate::confine::{End, Layout, Site};
use crate::git::Id;
use crate::log::Log;
use crate::project::digest;
use crate::settings::keys;
use crate::workspace::{Purpose, Workspace};
use crate::{CheckOutcome, CheckResult, EventKind, Feedback, Result, Step};

#[derive(Clone, Debug)]
pub(super) struct Check {
    pub(super) name: String,
    pub(super) command: String,
    pub(super) required: bool,
    timeout: Option<Duration>,
    bash: bool,
    pub(super) env: BTreeMap<String, String>,
}

impl Check {
    fn to_run(&self) -> Command {
        match self.bash {
            true => Command::new("bash").arg("-c").arg(&self.command),
            false => Command::shell(&self.command),
        }
    }

    pub(super) fn verify(name: String, command: String, env: BTreeMap<String, String>) -> Self {
        Self { name, command, required: true, timeout: None, bash: false, env }
    }
}

/// The task's `verify`, then the required gates, then the optional ones.
pub(super) fn of_task(job: &Job<'_>) -> Vec<Check> {
    let env = &job.task.env;
    let verify = job
        .task
        .verify
        .iter()
        .map(|command| Check::verify("verify".into(), command.clone(), env.clone()));
    let gates = job.settings.gates().iter().cloned().map(|gate| Check {
        name: gate.name,
        command: gate.command,
        bash: gate.bash,
        required: gate.required,
        timeout: gate.timeout,
        // A gate belongs to the project. A task's variables must not be able to switch it off.
        env: BTreeMap::new(),
    });
    let mut checks: Vec<_> = verify.chain(gates).collect();
    checks.sort_by_key(|check| !check.required);
    checks
}

/// Runs checks in order, up to the first required one that fails. `start` is the trusted commit.
pub(super) fn run(
    job: &Job<'_>,
    start: Id,
    tree: Id,
    checks: &[Check],
    log: &Log,
) -> Result<Result<Vec<CheckResult>, Feedback>> {
    let mut bench = Bench { job, start, tree, log, site: None, workspace: None };
    let outcome = bench.run_all(checks);
    bench.close().and(outcome)
}

struct Bench<'a> {
    job: &'a Job<'a>,
    start: Id,
    tree: Id,
    log: &'a Log,
    /// The running sandbox, and the variables that it was opened with.
    site: Option<(Site, &'a BTreeMap<String, String>)>,
    workspace: Option<Workspace>,
}

impl<'a> Bench<'a> {
    fn run_all(&mut self, checks: &'a [Check]) -> Result<Result<Vec<CheckResult>, Feedback>> {
        let (job, log) = (self.job, self.log);
        let (cx, mut results) = (job.cx, Vec::new());
        for check in checks {
            let conditions = [keys::SETUP, keys::SANDBOX].map(|key| cx.settings.text(&key));
            let fingerprint = digest(
                serde_json::json!([self.tree, check.command, check.env, conditions])
                    .to_string()
                    .as_bytes(),
            );
            let mut result = CheckResult {
                name: check.name.clone(),
                command: check.command.clone(),
                required: check.required,
                tree: self.tree.to_string(),
                outcome: CheckOutcome::Remembered,
                exit_code: Some(0),
                millis: 0,
                output: String::new(),
            };
            let mut rejection = None;
            // Only passes are remembered: a failure may be the machine's, and be gone next time.
            if !cx.store().has_passed(&fingerprint)? {
                let site = match self.site(&check.env)? {
                    Ok(site) => site,
                    Err(feedback) => return Ok(Err(feedback)),
                };
                log.line(&format!("praetor: {}: {}", check.name, check.command));
                let limit = check.timeout.map_or(cx.settings.limit(&keys::CHECK_TIMEOUT), |own| {
                    Some(own).filter(|own| !own.is_zero())
                });
                let began = Instant::now();
                let ran =
                    cx.wait(site.sandbox.run(check.to_run(), limit, log, &job.reins.cancel))?;
                result.millis = began.elapsed().as_millis() as u64;
                (result.outcome, result.exit_code) = match ran.end {
                    _ if ran.succeeded() => (CheckOutcome::Passed, Some(0)),
                    End::Exited(status) => (CheckOutcome::Failed, status.code()),
                    End::TimedOut(_) => (CheckOutcome::TimedOut, None),
                    End::Cancelled => {
                        return Ok(Err(Feedback::new(Step::Check, "the checks were cancelled")));
                    }
                };
                if ran.succeeded() {
                    cx.store().remember_pass(&fingerprint)?;
                } else {
                    let feedback = Feedback::new(
                        Step::Check,
                        format!("{} (`{}`) {}", check.name, check.command, ran.describe()),
                    );
                    result.output = ran.tail.clone();
                    rejection =
                        Some(feedback.with_output(ran.tail).with_remedy(site.network_hint()));
                }
            }
            job.emit(EventKind::Checked(result.clone()));
            match rejection {
                Some(feedback) if check.required => return Ok(Err(feedback)),
                Some(feedback) => job.notice(format!("the optional gate {}", feedback.reason)),
                None => {}
            }
            results.push(result);
        }
        Ok(Ok(results))
    }

    /// A sandbox around exactly the tree. Checks share one, and its set-up, while that holds.
    fn site(&mut self, vars: &'a BTreeMap<String, String>) -> Result<Result<&Site, Feedback>> {
        let cx = self.job.cx;
        let workspace = self
            .workspace
            .take()
            .map_or_else(|| Workspace::take(cx.project(), Purpose::Check), Ok)?;
        let workspace = &*self.workspace.insert(workspace);
        if let Some((site, opened_with)) = self.site.take() {
            if opened_with == vars && !workspace.mirror().was_edited()? {
                return Ok(Ok(&self.site.insert((site, vars)).0));
            }
            cx.wait(site.sandbox.stop())?;
        }
        let branch = self.job.branch_name();
        let layout = Layout {
            start: self.start,
            tree: self.tree,
            branch,
            home: None,
            vars,
            programs: &[],
            writable: true,
        };
        let site = Site::open(cx, workspace, &layout)?.stopped_by(&self.job.reins.cancel);
        let site = &self.site.insert((site, vars)).0;
        Ok(match site.set_up(cx, self.log)? {
            None => Ok(site),
            Some(failed) => Err(Feedback::new(
                Step::Check,
                format!("the setup command {} on the result", failed.describe()),
            )
            .with_output(failed.tail)
            .with_remedy(site.network_hint())),
        })
    }

    /// The workspace must not be given up while anything still runs in it.
    fn close(self) -> Result<()> {
        self.site.as_ref().map_or(Ok(()), |(site, _)| self.job.cx.wait(site.sandbox.stop()))
    }
}
