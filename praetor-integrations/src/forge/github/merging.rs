//! Auto-merge, the merge queue, and the rules that they wait for.

use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use crate::forge::http::{if_visible, parse};
use crate::forge::{Error, MergeMethod, Result, Rules};

const MERGE_STATE: &str = "query MergeState($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    id mergeStateStatus isMergeQueueEnabled isInMergeQueue autoMergeRequest { mergeMethod } } } }";

const MERGE: &str =
    "mutation Merge($id: ID!, $head: GitObjectID!, $method: PullRequestMergeMethod!) {
  mergePullRequest(input: { pullRequestId: $id, expectedHeadOid: $head, mergeMethod: $method }) {
    clientMutationId } }";

const ENABLE: &str = "mutation Enable($id: ID!, $head: GitObjectID!, $method: PullRequestMergeMethod!) {
  enablePullRequestAutoMerge(input: { pullRequestId: $id, expectedHeadOid: $head, mergeMethod: $method }) {
    clientMutationId } }";

const ENQUEUE: &str = "mutation Enqueue($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: { pullRequestId: $id, expectedHeadOid: $head }) { clientMutationId } }";

const DISABLE: &str = "mutation Disable($id: ID!) {
  disablePullRequestAutoMerge(input: { pullRequestId: $id }) { clientMutationId } }";

const DEQUEUE: &str = "mutation Dequeue($id: ID!) {
  dequeuePullRequest(input: { id: $id }) { clientMutationId } }";

/// Sees a queue whether a ruleset or classic protection requires it.
const QUEUE: &str = "query Queue($owner: String!, $name: String!, $branch: String!) {
  repository(owner: $owner, name: $name) { mergeQueue(branch: $branch) { id } } }";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MergeState {
    id: String,
    merge_state_status: String,
    is_merge_queue_enabled: bool,
    is_in_merge_queue: bool,
    auto_merge_request: Option<Value>,
}

impl MergeState {
    fn is_requested(&self) -> bool {
        self.is_in_merge_queue || self.auto_merge_request.is_some()
    }
}

fn merge_state(github: &GitHub, number: u64) -> Result<MergeState> {
    parse(&github.query(MERGE_STATE, json!({ "number": number }))?["pullRequest"])
}

pub(super) fn request(github: &GitHub, number: u64, head: &str, method: MergeMethod) -> Result<()> {
    let pull = merge_state(github, number)?;
    if pull.is_requested() {
        return Ok(());
    }
    let method = if method == MergeMethod::Squash { "SQUASH" } else { "MERGE" };
    let with_method = json!({ "id": pull.id, "head": head, "method": method });
    // GitHub refuses auto-merge when there is nothing to wait for.
    let (document, variables) = match pull.merge_state_status.as_str() {
        "UNKNOWN" => return Err(Error::Down("it is still trying the merge".to_owned())),
        "CLEAN" | "HAS_HOOKS" | "UNSTABLE" if pull.is_merge_queue_enabled => {
            (ENQUEUE, json!({ "id": pull.id, "head": head }))
        }
        "CLEAN" | "HAS_HOOKS" | "UNSTABLE" => (MERGE, with_method),
        _ => (ENABLE, with_method),
    };
    github.http.graphql(document, variables).map(drop)
}

pub(super) fn is_requested(github: &GitHub, number: u64) -> Result<bool> {
    Ok(merge_state(github, number)?.is_requested())
}

pub(super) fn cancel(github: &GitHub, number: u64) -> Result<()> {
    let pull = merge_state(github, number)?;
    if pull.auto_merge_request.is_some() {
        github.http.graphql(DISABLE, json!({ "id": pull.id }))?;
    }
    if pull.is_in_merge_queue {
        github.http.graphql(DEQUEUE, json!({ "id": pull.id }))?;
    }
    Ok(())
}

/// Classic protection and rulesets both apply. A rule that heads be up to date has no effect
/// without a required check beside it.
pub(super) fn rules(github: &GitHub, name: &str) -> Result<Rules> {
    let http = &github.http;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let branch: Value = http.get(http.repo(&["branches", name]))?;
    let classic = &branch["protection"]["required_status_checks"];
    let mut required = items(&classic["contexts"]);
    if classic["enforcement_level"] == "off" {
        required.clear();
    }
    let mut up_to_date = Some(false);
    if !required.is_empty() {
        // Only an administrator may read this.
        let url = http.repo(&["branches", name, "protection", "required_status_checks"]);
        up_to_date = if_visible(http.get::<Value>(url))?.and_then(|rule| rule["strict"].as_bool());
    }
    // A plan without rulesets refuses to list them.
    let rulesets = if_visible(http.list::<Value>(http.repo(&["rules", "branches", name]), None))?;
    let rulesets = rulesets.unwrap_or_default();
    for rule in rulesets.iter().filter(|rule| rule["type"] == "required_status_checks") {
        let checks = items(&rule["parameters"]["required_status_checks"]);
        if rule["parameters"]["strict_required_status_checks_policy"] == true && !checks.is_empty()
        {
            up_to_date = Some(true);
        }
        required.extend(checks.iter().map(|check| check["context"].clone()));
    }
    let mut required_checks: Vec<String> = parse(&required.into())?;
    required_checks.sort_unstable();
    required_checks.dedup();
    let protected = branch["protected"] == true || !rulesets.is_empty();
    let queue =
        protected && !github.query(QUEUE, json!({ "branch": name }))?["mergeQueue"].is_null();
    Ok(Rules { protected, required_checks, up_to_date, queue })
}
