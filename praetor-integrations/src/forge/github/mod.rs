//! GitHub's API: REST where that will do, and GraphQL for threads and merging.

mod checks;
mod issues;
mod merging;
mod posts;
mod reviews;

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::client::Api;
use super::http::{Http, if_found, parse, with_query};
use super::model::Origin;
use super::threads::RawThread;
use super::{Check, MergeMethod, Mergeability, PullRequest, Repository, Result, Rules, State};

/// Unlike REST's `/user`, this answers for an app's token too.
const VIEWER: &str = "query Viewer { viewer { login } }";

#[derive(Debug)]
pub(super) struct GitHub {
    http: Http,
    owner: String,
    name: String,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    body: Option<String>,
    state: String,
    merged_at: Option<String>,
    /// A trial merge until the pull request is merged.
    merge_commit_sha: Option<String>,
    /// Neither of these two is in a list.
    mergeable: Option<bool>,
    mergeable_state: Option<String>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    /// Null for a fork that was deleted.
    repo: Option<Repo>,
}

#[derive(Deserialize, PartialEq)]
struct Repo {
    id: u64,
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match pull.state.as_str() {
            _ if pull.merged_at.is_some() => State::Merged,
            "open" => State::Open,
            _ => State::Closed,
        };
        let mergeability = match (pull.mergeable, pull.mergeable_state.as_deref()) {
            _ if state != State::Open => Mergeability::Unknown,
            (None, _) => Mergeability::Unknown,
            (Some(false), _) => Mergeability::Conflict,
            (Some(true), Some("behind")) => Mergeability::Behind,
            (Some(true), _) => Mergeability::Clean,
        };
        Self {
            number: pull.number,
            url: pull.html_url,
            body: pull.body.unwrap_or_default(),
            state,
            head: pull.head.branch,
            head_commit: pull.head.sha,
            base: pull.base.branch,
            merge_commit: pull.merge_commit_sha.filter(|_| state == State::Merged),
            mergeability,
        }
    }
}

impl GitHub {
    pub(super) fn new(http: Http, repository: &Repository) -> Self {
        Self { http, owner: repository.owner.clone(), name: repository.name.clone() }
    }

    fn newest_from(&self, head: &str, state: &str) -> Result<Option<PullRequest>> {
        // The filter needs today's owner, which the remote does not name after a transfer.
        let repository: Value = self.http.get(self.http.repo(&[]))?;
        let owner: String = parse(&repository["owner"]["login"])?;
        let query = [("head", &*format!("{owner}:{head}")), ("state", state)];
        let pulls: Vec<Pull> =
            self.http.list(with_query(self.http.repo(&["pulls"]), &query), None)?;
        let own = pulls
            .into_iter()
            .filter(|pull| pull.head.branch == head && pull.head.repo == pull.base.repo);
        Ok(own.max_by_key(|pull| pull.number).map(PullRequest::from))
    }

    /// Runs a query that takes `$owner` and `$name` too, and returns its `repository`.
    fn query(&self, document: &str, mut variables: Value) -> Result<Value> {
        variables["owner"] = json!(self.owner);
        variables["name"] = json!(self.name);
        Ok(self.http.graphql(document, variables)?["repository"].clone())
    }
}

impl Api for GitHub {
    fn http(&self) -> &Http {
        &self.http
    }

    fn user(&self) -> Result<String> {
        parse(&self.http.graphql(VIEWER, json!({}))?["viewer"]["login"])
    }

    fn is_writer(&self, login: &str) -> Result<bool> {
        let url = self.http.repo(&["collaborators", login, "permission"]);
        let access: Value = if_found(self.http.get(url))?.unwrap_or_default();
        Ok(matches!(access["permission"].as_str(), Some("admin" | "write")))
    }

    fn open_from(&self, head: &str) -> Result<Option<PullRequest>> {
        self.newest_from(head, "open")
    }

    fn closed_from(&self, head: &str) -> Result<Option<PullRequest>> {
        self.newest_from(head, "closed")
    }

    fn pull_request(&self, json: &Value) -> Result<PullRequest> {
        Ok(parse::<Pull>(json)?.into())
    }

    fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        checks::of_commit(&self.http, commit)
    }

    fn findings(&self, check: &Check) -> Result<Vec<String>> {
        match check.origin {
            Origin::CheckRun { id, has_annotations: true, .. } => {
                checks::annotations(&self.http, id)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A job of Actions has the id of its check run.
    fn log_url(&self, check: &Check) -> Result<Option<Url>> {
        match check.origin {
            Origin::CheckRun { id, is_actions_job: true, .. } => {
                Ok(Some(self.http.repo(&["actions", "jobs", &id.to_string(), "logs"])))
            }
            _ => Ok(None),
        }
    }

    fn threads(&self, number: u64, _: &str) -> Result<Vec<RawThread>> {
        reviews::threads(self, number)
    }

    fn reply(&self, number: u64, thread: &RawThread, body: &str) -> Result<bool> {
        reviews::reply(self, number, &thread.id, body)
    }

    fn auto_merge(&self, number: u64, head: &str, method: MergeMethod) -> Result<()> {
        merging::request(self, number, head, method)
    }

    fn cancel_auto_merge(&self, number: u64) -> Result<()> {
        merging::cancel(self, number)
    }

    fn has_dropped_auto_merge(&self, number: u64) -> Result<bool> {
        Ok(!merging::is_requested(self, number)?)
    }

    fn rules(&self, branch: &str) -> Result<Rules> {
        merging::rules(self, branch)
    }
}
