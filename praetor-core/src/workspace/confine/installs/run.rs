//! One install, in a workspace and a sandbox of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use praetor_sandbox::Standby;

use super::Wanted;
use super::store::{Draft, Failure, Install, Record};
use crate::base::{Error, ErrorKind, Result, digest, files};
use crate::workspace::confine::supplies::Dependencies;
use crate::workspace::confine::{End, Layout, Opening, is_free, manifests};
use crate::workspace::{Inventory, Owner, Purpose, Root, Workspace};

/// How the names end of what an install may leave in the tree with no loss when it is dropped.
const LEFTOVERS: &[&str] =
    &[".egg-info", "__pycache__", ".husky", ".lock", "-lock.json", "node_modules", "-state.gz"];

/// What package managers print when a registry, or the way to it, is down.
const OUTAGE: &[&str] = &[
    "Bad Gateway",
    "Service Unavailable",
    "Gateway Time",
    "Too Many Requests",
    "code E50",
    "code E429",
    "_FETCH_50",
    "ECONNRESET",
    "ETIMEDOUT",
    "statusCode=50",
    "response 50",
    "too many 50",
    "got 50",
];

impl Opening<'_> {
    /// Returns `None` if it is cancelled.
    pub(super) fn install(&self, wanted: &Wanted<'_>, draft: &Draft) -> Result<Option<Install>> {
        let (machine, set, log) = (self.machine, wanted.set, self.log);
        let is_fetch = set.ecosystem.folders.is_empty();
        log.line(match is_fetch {
            true => "praetor: fetching dependencies",
            false => "praetor: installing dependencies",
        });
        let tree = if self.is_trusted(set)? { self.trusted } else { self.layout.tree };
        // The task's own variables are left out, since its install may serve other tasks.
        let layout = Layout::new(self.layout.refs.base, self.layout.refs.start, tree);
        let workspace = Workspace::take(machine.project(), Purpose::Install)?;
        let (opening, mirror) =
            (Opening { workspace: &workspace, layout: &layout, ..*self }, workspace.mirror());
        if set.has_scripts {
            // Most systems note only the first read of a file.
            files::remove(&mirror.folder)?;
        }
        let inventory = mirror.sync(machine.repo()?, tree, self.trusted, &[])?;
        let paths: Vec<_> = set.folders().filter(|path| is_free(&mirror.folder, path)).collect();

        let dependencies = Dependencies::ToInstall { set, layers: &draft.layers()? };
        let (standby, manifests) = (machine.wait(Standby::new()), manifests(inventory.paths()));
        let sandbox = opening.assemble(standby, &inventory, &manifests, dependencies)?;
        let last_read = |path: &Path| {
            mirror.folder.join(path).symlink_metadata().and_then(|it| it.accessed()).ok()
        };
        let watched = inventory.paths().filter(|_| set.has_scripts);
        let mut read: Vec<_> = watched.map(|path| (path, last_read(path))).collect();
        let folders: BTreeSet<_> = read.iter().filter_map(|(path, _)| path.parent()).collect();
        // A package manager lists the folders of packages by itself.
        let folders =
            folders.into_iter().filter(|it| !set.packages.iter().any(|p| p.starts_with(it)));
        let mut listed: Vec<_> = folders.map(|folder| (folder, last_read(folder))).collect();
        let ran = sandbox.run(machine, wanted.command(&opening.inside()), log);
        machine.wait(sandbox.confined.stop())?;
        let ran = ran?;
        if ran.end == End::Cancelled {
            return Ok(None);
        }
        if !ran.succeeded() {
            log.line(&format!("praetor: the install {}", ran.describe()));
            let kind = Error::kind_in(&ran.tail);
            if kind != ErrorKind::Host {
                return Err(Error::new(
                    kind,
                    "the machine ran short in an install of dependencies",
                ));
            }
        }

        let mut root = Root::open(&mirror.folder, Owner::Praetor)?;
        for (index, path) in paths.iter().enumerate() {
            if root.kind(path).is_some_and(|kind| kind.is_dir()) {
                draft.take(index, &mirror.folder.join(path))?;
            }
        }
        let is_output = |path: &PathBuf| !is_leftover(path) && !sandbox.supplied.contains(path);
        read.retain(|(path, before)| ran.succeeded() && last_read(path) != *before);
        listed.retain(|(folder, before)| {
            last_read(folder) != *before
                && folder.to_str().is_some()
                && read.iter().any(|(path, _)| path.parent() == Some(folder))
        });
        let listed = listed.iter().map(|(it, _)| (it.into(), names_in(&inventory, it))).collect();
        // A manifest is always read, unless the disk notes no reads. Scripts may then have read any file.
        let is_blind = set.has_scripts && read.is_empty();
        let writes_to_tree =
            !is_fetch && ran.succeeded() && (is_blind || mirror.strays()?.iter().any(is_output));
        let objects = machine.repo()?.objects()?;
        // The record holds names as text.
        let read = read
            .into_iter()
            .filter(|(path, _)| !set.files.contains(*path) && path.to_str().is_some());
        let read = read
            .filter_map(|(path, _)| Some((path.into(), objects.entry(tree, path)?.id)))
            .collect();
        let record = Record { paths, made_in: opening.inside(), writes_to_tree, read, listed };
        // A failed install is still used, since it may only be a script at its end that failed.
        let mut install = draft.finish(&record, ran.succeeded())?;
        if let Some(install) = install.as_mut().filter(|_| !ran.succeeded()) {
            install.failure = Some(match sandbox.hint(self.machine, &ran.tail) {
                hint if hint.network.is_some() => Failure::Refused(hint),
                _ if OUTAGE.iter().any(|words| ran.tail.contains(words)) => Failure::Outage,
                hint if hint.paths.is_some() => Failure::Refused(hint),
                _ => Failure::Other,
            });
        }
        Ok(install)
    }
}

/// A digest of the names that a folder of the tree holds.
pub(super) fn names_in(inventory: &Inventory, folder: &Path) -> String {
    let below = inventory.paths().filter_map(|path| path.strip_prefix(folder).ok()?.iter().next());
    digest(format!("{:?}", below.collect::<BTreeSet<_>>()).as_bytes())
}

fn is_leftover(path: &Path) -> bool {
    let ends = |name: &[u8]| LEFTOVERS.iter().any(|end| name.ends_with(end.as_bytes()));
    path.iter().any(|name| ends(name.as_encoded_bytes()))
}
