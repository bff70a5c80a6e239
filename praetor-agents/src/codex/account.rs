//! The provider, the key and the model that the user's Codex is set up for.

use std::path::{Path, PathBuf};

use praetor_turn::{AgentError, Command};
use serde_json::Value;

use super::quoted;
use crate::Wire;
use crate::account::{
    Account, Choice, Files, Key, Launch, Provider, Sources, Variables, is_local, plain_name,
    refusal,
};
use crate::json::{items, text};

const PLACEHOLDER: &str = "PRAETOR_PLACEHOLDER_KEY";
const BEDROCK_KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";
const DEFAULT_URL: &str = "https://api.openai.com/v1";
const SECRET_WORDS: &[&str] = &["auth", "code", "key", "pass", "secret", "sig", "token"];

const MODEL_SETTINGS: &[&str] = &[
    "model",
    "model_auto_compact_token_limit",
    "model_context_window",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_supports_reasoning_summaries",
    "model_verbosity",
    "service_tier",
];
/// Settings that say where a login is kept, and for which service and workspace it is.
const LOGIN_SETTINGS: &[&str] = &[
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
];

pub(super) fn read(sources: Sources<'_>) -> Result<Account, AgentError> {
    let home = sources.folder("CODEX_HOME", ".codex");
    let in_home = |name: &str| home.as_ref().map(|home| home.join(name));
    let system = Path::new("/etc/codex");
    let mut user =
        Files::read([system.join("config.toml")].into_iter().chain(in_home("config.toml")))?;
    let managed = Files::read([system.join("managed_config.toml")])?;
    if let Some((file, profile)) = user.then(&managed).text(&["profile"]) {
        let (table, own_file) =
            (user.merged(&["profiles", profile]), format!("{profile}.config.toml"));
        let own_file = in_home(&own_file).filter(|path| path.is_file());
        if table.is_null() && own_file.is_none() {
            let message =
                format!("{} names the profile {profile:?}, which does not exist", file.display());
            return Err(refusal(message, "correct `profile` there"));
        }
        user.push(file.into(), table);
        user = user.then(&Files::read(own_file)?);
    }
    let own = user.then(&managed);
    let vars = Variables::new(Some(sources.host), &Files::read(in_home(".env"))?, &[]);

    let mut notices = Vec::new();
    let project = sources.project_files(&[".codex/config.toml"])?;
    compare_with_project(sources, &own, &vars, &project, &mut notices)?;
    let mut account = match own.text(&["model_provider"]) {
        None | Some((_, "openai")) => openai(&own, &vars),
        Some((file, id)) => {
            Declared { id, file, table: own.merged(&["model_providers", id]), vars: &vars }
                .account()
        }
    };

    // The program takes a model from a project only if the user trusts that project.
    let is_trusted = sources.project.into_iter().flat_map(Path::ancestors).find_map(|folder| {
        own.text(&["projects", folder.to_str()?, "trust_level"]).map(|(_, it)| it == "trusted")
    });
    let all =
        if is_trusted == Some(true) { user.then(&project).then(&managed) } else { own.clone() };
    if let Ok((_, launch)) = &mut account.with_key {
        launch.settings.extend(lines(&all, MODEL_SETTINGS));
    }
    if let Ok(launch) = &mut account.with_login {
        launch.settings.extend(lines(&all, MODEL_SETTINGS).chain(lines(&own, LOGIN_SETTINGS)));
    }
    account.notices = notices;
    Ok(account)
}

fn openai(own: &Files, vars: &Variables<'_>) -> Account {
    let configured = own.text(&["openai_base_url"]).map(|(_, url)| url);
    // The program itself does not read this variable, which is often set for other tools.
    let from_shell = vars.get("OPENAI_BASE_URL").filter(|_| configured.is_none());
    let from_shell = from_shell.filter(|url| url.trim_end_matches('/') != DEFAULT_URL);
    let key = match from_shell {
        Some(_) => vars.key("OPENAI_API_KEY").or(vars.key("CODEX_API_KEY")),
        None => openai_key(vars),
    };
    let with_key = key.ok_or_else(no_openai_key).map(|key| {
        let url = configured.or(from_shell).unwrap_or(DEFAULT_URL);
        let mut provider = Provider::new(Wire::Responses, url, key);
        for (header, name) in
            [("openai-organization", "OPENAI_ORGANIZATION"), ("openai-project", "OPENAI_PROJECT")]
        {
            provider.headers.extend(vars.get(name).map(|value| (header.into(), value.into())));
        }
        (provider, at_the_broker())
    });
    let mut launch = Launch::default();
    // The login's token must not go to a third party that the user set up for another tool.
    if let Some(url) = configured.or(from_shell.filter(|url| is_local(url))) {
        launch.settings.extend(provider_lines("OpenAI", url, "requires_openai_auth=true"));
    }
    let is_foreign = from_shell.is_some_and(|url| !is_local(url)) && with_key.is_ok();
    if is_foreign {
        launch.remove("OPENAI_BASE_URL");
    }
    let prefers_key = is_foreign || (configured.is_some() && vars.get("CODEX_API_KEY").is_some());
    Account { with_key, with_login: Ok(launch), prefers_key, model: None, notices: Vec::new() }
}

fn openai_key(vars: &Variables<'_>) -> Option<Key> {
    vars.key("CODEX_API_KEY").or(vars.key("OPENAI_API_KEY"))
}

fn no_openai_key() -> AgentError {
    refusal("`codex` has no API key", "set OPENAI_API_KEY or CODEX_API_KEY")
}

/// The provider that `model_provider` names, if that is not OpenAI.
struct Declared<'a> {
    id: &'a str,
    /// The file that names it.
    file: &'a Path,
    /// Its entry of `model_providers`.
    table: Value,
    vars: &'a Variables<'a>,
}

impl Declared<'_> {
    fn account(&self) -> Account {
        let takes_login = self.table["requires_openai_auth"] == true;
        let has_own_key = !matches!(self.key(), Ok(None));
        let with_login = match takes_login && !has_own_key {
            true => self.with_login(),
            false => Err(self.refuse("which takes no login", "leave `codex-auth` at `auto`")),
        };
        let prefers_key = with_login.is_err();
        let with_key = self.with_key(takes_login).map_err(|error| match &with_login {
            Err(why) if takes_login && !has_own_key => why.clone(),
            _ => error,
        });
        Account { with_key, with_login, prefers_key, model: None, notices: Vec::new() }
    }

    fn with_key(&self, takes_login: bool) -> Result<(Provider, Launch), AgentError> {
        if self.table["wire_api"].as_str().is_some_and(|wire| wire != "responses") {
            let hint = "Codex no longer speaks any other: set `wire_api = \"responses\"`";
            return Err(self.refuse("with a format other than Responses", hint));
        }
        let local = |usual_port| {
            let port = self.vars.get("CODEX_OSS_PORT").unwrap_or(usual_port);
            let url = self.vars.get("CODEX_OSS_BASE_URL").map(String::from);
            url.unwrap_or(format!("http://localhost:{port}/v1"))
        };
        let usual = match self.id {
            "amazon-bedrock" | "amazon-bedrock-runtime" => return self.bedrock(),
            "ollama" => local("11434"),
            "lmstudio" => local("1234"),
            _ if self.table.is_null() => {
                return Err(self.refuse("which is not declared", "add it to `model_providers`"));
            }
            _ if !self.table["aws"].is_null() => {
                let hint = "give it an `env_key` that holds a Bedrock API key, in place of `aws`";
                return Err(self.refuse("whose requests the broker cannot sign", hint));
            }
            _ => DEFAULT_URL.into(),
        };
        let key = match self.key()? {
            None if takes_login => openai_key(self.vars).ok_or_else(no_openai_key)?,
            key => key.unwrap_or(Key::None),
        };
        Ok((self.provider(&usual, key), at_the_broker()))
    }

    /// The program keeps its own provider here, which knows what Bedrock calls the models.
    fn bedrock(&self) -> Result<(Provider, Launch), AgentError> {
        let key = self.key()?.or(self.vars.key(BEDROCK_KEY)).ok_or_else(|| {
            let hint = format!("set {BEDROCK_KEY} to a Bedrock API key");
            self.refuse("whose requests the broker cannot sign", &hint)
        })?;
        let region = match self.table["aws"]["region"].as_str() {
            Some(region) => Some(plain_name("`aws.region`", region)?),
            None => self.vars.plain(&["AWS_REGION", "AWS_DEFAULT_REGION"])?,
        };
        let region = region.ok_or_else(|| self.refuse("but names no region", "set AWS_REGION"))?;
        let usual = match self.id {
            "amazon-bedrock" => format!("https://bedrock-mantle.{region}.api.aws/openai/v1"),
            _ => format!("https://bedrock-runtime.{region}.amazonaws.com/openai/v1"),
        };
        let (id, mut launch) = (self.id, Launch::default());
        launch.set(BEDROCK_KEY, "{key}");
        launch.settings = vec![
            format!("model_provider={}", quoted(id)),
            format!(r#"model_providers.{id}={{base_url="{{url}}",aws.region="{region}"}}"#),
            format!("shell_environment_policy.exclude=[{}]", quoted(BEDROCK_KEY)),
        ];
        Ok((self.provider(&usual, key), launch))
    }

    fn with_login(&self) -> Result<Launch, AgentError> {
        // The program takes these only as arguments, which every user of the machine can see.
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|it| name.to_lowercase().contains(it));
        if let Some((name, _)) = self.pairs("query_params").find(|(name, _)| is_secret(name)) {
            let what = format!("whose `{name}` in `query_params` would show on a command line");
            return Err(self.refuse(&what, "send it in `http_headers`, or use an API key"));
        }
        let (mut launch, mut names) = (Launch::default(), Vec::new());
        // Unlike an argument, the environment is hidden from other users.
        for (number, (header, value)) in self.headers().iter().enumerate() {
            let variable = format!("PRAETOR_SECRET_HEADER_{number}");
            names.push(format!("{}={}", quoted(header), quoted(&variable)));
            launch.set(&variable, value);
        }
        let query = self.pairs("query_params").map(|(k, v)| format!("{}={}", quoted(k), quoted(v)));
        let fields = format!(
            "requires_openai_auth=true,env_http_headers={{{}}},query_params={{{}}}",
            names.join(","),
            query.collect::<Vec<_>>().join(",")
        );
        let name = self.table["name"].as_str().unwrap_or(self.id);
        launch.settings.extend(provider_lines(name, text(&self.table["base_url"]), &fields));
        Ok(launch)
    }

    fn provider(&self, usual: &str, key: Key) -> Provider {
        let url = self.table["base_url"].as_str().unwrap_or(usual);
        let mut provider = Provider::new(Wire::Responses, url, key);
        for (name, value) in self.pairs("query_params") {
            let separator = if provider.url.contains('?') { '&' } else { '?' };
            provider.url += &format!("{separator}{name}={value}");
        }
        Provider { headers: self.headers(), ..provider }
    }

    fn key(&self) -> Result<Option<Key>, AgentError> {
        let source = |field: &str| format!("`model_providers.{}.{field}`", self.id);
        let (table, auth) = (&self.table, &self.table["auth"]);
        if let Some(name) = table["env_key"].as_str() {
            let missing = || self.refuse("and has no API key for it", &format!("set {name}"));
            return self.vars.key(name).map(Some).ok_or_else(missing);
        }
        if let Some(value) = table["experimental_bearer_token"].as_str() {
            let source = source("experimental_bearer_token");
            return Ok(Some(Key::Given { source, value: value.into() }));
        }
        Ok(auth["command"].as_str().map(|program| {
            let beside = self.file.parent().map(PathBuf::from).unwrap_or_default();
            let command = Command::shell(r#"cd -- "$0" && exec "$@""#)
                .arg(beside.join(text(&auth["cwd"])))
                .arg(program)
                .args(items(&auth["args"]).map(text));
            let command = self.vars.all_from_files().apply(command);
            Key::Printed { source: source("auth.command"), command }
        }))
    }

    fn headers(&self) -> Vec<(String, String)> {
        let named = self.pairs("env_http_headers");
        let named = named.filter_map(|(header, name)| Some((header, self.vars.get(name)?)));
        let all = self.pairs("http_headers").chain(named);
        all.map(|(header, value)| (header.into(), value.into())).collect()
    }

    fn pairs(&self, field: &str) -> impl Iterator<Item = (&str, &str)> {
        let pairs = self.table[field].as_object().into_iter().flatten();
        pairs.map(|(name, value)| (name.as_str(), text(value)))
    }

    fn refuse(&self, what: &str, hint: &str) -> AgentError {
        let (file, id) = (self.file.display(), self.id);
        refusal(format!("{file} sets `codex` up for the provider `{id}`, {what}"), hint)
    }
}

fn at_the_broker() -> Launch {
    let (mut launch, variable) = (Launch::default(), quoted(PLACEHOLDER));
    launch.set(PLACEHOLDER, "{key}");
    launch.settings.extend(provider_lines("praetor", "{url}", &format!("env_key={variable}")));
    launch.settings.push(format!("shell_environment_policy.exclude=[{variable}]"));
    launch
}

/// Settings that send requests to `url`, or to OpenAI if that is empty, and bound the retries,
/// whose two counts multiply.
fn provider_lines(name: &str, url: &str, fields: &str) -> [String; 2] {
    let url = if url.is_empty() { String::new() } else { format!("base_url={},", quoted(url)) };
    let (name, retries) = (quoted(name), "request_max_retries=1,stream_max_retries=2");
    [
        r#"model_provider="praetor""#.to_owned(),
        format!("model_providers.praetor={{name={name},{url}{fields},{retries}}}"),
    ]
}

/// Those of these settings that are given, as lines. JSON is TOML for all but tables.
fn lines<'a>(files: &'a Files, keys: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    let given = keys.iter().filter_map(|key| Some((key, files.find(&[*key])?.1)));
    given.filter(|(_, value)| !value.is_object()).map(|(key, value)| format!("{key}={value}"))
}

fn compare_with_project(
    sources: Sources<'_>,
    user: &Files,
    vars: &Variables<'_>,
    project: &Files,
    notices: &mut Vec<String>,
) -> Result<(), AgentError> {
    let id = user.text(&["model_provider"]).map_or("openai", |(_, id)| id);
    let profile = project.text(&["profile"]).map_or("", |(_, name)| name);
    let mut choices: Vec<(Vec<&str>, Option<&str>)> = Vec::new();
    let own = |keys: &[&str]| user.text(keys).map(|(_, value)| value);
    for keys in [vec!["model_provider"], vec!["profiles", profile, "model_provider"]] {
        let usual = project.text(&keys).map(|(_, id)| id).filter(|id| *id == "openai");
        choices.push((keys, own(&["model_provider"]).or(usual)));
    }
    let address = match id {
        "openai" => vec!["openai_base_url"],
        _ => vec!["model_providers", id, "base_url"],
    };
    let own_address = own(&address).or(vars.get("OPENAI_BASE_URL").filter(|_| id == "openai"));
    choices.push((address, own_address));
    for (keys, own) in choices {
        let Some((file, theirs)) = project.text(&keys) else { continue };
        let name =
            format!("`{}`", keys.strip_prefix(&["profiles", profile]).unwrap_or(&keys).join("."));
        let own_place = "in ~/.codex/config.toml";
        sources.compare(&Choice { file, name: &name, theirs, own, own_place }, notices)?;
    }
    Ok(())
}
