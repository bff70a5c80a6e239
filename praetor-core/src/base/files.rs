//! File operations that are safe against crashes and against whatever a task left behind.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::base::{Cannot, Lock, Result};

/// Replaces a file in one step, keeping its permissions and any link that leads to it.
pub(crate) fn replace(path: &Path, contents: &[u8], durable: bool) -> Result<()> {
    replace_if(path, contents, durable, || true).map(drop)
}

/// The same, if `is_wanted` still holds once the new file is ready. Returns whether it did.
pub(crate) fn replace_if(
    path: &Path,
    contents: &[u8],
    durable: bool,
    is_wanted: impl FnOnce() -> bool,
) -> Result<bool> {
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
        if !is_wanted() {
            return Ok(false);
        }
        file.persist(target).map(|_| true).map_err(|failed| failed.error)
    };
    write().cannot_at("write", path)
}

/// Creates files in `folder`, in order and never over another. Each is whole from the moment that it
/// has its name, even after a power cut.
pub(crate) fn create_all(folder: &Path, files: &[(PathBuf, String)]) -> Result<()> {
    // They wait in a folder of their own, so the next call removes what a killed process has left.
    let staging = folder.join(".new");
    let _lock = Lock::take(&folder.join(".new.lock"))?;
    remove(&staging)?;
    fs::create_dir(&staging).cannot_at("write in", folder)?;
    let created = create_by_way_of(&staging, files);
    created.and(remove(&staging))
}

fn create_by_way_of(folder: &Path, files: &[(PathBuf, String)]) -> Result<()> {
    // Beyond a few files, one flush of the file system is far quicker than one for each.
    let flushes_each = files.len() <= 8;
    let stage = |(path, contents): &(PathBuf, String)| {
        let write = || {
            let mut builder = tempfile::Builder::new();
            let mut file =
                builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            file.as_file_mut().write_all(contents.as_bytes())?;
            if flushes_each {
                file.as_file().sync_data()?;
            }
            io::Result::Ok(file.into_temp_path())
        };
        write().cannot_at("write", path)
    };
    let staged = files.iter().map(stage).collect::<Result<Vec<_>>>()?;
    if !flushes_each {
        #[cfg(target_os = "linux")]
        File::open(folder).and_then(|it| Ok(rustix::fs::syncfs(it)?)).cannot_at("flush", folder)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
    }
    staged.into_iter().zip(files).try_for_each(|(file, (path, _))| {
        file.persist_noclobber(path).map_err(|failed| failed.error).cannot_at("write", path)
    })
}

/// Makes `path` a plain file with these contents, whatever a task has put there. The file is reused
/// where it can be, since making one costs far more than writing to it. A crash can leave it half
/// written.
pub(crate) fn overwrite(path: &Path, contents: &[u8]) -> Result<()> {
    let is_plain =
        |old: &fs::Metadata| old.is_file() && old.nlink() == 1 && old.mode() & 0o700 == 0o600;
    let old = fs::symlink_metadata(path).ok().filter(is_plain);
    if old.is_none() {
        remove(path)?;
    }
    let write = || {
        let mut options = File::options();
        options.write(true).create(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let mut file = options.open(path)?;
        file.write_all(contents)?;
        let length = contents.len() as u64;
        if old.is_some_and(|old| old.len() > length) { file.set_len(length) } else { Ok(()) }
    };
    write().cannot_at("write", path)
}

/// Makes `folder` a real folder that holds nothing but whatever is there under these names.
pub(crate) fn keep_only(folder: &Path, names: &[&str]) -> Result<()> {
    if !fs::symlink_metadata(folder).is_ok_and(|old| old.is_dir() && old.mode() & 0o700 == 0o700) {
        return remove(folder).and_then(|()| create_folder(folder));
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut strays = entries.cannot_at("list", folder)?;
    strays.retain(|entry| !names.iter().any(|name| entry.file_name() == *name));
    strays.iter().try_for_each(|stray| remove(&stray.path()))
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
    // The buffer is one byte longer than the file, so a read of exactly the file's size has reached
    // its end.
    let mut contents = vec![0; metadata.len() as usize + 1];
    let count = (&file).read(&mut contents)?;
    contents.truncate(count);
    if count as u64 != metadata.len() {
        file.take(limit.saturating_sub(count as u64)).read_to_end(&mut contents)?;
    }
    Ok(contents)
}

/// Returns `None` in place of a "not found" error.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path).cannot_at("create", path)
}

/// The entries of a folder, sorted; none if it cannot be read.
pub(crate) fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The path without `.` and `..`, worked out from its text alone.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            plain.pop();
        } else if part != std::path::Component::CurDir {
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

/// Gives the user back the rights to a folder, which a task may have taken away.
pub(crate) fn unlock_folder(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Waits until all that was written to the disk that holds a path has reached it.
pub(crate) fn sync_disk_of(path: &Path) -> Result<()> {
    let sync = || {
        let _file = File::open(path)?;
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(&_file)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        io::Result::Ok(())
    };
    sync().cannot_at("write", path)
}

/// Removes a folder. Each inner folder is moved to the top before it is emptied, so depth costs no
/// stack, descriptors or path length.
fn remove_folder(top: &Path) -> io::Result<()> {
    unlock_folder(top)?;
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            unlock_folder(&path)?;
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

/// Whether two paths lead to the same existing file or folder.
pub(crate) fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// The path for bytes that git gave.
pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Whether two paths are the same, or one lies inside the other.
pub(crate) fn are_nested(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, mkdirat, openat, symlinkat};

    use super::*;

    #[test]
    fn reuse_never_writes_through_what_a_task_left() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        fs::create_dir_all(at("top/folder/inner")).unwrap();
        fs::write(at("outside"), "kept").unwrap();
        fs::write(at("top/longer"), "much longer").unwrap();
        fs::write(at("top/stray"), "").unwrap();
        fs::hard_link(at("outside"), at("top/hard")).unwrap();
        std::os::unix::fs::symlink(at("outside"), at("top/soft")).unwrap();
        std::os::unix::fs::symlink(scratch.path(), at("way")).unwrap();

        let names = ["folder", "hard", "longer", "soft"];
        keep_only(&at("top"), &names).unwrap();
        keep_only(&at("way"), &[]).unwrap();
        for name in names {
            overwrite(&at("top").join(name), b"new").unwrap();
            assert_eq!(fs::read(at("top").join(name)).unwrap(), b"new");
        }
        assert_eq!(list(&at("top")).len(), names.len());
        assert_eq!(fs::read(at("outside")).unwrap(), b"kept");
    }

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
