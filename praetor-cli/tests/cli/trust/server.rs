//! A registry or proxy of the tests' own, which serves the files of a folder.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

/// While a file of this name is published, every request is answered with 503.
pub(super) const DOWN: &str = "down";

pub(super) struct Server {
    /// On a second loopback address, which a sandbox does not take for its own.
    pub(super) address: SocketAddr,
    folder: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub(super) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let (address, folder) = (listener.local_addr().unwrap(), tempfile::tempdir().unwrap());
        let server = Self { address, folder, requests: Arc::default() };
        let (folder, requests) = (server.path(""), Arc::clone(&server.requests));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (folder, requests) = (folder.clone(), Arc::clone(&requests));
                thread::spawn(move || answer(stream, &folder, &requests));
            }
        });
        server
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn publish(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// The heads of the requests since the last call.
    pub(super) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn answer(mut stream: TcpStream, folder: &Path, requests: &Mutex<Vec<String>>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let target = head.split(' ').nth(1).unwrap_or_default().trim_start_matches("http://");
    let target = target.split('?').next().unwrap_or_default();
    let mut path = folder.join(target.trim_start_matches('/'));
    let is_page = path.is_dir();
    if is_page {
        path.push("index.html");
    }
    requests.lock().unwrap().push(head);
    let (status, body) = fs::read(path).map_or((404, Vec::new()), |body| (200, body));
    let status = if folder.join(DOWN).exists() { 503 } else { status };
    let kind = if is_page { "text/html" } else { "application/octet-stream" };
    let head = format!(
        "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), &body].concat());
}
