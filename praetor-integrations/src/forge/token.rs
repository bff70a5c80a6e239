//! Finds the token for a forge, and keeps it to that forge.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use url::Url;

use super::http::block_on;
use super::{Error, Kind, Repository, Result};

/// `gh` may be waiting for a keyring that nobody is there to unlock.
const GH_TIMEOUT: Duration = Duration::from_secs(30);

/// A secret for one forge. Its `Debug` form says only where it came from.
#[derive(Clone)]
pub struct Token {
    pub(super) secret: String,
    source: &'static str,
    pub(super) site: Url,
}

impl Token {
    /// The token for `repository`'s forge, given the user's environment. It blocks.
    ///
    /// | Forge | Sources, in order |
    /// |---|---|
    /// | github.com | `GITHUB_TOKEN`, `GH_TOKEN`, `gh auth token` |
    /// | Another GitHub, named by `forge-url` | `GH_ENTERPRISE_TOKEN`, `GITHUB_ENTERPRISE_TOKEN`, `gh auth token` for that host; `GITHUB_TOKEN` and `GH_TOKEN` if `GH_HOST` or `GITHUB_SERVER_URL` names it |
    /// | Gitea, named by `forge-url` | `GITEA_TOKEN` |
    ///
    /// A host that only the remote names gets no token, since no variable says whose it is.
    pub fn find(
        repository: &Repository,
        environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self> {
        let environment: Vec<(OsString, OsString)> =
            environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let var = |name: &str| {
            let (_, value) = environment.iter().rfind(|(set, _)| set == name)?;
            Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
        };
        let site = &repository.site;
        let (host, address) = (site.authority(), site.as_str().trim_end_matches('/'));
        let job_site = var("GITHUB_SERVER_URL");
        let job_site = job_site.as_deref().map(|site| site.trim_end_matches('/'));
        let is_default_host = var("GH_HOST").as_deref() == Some(host) || job_site == Some(address);
        let variables: &[&'static str] = match repository.kind {
            Kind::GitLab => return Err(no_client()),
            // A job on another forge has that forge's token in `GITHUB_TOKEN`.
            Kind::GitHub
                if host == "github.com" && job_site.is_some_and(|site| site != address) =>
            {
                &["GH_TOKEN"]
            }
            Kind::GitHub if host == "github.com" => &["GITHUB_TOKEN", "GH_TOKEN"],
            _ if !repository.named_by_user => {
                return Err(Error::setup(
                    format!("only the remote names {host}, so no token is sent there"),
                    format!("if it is your forge, set `forge-url` to {address} in your own config"),
                ));
            }
            Kind::GitHub if is_default_host => {
                &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"]
            }
            Kind::GitHub => &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
            Kind::Gitea => &["GITEA_TOKEN"],
        };
        let is_github = repository.kind == Kind::GitHub;
        let found = variables
            .iter()
            .find_map(|name| Some((*name, var(name)?)))
            .or_else(|| Some(("`gh auth token`", is_github.then(|| ask_gh(host, &environment))??)));
        let Some((source, secret)) = found else {
            let login = format!(", or run `gh auth login --hostname {host}`");
            return Err(Error::setup(
                format!("there is no token for {host}"),
                format!("set {}{}", variables[0], if is_github { &login } else { "" }),
            ));
        };
        if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::setup(
                format!("the token from {source} has characters that no token has"),
                "give the token alone, on one line",
            ));
        }
        Ok(Self { secret, source, site: site.clone() })
    }

    /// Where the token came from, such as `GITEA_TOKEN`.
    pub fn source(&self) -> &'static str {
        self.source
    }

    /// The settings with which git sends the token to this forge over http(s), and nowhere else.
    ///
    /// They hold the secret: pass them in order as `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`,
    /// never as arguments.
    pub fn git_config(&self) -> Vec<(String, String)> {
        let key = |name| format!("http.{}.{name}", self.site);
        vec![
            // An empty value drops inherited headers. A forge refuses two of this one.
            (key("extraHeader"), String::new()),
            (key("extraHeader"), format!("Authorization: Basic {}", self.basic())),
            // After a redirect git would send the header to the new host.
            (key("followRedirects"), "false".to_owned()),
        ]
    }

    /// `text` without the token, for what a server or git has said.
    pub fn redact(&self, text: &str) -> String {
        text.replace(&self.basic(), "[token]").replace(&self.secret, "[token]")
    }

    fn basic(&self) -> String {
        BASE64_STANDARD.encode(format!("x-access-token:{}", self.secret))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("source", &self.source).finish_non_exhaustive()
    }
}

pub(super) fn no_client() -> Error {
    Error::setup("praetor has no client for GitLab", "follow the merge request on GitLab itself")
}

/// The login that `gh` has stored for `host`.
fn ask_gh(host: &str, environment: &[(OsString, OsString)]) -> Option<String> {
    // A relative folder on PATH would find a `gh` that a task wrote.
    let (_, path) = environment.iter().rfind(|(name, _)| name == "PATH")?;
    let folders = std::env::split_paths(path).filter(|folder| folder.is_absolute());
    let program = folders.map(|folder| folder.join("gh")).find(|program| program.is_file())?;
    let mut gh = tokio::process::Command::new(program);
    gh.args(["auth", "token", "--hostname", host]).current_dir(Path::new("/"));
    gh.env_clear().envs(environment.iter().cloned()).stdin(Stdio::null()).kill_on_drop(true);
    // For some other hosts `gh` would answer with these, which are github.com's.
    gh.env_remove("GITHUB_TOKEN").env_remove("GH_TOKEN");
    let output = block_on(async { tokio::time::timeout(GH_TIMEOUT, gh.output()).await }).ok()?;
    let output = output.ok()?.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
}
