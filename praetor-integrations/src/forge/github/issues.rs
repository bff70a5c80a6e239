//! Issues on GitHub. Lists come from REST, whose answers are cached. Only GraphQL says who edited.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitHub;
use super::posts::{Actor, Post, all_nodes, person, with_post};
use crate::forge::http::{if_found, parse};
use crate::forge::issues::{Act, History, IssueApi};
use crate::forge::threads::RawComment;
use crate::forge::{Blocker, Issue, IssueState, Result};

/// The text comes in one answer with the events, so no label can fall between the two.
const HISTORY: &str =
    "query IssueHistory($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    title body lastEditedAt editor { __typename login }
    userContentEdits(first: 100, after: $after) { pageInfo { hasNextPage endCursor }
      nodes { editedAt editor { __typename login } } }
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes { __typename
      ... on LabeledEvent { createdAt actor { __typename login } label { name } }
      ... on RenamedTitleEvent { createdAt actor { __typename login } } } } } } }";

const COMMENTS: &str = with_post!(
    "query IssueComments($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    comments(first: 100, after: $after) { pageInfo { hasNextPage endCursor }
      nodes { ...Post isMinimized } } } } }"
);

const EDIT: &str = "mutation EditComment($id: ID!, $body: String!) {
  updateIssueComment(input: { id: $id, body: $body }) { clientMutationId } }";

const DELETE: &str = "mutation DeleteComment($id: ID!) {
  deleteIssueComment(input: { id: $id }) { clientMutationId } }";

#[derive(Deserialize)]
struct Fields {
    number: u64,
    repository_url: String,
    title: String,
    body: Option<String>,
    state: String,
    state_reason: Option<String>,
    user: Option<User>,
    /// Each is an object or a name.
    labels: Vec<Value>,
    assignees: Option<Vec<User>>,
    comments: u64,
    updated_at: Timestamp,
    pull_request: Option<Value>,
    #[serde(default)]
    issue_dependencies_summary: Value,
    #[serde(default)]
    sub_issues_summary: Value,
}

#[derive(Deserialize)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Text {
    title: String,
    body: String,
    last_edited_at: Option<Timestamp>,
    editor: Option<Actor>,
}

/// A label, a new title, or an edit of the body.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(default, rename = "__typename")]
    kind: String,
    #[serde(alias = "editedAt")]
    created_at: Timestamp,
    #[serde(alias = "editor")]
    actor: Option<Actor>,
    #[serde(default)]
    label: Value,
}

impl Event {
    fn act(&self) -> Act {
        Act { by: person(&self.actor), at: self.created_at }
    }
}

impl GitHub {
    fn query_issue(&self, document: &str, number: u64, after: Option<String>) -> Result<Value> {
        Ok(self.query(document, json!({ "number": number, "after": after }))?["issue"].clone())
    }

    /// The issues in a list below `issue`. An older Enterprise Server does not have these lists.
    fn related(&self, issue: &Issue, list: &[&str]) -> Result<Vec<Blocker>> {
        let url = self.http.repo(&[&["issues", &issue.number.to_string()], list].concat());
        let all: Vec<Value> = if_found(self.http.list(url, None))?.unwrap_or_default();
        all.iter().map(|json| Ok(Blocker::of(issue, self.parse_issue(json)?))).collect()
    }
}

impl IssueApi for GitHub {
    fn list_query(&self) -> &'static [(&'static str, &'static str)] {
        &[("sort", "created"), ("direction", "asc")]
    }

    fn is_same_label(&self, one: &str, other: &str) -> bool {
        one.to_lowercase() == other.to_lowercase()
    }

    fn parse_issue(&self, json: &Value) -> Result<Issue> {
        let it: Fields = parse(json)?;
        let name = |label: &Value| Some(label.as_str().or(label["name"].as_str())?.to_owned());
        let mut path: Vec<_> = it.repository_url.rsplit('/').take(2).collect();
        path.reverse();
        Ok(Issue {
            is_unedited: false,
            number: it.number,
            state: match (it.state.as_str(), it.state_reason.as_deref()) {
                ("closed", None | Some("completed")) => IssueState::Completed,
                ("closed", _) => IssueState::Dropped,
                _ => IssueState::Open,
            },
            labels: it.labels.iter().filter_map(name).collect(),
            assignees: it.assignees.into_iter().flatten().map(|user| user.login).collect(),
            repository: path.join("/"),
            is_pull_request: it.pull_request.is_some(),
            author: it.user.filter(|user| user.kind == "User").map(|user| user.login),
            title: it.title,
            body: it.body.unwrap_or_default(),
            updated: it.updated_at,
            comments: it.comments,
            may_have_blockers: it.issue_dependencies_summary["total_blocked_by"] != 0,
            may_have_sub_issues: it.sub_issues_summary["total"] != 0,
        })
    }

    fn inherited_labels(&self) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    /// If a hundred events have come since the label, the label is not found.
    fn history(&self, issue: &Issue, label: &str, _: bool) -> Result<History> {
        let fetch = |after| self.query_issue(HISTORY, issue.number, after);
        let first = fetch(None)?;
        let Text { title, body, last_edited_at, editor } = parse(&first)?;
        let of_body: Vec<Event> = match &first["userContentEdits"] {
            Value::Null => Vec::new(),
            page => all_nodes(parse(page)?, |after| Ok(fetch(after)?["userContentEdits"].clone()))?,
        };
        let events: Vec<Option<Event>> = parse(&first["timelineItems"]["nodes"])?;
        let (labels, of_title): (Vec<_>, Vec<_>) =
            events.iter().flatten().partition(|event| event.kind == "LabeledEvent");
        let labelled = labels.into_iter().rfind(|event| {
            event.label["name"].as_str().is_some_and(|name| self.is_same_label(name, label))
        });
        let last_edit = last_edited_at.map(|at| Act { by: person(&editor), at });
        let edits = of_body.iter().chain(of_title).map(Event::act).chain(last_edit).collect();
        Ok(History { title, body, labelled: labelled.map(Event::act), edits: Some(edits) })
    }

    fn blockers(&self, issue: &Issue) -> Result<Vec<Blocker>> {
        let mut blockers = Vec::new();
        if issue.may_have_blockers {
            blockers = self.related(issue, &["dependencies", "blocked_by"])?;
        }
        if issue.may_have_sub_issues {
            let parts = self.related(issue, &["sub_issues"])?;
            blockers.extend(parts.into_iter().filter(|part| part.state != IssueState::Dropped));
        }
        Ok(blockers)
    }

    fn issue_comments(&self, number: u64, _: &str) -> Result<Vec<RawComment>> {
        let fetch = |after| Ok(self.query_issue(COMMENTS, number, after)?["comments"].clone());
        let posts: Vec<Post> = all_nodes(parse(&fetch(None)?)?, fetch)?;
        Ok(posts.into_iter().map(RawComment::from).collect())
    }

    fn edit_comment(&self, id: &str, body: &str) -> Result<()> {
        self.http.graphql(EDIT, json!({ "id": id, "body": body })).map(drop)
    }

    fn delete_comment(&self, id: &str) -> Result<()> {
        self.http.graphql(DELETE, json!({ "id": id })).map(drop)
    }

    fn completion(&self) -> Value {
        json!({ "state": "closed", "state_reason": "completed" })
    }
}
