//! Finding or making the place for a mount in the new root.
//!
//! Paths are walked one name at a time, by descriptor. The kernel never resolves a symlink for
//! us, since one left by an earlier command could lead anywhere, the host's tree included.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use rustix::fs::{self, FileType, Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{self, FsPickFlags, MoveMountFlags};

use super::source::{self, HANDLE, READ_ONLY, WRITABLE};
use crate::protocol::untrusted_symlink_error;

const MAX_SYMLINKS: usize = 40;

/// The new root while it is being put together.
pub(super) struct Tree {
    pub(super) root: OwnedFd,
    /// The filesystems made here. No command has written to them yet, so their symlinks are
    /// trusted.
    trusted_devices: Vec<fs::Dev>,
    writable_covers: Vec<OwnedFd>,
}

impl Tree {
    pub(super) fn new() -> io::Result<Self> {
        let root = source::create("tmpfs", &["mode=755"], WRITABLE)?;
        // Older kernels mount only onto attached trees. Any folder will do, and this one exists.
        attach(&root, &source::open_path("/proc")?)?;
        let trusted_devices = vec![fs::fstat(&root)?.st_dev];
        Ok(Self { writable_covers: Vec::new(), trusted_devices, root })
    }

    pub(super) fn mount(&mut self, tree: &OwnedFd, target: &Path) -> io::Result<()> {
        let is_dir = source::kind(tree)? == FileType::Directory;
        let point = self.open_or_create(target, is_dir)?;
        let (here, root) = (fs::fstat(&point)?, fs::fstat(&self.root)?);
        if (here.st_dev, here.st_ino) == (root.st_dev, root.st_ino) {
            return Err(io::Error::other("its mount point is a symlink to /"));
        }
        match (is_dir, FileType::from_raw_mode(here.st_mode) == FileType::Directory) {
            (true, false) => Err(io::Error::other("it is a folder, and its mount point is not")),
            (false, true) => Err(io::Error::other("it is a file, and its mount point is a folder")),
            _ => attach(tree, &point),
        }
    }

    /// Mounts an empty, writable folder in memory.
    pub(super) fn mount_temporary(
        &mut self,
        target: &str,
        mode: &str,
        size: &str,
    ) -> io::Result<OwnedFd> {
        let (mode, size) = (format!("mode={mode}"), format!("size={size}"));
        let tree = source::create("tmpfs", &[&mode, &size], WRITABLE)?;
        self.trusted_devices.push(fs::fstat(&tree)?.st_dev);
        self.mount(&tree, Path::new(target))?;
        Ok(tree)
    }

    pub(super) fn symlink(&mut self, link: &Path, destination: &Path) -> io::Result<()> {
        let (parent, name) = link.parent().zip(link.file_name()).ok_or(Errno::INVAL)?;
        Ok(fs::symlinkat(destination, self.open_or_create(parent, true)?, name)?)
    }

    pub(super) fn write(&mut self, file: &Path, text: &str) -> io::Result<()> {
        let (parent, name) = file.parent().zip(file.file_name()).ok_or(Errno::INVAL)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(self.open_or_create(parent, true)?, name, flags, Mode::from(0o644))?;
        io::Write::write_all(&mut std::fs::File::from(file), text.as_bytes())
    }

    /// Makes the root and the covers read-only. Otherwise a write beside a mount point would seem
    /// to work, and then be lost.
    pub(super) fn seal(&self) -> io::Result<()> {
        // A cover may have been copied into a later one, so its whole filesystem is sealed.
        for cover in &self.writable_covers {
            let flags = FsPickFlags::FSPICK_EMPTY_PATH | FsPickFlags::FSPICK_CLOEXEC;
            let filesystem = mount::fspick(cover, "", flags)?;
            mount::fsconfig_set_flag(&filesystem, "ro")?;
            mount::fsconfig_reconfigure(&filesystem)?;
        }
        source::restrict(&self.root, READ_ONLY, 0)
    }

    /// Opens `target`, making whatever is missing on the way.
    fn open_or_create(&mut self, target: &Path, is_dir: bool) -> io::Result<OwnedFd> {
        let mut remaining = names_reversed(target);
        let mut opened_dirs: Vec<OwnedFd> = Vec::new();
        let mut symlinks = 0;
        while let Some(name) = remaining.pop() {
            if name == ".." {
                opened_dirs.pop();
                continue;
            }
            let dir = opened_dirs.last().unwrap_or(&self.root);
            let next = match open_entry(dir, &name) {
                Err(Errno::NOENT) => {
                    let is_dir = is_dir || !remaining.is_empty();
                    if is_read_only(dir)? {
                        let cover = self.cover_with_tmpfs(opened_dirs.pop().ok_or(Errno::ROFS)?)?;
                        opened_dirs.push(cover);
                    }
                    make_entry(opened_dirs.last().unwrap_or(&self.root), &name, is_dir)?
                }
                opened => opened?,
            };
            if source::kind(&next)? != FileType::Symlink {
                opened_dirs.push(next);
                continue;
            }
            let dir = opened_dirs.last().unwrap_or(&self.root);
            if !is_read_only(dir)? && !self.trusted_devices.contains(&fs::fstat(dir)?.st_dev) {
                return Err(untrusted_symlink_error());
            }
            symlinks += 1;
            if symlinks > MAX_SYMLINKS {
                return Err(Errno::LOOP.into());
            }
            let destination = fs::readlinkat(&next, "", Vec::new())?;
            let destination = Path::new(OsStr::from_bytes(destination.as_bytes()));
            if destination.is_absolute() {
                opened_dirs.clear();
            }
            remaining.extend(names_reversed(destination));
        }
        opened_dirs.pop().map_or_else(|| self.root.try_clone(), Ok)
    }

    /// Covers a read-only folder with one of ours that shows the same entries and has room for
    /// more, so that a mount point can be added without writing to the host.
    fn cover_with_tmpfs(&mut self, dir: OwnedFd) -> io::Result<OwnedFd> {
        let listing = fs::openat(&dir, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let cover = source::create("tmpfs", &["mode=755"], WRITABLE)?;
        attach(&cover, &dir)?;
        for entry in fs::Dir::new(listing)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            // `dir` still refers to the covered folder, and mounts below it keep their attributes.
            let original = open_entry(&dir, name)?;
            match source::kind(&original)? {
                FileType::Symlink => {
                    fs::symlinkat(fs::readlinkat(&original, "", Vec::new())?, &cover, name)?;
                }
                kind => {
                    let point = make_entry(&cover, name, kind == FileType::Directory)?;
                    attach(&source::bind(original, WRITABLE)?, &point)?;
                }
            }
        }
        self.trusted_devices.push(fs::fstat(&cover)?.st_dev);
        self.writable_covers.push(cover.try_clone()?);
        Ok(cover)
    }
}

pub(super) fn attach(tree: &OwnedFd, point: &OwnedFd) -> io::Result<()> {
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, "", point, "", by_descriptor)?)
}

fn open_entry(dir: &OwnedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    fs::openat(dir, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())
}

fn make_entry(dir: &OwnedFd, name: &OsStr, is_dir: bool) -> rustix::io::Result<OwnedFd> {
    let made = match is_dir {
        true => fs::mkdirat(dir, name, Mode::from(0o755)),
        false => fs::mknodat(dir, name, FileType::RegularFile, Mode::from(0o644), 0),
    };
    match made {
        // Another sandbox that shares this folder may have been quicker.
        Ok(()) | Err(Errno::EXIST) => open_entry(dir, name),
        Err(errno) => Err(errno),
    }
}

fn is_read_only(dir: &OwnedFd) -> io::Result<bool> {
    Ok(fs::fstatvfs(dir)?.f_flag.contains(StatVfsMountFlags::RDONLY))
}

fn names_reversed(path: &Path) -> Vec<OsString> {
    let names =
        path.components().filter(|c| matches!(c, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|name| name.as_os_str().to_owned()).collect()
}
