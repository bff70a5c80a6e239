//! Just enough HTTP: one request for each connection, directly or inside a `CONNECT` tunnel.
//!
//! The tunnel leads nowhere but here. It lets a program with a login keep its usual addresses.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

const VENDOR_HOSTS: [&str; 4] =
    ["api.anthropic.com", "platform.claude.com", "chatgpt.com", "auth.openai.com"];

#[derive(Clone)]
pub(crate) struct Request {
    method: String,
    /// Without the query.
    pub(crate) path: String,
    /// By lower-case name.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
}

impl Request {
    /// The key or token, from either header that may carry it.
    pub(crate) fn credential(&self) -> &str {
        let header = self.headers.get("x-api-key").or(self.headers.get("authorization"));
        header.map_or("", |value| value.trim_start_matches("Bearer "))
    }

    fn read(stream: impl Read) -> io::Result<Self> {
        let mut stream = BufReader::new(stream);
        let mut lines = (&mut stream).lines().map_while(Result::ok);
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut words = first.split([' ', '?']).map(str::to_owned);
        let (method, path) = (words.next().unwrap(), words.next().unwrap());
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers: HashMap<_, _> = lines.map_while(header).collect();

        let mut bytes = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut bytes)?;
        let body = match headers.get("content-encoding").map(String::as_str) {
            Some("zstd") => {
                io::read_to_string(ruzstd::decoding::StreamingDecoder::new(&*bytes).unwrap())?
            }
            _ => String::from_utf8_lossy(&bytes).into_owned(),
        };
        Ok(Self { method, path, headers, body })
    }
}

pub(super) struct Response {
    status: u16,
    kind: &'static str,
    body: String,
}

impl Response {
    pub(super) fn json(status: u16, body: Value) -> Self {
        Self { status, kind: "application/json", body: body.to_string() }
    }

    pub(super) fn events(events: Vec<Value>) -> Self {
        let frame = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
        };
        Self { status: 200, kind: "text/event-stream", body: events.iter().map(frame).collect() }
    }

    fn write(&self, mut stream: impl Write) -> io::Result<()> {
        let Self { status, kind, body } = self;
        let length = body.len();
        let message = format!(
            "HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\
             connection: close\r\n\r\n{body}"
        );
        stream.write_all(message.as_bytes())?;
        stream.flush()
    }
}

/// Serves until the process ends, which is one test's.
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    pub(super) authority: String,
}

impl Listener {
    pub(super) fn start(answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let (authority, tls) = certify();
        let answer = Arc::new(answer);
        thread::spawn(move || {
            for mut stream in socket.incoming().flatten() {
                let (answer, tls) = (answer.clone(), tls.clone());
                thread::spawn(move || {
                    let request = Request::read(&mut stream)?;
                    if request.method != "CONNECT" {
                        return answer(request).write(stream);
                    }
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    let mut stream = StreamOwned::new(ServerConnection::new(tls).unwrap(), stream);
                    answer(Request::read(&mut stream)?).write(&mut stream)?;
                    stream.conn.send_close_notify();
                    stream.flush()
                });
            }
        });
        Self { address, authority }
    }
}

/// Makes an authority that lasts for one test, and with it a certificate for the vendors' hosts.
fn certify() -> (String, Arc<ServerConfig>) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "scripted server");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();

    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(VENDOR_HOSTS.map(String::from)).unwrap();
    let chain = vec![params.signed_by(&key, &authority).unwrap().der().clone()];
    #[allow(deprecated, reason = "a test has no use for post-quantum algorithms")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    (authority.pem(), Arc::new(tls))
}
