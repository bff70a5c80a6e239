//! A task's private home folder, and the links that make it look like the user's.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::{Cannot, Result, files};
use crate::git::Entry;
use crate::workspace::{Owner, Root};

/// Where the folder is at a level that remaps paths.
pub(super) const INSIDE: &str = "/run/praetor/home";

/// Test suites commit in repositories of their own, and need a name for that.
pub(super) const GIT_CONFIG: &str =
    "[user]\n\tname = Praetor task\n\temail = task@praetor.local\n[safe]\n\tdirectory = *\n";

/// Folders in which all sorts of programs expect to write. One that the user allows is shown entry
/// by entry.
const SHARED: &[&str] = &["", ".cache", ".config", ".local", ".local/share", ".local/state"];

/// Names of the folders in which agent programs keep their settings and conversations. The user's
/// own are never linked: praetor writes its settings there, and a task must not inherit a login.
const AGENTS: &[&str] = &["claude", "codex", "copilot", "cursor", "gemini", "kimi", "opencode"];

/// Makes a private home folder, unless it is there.
fn create_home(home: &Path) -> Result<()> {
    if home.symlink_metadata().is_ok() {
        return Ok(());
    }
    files::create_folder(home)?;
    fs::write(home.join(".gitconfig"), GIT_CONFIG).cannot_at("write in", home)
}

/// A home folder that a task may have used, so no link in it is followed. Whatever the task has put
/// in the way of a link stays, and costs it only that link.
pub(super) struct Home {
    pub(super) folder: PathBuf,
    /// The same folder, as the sandbox sees it.
    pub(super) inside: PathBuf,
    root: Root,
    /// Whether an earlier sandbox may have had it.
    is_reused: bool,
}

impl Home {
    pub(super) fn open(folder: PathBuf, is_reused: bool, remaps: bool) -> Result<Self> {
        create_home(&folder)?;
        let inside = if remaps { INSIDE.into() } else { folder.clone() };
        Ok(Self { root: Root::open(&folder, Owner::Praetor)?, folder, inside, is_reused })
    }

    pub(super) fn link(&mut self, place: &Path, target: &Path) {
        let _ = self.root.write(place, Entry::LINK, &mut target.as_os_str().as_encoded_bytes());
    }

    /// Removes the link that an earlier sandbox had here, which would now lead nowhere.
    pub(super) fn unlink(&mut self, place: &Path) {
        if self.is_reused && self.root.read_link(place).is_ok() {
            let _ = self.root.remove(place);
        }
    }

    pub(super) fn write(&mut self, place: &Path, text: &str) {
        let _ = self.root.write(place, Entry::FILE, &mut text.as_bytes());
    }

    /// Makes an allowed path below the user's home appear at the same place below this one.
    pub(super) fn show(&mut self, users_home: &Path, path: &Path) {
        // An entry of a listed folder replaces nothing.
        let mut pending = vec![(path.to_owned(), true)];
        while let Some((path, is_listed)) = pending.pop() {
            let Ok(place) = path.strip_prefix(users_home) else { continue };
            if is_agents(place) || place == Path::new(".gitconfig") {
                continue;
            }
            let found = self.root.kind(place);
            if found.is_some_and(|kind| kind.is_dir()) || SHARED.iter().any(|it| place == *it) {
                pending.extend(files::list(&path).into_iter().map(|entry| (entry, false)));
            } else if found.is_none() || is_listed {
                self.link(place, &path);
            }
        }
    }
}

/// Whether this place in a home folder is an agent program's own.
pub(crate) fn is_agents(place: &Path) -> bool {
    let shared = SHARED.iter().rev().find_map(|folder| place.strip_prefix(folder).ok());
    let Some(name) = shared.and_then(|rest| rest.iter().next()?.to_str()) else { return false };
    let is_hidden = place.as_os_str().as_encoded_bytes().starts_with(b".");
    is_hidden && AGENTS.iter().any(|agent| name.trim_start_matches('.').starts_with(agent))
}
