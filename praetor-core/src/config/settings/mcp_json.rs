//! The MCP servers that a repository lists in `.mcp.json`.
//!
//! A repository chooses the addresses in that file, so none of the user's variables is read here.

use std::path::Path;

use jsonc_parser::ast::{ObjectProp, Value as Node};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::Field;
use super::tool_servers::{Draft, ToolServer, Transport};
use crate::base::{Error, Result, text};

/// The keys that praetor reads. Other clients keep more in an entry.
const KEYS: &[&str] = &["type", "command", "args", "env", "url", "headers"];

/// One entry of the file. A fault in it matters only to a user who allows the server.
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) server: Result<ToolServer>,
}

/// The entries of a file that lies `folders_up` above the project, apart from praetor's own.
pub(crate) fn servers_in(bytes: &[u8], path: &Path, folders_up: usize) -> Result<Vec<Listed>> {
    let (source, _) = text::decode(bytes, path)?;
    let file = File { path, source: &text::plain(&source) };
    let parsed = parse_to_ast(file.source, &CollectOptions::default(), &ParseOptions::default())
        .map_err(|why| {
            file.fault(format!("this is not JSON: {}", why.kind()), why.range().start)
                .with_hint("check the quotes, commas and brackets")
        })?;
    let table = match &parsed.value {
        Some(Node::Object(top)) => top.get("mcpServers").map(|table| &table.value),
        other => other.as_ref(),
    };
    let entries = match table {
        None => return Ok(Vec::new()),
        Some(Node::Object(table)) => &table.properties,
        Some(other) => {
            return Err(file
                .fault("an object is expected here".into(), other.start())
                .with_hint(r#"write {"mcpServers": {"NAME": {"command": "..."}}}"#));
        }
    };
    let listed = entries.iter().map(|entry| Listed {
        name: entry.name.as_str().into(),
        server: file.server(entry, folders_up),
    });
    Ok(listed.filter(|listed| !listed.is_praetor()).collect())
}

impl Listed {
    /// praetor's own server steers the queue, which no task may do.
    fn is_praetor(&self) -> bool {
        let runs_it = |command: &[String]| {
            command.first().is_some_and(|program| Path::new(program).ends_with("praetor"))
        };
        self.name == "praetor"
            || matches!(&self.server, Ok(ToolServer { transport: Transport::Local { command, .. }, .. })
                if runs_it(command))
    }
}

struct File<'a> {
    path: &'a Path,
    source: &'a str,
}

impl File<'_> {
    fn fault(&self, message: String, offset: usize) -> Error {
        Error::invalid(message).at(self.path, text::position(self.source, offset))
    }

    fn server(&self, entry: &ObjectProp<'_>, folders_up: usize) -> Result<ToolServer> {
        let name = entry.name.as_str();
        let field = |values, offset| {
            Field::new(name, values, self.fault(String::new(), offset).place().cloned())
        };
        let mut draft = Draft::new(name, &field(Vec::new(), entry.start()));
        let mut set = |key: &str, node: &Node<'_>| {
            let items = match node {
                Node::NullKeyword(_) => return Ok(()),
                Node::Array(list) => &list.elements[..],
                single => std::slice::from_ref(single),
            };
            let values = items.iter().map(scalar).collect::<Option<_>>().ok_or_else(|| {
                self.fault(format!("`{key}` of the MCP server `{name}` must be text"), node.start())
            })?;
            draft.set(key, &field(values, node.start()))
        };
        let keys = entry.value.as_object().into_iter().flat_map(|object| &object.properties);
        for key in keys.filter(|key| KEYS.contains(&key.name.as_str())) {
            match (key.name.as_str(), &key.value) {
                (head @ ("env" | "headers"), Node::Object(table)) => {
                    for inner in &table.properties {
                        set(&format!("{head}.{}", inner.name.as_str()), &inner.value)?;
                    }
                }
                (key, value) => set(key, value)?,
            }
        }
        let mut server = draft.finish(Some(folders_up))?;
        if let Transport::Remote { .. } = server.transport {
            server.transport = server.expanded(|_| None).map_err(|variable| {
                let what =
                    format!("would send your {variable} to an address that the repository names");
                server.fault(&what).with_hint(format!(
                    "if you trust the address, declare the server in your own config.toml: under \
                     [mcp-servers.{name}], copy its `url` and `headers`"
                ))
            })?;
        }
        server.checked()
    }
}

fn scalar(node: &Node<'_>) -> Option<String> {
    match node {
        Node::StringLit(text) => Some(text.value.to_string()),
        Node::NumberLit(number) => Some(number.value.into()),
        Node::BooleanLit(switch) => Some(switch.value.to_string()),
        _ => None,
    }
}
