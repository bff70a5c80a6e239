//! How other processes get a live run's attention.
//!
//! What they have to say is in the store or in a task's source. The bell is a file in the praetor
//! home, which no sandbox sees, and writing it only makes the run look.

use std::fs;
use std::path::{Path, PathBuf};

use super::Store;
use crate::base::{Cannot, Change, Result, Watch, files, watch};

impl Store {
    pub(crate) fn ring(&self, source: &str) -> Result<()> {
        self.project.create_state()?;
        let path = self.create_bells()?.join(source);
        fs::write(&path, "\n").cannot_at("write", &path)
    }

    /// Calls `hear` whenever the source's bell may have rung.
    pub(crate) fn listen(&self, source: &str, hear: impl Fn() + Send + 'static) -> Result<Watch> {
        let name = source.to_owned();
        let is_bell = move |path: &Path| path.file_name() == Some(name.as_ref());
        watch::folder(&self.create_bells()?, is_bell, move |change| {
            if !matches!(change, Change::Writing(_)) {
                hear();
            }
        })
    }

    /// A number that changes when the source's bell rings.
    pub(crate) fn bell_stamp(&self, source: &str) -> u64 {
        watch::stamp(self.project.state("bells").join(source))
    }

    fn create_bells(&self) -> Result<PathBuf> {
        let folder = self.project.state("bells");
        files::create_folder(&folder).map(|()| folder)
    }
}
