//! What the broker may relay, and who gets to look at it.

use std::fmt;
use std::sync::Arc;

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Uri};
use reqwest::Url;

use crate::Error;

/// A way from the sandbox to one HTTP API. It relays nothing until [`Route::allow`] says so.
#[derive(Clone)]
#[must_use]
pub struct Route {
    pub(super) base: Url,
    pub(super) origin: Uri,
    pub(super) allowed: Vec<(Method, String)>,
    pub(super) credential: Option<Credential>,
    pub(super) headers: HeaderMap,
    pub(super) inspector: Option<Arc<dyn Inspector>>,
    /// The first invalid argument given to a builder method. It is reported when the route is
    /// opened.
    pub(super) builder_error: Option<String>,
}

#[derive(Clone)]
pub(super) struct Credential {
    pub(super) header: HeaderName,
    pub(super) prefix: String,
    pub(super) value: HeaderValue,
}

impl Route {
    /// A route to an `http` or `https` URL, whose path and query go in front of each request's.
    pub fn new(upstream_base_url: &str) -> Result<Self, Error> {
        // The URL is not quoted, in case it holds a secret.
        let invalid =
            |why: &dyn fmt::Display| Error::Invalid(format!("invalid upstream URL: {why}"));
        let base = Url::parse(upstream_base_url).map_err(|error| invalid(&error))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        if !base.username().is_empty() || base.password().is_some() {
            return Err(invalid(&"it must not hold a user name or password"));
        }
        let origin =
            base.origin().ascii_serialization().parse().map_err(|error| invalid(&error))?;
        Ok(Self {
            base,
            origin,
            allowed: Vec::new(),
            credential: None,
            headers: HeaderMap::new(),
            inspector: None,
            builder_error: None,
        })
    }

    /// Relays requests with this method and exactly this path, whatever their query. One `*` may
    /// stand for a name of letters, digits, `-`, `_` and `.` that starts with a letter or digit.
    /// In its place `**` also admits `:`, `@` and `%2F`, as clouds name models, but no `..`.
    pub fn allow(mut self, method: &str, path: &str) -> Self {
        match method.to_ascii_uppercase().parse() {
            Ok(method) if path.starts_with('/') => self.allowed.push((method, path.to_owned())),
            _ => {
                self.set_error(format!("{method:?} {path:?} is not a method and an absolute path"))
            }
        }
        self
    }

    /// Sends `header_name: <value_prefix><secret>` upstream. A command must send the same header
    /// with its [placeholder](Endpoint::placeholder) in place of the secret.
    ///
    /// A route with no credential takes the placeholder as a bearer token or in `x-api-key`.
    pub fn credential(
        mut self,
        header_name: impl AsRef<str>,
        value_prefix: impl AsRef<str>,
        secret: impl AsRef<str>,
    ) -> Self {
        let (name, prefix) = (header_name.as_ref(), value_prefix.as_ref().to_owned());
        match (name.parse(), HeaderValue::try_from(format!("{prefix}{}", secret.as_ref().trim()))) {
            (Ok(header), Ok(mut value)) => {
                value.set_sensitive(true);
                self.credential = Some(Credential { header, prefix, value });
            }
            (Err(_), _) => self.set_error("the credential's header name is not valid".to_owned()),
            (_, Err(_)) => {
                self.set_error("the key holds a character that no header can".to_owned())
            }
        }
        self
    }

    /// Sends this header upstream, in place of any that a command sends by that name. Like the
    /// credential, its value stays outside the sandbox.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        match (name.parse::<HeaderName>(), HeaderValue::try_from(value)) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                self.headers.insert(name, value);
            }
            _ => self.set_error("an added header is not valid".to_owned()),
        }
        self
    }

    /// Shows each request to `inspector` before it leaves.
    pub fn inspect(mut self, inspector: Arc<dyn Inspector>) -> Self {
        self.inspector = Some(inspector);
        self
    }

    fn set_error(&mut self, builder_error: String) {
        self.builder_error.get_or_insert(builder_error);
    }

    pub(super) fn allows(&self, method: &Method, path: &str) -> bool {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_cloud_name = |name: &str| {
            !name.contains("..") && is_name(&name.replace("%2F", "_").replace([':', '@'], "_"))
        };
        let fits = |allowed: &str| match allowed.split_once('*') {
            Some((start, end)) => {
                let name = |end| path.strip_prefix(start)?.strip_suffix(end);
                match end.strip_prefix('*') {
                    Some(end) => name(end).is_some_and(is_cloud_name),
                    None => name(end).is_some_and(is_name),
                }
            }
            None => allowed == path,
        };
        self.allowed
            .iter()
            .any(|(allowed_method, allowed)| allowed_method == method && fits(allowed))
    }

    pub(super) fn url_for(&self, request: &Uri) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path().trim_end_matches('/'), request.path()));
        let query: Vec<_> = self.base.query().into_iter().chain(request.query()).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        url
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut route = f.debug_struct("Route");
        route.field("origin", &self.origin).field("allowed", &self.allowed).finish_non_exhaustive()
    }
}

/// Sees a route's requests, to meter them or to refuse some. It runs on the host's runtime.
pub trait Inspector: Send + Sync {
    /// Sees the allowed path, without its query, and the whole uncompressed body. An `Err` is sent
    /// back as a 403 with that text, and nothing goes upstream.
    fn request(&self, path: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String>;
}

/// Watches one response. It is dropped when the response ends, however that happens, and without
/// any call if the upstream was not reached.
pub trait Observer: Send {
    /// Called once, before any chunk. Header names are in lower case.
    fn status(&mut self, status: u16, headers: &[(String, String)]);
    /// Called with each piece of the uncompressed body, before the command gets it.
    fn chunk(&mut self, bytes: &[u8]);
}

/// What a command needs in order to use a [`Route`].
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(super) url: String,
    pub(super) placeholder: String,
}

impl Endpoint {
    /// `http://127.0.0.1:PORT`, to use inside in place of the upstream's base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The token to use in place of the key. It also tells a sandbox's routes apart, as they share
    /// one port, and is worth nothing once the sandbox has stopped.
    pub fn placeholder(&self) -> &str {
        &self.placeholder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_one_plain_name() {
        let route = Route::new("http://a.invalid").unwrap().allow("POST", "/models/*/run");
        let allows = |name: &str| route.allows(&Method::POST, &format!("/models/{name}/run"));
        assert!(allows("some-model_2.5"));
        for name in ["", "*", "..", "a/b", "a/../../files", "a%2Fb", "a\\b", "a:delete"] {
            assert!(!allows(name), "{name}");
        }
        assert!(!route.allows(&Method::GET, "/models/a/run"));
    }

    #[test]
    fn two_stars_stand_for_a_clouds_name() {
        let route = Route::new("http://a.invalid").unwrap().allow("POST", "/models/**/run");
        let allows = |name: &str| route.allows(&Method::POST, &format!("/models/{name}/run"));
        assert!(allows("eu.maker.model-v1:0") && allows("model@2025") && allows("arn:a:b%2Fc"));
        for name in ["", "a/b", "a%2F..%2Fb", "a%2F%2E%2E", "a%252F", "a\\b"] {
            assert!(!allows(name), "{name}");
        }
    }
}
