//! Keeps what tasks wrote out of a local server, which still works on the task's files.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use praetor_turn::{Command, Launcher};

use super::OwnFiles;
use super::connection::Offer;
use super::start::{broken, open};
use crate::base::{Result, digest};
use crate::config::{ToolServer, Transport};
use crate::git::{Change, Entry};
use crate::model::{AttemptSpec, Id, Reason};
use crate::steps::{StepContext, rescue};
use crate::workspace::confine::{Confined, Layout, TaskSandbox};
use crate::workspace::{Machine, Purpose, Workspace};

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
    let workspace = Workspace::take(machine.project(), Purpose::Work)?;
    rescue(machine, &workspace, step.port.keeper())?;
    let (programs, vars) = (super::programs(servers).collect::<Vec<_>>(), step.task_vars(spec));
    let tree = machine.repo()?.objects()?.tree_of(start)?;
    let layout =
        Layout { vars: &vars, programs: &programs, ..Layout::new(&step.spec.base, start, tree) };
    let sandbox = step.sandbox(&workspace, &layout)?;
    let ask = || {
        let mut offers = BTreeMap::new();
        sandbox.set_up(machine, step.log())?;
        for server in servers.iter().filter(|it| matches!(it.transport, Transport::Local { .. })) {
            let Some(opened) = open(step, server, &sandbox, host) else { break };
            let connection = match opened {
                Ok(connection) => connection,
                Err(down) => return broken(step, spec, server, &sandbox, down).map(Err),
            };
            offers.insert(server.name.clone(), connection.offer.clone());
            machine.wait(connection.close());
        }
        Ok(Ok(offers))
    };
    let offers = ask();
    machine.wait(sandbox.confined.stop()).and(offers)
}

/// Calls `start` while a workspace that holds the tree `shown` has the servers' code as the
/// tree `trusted` does. The agent then finds its own versions again.
pub(super) fn with_own_files<T>(
    step: &StepContext<'_>,
    sandbox: &TaskSandbox,
    (trusted, shown): (Id, Id),
    own: &[OwnFiles],
    start: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (machine, objects) = (step.machine, step.machine.repo()?.objects()?);
    let mut changes = objects.changes(trusted, shown)?;
    changes.retain(|change| own.iter().any(|own| own.has_code_changed_by(&objects, change)));
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let run = |script: &str, path: &Path, input: &[u8]| {
        let script = format!(r#"set -e; cd "$1"; file=./$2; aside=$file.{ASIDE}; {script}"#);
        let command = Command::shell(script).arg("sh").arg(sandbox.top(machine)).arg(path);
        sandbox.prepare(machine, command, input)
    };
    for Change { path, old, .. } in &changes {
        step.log().line(&format!("praetor: MCP servers start with the trusted {}", path.display()));
        run(r#"if [ -e "$file" ] || [ -L "$file" ]; then mv "$file" "$aside"; fi"#, path, b"")?;
        let Some(old) = old.filter(|old| old.mode != Entry::SUBMODULE) else { continue };
        // Caches of compiled code go by a file's time and size, which two versions must not share.
        let write = match old.mode {
            Entry::LINK => r#"ln -s -- "$(cat)" "$file""#,
            Entry::PROGRAM => r#"cat > "$file"; touch -t 200001010000 "$file"; chmod +x "$file""#,
            _ => r#"cat > "$file"; touch -t 200001010000 "$file""#,
        };
        // The task may have put a file where the folder was, and then the server fails by itself.
        let write = format!(r#"if mkdir -p "${{file%/*}}"; then {write}; fi"#);
        run(&write, path, objects.blob(old.id)?.content())?;
    }
    let started = start()?;
    for Change { path, .. } in changes.iter().rev() {
        let script = r#"rm -rf "$file" || :
            if [ -L "$aside" ]; then mv "$aside" "$file"
            elif [ -e "$aside" ]; then mv "$aside" "$file"; touch "$file"
            else rmdir -p "${file%/*}" || :
            fi"#;
        run(script, path, b"")?;
    }
    Ok(started)
}

/// A server's code in a workspace, as it was when the server started.
pub(super) struct Seal {
    top: PathBuf,
    /// Their paths, each ended by a NUL.
    paths: Vec<u8>,
    digest: Option<String>,
}

impl Seal {
    pub(super) fn new(machine: &Machine, sandbox: &TaskSandbox, own: &OwnFiles) -> Self {
        let paths = own.code().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"]);
        let (top, paths) = (sandbox.top(machine).to_owned(), paths.flatten().copied().collect());
        let seal = Self { top, paths, digest: None };
        Self { digest: machine.wait(seal.read(&sandbox.confined)), ..seal }
    }

    pub(super) async fn is_intact(&self, sandbox: &dyn Launcher) -> bool {
        self.read(sandbox).await == self.digest
    }

    async fn read(&self, sandbox: &dyn Launcher) -> Option<String> {
        if self.paths.is_empty() {
            return None;
        }
        let each = r#"for file; do if [ -f "$file" ]; then echo "$file"; cat "$file"; fi; done"#;
        let command = Command::shell(r#"cd "$1" && xargs -0 sh -c "$2" sh"#);
        let output = sandbox.output(command.arg("sh").arg(&self.top).arg(each), &self.paths).await;
        Some(digest(&output.ok()?.stdout))
    }
}
