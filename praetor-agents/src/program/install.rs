//! Finding a program on the host and deciding how it signs in.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use praetor_turn::countdown::timeout;
use praetor_turn::{
    AgentError, Command, Description, Endpoint, ErrorKind, Launcher, Needs, Route, Turn,
};
use tokio::sync::Mutex;
use url::{Host, Url};

use super::with_env;
use crate::guard::Guard;
use crate::pipes::{Pipes, ProcessEvent};
use crate::{Auth, Wire};

/// How long a program may take to say whether it is logged in, or which version it is.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

/// How one vendor's program is installed and signs in.
#[derive(Debug)]
pub(crate) struct Vendor {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) conventions: &'static praetor_turn::guidance::Conventions,
    pub(crate) package: &'static str,
    /// Files that the program needs, relative to the folder in which it really is.
    pub(crate) companions: &'static [&'static str],
    pub(crate) wire: Wire,
    /// The variables that may hold a key, the preferred one first.
    pub(crate) key_vars: &'static [&'static str],
    /// The one of `key_vars`, if any, whose key is sent as a bearer token, whatever the format.
    pub(crate) bearer_var: Option<&'static str>,
    pub(crate) url_var: &'static str,
    pub(crate) default_url: &'static str,
    pub(crate) login_command: &'static str,
    /// The arguments that ask whether the program is logged in.
    pub(crate) status_args: &'static [&'static str],
    pub(crate) status_env: &'static [(&'static str, &'static str)],
    /// Decides from the status command's stdout and stderr whether the program is logged in.
    pub(crate) logged_in: fn(&str, &str) -> bool,
}

impl Vendor {
    /// Opens the sandbox's route to the provider, inspected by `guard`. Also returns the name of the
    /// variable that holds the user's key.
    pub(crate) async fn open_route(
        &self,
        guard: &Guard,
        turn: &Turn<'_>,
    ) -> Result<(&'static str, Endpoint), AgentError> {
        let (key_var, mut route) = self.route(turn.host())?;
        if self.bearer_var == Some(key_var) {
            route.header = "authorization".into();
            route.prefix = "Bearer ".into();
        }
        Ok((key_var, turn.sandbox().route(guard.inspect(self.wire, route)).await?))
    }

    /// The error for a failure that the program reported. Only a rate limit keeps `resets_at`.
    pub(crate) fn failure(
        &self,
        kind: ErrorKind,
        cause: &str,
        resets_at: Option<SystemTime>,
    ) -> AgentError {
        let mut error = AgentError::new(kind, format!("`{}` failed: {cause}", self.name));
        error.resets_at = resets_at.filter(|_| kind == ErrorKind::RateLimit);
        error
    }

    /// The variable that holds the user's key, and a route to the provider that carries it.
    fn route(&self, host: &dyn Launcher) -> Result<(&'static str, Route), AgentError> {
        let upstream = self.custom_url(host).unwrap_or(self.default_url);
        let found = self.key_vars.iter().find_map(|name| Some((*name, var(host, name)?)));
        found.map(|(name, key)| (name, self.wire.route(upstream, key))).ok_or_else(|| {
            AgentError::new(ErrorKind::Auth, format!("`{}` has no API key", self.name))
                .with_hint(format!("set {}", self.key_vars.join(" or ")))
        })
    }

    /// The base URL that the user put in place of the vendor's.
    fn custom_url<'a>(&self, host: &'a dyn Launcher) -> Option<&'a str> {
        let url = var(host, self.url_var)?.trim_end_matches('/');
        (url != self.default_url).then_some(url)
    }

    /// The user's base URL, if it points at this machine.
    pub(crate) fn local_url<'a>(&self, host: &'a dyn Launcher) -> Option<&'a str> {
        let local = |url: Url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        self.custom_url(host).filter(|url| Url::parse(url).is_ok_and(local))
    }

    /// Whether the key and the URL belong to a remote service, which must not get a login.
    fn has_foreign_gateway(&self, host: &dyn Launcher) -> bool {
        let remote = self.custom_url(host).is_some() && self.local_url(host).is_none();
        remote && self.route(host).is_ok()
    }
}

/// A variable that is set and not blank.
pub(crate) fn var<'a>(place: &'a dyn Launcher, name: &str) -> Option<&'a str> {
    Some(place.var(name)?.to_str()?.trim()).filter(|value| !value.is_empty())
}

/// A vendor's program as the user configured it, and the result of its last probe.
#[derive(Debug)]
pub(crate) struct Program {
    pub(super) vendor: &'static Vendor,
    pub(crate) name: PathBuf,
    pub(crate) auth: Auth,
    found: Mutex<Option<Install>>,
}

impl Program {
    pub(crate) fn new(vendor: &'static Vendor) -> Self {
        Self { vendor, name: vendor.name.into(), auth: Auth::Auto, found: Mutex::new(None) }
    }

    /// Finds the program and its credentials again, since the user may have logged in or out.
    pub(crate) async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        *self.found.lock().await = None;
        let install = self.install(host).await?;
        let auth = if install.login { Auth::Login } else { Auth::ApiKey };
        let real = install.path.canonicalize()?;
        let companions = self.vendor.companions.iter();
        let companions =
            companions.filter_map(|name| real.with_file_name(name).canonicalize().ok());
        let needs = Needs::new().program(install.path).auth(auth.to_string()).reports_result(true);
        Ok(companions.fold(needs.conventions(self.vendor.conventions), Needs::program))
    }

    pub(crate) async fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = Description::default();
        description.title = self.vendor.title.into();
        description.program = locate(&self.name, host).ok().or(Some(self.name.clone()));
        description.version = version(&self.name, host).await;
        description
    }

    /// What the last probe found, or the result of a new one.
    pub(crate) async fn install(&self, host: &dyn Launcher) -> Result<Install, AgentError> {
        let mut found = self.found.lock().await;
        if let Some(install) = &*found {
            return Ok(install.clone());
        }
        let Vendor { name, package, .. } = self.vendor;
        let path =
            locate(&self.name, host).map_err(|it| it.with_hint(install_hint(name, package)))?;
        let mut install = Install { vendor: self.vendor, path, login: false };
        install.login = self.uses_login(&install, host).await?;
        Ok(found.insert(install).clone())
    }

    async fn uses_login(&self, install: &Install, host: &dyn Launcher) -> Result<bool, AgentError> {
        let Vendor { name, login_command, key_vars, .. } = self.vendor;
        let key = self.vendor.route(host).map(|_| false);
        let gateway = self.vendor.has_foreign_gateway(host);
        if self.auth == Auth::ApiKey || (self.auth == Auth::Auto && gateway) {
            return key;
        }
        let answer = timeout(STATUS_TIMEOUT, install.logged_in(host)).await;
        // Guessing "no" would spend money on a key where the user expects their subscription.
        let no_answer = format!("`{name}` did not say whether it is logged in");
        if answer.ok_or_else(|| AgentError::new(ErrorKind::Unavailable, no_answer))?? {
            return Ok(true);
        }
        if self.auth == Auth::Login {
            return Err(AgentError::new(ErrorKind::Auth, format!("`{name}` is not logged in"))
                .with_hint(format!("run `{login_command}`")));
        }
        key.map_err(|_| {
            AgentError::new(ErrorKind::Auth, format!("`{name}` has no login and no API key"))
                .with_hint(format!("run `{login_command}`, or set {}", key_vars.join(" or ")))
        })
    }
}

/// Finds a program by its path, or by its name on the host's `PATH`.
pub(crate) fn locate(program: &Path, host: &dyn Launcher) -> Result<PathBuf, AgentError> {
    let name = program.display();
    let (found, message) = if program.components().count() > 1 {
        let path = std::path::absolute(program).ok().filter(|path| is_executable(path));
        (path, format!("{name} is not an executable file"))
    } else {
        // A relative entry would let the repository supply a program that runs on the host.
        let path = std::env::split_paths(host.var("PATH").unwrap_or_default())
            .map(|folder| folder.join(program))
            .find(|path| path.is_absolute() && is_executable(path));
        (path, format!("cannot find `{name}` on PATH"))
    };
    found.ok_or_else(|| AgentError::new(ErrorKind::Unavailable, message))
}

/// The first number with a dot in what the program says to `--version`.
pub(crate) async fn version(program: &Path, host: &dyn Launcher) -> Option<String> {
    let command = Command::new(locate(program, host).ok()?).arg("--version");
    let output = timeout(STATUS_TIMEOUT, host.output(command, b"")).await?.ok()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let mut words = stdout.split_whitespace().map(|word| word.trim_matches(['v', '.', ',']));
    let number = words.find(|word| word.starts_with(char::is_numeric) && word.contains('.'));
    number.filter(|_| output.status.success()).map(str::to_owned)
}

pub(crate) fn install_hint(name: &str, package: &str) -> String {
    format!("install `{name}` with `npm install -g {package}`")
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A program that was found on the host, and how it signs in.
#[derive(Clone, Debug)]
pub(crate) struct Install {
    vendor: &'static Vendor,
    path: PathBuf,
    /// Whether it runs on the host with its own login, or in the sandbox with a placeholder key.
    pub(crate) login: bool,
}

impl Install {
    /// Runs the program, without any key that its launcher's environment may hold.
    pub(crate) fn command(&self) -> Command {
        self.vendor.key_vars.iter().fold(Command::new(&self.path), Command::env_remove)
    }

    /// Runs the program on the host, where it uses its own login.
    pub(crate) fn command_with_login(&self, host: &dyn Launcher) -> Command {
        let command = self.command();
        if self.vendor.has_foreign_gateway(host) {
            command.env_remove(self.vendor.url_var)
        } else {
            command
        }
    }

    /// Runs the program with a placeholder in the variable `name`, and no other key.
    pub(crate) fn command_with_key(&self, name: &str, placeholder: &str) -> Command {
        let mut command = self.command().env(name, placeholder);
        command.env_removed.retain(|removed| removed != name);
        command
    }

    /// Says which credentials to look at, if the provider refused them.
    pub(crate) fn add_auth_hint(&self, error: AgentError, host: &dyn Launcher) -> AgentError {
        if error.kind != ErrorKind::Auth || error.hint.is_some() {
            return error;
        }
        error.with_hint(match self.vendor.route(host) {
            Ok((name, _)) if !self.login => format!("check the key in {name} and its account"),
            _ => format!("log in again with `{}`", self.vendor.login_command),
        })
    }

    async fn logged_in(&self, host: &dyn Launcher) -> Result<bool, AgentError> {
        let command = self.command_with_login(host).args(self.vendor.status_args);
        let mut pipes = Pipes::spawn(host, with_env(command, self.vendor.status_env)).await?;
        pipes.close();
        let (mut stdout, mut stderr) = (String::new(), String::new());
        loop {
            let (text, line) = match pipes.next().await? {
                ProcessEvent::Out(line) => (&mut stdout, line),
                ProcessEvent::Err(line) => (&mut stderr, line),
                ProcessEvent::Exit(status) => {
                    return Ok(status.success() && (self.vendor.logged_in)(&stdout, &stderr));
                }
            };
            if text.len() < 1 << 20 {
                text.extend([&line, "\n"]);
            }
        }
    }
}
