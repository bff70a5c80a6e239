//! praetor's entry in a client's list of MCP servers. Every other byte of the file stays.

use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use praetor_core::{Error, ErrorKind, Result};

use super::installer::Installer;

/// Adds the entry to the object named `table` in a file of JSON with comments.
pub(super) fn register(
    installer: &Installer<'_>,
    name: &str,
    table: &str,
    program: &str,
    project: &Path,
) -> Result<String> {
    let old = installer.read(name)?.unwrap_or_default();
    let (mark, json) = old.strip_prefix('\u{feff}').map_or(("", &*old), |rest| ("\u{feff}", rest));
    let fault = |message: String, place| {
        Error::new(ErrorKind::Invalid, message)
            .at(&installer.top.join(name), place)
            .with_hint("the file is unchanged; mend it and run `praetor init` again")
    };
    let root = CstRootNode::parse(json, &ParseOptions::default())
        .map_err(|why| fault(why.kind().to_string(), (why.line_display(), why.column_display())))?;
    let servers = root.object_value_or_create().and_then(|top| top.object_value_or_create(table));
    let servers = servers.ok_or_else(|| fault(format!("`{table}` must be an object"), (1, 1)))?;
    if servers.get("praetor").is_some() && !installer.force {
        return Ok(format!("Kept the entry `praetor` in {name}"));
    }
    let entry = servers.object_value_or_set("praetor");
    let args = ["mcp", "--project-dir", &project.to_string_lossy()].map(CstInputValue::from);
    for (key, value) in [("command", program.into()), ("args", CstInputValue::Array(args.into()))] {
        match entry.get(key) {
            Some(present) => present.set_value(value),
            None => drop(entry.append(key, value)),
        }
    }
    installer.write(name, &format!("{mark}{root}"))?;
    Ok(format!("Wrote the entry `praetor` in {name}"))
}
