//! Core's [`TaskSource`] on the issues of a [`Forge`](crate::forge::Forge).

mod comment;
mod listing;

use std::time::{Duration, Instant};

use praetor_core::pull_requests::Remote;
use praetor_core::task_sources::{Listing, Origin, StatusUpdate, TaskSource};
use praetor_core::{Error, ErrorKind, Project, Result, Settings, Status};
use url::Url;

use crate::connection::Connection;
use crate::forge::{self, IssueState, Kind};

/// The names of the forges in an [`Origin`].
const GITHUB: &str = "github";
const GITEA: &str = "gitea";
/// What marks the one comment on each issue.
const COMMENT_KEY: &str = "status";

/// The open issues that have a label, on the GitHub or Gitea behind a project's remote.
#[derive(Debug)]
pub(crate) struct Issues {
    connection: Connection,
    label: String,
    poll: Option<Duration>,
    connected: Instant,
}

impl Issues {
    /// Finds the forge and its token as [`PullRequests`](crate::PullRequests) does, and sends
    /// nothing yet.
    pub(crate) fn connect(project: &Project, settings: &Settings, label: &str) -> Result<Self> {
        let label = label.trim();
        // A forge reads a comma as "and".
        if label.is_empty() || label.contains(',') {
            return Err(Error::new(ErrorKind::Usage, format!("{label:?} is not one label"))
                .with_hint("name one label with no comma in it, as in `--issues praetor`"));
        }
        let url = Remote::url_for(project, settings)?;
        let connection =
            Connection::to(&url, settings, project.environment())?.ok_or_else(|| {
                Error::new(ErrorKind::Unavailable, "praetor cannot read the issues of GitLab")
                    .with_hint("put the work in a Markdown checklist, and `praetor import` that")
            })?;
        let poll = settings.key("pull-request-poll").and_then(|key| settings.limit(&key));
        Ok(Self { connection, label: label.to_owned(), poll, connected: Instant::now() })
    }

    /// The origin of an issue of this repository, or of the one named `elsewhere`.
    fn origin(&self, number: u64, elsewhere: Option<&str>) -> Origin {
        let repository = &self.connection.repository;
        let source = if repository.kind() == Kind::GitHub { GITHUB } else { GITEA };
        let location = match elsewhere {
            Some(name) => repository.page_of(name).into(),
            None => repository.to_string(),
        };
        Origin::new(source, number.to_string(), location)
    }

    /// The number of the issue, if `origin` is one of this repository's.
    fn number(&self, origin: &Origin) -> Option<u64> {
        let number = origin.id.parse().ok()?;
        let own = self.origin(number, None);
        let is_own =
            origin.source == own.source && origin.location.eq_ignore_ascii_case(&own.location);
        is_own.then_some(number)
    }

    fn show(&self, number: u64, project: &Project, update: &StatusUpdate) -> forge::Result<bool> {
        let Connection { forge, token, .. } = &self.connection;
        let Some(issue) = forge.issue(number)? else { return Ok(false) };
        match (issue.state, update.from, update.to) {
            (IssueState::Open, ..) | (_, _, Status::Done | Status::Cancelled) => {}
            // A person has reset the task, so the work is no longer done.
            (IssueState::Completed, Status::Done, _) => forge.reopen(number)?,
            // Whoever closed it has no use for news of its task.
            _ => return Ok(true),
        }
        forge.keep_comment(number, COMMENT_KEY, &comment::text(update, project, token))?;
        if update.to == Status::Done && issue.state == IssueState::Open {
            forge.complete(number)?;
        }
        Ok(true)
    }

    /// `action` is what could not be done, such as "list the issues".
    fn error(&self, action: &str, error: forge::Error) -> Error {
        let Connection { repository, token, .. } = &self.connection;
        let new = |kind| Error::new(kind, format!("cannot {action} of {repository}: {error}"));
        match &error {
            forge::Error::Down(_) | forge::Error::Limited { .. } => new(ErrorKind::Unavailable),
            forge::Error::Unauthorized(_) | forge::Error::Forbidden(_) => new(ErrorKind::Invalid)
                .with_hint(format!(
                    "the token is from {}; use one that may read the repository and write to its \
                     issues",
                    token.source()
                )),
            forge::Error::NotFound(_) => new(ErrorKind::Invalid).with_hint(format!(
                "check the remote's URL, that the repository has issues switched on, and that the \
                 token from {} may read them",
                token.source()
            )),
            forge::Error::Setup { help, .. } => new(ErrorKind::Invalid).with_hint(help),
            forge::Error::Refused(_) => new(ErrorKind::Host),
        }
    }
}

impl TaskSource for Issues {
    fn list(&self, _: &Project) -> Result<Listing> {
        let failed = |error| self.error("list the issues", error);
        let found = listing::find(&*self.connection.forge, &self.label).map_err(failed)?;
        let is_missing =
            found.is_empty() && !self.connection.forge.has_label(&self.label).map_err(failed)?;
        let mut listing = listing::of(self, found)?;
        if is_missing {
            let message = format!(
                "{} has no label `{}` that the token can see",
                self.connection.repository, self.label
            );
            let hint = "check its spelling, or create it and put it on the issues to be done";
            listing.warnings.push(Error::new(ErrorKind::Invalid, message).with_hint(hint));
        }
        Ok(listing)
    }

    fn stamp(&self, _: &Project) -> u64 {
        let intervals =
            |poll: Duration| self.connected.elapsed().as_nanos().checked_div(poll.as_nanos());
        self.poll.and_then(intervals).map_or(0, |count| count as u64)
    }

    /// Returns false for a task from elsewhere, and for an issue that is deleted or moved away.
    fn write_status(&self, project: &Project, update: &StatusUpdate) -> Result<bool> {
        let Some(number) = update.task.get_origin().and_then(|origin| self.number(origin)) else {
            return Ok(false);
        };
        self.show(number, project, update)
            .map_err(|error| self.error(&format!("update issue #{number}"), error))
    }
}

/// The address of the issue that `origin` names, if it names one.
pub(crate) fn page(origin: &Origin) -> Option<Url> {
    let number: u64 = origin.id.parse().ok()?;
    let page = web_address(&format!("{}/issues/{number}", origin.location))?;
    [GITHUB, GITEA].contains(&origin.source.as_str()).then_some(page)
}

/// `address` with its spaces and angle brackets escaped, if it is fit to be posted.
fn web_address(address: &str) -> Option<Url> {
    let url = Url::parse(address).ok()?;
    (matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')).then_some(url)
}
