//! File operations that are safe against crashes and against whatever a task left behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::Result;
use crate::error::Context;

/// Replaces a file in one step, keeping its permissions and any link that leads to it.
pub(crate) fn replace(path: &Path, contents: &[u8], durable: bool) -> Result<()> {
    let write = || {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(0o666));
        let mut file = builder.tempfile_in(target.parent().unwrap_or(Path::new(".")))?;
        if let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(contents)?;
        if durable {
            file.as_file().sync_data()?;
        }
        file.persist(target).map(drop).map_err(|failed| failed.error)
    };
    write().cannot_at("write", path)
}

/// Reads a regular file of at most `limit` bytes. A FIFO is refused rather than waited for.
pub(crate) fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit >> 20)));
    }
    let mut contents = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit).read_to_end(&mut contents)?;
    Ok(contents)
}

/// `None` in place of a "not found" error.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot_at("create", path)
}

/// The entries of a folder, sorted; none if it cannot be read.
pub(crate) fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Without `.` and `..`, by the path's text alone.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

pub(crate) fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Removes anything at `path` without following links, however deep it goes and whatever its modes.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let remove = || match if_present(fs::symlink_metadata(path))? {
        None => Ok(()),
        Some(metadata) if metadata.is_dir() => remove_folder(path),
        Some(_) => fs::remove_file(path),
    };
    remove().cannot_at("remove", path)
}

/// Hoists each inner folder to the top before emptying it, so depth costs no stack, descriptors
/// or path length.
fn remove_folder(top: &Path) -> io::Result<()> {
    let unlock = |folder: &Path| fs::set_permissions(folder, Permissions::from_mode(0o700));
    unlock(top)?;
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            unlock(&path)?;
            if folder != top {
                let hoisted = top.join(uuid::Uuid::new_v4().to_string());
                fs::rename(&path, &hoisted)?;
                path = hoisted;
            }
            folders.push(path);
        }
        if folder != top {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(top)
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, mkdirat, openat, symlinkat};

    use super::*;

    #[test]
    fn removal_copes_with_depth_and_follows_no_link() {
        let scratch = tempfile::tempdir().unwrap();
        let (top, outside) = (scratch.path().join("top"), scratch.path().join("outside"));
        fs::create_dir_all(outside.join("kept")).unwrap();
        fs::create_dir(&top).unwrap();
        let mut at = openat(CWD, &top, OFlags::DIRECTORY, Mode::empty()).unwrap();
        for _ in 0..3000 {
            mkdirat(&at, "deeper", Mode::RWXU).unwrap();
            at = openat(&at, "deeper", OFlags::DIRECTORY, Mode::empty()).unwrap();
        }
        symlinkat(&outside, &at, "link").unwrap();
        mkdirat(&at, "locked", Mode::empty()).unwrap();
        remove(&top).unwrap();
        assert!(!top.exists() && outside.join("kept").exists());
    }
}
