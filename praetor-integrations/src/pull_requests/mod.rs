//! Core's [`Delivery`] on a [`Forge`].

mod description;
mod gitlab;
mod review;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use praetor_core::pull_requests::{
    Delivery, DeliveryError, Objection, PullRequest, Remote, Submission,
};

use crate::connection::Connection;
use crate::forge::{
    self, Check, CheckState, Forge, Kind, MergeMethod, Mergeability, NewPullRequest, State, Status,
    Token, Update,
};

type Result<T> = std::result::Result<T, DeliveryError>;

/// The name of praetor's commit status, by which a branch's rules can require it.
const STATUS: &str = "praetor/checks";
/// The most bytes of one job's log.
const LOG_BYTES: usize = 12_000;

/// How often a request to merge is made again, a second apart, while the forge is not ready for it.
const MERGE_TRIES: u32 = 20;

/// Opens and follows pull requests on the forge behind a git remote.
///
/// The forge is found from the remote, or from the settings `forge` and `forge-url`. The token comes
/// from `GITHUB_TOKEN`, `GH_TOKEN`, `gh auth token` or `GITEA_TOKEN`. On GitLab, a merge request is
/// opened by git's push options, with no token, and is not followed.
pub struct PullRequests {
    /// `None` on GitLab.
    api: Option<Api>,
}

struct Api {
    forge: Box<dyn Forge>,
    kind: Kind,
    token: Token,
    /// The logs that have been read, by their checks' ids. A failure is listed at every look.
    logs: Mutex<HashMap<String, String>>,
}

impl PullRequests {
    /// Finds the forge and its token, and sends nothing yet. Give this function to
    /// [`RuntimeBuilder::delivery`](praetor_core::RuntimeBuilder::delivery).
    pub fn connect(remote: &Remote<'_>) -> praetor_core::Result<Self> {
        let Remote { url, settings, environment, .. } = remote;
        let api = Connection::to(url, settings, environment)?.map(|connection| {
            let Connection { forge, repository, token } = connection;
            Api { forge, kind: repository.kind(), token, logs: Mutex::default() }
        });
        Ok(Self { api })
    }

    /// Makes calls to the forge. On GitLab there are none, and so no answer.
    fn ask<T: Default>(&self, calls: impl FnOnce(&dyn Forge) -> forge::Result<T>) -> Result<T> {
        let Some(Api { forge, token, .. }) = &self.api else { return Ok(T::default()) };
        calls(&**forge).map_err(|error| match &error {
            forge::Error::Down(_) => DeliveryError::unavailable(error.to_string(), None),
            forge::Error::Limited { until } => {
                DeliveryError::unavailable(error.to_string(), Some(*until))
            }
            forge::Error::Unauthorized(_) | forge::Error::Forbidden(_) => {
                DeliveryError::unauthorized(format!("{error} (from {})", token.source()))
            }
            forge::Error::Setup { help, .. } => {
                DeliveryError::unauthorized(format!("{error}; {help}"))
            }
            _ => DeliveryError::refused(error.to_string()),
        })
    }

    fn for_core(&self, forge: &dyn Forge, found: forge::PullRequest) -> forge::Result<PullRequest> {
        let is_behind = found.state == State::Open && found.mergeability == Mergeability::Behind;
        // GitHub says "behind" only when a rule forbids that. Gitea says it regardless, and hides the
        // rule of a protected branch from all but administrators.
        let is_github = self.api.as_ref().is_some_and(|api| api.kind == Kind::GitHub);
        let must_update =
            is_behind && (is_github || forge.rules(&found.base)?.up_to_date.unwrap_or(true));
        let open = PullRequest::open(found.number, found.url, found.head_commit, found.base);
        Ok(match (found.state, found.merge_commit) {
            (State::Open, _) if must_update => open.behind(),
            (State::Open, _) => open,
            (State::Merged, Some(commit)) => open.merged(commit),
            (State::Merged, None) => {
                return Err(forge::Error::Down("it has yet to name the merge commit".into()));
            }
            (State::Closed, _) => open.closed(),
        })
    }

    fn log(&self, forge: &dyn Forge, check: &Check) -> forge::Result<String> {
        let Some(api) = &self.api else { return Ok(String::new()) };
        let mut logs = api.logs.lock().unwrap_or_else(PoisonError::into_inner);
        if !logs.contains_key(&check.id) {
            // Those of earlier commits are of no more use.
            if logs.len() > 200 {
                logs.clear();
            }
            logs.insert(check.id.clone(), api.token.redact(&forge.failure_log(check, LOG_BYTES)?));
        }
        Ok(logs.get(&check.id).cloned().unwrap_or_default())
    }
}

impl Delivery for PullRequests {
    fn publish(&self, submission: &Submission) -> Result<Option<PullRequest>> {
        self.ask(|forge| {
            let Submission { branch, base, title, commit, .. } = submission;
            let (body, line) = (description::body(submission), description::status(submission));
            forge.set_status(
                commit,
                &Status { name: STATUS, state: CheckState::Passed, description: &line },
            )?;
            let found = match submission.number {
                None => {
                    let body = &description::marked(&body);
                    forge.create(&NewPullRequest { head: branch, base, title, body })?
                }
                Some(number) => {
                    let found = forge.read(number)?;
                    let base = Some(base.as_str()).filter(|base| found.base != *base);
                    let body = description::rewritten(&found.body, &body);
                    // The title is left alone, since people often put it right.
                    forge.update(number, &Update { title: None, body: body.as_deref(), base })?;
                    found
                }
            };
            review::answer(forge, found.number, submission)?;
            Ok(Some(PullRequest::open(found.number, found.url, commit, base)))
        })
    }

    fn find(&self, branch: &str, number: Option<u64>) -> Result<Option<PullRequest>> {
        self.ask(|forge| {
            let found = number.map_or_else(|| forge.find(branch), |it| forge.read(it).map(Some))?;
            found.map(|found| self.for_core(forge, found)).transpose()
        })
    }

    fn close(&self, pull_request: &PullRequest) -> Result<()> {
        self.ask(|forge| forge.close(pull_request.number))
    }

    fn objections(
        &self,
        pull_request: &PullRequest,
        submission: &Submission,
    ) -> Result<Vec<Objection>> {
        self.ask(|forge| {
            let mut own = forge.checks(&submission.commit)?;
            own.retain(|it| it.state == CheckState::Failed && it.name != STATUS);
            own.sort_by_key(Check::job);
            own.dedup_by_key(|it| it.job());
            let Submission { base_commit, base_tip, .. } = submission;
            let mut of_base = Vec::new();
            if !own.is_empty() {
                of_base = forge.checks(base_commit)?;
                if base_tip != base_commit {
                    of_base.extend(forge.checks(base_tip)?);
                }
            }
            let mut objections = Vec::new();
            for check in &own {
                let job = check.job();
                let on_base = || of_base.iter().filter(|other| other.job() == job);
                if on_base().any(|it| it.state == CheckState::Failed) {
                    objections.push(Objection::inherited_failure(&job));
                    continue;
                }
                // A job that is run again and fails again is no news to the agent.
                let id = format!("ci/{}/{job}", submission.commit);
                let failure = Objection::failure(id, &job, self.log(forge, check)?);
                let is_undecided = on_base().any(Check::is_running);
                objections.push(if is_undecided { failure.undecided() } else { failure });
            }
            let mut threads = Vec::new();
            for number in submission.replaces.iter().map(|it| it.0).chain([pull_request.number]) {
                threads.extend(forge.threads(number)?);
            }
            objections.extend(review::unanswered(&threads));
            Ok(objections)
        })
    }

    fn merge(&self, pull_request: &PullRequest, submission: &Submission) -> Result<()> {
        let method = if submission.squash { MergeMethod::Squash } else { MergeMethod::Merge };
        let ask =
            |forge: &dyn Forge| forge.auto_merge(pull_request.number, &submission.commit, method);
        self.ask(|forge| {
            // Just after a push, a forge is still trying the merge, which is no outage.
            for _ in 0..MERGE_TRIES {
                match ask(forge) {
                    Err(forge::Error::Down(_)) => forge.read(pull_request.number).map(drop)?,
                    asked => return asked,
                }
                std::thread::sleep(Duration::from_secs(1));
            }
            ask(forge).map_err(|error| match error {
                forge::Error::Down(words) => forge::Error::Refused(words),
                other => other,
            })
        })
    }

    fn has_dropped_merge(&self, pull_request: &PullRequest) -> Result<bool> {
        self.ask(|forge| forge.has_dropped_auto_merge(pull_request.number))
    }

    fn has_request_for_changes(&self, pull_request: &PullRequest) -> Result<bool> {
        self.ask(|forge| Ok(review::requests_changes(&forge.threads(pull_request.number)?)))
    }

    fn withhold(&self, pull_request: &PullRequest, rejected: Option<&str>) -> Result<()> {
        self.ask(|forge| {
            forge.cancel_auto_merge(pull_request.number)?;
            let description = "A person has sent this result back to its agent";
            let status = Status { name: STATUS, state: CheckState::Pending, description };
            rejected.map_or(Ok(()), |commit| forge.set_status(commit, &status))
        })
    }

    fn supersede(&self, pull_request: &PullRequest, commit: &str, why: &str) -> Result<()> {
        self.ask(|forge| {
            forge.cancel_auto_merge(pull_request.number)?;
            let description = "Its history has a commit that was forced off another branch";
            let status = Status { name: STATUS, state: CheckState::Failed, description };
            forge.set_status(commit, &status)?;
            let why = forge::inert(why, forge::Place::Title);
            let body = format!(
                "Do not merge this: {why}. praetor closes it, and opens another for the same change."
            );
            forge.comment(pull_request.number, "superseded", &body)
        })
    }

    fn is_needed(&self, branch: &str) -> Result<bool> {
        Ok(self.api.is_none() || self.ask(|forge| forge.is_in_use(branch))?)
    }

    fn warnings(&self, base: &str) -> Result<Vec<String>> {
        match self.api {
            Some(_) => self.ask(|forge| Ok(description::warnings(base, &forge.rules(base)?))),
            None => Ok(vec![gitlab::NOT_FOLLOWED.into()]),
        }
    }

    fn push_options(&self, submission: &Submission) -> Vec<String> {
        match self.api {
            Some(_) => Vec::new(),
            None => gitlab::push_options(submission),
        }
    }

    fn git_config(&self) -> Vec<(String, String)> {
        self.api.as_ref().map(|api| api.token.git_config()).unwrap_or_default()
    }
}
