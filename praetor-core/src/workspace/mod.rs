//! Reused folders in which attempts and checks run, and the sandbox around each.

mod cargo;
mod check_slots;
mod checkout_cache;
pub(crate) mod confine;
mod footprint;
mod ignores;
mod import;
mod inventory;
mod machine;
mod markers;
mod mirror;
mod reads;
mod root;
mod shadow;
mod shortage;
mod start;
mod survey;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::{Cannot, Lock, Result, files};
use crate::config::Project;
use crate::model::Id;

pub(crate) use checkout_cache::CheckoutCache;
pub(crate) use footprint::{Footprint, is_bytecode};
pub(crate) use ignores::{Ignores, patterns};
pub(crate) use import::{Imported, import_tree};
pub(crate) use inventory::Inventory;
pub(crate) use machine::Machine;
pub(crate) use machine::{HostCache, platform};
pub(crate) use mirror::{Mirror, lacks_commit};
pub(crate) use reads::{ahead_of_caches, read_during};
pub(crate) use root::{Owner, Root};
pub(crate) use shadow::{CHECKOUT_SETTINGS, Refs, Shadow, without_login};
pub(crate) use shortage::Room;
pub(crate) use start::{checkout_tree, default_target, revision, starting_point, target_of};

/// What a workspace is for. Executors never touch those in which checks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Work,
    Check,
    Install,
}

/// The attempt whose edits a workspace holds, written down before it starts. If the process dies,
/// whoever takes the workspace next knows whose edits to save.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Occupant {
    pub(crate) source: String,
    pub(crate) task: String,
    pub(crate) attempt: u32,
    pub(crate) start: Id,
    /// Paths in the folder that the host put there.
    pub(crate) supplied: Vec<PathBuf>,
    /// The tree that the folder began with, and the one with the changes that were set aside.
    #[serde(default)]
    pub(crate) set_aside: Option<(Id, Id)>,
    /// What its MCP servers wrote as they started.
    #[serde(default)]
    pub(crate) footprint: Footprint,
}

/// Exclusive use of one workspace.
pub(crate) struct Workspace {
    slot: PathBuf,
    lock: Lock,
}

impl Workspace {
    /// Takes the first free workspace, so that there are never more than were in use at once.
    pub(crate) fn take(project: &Project, purpose: Purpose) -> Result<Self> {
        let prefix = match purpose {
            Purpose::Work => "work",
            Purpose::Check => "check",
            Purpose::Install => "install",
        };
        let mut number = 0_u64;
        loop {
            number += 1;
            if let Some(free) =
                Self::try_take(project.state(format!("workspaces/{prefix}-{number}")))?
            {
                return Ok(free);
            }
        }
    }

    /// Every workspace that nobody is using, and that no sandbox is still ending in.
    pub(crate) fn idle(project: &Project) -> impl Iterator<Item = Result<Self>> {
        let slots =
            files::list(&project.state("workspaces")).into_iter().filter(|slot| slot.is_dir());
        slots.filter_map(|slot| Self::try_take(slot).transpose())
    }

    fn try_take(slot: PathBuf) -> Result<Option<Self>> {
        let Some(lock) = Lock::try_take(&slot.with_extension("lock"))? else { return Ok(None) };
        files::create_folder(&slot)?;
        let workspace = Self { slot, lock: lock.lasting(true) };
        if !markers::await_end(&workspace.markers())? {
            return Ok(None);
        }
        if workspace.occupant().is_none() {
            workspace.discard_if_survivors()?;
        }
        Ok(Some(workspace))
    }

    /// The folder in which each sandbox around this workspace must keep its marker.
    pub(crate) fn markers(&self) -> PathBuf {
        self.slot.join("sandboxes")
    }

    /// Discards the tree's folder if processes of an earlier sandbox may have survived. Their
    /// rights and working directory belong to the old folder, so they cannot reach its replacement.
    fn discard_if_survivors(&self) -> Result<()> {
        let abandoned = markers::abandoned(&self.markers());
        if abandoned.is_empty() {
            return Ok(());
        }
        let (tree, discarded) = (self.mirror().folder, self.slot.join("discarded"));
        files::create_folder(&discarded)?;
        let moved = fs::rename(&tree, discarded.join(uuid::Uuid::new_v4().to_string()));
        files::if_present(moved).cannot_at("discard", &tree)?;
        // This fails if a survivor is still writing there. The folder then stays until the
        // workspace is deleted.
        let _ = files::remove(&discarded);
        abandoned.iter().try_for_each(|marker| files::remove(marker))
    }

    pub(crate) fn mirror(&self) -> Mirror {
        Mirror::new(self.slot.join("tree"), self.slot.join("inventory"), Owner::Praetor)
    }

    /// An empty folder beside the tree, at the same path each time.
    pub(crate) fn fresh_folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.slot.join(name);
        files::keep_only(&folder, &[]).map(|()| folder)
    }

    pub(crate) fn occupy(&self, occupant: &Occupant) -> Result<()> {
        let text = serde_json::to_vec(occupant).cannot("describe an attempt")?;
        files::overwrite(&self.slot.join("occupant.json"), &text)
    }

    /// The attempt whose edits are still to be saved, if its files are still there.
    pub(crate) fn occupant(&self) -> Option<Occupant> {
        let occupant =
            serde_json::from_slice(&fs::read(self.slot.join("occupant.json")).ok()?).ok();
        occupant.filter(|_| self.mirror().folder.is_dir())
    }

    /// Says that the occupant's edits are saved.
    pub(crate) fn vacate(&self) -> Result<()> {
        files::overwrite(&self.slot.join("occupant.json"), b"")?;
        self.discard_if_survivors()
    }

    pub(crate) fn delete(self) -> Result<()> {
        let _lock = self.lock.lasting(false);
        files::remove(&self.slot)
    }
}
