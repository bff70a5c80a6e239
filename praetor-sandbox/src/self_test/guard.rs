//! Keeps a level from being used until the self-test has passed at it, on this machine.

use std::path::Path;

use tokio::sync::OnceCell;

use super::run_trials;
use crate::keeper::os::landlock_version;
use crate::level::Gap;
use crate::{Error, Level};

/// Remembers a pass for the life of the process only, so that an old result never vouches for an
/// updated system.
pub(crate) struct SelfTestGuard {
    level: Level,
    passed: OnceCell<()>,
}

impl SelfTestGuard {
    pub(crate) const fn new(level: Level) -> Self {
        Self { level, passed: OnceCell::const_new() }
    }

    /// Runs the self-test if `level` is the guarded one and has not passed yet. Any other level is
    /// admitted at once.
    pub(crate) async fn admit(&self, level: Level, scratch: &Path) -> Result<(), Error> {
        if level != self.level {
            return Ok(());
        }
        self.require_pass(&level.gaps_with(landlock_version()), scratch).await
    }

    async fn require_pass(&self, gaps: &[Gap], scratch: &Path) -> Result<(), Error> {
        let prove = async || {
            let cause = match run_trials(self.level, gaps, scratch).await {
                Ok(findings) => {
                    let breaches = findings.iter().filter(|finding| finding.is_breach());
                    let names: Vec<_> = breaches.map(|finding| finding.name).collect();
                    if names.is_empty() {
                        return Ok(());
                    }
                    format!("a command could {}", names.join(", and "))
                }
                Err(unavailable @ Error::Unavailable { .. }) => return Err(unavailable),
                Err(error) => error.to_string(),
            };
            Err(Error::Unavailable { level: self.level, step: "pass the self-test".into(), cause })
        };
        self.passed.get_or_try_init(prove).await.copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No self-test can be prepared here.
    const NOWHERE: &str = "/dev/null/scratch";

    #[tokio::test]
    async fn a_level_that_does_not_keep_its_promises_is_refused_every_time() {
        let (guard, scratch) = (SelfTestGuard::new(Level::Off), tempfile::tempdir().unwrap());
        // As if the kernel had accepted Seatbelt's profile, and enforced none of it.
        let promised = Level::Seatbelt.gaps_with(landlock_version());
        for _ in 0..2 {
            let error = guard.require_pass(&promised, scratch.path()).await.unwrap_err();
            assert!(matches!(error, Error::Unavailable { .. }), "{error}");
            let message = error.to_string();
            assert!(message.contains("self-test: a command could read a hidden file, and "));
            assert!(message.contains("send UDP to a host port"), "{message}");
            assert!(!message.contains("connect to a host port, "), "{message}");
            assert!(!message.contains("see that a hidden file exists"), "{message}");
        }
    }

    #[tokio::test]
    async fn no_verdict_is_a_refusal_and_a_pass_is_remembered() {
        let (guard, scratch) = (SelfTestGuard::new(Level::Off), tempfile::tempdir().unwrap());
        let error = guard.admit(Level::Off, Path::new(NOWHERE)).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable { .. }), "{error}");
        guard.admit(Level::Full, Path::new(NOWHERE)).await.unwrap();

        guard.admit(Level::Off, scratch.path()).await.unwrap();
        guard.admit(Level::Off, Path::new(NOWHERE)).await.unwrap();
    }
}
