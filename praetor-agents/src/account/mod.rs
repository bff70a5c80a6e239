//! Which provider the user's own program is set up for.
//!
//! Programs run without their settings files, which could add hooks and servers. So praetor reads
//! the provider, its key and the choice of model from those files itself, and gives the program
//! only what is no secret.

mod files;
mod key_check;
mod provider;
mod variables;

use std::fmt;
use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, Command, Endpoint, ErrorKind, Launcher};
use url::{Host, Url};

pub(crate) use self::files::Files;
pub(crate) use self::provider::{Key, Provider, parse_headers};
pub(crate) use self::variables::Variables;
use crate::program::var;

/// How one program reaches its provider.
pub(crate) struct Account {
    /// The way through the broker, or why there is none.
    pub(crate) with_key: Result<(Provider, Launch), AgentError>,
    /// How the program runs with credentials of its own, or why it must not.
    pub(crate) with_login: Result<Launch, AgentError>,
    /// Whether a login counts only if the user asks for it, since it may be left over from another
    /// account.
    pub(crate) prefers_key: bool,
    /// The model for turns that name none, if [`Launch`] does not carry it.
    pub(crate) model: Option<String>,
    /// What is set up and not followed.
    pub(crate) notices: Vec<String>,
}

/// What a program is started with. With a key, `{url}` and `{key}` stand for the broker's address
/// and the placeholder.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub(crate) env: Vec<(String, String)>,
    pub(crate) removed: Vec<&'static str>,
    /// Each is a value of Claude Code's `--settings`, or a line of Codex's `config.toml`.
    pub(crate) settings: Vec<String>,
}

impl Launch {
    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    /// Leaves a variable out, whether it is inherited or was set here.
    pub(crate) fn remove(&mut self, name: &'static str) {
        self.env.retain(|(set, _)| set != name);
        self.removed.push(name);
    }

    pub(crate) fn pointed_at(mut self, endpoint: &Endpoint) -> Self {
        for text in self.env.iter_mut().map(|(_, value)| value).chain(&mut self.settings) {
            *text = text.replace("{url}", &endpoint.url).replace("{key}", &endpoint.placeholder);
        }
        self
    }

    /// Gives `command` these variables.
    pub(crate) fn apply(&self, command: Command) -> Command {
        let mut command = self.removed.iter().fold(command, Command::env_remove);
        command.env_removed.retain(|removed| !self.env.iter().any(|it| removed == it.0.as_str()));
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }
}

/// Where an account is read from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    /// The program's name.
    pub(crate) program: &'static str,
    pub(crate) host: &'a dyn Launcher,
    /// The project's folder in the user's checkout.
    pub(crate) project: Option<&'a Path>,
}

impl Sources<'_> {
    /// The folder that `variable` names, or else `usual` below the user's home folder.
    pub(crate) fn folder(&self, variable: &str, usual: &str) -> Option<PathBuf> {
        let usual = || Some(Path::new(self.host.var("HOME")?).join(usual));
        var(self.host, variable).map(PathBuf::from).or_else(usual)
    }

    /// The files with these names from the top of the repository down to the project's folder.
    pub(crate) fn project_files(&self, names: &[&str]) -> Result<Files, AgentError> {
        let mut folders: Vec<_> = self.project.into_iter().flat_map(Path::ancestors).collect();
        let top = folders.iter().position(|folder| folder.join(".git").exists());
        folders.truncate(top.unwrap_or(0) + 1);
        let paths = folders.iter().rev().flat_map(|it| names.iter().map(|name| it.join(name)));
        // A project may link to a file that only some of its people have.
        Files::read(paths.filter(|path| path.exists()))
    }

    /// Holds a choice of provider that praetor does not follow against the user's own.
    ///
    /// A repository cannot choose where code goes. But if it names a provider and the user names
    /// none, carrying on would send a team's code to the user's private account.
    pub(crate) fn compare(
        &self,
        choice: &Choice<'_>,
        notices: &mut Vec<String>,
    ) -> Result<(), AgentError> {
        let Choice { file, name, theirs, own, own_place } = *choice;
        let (file, program) = (file.display(), self.program);
        match own.map(|own| own.trim_end_matches('/') == theirs.trim_end_matches('/')) {
            Some(true) => {}
            Some(false) => notices.push(format!(
                "{file} sets {name} for `{program}` otherwise than you do; your own choice is used"
            )),
            None => {
                return Err(refusal(
                    format!(
                        "{file} chooses a provider for `{program}` with {name}, and you do not"
                    ),
                    format!(
                        "praetor takes a provider only from your own set-up: set {name} \
                         {own_place}, to the same value or to the one that you mean"
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// A setting that chooses a provider, in a file that is not the user's own.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub(crate) file: &'a Path,
    pub(crate) name: &'a str,
    pub(crate) theirs: &'a str,
    /// The user's own value.
    pub(crate) own: Option<&'a str>,
    /// Completes "set NAME …".
    pub(crate) own_place: &'a str,
}

/// The error that stops a program whose account cannot be used.
pub(crate) fn refusal(message: impl Into<String>, hint: impl Into<String>) -> AgentError {
    AgentError::new(ErrorKind::Auth, message).with_hint(hint)
}

/// Whether `url` points at this machine.
pub(crate) fn is_local(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

/// Refuses a region, a project or a resource that would change the URL into which it goes.
pub(crate) fn plain_name(source: impl fmt::Display, name: &str) -> Result<&str, AgentError> {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        return Ok(name);
    }
    Err(refusal(format!("{source} is not a plain name"), "give the name alone, not a URL"))
}

/// Vertex AI's address for a location, without a version.
pub(crate) fn vertex_url(location: &str) -> String {
    match location {
        "global" => "https://aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        _ => format!("https://{location}-aiplatform.googleapis.com"),
    }
}
