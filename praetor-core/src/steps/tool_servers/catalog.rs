//! Which servers executors get: those that the user declares, and those of the project that the
//! user allows.

use std::path::Path;

use crate::base::{Error, Result, text};
use crate::config::{Listed, ToolServer, keys, servers_in};
use crate::model::Id;
use crate::steps::guidance::Tree;
use crate::workspace::Machine;

const FILE: &str = ".mcp.json";
const MAX_BYTES: usize = 1 << 20;
/// Where a link may lead. The screen holds every change to these for a person.
const HELD: &[&str] = &[FILE, ".agents", ".claude", ".cursor", ".vscode"];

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
        let (project, repo) = (machine.project(), machine.repo()?);
        let tree =
            Tree { repo, id: repo.objects()?.tree_of(trusted)?, checkout: project.checkout() };
        let mut listed = match listed(&tree, project.prefix()) {
            Ok(listed) => listed,
            Err(fault) if wanted.is_empty() => {
                let notice = format!("not loaded: the project's MCP servers: {}", fault.brief());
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
                "not loaded: MCP servers of {FILE}: {}; to allow one, run `praetor \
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

/// The servers that executors would get in a tree. A fault in one hides no other, since a task that
/// runs a command can change a server without needing any.
pub(in crate::steps) fn enabled_in(machine: &Machine, id: Id) -> Result<Vec<ToolServer>> {
    let (settings, project) = (&machine.settings, machine.project());
    let (mut all, allowed) = (
        settings.readable_tool_servers(project.environment()),
        settings.list(&keys::ALLOW_MCP_SERVER),
    );
    if !allowed.is_empty() {
        let tree = Tree { repo: machine.repo()?, id, checkout: project.checkout() };
        let mut listed = listed(&tree, project.prefix()).unwrap_or_default();
        listed.retain(|it| allowed.contains(&it.name) && all.iter().all(|own| own.name != it.name));
        all.extend(listed.into_iter().flat_map(|it| it.server));
    }
    Ok(all)
}

/// The servers of the files in the project's folder and above it. The nearest file has its way.
fn listed(tree: &Tree<'_>, project: &Path) -> Result<Vec<Listed>> {
    let mut all = Vec::<Listed>::new();
    for (folders_up, folder) in project.ancestors().enumerate() {
        let path = folder.join(FILE);
        let Ok(file) = tree.find(&path) else { continue };
        let fault = |what: &str| Error::invalid(format!("{} {what}", path.display()));
        if !file.path.iter().any(|part| HELD.iter().any(|held| part == *held)) {
            return Err(fault("is a link to a file that tasks can change unseen")
                .with_hint("put the file itself there, and link to it from the other place"));
        }
        let bytes =
            tree.bytes(&file, MAX_BYTES).ok_or_else(|| fault("is no file of up to 1 MiB"))?;
        let mut more = servers_in(&bytes, &tree.checkout.join(&file.path), folders_up)?;
        more.retain(|new| all.iter().all(|known| known.name != new.name));
        all.extend(more);
    }
    Ok(all)
}
