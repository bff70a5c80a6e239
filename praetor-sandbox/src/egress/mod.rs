//! The egress proxy: HTTP, CONNECT and plain TCP to listed hosts, and a record of what was refused.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hosts;

use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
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

use self::hosts::Host;
pub use self::hosts::valid_host;
pub(crate) use self::hosts::{AllowList, Forward};
use crate::http::{self, Body, BoxError, CONNECT_TIMEOUT, Outcome, Rejection, Server, Takeover};
use crate::link::Link;
use crate::network::{HOSTNAME, OWN};
use crate::policy::Variables;
use crate::{Level, Upstream};

const MAX_REFUSED: usize = 32;

/// Behind a proxy there is often no DNS at all, and finding that out must not take long.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(1);

pub(crate) struct Proxy {
    server: Server,
    forwarders: Vec<Server>,
    shared: Arc<Shared>,
}

struct Shared {
    allowed: AllowList,
    upstream: Upstream,
    /// The way into the sandbox's network, if it has one of its own.
    inside: Option<Arc<Link>>,
    refused: Mutex<Vec<String>>,
}

impl Proxy {
    pub(crate) fn start(
        listener: OwnedFd,
        forwarded: Vec<OwnedFd>,
        allowed: AllowList,
        upstream: Upstream,
        inside: Option<Arc<Link>>,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { allowed, upstream, inside, refused: Mutex::default() });
        let for_server = shared.clone();
        let server = Server::start(listener, move |request| relay(for_server.clone(), request))?;
        let (forwards, mut forwarders) = (shared.allowed.forwards(), Vec::new());
        for listener in forwarded.into_iter().map(std::net::TcpListener::from) {
            let inside = listener.local_addr()?;
            let Some(forward) = forwards.iter().find(|it| it.inside == inside) else { continue };
            let target = Target { host: forward.host.clone(), port: inside.port(), tunnel: true };
            let shared = shared.clone();
            let serve = move |stream| relay_tcp(shared.clone(), target.clone(), stream);
            forwarders.push(Server::accepting(listener, serve)?);
        }
        Ok(Self { server, forwarders, shared })
    }

    /// Sets the variables that point commands at the proxy, and at the user's certificate
    /// authorities.
    pub(crate) fn set_proxy_variables(&self, level: Level, env: &mut Variables) {
        let url = self.server.url();
        let mut direct = String::from("localhost,127.0.0.1,::1");
        if level == Level::Full {
            // The sandbox's other names for itself.
            direct += &format!(",.localhost,{HOSTNAME},{},0.0.0.0", OWN[0]);
        }
        for (name, value) in [("http", &*url), ("https", &url), ("all", &url), ("no", &direct)] {
            env.set(format!("{name}_proxy"), value);
            env.set(format!("{}_PROXY", name.to_uppercase()), value);
        }
        // Java ignores those variables, so its build tools are told in their own.
        let port = self.server.port();
        let java = ["http", "https"]
            .map(|it| format!("-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}"))
            .join(" ");
        env.set_default(
            "MAVEN_OPTS",
            format!("{java} -Daether.connector.http.useSystemProperties=true"),
        );
        env.set_default("GRADLE_OPTS", java);
        for (name, value) in self.shared.upstream.certificate_variables() {
            env.set_default(name, value);
        }
    }

    pub(crate) fn refused(&self) -> Vec<String> {
        self.shared.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn close(&self) {
        self.server.close();
        self.forwarders.iter().for_each(Server::close);
    }
}

/// Where a request wants to go.
#[derive(Clone)]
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
    /// Connects to the target if that is a command's own server. `no_proxy` cannot name all of
    /// loopback in a way that every client understands.
    async fn own_server(&self, target: &Target) -> Option<TcpStream> {
        let address = match &target.host {
            _ if self.allowed.allows(&target.host, target.port) => return None,
            Host::Address(IpAddr::V4(address)) if address.is_loopback() => *address,
            _ => return None,
        };
        self.inside.as_ref()?.connect(SocketAddrV4::new(address, target.port)).await.ok()
    }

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
    let authority = target.authority();
    let failed = |error: BoxError| Rejection::unreachable(&authority, &*error);
    let scheme = if target.tunnel { "https" } else { "http" };
    let origin = Uri::try_from(format!("{scheme}://{authority}")).map_err(|e| failed(e.into()))?;
    let (stream, via) = match shared.own_server(&target).await {
        Some(stream) => (stream, None),
        None => {
            shared.admit(&target)?;
            let via = shared.upstream.proxy_for(&origin);
            (shared.dial(&target, via.as_ref()).await?, via)
        }
    };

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

/// Joins a client that knows no proxy to its target. Outside the sandbox it would not use the
/// user's proxy either.
async fn relay_tcp(shared: Arc<Shared>, target: Target, mut inside: TcpStream) {
    match shared.dial(&target, None).await {
        Ok(mut outside) => {
            let _ = inside.set_nodelay(true);
            if tokio::io::copy_bidirectional(&mut inside, &mut outside).await.is_ok() {
                return;
            }
        }
        Err(Rejection(_, reason)) => tracing::debug!(reason, "connection not forwarded"),
    }
    // A reset, so that the client does not take a failure for the end of the answer.
    let _ = rustix::net::sockopt::set_socket_linger(&inside, Some(Duration::ZERO));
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
