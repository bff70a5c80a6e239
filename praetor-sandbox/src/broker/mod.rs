//! The credential broker: relays chosen requests, and adds the real key, which commands never see.
//!
//! All of a sandbox's routes share one listener. Landlock's port rules are fixed when the sandbox
//! starts, and this way routes can still be added afterwards.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod observed;
mod route;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode};
use tokio::sync::{OnceCell, Semaphore};

use self::observed::Observed;
pub use self::route::{Endpoint, Inspector, Observer, Route};
use crate::http::{self, Outcome, Rejection, Server};
use crate::{Error, Upstream, token};

const MAX_BODY: u32 = 64 << 20;
/// Bodies are held whole, so this bounds the host memory that one sandbox can tie up.
const MAX_BUFFERED: usize = 4 * MAX_BODY as usize;

/// Headers that are removed from every request. With a key of its own, a command could store data
/// in somebody else's account.
const CREDENTIAL_HEADERS: &[&str] =
    &["authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"];

pub(crate) struct Broker {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    /// The open routes; `None` once the sandbox has stopped.
    routes: RwLock<Option<Vec<Arc<OpenRoute>>>>,
    upstream: Upstream,
    buffered: Semaphore,
}

struct OpenRoute {
    route: Route,
    placeholder: String,
    client: OnceCell<reqwest::Client>,
}

impl Broker {
    pub(crate) fn start(listener: OwnedFd, upstream: Upstream) -> io::Result<Self> {
        let routes = RwLock::new(Some(Vec::new()));
        let shared = Arc::new(Shared { routes, upstream, buffered: Semaphore::new(MAX_BUFFERED) });
        let for_server = shared.clone();
        let server = Server::start(listener, move |request| relay(for_server.clone(), request))?;
        Ok(Self { server, shared })
    }

    pub(crate) fn add(&self, route: Route) -> Result<Endpoint, Error> {
        if let Some(builder_error) = &route.builder_error {
            return Err(Error::Invalid(format!(
                "invalid route to {}: {builder_error}",
                route.origin
            )));
        }
        let placeholder = format!("praetor-{}", token::random::<20>()?);
        let open = OpenRoute { route, placeholder: placeholder.clone(), client: OnceCell::new() };
        let mut routes = self.shared.routes.write().unwrap_or_else(PoisonError::into_inner);
        routes.as_mut().ok_or(Error::Stopped)?.push(Arc::new(open));
        Ok(Endpoint { url: self.server.url(), placeholder })
    }

    pub(crate) fn port(&self) -> u16 {
        self.server.port()
    }

    pub(crate) fn close(&self) {
        self.shared.routes.write().unwrap_or_else(PoisonError::into_inner).take();
        self.server.close();
    }
}

impl Shared {
    fn route_for(&self, headers: &HeaderMap) -> Option<Arc<OpenRoute>> {
        let routes = self.routes.read().unwrap_or_else(PoisonError::into_inner);
        routes.iter().flatten().find(|open| open.matches_placeholder(headers)).cloned()
    }
}

impl OpenRoute {
    fn matches_placeholder(&self, headers: &HeaderMap) -> bool {
        let presents = |name: &str, prefix: &str| {
            let token =
                headers.get(name).and_then(|v| v.as_bytes().strip_prefix(prefix.as_bytes()));
            token.is_some_and(|token| same_in_constant_time(token, self.placeholder.as_bytes()))
        };
        match &self.route.credential {
            Some(credential) => presents(credential.header.as_str(), &credential.prefix),
            None => presents("authorization", "Bearer ") || presents("x-api-key", ""),
        }
    }

    fn outgoing_headers(&self, mut headers: HeaderMap) -> HeaderMap {
        http::strip_hop_by_hop(&mut headers);
        for name in CREDENTIAL_HEADERS.iter().chain(&["host", "content-length", "expect"]) {
            headers.remove(*name);
        }
        headers.extend(self.route.headers.clone());
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Some(credential) = &self.route.credential {
            headers.insert(&credential.header, credential.value.clone());
        }
        headers
    }
}

async fn relay(shared: Arc<Shared>, request: Request<Incoming>) -> Outcome {
    let (head, body) = request.into_parts();
    let open = shared.route_for(&head.headers).ok_or_else(|| {
        Rejection::new(StatusCode::UNAUTHORIZED, "the request lacks this sandbox's placeholder key")
    })?;
    let (route, path) = (&open.route, head.uri.path());
    if !route.allows(&head.method, path) {
        let reason = format!("{} {path} is not allowed from the sandbox", head.method);
        return Err(Rejection(StatusCode::FORBIDDEN, reason));
    }
    if route.inspector.is_some() && is_compressed(&head.headers) {
        let reason = "a compressed request cannot be inspected";
        return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }

    let size = body.size_hint().exact().unwrap_or(MAX_BODY.into());
    let size = u32::try_from(size).ok().filter(|size| *size <= MAX_BODY).ok_or_else(too_large)?;
    let _buffer_permit = shared.buffered.acquire_many(size).await;
    let body = read_whole(body).await?;
    let observer = match &route.inspector {
        Some(inspector) => {
            inspector.request(path, &body).map_err(|why| Rejection(StatusCode::FORBIDDEN, why))?
        }
        None => None,
    };

    let host = route.origin.authority().map_or("", |authority| authority.as_str());
    let client = open.client.get_or_try_init(|| shared.upstream.client_for(&route.origin)).await;
    let client = client.map_err(|error| Rejection::unreachable(host, &*error))?;
    let mut outgoing = reqwest::Request::new(head.method, route.url_for(&head.uri));
    *outgoing.headers_mut() = open.outgoing_headers(head.headers);
    *outgoing.body_mut() = Some(body.into());
    let response = client.execute(outgoing).await;
    let response = response.map_err(|error| Rejection::unreachable(host, &error.without_url()))?;
    Ok((pass_back(response.into(), observer)?, None))
}

async fn read_whole(body: Incoming) -> Result<Bytes, Rejection> {
    match Limited::new(body, MAX_BODY as usize).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(Rejection(StatusCode::BAD_REQUEST, error.to_string())),
    }
}

fn pass_back(
    response: Response<reqwest::Body>,
    mut observer: Option<Box<dyn Observer>>,
) -> Result<Response<http::Body>, Rejection> {
    let (mut head, body) = response.into_parts();
    http::strip_hop_by_hop(&mut head.headers);
    if let Some(observer) = &mut observer {
        if is_compressed(&head.headers) {
            let reason = "the upstream compressed its response unasked, so it cannot be metered";
            return Err(Rejection::new(StatusCode::BAD_GATEWAY, reason));
        }
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let headers: Vec<_> = head.headers.iter().map(|(n, v)| (n.to_string(), text(v))).collect();
        observer.status(head.status.as_u16(), &headers);
    }
    // Build a new response, so that it is HTTP/1.1 and chunked: only then can the client tell that
    // a body was cut off.
    let mut response = Response::new(Observed::new(body, observer).boxed_unsync());
    *response.status_mut() = head.status;
    *response.headers_mut() = head.headers;
    Ok(response)
}

fn too_large() -> Rejection {
    Rejection(StatusCode::PAYLOAD_TOO_LARGE, format!("the request is over {} MiB", MAX_BODY >> 20))
}

fn is_compressed(headers: &HeaderMap) -> bool {
    let mut encodings = headers.get_all(header::CONTENT_ENCODING).iter();
    encodings.any(|encoding| !encoding.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// Compares in constant time: without a network namespace, the machine's other users can reach the
/// broker and time it.
fn same_in_constant_time(a: &[u8], b: &[u8]) -> bool {
    let difference = a.iter().zip(b).fold(0, |difference, (a, b)| difference | (a ^ b));
    a.len() == b.len() && std::hint::black_box(difference) == 0
}
