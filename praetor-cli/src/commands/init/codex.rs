//! What Codex needs in order to drive praetor. It reads neither commands nor `.mcp.json`.

use std::path::Path;

use praetor_core::{Error, ErrorKind, Result};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::installer::Installer;

const SETTINGS: &str = ".codex/config.toml";
const SERVERS: &str = "mcp_servers";

/// Installs the command in the file `command` as a skill of the same name.
pub(super) fn install_skill(
    installer: &Installer<'_>,
    command: &str,
    text: &str,
) -> Result<String> {
    let name = command.trim_end_matches(".md");
    let text = text.replacen("---\n", &format!("---\nname: {name}\n"), 1);
    let text = text.replace("$ARGUMENTS", "(as given in my message)");
    installer.file(&format!(".agents/skills/{name}/SKILL.md"), &text)
}

/// Adds praetor's server to the project's settings, whose other keys and comments stay.
pub(super) fn register(installer: &Installer<'_>, program: &str, project: &Path) -> Result<String> {
    let old = installer.read(SETTINGS)?.unwrap_or_default();
    let fault = |message: &str, offset: usize| {
        let before = old.get(..offset).unwrap_or_default();
        let line = before.rsplit('\n').next().unwrap_or_default();
        let place = (before.matches('\n').count() + 1, line.chars().count() + 1);
        Error::new(ErrorKind::Invalid, message.trim().to_owned())
            .at(&installer.top.join(SETTINGS), place)
            .with_hint("the file is unchanged; mend it and run `praetor init` again")
    };
    let mut settings = old
        .parse::<DocumentMut>()
        .map_err(|why| fault(why.message(), why.span().map_or(0, |span| span.start)))?;
    let mut headless = Table::new();
    headless.set_implicit(true);
    let servers = settings.entry(SERVERS).or_insert(Item::Table(headless)).as_table_like_mut();
    let servers = servers.ok_or_else(|| fault("`mcp_servers` must be a table", 0))?;
    if servers.contains_key("praetor") && !installer.force {
        return Ok(format!("Kept the entry `praetor` in {SETTINGS}"));
    }
    if !servers.get("praetor").is_some_and(Item::is_table_like) {
        servers.insert("praetor", toml_edit::table());
    }
    if let Some(entry) = servers.get_mut("praetor").and_then(Item::as_table_like_mut) {
        let args = Array::from_iter(["mcp", "--project-dir", &project.to_string_lossy()]);
        entry.insert("command", value(program));
        entry.insert("args", value(args));
    }
    installer.write(SETTINGS, &settings.to_string())?;
    Ok(format!("Wrote the entry `praetor` in {SETTINGS}"))
}
