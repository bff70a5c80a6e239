//! The MCP servers that the user declares in `[mcp-servers]`.

use std::time::Duration;

use super::{Field, Settings, duration, keys};
use crate::base::{Error, Result, text};
use crate::config::Environment;

const KEYS: &[&str] =
    &["command", "args", "env", "url", "token-env", "headers", "type", "timeout", "start-timeout"];
const TIMEOUT: Duration = Duration::from_secs(600);
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A shorter value is no secret, and hiding it would garble what a server says.
const SHORTEST_SECRET: usize = 8;

/// An MCP server whose tools executors get.
#[derive(Clone)]
pub(crate) struct ToolServer {
    pub(crate) name: String,
    pub(crate) transport: Transport,
    /// For a server of a `.mcp.json`: how many folders above the project's that file lies.
    pub(crate) folders_up: Option<usize>,
    /// The time limit of a call.
    pub(crate) timeout: Duration,
    pub(crate) start_timeout: Duration,
    /// What must be hidden, should the server repeat it.
    pub(crate) secrets: Vec<String>,
    /// The first line of its declaration, for errors to point at.
    first: Field,
}

#[derive(Clone)]
pub(crate) enum Transport {
    /// A program that speaks on its standard input and output.
    Local { command: Vec<String>, env: Vec<(String, String)> },
    /// An address that speaks Streamable HTTP. The headers' names are in lower case.
    Remote { url: String, headers: Vec<(String, String)> },
}

impl Settings {
    /// The servers of `[mcp-servers]`, with the user's variables filled in.
    pub(crate) fn tool_servers(&self, environment: &Environment) -> Result<Vec<ToolServer>> {
        self.server_drafts()?
            .into_iter()
            .map(|it| it.finish(None)?.with_users_vars(environment))
            .collect()
    }

    /// The same, as far as they can be read. One that lacks a variable is as it is written.
    pub(crate) fn readable_tool_servers(&self, environment: &Environment) -> Vec<ToolServer> {
        let servers = self.server_drafts().into_iter().flatten().flat_map(|it| it.finish(None));
        servers.map(|it| it.clone().with_users_vars(environment).unwrap_or(it)).collect()
    }

    fn server_drafts(&self) -> Result<Vec<Draft>> {
        let mut drafts: Vec<Draft> = Vec::new();
        for field in self.table(&keys::MCP_SERVERS) {
            let Some((name, key)) = field.name().split_once('.') else {
                return Err(field
                    .fault(format!("`{}` belongs to no MCP server", field.name()))
                    .with_hint(
                        "put `command` or `url` under a heading such as [mcp-servers.docs]",
                    ));
            };
            let known = drafts.iter().position(|draft| draft.name == name);
            let index = known.unwrap_or_else(|| {
                drafts.push(Draft::new(name, field));
                drafts.len() - 1
            });
            drafts[index].set(key, field)?;
        }
        Ok(drafts)
    }
}

impl ToolServer {
    /// An error that points at the server's declaration.
    pub(crate) fn fault(&self, what: &str) -> Error {
        self.first.fault(format!("the MCP server `{}` {what}", self.name))
    }

    /// The transport with each `${NAME}` and `${NAME:-default}` filled in. The error is the name of
    /// a variable that `var` does not give.
    pub(crate) fn expanded(
        &self,
        mut var: impl FnMut(&str) -> Option<String>,
    ) -> Result<Transport, String> {
        let mut transport = self.transport.clone();
        let (texts, pairs) = match &mut transport {
            Transport::Local { command, env } => (&mut command[..], env),
            Transport::Remote { url, headers } => (std::slice::from_mut(url), headers),
        };
        for text in texts.iter_mut().chain(pairs.iter_mut().map(|(_, value)| value)) {
            *text = expand(text, &mut var)?;
        }
        Ok(transport)
    }

    fn with_users_vars(mut self, environment: &Environment) -> Result<Self> {
        let mut values = Vec::new();
        let transport = self.expanded(|name| {
            let value = environment.var(name)?.to_str().filter(|value| !value.is_empty())?;
            values.push(value.trim().to_owned());
            Some(value.to_owned())
        });
        self.transport = transport.map_err(|name| {
            self.fault(&format!("needs the variable {name}, which is not set"))
                .with_hint("set it where praetor runs")
        })?;
        match &mut self.transport {
            Transport::Local { command, .. } => {
                for word in command.iter_mut().filter(|word| word.starts_with("~/")) {
                    *word = environment.resolve(word).to_string_lossy().into_owned();
                }
            }
            Transport::Remote { headers, .. } => {
                let tokens = headers.iter().filter_map(|(_, it)| it.split_whitespace().last());
                values.extend(tokens.map(Into::into));
                values.retain(|value| value.len() >= SHORTEST_SECRET);
                values.sort_by_key(|value| std::cmp::Reverse(value.len()));
                self.secrets = values;
            }
        }
        self.checked()
    }

    /// Refuses an address or a header that cannot be sent. Neither is quoted, as it may be secret.
    pub(super) fn checked(mut self) -> Result<Self> {
        let Transport::Remote { url, headers } = &mut self.transport else { return Ok(self) };
        for (_, value) in headers.iter_mut() {
            *value = value.trim().into();
        }
        let is_sendable = |(name, value): &&(String, String)| {
            reqwest::header::HeaderName::try_from(name).is_ok()
                && reqwest::header::HeaderValue::try_from(value).is_ok()
        };
        let (what, hint) = match (
            praetor_sandbox::Route::new(url),
            headers.iter().find(|header| !is_sendable(header)),
        ) {
            (Err(why), _) => (format!("has an {why}"), "write it as https://host/path".to_owned()),
            (_, Some((name, _))) => (
                format!("cannot be sent the header `{name}`"),
                "a name is one word, and a value is one line".to_owned(),
            ),
            _ => return Ok(self),
        };
        Err(self.fault(&what).with_hint(hint))
    }
}

fn expand(text: &str, var: &mut impl FnMut(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inner, after)) = after.split_once('}')
    {
        let (name, default) = match inner.split_once(":-") {
            Some((name, default)) => (name, Some(default.to_owned())),
            None => (inner, None),
        };
        // Editors write `${env:NAME}`.
        let name = name.strip_prefix("env:").unwrap_or(name);
        expanded += before;
        expanded += &var(name).or(default).ok_or(name)?;
        rest = after;
    }
    Ok(expanded + rest)
}

/// A server whose keys are still being read.
pub(super) struct Draft {
    name: String,
    first: Field,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    url: Option<String>,
    headers: Vec<(String, String)>,
    timeout: Duration,
    start_timeout: Duration,
}

impl Draft {
    pub(super) fn new(name: &str, first: &Field) -> Self {
        Self {
            name: name.into(),
            first: first.clone(),
            command: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            url: None,
            headers: Vec::new(),
            timeout: TIMEOUT,
            start_timeout: START_TIMEOUT,
        }
    }

    pub(super) fn set(&mut self, key: &str, field: &Field) -> Result<()> {
        let fault =
            |what: &str| field.fault(format!("`{key}` of the MCP server `{}` {what}", self.name));
        if field.values().iter().any(|value| value.contains('\0')) {
            return Err(fault("has a NUL character"));
        }
        let single = || match field.values() {
            [value] => Ok(value.clone()),
            _ => Err(fault("takes a single value").with_hint("write it as one text in quotes")),
        };
        let limit = || match duration(single()?.trim()) {
            Ok(limit) => Ok(if limit.is_zero() { Duration::MAX } else { limit }),
            Err(why) => Err(field.fault(why.message()).with_hint(why.hint().unwrap_or_default())),
        };
        let (head, entry) = key.split_once('.').map_or((key, None), |(head, it)| (head, Some(it)));
        // The second spellings are Codex's, so that its tables can be pasted.
        match (&*head.replace('_', "-"), entry) {
            ("command", None) => self.command = field.values().into(),
            ("args", None) => self.args = field.values().into(),
            ("url", None) => self.url = Some(single()?),
            ("timeout", None) => self.timeout = limit()?,
            ("start-timeout", None) => self.start_timeout = limit()?,
            ("token-env" | "bearer-token-env-var", None) => {
                let name = single()?;
                let is_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
                if name.is_empty() || !name.chars().all(is_name) {
                    return Err(fault("is not the name of a variable")
                        .with_hint("name the variable that holds the token, as in \"MY_TOKEN\""));
                }
                self.headers.push(("authorization".into(), format!("Bearer ${{{name}}}")));
            }
            ("type", None) => match &*single()? {
                "stdio" | "http" | "streamable-http" => {}
                other => {
                    return Err(fault(&format!("is `{other}`, which praetor does not speak"))
                        .with_hint(
                            "use `stdio`, or `http` with the server's address for Streamable \
                             HTTP, which often ends in /mcp",
                        ));
                }
            },
            ("env", Some(name)) if name.is_empty() || name.contains(['=', '\0']) => {
                return Err(fault("is not a name for a variable"));
            }
            ("env", Some(name)) => self.env.push((name.into(), single()?)),
            ("headers" | "http-headers", Some(name)) => {
                self.headers.push((name.to_lowercase(), single()?));
            }
            ("env" | "headers" | "http-headers", None) => {
                return Err(fault("must be a table of names and values"));
            }
            _ => return Err(fault("is unknown").with_hint(text::suggest(head, KEYS))),
        }
        Ok(())
    }

    pub(super) fn finish(self, folders_up: Option<usize>) -> Result<ToolServer> {
        let Self { name, first, command, args, env, url, headers, timeout, start_timeout } = self;
        let refuse = |what: &str, hint: &str| {
            Err(first.fault(format!("the MCP server `{name}` {what}")).with_hint(hint))
        };
        let has_command = command.first().is_some_and(|program| !program.trim().is_empty());
        let transport = match (has_command, url) {
            (true, None) if headers.is_empty() => {
                Transport::Local { command: [command, args].concat(), env }
            }
            (false, Some(url)) => Transport::Remote { url, headers },
            (true, None) => {
                return refuse("has a token or headers, but no `url`", "a program takes `env`");
            }
            (true, Some(_)) => return refuse("has both `command` and `url`", "keep one of them"),
            (false, None) => {
                return refuse(
                    "has neither `command` nor `url`",
                    "give it one of them; a token goes only to an address that stands beside it",
                );
            }
        };
        let secrets = Vec::new();
        Ok(ToolServer { name, transport, folders_up, timeout, start_timeout, secrets, first })
    }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn a_variable_is_filled_in_once_and_may_have_a_default() {
        let expand = |text| expand(text, &mut |name| (name == "A").then(|| "${B}".to_owned()));
        assert_eq!(expand("1${A}2${env:A}${B:-b}${B:-}$A${A").unwrap(), "1${B}2${B}b$A${A");
        assert_eq!(expand("${A}${B}").unwrap_err(), "B");
    }
}
