//! Keeps what tasks wrote out of a local server, which still works on the task's files.

use std::collections::BTreeMap;
use std::path::Path;

use praetor_turn::Command;

use super::connection::Offer;
use super::start::{broken, open};
use super::{OwnFiles, code};
use crate::base::Result;
use crate::config::{ToolServer, Transport};
use crate::git::{Change, Entry};
use crate::model::{AttemptSpec, Id, Reason};
use crate::steps::{StepContext, rescue};
use crate::workspace::confine::{Confined, Layout, TaskSandbox};
use crate::workspace::{Purpose, Workspace, ahead_of_caches};

/// The ending under which the task's version of a file waits while servers start.
const ASIDE: &str = "praetor-aside";

/// What each local server tells the model when it runs on the trusted commit, with a new home
/// folder. No reading of its source could show all the files that those words come from. A server
/// is missing only if the step is cancelled. The inner error says that one does not start.
pub(super) fn offers(
    step: &StepContext<'_>,
    spec: &AttemptSpec,
    servers: &[ToolServer],
    host: &Confined,
) -> Result<Result<BTreeMap<String, Offer>, Reason>> {
    let (machine, start) = (step.machine, spec.trusted);
    step.log().line("praetor: asking the MCP servers for their tools, without the task's changes");
    let tree = machine.repo()?.objects()?.tree_of(start)?;
    in_other_workspace(step, (start, tree), &spec.env, servers, |_, sandbox| {
        let mut offers = BTreeMap::new();
        sandbox.set_up(machine, step.log())?;
        for server in servers.iter().filter(|it| matches!(it.transport, Transport::Local { .. })) {
            let Some(opened) = open(step, server, sandbox, host) else { break };
            let connection = match opened {
                Ok(connection) => connection,
                Err(down) => return broken(step, spec, server, sandbox, down).map(Err),
            };
            offers.insert(server.name.clone(), connection.offer.clone());
            machine.wait(connection.close());
        }
        Ok(Ok(offers))
    })
}

/// Calls `act` in a workspace that holds `tree` on top of the commit `start`, with a
/// new home folder. `env` has the task's own variables.
pub(super) fn in_other_workspace<T>(
    step: &StepContext<'_>,
    (start, tree): (Id, Id),
    env: &BTreeMap<String, String>,
    servers: &[ToolServer],
    act: impl FnOnce(&Workspace, &TaskSandbox) -> Result<T>,
) -> Result<T> {
    let machine = step.machine;
    let workspace = Workspace::take(machine.project(), Purpose::Work)?;
    rescue(machine, &workspace, step.port.keeper())?;
    let (programs, vars) = (super::programs(servers).collect::<Vec<_>>(), step.task_vars(env));
    let layout =
        Layout { vars: &vars, programs: &programs, ..Layout::new(&step.spec.base, start, tree) };
    let sandbox = step.sandbox(&workspace, &layout)?;
    let acted = act(&workspace, &sandbox);
    machine.wait(sandbox.confined.stop()).and(acted)
}

/// Calls `start` while a workspace that holds the tree `shown` has code as the tree `trusted` does.
/// That is all code, since nothing can tell in advance what a server loads. The agent then finds its
/// own versions again. Returns `None` if `setup` builds a server, and fails with that code.
pub(super) fn with_trusted_code<T>(
    step: &StepContext<'_>,
    sandbox: &TaskSandbox,
    (trusted, shown): (Id, Id),
    own: &[OwnFiles],
    start: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    let (machine, objects) = (step.machine, step.machine.repo()?.objects()?);
    let mut changes = objects.changes(trusted, shown)?;
    changes.retain(|change| {
        own.iter().any(|own| {
            own.runs_project_code && code::is_to_code(&objects, change)
                || own.has_code_changed_by(&objects, change)
        })
    });
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    // A folder that stands where a file or a link was is moved as a whole.
    changes.dedup_by(|inner, outer| outer.old.is_some() && inner.path.starts_with(&outer.path));
    let time = ahead_of_caches().strftime("%Y%m%d%H%M.%S").to_string();
    let run = |script: &str, path: &Path, input: &[u8]| {
        let script =
            format!(r#"set -e; cd "$1"; file=./$2; aside=$file.{ASIDE}; time={time}; {script}"#);
        let command = Command::shell(script).arg("sh").arg(sandbox.top(machine)).arg(path);
        sandbox.prepare(machine, command, input)
    };
    for Change { path, old, .. } in &changes {
        step.log().line(&format!("praetor: MCP servers start with the trusted {}", path.display()));
        run(r#"if [ -e "$file" ] || [ -L "$file" ]; then mv "$file" "$aside"; fi"#, path, b"")?;
        let Some(old) = old.filter(|old| old.mode != Entry::SUBMODULE) else { continue };
        let write = match old.mode {
            Entry::LINK => r#"ln -s -- "$(cat)" "$file""#,
            Entry::PROGRAM => r#"cat > "$file"; TZ=UTC0 touch -t $time "$file"; chmod +x "$file""#,
            _ => r#"cat > "$file"; TZ=UTC0 touch -t $time "$file""#,
        };
        // The task may have put a file where the folder was, and then the server fails by itself.
        let write = format!(r#"if mkdir -p "${{file%/*}}"; then {write}; fi"#);
        run(&write, path, objects.blob(old.id)?.content())?;
    }
    let rebuild = || match !changes.is_empty() && own.iter().any(|own| own.is_built) {
        true => sandbox.set_up(machine, step.log()).map(|failed| failed.is_none()),
        false => Ok(true),
    };
    // What was built before has the task's code in it.
    let started = rebuild()?.then(start).transpose()?;
    for Change { path, .. } in changes.iter().rev() {
        let script = r#"rm -rf "$file" || :
            if [ -L "$aside" ]; then mv "$aside" "$file"
            elif [ -e "$aside" ]; then mv "$aside" "$file"; touch "$file"
            else rmdir -p "${file%/*}" || :
            fi"#;
        run(script, path, b"")?;
    }
    rebuild()?;
    Ok(started)
}
