//! Requests to a forge's API: the token, redirects, paging, caching and rate limits.
//!
//! Nothing here sends a request again after a failure. The caller knows whether that is safe.

mod answer;
mod transport;

use std::collections::HashMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use praetor_core::sandbox::Upstream;
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use self::answer::Answer;
use self::transport::Keep;
pub(super) use self::transport::block_on;
use super::discovery::join;
use super::{Error, Kind, Repository, Result, Token};

/// GitHub asks for this much time between writes.
const WRITE_SPACING: Duration = Duration::from_secs(1);
const MAX_REDIRECTS: usize = 5;
pub(super) const MAX_PAGES: usize = 200;
const MAX_CACHE_BYTES: usize = 16 << 20;

/// The API of one repository's forge.
pub(super) struct Http {
    kind: Kind,
    /// The token goes only to addresses under this one.
    scope: Url,
    root: Url,
    repository: Url,
    token: Token,
    /// It is only ever read, so a panic cannot leave it half changed.
    upstream: AssertUnwindSafe<Upstream>,
    /// Held throughout a request, so that there is one at a time.
    session: Mutex<Session>,
}

#[derive(Default)]
struct Session {
    last_write: Option<Instant>,
    limited_until: Option<SystemTime>,
    /// How many requests in a row met a limit.
    limits_met: u32,
    /// Answers that have an `ETag`.
    cache: HashMap<Url, Answer>,
}

/// What a request does, which decides how it is paced and redirected.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Read,
    Write,
    /// Reads the last bytes of a file, which may be kept on another host.
    Download(usize),
}

impl Http {
    pub(super) fn new(repository: &Repository, token: Token, upstream: Upstream) -> Result<Self> {
        if token.site != repository.site {
            return Err(Error::setup(
                format!("the token is for {}, not for {}", token.site, repository.site),
                "find the token for this repository",
            ));
        }
        let (scope, root) = api_addresses(repository);
        Ok(Self {
            kind: repository.kind,
            repository: join(&root, ["repos", &repository.owner, &repository.name]),
            scope,
            root,
            token,
            upstream: AssertUnwindSafe(upstream),
            session: Mutex::default(),
        })
    }

    /// An address in the API.
    pub(super) fn api(&self, path: &[&str]) -> Url {
        join(&self.root, path.iter().copied())
    }

    /// An address in the repository's part of the API.
    pub(super) fn repo(&self, path: &[&str]) -> Url {
        join(&self.repository, path.iter().copied())
    }

    pub(super) fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.request(Method::GET, url, None, Purpose::Read)?.json()
    }

    /// Sends a change, once. After [`Error::Down`] it may or may not have been made.
    pub(super) fn write(&self, method: Method, url: Url, body: Option<Value>) -> Result<Value> {
        let answer = self.request(method, url, body.as_ref(), Purpose::Write)?;
        if answer.body.is_empty() { Ok(Value::Null) } else { answer.json() }
    }

    /// The last `limit` bytes of a text.
    pub(super) fn tail(&self, url: Url, limit: usize) -> Result<String> {
        let answer = self.request(Method::GET, url, None, Purpose::Download(limit))?;
        // A page that asks for a login.
        if answer.header("content-type").is_some_and(|kind| kind.starts_with("text/html")) {
            return Err(Error::NotFound("such file".to_owned()));
        }
        Ok(self.token.redact(&String::from_utf8_lossy(&answer.body)))
    }

    /// Every item of a list. `field` names the list where a page is an object.
    pub(super) fn list<T: DeserializeOwned>(
        &self,
        url: Url,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        self.list_until(url, field, |_| false)
    }

    /// The items of a list, up to the page after which there are `enough`.
    pub(super) fn list_until<T: DeserializeOwned>(
        &self,
        url: Url,
        field: Option<&str>,
        enough: impl Fn(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let size = if self.kind == Kind::GitHub { ("per_page", "100") } else { ("limit", "50") };
        let first = with_query(url, &[size]);
        let numbered = |number: usize| with_query(first.clone(), &[("page", &number.to_string())]);
        // Asked for no page in particular, Gitea gives some lists whole.
        let (mut url, mut items, mut previous) = (numbered(1), Vec::new(), Value::Null);
        for number in 1..=MAX_PAGES {
            let answer = self.request(Method::GET, url, None, Purpose::Read)?;
            let mut page: Value = answer.json()?;
            if let Some(field) = field {
                page = page.get_mut(field).map(Value::take).unwrap_or_default();
            }
            // Some of Gitea's lists ignore the page's number, and an empty one may be null.
            if page.is_null() || page == json!([]) || page == previous {
                return Ok(items);
            }
            items.extend(parse::<Vec<T>>(&page)?);
            previous = page;
            let is_whole =
                answer.number("x-total-count").is_some_and(|all| items.len() as u64 >= all);
            url = match answer.next_page() {
                _ if enough(&items) => return Ok(items),
                Some(next) if self.in_scope(&next) => next,
                // A forge behind a proxy links to another name of its own.
                Some(next) => {
                    let mut own = first.clone();
                    own.set_query(next.query());
                    own
                }
                // Gitea gives some of its paged lists no `Link`.
                None if self.kind == Kind::Gitea && !is_whole => numbered(number + 1),
                None => return Ok(items),
            };
        }
        Err(endless_list())
    }

    /// Runs a document of GitHub's GraphQL, and returns its `data`.
    pub(super) fn graphql(&self, document: &str, variables: Value) -> Result<Value> {
        let mut url = self.root.clone();
        url.set_path(&format!(
            "{}/graphql",
            self.root.path().trim_end_matches("/v3").trim_end_matches('/')
        ));
        let purpose = if document.starts_with("mutation") { Purpose::Write } else { Purpose::Read };
        let body = json!({ "query": document, "variables": variables });
        let mut answer: Value = self.request(Method::POST, url, Some(&body), purpose)?.json()?;
        Ok(answer.get_mut("data").map(Value::take).unwrap_or_default())
    }

    fn in_scope(&self, url: &Url) -> bool {
        let below = url.path().strip_prefix(self.scope.path().trim_end_matches('/'));
        url.origin() == self.scope.origin() && below.is_some_and(|rest| rest.starts_with('/'))
    }

    fn request(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
        purpose: Purpose,
    ) -> Result<Answer> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(until) = session.limited_until.filter(|until| *until > SystemTime::now()) {
            return Err(Error::Limited { until });
        }
        let is_spaced = purpose == Purpose::Write && self.kind == Kind::GitHub;
        if let Some(last) = session.last_write.filter(|_| is_spaced) {
            std::thread::sleep(WRITE_SPACING.saturating_sub(last.elapsed()));
        }
        let is_cached = method == Method::GET && purpose == Purpose::Read;
        let cached = session.cache.get(&url).filter(|_| is_cached);
        let etag = cached.and_then(|answer| answer.headers.get(header::ETAG));
        let answer = self.follow_redirects(&method, url.clone(), body, purpose, etag);
        let answer = answer.map(|new| cached.filter(|_| new.status == 304).cloned().unwrap_or(new));
        if is_spaced {
            session.last_write = Some(Instant::now());
        }
        let answer = answer?;
        let error = answer.error(&self.token, session.limits_met);
        if let Some(Error::Limited { until }) = error {
            session.limited_until = Some(until);
            session.limits_met = session.limits_met.saturating_add(1);
        } else {
            session.limits_met = 0;
        }
        if let Some(error) = error {
            return Err(error);
        }
        if is_cached && answer.headers.contains_key(header::ETAG) {
            if session.cache.values().map(|kept| kept.body.len()).sum::<usize>() > MAX_CACHE_BYTES {
                session.cache.clear();
            }
            session.cache.insert(url, answer.clone());
        }
        Ok(answer)
    }

    fn follow_redirects(
        &self,
        method: &Method,
        mut url: Url,
        body: Option<&Value>,
        purpose: Purpose,
        etag: Option<&HeaderValue>,
    ) -> Result<Answer> {
        let keep =
            if let Purpose::Download(limit) = purpose { Keep::Last(limit) } else { Keep::All };
        let mut has_left = false;
        for _ in 0..=MAX_REDIRECTS {
            let mut headers = if has_left { HeaderMap::new() } else { self.headers()? };
            headers.extend(etag.map(|etag| (header::IF_NONE_MATCH, etag.clone())));
            let answer = transport::send(&self.upstream, method, &url, headers, body, keep)?;
            // After a 302 or a 303 the write may have been made.
            let is_followed = matches!(answer.status, 301 | 307 | 308)
                || (matches!(answer.status, 302 | 303) && purpose != Purpose::Write);
            let Some(next) = answer.location().filter(|_| is_followed) else {
                return match answer.status {
                    // The other host's refusal says nothing about the token.
                    400..500 if has_left => Err(Error::NotFound("such file".to_owned())),
                    _ => Ok(answer),
                };
            };
            has_left |= !self.in_scope(&next);
            let may_leave = keep != Keep::All && ["https", url.scheme()].contains(&next.scheme());
            if has_left && !may_leave {
                let place = self.token.redact(&next.origin().ascii_serialization());
                return Err(Error::setup(
                    format!(
                        "the forge redirects to an address on {place}, where its token is not sent"
                    ),
                    "if the forge has moved, change the remote's URL and `forge-url`",
                ));
            }
            url = next;
        }
        Err(Error::Refused("it redirects in a circle".to_owned()))
    }

    fn headers(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        let (scheme, accept) = match self.kind {
            Kind::GitHub => {
                // Later versions drop `merge_commit_sha`.
                headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
                ("Bearer", "application/vnd.github+json")
            }
            Kind::Gitea | Kind::GitLab => ("token", "application/json"),
        };
        let mut authorization = HeaderValue::try_from(format!("{scheme} {}", self.token.secret))
            .map_err(|error| Error::Unauthorized(error.to_string()))?;
        authorization.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, authorization);
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        Ok(headers)
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.repository.as_str()).finish()
    }
}

/// Where the token may go, and the root of the REST API.
fn api_addresses(repository: &Repository) -> (Url, Url) {
    let (site, host) = (&repository.site, repository.site.host_str().unwrap_or_default());
    let mut own_host = site.clone();
    match repository.kind {
        Kind::GitHub
            if (host == "github.com" || host.ends_with(".ghe.com"))
                && own_host.set_host(Some(&format!("api.{host}"))).is_ok() =>
        {
            (own_host.clone(), own_host)
        }
        Kind::GitHub => (site.clone(), join(site, ["api", "v3"])),
        Kind::Gitea | Kind::GitLab => (site.clone(), join(site, ["api", "v1"])),
    }
}

pub(super) fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    url.query_pairs_mut().extend_pairs(pairs);
    url
}

/// Reads part of an answer. The error leaves the value out, since anyone may have written it.
pub(super) fn parse<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|_| answer::unreadable::<T>())
}

pub(super) fn endless_list() -> Error {
    Error::Refused(format!("one of its lists has more than {MAX_PAGES} pages"))
}

/// `None` for what does not exist, or what the token may not see.
pub(super) fn if_visible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_) | Error::Forbidden(_) | Error::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// `None` for what does not exist.
pub(super) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_forge_has_its_api_in_its_own_place() {
        for (remote, kind, root) in [
            ("git@github.com:o/r", Kind::GitHub, "https://api.github.com/"),
            ("https://acme.ghe.com/o/r", Kind::GitHub, "https://api.acme.ghe.com/"),
            ("https://git.test:8443/o/r", Kind::GitHub, "https://git.test:8443/api/v3"),
            ("http://git.test/code/o/r", Kind::Gitea, "http://git.test/code/api/v1"),
        ] {
            let repository = Repository::discover(remote, Some(kind), None).unwrap();
            assert_eq!(api_addresses(&repository).1.as_str(), root);
        }
    }
}
