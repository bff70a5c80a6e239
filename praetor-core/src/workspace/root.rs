//! Reads and writes below one folder without ever following a link.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs as sys;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawMode, Stat};
use rustix::io::Errno;

use crate::base::{Cannot, Result, path_of};
use crate::git::{Entry, Filters, Objects};

/// The temporary name of a file that is being written into the user's checkout. After a crash the
/// same write reuses the name.
pub(super) const UNFINISHED: &str = ".praetor-unfinished";

pub(super) const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Whose folder it is, which decides how much care a write needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// A workspace. Modes may be forced, and a half-written file is fixed by the next sync.
    Praetor,
    /// The checkout. Each file is replaced in one step and keeps its permissions.
    User,
}

pub(crate) struct Root {
    pub(super) handle: OwnedFd,
    pub(super) owner: Owner,
    /// The folder used last. Paths mostly come sorted.
    recent: Option<(PathBuf, OwnedFd)>,
}

impl Root {
    pub(crate) fn open(path: &Path, owner: Owner) -> Result<Self> {
        let is_as_made = || sys::stat(path).is_ok_and(|top| top.st_mode & 0o7777 == 0o755);
        if owner == Owner::Praetor && !is_as_made() {
            sys::chmod(path, Mode::from_raw_mode(0o755)).cannot_at("open", path)?;
        }
        let handle = sys::open(path, FOLDER, Mode::empty()).cannot_at("open", path)?;
        Ok(Self { handle, owner, recent: None })
    }

    /// Gives the top folder the present time, if somebody has set another.
    pub(super) fn reset_times(&self) -> io::Result<()> {
        if has_matching_times(&sys::fstat(&self.handle)?) {
            return Ok(());
        }
        let now = sys::Timespec { tv_sec: 0, tv_nsec: sys::UTIME_NOW };
        let times = sys::Timestamps { last_access: now, last_modification: now };
        Ok(sys::futimens(&self.handle, &times)?)
    }

    /// Whether anything but its entries has changed in a folder below this one: its mode, its times
    /// or its place. Moving a folder away and back leaves no trace in the files that it holds.
    pub(super) fn was_modified(&self, folder: &Stat) -> io::Result<bool> {
        Ok(!has_matching_times(folder) || folder.st_mode != self.new_folder_mode()?)
    }

    /// The mode of a new folder. It is found by making one, since the umask cannot be read without
    /// changing it for all threads.
    fn new_folder_mode(&self) -> io::Result<RawMode> {
        static MODE: OnceLock<RawMode> = OnceLock::new();
        if let Some(mode) = MODE.get() {
            return Ok(*mode);
        }
        let name = uuid::Uuid::new_v4().to_string();
        sys::mkdirat(&self.handle, &name, Mode::from_raw_mode(0o777))?;
        let stat = sys::statat(&self.handle, &name, AtFlags::SYMLINK_NOFOLLOW)?;
        sys::unlinkat(&self.handle, &name, AtFlags::REMOVEDIR)?;
        Ok(*MODE.get_or_init(|| stat.st_mode))
    }

    /// The folder that holds `path`, and the name within it.
    pub(super) fn parent<'p>(
        &mut self,
        path: &'p Path,
        create: bool,
    ) -> io::Result<(&OwnedFd, &'p OsStr)> {
        let plain =
            |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let (Some(folder), Some(name), true) =
            (path.parent(), path.file_name(), path.components().all(plain))
        else {
            return Err(io::Error::other("it is not a plain path"));
        };
        let recent = match self.recent.take().filter(|(recent, _)| recent == folder) {
            Some(recent) => recent,
            None => {
                let mut at = self.handle.try_clone()?;
                for part in folder {
                    at = match sys::openat(&at, part, FOLDER, Mode::empty()) {
                        Err(Errno::NOENT) if create => {
                            sys::mkdirat(&at, part, Mode::from_raw_mode(0o777))?;
                            sys::openat(&at, part, FOLDER, Mode::empty())?
                        }
                        opened => opened?,
                    };
                }
                (folder.to_owned(), at)
            }
        };
        Ok((&self.recent.insert(recent).1, name))
    }

    /// Opens a regular file. It never waits, whatever stands there.
    pub(crate) fn read(&mut self, path: &Path) -> io::Result<File> {
        let (folder, name) = self.parent(path, false)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(sys::openat(folder, name, flags, Mode::empty())?);
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("it is not a regular file"))
        }
    }

    /// What stands at a path, if anything does and no link is on the way.
    pub(super) fn kind(&mut self, path: &Path) -> Option<FileType> {
        let (folder, name) = self.parent(path, false).ok()?;
        let stat = sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        Some(FileType::from_raw_mode(stat.st_mode))
    }

    pub(super) fn read_link(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        let (folder, name) = self.parent(path, false)?;
        Ok(sys::readlinkat(folder, name, Vec::new())?.into_bytes())
    }

    /// Removes a file, then each folder above it that this left empty.
    pub(crate) fn remove(&mut self, path: &Path) -> Result<()> {
        let mut unlink = |path, flags| {
            let (folder, name) = self.parent(path, false)?;
            io::Result::Ok(sys::unlinkat(folder, name, flags)?)
        };
        crate::base::files::if_present(unlink(path, AtFlags::empty())).cannot_at("remove", path)?;
        let _ = path.ancestors().skip(1).try_for_each(|folder| unlink(folder, AtFlags::REMOVEDIR));
        self.recent = None;
        Ok(())
    }

    /// Writes stored files in their working form, and tells `written` what each then looks like.
    pub(crate) fn write_all(
        &mut self,
        objects: &Objects,
        filters: &mut Filters<'_>,
        entries: &[(PathBuf, Entry)],
        mut written: impl FnMut(&Path, Entry, &Stat),
    ) -> Result<()> {
        let (filtered, plain): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(path, entry)| entry.is_file() && filters.may_convert(path));
        // Filters go first: if one fails, nothing has been touched.
        if !filtered.is_empty() {
            let staging = filters.staging()?;
            staging.check_out(&filtered).cannot("run the repository's checkout filters")?;
            for (path, entry) in filtered {
                let stat = self.write(path, entry.mode, &mut staging.open(path)?);
                written(path, *entry, &stat.cannot_at("write", path)?);
            }
        }
        for (path, entry) in plain {
            let blob =
                (entry.mode != Entry::SUBMODULE).then(|| objects.blob(entry.id)).transpose()?;
            let stat = self.write(
                path,
                entry.mode,
                &mut blob.as_ref().map_or(&[][..], git2::Blob::content),
            );
            written(path, *entry, &stat.cannot_at("write", path)?);
        }
        Ok(())
    }

    /// Replaces a file or a link. `mode` is git's.
    pub(super) fn write(
        &mut self,
        path: &Path,
        mode: u32,
        contents: &mut dyn Read,
    ) -> io::Result<Stat> {
        let owner = self.owner;
        let (folder, name) = self.parent(path, true)?;
        let stat = || sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW);
        if mode == Entry::SUBMODULE {
            sys::mkdirat(folder, name, Mode::from_raw_mode(0o777))?;
            return Ok(stat()?);
        }
        let first_name = if owner == Owner::User { OsStr::new(UNFINISHED) } else { name };
        // Never write through an existing file: it may be a hard link to another.
        let clear = || sys::unlinkat(folder, first_name, AtFlags::empty());
        if mode == Entry::LINK {
            let mut target = Vec::new();
            contents.read_to_end(&mut target)?;
            let _ = clear();
            sys::symlinkat(path_of(&target), folder, first_name)?;
        } else {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let bits = Mode::from_raw_mode(if mode == Entry::PROGRAM { 0o777 } else { 0o666 });
            let create = || sys::openat(folder, first_name, flags, bits);
            let mut file = File::from(match create() {
                Err(Errno::EXIST) => clear().and_then(|()| create())?,
                created => created?,
            });
            if owner == Owner::User
                && let Ok(old) = stat()
                && FileType::from_raw_mode(old.st_mode).is_file()
            {
                let run = if mode == Entry::PROGRAM { (old.st_mode & 0o444) >> 2 } else { 0 };
                sys::fchmod(&file, Mode::from_raw_mode(old.st_mode & 0o666 | run))?;
            }
            io::copy(contents, &mut file)?;
            if owner == Owner::User {
                file.sync_data()?;
            }
        }
        if owner == Owner::User {
            sys::renameat(folder, first_name, folder, name)?;
        }
        Ok(stat()?)
    }
}

/// Whether the last change to a folder was one of its entries. That sets both of its times, on some
/// filesystems one just after the other.
fn has_matching_times(folder: &Stat) -> bool {
    const SLACK_MILLIS: i128 = 20;
    let seconds = i128::from(folder.st_ctime) - i128::from(folder.st_mtime);
    let nanos = i128::from(folder.st_ctime_nsec) - i128::from(folder.st_mtime_nsec);
    (seconds * 1000 + nanos / 1_000_000).abs() <= SLACK_MILLIS
}
