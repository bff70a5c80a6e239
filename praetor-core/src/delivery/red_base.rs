//! Finds out whether a gate's failure is the base's fault, by running the gate without the change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Context, Job};
use crate::base::{Log, Result, locked};
use crate::model::{Check, Id, Reason, RedGate, Subject, Target, Task};
use crate::workspace::starting_point;

/// A base may be red for a cause outside its tree, such as a service that is down. So it is tried
/// again after a pause, which doubles up to the longest, and is never less than four of its runs.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
/// How often the services start again on the base before they count as down.
const SERVICE_RESTARTS: u64 = 2;

/// What this command has found of bases, by their trees and the names of gates. Each has a mutex of
/// its own that is held while the gate runs, so that all who ask meanwhile share that run.
#[derive(Default)]
pub(super) struct BaseVerdicts(Mutex<HashMap<(Id, String), Shared>>);

type Shared = Arc<Mutex<Verdict>>;

#[derive(Default)]
enum Verdict {
    #[default]
    Unknown,
    Green {
        at: Instant,
    },
    Red {
        objection: String,
        pause: Duration,
        until: Instant,
        has_scout: bool,
    },
}

impl BaseVerdicts {
    fn of(&self, tree: Id, gate: &str) -> Shared {
        let mut all = locked(&self.0);
        let is_red = |verdict: &Mutex<Verdict>| {
            verdict.try_lock().is_ok_and(|it| matches!(*it, Verdict::Red { .. }))
        };
        all.retain(|(other, _), verdict| {
            *other == tree || Arc::strong_count(verdict) > 1 || is_red(verdict)
        });
        Arc::clone(all.entry((tree, gate.into())).or_default())
    }
}

/// Whether a failure of this check can be the base's. A task's own `verify` is expected to fail
/// there. So is a gate that a task is to mend, and any gate of a plan, whose tasks make it pass.
pub(crate) fn may_blame_base(job: &Job<'_>, check: &Check) -> bool {
    let is_setup = check.is_same(&Check::setup());
    let is_shared = check.is_gate
        && (is_setup || !is_to_mend(&job.task, &check.command))
        && job.source.plan().is_none();
    (is_shared || check.is_same(&Check::services())) && !job.settings.is_single_prompt
}

/// Whether the task's `verify` is this command, alone or joined to others by `&&`.
pub(super) fn is_to_mend(task: &Task, command: &str) -> bool {
    let parts =
        |line: &str| line.split("&&").map(|part| part.trim().to_owned()).collect::<Vec<_>>();
    let (own, wanted) = (parts(task.verify.as_deref().unwrap_or_default()), parts(command));
    own.windows(wanted.len()).any(|some| some == wanted)
}

/// Why the task waits, if `base` fails the check as well. A pass from before `since` does not count,
/// since whatever failed the task's tree may have come up after it.
pub(crate) fn find(
    job: &Job<'_>,
    (base, check, setup): (Id, &Check, Option<String>),
    since: Option<Instant>,
    log: &Arc<Log>,
) -> Result<Option<Reason>> {
    if !may_blame_base(job, check) {
        return Ok(None);
    }
    let tree = job.cx.repo()?.objects()?.tree_of(base)?;
    let shared = job.cx.base_verdicts.of(tree, &check.name);
    let mut verdict = locked(&shared);
    let last_pause = match &*verdict {
        Verdict::Green { at } if since.is_none_or(|since| *at >= since) => return Ok(None),
        Verdict::Red { objection, until, .. } if Instant::now() < *until => {
            return reason(job, (base, tree), check, objection.clone()).map(Some);
        }
        Verdict::Red { pause, .. } => *pause,
        _ => Duration::ZERO,
    };
    log.line(&format!("praetor: {} on the base, without the change", check.name));
    let name = format!("{} on the base", check.name);
    let fresh = Check { name: name.clone(), is_fresh: true, has_failed: false, ..check.clone() };
    let (mut checks, is_services) =
        (job.with_reruns(vec![fresh])?, check.is_same(&Check::services()));
    for check in checks.iter_mut().filter(|_| is_services) {
        check.reruns = check.reruns.max(SERVICE_RESTARTS);
    }
    let (began, setup) = (Instant::now(), setup.filter(|_| !is_services));
    let outcome = job.check(Subject::new(base, tree, base), checks, setup, log)?;
    if job.is_cancelled() {
        return Ok(None);
    }
    let Some(failure) = outcome.failure.filter(|failure| !failure.judges_change) else {
        *verdict = Verdict::Green { at: Instant::now() };
        return Ok(None);
    };
    let objection = failure.feedback.reason.replacen(&name, &check.name, 1);
    if failure.check.is_same(&Check::services()) && last_pause.is_zero() {
        job.notice(format!("{objection}\n{}", failure.feedback.output).trim_end().to_owned());
    }
    let pause = (last_pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE).max(began.elapsed() * 4);
    let until = Instant::now() + pause;
    *verdict = Verdict::Red { objection: objection.clone(), pause, until, has_scout: false };
    reason(job, (base, tree), check, objection).map(Some)
}

/// Like [`find`], but only for a check that the base has failed before, or is running.
pub(crate) fn find_again(
    job: &Job<'_>,
    base: Id,
    check: &Check,
    log: &Arc<Log>,
) -> Result<Option<Reason>> {
    let verdict = job.cx.base_verdicts.of(job.cx.repo()?.objects()?.tree_of(base)?, &check.name);
    if verdict.try_lock().is_ok_and(|it| !matches!(*it, Verdict::Red { .. })) {
        return Ok(None);
    }
    find(job, (base, check, None), None, log)
}

fn reason(
    job: &Job<'_>,
    (commit, tree): (Id, Id),
    check: &Check,
    objection: String,
) -> Result<Reason> {
    let (mut base, mut at, mut seen) = match &job.target {
        Target::Branch(name) | Target::PullRequest(name) => (name.clone(), Some(commit), tree),
        Target::Checkout => ("your checkout".into(), None, tree),
    };
    if !job.unmerged.is_empty() {
        let (objects, tip) = (job.cx.repo()?.objects()?, starting_point(job.cx, &job.target)?);
        if objects.contains(commit, tip)? {
            seen = objects.tree_of(tip)?;
        }
        (base, at) = (base + ", with the results that it is stacked on,", None);
    }
    let (gate, command) = (check.name.clone(), check.command.clone());
    Ok(Reason::RedBase(Box::new(RedGate {
        base,
        commit: at,
        tree,
        seen,
        gate,
        command,
        objection,
        mends_another: job.settings.gates().iter().any(|gate| is_to_mend(&job.task, &gate.command)),
    })))
}

/// Gives each check its reruns. One that the tree `base` has just failed gets none, since its
/// failure will cost nothing.
pub(crate) fn with_reruns(job: &Job<'_>, checks: Vec<Check>, base: Id) -> Result<Vec<Check>> {
    let mut checks = job.with_reruns(checks)?;
    for check in checks.iter_mut().filter(|check| may_blame_base(job, check)) {
        let verdict = job.cx.base_verdicts.of(base, &check.name);
        if verdict
            .try_lock()
            .is_ok_and(|it| matches!(*it, Verdict::Red { until, .. } if Instant::now() < until))
        {
            check.reruns = 0;
        }
    }
    Ok(checks)
}

/// Who of those that wait for a base, which has not moved, should try again.
pub(super) enum Retry {
    Nobody,
    /// One of them finds out whether it is still red.
    Scout,
    All,
}

pub(super) fn retry(cx: &Context, red: &RedGate) -> Retry {
    let verdict = cx.base_verdicts.of(red.tree, &red.gate);
    let Ok(mut verdict) = verdict.try_lock() else { return Retry::Nobody };
    match &mut *verdict {
        Verdict::Unknown | Verdict::Green { .. } => Retry::All,
        Verdict::Red { until, .. } if Instant::now() < *until => Retry::Nobody,
        // A scout that has passed, or was cancelled, has not looked at the base.
        Verdict::Red { has_scout: true, until, pause, .. } if Instant::now() < *until + *pause => {
            Retry::Nobody
        }
        Verdict::Red { has_scout: true, .. } => Retry::All,
        Verdict::Red { has_scout, .. } => {
            *has_scout = true;
            Retry::Scout
        }
    }
}
