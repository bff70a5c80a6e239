//! Gitea's API, which Forgejo shares.

mod access;
mod edits;
mod issues;
mod reviews;

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::client::Api;
use super::discovery::join;
use super::http::{Http, if_found, if_visible, parse, with_query};
use super::model::Origin;
use super::threads::RawThread;
use super::{
    Check, CheckState, Error, MergeMethod, Mergeability, PullRequest, Repository, Result, Rules,
    State,
};

/// How many closed pull requests are searched for a head.
const CLOSED_SEARCHED: usize = 200;

#[derive(Debug)]
pub(super) struct Gitea {
    http: Http,
    /// The repository's front page.
    page: Url,
    owner: String,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    body: Option<String>,
    state: String,
    merged: bool,
    mergeable: bool,
    #[serde(default)]
    draft: bool,
    merge_base: String,
    merge_commit_sha: Option<String>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    /// The branch. `ref` stops naming it once it is deleted.
    label: String,
    sha: String,
    repo_id: i64,
}

#[derive(Deserialize)]
struct Branch {
    protected: bool,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
    /// Empty unless the token is an administrator's.
    effective_branch_protection_name: String,
}

/// An entry in the timeline of an issue or a pull request.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    user: Option<User>,
    created_at: Timestamp,
    label: Option<Label>,
    /// For a label, `1` if it was added.
    #[serde(default)]
    body: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct CommitStatus {
    id: u64,
    context: String,
    status: String,
    description: String,
    target_url: String,
}

/// A run of a workflow, or one of its jobs.
#[derive(Deserialize)]
struct Action {
    id: u64,
    html_url: String,
}

impl Pull {
    fn is_from(&self, branch: &str) -> bool {
        self.head.label == branch && self.head.repo_id == self.base.repo_id
    }
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match pull.state.as_str() {
            _ if pull.merged => State::Merged,
            "open" => State::Open,
            _ => State::Closed,
        };
        let mergeability = match pull.mergeable {
            // A draft is never `mergeable`.
            _ if state != State::Open || pull.draft => Mergeability::Unknown,
            false => Mergeability::Conflict,
            true if pull.merge_base == pull.base.sha => Mergeability::Clean,
            true => Mergeability::Behind,
        };
        Self {
            number: pull.number,
            url: pull.html_url,
            body: pull.body.unwrap_or_default(),
            state,
            head: pull.head.label,
            head_commit: pull.head.sha,
            base: pull.base.label,
            merge_commit: pull.merge_commit_sha.filter(|_| pull.merged),
            mergeability,
        }
    }
}

impl Gitea {
    pub(super) fn new(http: Http, repository: &Repository) -> Self {
        Self { http, page: repository.page(), owner: repository.owner.clone() }
    }

    /// The first pull request that is `wanted`, looking at about `most`.
    fn search(
        &self,
        query: &[(&str, &str)],
        most: usize,
        wanted: impl Fn(&Pull) -> bool,
    ) -> Result<Option<PullRequest>> {
        let url = with_query(self.http.repo(&["pulls"]), query);
        let enough =
            |seen: &[Option<Pull>]| seen.len() >= most || seen.iter().flatten().any(&wanted);
        let found = self.http.list_until(url, None, enough)?.into_iter().flatten().filter(&wanted);
        Ok(found.max_by_key(|pull| pull.number).map(PullRequest::from))
    }

    /// The slashes stay as they are, since some proxies refuse escaped ones.
    fn branch_url(&self, branch: &str) -> Url {
        join(&self.http.repo(&["branches"]), branch.split('/'))
    }

    /// Oldest first. It is asked for whole, since its pages give a wrong total.
    fn timeline(&self, number: u64) -> Result<Vec<Event>> {
        let url = self.http.repo(&["issues", &number.to_string(), "timeline"]);
        let events: Option<Vec<Option<Event>>> = self.http.get(url)?;
        Ok(events.into_iter().flatten().flatten().collect())
    }

    fn merge_url(&self, number: u64) -> Url {
        self.http.repo(&["pulls", &number.to_string(), "merge"])
    }
}

impl Api for Gitea {
    fn http(&self) -> &Http {
        &self.http
    }

    fn user(&self) -> Result<String> {
        Ok(self.http.get::<User>(self.http.api(&["user"]))?.login)
    }

    fn is_writer(&self, login: &str) -> Result<bool> {
        access::is_writer(&self.http, login)
    }

    fn open_from(&self, head: &str) -> Result<Option<PullRequest>> {
        self.search(&[("state", "open")], usize::MAX, |pull| pull.is_from(head))
    }

    fn closed_from(&self, head: &str) -> Result<Option<PullRequest>> {
        let query = [("state", "closed"), ("sort", "recentupdate")];
        self.search(&query, CLOSED_SEARCHED, |pull| pull.is_from(head))
    }

    fn pull_request(&self, json: &Value) -> Result<PullRequest> {
        Ok(parse::<Pull>(json)?.into())
    }

    fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let url = self.http.repo(&["commits", commit, "status"]);
        let statuses: Vec<CommitStatus> = self.http.list(url, Some("statuses"))?;
        let check = |status: CommitStatus| Check {
            // Gitea numbers the statuses of each commit from 1.
            id: format!("status-{commit}-{}", status.id),
            name: status.context,
            state: match status.status.as_str() {
                "success" | "skipped" => CheckState::Passed,
                // A warning stops a merge as a failure does.
                "failure" | "error" | "warning" => CheckState::Failed,
                _ => CheckState::Pending,
            },
            description: status.description,
            url: Some(status.target_url).filter(|url| !url.is_empty()),
            origin: Origin::Status { commit: commit.to_owned() },
        };
        Ok(statuses.into_iter().map(check).collect())
    }

    fn findings(&self, _: &Check) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// A job's status links to its page, whose numbers need not be the API's ids. Only an owner may
    /// list the runs to translate them, and the page takes no token. So the log of a private
    /// repository may be out of a writer's reach.
    fn log_url(&self, check: &Check) -> Result<Option<Url>> {
        let numbers = check.url.as_deref().and_then(|url| {
            let (run, job) = url.split_once("/actions/runs/")?.1.split_once("/jobs/")?;
            Some((run.parse::<u64>().ok()?, job.parse::<u64>().ok()?))
        });
        let (Some((run, job)), Origin::Status { commit }) = (numbers, &check.origin) else {
            return Ok(None);
        };
        let find = |url, field, page: &str| {
            let all: Vec<Action> =
                if_visible(self.http.list(url, Some(field)))?.unwrap_or_default();
            Ok(all.iter().find(|action| action.html_url.ends_with(page)).map(|action| action.id))
        };
        let runs = with_query(self.http.repo(&["actions", "runs"]), &[("head_sha", commit)]);
        let run_id = find(runs, "workflow_runs", &format!("/runs/{run}"))?.unwrap_or(run);
        let jobs = self.http.repo(&["actions", "runs", &run_id.to_string(), "jobs"]);
        let page = format!("actions/runs/{run}/jobs/{job}");
        Ok(Some(match find(jobs, "jobs", &page)? {
            Some(id) => self.http.repo(&["actions", "jobs", &id.to_string(), "logs"]),
            None => join(&self.page, page.split('/').chain(["logs"])),
        }))
    }

    fn threads(&self, number: u64, user: &str) -> Result<Vec<RawThread>> {
        reviews::threads(&self.http, number, user)
    }

    fn reply(&self, number: u64, thread: &RawThread, body: &str) -> Result<bool> {
        reviews::reply(&self.http, number, thread, body, &self.user()?)
    }

    /// Gitea compares the head only when it merges at once, so that is tried first.
    fn auto_merge(&self, number: u64, head: &str, method: MergeMethod) -> Result<()> {
        let style = if method == MergeMethod::Squash { "squash" } else { "merge" };
        let merge = |later: bool| {
            let fields =
                json!({ "Do": style, "head_commit_id": head, "merge_when_checks_succeed": later });
            self.http.write(Method::POST, self.merge_url(number), Some(fields)).map(drop)
        };
        let says = |words: &str, phrases: &[&str]| {
            phrases.iter().any(|phrase| words.to_lowercase().contains(phrase))
        };
        let waits =
            ["status checks", "approvals", "requested changes", "review requests", "behind"];
        let merged = match merge(false) {
            Err(Error::Refused(words)) if says(&words, &waits) => merge(true),
            other => other,
        };
        match merged {
            Err(Error::Refused(words)) if says(&words, &["already scheduled"]) => Ok(()),
            Err(Error::Refused(words)) if says(&words, &["try again later"]) => {
                Err(Error::Down(words))
            }
            other => other,
        }
    }

    /// Gitea forbids a writer to cancel what someone else has asked for.
    fn cancel_auto_merge(&self, number: u64) -> Result<()> {
        let cancelled = self.http.write(Method::DELETE, self.merge_url(number), None);
        if_found(cancelled).map(drop).map_err(Error::into_refusal)
    }

    /// Only the timeline shows it.
    fn has_dropped_auto_merge(&self, number: u64) -> Result<bool> {
        let mut events = self.timeline(number)?.into_iter();
        let last = events.rfind(|it| it.kind.ends_with("_scheduled_merge"));
        Ok(last.is_some_and(|event| event.kind == "pull_cancel_scheduled_merge"))
    }

    fn rules(&self, branch: &str) -> Result<Rules> {
        let branch: Branch = self.http.get(self.branch_url(branch))?;
        let up_to_date = match branch.effective_branch_protection_name.as_str() {
            _ if !branch.protected => Some(false),
            "" => None,
            name => {
                if_visible(self.http.get::<Value>(self.http.repo(&["branch_protections", name])))?
                    .and_then(|rule| rule["block_on_outdated_branch"].as_bool())
            }
        };
        let required = branch.status_check_contexts.filter(|_| branch.enable_status_check);
        let required_checks = required.unwrap_or_default();
        Ok(Rules { protected: branch.protected, required_checks, up_to_date, queue: false })
    }
}
