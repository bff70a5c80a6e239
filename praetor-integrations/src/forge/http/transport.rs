//! One request and its answer, for a caller that blocks.

use std::time::Duration;

use praetor_core::sandbox::Upstream;
use reqwest::Method;
use reqwest::header::{self, HeaderMap};
use serde_json::Value;
use url::Url;

use super::answer::Answer;
use crate::forge::{Error, Result};

/// For a whole exchange, so that an answer that trickles in ends too.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 32 << 20;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How much of an answer's body is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    All,
    Last(usize),
}

/// Each request has a connection of its own: one that went stale in a pool would leave it in doubt
/// whether a write was made.
pub(super) fn send(
    upstream: &Upstream,
    method: &Method,
    url: &Url,
    headers: HeaderMap,
    body: Option<&Value>,
    keep: Keep,
) -> Result<Answer> {
    let origin = url.origin().ascii_serialization();
    let exchange = async {
        let client = upstream.client_for(&origin.parse()?).await?;
        let mut request = client.request(method.clone(), url.clone()).headers(headers);
        request =
            request.header(header::USER_AGENT, concat!("praetor/", env!("CARGO_PKG_VERSION")));
        if let Some(body) = body {
            request =
                request.header(header::CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let mut response = request.timeout(TIMEOUT).send().await?;
        let keep = if response.status().is_success() { keep } else { Keep::All };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            match keep {
                Keep::Last(limit) => drop(body.drain(..body.len().saturating_sub(limit))),
                Keep::All if body.len() > MAX_BODY_BYTES => Err("the answer is too long")?,
                Keep::All => {}
            }
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok::<_, BoxError>(Answer { url: url.clone(), status, headers, body })
    };
    let answer = block_on(exchange).map_err(BoxError::from).flatten().map_err(|error| {
        // Only the first error names the URL, whose query may be a secret.
        let error = match error.downcast::<reqwest::Error>() {
            Ok(error) => error.without_url().into(),
            Err(error) => error,
        };
        let first: &dyn std::error::Error = &*error;
        let cause = std::iter::successors(Some(first), |error| error.source()).last();
        Error::Down(format!("{origin}: {}", cause.unwrap_or(first)))
    })?;
    tracing::debug!(%method, path = url.path(), status = answer.status, "forge request");
    Ok(answer)
}

/// Runs `future` on a thread of its own, since the caller's may belong to a runtime.
pub(in crate::forge) fn block_on<T: Send>(
    future: impl Future<Output = T> + Send,
) -> std::io::Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let output = runtime.block_on(future);
        // A name lookup that timed out may still be running.
        runtime.shutdown_background();
        Ok(output)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
