//! Finds a remote's forge and its token, by the user's settings and environment.

use praetor_core::sandbox::Upstream;
use praetor_core::{Environment, Error, ErrorKind, Result, Settings};

use crate::forge::{self, Forge, Kind, Repository, Token};

/// A client for one repository.
#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) forge: Box<dyn Forge>,
    pub(crate) repository: Repository,
    pub(crate) token: Token,
}

impl Connection {
    /// The client for the remote at `url`, or `None` on GitLab. Nothing is sent yet.
    pub(crate) fn to(
        url: &str,
        settings: &Settings,
        environment: &Environment,
    ) -> Result<Option<Self>> {
        let text = |name| settings.text(&settings.key(name)?).filter(|value| *value != "auto");
        let connect = || {
            let kind = text("forge").map(str::parse).transpose()?;
            // Push options need no more than git does, so the remote may be anything.
            let repository = match Repository::discover(url, kind, text("forge-url")) {
                Ok(repository) if repository.kind() == Kind::GitLab => return Ok(None),
                Err(_) if kind == Some(Kind::GitLab) => return Ok(None),
                other => other?,
            };
            let token = Token::find(&repository, environment.variables())?;
            let upstream =
                Upstream::from_vars(|name| Some(environment.var(name)?.to_str()?.into()));
            let forge = forge::connect(&repository, token.clone(), upstream)?;
            Ok(Some(Self { forge, repository, token }))
        };
        connect().map_err(|error| match error {
            forge::Error::Setup { problem, help } => {
                Error::new(ErrorKind::Unavailable, problem).with_hint(help)
            }
            other => Error::new(ErrorKind::Unavailable, other.to_string()),
        })
    }
}
