//! Reaching a provider from a sandbox that never holds the key.

use std::fmt;
use std::sync::Arc;

/// Requests that the host forwards to a provider, adding the real credential.
#[derive(Clone)]
#[non_exhaustive]
pub struct Route {
    /// The provider's base URL.
    pub upstream: String,
    /// The methods and exact paths, below the base URL, that are forwarded.
    pub allowed: Vec<(String, String)>,
    /// The header that carries the credential.
    pub header: String,
    /// What precedes the credential in that header, such as `Bearer `.
    pub prefix: String,
    /// The credential. If it is empty, none is sent to the provider.
    pub secret: String,
    /// Further headers that the host adds. Their values may be secrets too.
    pub headers: Vec<(String, String)>,
    /// Vets requests and reads responses.
    pub inspector: Option<Arc<dyn Inspector>>,
}

impl Route {
    /// A route that allows nothing yet and sends `secret` as a bearer token.
    pub fn new(upstream: impl Into<String>, secret: impl Into<String>) -> Self {
        Self {
            upstream: upstream.into(),
            allowed: Vec::new(),
            header: "authorization".into(),
            prefix: "Bearer ".into(),
            secret: secret.into(),
            headers: Vec::new(),
            inspector: None,
        }
    }

    /// Forwards one method and path. One `*` in the path stands for a plain name, such as a model's,
    /// and `**` for a cloud's name of a model, which may also hold `:`, `@` and `%2F`.
    pub fn allow(mut self, method: &str, path: &str) -> Self {
        self.allowed.push((method.into(), path.into()));
        self
    }

    /// Sends the credential bare in this header.
    pub fn in_header(mut self, name: &str) -> Self {
        self.header = name.into();
        self.prefix.clear();
        self
    }

    /// Adds a header to each request, in place of any that the confined process sends by that name.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Shows each request to `inspector` first.
    pub fn inspect(mut self, inspector: impl Inspector + 'static) -> Self {
        self.inspector = Some(Arc::new(inspector));
        self
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Route").field("allowed", &self.allowed).finish_non_exhaustive()
    }
}

/// Where a confined process finds a [`Route`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Endpoint {
    /// The base URL to use in place of the provider's.
    pub url: String,
    /// The key to use in place of the real one.
    pub placeholder: String,
}

impl Endpoint {
    /// For implementations of [`Launcher::route`](crate::Launcher::route).
    pub fn new(url: impl Into<String>, placeholder: impl Into<String>) -> Self {
        Self { url: url.into(), placeholder: placeholder.into() }
    }
}

/// The part of a [`Route`] that knows the provider's wire format.
pub trait Inspector: Send + Sync {
    /// Refuses a request with a reason, or lets it pass and optionally watches the response.
    fn request(&self, path: &str, body: &[u8]) -> Result<Option<Box<dyn Observer>>, String>;
}

/// Watches one response. It is dropped when the response ends.
pub trait Observer: Send {
    /// The status and headers.
    fn status(&mut self, status: u16, headers: &[(String, String)]);
    /// The next part of the body.
    fn chunk(&mut self, bytes: &[u8]);
}
