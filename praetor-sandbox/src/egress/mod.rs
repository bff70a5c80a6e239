//! The egress proxy: HTTP and CONNECT to listed hosts, and a record of what was refused.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hosts;

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

pub(crate) use self::hosts::AllowList;
use self::hosts::Host;
pub use self::hosts::valid_host;
use crate::Upstream;
use crate::http::{self, Body, BoxError, CONNECT_TIMEOUT, Outcome, Rejection, Server, Takeover};
use crate::policy::Variables;

const MAX_REFUSED: usize = 32;

/// Behind a proxy there is often no DNS at all, and finding that out must not take long.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(1);

pub(crate) struct Proxy {
    server: Server,
    shared: Arc<Shared>,
}

struct Shared {
    allowed: AllowList,
    upstream: Upstream,
    refused: Mutex<Vec<String>>,
}

impl Proxy {
    pub(crate) fn start(
        listener: OwnedFd,
        allowed: AllowList,
        upstream: Upstream,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { allowed, upstream, refused: Mutex::default() });
        let for_server = shared.clone();
        let server = Server::start(listener, move |request| relay(for_server.clone(), request))?;
        Ok(Self { server, shared })
    }

    /// Sets the variables that point commands at the proxy, and at the user's certificate
    /// authorities.
    pub(crate) fn set_proxy_variables(&self, env: &mut Variables) {
        let url = self.server.url();
        let direct = "localhost,127.0.0.1,::1";
        for (name, value) in [("http", &*url), ("https", &url), ("all", &url), ("no", direct)] {
            env.set(format!("{name}_proxy"), value);
            env.set(format!("{}_PROXY", name.to_uppercase()), value);
        }
        for (name, value) in self.shared.upstream.certificate_variables() {
            env.set_default(name, value);
        }
    }

    pub(crate) fn refused(&self) -> Vec<String> {
        self.shared.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn close(&self) {
        self.server.close();
    }
}

/// Where a request wants to go.
struct Target {
    host: Host,
    port: u16,
    tunnel: bool,
}

impl Target {
    fn of<B>(request: &Request<B>) -> Option<Self> {
        let (uri, tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let port = match (tunnel, uri.scheme_str()) {
            (true, None) => uri.port_u16()?,
            (false, Some("http")) => uri.port_u16().unwrap_or(80),
            _ => return None,
        };
        Some(Self { host: Host::parse(uri.host()?)?, port, tunnel })
    }

    /// The host and port, rebuilt from what was checked, so that the next hop cannot read the
    /// request another way.
    fn authority(&self) -> String {
        match (self.tunnel, self.port) {
            (false, 80) => self.host.to_string(),
            _ => format!("{}:{}", self.host, self.port),
        }
    }
}

impl Shared {
    fn admit(&self, target: &Target) -> Result<(), Rejection> {
        if self.allowed.allows(&target.host, target.port) {
            return Ok(());
        }
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = target.host.entry_for(target.port);
        let entry = entry.filter(|entry| refused.len() < MAX_REFUSED && !refused.contains(entry));
        refused.extend(entry);
        let reason = format!("{} is not on the sandbox's list of hosts", target.authority());
        Err(Rejection(StatusCode::FORBIDDEN, reason))
    }

    /// Connects to the target, or to the user's proxy. The addresses that were checked are the
    /// ones connected to: a second lookup could give another answer.
    async fn dial(&self, target: &Target, via: Option<&Intercept>) -> Result<TcpStream, Rejection> {
        let failed = |error: io::Error| Rejection::unreachable(&target.authority(), &error);
        let lookup = lookup_host(format!("{}:{}", target.host, target.port));
        let found: Vec<SocketAddr> = match via {
            None => lookup.await.map_err(failed)?.collect(),
            Some(_) => {
                timeout(LOOKUP_BEHIND_PROXY, lookup).await.into_iter().flatten().flatten().collect()
            }
        };
        if let Some(restricted) =
            found.iter().find(|a| !self.allowed.allows_resolved(a.ip(), a.port()))
        {
            let reason = format!(
                "{} leads to {}, which must be listed itself",
                target.host,
                restricted.ip()
            );
            return Err(Rejection(StatusCode::FORBIDDEN, reason));
        }
        let Some(proxy) = via.map(Intercept::uri) else {
            return connect(found).await.map_err(failed);
        };

        let failed =
            |error: io::Error| Rejection::unreachable(&format!("the proxy {proxy}"), &error);
        let (Some("http"), Some(host)) = (proxy.scheme_str(), proxy.host()) else {
            return Err(failed(io::Error::other("only an http:// proxy can be chained")));
        };
        let found = lookup_host(format!("{host}:{}", proxy.port_u16().unwrap_or(80))).await;
        connect(found.map_err(failed)?.collect()).await.map_err(failed)
    }
}

async fn relay(shared: Arc<Shared>, mut request: Request<Incoming>) -> Outcome {
    let target = Target::of(&request).ok_or_else(|| {
        Rejection::new(StatusCode::BAD_REQUEST, "expected CONNECT host:port, or an http:// URL")
    })?;
    shared.admit(&target)?;

    let authority = target.authority();
    let failed = |error: BoxError| Rejection::unreachable(&authority, &*error);
    let scheme = if target.tunnel { "https" } else { "http" };
    let origin = Uri::try_from(format!("{scheme}://{authority}")).map_err(|e| failed(e.into()))?;
    let via = shared.upstream.proxy_for(&origin);
    let stream = shared.dial(&target, via.as_ref()).await?;

    if !target.tunnel {
        return Ok((
            forward(request, &authority, stream, via.as_ref()).await.map_err(failed)?,
            None,
        ));
    }
    let inside = hyper::upgrade::on(&mut request);
    let takeover = match &via {
        None => splice(inside, stream),
        Some(proxy) => splice(inside, tunnel(&authority, stream, proxy).await.map_err(failed)?),
    };
    Ok((Response::new(http::full("")), Some(takeover)))
}

/// Tries each address in turn, sharing the time out so that a dead one leaves some for the next.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let time_each = CONNECT_TIMEOUT / addresses.len().clamp(1, 6) as u32;
    let mut last = io::Error::other("the name has no address");
    for address in addresses {
        match timeout(time_each, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Err(error)) => last = error,
            Err(elapsed) => last = elapsed.into(),
        }
    }
    Err(last)
}

async fn forward(
    request: Request<Incoming>,
    authority: &str,
    stream: TcpStream,
    via: Option<&Intercept>,
) -> Result<Response<Body>, BoxError> {
    let mut request = request.map(|body| body.map_err(BoxError::from).boxed_unsync());
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    *request.uri_mut() = match via {
        Some(_) => format!("http://{authority}{path}").parse()?,
        None => path.parse()?,
    };
    http::strip_hop_by_hop(request.headers_mut());
    let mut response = exchange(request, authority, stream, via).await?;
    http::strip_hop_by_hop(response.headers_mut());
    Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
}

/// Asks the user's proxy for a tunnel.
async fn tunnel(
    authority: &str,
    stream: TcpStream,
    proxy: &Intercept,
) -> Result<TokioIo<hyper::upgrade::Upgraded>, BoxError> {
    let request = Request::connect(authority).body(http::full(""))?;
    let response = exchange(request, authority, stream, Some(proxy)).await?;
    if !response.status().is_success() {
        return Err(format!("the proxy {} answered {}", proxy.uri(), response.status()).into());
    }
    Ok(TokioIo::new(hyper::upgrade::on(response).await?))
}

async fn exchange(
    mut request: Request<Body>,
    authority: &str,
    stream: TcpStream,
    via: Option<&Intercept>,
) -> Result<Response<Incoming>, BoxError> {
    request.headers_mut().insert(header::HOST, HeaderValue::try_from(authority)?);
    if let Some(login) = via.and_then(Intercept::basic_auth) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // The connection's task ends by itself once the response is finished or dropped.
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request).await?)
}

fn splice(
    inside: hyper::upgrade::OnUpgrade,
    mut outside: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Takeover {
    Box::pin(async move {
        if let Ok(inside) = inside.await {
            // Either side may close abruptly, and the other then sees its connection close.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(inside), &mut outside).await;
        }
    })
}
