//! Issues on Gitea.

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Event, Gitea, Label, User, edits, reviews};
use crate::forge::http::{if_found, if_visible, parse};
use crate::forge::issues::{Act, History, IssueApi};
use crate::forge::threads::RawComment;
use crate::forge::{Blocker, Issue, IssueState, Result};

/// An issue that the token may not see comes with its fields empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    number: u64,
    title: String,
    body: String,
    state: String,
    user: Option<User>,
    /// Who wrote it on another forge, from which `user` imported it.
    original_author: String,
    labels: Option<Vec<Label>>,
    assignees: Option<Vec<User>>,
    comments: u64,
    updated_at: Timestamp,
    /// How often the body was edited. Gitea 1.25 does not say.
    content_version: Option<u64>,
    pull_request: Value,
    repository: Value,
}

impl Gitea {
    fn comment_url(&self, id: &str) -> Url {
        self.http.repo(&["issues", "comments", id.trim_start_matches("comment-")])
    }
}

impl IssueApi for Gitea {
    fn list_query(&self) -> &'static [(&'static str, &'static str)] {
        &[("type", "issues")]
    }

    fn is_same_label(&self, one: &str, other: &str) -> bool {
        one == other
    }

    fn parse_issue(&self, json: &Value) -> Result<Issue> {
        let it: Fields = parse(json)?;
        Ok(Issue {
            number: it.number,
            state: match it.state.as_str() {
                "closed" if it.pull_request["merged"] == false => IssueState::Dropped,
                "closed" => IssueState::Completed,
                _ => IssueState::Open,
            },
            labels: it.labels.into_iter().flatten().map(|label| label.name).collect(),
            assignees: it.assignees.into_iter().flatten().map(|user| user.login).collect(),
            repository: it.repository["full_name"].as_str().unwrap_or_default().to_owned(),
            is_pull_request: !it.pull_request.is_null(),
            author: it.user.filter(|_| it.original_author.is_empty()).map(|user| user.login),
            title: it.title,
            body: it.body,
            updated: it.updated_at,
            is_unedited: it.content_version == Some(0),
            comments: it.comments,
            may_have_blockers: true,
            may_have_sub_issues: false,
        })
    }

    fn inherited_labels(&self) -> Result<Vec<Value>> {
        let url = self.http.api(&["orgs", &self.owner, "labels"]);
        Ok(if_visible(self.http.list(url, None))?.unwrap_or_default())
    }

    fn history(&self, issue: &Issue, label: &str, by_writer: bool) -> Result<History> {
        let events = self.timeline(issue.number)?;
        let act = |event: &Event| Act {
            by: event.user.as_ref().map(|user| user.login.clone()),
            at: event.created_at,
        };
        // The text came with the list, so a label that is newer than the list vouches for another.
        let labelled = events.iter().rfind(|event| {
            (event.kind.as_str(), event.body.as_str()) == ("label", "1")
                && event.label.as_ref().is_some_and(|added| added.name == label)
                && event.created_at <= issue.updated
        });
        let of_title = events.iter().filter(|event| event.kind == "change_title").map(act);
        // Apart from its author, only those who may write to issues can edit a body.
        let of_body = if by_writer || issue.is_unedited {
            Some(Vec::new())
        } else {
            edits::by_author(self, issue.number)?
        };
        let by_author = |at| Act { by: issue.author.clone(), at };
        Ok(History {
            title: issue.title.clone(),
            body: issue.body.clone(),
            labelled: labelled.map(act),
            edits: of_body.map(|times| times.into_iter().map(by_author).chain(of_title).collect()),
        })
    }

    /// A repository that has dependencies switched off does not have the list.
    fn blockers(&self, issue: &Issue) -> Result<Vec<Blocker>> {
        let url = self.http.repo(&["issues", &issue.number.to_string(), "dependencies"]);
        let all: Vec<Value> = if_found(self.http.list(url, None))?.unwrap_or_default();
        all.iter().map(|json| Ok(Blocker::of(issue, self.parse_issue(json)?))).collect()
    }

    fn issue_comments(&self, number: u64, user: &str) -> Result<Vec<RawComment>> {
        reviews::conversation(&self.http, &number.to_string(), user)
    }

    fn edit_comment(&self, id: &str, body: &str) -> Result<()> {
        let fields = json!({ "body": body });
        self.http.write(Method::PATCH, self.comment_url(id), Some(fields)).map(drop)
    }

    fn delete_comment(&self, id: &str) -> Result<()> {
        self.http.write(Method::DELETE, self.comment_url(id), None).map(drop)
    }

    fn completion(&self) -> Value {
        json!({ "state": "closed" })
    }
}
