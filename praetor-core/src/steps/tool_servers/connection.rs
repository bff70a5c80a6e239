//! praetor as the client of one MCP server: a process in the sandbox, or an address behind the
//! broker.

use std::collections::HashMap;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use praetor_sandbox::Upstream;
use praetor_turn::{Command, Control, Launcher, Process, Route, countdown};
use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, Tool,
};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientLifecycleMode, RoleClient, ServiceError, serve_client_with_lifecycle};
use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;

use super::down::Down;
use crate::base::{Tail, locked};
use crate::config::{ToolServer, Transport};
use crate::workspace::confine::End;

const LOG_BYTES: usize = 8 << 10;
const LOG_LINES: usize = 30;
/// How long a server gets to finish its last words, or to close its session.
const GRACE: Duration = Duration::from_secs(2);
/// How long a remote server gets to say why it refuses.
const DIAGNOSIS: Duration = Duration::from_secs(30);
/// Messages that have no effect. The second names no tool.
const PING: &str = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#;
const EMPTY_CALL: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":""}}"#;
/// Headers that the protocol sets itself.
const OWN_HEADERS: &[&str] = &["accept", "content-type", "mcp-protocol-version", "mcp-session-id"];
/// The headers in which tokens usually go. The broker relays these only as a route's credential.
const TOKEN_HEADERS: &[&str] =
    &["authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie"];

type Client = RunningService<RoleClient, ClientConfig>;
/// A session and its tools; `None` if the server takes too long.
type Greeted = Option<Result<(Client, Vec<Tool>), String>>;

/// What a server tells the model.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) tools: Vec<Tool>,
    pub(super) instructions: Option<String>,
}

/// Why a call has no result.
pub(super) enum Failure {
    /// The server objects to this call, in these words.
    Rejected(String),
    Down(Down),
}

/// A server that has started. Dropping it kills a local one.
pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) offer: Offer,
    peer: Peer,
}

/// What is at the other end.
enum Peer {
    Process {
        control: tokio::sync::Mutex<Box<dyn Control>>,
        stderr: Arc<Mutex<Tail>>,
        reader: tokio::sync::Mutex<JoinHandle<()>>,
    },
    Broker {
        http: reqwest::Client,
        url: String,
        headers: HashMap<HeaderName, HeaderValue>,
    },
}

impl Connection {
    /// Starts a server, twice if need be. A remote one gets its route from `host`, so nothing in
    /// the sandbox can reach it except through the turn's tools.
    pub(super) async fn open(
        server: &ToolServer,
        sandbox: &dyn Launcher,
        host: &dyn Launcher,
    ) -> Result<Self, Down> {
        // Some older servers exit at the newer greeting, so that one comes second.
        let newer = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        match Self::open_once(server, sandbox, host, ClientLifecycleMode::Initialize).await {
            Err(first) => Self::open_once(server, sandbox, host, newer).await.map_err(|_| first),
            opened => opened,
        }
    }

    async fn open_once(
        server: &ToolServer,
        sandbox: &dyn Launcher,
        host: &dyn Launcher,
        greeting: ClientLifecycleMode,
    ) -> Result<Self, Down> {
        let (peer, greeted) = match &in_sandbox(server, sandbox)? {
            Transport::Local { command, env } => {
                let Process { stdin, stdout, mut stderr, control, .. } =
                    spawn(server, command, env, sandbox).await?;
                let tail = Arc::new(Mutex::new(Tail::new(LOG_BYTES)));
                let written = Arc::clone(&tail);
                let reader = tokio::spawn(async move {
                    let mut buffer = vec![0; LOG_BYTES];
                    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                        locked(&written).push(&buffer[..count]);
                    }
                });
                let peer =
                    Peer::Process { control: control.into(), stderr: tail, reader: reader.into() };
                (peer, greet(server, (stdout, stdin), greeting).await)
            }
            Transport::Remote { url, headers } => {
                let routed = route(url, headers, host).await;
                let (url, headers) =
                    routed.map_err(|why| Down::new(format!("has no route: {why}")))?;
                let http = Upstream::loopback_client().await.map_err(Down::new)?;
                let config = StreamableHttpClientTransportConfig::with_uri(&*url)
                    .custom_headers(headers.clone());
                let transport = StreamableHttpClientTransport::with_client(http.clone(), config);
                (Peer::Broker { http, url, headers }, greet(server, transport, greeting).await)
            }
        };
        match greeted {
            Some(Ok((client, tools))) => {
                let instructions = client.peer_info().and_then(|it| it.instructions.clone());
                Ok(Self { client, offer: Offer { tools, instructions }, peer })
            }
            Some(Err(why)) => Err(peer.diagnose(format!("did not start: {why}")).await),
            None => Err(peer.silence(server.start_timeout)),
        }
    }

    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        limit: Duration,
    ) -> Result<CallToolResult, Failure> {
        let down = match countdown::timeout(limit, self.client.call_tool(request)).await {
            Some(Ok(result)) => return Ok(result),
            Some(Err(ServiceError::TransportSend(sent))) => match Down::refusal_in(&*sent.error) {
                Some(refusal) => refusal,
                None => self.diagnose(sent.error).await,
            },
            Some(Err(ServiceError::TransportClosed)) => {
                self.diagnose("it closed the connection").await
            }
            // The client passes on an error in the protocol's form without its status.
            Some(Err(ServiceError::McpError(error))) => match self.peer.ask(EMPTY_CALL).await {
                Some((status @ 502..=504, body)) => Down::refusal(status, &body),
                _ => return Err(Failure::Rejected(error.message.into_owned())),
            },
            Some(Err(error)) => return Err(Failure::Rejected(error.to_string())),
            None => self.peer.silence(limit),
        };
        Err(Failure::Down(down))
    }

    /// Why the connection broke with this error.
    pub(super) async fn diagnose(&self, error: impl Display) -> Down {
        self.peer.diagnose(format!("was lost: {error}")).await
    }

    /// Ends a remote server's session. A local one is killed, so that it saves nothing into the
    /// result.
    pub(super) async fn close(self) {
        let Self { mut client, peer, .. } = self;
        if matches!(peer, Peer::Broker { .. }) {
            let _ = client.close_with_timeout(GRACE).await;
        }
        drop(peer);
    }
}

impl Peer {
    fn log(&self) -> String {
        let Self::Process { stderr, .. } = self else { return String::new() };
        std::mem::replace(&mut *locked(stderr), Tail::new(LOG_BYTES)).last_lines(LOG_LINES)
    }

    /// `how` is the client's own account, which serves if the server gives no better one.
    async fn diagnose(&self, how: String) -> Down {
        match self {
            Self::Process { control, reader, .. } => {
                let (mut control, mut reader) = (control.lock().await, reader.lock().await);
                let status = countdown::timeout(GRACE, control.wait()).await.and_then(Result::ok);
                if status.is_some() && !reader.is_finished() {
                    countdown::timeout(GRACE, &mut *reader).await;
                }
                let how = status.map_or(how, |status| End::Exited(status).describe());
                Down { log: self.log(), ..Down::new(how) }
            }
            // The client keeps neither the status nor the body of most refusals.
            Self::Broker { .. } => match self.ask(PING).await {
                None | Some((..300 | 400, _)) => Down { may_pass: true, ..Down::new(how) },
                Some((status, body)) => Down::refusal(status, &body),
            },
        }
    }

    fn silence(&self, limit: Duration) -> Down {
        let may_pass = matches!(self, Self::Broker { .. });
        Down { log: self.log(), may_pass, ..Down::new(format!("did not answer within {limit:?}")) }
    }

    /// The status of a remote server's answer to a message, and the start of its body.
    async fn ask(&self, message: &'static str) -> Option<(u16, Vec<u8>)> {
        let Self::Broker { http, url, headers } = self else { return None };
        let request = http
            .post(url)
            .headers(headers.clone().into_iter().collect())
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream")
            .body(message);
        let answer = countdown::timeout(DIAGNOSIS, async {
            let mut response = request.send().await.ok()?;
            let body = response.chunk().await.ok().flatten().unwrap_or_default();
            Some((response.status().as_u16(), body.into()))
        });
        answer.await.flatten()
    }
}

/// The transport of a server. The variables in a project's command are those that its tasks have.
fn in_sandbox(server: &ToolServer, sandbox: &dyn Launcher) -> Result<Transport, Down> {
    let (Some(folders_up), Transport::Local { .. }) = (server.folders_up, &server.transport) else {
        return Ok(server.transport.clone());
    };
    let folder = sandbox.workdir().ancestors().nth(folders_up);
    let var = |name: &str| match name {
        _ if super::FOLDER_VARS.contains(&name) => folder?.to_str().map(Into::into),
        _ => sandbox.var(name)?.to_str().filter(|value| !value.is_empty()).map(Into::into),
    };
    server.expanded(var).map_err(|name| {
        Down::new(format!("needs the variable {name}, which tasks do not have")).with_hint(format!(
            "if every task may read it, set it and add {name} to `pass-env` in your own config.toml"
        ))
    })
}

async fn spawn(
    server: &ToolServer,
    words: &[String],
    env: &[(String, String)],
    sandbox: &dyn Launcher,
) -> Result<Process, Down> {
    let program = words.first().map_or("", String::as_str);
    let command = match server.folders_up {
        // Its paths start from the folder of its `.mcp.json`.
        Some(folders_up @ 1..) => Command::shell(r#"cd "$1" && shift && exec "$@""#)
            .args(["sh", &"../".repeat(folders_up)])
            .args(words),
        _ => Command::new(program).args(words.iter().skip(1)),
    };
    let command = env.iter().fold(command, |command, (name, value)| command.env(name, value));
    sandbox.spawn(command).await.map_err(|why| {
        Down::new(format!("did not start: {why}")).with_hint(match program.contains(' ') {
            true => "`command` names only the program; put its arguments in `args`",
            false => "install the program, or show tasks its folder with `allow-read`",
        })
    })
}

/// Opens a route, and returns the address and the headers with which to use it.
async fn route(
    url: &str,
    headers: &[(String, String)],
    host: &dyn Launcher,
) -> Result<(String, HashMap<HeaderName, HeaderValue>), Box<dyn std::error::Error + Send + Sync>> {
    let mut base = Url::parse(url)?;
    let path = base.path().to_owned();
    base.set_path("");
    let mut headers: Vec<_> = headers.iter().filter(|it| !OWN_HEADERS.contains(&&*it.0)).collect();
    headers.sort_by_key(|(name, _)| !TOKEN_HEADERS.contains(&&**name));
    let route = match headers.first() {
        Some((name, secret)) if !secret.is_empty() => Route::new(base, secret).in_header(name),
        _ => Route::new(base, ""),
    };
    let route = ["POST", "GET", "DELETE"].iter().fold(route, |route, it| route.allow(it, &path));
    let (name, prefix) = (HeaderName::try_from(&route.header)?, route.prefix.clone());
    let endpoint = host.route(route).await?;
    let mut sent = HashMap::new();
    for (name, value) in headers.into_iter().skip(1) {
        sent.insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
    }
    sent.insert(name, HeaderValue::try_from(prefix + &endpoint.placeholder)?);
    Ok((endpoint.url + &path, sent))
}

/// Begins a session and lists the tools. The future is boxed, since the compiler cannot otherwise
/// tell that it is `Send`.
fn greet<E: std::error::Error + Send + Sync + 'static, A: 'static>(
    server: &ToolServer,
    transport: impl IntoTransport<RoleClient, E, A>,
    greeting: ClientLifecycleMode,
) -> Pin<Box<dyn Future<Output = Greeted> + Send>> {
    let praetor = Implementation::new("praetor", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), praetor)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let begin = async move {
        let client = serve_client_with_lifecycle(config, transport, greeting).await;
        let client = client.map_err(|why| why.to_string())?;
        let tools = match client.peer_info().is_some_and(|it| it.capabilities.tools.is_some()) {
            true => client.list_all_tools().await.map_err(|why| why.to_string())?,
            false => Vec::new(),
        };
        Ok((client, tools))
    };
    Box::pin(countdown::timeout(server.start_timeout, begin))
}
