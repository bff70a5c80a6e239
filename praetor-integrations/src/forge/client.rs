//! What is done the same way on every forge, and above all how a write is made only once.

use std::collections::HashMap;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Map, json};
use url::Url;

use super::http::{Http, if_visible, with_query};
use super::issues::{IssueApi, Memory};
use super::log::{plain_log, tail};
use super::text::{cut, inert};
use super::threads::{self, Marker, RawThread};
use super::{
    Check, CheckState, Error, Forge, MergeMethod, NewPullRequest, Place, PullRequest, Result,
    Rules, State, Status, Subject, Thread, Update,
};

/// GitHub takes 65,536 characters, and Gitea on MySQL as many bytes.
pub(crate) const MAX_BODY_BYTES: usize = 60_000;
const MAX_DESCRIPTION_BYTES: usize = 140;
/// How long someone's access is remembered.
const ACCESS_LIFETIME: Duration = Duration::from_secs(60);

/// The calls in which forges differ. Those that [`Forge`] has too mean the same.
pub(super) trait Api: IssueApi + Debug + Send + Sync + RefUnwindSafe {
    fn http(&self) -> &Http;
    fn user(&self) -> Result<String>;
    fn is_writer(&self, login: &str) -> Result<bool>;
    fn open_from(&self, head: &str) -> Result<Option<PullRequest>>;
    fn closed_from(&self, head: &str) -> Result<Option<PullRequest>>;
    /// Reads the forge's JSON for a pull request.
    fn pull_request(&self, json: &serde_json::Value) -> Result<PullRequest>;
    fn checks(&self, commit: &str) -> Result<Vec<Check>>;
    /// What a check found, apart from its log.
    fn findings(&self, check: &Check) -> Result<Vec<String>>;
    /// Where the log is, if the forge's own CI reported `check`.
    fn log_url(&self, check: &Check) -> Result<Option<Url>>;
    /// Everyone's comments. `user` is the token's owner.
    fn threads(&self, number: u64, user: &str) -> Result<Vec<RawThread>>;
    /// Posts under a line comment. Returns false if the forge cannot do that now.
    fn reply(&self, number: u64, thread: &RawThread, body: &str) -> Result<bool>;
    /// For an open pull request whose head was just seen to be `head`.
    fn auto_merge(&self, number: u64, head: &str, method: MergeMethod) -> Result<()>;
    fn cancel_auto_merge(&self, number: u64) -> Result<()>;
    fn has_dropped_auto_merge(&self, number: u64) -> Result<bool>;
    fn rules(&self, branch: &str) -> Result<Rules>;
}

#[derive(Debug)]
pub(super) struct Client<A> {
    pub(super) api: A,
    user: OnceLock<String>,
    writers: Mutex<HashMap<String, (Instant, bool)>>,
    /// Held from looking for a comment until it is posted.
    pub(super) posting: Mutex<()>,
    pub(super) issues: Memory,
}

impl<A: Api> Client<A> {
    pub(super) fn new(api: A) -> Self {
        Self {
            api,
            user: OnceLock::new(),
            writers: Mutex::default(),
            posting: Mutex::default(),
            issues: Memory::default(),
        }
    }

    pub(super) fn is_writer(&self, login: &str) -> Result<bool> {
        let mut known = self.writers.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, (asked, _)| asked.elapsed() < ACCESS_LIFETIME);
        if let Some((_, is_writer)) = known.get(login) {
            return Ok(*is_writer);
        }
        let is_writer = self.api.is_writer(login)?;
        known.insert(login.to_owned(), (Instant::now(), is_writer));
        Ok(is_writer)
    }

    fn patch(&self, number: u64, fields: serde_json::Value) -> Result<()> {
        let http = self.api.http();
        http.write(Method::PATCH, http.repo(&["pulls", &number.to_string()]), Some(fields))
            .map(drop)
    }

    fn post(&self, number: u64, thread: Option<&Thread>, key: &str, body: &str) -> Result<()> {
        let marker = Marker::new(key, thread.map(|thread| thread.id.as_str()))?;
        let _posting = self.posting.lock().unwrap_or_else(PoisonError::into_inner);
        let user = self.user()?;
        let all = self.api.threads(number, &user)?;
        if threads::has_key(&all, key) {
            return Ok(());
        }
        let body = cut(&format!("{marker}\n\n{body}"), MAX_BODY_BYTES);
        let send = || {
            let on_line = all.iter().find(|raw| {
                thread.is_some_and(|thread| thread.id == raw.id)
                    && matches!(raw.subject, Subject::Line { .. })
            });
            if on_line.map_or(Ok(false), |raw| self.api.reply(number, raw, &body))? {
                return Ok(());
            }
            let http = self.api.http();
            let url = http.repo(&["issues", &number.to_string(), "comments"]);
            http.write(Method::POST, url, Some(json!({ "body": body }))).map(drop)
        };
        let is_posted =
            || Ok(threads::has_key(&self.api.threads(number, &user)?, key).then_some(()));
        unless_done(send(), is_posted)
    }
}

/// The result of a write, or what `look` finds if the write failed and yet may have been made.
pub(super) fn unless_done<T>(
    written: Result<T>,
    look: impl FnOnce() -> Result<Option<T>>,
) -> Result<T> {
    match written {
        // A refusal may be of a duplicate, when an earlier request arrived late.
        Err(error @ (Error::Down(_) | Error::Refused(_))) => look().ok().flatten().ok_or(error),
        other => other,
    }
}

impl<A: Api> Forge for Client<A> {
    fn user(&self) -> Result<String> {
        if let Some(user) = self.user.get() {
            return Ok(user.clone());
        }
        let user = self.api.user()?;
        Ok(self.user.get_or_init(|| user).clone())
    }

    fn find(&self, head: &str) -> Result<Option<PullRequest>> {
        match self.api.open_from(head)? {
            None => self.api.closed_from(head),
            open => Ok(open),
        }
    }

    fn is_in_use(&self, branch: &str) -> Result<bool> {
        let http = self.api.http();
        let url = with_query(http.repo(&["pulls"]), &[("state", "open"), ("base", branch)]);
        // Gitea ignores that filter.
        let open: Vec<serde_json::Value> = http.list(url, None)?;
        Ok(open.iter().any(|it| it["base"]["ref"] == branch)
            || self.api.open_from(branch)?.is_some())
    }

    fn create(&self, new: &NewPullRequest<'_>) -> Result<PullRequest> {
        if let Some(open) = self.api.open_from(new.head)? {
            return Ok(open);
        }
        let (title, body) = (inert(new.title, Place::Title), cut(new.body, MAX_BODY_BYTES));
        let fields = json!({ "head": new.head, "base": new.base, "title": title, "body": body });
        let http = self.api.http();
        let created = http.write(Method::POST, http.repo(&["pulls"]), Some(fields));
        let created = created.and_then(|json| self.api.pull_request(&json));
        unless_done(created, || self.api.open_from(new.head))
    }

    fn read(&self, number: u64) -> Result<PullRequest> {
        let http = self.api.http();
        self.api.pull_request(&http.get(http.repo(&["pulls", &number.to_string()]))?)
    }

    fn update(&self, number: u64, update: &Update<'_>) -> Result<()> {
        let fields = [
            ("title", update.title.map(|title| inert(title, Place::Title))),
            ("body", update.body.map(|body| cut(body, MAX_BODY_BYTES))),
            ("base", update.base.map(str::to_owned)),
        ];
        let set = fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let set: Map<_, _> = set.collect();
        if set.is_empty() { Ok(()) } else { self.patch(number, set.into()) }
    }

    fn close(&self, number: u64) -> Result<()> {
        let is_over = || Ok((self.read(number)?.state != State::Open).then_some(()));
        match is_over()? {
            Some(()) => Ok(()),
            None => unless_done(self.patch(number, json!({ "state": "closed" })), is_over),
        }
    }

    fn set_status(&self, commit: &str, status: &Status<'_>) -> Result<()> {
        let state = match status.state {
            CheckState::Passed => "success",
            CheckState::Pending => "pending",
            CheckState::Failed => "failure",
        };
        // GitHub refuses a description with a character of four bytes.
        let description =
            status.description.replace(|c: char| c.is_control() || c.len_utf8() > 3, " ");
        let description = cut(&description, MAX_DESCRIPTION_BYTES);
        let fields = json!({ "state": state, "context": status.name, "description": description });
        let http = self.api.http();
        http.write(Method::POST, http.repo(&["statuses", commit]), Some(fields)).map(drop)
    }

    fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        self.api.checks(commit)
    }

    fn failure_log(&self, check: &Check, limit: usize) -> Result<String> {
        // Times and colours take much of a log, and the steps that clean up come last.
        let bytes = limit.saturating_mul(4).saturating_add(1 << 18);
        let log = match self.api.log_url(check)? {
            Some(url) => if_visible(self.api.http().tail(url, bytes))?,
            None => None,
        };
        let log = plain_log(&log.unwrap_or_default());
        let mut parts = vec![check.description.clone()];
        parts.extend(if_visible(self.api.findings(check))?.unwrap_or_default());
        let summary = plain_log(&parts.join("\n"));
        if log.is_empty() {
            return Ok(cut(&summary, limit));
        }
        let summary = cut(&summary, limit / 2);
        let log = tail(&log, limit.saturating_sub(summary.len() + 2));
        Ok(format!("{summary}\n\n{log}").trim().to_owned())
    }

    fn threads(&self, number: u64) -> Result<Vec<Thread>> {
        threads::of_writers(self.api.threads(number, &self.user()?)?, |login| self.is_writer(login))
    }

    fn reply(&self, number: u64, thread: &Thread, key: &str, body: &str) -> Result<()> {
        self.post(number, Some(thread), key, body)
    }

    fn comment(&self, number: u64, key: &str, body: &str) -> Result<()> {
        self.post(number, None, key, body)
    }

    fn auto_merge(&self, number: u64, head: &str, method: MergeMethod) -> Result<()> {
        let pull = self.read(number)?;
        match pull.state {
            State::Merged => Ok(()),
            State::Closed => Err(Error::Refused(format!("pull request {number} is closed"))),
            State::Open if pull.head_commit != head => Err(Error::Refused(format!(
                "the head of pull request {number} is {}, not {head}",
                pull.head_commit
            ))),
            State::Open => {
                // A token that may not merge is good for all else.
                let asked = self.api.auto_merge(number, head, method).map_err(Error::into_refusal);
                unless_done(asked, || Ok((self.read(number)?.state == State::Merged).then_some(())))
            }
        }
    }

    fn cancel_auto_merge(&self, number: u64) -> Result<()> {
        self.api.cancel_auto_merge(number)
    }

    fn has_dropped_auto_merge(&self, number: u64) -> Result<bool> {
        // The merge itself ends the request too.
        Ok(self.api.has_dropped_auto_merge(number)? && self.read(number)?.state == State::Open)
    }

    fn rules(&self, branch: &str) -> Result<Rules> {
        self.api.rules(branch)
    }
}
