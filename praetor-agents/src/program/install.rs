//! Finding a program on the host and deciding how it signs in.

use std::os::unix::fs::PermissionsExt;
use std::panic::UnwindSafe;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use praetor_turn::countdown::timeout;
use praetor_turn::{AgentError, Command, Description, ErrorKind, Launcher, Needs, Turn};
use tokio::sync::Mutex;

use super::{Package, with_env};
use crate::account::{Account, Launch, Sources};
use crate::guard::Guard;
use crate::pipes::{Pipes, ProcessEvent};
use crate::{Auth, Wire};

/// How long a program may take to say whether it is logged in.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

/// How one vendor's program is installed and signs in.
#[derive(Debug)]
pub(crate) struct Vendor {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) conventions: &'static praetor_turn::guidance::Conventions,
    pub(crate) package: Package,
    /// Files that the program needs, relative to the folder in which it really is.
    pub(crate) companions: &'static [&'static str],
    pub(crate) wire: Wire,
    /// The variables that may hold a key for the vendor.
    pub(crate) key_vars: &'static [&'static str],
    /// Reads which provider the user's program is set up for.
    pub(crate) account: fn(Sources<'_>) -> Result<Account, AgentError>,
    pub(crate) login_command: &'static str,
    /// The arguments that ask whether the program is logged in.
    pub(crate) status_args: &'static [&'static str],
    pub(crate) status_env: &'static [(&'static str, &'static str)],
    /// Decides from the status command's stdout and stderr whether the program is logged in.
    pub(crate) logged_in: fn(&str, &str) -> bool,
}

impl Vendor {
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
    pub(crate) project: Option<PathBuf>,
    /// The program's path, and whether it uses its login.
    found: Mutex<Option<(PathBuf, bool)>>,
}

// tokio's lock is so only while no crate of the build turns on its feature `parking_lot`.
impl UnwindSafe for Program {}

impl Program {
    pub(crate) fn new(vendor: &'static Vendor) -> Self {
        let (name, found) = (vendor.name.into(), Mutex::new(None));
        Self { vendor, name, auth: Auth::Auto, project: None, found }
    }

    /// Finds the program and its credentials again, since the user may have logged in or out.
    pub(crate) async fn probe(&self, host: &dyn Launcher) -> Result<Needs, AgentError> {
        *self.found.lock().await = None;
        // This comes first: old versions of Claude Code delete history when asked about a login.
        self.vendor.package.require_version(self.vendor.name, &self.name, host).await?;
        let install = self.install(host).await?;
        if let (false, Ok((provider, _))) = (install.login, &install.account.with_key) {
            provider.route(self.vendor.name, host).await?;
        }
        let auth = if install.login { Auth::Login } else { Auth::ApiKey };
        let real = install.path.canonicalize()?;
        let companions = self.vendor.companions.iter();
        let companions =
            companions.filter_map(|name| real.with_file_name(name).canonicalize().ok());
        let needs = Needs::new().program(install.path).auth(auth.to_string()).reports_result(true);
        let needs = install.account.notices.into_iter().fold(needs, Needs::notice);
        Ok(companions.fold(needs.conventions(self.vendor.conventions), Needs::program))
    }

    pub(crate) async fn describe(&self, host: &dyn Launcher) -> Description {
        let mut description = Description::default();
        description.title = self.vendor.title.into();
        description.program = locate(&self.name, host).ok().or(Some(self.name.clone()));
        description.version = self.vendor.package.version(&self.name, host).await;
        description
    }

    pub(crate) async fn check_key(
        &self,
        host: &dyn Launcher,
    ) -> Result<Option<String>, AgentError> {
        match self.install(host).await? {
            Install { login: true, .. } => Ok(None),
            install => install.account.with_key?.0.check_key(self.vendor.name, None, host).await,
        }
    }

    /// What the last probe found, or the result of a new one, with the settings as they are now.
    pub(crate) async fn install(&self, host: &dyn Launcher) -> Result<Install, AgentError> {
        let (vendor, mut found) = (self.vendor, self.found.lock().await);
        let path = match &*found {
            Some((path, _)) => path.clone(),
            None => vendor.package.locate(vendor.name, &self.name, host)?,
        };
        let project = self.project.as_deref();
        let account = (vendor.account)(Sources { program: vendor.name, host, project })?;
        let wants_key =
            self.auth == Auth::ApiKey || (self.auth == Auth::Auto && account.prefers_key);
        let mut install = Install { vendor, path, login: false, account };
        install.login = match &*found {
            _ if wants_key => false,
            Some((_, login)) => *login,
            None => self.uses_login(&install, host).await?,
        };
        let Account { with_key, with_login, .. } = &install.account;
        if let Some(error) =
            if install.login { with_login.as_ref().err() } else { with_key.as_ref().err() }
        {
            return Err(error.clone());
        }
        *found = Some((install.path.clone(), install.login));
        Ok(install)
    }

    async fn uses_login(&self, install: &Install, host: &dyn Launcher) -> Result<bool, AgentError> {
        let Vendor { name, login_command, key_vars, .. } = self.vendor;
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
        install.account.with_key.as_ref().map(|_| false).map_err(|_| {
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

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A program that was found on the host, and how it signs in.
pub(crate) struct Install {
    vendor: &'static Vendor,
    path: PathBuf,
    /// Whether it runs on the host with its own login, or in the sandbox with a placeholder key.
    pub(crate) login: bool,
    account: Account,
}

impl Install {
    /// Runs the program, without any key that its launcher's environment may hold.
    pub(crate) fn command(&self) -> Command {
        self.vendor.key_vars.iter().fold(Command::new(&self.path), Command::env_remove)
    }

    /// The variables and settings for the program on the host, where it uses its own login.
    pub(crate) fn with_login(&self) -> Result<&Launch, AgentError> {
        self.account.with_login.as_ref().map_err(AgentError::clone)
    }

    /// Opens the sandbox's route to the provider, inspected by `guard`. Returns the variables and
    /// settings that lead the program there.
    pub(crate) async fn open_route(
        &self,
        guard: &Guard,
        turn: &Turn<'_>,
    ) -> Result<Launch, AgentError> {
        let (provider, launch) = self.account.with_key.as_ref().map_err(AgentError::clone)?;
        Ok(launch.clone().pointed_at(&provider.open(self.vendor.name, guard, turn).await?))
    }

    /// Says which credentials to look at, if the provider refused them.
    pub(crate) fn add_auth_hint(&self, error: AgentError) -> AgentError {
        match &self.account.with_key {
            Ok((provider, _)) if !self.login => provider.add_auth_hint(error),
            _ if error.kind != ErrorKind::Auth || error.hint.is_some() => error,
            _ => error.with_hint(format!("log in again with `{}`", self.vendor.login_command)),
        }
    }

    async fn logged_in(&self, host: &dyn Launcher) -> Result<bool, AgentError> {
        let command = self.with_login()?.apply(self.command()).args(self.vendor.status_args);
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
