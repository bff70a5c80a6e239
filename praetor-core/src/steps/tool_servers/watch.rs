//! Finds the code that a result changes and a local server loads, by starting the server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::start::open;
use super::trusted::in_other_workspace;
use super::{OwnFiles, code};
use crate::base::Result;
use crate::config::ToolServer;
use crate::git::Change;
use crate::model::Id;
use crate::steps::StepContext;
use crate::workspace::read_during;

/// Starts servers for the screen of one task's result.
pub(crate) struct Watch<'a> {
    pub(crate) step: StepContext<'a>,
    /// The commit that the result builds on.
    pub(crate) start: Id,
    /// The task's own variables.
    pub(crate) env: &'a BTreeMap<String, String>,
}

impl Watch<'_> {
    /// The paths for which a result is held, each with the reason. `changes` lead from the tree `old`
    /// to `new`, and only those are looked at that `matters` accepts.
    pub(crate) fn holds(
        &self,
        (server, own): (&ToolServer, &OwnFiles),
        (old, new): (Id, Id),
        changes: &[Change],
        matters: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(String, PathBuf)>> {
        let (step, objects) = (&self.step, self.step.machine.repo()?.objects()?);
        let is_code = |it: &&Change| own.runs_project_code && code::is_to_code(&objects, it);
        let code: Vec<_> = changes.iter().filter(is_code).collect();
        // Go opens the tests of a package only to leave them out.
        let is_open = |it: &Change| {
            matters(&it.path)
                && !own.is_changed_by(&objects, it)
                && !it.path.to_string_lossy().ends_with("_test.go")
        };
        let mut unread: Vec<_> =
            code.iter().filter(|it| is_open(it)).map(|it| it.path.clone()).collect();
        // New files are there, since they can hide a library or be found as plug-ins. Deleted ones
        // are too, so that their loss is seen.
        let olds: Vec<_> = code.iter().filter(|it| it.old.is_some()).collect();
        let olds: Vec<_> = olds.iter().map(|it| (it.path.clone(), it.old)).collect();
        let (name, mut holds) = (&server.name, Vec::new());
        for with_new_files in [true, false] {
            if unread.is_empty() {
                break;
            }
            let tree = if with_new_files { objects.with_entries(new, &olds)? } else { old };
            step.log()
                .line(&format!("praetor: starting the MCP server {name} to see what it loads"));
            let (place, servers) = ((self.start, tree), std::slice::from_ref(server));
            let (read, has_started) =
                in_other_workspace(step, place, self.env, servers, |workspace, sandbox| {
                    let set_up = || sandbox.set_up(step.machine, step.log()).map(drop);
                    // A build reads more than one program's sources, so known ones are preferred.
                    let is_build_watched = own.is_built && !own.has_known_code();
                    (!is_build_watched).then(set_up).transpose()?;
                    read_during(workspace, &unread, || {
                        is_build_watched.then(set_up).transpose()?;
                        Ok(open(step, server, sandbox, &sandbox.confined).map(|it| it.is_ok()))
                    })
                })?;
            let Some((read, has_started)) = read.zip(has_started) else {
                let why = format!("changes code that the MCP server {name} may load");
                holds.extend(unread.into_iter().map(|path| (why.clone(), path)));
                break;
            };
            unread.retain(|path| !read.contains(path));
            holds.extend(read.into_iter().map(|it| (format!("changes the MCP server {name}"), it)));
            // The task's other files may have ended it before it had loaded everything.
            if has_started {
                break;
            }
        }
        Ok(holds)
    }
}
