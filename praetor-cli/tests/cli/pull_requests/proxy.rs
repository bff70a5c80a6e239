//! Stands between praetor and the real Gitea, so that a test can see each request and spoil it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// What becomes of one request.
pub(super) enum Fate {
    Passes,
    /// Gitea never sees it, and this is the answer: a status line and headers, or nothing at all.
    Stopped(&'static str),
    /// Gitea acts on it. Then this runs, and the answer is lost.
    Unanswered(Box<dyn FnOnce()>),
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub(super) struct Proxy {
    pub(super) url: String,
    rule: Arc<Mutex<Rule>>,
}

impl Proxy {
    pub(super) fn before(site: &str) -> Self {
        let (socket, site) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), site.replace("http://", ""));
        let url = format!("http://{}", socket.local_addr().unwrap());
        let rule = Arc::new(Mutex::<Rule>::new(Box::new(|_| Fate::Passes)));
        let shared = Arc::clone(&rule);
        thread::spawn(move || {
            for client in socket.incoming().flatten() {
                let (rule, site) = (Arc::clone(&shared), site.clone());
                thread::spawn(move || relay(client, &site, &rule));
            }
        });
        Self { url, rule }
    }

    /// From now on `rule` is asked about each request, as in `GET /api/v1/user`.
    pub(super) fn set(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }
}

fn relay(mut client: TcpStream, site: &str, rule: &Mutex<Rule>) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> =
        lines.filter(|line| !line.to_lowercase().starts_with("connection:")).collect();
    let length =
        head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else {
        return Ok(());
    };
    let fate = rule.lock().unwrap()(request);
    let ask = || {
        let (mut server, mut answer) = (TcpStream::connect(site)?, Vec::new());
        server.write_all(
            &[head.join("\r\n").as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat(),
        )?;
        server.read_to_end(&mut answer).map(|_| answer)
    };
    match fate {
        Fate::Passes => client.write_all(&ask()?),
        Fate::Stopped("") => Ok(()),
        Fate::Stopped(answer) => {
            write!(client, "HTTP/1.1 {answer}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        }
        Fate::Unanswered(then) => ask().map(|_| then()),
    }
}
