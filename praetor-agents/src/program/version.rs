//! A program's version, and the oldest that works.

use std::path::Path;
use std::time::Duration;

use praetor_turn::countdown::timeout;
use praetor_turn::{AgentError, Command, ErrorKind, Launcher};
use serde_json::Value;

use super::locate;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A program as its maker publishes it.
#[derive(Debug)]
pub(crate) struct Package {
    /// The name of the npm package.
    pub(crate) name: &'static str,
    /// The oldest version that works. `docs/agents.md` says how each was found.
    pub(crate) oldest: &'static str,
    /// Words that the program prints beside its version, and that a wrapper with a version of its
    /// own does not.
    pub(crate) signature: &'static str,
}

impl Package {
    /// Finds the program, or says how to install it.
    pub(crate) fn locate(
        &self,
        name: &str,
        program: &Path,
        host: &dyn Launcher,
    ) -> Result<std::path::PathBuf, AgentError> {
        let hint = || format!("install `{name}` with `npm install -g {}`", self.name);
        locate(program, host).map_err(|error| error.with_hint(hint()))
    }

    pub(crate) async fn version(&self, program: &Path, host: &dyn Launcher) -> Option<String> {
        self.find_version(program, host).await.map(|(version, _)| version)
    }

    /// Refuses a program that is known to be too old.
    pub(crate) async fn require_version(
        &self,
        name: &str,
        program: &Path,
        host: &dyn Launcher,
    ) -> Result<(), AgentError> {
        match self.find_version(program, host).await {
            Some((version, true)) if is_older(&version, self.oldest) => {
                let oldest = self.oldest;
                let message =
                    format!("`{name}` {version} is too old: praetor needs {oldest} or newer");
                let hint = format!("update it, as with `npm install -g {}@latest`", self.name);
                Err(AgentError::new(ErrorKind::Unavailable, message).with_hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// The version, and whether it is surely this program's.
    async fn find_version(&self, program: &Path, host: &dyn Launcher) -> Option<(String, bool)> {
        let path = locate(program, host).ok()?;
        // Some programs take seconds to start, so the package that one is in is asked first.
        if let Some(version) = self.in_manifest(&path) {
            return Some((version, true));
        }
        let output = timeout(TIMEOUT, host.output(Command::new(path).arg("--version"), b""));
        let output = output.await?.ok().filter(|output| output.status.success())?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let mut words = stdout.split_whitespace().map(|word| word.trim_matches(['v', '.', ',']));
        let number = words.find(|word| word.starts_with(char::is_numeric) && word.contains('.'))?;
        Some((number.into(), stdout.contains(self.signature)))
    }

    fn in_manifest(&self, program: &Path) -> Option<String> {
        program.canonicalize().ok()?.ancestors().skip(1).take(2).find_map(|folder| {
            let manifest = std::fs::read(folder.join("package.json")).ok()?;
            let manifest: Value = serde_json::from_slice(&manifest).ok()?;
            manifest["version"].as_str().filter(|_| manifest["name"] == self.name).map(Into::into)
        })
    }
}

/// A build from source has the version 0.0.0, and is taken to be new.
fn is_older(version: &str, oldest: &str) -> bool {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(['.', '-', '+']).take(3).map_while(|part| part.parse().ok()).collect()
    };
    let version = numbers(version);
    version.iter().any(|number| *number > 0) && version < numbers(oldest)
}

#[test]
fn versions_are_compared_by_number() {
    for older in ["2.1.99", "2.0.300", "1.9.999", "2.1.100-beta.4"] {
        assert!(is_older(older, "2.1.101"), "{older}");
    }
    for fit in ["2.1.101", "2.1.1000", "2.10.0", "10.0.0", "2.1.101+build", "0.0.0", "٣.١"] {
        assert!(!is_older(fit, "2.1.101"), "{fit}");
    }
}
