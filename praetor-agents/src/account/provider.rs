//! A provider as the broker reaches it: its address, the requests it may get, and its secrets.

use std::fmt;
use std::time::Duration;

use praetor_turn::countdown::timeout;
use praetor_turn::{AgentError, Command, Endpoint, ErrorKind, Launcher, Route, Turn};
use url::Url;

use super::refusal;
use crate::Wire;
use crate::guard::Guard;
use crate::program::var;

/// How long a command may take to print a key. It may ask a password manager, or a person.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) enum Key {
    None,
    /// The host's variable of this name.
    Variable(String),
    Given {
        source: String,
        value: String,
    },
    /// What a command of the user's prints on the host. It is run for each start of the program.
    Printed {
        source: String,
        command: Command,
    },
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub(crate) wire: Wire,
    pub(crate) url: String,
    /// The paths below `url` that take model requests.
    pub(crate) paths: Vec<String>,
    /// The path that lists the models, if the provider may have one.
    pub(crate) listing: Option<&'static str>,
    pub(crate) key: Key,
    /// The headers that carry the key. The program presents its placeholder in the first.
    pub(crate) key_headers: &'static [&'static str],
    /// Further headers for each request. Their values are secrets too.
    pub(crate) headers: Vec<(String, String)>,
}

impl Provider {
    /// A provider with the format's usual paths and header.
    pub(crate) fn new(wire: Wire, url: &str, key: Key) -> Self {
        Self {
            wire,
            url: url.trim_end_matches('/').into(),
            paths: wire.paths().iter().map(|path| path.to_string()).collect(),
            listing: Some(wire.listing()),
            key,
            key_headers: wire.key_headers(),
            headers: Vec::new(),
        }
    }

    /// Replaces the usual paths.
    pub(crate) fn at_paths(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), listing: None, ..self }
    }

    /// Where the key comes from, for messages.
    pub(crate) fn key_source(&self) -> Option<&str> {
        match &self.key {
            Key::None => None,
            Key::Variable(source) | Key::Given { source, .. } | Key::Printed { source, .. } => {
                Some(source)
            }
        }
    }

    /// The URL without the parts that may hold a secret.
    pub(crate) fn origin(&self) -> String {
        Url::parse(&self.url)
            .map_or("an invalid URL".into(), |it| it.origin().ascii_serialization())
    }

    /// Opens the sandbox's route to the provider, inspected by `guard`.
    pub(crate) async fn open(
        &self,
        program: &str,
        guard: &Guard,
        turn: &Turn<'_>,
    ) -> Result<Endpoint, AgentError> {
        let route = self.route(program, turn.host()).await?;
        if matches!(self.key, Key::Printed { .. }) {
            guard.expect_key_to_expire();
        }
        Ok(turn.sandbox().route(guard.inspect(self.wire, route)).await?)
    }

    /// A route for the model requests. It fails on whatever would make every request fail.
    pub(crate) async fn route(
        &self,
        program: &str,
        host: &dyn Launcher,
    ) -> Result<Route, AgentError> {
        let is_usable = |url: Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        };
        if !Url::parse(&self.url).is_ok_and(is_usable) {
            return Err(refusal(
                format!("the address of the provider of `{program}` cannot be used"),
                "it must start with http:// or https://, and hold no user name or password",
            ));
        }
        let key = self.read_key(program, host).await?;
        let mut route = Route::new(&self.url, &key);
        for (index, name) in self.key_headers.iter().enumerate().filter(|_| !key.is_empty()) {
            route = match (index, *name) {
                (0, "authorization") => route,
                (0, _) => route.in_header(name),
                (_, "authorization") => route.with_header(name, &format!("Bearer {key}")),
                _ => route.with_header(name, &key),
            };
        }
        for (name, value) in &self.headers {
            let is_valid = name.parse::<hyper::header::HeaderName>().is_ok()
                && value.parse::<hyper::header::HeaderValue>().is_ok();
            if !is_valid {
                // Neither part is quoted: a line without a name would show its secret.
                return Err(refusal(
                    format!("one of the headers that are set for `{program}` is not valid"),
                    "write each as `Name: value`, with no space in the name",
                ));
            }
            route = route.with_header(name, value);
        }
        Ok(self.paths.iter().fold(route, |route, path| route.allow("POST", path)))
    }

    /// Says which key to look at, if the provider refused it.
    pub(crate) fn add_auth_hint(&self, error: AgentError) -> AgentError {
        if error.kind != ErrorKind::Auth || error.hint.is_some() {
            return error;
        }
        error.with_hint(match self.key_source() {
            Some(source) => format!("check the key in {source} and its account"),
            None => format!("check the key or the headers that {} needs", self.origin()),
        })
    }

    async fn read_key(&self, program: &str, host: &dyn Launcher) -> Result<String, AgentError> {
        match &self.key {
            Key::None => Ok(String::new()),
            Key::Given { value, .. } => Ok(value.clone()),
            Key::Variable(name) => var(host, name).map(str::to_owned).ok_or_else(|| {
                refusal(format!("`{program}` has no API key"), format!("set {name}"))
            }),
            Key::Printed { source, command } => printed_key(command, host).await.map_err(|why| {
                let hint = "run the command yourself: it must print the key and nothing else";
                refusal(format!("`{program}` has no API key: {source} {why}"), hint)
            }),
        }
    }
}

/// The error completes "the command …". It quotes no output, which may be the key.
async fn printed_key(command: &Command, host: &dyn Launcher) -> Result<String, String> {
    let output = timeout(HELPER_TIMEOUT, host.output(command.clone(), b"")).await;
    let output = output.ok_or_else(|| format!("did not end within {HELPER_TIMEOUT:?}"))?;
    let output = output.map_err(|error| format!("did not start ({error})"))?;
    match String::from_utf8_lossy(&output.stdout).trim() {
        _ if !output.status.success() => Err(format!("failed ({})", output.status)),
        "" => Err("printed nothing".into()),
        key if key.contains(char::is_control) => Err("printed more than one line".into()),
        key => Ok(key.into()),
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("origin", &self.origin()).finish_non_exhaustive()
    }
}

/// Reads `Name: value` from each line. The programs skip a line without a colon too.
pub(crate) fn parse_headers<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(String, String)> {
    let pairs = lines.filter_map(|line| line.split_once(':'));
    pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}
