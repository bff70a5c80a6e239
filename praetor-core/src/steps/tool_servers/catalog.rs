//! Which servers executors get: those that the user declares, and those of the project that the
//! user allows.

use crate::base::{Error, Result, text};
use crate::config::{Listed, ToolServer, keys, servers_in};
use crate::model::Id;
use crate::workspace::Machine;

const FILE: &str = ".mcp.json";

pub(crate) struct Catalog {
    pub(crate) enabled: Vec<ToolServer>,
    /// What a person should know about the servers that executors do not get.
    pub(crate) notices: Vec<String>,
}

impl Catalog {
    /// `trusted` is a commit that holds no task's unmerged work.
    pub(crate) fn read(machine: &Machine, trusted: Id) -> Result<Self> {
        let (settings, setting) = (&machine.settings, keys::ALLOW_MCP_SERVER.name);
        let mut enabled = settings.tool_servers(machine.project().environment())?;
        let is_declared = |name: &str| enabled.iter().any(|server| server.name == name);
        let mut wanted: Vec<_> = settings.list(&keys::ALLOW_MCP_SERVER).iter().collect();
        wanted.retain(|name| !name.is_empty() && !is_declared(name));
        wanted.sort();
        wanted.dedup();
        let mut listed = match listed(machine, trusted)? {
            Ok(listed) => listed,
            Err(fault) if wanted.is_empty() => {
                let notice = format!("tasks get no MCP server of the project: {}", fault.brief());
                return Ok(Self { enabled, notices: vec![notice] });
            }
            Err(fault) => return Err(fault),
        };
        listed.retain(|listed| !is_declared(&listed.name));

        let (allowed, others): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|listed| wanted.contains(&&listed.name));
        let mut notices = Vec::new();
        if let Some(first) = others.first() {
            notices.push(format!(
                "tasks do not get these MCP servers of {FILE}: {}; to allow one, run `praetor \
                 config set {setting} {} --project .`",
                text::enumerate(others.iter().map(|listed| &listed.name)),
                text::shell_word(&first.name)
            ));
        }
        // The user's list may serve several projects, so a name that is missing stops nothing.
        for name in wanted.into_iter().filter(|name| allowed.iter().all(|it| it.name != **name)) {
            let why = match text::nearest(name, others.iter().map(|listed| &*listed.name)) {
                _ if name == "praetor" => "is praetor's own, and never for tasks".into(),
                Some(near) => format!("is not in {FILE}; did you mean `{near}`?"),
                None => format!("is not in {FILE} where tasks start"),
            };
            notices.push(format!("`{setting}` lists `{name}`, which {why}"));
        }
        for listed in allowed {
            enabled.push(listed.server?);
        }
        Ok(Self { enabled, notices })
    }
}

/// The servers of the files in the project's folder and above it. The nearest file has its way.
/// The inner error is a fault of a file.
fn listed(machine: &Machine, commit: Id) -> Result<Result<Vec<Listed>, Error>> {
    let (project, objects) = (machine.project(), machine.repo()?.objects()?);
    let (tree, mut all) = (objects.tree_of(commit)?, Vec::<Listed>::new());
    for (folders_up, folder) in project.prefix().ancestors().enumerate() {
        let path = folder.join(FILE);
        let Some(bytes) = objects.file(tree, &path) else { continue };
        match servers_in(&bytes, &project.checkout().join(path), folders_up) {
            Ok(mut more) => {
                more.retain(|new| all.iter().all(|known| known.name != new.name));
                all.extend(more);
            }
            Err(fault) => return Ok(Err(fault)),
        }
    }
    Ok(Ok(all))
}
