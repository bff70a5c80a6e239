//! One run of one check, in a fresh sandbox on a workspace that no executor touches.

use praetor_turn::Command;
use tokio::sync::SemaphorePermit;

use crate::base::{Error, Result};
use crate::config::keys;
use crate::model::{Check, Failure, Feedback, Hint, Id, Step, Subject, View};
use crate::steps::StepContext;
use crate::workspace::confine::{End, GitQueries, Layout, Ran, TaskSandbox};
use crate::workspace::{Purpose, Workspace};

/// Why the checks stopped before their end.
pub(super) enum Halted {
    /// A service or the set-up failed on the tree.
    Setup(Box<Failure>),
    Cancelled,
    Error(Error),
}

impl From<Error> for Halted {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// How a run of a check went.
pub(super) struct Outcome {
    pub(super) ran: Ran,
    /// `None` if it did not run git.
    pub(super) asked: Option<GitQueries>,
    /// Whether it failed after writing to files of the tree.
    pub(super) edited: bool,
    /// Whether it succeeded only because git showed it nothing.
    pub(super) is_vacuous: bool,
    pub(super) hint: Hint,
}

impl Outcome {
    pub(super) fn passed(&self) -> bool {
        self.failure().is_none()
    }

    /// Completes "the check …".
    pub(super) fn failure(&self) -> Option<String> {
        match self.ran.succeeded() {
            true if self.is_vacuous => {
                Some("checked nothing, since git does not know a revision that it names".into())
            }
            true => None,
            false => Some(self.ran.describe()),
        }
    }
}

/// Runs checks one after another. None sees what an earlier one left, apart from kept build output.
pub(super) struct CheckRunner<'a> {
    pub(super) step: &'a StepContext<'a>,
    /// The command that comes before each check.
    pub(super) setup: Option<&'a str>,
    /// Why the passes so far say too little about the tree, if they do.
    pub(super) hold: Option<String>,
    /// Both are taken at the first run, since remembered passes need neither.
    workspace: Option<Workspace>,
    slot: Option<SemaphorePermit<'a>>,
}

impl<'a> CheckRunner<'a> {
    pub(super) fn new(step: &'a StepContext<'a>, setup: Option<&'a str>) -> Self {
        Self { step, setup, hold: None, workspace: None, slot: None }
    }

    /// Waits until `max-parallel-checks` lets it run.
    pub(super) fn take_slot(&mut self, subject: Subject) -> Result<(), Halted> {
        if self.slot.is_none() {
            let (machine, cancel) = (self.step.machine, self.step.port.cancel());
            let slot = machine.wait(machine.check_slots.take(subject.batch > 0, cancel));
            self.slot = Some(slot.ok_or(Halted::Cancelled)?);
        }
        Ok(())
    }

    pub(super) fn run(
        &mut self,
        subject: Subject,
        check: &Check,
        view: View,
    ) -> Result<Outcome, Halted> {
        self.run_on(subject.tree, subject, check, view)
    }

    /// Runs a check with the files of `tree` in the workspace and the index, and the subject's history.
    pub(super) fn run_on(
        &mut self,
        tree: Id,
        subject: Subject,
        check: &Check,
        view: View,
    ) -> Result<Outcome, Halted> {
        let (step, machine) = (self.step, self.step.machine);
        let taken = self.workspace.take();
        let taken = taken.map_or_else(|| Workspace::take(machine.project(), Purpose::Check), Ok)?;
        let (workspace, branch) = (&*self.workspace.insert(taken), &step.spec.branch);
        let mut layout = Layout::new(&step.spec.base, subject.start, tree);
        layout.vars = &check.env;
        if view == View::Committed {
            layout.refs.head = Some((branch, head(step, subject)?));
        }
        let mut sandbox = step.sandbox(workspace, &layout)?;
        sandbox.setup = self.setup.map(Into::into);
        let head = layout.refs.head.map_or(subject.start, |(_, commit)| commit);
        let outcome = run_in(step, &sandbox, check, (subject.start, head));
        // The workspace must not be read or given up while anything still runs in it.
        machine.wait(sandbox.confined.stop())?;
        let outcome = outcome?;
        self.hold = self.hold.take().or_else(|| sandbox.hold().filter(|_| outcome.passed()));
        let edited =
            !outcome.passed() && outcome.asked.is_some() && workspace.mirror().was_edited()?;
        Ok(Outcome { edited, ..outcome })
    }
}

/// The commit that is checked out: the task's own if that is on top of the base, else their merge.
fn head(step: &StepContext<'_>, Subject { start, tree, commit, .. }: Subject) -> Result<Id> {
    let objects = step.machine.repo()?.objects()?;
    let is_on_top = commit == start || objects.parent_of(commit) == Some(start);
    if is_on_top && objects.tree_of(commit)? == tree {
        return Ok(commit);
    }
    objects.keep_tree(tree, &[start, commit], &format!("Merge task {}\n", step.task()))
}

fn run_in(
    step: &StepContext<'_>,
    sandbox: &TaskSandbox,
    check: &Check,
    (start, head): (Id, Id),
) -> Result<Outcome, Halted> {
    let (machine, log) = (step.machine, step.log());
    let on = if head == start { "" } else { " on the result" };
    if let Some(down) = &sandbox.service_down {
        let feedback = Feedback::new(Step::Check, format!("{}{on}", down.reason));
        let (feedback, check) = (feedback.with_output(down.log.clone()), Check::services());
        let failure = Failure { feedback, check, timed_out: false, judges_change: false };
        return Err(Halted::Setup(Box::new(failure)));
    }
    sandbox.git_trace.enable()?;
    if let Some(failed) = sandbox.set_up(machine, log)? {
        if failed.end == End::Cancelled {
            return Err(Halted::Cancelled);
        }
        let reason = format!("the setup command {}{on}", failed.describe());
        let timed_out = matches!(failed.end, End::TimedOut(_));
        let hint = sandbox.hint(machine, &failed.tail);
        let feedback =
            Feedback::new(Step::Check, reason).with_output(failed.excerpt).with_hint(hint);
        let failure = Failure { feedback, check: Check::setup(), timed_out, judges_change: false };
        return Err(Halted::Setup(Box::new(failure)));
    }
    log.line(&format!("praetor: {}: {}", check.name, check.command));
    let limit = match check.timeout {
        Some(own) => Some(own).filter(|own| !own.is_zero()),
        None => machine.settings.limit(&keys::CHECK_TIMEOUT),
    };
    let (command, place) = sandbox.git_trace.follow(match check.bash {
        true => Command::new("bash").arg("-c").arg(&check.command),
        false => Command::shell(&check.command),
    });
    let ran = machine.wait(sandbox.confined.run(command, limit, log, step.port.cancel()))?;
    if ran.end == End::Cancelled {
        return Err(Halted::Cancelled);
    }
    // What `setup` asked of git can decide the check's result too.
    let asked = sandbox.git_trace.read(place, head).or((place > 0).then(GitQueries::default));
    let is_vacuous = check.view.is_none() && asked.is_some_and(|asked| asked.comparison_failed());
    let hint = if ran.succeeded() { Hint::default() } else { sandbox.hint(machine, &ran.tail) };
    Ok(Outcome { ran, asked, edited: false, is_vacuous, hint })
}
