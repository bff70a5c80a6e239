//! A command's way to one remote: the [`Delivery`] for its forge, and git's pushes and fetches.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Result;
use crate::base::{self, Error, locked};
use crate::config::{Project, Settings, keys};
use crate::delivery::{Context, Delivery, DeliveryError, Fault, Host, Remote, Submission, push};
use crate::git::{self, Git, Pushed};
use crate::model::Id;

const FETCH_LIMIT: Duration = Duration::from_secs(300);

/// Makes the delivery for a remote.
pub(crate) type Connect = Arc<dyn Fn(&Remote<'_>) -> base::Result<Arc<dyn Delivery>> + Send + Sync>;

/// The connections that a command has made, by base branch.
#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<String, Arc<Connection>>>);

pub(super) struct Connection {
    pub(super) forge: Arc<dyn Delivery>,
    pub(super) base: String,
    pub(super) remote: String,
    fetched: Mutex<Option<Instant>>,
}

impl Connections {
    /// Has the next use connect anew, and so look for a token again.
    pub(crate) fn forget(&self) {
        locked(&self.0).clear();
    }
}

impl Connection {
    pub(super) fn to(cx: &Context, base: &str) -> base::Result<Arc<Self>> {
        if let Some(known) = locked(&cx.connections.0).get(base) {
            return Ok(Arc::clone(known));
        }
        let connect = cx.seams.delivery.as_ref().ok_or_else(|| {
            Error::unavailable("this runtime cannot open pull requests")
                .with_hint("give it a delivery, such as that of the crate praetor-integrations")
        })?;
        let git = cx.repo()?.require_git()?;
        let remote = git.remote_of(base).name.to_owned();
        let url = url_of(git, &remote)?;
        let (settings, environment) = (&cx.settings, cx.project().environment());
        let forge = connect(&Remote { url: &url, settings, environment })?;
        let made = Arc::new(Self { forge, base: base.into(), remote, fetched: Mutex::default() });
        locked(&cx.connections.0).insert(base.into(), Arc::clone(&made));
        Ok(made)
    }

    /// Like [`Connection::to`]. Settings that name no forge or token stop all pull requests alike.
    pub(super) fn for_task(cx: &Context, base: &str) -> Result<Arc<Self>> {
        Self::to(cx, base).map_err(|error| DeliveryError::unauthorized(error.brief()))
    }

    /// The tip of the base branch on the remote, as of no more than `age` ago.
    pub(super) fn base_tip(&self, cx: &Context, age: Duration) -> Result<Id> {
        let git = cx.repo()?.require_git()?;
        let is_fresh = locked(&self.fetched).is_some_and(|at| at.elapsed() < age);
        if let Some(tip) =
            is_fresh.then(|| git.remote_of(&self.base).tracking(&self.base)).flatten()
        {
            return Ok(tip);
        }
        let tip = self.fetch(cx, &self.base)?;
        *locked(&self.fetched) = Some(Instant::now());
        let (remote, base) = (&self.remote, &self.base);
        tip.ok_or_else(|| DeliveryError::refused(format!("{remote} has no branch {base}")))
    }

    /// Fetches a branch, and returns its tip. `None` if the remote has no such branch.
    pub(super) fn fetch(&self, cx: &Context, branch: &str) -> Result<Option<Id>> {
        let remote = self.git(cx)?.within(FETCH_LIMIT);
        remote.fetch(branch).map_err(|error| self.explained(error))
    }

    /// Whether this clone has a commit, after a try to fetch it if need be.
    pub(super) fn obtain(&self, cx: &Context, commit: Id) -> Result<bool> {
        if cx.repo()?.objects()?.has_commit(commit) {
            return Ok(true);
        }
        let remote = self.git(cx)?.within(FETCH_LIMIT);
        remote.fetch_commit(commit).map_err(|error| self.explained(error))
    }

    /// Deletes a branch, provided that it is still at `tip`.
    pub(super) fn delete(&self, cx: &Context, branch: &str, tip: Id) -> Result<()> {
        match self.git(cx)?.delete(&Host, branch, tip).map_err(|error| self.explained(error))? {
            Pushed::Accepted(_) => Ok(()),
            Pushed::Refused(why) => Err(DeliveryError::refused(why)),
        }
    }

    /// Pushes a submission's commit to its branch, never by force. Returns what the remote said.
    pub(super) fn push(&self, cx: &Context, commit: Id, submission: &Submission) -> Result<String> {
        let (branch, options) = (&submission.branch, self.forge.push_options(submission));
        let remote = self.git(cx)?;
        match remote.push(&Host, branch, commit, &options).map_err(|error| self.explained(error))? {
            Pushed::Accepted(said) => Ok(said),
            Pushed::Refused(why) => Err(push::refused(&remote, branch, &why).into()),
        }
    }

    /// If the forge turns its own calls down too, it says better than git why.
    fn explained(&self, error: Error) -> DeliveryError {
        let of_git = without_verdict(error);
        let of_forge =
            (of_git.fault == Fault::Account).then(|| self.forge.warnings(&self.base).err());
        of_forge.flatten().filter(|it| it.fault == Fault::Account).unwrap_or(of_git)
    }

    fn git<'c>(&self, cx: &'c Context) -> base::Result<git::Remote<'c>> {
        let remote = cx.repo()?.require_git()?.remote_of(&self.base);
        Ok(remote.with_config(self.forge.git_config()).unless(&cx.cancel))
    }
}

impl Remote<'_> {
    /// The URL of the base branch's remote, by which its forge is found. It may hold a password.
    pub fn url_for(project: &Project, settings: &Settings) -> base::Result<String> {
        let git = Git::open(project.environment(), project.checkout())?;
        let base = git.choose_base(settings.text(&keys::BASE_BRANCH))?;
        url_of(&git, git.remote_of(&base).name)
    }
}

fn url_of(git: &Git, remote: &str) -> base::Result<String> {
    let url = git.call(["remote", "get-url", "--push", "--", remote]).text().map_err(|_| {
        Error::unavailable(format!(
            "pull requests and issues need a remote, and there is no `{remote}`"
        ))
        .with_hint(format!("add it with `git remote add {remote} URL`"))
    })?;
    // `insteadOf` may lead git to a mirror or through ssh, and the forge is still the one named.
    let named = |key| git.config(&format!("remote.{remote}.{key}"));
    let named =
        named("pushurl").or(named("url")).filter(|it| it.contains("://") || it.contains('@'));
    Ok(named.map_or(url, str::to_owned))
}

/// Git tells a remote that does not let the user in from one that is down only by its words.
fn without_verdict(error: Error) -> DeliveryError {
    const DENIALS: &[&str] = &[
        "Authentication failed",
        "could not read Username",
        "could not read Password",
        "Host key verification failed",
        "Permission denied",
        "Permission to ",
        "returned error: 401",
        "returned error: 403",
        "not found",
        "does not appear to be a git repository",
        "does not support push options",
    ];
    match DENIALS.iter().any(|denial| error.message().contains(denial)) {
        true => DeliveryError::unauthorized(error.brief()),
        false => DeliveryError::unavailable(error.brief(), None),
    }
}

/// Fetches the base branch, so that new tasks start from what it has by now.
pub(crate) fn refresh_base(cx: &Context, base: &str, age: Duration) -> Result<()> {
    Connection::for_task(cx, base)?.base_tip(cx, age).map(drop)
}

/// Gets ready for pull requests into `base`, and returns what a person should know. It fails if the
/// settings name no forge or no token. The inner error says why the forge cannot be used just now.
pub(crate) fn prepare(cx: &Context, base: &str) -> base::Result<Result<Vec<String>>> {
    let (connection, repo) = (Connection::to(cx, base)?, cx.repo()?);
    let prepared = || {
        let mut warnings = connection.forge.warnings(base)?;
        let tip = connection.base_tip(cx, Duration::ZERO)?;
        let own = repo.objects()?.commits_since(tip, repo.require_git()?.base(base)?.tip)?;
        let (count, remote) = (own.len(), &connection.remote);
        let commits = if count == 1 { "1 commit".into() } else { format!("{count} commits") };
        warnings.extend((count > 0).then(|| {
            format!(
                "your {base} has {commits} that {remote} lacks; tasks start from {remote}/{base}, \
                 so no pull request has them"
            )
        }));
        Ok(warnings)
    };
    Ok(prepared())
}
