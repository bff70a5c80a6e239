//! Serves the turn's tools over HTTP, to an agent program.
//!
//! The server listens on the host. The program reaches it as it does a provider, through a route
//! that adds a secret which no other user of the machine has.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use praetor_turn::{Endpoint, Launcher, Route, Tool, ToolCall, Turn};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

const PATH: &str = "/mcp";

/// A call that waits to be vetted.
pub(crate) struct HeldCall {
    pub(crate) call: ToolCall,
    /// Takes the input that it is to run with, or the reason why it must not run.
    pub(crate) verdict: oneshot::Sender<Result<Value, String>>,
}

pub(crate) struct ToolServer<'a> {
    listener: TcpListener,
    authorization: String,
    tools: Vec<Arc<dyn Tool>>,
    sandbox: &'a dyn Launcher,
    held: Option<mpsc::UnboundedSender<HeldCall>>,
    /// The server's URL and placeholder key, as the program sees them.
    pub(crate) endpoint: Endpoint,
}

impl<'a> ToolServer<'a> {
    /// Starts a server if the turn has tools. `client` is where the program runs; the tools run in
    /// the turn's sandbox either way.
    pub(crate) async fn open(turn: &Turn<'a>, client: &dyn Launcher) -> io::Result<Option<Self>> {
        let (tools, sandbox) = (turn.tools(), turn.sandbox());
        if tools.is_empty() {
            return Ok(None);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let route = Route::new(format!("http://{}", listener.local_addr()?), Uuid::new_v4());
        let authorization = format!("{}{}", route.prefix, route.secret);
        // Clients ask for a stream with `GET`, and must get an answer that says there is none.
        let mut endpoint = client.route(route.allow("POST", PATH).allow("GET", PATH)).await?;
        endpoint.url.push_str(PATH);
        Ok(Some(Self { listener, authorization, tools, sandbox, held: None, endpoint }))
    }

    /// From now on, each call waits for a verdict.
    pub(crate) fn hold_calls(&mut self) -> mpsc::UnboundedReceiver<HeldCall> {
        let (held, arriving) = mpsc::unbounded_channel();
        self.held = Some(held);
        arriving
    }

    /// Answers requests for as long as it is awaited. Without a server it waits for ever.
    pub(crate) async fn serve(server: Option<&Self>) -> io::Error {
        let Some(server) = server else { return std::future::pending().await };
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = server.listener.accept() => match accepted {
                    Ok((stream, _)) => connections.push(server.serve_connection(stream)),
                    Err(error) => return error,
                },
                Some(()) = connections.next() => {}
            }
        }
    }

    fn serve_connection(&self, stream: TcpStream) -> BoxFuture<'_, ()> {
        let service = service_fn(move |request| self.respond(request));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        // A program may hang up at any time.
        Box::pin(async move { drop(connection.await) })
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let (status, body) = self.answer(request).await.map_or_else(
            |status| (status, String::new()),
            |answer| (StatusCode::OK, answer.to_string()),
        );
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(response)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Value, StatusCode> {
        if request.headers().get(AUTHORIZATION).is_none_or(|it| it != &self.authorization) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        if request.method() != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        // The broker has bounded its size.
        let body = request.into_body().collect().await.map_err(|_| StatusCode::BAD_REQUEST)?;
        let body = body.to_bytes();
        crate::json::check_size(&body).map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let mut message: Value =
            serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        if message.get("id").is_none() {
            return Err(StatusCode::ACCEPTED);
        }
        if let Some(held) = self.held.as_ref().filter(|_| message["method"] == "tools/call") {
            let params = message["params"].as_object_mut().ok_or(StatusCode::BAD_REQUEST)?;
            let name = params.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
            let input = params.entry("arguments").or_insert_with(|| json!({}));
            let (call, (verdict, given)) =
                (ToolCall::new("", name, input.take()), oneshot::channel());
            held.send(HeldCall { call, verdict }).map_err(|_| StatusCode::GONE)?;
            match given.await.map_err(|_| StatusCode::GONE)? {
                Ok(vetted) => *input = vetted,
                Err(reason) => {
                    let content = json!([{ "type": "text", "text": reason }]);
                    let result = json!({ "content": content, "isError": true });
                    return Ok(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }));
                }
            }
        }
        Ok(super::answer(&message, &self.tools, self.sandbox).await)
    }
}
