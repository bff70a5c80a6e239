//! Repeats a step that failed because the machine ran short.

use praetor_turn::Urgency;

use super::StepContext;
use crate::base::{Error, ErrorKind, Result};
use crate::model::Feedback;
use crate::workspace::Room;

/// A step that runs short this often, though it had room when it began, is the cause itself.
const MOST_RUNS: u32 = 3;

impl StepContext<'_> {
    /// Stores finished work, waiting out any shortage.
    pub(super) fn save<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        let tell = |message| self.notice(message);
        self.machine.patience(Room::ToSave, self.port.cancel(), &tell).repeat(work)
    }

    /// Runs the step until its outcome owes nothing to a shortage. `run` is given the outcome of
    /// the run before, and `failure` finds the objection in one.
    pub(super) fn repeat<T>(
        &self,
        run: impl Fn(Option<&T>) -> Result<T>,
        failure: impl Fn(&T) -> Option<&Feedback>,
    ) -> Result<T> {
        let (machine, cancel) = (self.machine, self.port.cancel());
        let tell = |message| self.notice(message);
        let (mut last, mut runs) = (None, 0);
        loop {
            runs += 1;
            let _turn = (runs == MOST_RUNS).then(|| {
                machine.wait(async {
                    tokio::select! {
                        turn = machine.shortages.turn.lock() => Some(turn),
                        () = cancel.reached(Urgency::NextPhase) => None,
                    }
                })
            });
            let mut seen = 0;
            let outcome = machine.patience(Room::ToStart, cancel, &tell).repeat(|| {
                seen = machine.shortages.seen();
                run(last.as_ref())
            })?;
            let is_short = failure(&outcome).is_some_and(|failure| {
                machine.require_room(Room::ToSave).is_err()
                    || machine.shortages.seen() != seen
                    || tells_of_shortage(failure)
            });
            if !is_short || cancel.is(Urgency::NextPhase) {
                return Ok(outcome);
            }
            // This also clears away whatever the step itself has filled the disk with.
            let has_waited = machine.patience(Room::ToStart, cancel, &tell).await_room()?;
            if has_waited {
                runs -= 1;
            } else if runs == MOST_RUNS {
                return Ok(outcome);
            }
            self.log().line("praetor: the machine ran short, so this step is repeated");
            last = Some(outcome);
        }
    }
}

/// A program that fails so may have deleted what it had written, and left room behind.
fn tells_of_shortage(failure: &Feedback) -> bool {
    [&failure.reason, &failure.output]
        .into_iter()
        .any(|text| Error::kind_in(text) != ErrorKind::Host)
}
