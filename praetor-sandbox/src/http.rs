//! What the broker and the egress proxy share: serving HTTP/1 to a client that is not trusted.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

/// The most connections served at once. Further clients wait in the kernel's queue, where they cost
/// the host no descriptors.
const MAX_CONNECTIONS: usize = 128;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;
pub(crate) type Body = UnsyncBoxBody<Bytes, BoxError>;

/// Work that takes over a connection once its response is sent. It counts as that connection,
/// and ends with the server.
pub(crate) type Takeover = std::pin::Pin<Box<dyn Future<Output = ()> + Send>>;

/// An answer of our own, in place of the upstream's.
pub(crate) struct Rejection(pub(crate) StatusCode, pub(crate) String);

pub(crate) type Outcome = Result<(Response<Body>, Option<Takeover>), Rejection>;

/// A server that runs until it is closed or dropped, which also ends its connections.
pub(crate) struct Server {
    port: u16,
    task: AbortHandle,
}

impl Server {
    /// Serves HTTP.
    pub(crate) fn start<H, F>(listener: OwnedFd, handler: H) -> io::Result<Self>
    where
        H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Outcome> + Send + 'static,
    {
        Self::accepting(listener.into(), move |stream| serve(stream, handler.clone()))
    }

    pub(crate) fn accepting<F: Future<Output = ()> + Send + 'static>(
        listener: std::net::TcpListener,
        serve: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    Some(_) = connections.join_next() => {}
                    accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                        match accepted {
                            Ok((stream, _)) => drop(connections.spawn(serve(stream))),
                            // Out of descriptors, most likely. Trying again at once would spin.
                            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                        }
                    }
                }
            }
        });
        Ok(Self { port, task: task.abort_handle() })
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn close(&self) {
        self.task.abort();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close();
    }
}

async fn serve<F: Future<Output = Outcome>>(
    stream: TcpStream,
    handler: impl Fn(Request<Incoming>) -> F,
) {
    // Streamed events are small, and must not wait for each other.
    let _ = stream.set_nodelay(true);
    let (send_takeover, mut takeovers) = mpsc::channel::<Takeover>(1);
    let service = service_fn(move |request| {
        let (outcome, send_takeover) = (handler(request), send_takeover.clone());
        async move {
            let (response, takeover) =
                outcome.await.unwrap_or_else(|rejection| (rejection.into_response(), None));
            if let Some(takeover) = takeover {
                let _ = send_takeover.try_send(takeover);
            }
            Ok::<_, Infallible>(response)
        }
    });
    let http = hyper::server::conn::http1::Builder::new();
    let served = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    if let (Ok(()), Ok(takeover)) = (served, takeovers.try_recv()) {
        takeover.await;
    }
}

impl Rejection {
    pub(crate) fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self(status, reason.into())
    }

    /// A 502 with the whole chain of causes, since the outermost rarely says anything.
    pub(crate) fn unreachable(host: &str, error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        Self(StatusCode::BAD_GATEWAY, format!("cannot reach {host}: {}", causes.join(": ")))
    }

    fn into_response(self) -> Response<Body> {
        tracing::debug!(status = %self.0, reason = ?self.1, "request from the sandbox not relayed");
        let mut response = Response::new(full(format!("praetor: {}\n", self.1)));
        *response.status_mut() = self.0;
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, text);
        response
    }
}

pub(crate) fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BoxError::from).boxed_unsync()
}

/// Removes the headers that describe one connection rather than the message.
pub(crate) fn strip_hop_by_hop(headers: &mut HeaderMap) {
    const ALWAYS: &[&str] = &[
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> = listed.flat_map(|v| v.split(',')).map(|n| n.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(ALWAYS.iter().copied()) {
        headers.remove(name);
    }
}
