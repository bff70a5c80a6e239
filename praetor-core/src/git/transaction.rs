//! Changes refs through a `git update-ref` that stays up between transactions.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout};

use super::Git;
use super::program::failure;
use crate::base::{Error, Result};
use crate::model::Id;

/// One change to one ref.
pub(super) struct Update<'a> {
    pub(super) name: &'a str,
    /// The ref's new commit; `None` deletes the ref.
    pub(super) new: Option<Id>,
    /// The commit that the ref must be at, if any. `Some(None)` means that the ref must not exist.
    pub(super) old: Option<Option<Id>>,
}

/// A running `git update-ref`. It abandons any open transaction and ends when its input does.
pub(super) struct RefUpdater {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl RefUpdater {
    fn start(git: &Git, folder: &Path) -> Result<Self> {
        let call = git.call(["update-ref", "-m", "praetor", "-z", "--stdin"]);
        let mut child = call.in_folder(folder).spawn()?;
        let answers = child.stdout.take().ok_or_else(|| Error::host("git has no pipes"))?;
        Ok(Self { child, answers: BufReader::new(answers) })
    }

    /// Sends `commands` and then `step`, and waits until git has taken that step.
    fn send_step(&mut self, commands: &str, step: &str) -> Result<()> {
        // A failed write means that git has ended, and then no answer comes.
        let text = format!("{commands}{step}\0");
        if let Some(input) = &mut self.child.stdin {
            let _ = input.write_all(text.as_bytes());
        }
        let done = format!("{step}: ok");
        if (&mut self.answers).lines().map_while(Result::ok).any(|line| line == done) {
            return Ok(());
        }
        let mut output_text = Vec::new();
        if let Some(mut errors) = self.child.stderr.take() {
            let _ = errors.read_to_end(&mut output_text);
        }
        Err(failure("update-ref", &output_text))
    }

    fn transact(&mut self, updates: &[Update<'_>], decide: impl FnOnce() -> bool) -> Result<()> {
        let hex = |id: Option<Id>| id.map_or_else(|| "0".repeat(40), String::from);
        let mut commands = String::from("start\0");
        for Update { name, new, old } in updates {
            if name.contains('\0') {
                return Err(Error::invalid(format!("{name:?} is not the name of a ref")));
            }
            commands +=
                &format!("update {name}\0{}\0{}\0", hex(*new), old.map(hex).unwrap_or_default());
        }
        self.send_step(&commands, "prepare")?;
        self.send_step("", if decide() { "commit" } else { "abort" })
    }
}

impl Drop for RefUpdater {
    fn drop(&mut self) {
        // `wait` closes the child's input first, which ends it.
        let _ = self.child.wait();
    }
}

impl Git {
    /// Locks the refs, asks `decide`, and makes all the changes if that says so. The reflog of the
    /// `HEAD` in `folder` follows its branch.
    pub(super) fn transact(
        &self,
        folder: &Path,
        updates: &[Update<'_>],
        decide: impl FnOnce() -> bool,
    ) -> Result<()> {
        if folder != self.checkout {
            return RefUpdater::start(self, folder)?.transact(updates, decide);
        }
        let mut updater = self.ref_updaters.take(|| RefUpdater::start(self, folder))?;
        let outcome = updater.transact(updates, decide);
        if outcome.is_err() {
            updater.discard();
        }
        outcome
    }

    pub(super) fn update_refs(&self, updates: &[Update<'_>]) -> Result<()> {
        self.transact(&self.checkout, updates, || true)
    }
}
