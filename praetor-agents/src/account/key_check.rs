//! Asks a provider whether it takes a key, with requests that cost nothing.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use praetor_turn::countdown::timeout;
use praetor_turn::{AgentError, ErrorKind, Launcher, Route};
use serde_json::{Value, json};

use super::{Key, Provider};
use crate::failure::{Failure, redact, secrets};
use crate::{Wire, broker_client};

const TIMEOUT: Duration = Duration::from_secs(10);
const BODY_LIMIT: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 300;

struct Answer {
    status: u16,
    /// Whether it refuses the key or the account.
    refuses: bool,
    message: String,
}

impl Provider {
    /// As [`Agent::check_key`](praetor_turn::Agent::check_key).
    pub(crate) async fn check_key(
        &self,
        program: &str,
        model: Option<&str>,
        host: &dyn Launcher,
    ) -> Result<Option<String>, AgentError> {
        if matches!(self.key, Key::None) && self.headers.is_empty() {
            return Ok(None);
        }
        let route = self.route(program, host).await?;
        let asked = timeout(TIMEOUT, self.ask(route, model, host)).await;
        let late = || AgentError::new(ErrorKind::Transient, format!("no answer in {TIMEOUT:?}"));
        let Err(mut error) = asked.unwrap_or_else(|| Err(late())) else {
            return Ok(Some(self.origin()));
        };
        error.message = match error.kind {
            ErrorKind::Auth => format!("{} refuses the key: {}", self.origin(), error.message),
            _ => format!("cannot tell whether {} takes the key: {}", self.origin(), error.message),
        };
        Err(self.add_auth_hint(error))
    }

    async fn ask(
        &self,
        mut route: Route,
        model: Option<&str>,
        host: &dyn Launcher,
    ) -> Result<(), AgentError> {
        if self.wire == Wire::Anthropic {
            route = route.with_header("anthropic-version", "2023-06-01");
        }
        if let Some(listing) = self.listing {
            let answer = send(route.clone(), listing, None, host).await?;
            // A key may lack the right to list models, and work all the same.
            if answer.refuses && answer.status != 403 {
                return Err(answer.into_error(ErrorKind::Auth));
            }
            // Some providers show the list to anybody, and then it proves nothing.
            if answer.status == 200
                && send(with_wrong_key(&route), listing, None, host).await?.refuses
            {
                return Ok(());
            }
        }
        // A request without a prompt is turned down for that only once its key has passed.
        let model = model.and_then(|model| model.rsplit('/').next());
        let is_name = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let name = model.filter(is_name).unwrap_or("unknown");
        let mut undecided = AgentError::new(ErrorKind::Transient, "it has no request for that");
        for path in &self.paths {
            let body = model.filter(|_| !path.contains('*')).map(|it| json!({ "model": it }));
            let path = path.replace("**", name).replace('*', name);
            let answer = send(route.clone(), &path, Some(body.unwrap_or(json!({}))), host).await?;
            match answer.status {
                _ if answer.refuses => return Err(answer.into_error(ErrorKind::Auth)),
                200 | 400 | 422 | 429 => return Ok(()),
                _ => undecided = answer.into_error(ErrorKind::Transient),
            }
        }
        Err(undecided)
    }
}

impl Answer {
    fn into_error(self, kind: ErrorKind) -> AgentError {
        let quote = &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        AgentError::new(kind, format!("{} {quote}", self.status))
    }
}

fn with_wrong_key(route: &Route) -> Route {
    let mut wrong = route.clone();
    wrong.headers.retain(|(_, value)| !value.contains(&route.secret));
    wrong.secret = "not-a-key".into();
    wrong
}

async fn send(
    mut route: Route,
    path: &str,
    body: Option<Value>,
    host: &dyn Launcher,
) -> Result<Answer, AgentError> {
    let secrets = secrets(&route);
    // The client presents its placeholder as a bearer token, which a route without a key takes.
    let key = std::mem::take(&mut route.secret);
    if !key.is_empty() {
        route.headers.push((route.header.clone(), format!("{}{key}", route.prefix)));
    }
    let endpoint = host.route(route.allow("GET", path)).await?;
    let sent = broker_client::send(host, &endpoint, path, body.map(|it| it.to_string())).await;
    let (response, _connection) =
        sent.map_err(|error| AgentError::new(ErrorKind::Transient, error.to_string()))?;
    let status = response.status().as_u16();
    let bytes = Limited::new(response.into_body(), BODY_LIMIT).collect().await;
    let bytes = bytes.map(|body| body.to_bytes()).unwrap_or_default();
    let body: Value = serde_json::from_slice(&bytes)
        .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).trim().into());
    let failure = Failure { status: Some(status), body: &body, request_bytes: 0 };
    let message = redact(&failure.message(), &secrets);
    // OpenCode Zen answers 401 for a model that it does not have, too.
    let refuses = status != 200
        && failure.kind(&message) == ErrorKind::Auth
        && failure.error()["type"] != "ModelError";
    Ok(Answer { status, refuses, message })
}
