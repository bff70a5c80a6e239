//! Exit codes.

use std::ffi::OsStr;
use std::process::ExitCode;

use praetor_core::{Error, ErrorKind, RunOutcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Exit(pub(crate) u8);

impl Exit {
    pub(crate) const SUCCESS: Self = Self(0);
    pub(crate) const ERROR: Self = Self(1);
    pub(crate) const USAGE: Self = Self(2);
    pub(crate) const TASKS_FAILED: Self = Self(3);
    pub(crate) const INTERRUPTED: Self = Self(130);

    /// Commands taken over from the Go plan runner exit with 1 for wrong usage, as they did there.
    pub(crate) fn for_command(self, name: &OsStr) -> Self {
        let is_plan_runner_command =
            ["config", "exec", "doctor", "eval", "plan"].iter().any(|command| name == *command);
        if self == Self::USAGE && is_plan_runner_command { Self::ERROR } else { self }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        if error.kind() == ErrorKind::Usage { Self::USAGE } else { Self::ERROR }
    }
}

impl From<RunOutcome> for Exit {
    fn from(outcome: RunOutcome) -> Self {
        match outcome {
            RunOutcome::Interrupted => Self::INTERRUPTED,
            _ if outcome.is_success() => Self::SUCCESS,
            _ => Self::TASKS_FAILED,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}
