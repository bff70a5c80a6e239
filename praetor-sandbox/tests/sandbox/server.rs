//! A scripted HTTP server on the host's loopback, and a client that runs inside.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use praetor_sandbox::{Child, Command, Sandbox};
use tokio::io::AsyncWriteExt;

use crate::fixture::finish;

pub(crate) const OK: &str =
    "HTTP/1.1 200 OK\r\ncontent-length: 5\r\nconnection: close\r\n\r\nhello";

pub(crate) struct Server {
    pub(crate) port: u16,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub(crate) fn replying(response: impl Into<String>) -> Self {
        let response = response.into();
        Self::scripted(Ok, move |stream| stream.write_all(response.as_bytes()).unwrap())
    }

    /// Wraps each connection, reads one request from it, and leaves the rest to `respond`.
    pub(crate) fn scripted<S: Read + Write>(
        wrap: impl Fn(TcpStream) -> std::io::Result<S> + Send + 'static,
        mut respond: impl FnMut(&mut S) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let seen = server.seen.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flat_map(|stream| wrap(stream?)) {
                if let Some(request) = read_request(&mut stream) {
                    seen.lock().unwrap().push(request);
                    respond(&mut stream);
                }
            }
        });
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn read_request(stream: impl Read) -> Option<String> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") {
        stream.read_line(&mut request).ok().filter(|read| *read > 0)?;
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut request).ok()?;
    Some(request)
}

/// A request after whose response the connection closes.
pub(crate) fn request(line: &str, headers: &[&str], body: &str) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let framing = format!("connection: close\r\ncontent-length: {}", body.len());
    format!("{line} HTTP/1.1\r\nhost: inside\r\n{headers}{framing}\r\n\r\n{body}")
}

/// Connects from inside to the port of `url`, and sends `bytes`.
pub(crate) async fn dial(sandbox: &Sandbox, url: &str, bytes: &str) -> Child {
    let command = Command::new("./probe").args(["dial", url.rsplit(':').next().unwrap()]);
    let mut child = sandbox.spawn(command.merge_stderr()).await.unwrap();
    // A server may answer and close before it has read everything.
    let _ = child.stdin.as_mut().unwrap().write_all(bytes.as_bytes()).await;
    child
}

pub(crate) async fn exchange(sandbox: &Sandbox, url: &str, bytes: &str) -> String {
    finish(dial(sandbox, url, bytes).await).await.1
}

#[track_caller]
pub(crate) fn assert_status(response: &str, status: u16) {
    assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "not {status}: {response}");
}
