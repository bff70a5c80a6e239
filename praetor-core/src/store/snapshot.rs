//! Checksummed copies of the store, and restoring one when the store is damaged.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use sha2::{Digest, Sha256};

use super::{Store, damaged, event, json};
use crate::base::{Cannot, Lock, Result, files, hex};
use crate::model::{Landing, Record};

const KEPT: usize = 3;
/// How many of the latest events a run reads before it starts. Older ones are refused when needed.
const VERIFIED_EVENTS: u32 = 2000;

impl Store {
    /// Copies the store to `snapshots/<time>-<SHA-256>.sqlite`, and drops the oldest copies.
    pub(crate) fn snapshot(&self) -> Result<()> {
        let folder = self.project.state("snapshots");
        let _lock = Lock::take(&folder.with_extension("lock"))?;
        files::create_folder(&folder)?;
        let unfinished = folder.join("unfinished");
        files::remove(&unfinished)?;
        let name = unfinished.as_os_str().as_encoded_bytes();
        self.writing(|store| store.execute("VACUUM INTO CAST(? AS TEXT)", [name]))
            .cannot("copy the store")?;
        let name = format!(
            "{:020}-{}.sqlite",
            jiff::Timestamp::now().as_microsecond(),
            checksum(&unfinished)?
        );
        fs::rename(&unfinished, folder.join(name)).cannot_at("write in", &folder)?;
        self.snapshots().iter().skip(KEPT).try_for_each(|old| files::remove(old))
    }

    /// Fails with [`Damaged`](crate::ErrorKind::Damaged) unless SQLite finds the whole store sound.
    /// Refuses a store with values from a newer version, before a run adds to it.
    pub(crate) fn verify(&self) -> Result<()> {
        match self.rows("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.pop() {
            Some(finding) if finding != "ok" => return Err(damaged(finding)),
            _ => {}
        }
        self.rows("SELECT record FROM tasks", [], |row| json::<Record>(row, 0).map(drop))?;
        let landings = "SELECT landing FROM landings";
        self.rows(landings, [], |row| json::<Landing>(row, 0).map(drop))?;
        let events = "SELECT micros, task, kind, seq, source FROM events ORDER BY seq DESC LIMIT ?";
        self.rows(events, [VERIFIED_EVENTS], |row| event(row).map(drop)).map(drop)
    }

    /// Whether there is a store. SQLite would take an emptied one for new, and so forget everything.
    pub(super) fn exists(&self) -> Result<bool> {
        match fs::metadata(self.path()).is_ok_and(|file| file.len() > 0) {
            false if !self.snapshots().is_empty() => Err(damaged("it is empty or missing")),
            exists => Ok(exists),
        }
    }

    /// Sets the store aside and puts the latest valid snapshot in its place. Returns what it did.
    pub(crate) fn restore(&self) -> Result<String> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        *connection = None;
        self.count_change();
        let path = self.path();
        let _lock = Lock::take(&path.with_extension("lock"))?;
        let aside =
            self.project.state(format!("damaged-{}", jiff::Timestamp::now().as_microsecond()));
        files::create_folder(&aside)?;
        for name in ["store.sqlite-wal", "store.sqlite-shm", "store.sqlite"] {
            files::if_present(fs::rename(self.project.state(name), aside.join(name)))
                .cannot_at("move", &path)?;
        }
        let is_valid = |snapshot: &PathBuf| {
            checksum(snapshot)
                .is_ok_and(|sum| snapshot.to_string_lossy().ends_with(&format!("-{sum}.sqlite")))
        };
        let outcome = match self.snapshots().into_iter().find(is_valid) {
            Some(snapshot) => {
                let unfinished = path.with_extension("unfinished");
                fs::copy(&snapshot, &unfinished)
                    .and_then(|_| fs::rename(&unfinished, &path))
                    .cannot_at("restore", &snapshot)?;
                "restored from the latest valid snapshot"
            }
            None => {
                files::remove(&self.project.state("snapshots"))?;
                "begun anew from the task files, as no snapshot is valid"
            }
        };
        Ok(format!("the store was damaged; it is set aside in {} and {outcome}", aside.display()))
    }

    /// Newest first.
    fn snapshots(&self) -> Vec<PathBuf> {
        let all = files::list(&self.project.state("snapshots")).into_iter().rev();
        all.filter(|path| path.extension().is_some_and(|end| end == "sqlite")).collect()
    }
}

fn checksum(path: &Path) -> Result<String> {
    let (mut file, mut hash) = (File::open(path).cannot_at("read", path)?, Sha256::new());
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = file.read(&mut buffer).cannot_at("read", path)? {
        hash.update(&buffer[..count]);
    }
    Ok(hex(&hash.finalize()))
}
