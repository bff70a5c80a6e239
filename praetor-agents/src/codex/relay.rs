//! Joins Codex on the host to its `exec-server` in the sandbox.
//!
//! The program can only be pointed at a WebSocket, while in some sandboxes nothing may listen. So
//! this listens on the host's loopback and talks to the server over its pipes. The port admits one
//! connection, which must know a random path.

use std::future;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use praetor_turn::{AgentError, ErrorKind, countdown};
use serde_json::{Map, Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{
    Callback, ErrorResponse, Request, Response,
};
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::{WebSocketStream, accept_hdr_async};
use url::Url;
use uuid::Uuid;

use crate::pipes::{Pipes, ProcessEvent};

/// Limits on the connections of other local processes, which could otherwise block the port.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 32;

pub(super) struct Relay {
    listener: TcpListener,
    port: u16,
    secret: String,
    connected: AtomicBool,
    /// The program's folder on the host. Naming the workspace to it instead would have it run git
    /// and read settings there, unconfined.
    host_dir: PathBuf,
    /// The workspace in the sandbox, to which paths below `host_dir` are rewritten.
    sandbox_dir: PathBuf,
}

impl Relay {
    pub(super) async fn bind(host_dir: &Path, sandbox_dir: &Path) -> Result<Self, AgentError> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            secret: format!("/{}", Uuid::new_v4().simple()),
            connected: AtomicBool::new(false),
            host_dir: host_dir.canonicalize()?,
            sandbox_dir: sandbox_dir.to_owned(),
        })
    }

    pub(super) fn url(&self) -> String {
        format!("ws://127.0.0.1:{}{}", self.port, self.secret)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connected.load(Ordering::Relaxed)
    }

    /// Passes messages on. It returns only if the server is lost.
    pub(super) async fn serve(&self, mut server: Pipes) -> AgentError {
        let mut socket = match self.accept_client().await {
            Ok(socket) => socket,
            Err(error) => return error.into(),
        };
        self.connected.store(true, Ordering::Relaxed);
        let mut last_lines = String::new();
        loop {
            let answer = tokio::select! {
                message = socket.next() => match message {
                    Some(Ok(Message::Text(text))) => self.forward_to_server(text.as_bytes(), &mut server),
                    Some(Ok(Message::Binary(bytes))) => self.forward_to_server(&bytes, &mut server),
                    Some(Ok(_)) => None,
                    // The program is exiting, and its own output says how it went.
                    _ => future::pending().await,
                },
                event = server.next() => match event {
                    Ok(ProcessEvent::Out(line)) => forward_to_program(&line),
                    Ok(ProcessEvent::Err(line)) => {
                        last_lines = line;
                        None
                    }
                    Ok(ProcessEvent::Exit(status)) => {
                        let message = format!("`codex exec-server` ended ({status}) {last_lines}");
                        return AgentError::new(ErrorKind::Failed, message.trim_end());
                    }
                    Err(error) => return error.into(),
                },
            };
            if let Some(answer) = answer {
                // If the program is gone, the next read finds out.
                let _ = socket.send(Message::text(answer)).await;
            }
        }
    }

    async fn accept_client(&self) -> std::io::Result<WebSocketStream<TcpStream>> {
        let mut handshakes = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if handshakes.len() < MAX_HANDSHAKES => {
                    let (stream, _) = accepted?;
                    let _ = stream.set_nodelay(true);
                    let handshake = accept_hdr_async(stream, SecretPath(&self.secret));
                    handshakes.push(countdown::timeout(HANDSHAKE_TIMEOUT, handshake));
                }
                Some(outcome) = handshakes.next() => {
                    if let Some(Ok(socket)) = outcome {
                        return Ok(socket);
                    }
                }
            }
        }
    }

    /// Hands a message to the server, or returns the answer to give in its place.
    fn forward_to_server(&self, message: &[u8], server: &mut Pipes) -> Option<String> {
        let mut message: Value = serde_json::from_slice(message).ok()?;
        // The program would take MCP servers from settings that the executor can write.
        if message["method"] == "environmentConfig/read" {
            let error = json!({ "code": -32601, "message": "the sandbox has no settings" });
            return Some(json!({ "id": message["id"], "error": error }).to_string());
        }
        self.rewrite_paths(&mut message);
        server.send(&message.to_string());
        None
    }

    fn rewrite_paths(&self, value: &mut Value) {
        match value {
            Value::String(text) if text.starts_with("file://") => {
                if let Some(moved) = self.moved(text) {
                    *text = moved.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite_paths(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.rewrite_paths(field))
            }
            _ => {}
        }
    }

    fn moved(&self, url: &str) -> Option<Url> {
        let path = Url::parse(url).ok()?.to_file_path().ok()?;
        Url::from_file_path(self.sandbox_dir.join(path.strip_prefix(&self.host_dir).ok()?)).ok()
    }
}

/// Filters a line from the server. The executor can impersonate the server, so responses and
/// notifications pass, but requests do not.
fn forward_to_program(line: &str) -> Option<String> {
    let message: Map<String, Value> = serde_json::from_str(line).ok()?;
    let request = message.contains_key("method") && message.contains_key("id");
    (!request).then(|| Value::from(message).to_string())
}

struct SecretPath<'a>(&'a str);

impl Callback for SecretPath<'_> {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        let (given, secret) = (request.uri().path().as_bytes(), self.0.as_bytes());
        // Every byte is compared, so that the time taken tells nothing.
        let difference = given.iter().zip(secret).fold(0, |sum, (a, b)| sum | (a ^ b));
        if given.len() == secret.len() && difference == 0 {
            return Ok(response);
        }
        let mut refusal = ErrorResponse::new(None);
        *refusal.status_mut() = StatusCode::FORBIDDEN;
        Err(refusal)
    }
}

#[cfg(test)]
mod tests {
    use tokio_tungstenite::client_async;

    use super::*;

    #[tokio::test]
    async fn only_the_secret_path_is_admitted_and_a_silent_stranger_blocks_nobody() {
        let relay = Relay::bind(Path::new("/"), Path::new("/")).await.unwrap();
        let dial = || async { TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap() };
        let clients = async {
            let _silent = dial().await;
            for path in ["/", "/guess", &relay.secret[..9], &format!("{}0", relay.secret)] {
                let url = format!("ws://127.0.0.1:{}{path}", relay.port);
                let error = client_async(url, dial().await).await.unwrap_err();
                assert!(error.to_string().contains("403"), "{error}");
            }
            client_async(relay.url(), dial().await).await.unwrap()
        };
        let (admitted, _client) = tokio::join!(relay.accept_client(), clients);
        admitted.unwrap();
    }

    #[test]
    fn the_sandbox_cannot_send_requests() {
        assert!(forward_to_program(r#"{"id":1,"result":{}}"#).is_some());
        assert!(forward_to_program(r#"{"method":"process/output"}"#).is_some());
        for line in [r#"{"id":1,"method":"any"}"#, r#"[{"id":1,"method":"any"}]"#, "noise"] {
            assert_eq!(forward_to_program(line), None);
        }
    }

    #[tokio::test]
    async fn paths_below_the_host_folder_move_to_the_workspace() {
        let mut relay = Relay::bind(Path::new("/"), Path::new("/my project")).await.unwrap();
        relay.host_dir = "/host dir".into();
        let mut message = json!({ "paths": ["file:///host%20dir/a", "file:///host%20dirt/a"] });
        relay.rewrite_paths(&mut message);
        assert_eq!(message["paths"], json!(["file:///my%20project/a", "file:///host%20dirt/a"]));
    }
}
