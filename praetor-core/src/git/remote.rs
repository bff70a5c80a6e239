//! Fetching and pushing one branch.

use std::time::Duration;

use praetor_turn::Cancel;

use super::program::Call;
use super::transaction::Update;
use super::{Authority, Git};
use crate::base::{Result, digest};
use crate::model::Id;

const USUAL_LIMIT: Duration = Duration::from_secs(600);

/// A remote, and how to talk to it.
pub(crate) struct Remote<'a> {
    git: &'a Git,
    /// Its name in git's configuration, or else its address.
    pub(crate) name: &'a str,
    limit: Duration,
    cancel: Option<Cancel>,
    config: Vec<(String, String)>,
}

/// What a remote that could be reached has made of a push.
pub(crate) enum Pushed {
    /// With what the remote said.
    Accepted(String),
    /// With what the remote, or else git, gave as the reason.
    Refused(String),
}

impl Git {
    /// The remote that `git push` would take a branch to.
    pub(crate) fn remote_of(&self, branch: &str) -> Remote<'_> {
        let of_branch = |key| self.config(&format!("branch.{branch}.{key}"));
        let name = of_branch("pushremote").or(self.config("remote.pushdefault"));
        let name = name.or(of_branch("remote")).unwrap_or("origin");
        Remote { git: self, name, limit: USUAL_LIMIT, cancel: None, config: Vec::new() }
    }
}

impl Remote<'_> {
    /// Gives up on each fetch or push after this long.
    pub(crate) fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Gives up on a fetch or a push once the run is to stop at once.
    pub(crate) fn unless(self, cancel: &Cancel) -> Self {
        Self { cancel: Some(cancel.clone()), ..self }
    }

    /// Gives git these settings too. They may hold a secret, so they go in its environment.
    pub(crate) fn with_config(self, config: Vec<(String, String)>) -> Self {
        Self { config, ..self }
    }

    /// Its address, if it has a name in git's configuration.
    pub(crate) fn url(&self) -> Option<&str> {
        self.git.config(&format!("remote.{}.url", self.name))
    }

    /// The ref that remembers where a branch is on the remote.
    pub(crate) fn tracking_ref(&self, branch: &str) -> String {
        match self.url() {
            Some(_) => format!("refs/remotes/{}/{branch}", self.name),
            None => format!("refs/remotes/praetor-{:.12}/{branch}", digest(self.name.as_bytes())),
        }
    }

    /// The branch's commit on the remote, as of the last fetch or push.
    pub(crate) fn tracking(&self, branch: &str) -> Option<Id> {
        self.git.call(["rev-parse", "--quiet", "--verify", &self.tracking_ref(branch)]).id().ok()
    }

    /// The latest commit in the history of `commit` at which the branch has been seen on the remote.
    pub(crate) fn fork_point(&self, branch: &str, commit: Id) -> Option<Id> {
        let call = self.git.call(["merge-base", "--fork-point", &self.tracking_ref(branch)]);
        call.arg(commit.to_string()).id().ok()
    }

    /// Fetches one branch, and returns its commit; `None` if the remote has no such branch. Only
    /// its tracking ref changes, whatever the user's refspecs say.
    pub(crate) fn fetch(&self, branch: &str) -> Result<Option<Id>> {
        let refspec = format!("+refs/heads/{branch}:{}", self.tracking_ref(branch));
        Ok(self.fetch_refspec(&refspec)?.then(|| self.tracking(branch)).flatten())
    }

    /// Fetches a commit that may be on no branch. Returns whether the remote would give it.
    pub(crate) fn fetch_commit(&self, commit: Id) -> Result<bool> {
        self.fetch_refspec(&commit.to_string())
    }

    fn fetch_refspec(&self, refspec: &str) -> Result<bool> {
        const ABSENT: [&str; 3] = ["t find remote ref", "not our ref", "unadvertised object"];
        let mut call = self
            .call(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"])
            .args(["--no-prune", "--refmap=", "--recurse-submodules=no"])
            .args(["--", self.name, refspec]);
        let output = call.output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(true),
            false if ABSENT.iter().any(|words| said.contains(words)) => Ok(false),
            false => Err(call.failure(&output)),
        }
    }

    /// Moves one branch of the remote to `commit`, never by force. `options` are git's push options.
    /// An error means that the remote gave no verdict, so the push may have arrived.
    pub(crate) fn push(
        &self,
        _: &impl Authority,
        branch: &str,
        commit: Id,
        options: &[String],
    ) -> Result<Pushed> {
        // Git LFS uploads from a hook, and hooks are off.
        if self.git.common_folder.join("lfs/objects").is_dir()
            && self.git.config("filter.lfs.clean").is_some()
        {
            self.call(&["lfs", "push", self.name, &commit.to_string()]).run()?;
        }
        let options = options.iter().map(|option| format!("--push-option={option}"));
        self.send(branch, Some(commit), options)
    }

    /// Deletes one branch of the remote, provided that it is still at `tip`.
    pub(crate) fn delete(&self, _: &impl Authority, branch: &str, tip: Id) -> Result<Pushed> {
        self.send(branch, None, [format!("--force-with-lease=refs/heads/{branch}:{tip}")])
    }

    fn send(
        &self,
        branch: &str,
        commit: Option<Id>,
        flags: impl IntoIterator<Item = String>,
    ) -> Result<Pushed> {
        let from = commit.map(|it| it.to_string()).unwrap_or_default();
        let mut call = self
            .call(&["push", "--quiet", "--porcelain", "--no-force", "--no-follow-tags"])
            .args(flags)
            .args(["--", self.name, &format!("{from}:refs/heads/{branch}")]);
        let output = call.output()?;
        if output.status.success() {
            // Git has done so only if one of the user's refspecs covers the branch.
            if self.tracking(branch) != commit {
                let name = &self.tracking_ref(branch);
                self.git.update_refs(&[Update { name, new: commit, old: None }])?;
            }
            return Ok(Pushed::Accepted(String::from_utf8_lossy(&output.stderr).into()));
        }
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        refusal(&stdout, &stderr).map(Pushed::Refused).ok_or_else(|| call.failure(&output))
    }

    fn call(&self, args: &[&str]) -> Call {
        self.git
            .call(args)
            .config(&self.config)
            .within(Some(self.limit))
            .unless(self.cancel.clone())
    }
}

/// The remote's own lines, and then the verdict from the output of `git push --porcelain`.
fn refusal(stdout: &str, stderr: &str) -> Option<String> {
    let verdict = stdout.lines().find_map(|line| line.strip_prefix("!\t")?.split_once('\t'))?.1;
    let verdict =
        verdict.split_once(" (").and_then(|(_, why)| why.strip_suffix(')')).unwrap_or(verdict);
    let said = stderr.lines().filter_map(|line| line.strip_prefix("remote:")).map(str::trim);
    let said: Vec<_> = said.filter(|line| !line.is_empty()).collect();
    Some(if said.is_empty() { verdict.into() } else { format!("{} ({verdict})", said.join("\n")) })
}
