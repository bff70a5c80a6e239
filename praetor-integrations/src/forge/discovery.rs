//! Finds the forge and the repository behind a git remote.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Url;

use super::{Error, Result};

/// A kind of forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// github.com, or GitHub Enterprise.
    GitHub,
    /// Gitea or Forgejo.
    Gitea,
    /// GitLab, for which there is no client.
    GitLab,
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "github" => Ok(Self::GitHub),
            "gitea" | "forgejo" => Ok(Self::Gitea),
            "gitlab" => Ok(Self::GitLab),
            _ => Err(Error::setup(
                format!("`{name}` is not a forge that praetor knows"),
                "set `forge` to `github`, `gitea`, `forgejo` or `gitlab`",
            )),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::Gitea => "Gitea",
            Self::GitLab => "GitLab",
        })
    }
}

/// A repository on a forge. It is shown as the address of its page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub(super) kind: Kind,
    /// The forge's front page, with no login in it.
    pub(super) site: Url,
    /// Whether `forge-url` named the site. Otherwise only the remote did.
    pub(super) named_by_user: bool,
    /// On GitLab, all the groups.
    pub(super) owner: String,
    pub(super) name: String,
}

impl Repository {
    /// The repository at the URL `remote`, given the user's own `forge` and `forge-url` settings.
    ///
    /// A public forge is known by its host, whatever the settings say. Any other is at `forge_url`,
    /// which must be on the remote's host unless the remote is reached by ssh, where a host may be
    /// an alias. Nothing is sent anywhere.
    pub fn discover(remote: &str, forge: Option<Kind>, forge_url: Option<&str>) -> Result<Self> {
        let remote = parse_remote(remote)?;
        let host = remote.host_str().unwrap_or_default().to_ascii_lowercase();
        let is_web = matches!(remote.scheme(), "http" | "https");
        let named = forge_url.map(parse_site).transpose()?;
        let mut path: Vec<String> = segments(&remote).collect();
        let site = match (public_forge(&host), &named) {
            (Some((_, site)), _) => parse_site(site)?,
            (None, Some(site)) if is_web && site.host_str() != Some(&host) => {
                return Err(Error::setup(
                    format!("the remote is on {host}, but `forge-url` is {site}"),
                    "set `forge-url` to the forge that holds this repository",
                ));
            }
            (None, Some(site)) => site.clone(),
            (None, None) if is_web => parse_site(&remote.origin().ascii_serialization())?,
            (None, None) => parse_site(&format!("https://{host}"))?,
        };
        let site_host = site.host_str().unwrap_or_default();
        let kind = public_forge(site_host).map(|(kind, _)| kind).or(forge);
        let kind = kind.or_else(|| guess_kind(site_host)).ok_or_else(|| {
            Error::setup(
                format!("cannot tell which kind of forge {site_host} is"),
                "in your own config, set `forge` to `github`, `gitea`, `forgejo` or `gitlab`, and \
                 `forge-url` to its address",
            )
        })?;
        let prefix: Vec<String> = segments(&site).collect();
        if is_web && path.starts_with(&prefix) {
            path.drain(..prefix.len());
        }
        let name = path.pop().map(|name| name.strip_suffix(".git").unwrap_or(&name).to_owned());
        let owner = if kind == Kind::GitLab { Some(path.join("/")) } else { path.pop() };
        let usable = |part: &String| !matches!(part.as_str(), "" | "." | "..");
        let (Some(owner), Some(name)) = (owner.filter(usable), name.filter(usable)) else {
            return Err(Error::setup(
                format!("the remote on {host} names no owner and repository"),
                "give it a URL that ends in OWNER/REPOSITORY, with `git remote set-url`",
            ));
        };
        let named_by_user = named.as_ref() == Some(&site);
        let site = match is_web && kind == Kind::Gitea && !named_by_user {
            true => join(&site, path.iter().map(String::as_str)),
            false => site,
        };
        Ok(Self { kind, site, named_by_user, owner, name })
    }

    /// The kind of forge that holds it.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(super) fn page(&self) -> Url {
        join(&self.site, self.owner.split('/').chain([self.name.as_str()]))
    }

    /// The front page of `OWNER/NAME` on the same forge.
    pub(crate) fn page_of(&self, full_name: &str) -> Url {
        join(&self.site, full_name.split('/'))
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.page().fmt(f)
    }
}

/// `base` with more path segments, each escaped.
pub(super) fn join<'a>(base: &Url, more: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(more);
    }
    url
}

fn segments(url: &Url) -> impl Iterator<Item = String> {
    let parts = url.path().split('/').filter(|part| !part.is_empty());
    parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
}

fn public_forge(host: &str) -> Option<(Kind, &'static str)> {
    match host {
        "github.com" | "www.github.com" | "ssh.github.com" | "api.github.com" => {
            Some((Kind::GitHub, "https://github.com"))
        }
        "gitlab.com" | "altssh.gitlab.com" => Some((Kind::GitLab, "https://gitlab.com")),
        "codeberg.org" => Some((Kind::Gitea, "https://codeberg.org")),
        "gitea.com" => Some((Kind::Gitea, "https://gitea.com")),
        _ => None,
    }
}

/// The kind that a host such as `gitlab.example.org` suggests. A guess earns the host no token.
fn guess_kind(host: &str) -> Option<Kind> {
    let labelled = host.split('.').next().and_then(|label| label.parse().ok());
    labelled.or(host.ends_with(".ghe.com").then_some(Kind::GitHub))
}

/// The errors do not repeat the URL, which may hold a password.
fn parse_remote(remote: &str) -> Result<Url> {
    let remote = remote.trim();
    let url = if remote.contains("://") {
        Url::parse(remote).ok()
    } else {
        // As git reads `user@host:path`: a slash before the colon makes it a local path.
        let colon = remote.find("]:").map(|at| at + 1).or_else(|| remote.find(':'));
        let parts = colon.map(|at| (&remote[..at], &remote[at + 1..]));
        let parts = parts.filter(|(host, _)| !host.contains('/'));
        parts.and_then(|(host, path)| Url::parse(&format!("ssh://{host}/{path}")).ok())
    };
    let schemes = ["http", "https", "ssh", "git", "git+ssh", "ssh+git"];
    url.filter(|url| url.has_host() && schemes.contains(&url.scheme())).ok_or_else(|| {
        Error::setup(
            "the remote is not on a forge",
            "give it an https or ssh URL, with `git remote set-url`",
        )
    })
}

fn parse_site(address: &str) -> Result<Url> {
    let url = Url::parse(address.trim()).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment())
                == ("", None, None, None)
    });
    let mut url = url.ok_or_else(|| {
        Error::setup(
            "the forge's address is not a plain http or https URL",
            "set `forge-url` to its front page, such as https://git.example.org, with no login",
        )
    })?;
    let path = url.path().trim_end_matches('/');
    let path = ["/api/v1", "/api/v3"].iter().find_map(|api| path.strip_suffix(api)).unwrap_or(path);
    url.set_path(&String::from(path));
    match public_forge(url.host_str().unwrap_or_default()) {
        Some((_, site)) if site != address => parse_site(site),
        _ => Ok(url),
    }
}
