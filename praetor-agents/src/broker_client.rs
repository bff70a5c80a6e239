//! praetor's own requests to a provider, through a route of the host's.

use std::error::Error;

use http_body_util::Full;
use hyper::Response;
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use praetor_turn::{Endpoint, Launcher};
use tokio::task::JoinSet;
use url::Url;

/// Dropping this hangs up.
pub(crate) type Connection = JoinSet<hyper::Result<()>>;

/// Sends a POST if there is a body, else a GET, with the placeholder as a bearer token.
pub(crate) async fn send(
    host: &dyn Launcher,
    endpoint: &Endpoint,
    path: &str,
    body: Option<String>,
) -> Result<(Response<Incoming>, Connection), Box<dyn Error + Send + Sync>> {
    let url = Url::parse(&(endpoint.url.clone() + path))?;
    let stream = host.connect(url.port_or_known_default().unwrap_or_default()).await?;
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut connection = JoinSet::new();
    connection.spawn(driver);
    let request = hyper::Request::builder()
        .method(if body.is_some() { "POST" } else { "GET" })
        .uri(url.path())
        .header(HOST, url.authority())
        .header(AUTHORIZATION, format!("Bearer {}", endpoint.placeholder))
        .header(CONTENT_TYPE, "application/json")
        .header("user-agent", concat!("praetor/", env!("CARGO_PKG_VERSION")))
        .body(Full::<Bytes>::from(body.unwrap_or_default()))?;
    Ok((sender.send_request(request).await?, connection))
}
