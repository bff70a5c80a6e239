//! What has landed and is not on the remote, as any process can find out without the network.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;

use crate::base::{Error, Result, digest, files};
use crate::config::Project;
use crate::delivery::Context;
use crate::git::{Git, TASK_TRAILER};

/// The tasks that a branch has and its remote lacked at the last fetch or push.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unpushed {
    /// The branch.
    pub branch: String,
    /// Its remote.
    pub remote: String,
    /// The ids of the tasks, in the order of their landing.
    pub tasks: Vec<String>,
    /// Why the last push failed, if it did. It may quote the remote: see [`printable`](crate::printable).
    pub error: Option<String>,
}

impl Unpushed {
    /// `None` if there are none, or if the branch has never been on a remote nor tried to get there.
    pub(crate) fn of(project: &Project, git: &Git, branch: &str) -> Result<Option<Self>> {
        let (remote, noted) =
            (git.remote_of(branch), fs::read_to_string(note(project, branch)).ok());
        let theirs = remote.tracking(branch);
        if theirs.is_none() && noted.is_none() {
            return Ok(None);
        }
        let format =
            format!("--format=%H %(trailers:key={TASK_TRAILER},valueonly,unfold,separator=%x20)");
        let log =
            git.call(["rev-list", "--no-commit-header", "--topo-order", "--reverse", &format]);
        let log = log.arg(format!("refs/heads/{branch}")).args(theirs.map(|it| format!("^{it}")));
        let (listed, mut tasks) = (log.arg("--").text()?, Vec::new());
        let mut seen = std::collections::HashSet::new();
        for task in listed.lines().flat_map(|line| line.split_whitespace().skip(1)) {
            tasks.extend(seen.insert(task).then(|| task.to_owned()));
        }
        // Once the commit that it was about has been pushed or rebased by hand, the error is over.
        let noted = noted.as_deref().and_then(|text| text.split_once('\n'));
        let error = noted.filter(|(tip, _)| listed.contains(tip)).map(|(_, error)| error.into());
        let (branch, remote) = (branch.into(), remote.name.into());
        Ok(Some(Self { branch, remote, tasks, error }).filter(|it| !it.tasks.is_empty()))
    }
}

/// Keeps the error of a push, or forgets the last one.
pub(super) fn note_outcome(cx: &Context, base: &str, error: Option<&Error>) -> Result<()> {
    let path = note(cx.project(), base);
    let Some(error) = error else { return files::remove(&path) };
    let tip = cx.repo()?.require_git()?.base(base)?.tip;
    files::replace(&path, format!("{tip}\n{}", error.brief()).as_bytes(), false)
}

fn note(project: &Project, branch: &str) -> PathBuf {
    project.state(format!("git/{:.16}.push", digest(branch.as_bytes())))
}
