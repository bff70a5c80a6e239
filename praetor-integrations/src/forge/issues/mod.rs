//! Issues, in terms that every forge shares, and what is done with them the same way everywhere.

mod model;
mod trust;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

pub(super) use self::model::{Act, History};
pub use self::model::{Blocker, Distrust, Issue, IssueState, IssueText, Reading};
use super::client::{Api, Client, MAX_BODY_BYTES, unless_done};
use super::http::{if_found, parse, with_query};
use super::text::cut;
use super::threads::{Marker, RawComment};
use super::{Forge, Result};

/// Forges keep time in seconds, so an issue can change twice at one `updated_at`. What was read
/// sooner than this after that time is read again. It leaves room for clocks that differ.
const SETTLING_TIME: SignedDuration = SignedDuration::from_secs(60);

/// The issues of one repository. Its calls block and may be repeated, as those of [`Forge`] do.
pub trait IssueTracker {
    /// The open issues that have `label`, oldest first, and no pull requests.
    fn labelled(&self, label: &str) -> Result<Vec<Issue>>;

    /// Whether the repository offers `label`, as far as the token can see.
    fn has_label(&self, label: &str) -> Result<bool>;

    /// What may reach a model of an issue that [`labelled`](Self::labelled) gave: nothing, unless a
    /// writer applied `label` and only writers have edited the title and the body since.
    fn read_issue(&self, issue: &Issue, label: &str) -> Result<Reading>;

    /// What an issue waits for, finished or not: its blockers, and its sub-issues that are not dropped.
    fn blockers(&self, issue: &Issue) -> Result<Vec<Blocker>>;

    /// An issue as it is now. `None` if it was deleted or moved away, or is a pull request.
    fn issue(&self, number: u64) -> Result<Option<Issue>>;

    /// Leaves the token's owner with one comment under `key` on an issue, which says `body`.
    fn keep_comment(&self, number: u64, key: &str, body: &str) -> Result<()>;

    /// Closes an open issue as completed. Gitea refuses while one of its blockers is open.
    fn complete(&self, number: u64) -> Result<()>;

    /// Opens a closed issue again.
    fn reopen(&self, number: u64) -> Result<()>;
}

/// The calls on issues in which forges differ. Those that [`IssueTracker`] has too mean the same.
pub(super) trait IssueApi {
    /// What a list of issues takes besides the label and the state.
    fn list_query(&self) -> &'static [(&'static str, &'static str)];
    fn is_same_label(&self, one: &str, other: &str) -> bool;
    /// Reads the forge's JSON for an issue.
    fn parse_issue(&self, json: &Value) -> Result<Issue>;
    /// The labels that the repository has from its organisation.
    fn inherited_labels(&self) -> Result<Vec<Value>>;
    /// `by_writer` says whether the issue's author may write.
    fn history(&self, issue: &Issue, label: &str, by_writer: bool) -> Result<History>;
    fn blockers(&self, issue: &Issue) -> Result<Vec<Blocker>>;
    /// Everyone's comments, oldest first. `user` is the token's owner.
    fn issue_comments(&self, number: u64, user: &str) -> Result<Vec<RawComment>>;
    fn edit_comment(&self, id: &str, body: &str) -> Result<()>;
    fn delete_comment(&self, id: &str) -> Result<()>;
    /// The fields that close an issue as completed.
    fn completion(&self) -> Value;
}

/// What was read of each listed issue. Who may write is asked anew each time.
#[derive(Debug, Default)]
pub(super) struct Memory(Mutex<HashMap<u64, Known>>);

#[derive(Debug)]
struct Known {
    /// The issue as it was listed, the label, and whether its author could write.
    asked: (Issue, String, bool),
    is_settled: bool,
    history: History,
    comments: Vec<RawComment>,
}

impl<A: Api> IssueTracker for Client<A> {
    fn labelled(&self, label: &str) -> Result<Vec<Issue>> {
        let http = self.api.http();
        let url = with_query(http.repo(&["issues"]), &[("labels", label), ("state", "open")]);
        // A new issue can push another onto a second page too.
        let mut issues = BTreeMap::new();
        for json in http.list::<Value>(with_query(url, self.api.list_query()), None)? {
            let mut issue = self.api.parse_issue(&json)?;
            let labels = issue.labels.len();
            issue.labels.retain(|name| !self.api.is_same_label(name, label));
            // Asked for a label that does not exist, Gitea lists every issue.
            let is_labelled = issue.labels.len() < labels;
            if is_labelled && !issue.is_pull_request && issue.state == IssueState::Open {
                issues.insert(issue.number, issue);
            }
        }
        let mut memory = self.issues.0.lock().unwrap_or_else(PoisonError::into_inner);
        memory.retain(|number, _| issues.contains_key(number));
        Ok(issues.into_values().collect())
    }

    fn has_label(&self, label: &str) -> Result<bool> {
        let is_among = |labels: Vec<Value>| {
            let mut names = labels.iter().filter_map(|label| label["name"].as_str());
            names.any(|name| self.api.is_same_label(name, label))
        };
        let http = self.api.http();
        Ok(is_among(http.list(http.repo(&["labels"]), None)?)
            || is_among(self.api.inherited_labels()?))
    }

    fn read_issue(&self, issue: &Issue, label: &str) -> Result<Reading> {
        let by_writer = issue.author.as_deref().map_or(Ok(false), |login| self.is_writer(login))?;
        let asked = (issue.clone(), label.to_owned(), by_writer);
        let mut memory = self.issues.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = match memory.remove(&issue.number) {
            Some(known) if known.is_settled && known.asked == asked => known,
            _ => {
                let is_settled = Timestamp::now().duration_since(issue.updated) > SETTLING_TIME;
                let history = self.api.history(issue, label, by_writer)?;
                let comments = match issue.comments {
                    0 => Vec::new(),
                    _ => self.api.issue_comments(issue.number, &self.user()?)?,
                };
                // The record of edits may be out of reach only for now.
                let is_settled = is_settled && history.edits.is_some();
                Known { asked, is_settled, history, comments }
            }
        };
        let Known { history, comments, .. } = memory.entry(issue.number).or_insert(known);
        trust::read(history, comments, by_writer, |login| self.is_writer(login))
    }

    fn blockers(&self, issue: &Issue) -> Result<Vec<Blocker>> {
        self.api.blockers(issue)
    }

    fn issue(&self, number: u64) -> Result<Option<Issue>> {
        let http = self.api.http();
        let found = if_found(http.get(http.repo(&["issues", &number.to_string()])))?;
        let found = found.map(|json| self.api.parse_issue(&json)).transpose()?;
        // This fails if the token has lost sight of the whole repository.
        let name: String = parse(&http.get::<Value>(http.repo(&[]))?["full_name"])?;
        Ok(found.filter(|issue| !issue.is_pull_request && issue.repository == name))
    }

    fn keep_comment(&self, number: u64, key: &str, body: &str) -> Result<()> {
        let body = cut(&format!("{}\n\n{body}", Marker::new(key, None)?), MAX_BODY_BYTES);
        let _posting = self.posting.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = || {
            let mut comments = self.api.issue_comments(number, &self.user()?)?;
            comments.retain(|comment| comment.has_key(key));
            Ok(comments)
        };
        let says_it = |comment: &RawComment| comment.text.trim_end() == body.trim_end();
        let comments = kept()?;
        let Some((first, doubles)) = comments.split_first() else {
            let http = self.api.http();
            let url = http.repo(&["issues", &number.to_string(), "comments"]);
            let posted = http.write(Method::POST, url, Some(json!({ "body": body }))).map(drop);
            return unless_done(posted, || Ok(kept()?.iter().any(says_it).then_some(())));
        };
        if !says_it(first) {
            self.api.edit_comment(&first.id, &body)?;
        }
        // A request that timed out can still arrive, after the one that replaced it.
        doubles
            .iter()
            .try_for_each(|double| if_found(self.api.delete_comment(&double.id)).map(drop))
    }

    fn complete(&self, number: u64) -> Result<()> {
        self.set_open(number, false)
    }

    fn reopen(&self, number: u64) -> Result<()> {
        self.set_open(number, true)
    }
}

impl<A: Api> Client<A> {
    fn set_open(&self, number: u64, is_open: bool) -> Result<()> {
        let http = self.api.http();
        let url = http.repo(&["issues", &number.to_string()]);
        let fields = if is_open { json!({ "state": "open" }) } else { self.api.completion() };
        let changed = http.write(Method::PATCH, url, Some(fields)).map(drop);
        let is_so = |issue: &Issue| (issue.state == IssueState::Open) == is_open;
        unless_done(changed, || Ok(self.issue(number)?.filter(is_so).map(drop)))
    }
}
