//! Agents that are programs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use praetor_agents::{AcpAgent, Auth, ClaudeCodeAgent, CodexAgent, CommandAgent, Recipe, Wire};
use praetor_core::settings::{Field, Key, Kind};
use praetor_core::{Error, ErrorKind, Result, Runtime};

/// The group of these settings.
pub(crate) const AGENTS: &str = "Agents";

const AUTH: Kind = Kind::Choice(&["auto", "login", "api-key"]);

const CLAUDE_BIN: Key =
    Key::new(AGENTS, "claude-bin", Kind::Text, "claude", "The Claude Code program").user_only();
const CLAUDE_AUTH: Key =
    Key::new(AGENTS, "claude-auth", AUTH, "auto", "How Claude Code signs in").user_only();
const CODEX_BIN: Key =
    Key::new(AGENTS, "codex-bin", Kind::Text, "codex", "The Codex program").user_only();
const CODEX_AUTH: Key =
    Key::new(AGENTS, "codex-auth", AUTH, "auto", "How Codex signs in").user_only();
const COPILOT_BIN: Key =
    Key::new(AGENTS, "copilot-bin", Kind::Text, "copilot", "The Copilot CLI program").user_only();
const GEMINI_BIN: Key =
    Key::new(AGENTS, "gemini-bin", Kind::Text, "gemini", "The Gemini CLI program").user_only();
const KIMI_BIN: Key =
    Key::new(AGENTS, "kimi-bin", Kind::Text, "kimi", "The Kimi Code program").user_only();
const OPENCODE_BIN: Key =
    Key::new(AGENTS, "opencode-bin", Kind::Text, "opencode", "The OpenCode program").user_only();
const EXPOSE_LOGIN: Key = Key::new(
    AGENTS,
    "expose-login",
    Kind::List,
    "",
    "An agent whose login is copied into the sandbox, where tasks can read it",
)
.user_only();
const PROGRAMS: Key =
    Key::new(AGENTS, "programs", Kind::Table, "", "An agent of your own, as NAME.command=PROGRAM")
        .user_only();

const PROGRAM_KEYS: &[&str] =
    &["command", "protocol", "env", "model", "url", "wire", "api-key-env"];

pub(super) const KEYS: &[Key] = &[
    CLAUDE_BIN,
    CLAUDE_AUTH,
    CODEX_BIN,
    CODEX_AUTH,
    COPILOT_BIN,
    GEMINI_BIN,
    KIMI_BIN,
    OPENCODE_BIN,
    EXPOSE_LOGIN,
    PROGRAMS,
];

pub(super) fn register(runtime: &Runtime) -> Result<()> {
    let text = |key: &'static Key| runtime.settings().text(key).unwrap_or(key.default);
    let auth = |key| text(key).parse::<Auth>().map_err(|why| Error::new(ErrorKind::Usage, why));
    let program = |key| resolve(runtime, text(key));
    let claude = ClaudeCodeAgent::new().program(program(&CLAUDE_BIN)).auth(auth(&CLAUDE_AUTH)?);
    let codex = CodexAgent::new().program(program(&CODEX_BIN)).auth(auth(&CODEX_AUTH)?);
    let project = runtime.project().root();
    runtime.register("claude", claude.project(project))?;
    runtime.register("codex", codex.project(project))?;

    let agents = [
        (&COPILOT_BIN, AcpAgent::copilot()),
        (&GEMINI_BIN, AcpAgent::gemini()),
        (&KIMI_BIN, AcpAgent::kimi()),
        (&OPENCODE_BIN, AcpAgent::opencode()),
    ];
    let exposed = runtime.settings().list(&EXPOSE_LOGIN);
    if let Some(name) = exposed.iter().find(|name| !agents.iter().any(|it| it.0.default == *name)) {
        return Err(Error::new(ErrorKind::Usage, format!("`expose-login` lists `{name}`"))
            .with_hint("it applies to `copilot`, `gemini`, `kimi` and `opencode` only"));
    }
    agents.into_iter().try_for_each(|(bin, agent)| {
        let is_exposed = exposed.iter().any(|name| name == bin.default);
        let agent = agent.program(program(bin)).project(project);
        runtime.register(bin.default, agent.expose_login(is_exposed))
    })
}

/// Registers the programs that the user declares.
pub(super) fn register_declared(runtime: &Runtime) -> Result<()> {
    let mut declared = BTreeMap::<_, BTreeMap<_, _>>::new();
    for field in runtime.settings().table(&PROGRAMS) {
        let (name, key) = field.split(PROGRAM_KEYS)?;
        declared.entry(name).or_default().insert(key, field);
    }
    for (name, fields) in declared {
        let Some(any) = fields.values().next() else { continue };
        let Some((program, args)) = fields.get("command").and_then(|it| it.values().split_first())
        else {
            return Err(any
                .fault(format!("the program `{name}` has no `command`"))
                .with_hint(r#"write `command = ["PROGRAM", "ARGUMENT"]`"#));
        };
        let recipe =
            apply_fields(Recipe::new(resolve(runtime, program)).args(args), name, &fields)?;
        let registered = match fields.get("protocol") {
            Some(field) if field.values() == ["acp"] => {
                runtime.register(name, AcpAgent::new(recipe))
            }
            Some(field) if field.values() != ["stdin"] => {
                return Err(field.fault(format!("`{name}.protocol` must be `acp` or `stdin`")));
            }
            _ => runtime.register(name, CommandAgent::new(recipe)),
        };
        registered.map_err(|error| any.fault(error.message()))?;
    }
    Ok(())
}

fn apply_fields(mut recipe: Recipe, name: &str, fields: &BTreeMap<&str, &Field>) -> Result<Recipe> {
    if let Some(field) = fields.get("env") {
        for pair in field.values() {
            let Some((variable, value)) = pair.split_once('=').filter(|it| !it.0.is_empty()) else {
                return Err(field.fault(format!("each item of `{name}.env` must be NAME=VALUE")));
            };
            recipe = recipe.env(variable, value);
        }
    }
    if let Some(field) = fields.get("model") {
        recipe = recipe.model(field.parse::<String>("a name")?);
    }
    let mentions = |word: &str| {
        let mut texts = ["command", "env"].into_iter().filter_map(|key| fields.get(key));
        texts.find(|field| field.values().iter().any(|text| text.contains(word)))
    };
    let Some(field) = fields.get("url") else {
        let needs_url =
            [fields.get("wire"), fields.get("api-key-env"), mentions("{url}"), mentions("{key}")];
        return match needs_url.into_iter().flatten().next() {
            Some(field) => Err(field.fault(format!("`{}` needs `{name}.url`", field.name()))),
            None => Ok(recipe),
        };
    };
    let url: String = field.parse("a URL")?;
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(field.fault(format!("`{name}.url` must start with http:// or https://")));
    }
    if mentions("{url}").is_none() || mentions("{key}").is_none() {
        return Err(field
            .fault(format!("the program `{name}` is not told how to reach its provider"))
            .with_hint("put `{url}` and `{key}` in its `env` or `command`"));
    }
    let wire =
        fields.get("wire").map(|it| it.parse("`chat`, `responses`, `anthropic` or `gemini`"));
    let key_var = fields.get("api-key-env").map(|it| it.parse::<String>("the name of a variable"));
    Ok(recipe.provider(wire.unwrap_or(Ok(Wire::Chat))?, url, key_var.transpose()?.as_deref()))
}

/// Makes a relative path absolute, since agents start in another folder.
fn resolve(runtime: &Runtime, program: &str) -> PathBuf {
    match program.contains('/') {
        true => runtime.project().environment().resolve(program),
        false => program.into(),
    }
}
