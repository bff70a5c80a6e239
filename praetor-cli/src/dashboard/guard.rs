//! Access control. Every request passes through here, whatever its route.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;
use subtle::ConstantTimeEq;

use super::page;

pub(super) struct Guard {
    port: u16,
    token: String,
    /// Can be traded for the token, once. It is what the browser is started with, since other users
    /// can read a command line.
    ticket: String,
    is_ticket_spent: AtomicBool,
    policy: String,
}

impl Guard {
    pub(super) fn new(port: u16) -> Self {
        let secret = || uuid::Uuid::new_v4().simple().to_string();
        let policy = page::policy("'self'") + "; frame-ancestors 'none'";
        Self { port, token: secret(), ticket: secret(), is_ticket_spent: false.into(), policy }
    }

    pub(super) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    pub(super) fn address_for_one_use(&self) -> String {
        format!("http://127.0.0.1:{}/?ticket={}", self.port, self.ticket)
    }

    /// Whether `host` is this server's own. Any other name is a DNS rebinding attack.
    fn is_own(&self, host: &str) -> bool {
        let (name, port) = host.rsplit_once(':').unwrap_or((host, "80"));
        matches!(name, "127.0.0.1" | "localhost") && port == self.port.to_string()
    }

    /// A refusal or a redirect, or `None` if the request may go on to its route.
    fn intercept(&self, request: &Request) -> Option<Response> {
        let all = |name| {
            request.headers().get_all(name).into_iter().map(|it| it.to_str().unwrap_or_default())
        };
        let query = |name: &'static str| {
            let pairs = request.uri().query().unwrap_or_default().split('&');
            pairs.filter_map(move |pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let refusal = |status: StatusCode, error: &str| {
            let hint = "open the address that `praetor ui` printed";
            Some((status, Json(json!({"error": error, "hint": hint}))).into_response())
        };
        let mut hosts = all(header::HOST).chain(request.uri().authority().map(|it| it.as_str()));
        let Some(host) =
            hosts.next().filter(|host| self.is_own(host) && hosts.all(|it| it == *host))
        else {
            return refusal(StatusCode::FORBIDDEN, "the request is for another host");
        };
        if all(header::ORIGIN).any(|origin| origin.strip_prefix("http://") != Some(host)) {
            return refusal(StatusCode::FORBIDDEN, "the request comes from another site");
        }
        // The page holds nothing of the project, and must load again without the token in its address.
        if request.uri().path() == "/" {
            let is_admitted = query("ticket").any(|given| is_same(given, &self.ticket))
                && !self.is_ticket_spent.swap(true, Ordering::Relaxed);
            return is_admitted.then(|| Redirect::to(&self.address()).into_response());
        }
        let bearers = all(header::AUTHORIZATION).filter_map(|it| it.strip_prefix("Bearer "));
        match bearers.chain(query("token")).any(|given| is_same(given, &self.token)) {
            true => None,
            false => refusal(StatusCode::UNAUTHORIZED, "the token is missing or wrong"),
        }
    }
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

pub(super) async fn admit(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.intercept(&request) {
        Some(response) => response,
        None => next.run(request).await,
    };
    let headers = [
        ("content-security-policy", guard.policy.as_str()),
        ("cache-control", "no-store"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        // With `no-referrer`, a browser may give the page's own requests the origin `null`.
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    response.headers_mut().extend(headers.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::from_static(name), HeaderValue::from_str(value).ok()?))
    }));
    response
}
