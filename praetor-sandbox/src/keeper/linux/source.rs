//! Opening what a mount shows, and turning it into a mount that is not attached yet.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, OpenTreeFlags};

use crate::protocol::{Grant, untrusted_symlink_error};

pub(super) const READ_ONLY: MountAttrFlags = WRITABLE.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
pub(super) const WRITABLE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
/// A read-only mount lets data through to a device, but keeps root from changing the host's node.
pub(super) const DEVICE: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);

pub(super) const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub(super) fn open_path(path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path.as_ref(), HANDLE, Mode::empty())?)
}

pub(super) fn open(grant: &Grant) -> io::Result<OwnedFd> {
    let source = Path::new(&grant.source);
    let Some(outer) = &grant.untrusted_below else { return open_path(source) };
    let rest = source.strip_prefix(outer).map_err(io::Error::other)?;
    rustix::fs::openat2(open_path(outer)?, rest, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .map_err(
            |errno| if errno == Errno::LOOP { untrusted_symlink_error() } else { errno.into() },
        )
}

pub(super) fn kind(handle: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode))
}

/// A copy of the tree at `handle`, with the mounts below it.
pub(super) fn bind(handle: impl AsFd, attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(handle, "", flags)?;
    restrict(&tree, attributes, libc::AT_RECURSIVE)?;
    Ok(tree)
}

/// Adds attributes to a mount.
pub(super) fn restrict(tree: &OwnedFd, attributes: MountAttrFlags, flags: i32) -> io::Result<()> {
    let attr_set = attributes.bits().into();
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (tree, flags, size) = (tree.as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&change));
    // SAFETY: the path is a C string, and `change` is as large as we say; both outlive the call.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &raw const change, size)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A new filesystem. Each option is `key=value` or a bare flag.
pub(super) fn create(
    filesystem: &str,
    options: &[&str],
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = mount::fsopen(filesystem, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for option in options {
        match option.split_once('=') {
            Some((key, value)) => mount::fsconfig_set_string(&context, key, value)?,
            None => mount::fsconfig_set_flag(&context, *option)?,
        }
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// A copy-on-write view of `lower` and the grant's layers. It keeps its changes in `store`, unless
/// the grant has a folder for them.
pub(super) fn overlay(lower: &OwnedFd, grant: &Grant, store: &Path) -> io::Result<OwnedFd> {
    if kind(lower)? != FileType::Directory {
        return Err(io::Error::other("only a folder can be overlaid"));
    }
    let layer = |dir: PathBuf, mode: u32| {
        fs::create_dir_all(&dir)?;
        fs::set_permissions(&dir, fs::Permissions::from_mode(mode))?;
        open_path(dir)
    };
    // The top of the upper layer is what the inside sees as the folder itself.
    let upper = grant.changes.as_ref().map_or_else(|| store.join("upper"), PathBuf::from);
    let upper = layer(upper, rustix::fs::fstat(lower)?.st_mode & 0o777 | 0o700)?;
    let work = layer(store.join("work"), 0o700)?;
    let layers = grant.layers.iter().rev().map(open_path).collect::<io::Result<Vec<_>>>()?;
    // Naming layers by descriptor spares us the option syntax, in which `:` and `,` are special.
    let named = |layer: &OwnedFd| format!("/proc/self/fd/{}", layer.as_raw_fd());
    let lower: Vec<_> = layers.iter().chain([lower]).map(named).collect();
    let lower = format!("lowerdir={}", lower.join(":"));
    let [upper, work] = [("upper", &upper), ("work", &work)]
        .map(|(name, layer)| format!("{name}dir={}", named(layer)));
    // Without `volatile`, unmounting would flush the whole filesystem that holds the scratch folder.
    let refused = |cause: io::Error| {
        io::Error::other(format!(
            "the kernel refused an overlay ({cause}); it needs a folder with no mounts below it, \
             and a scratch folder on a local filesystem that is not itself an overlay"
        ))
    };
    let tree = create("overlay", &[&lower, &upper, &work, "userxattr", "volatile"], WRITABLE)
        .map_err(refused)?;
    // The kernel falls back to a read-only overlay when it cannot use the work folder.
    match rustix::fs::fstatvfs(&tree)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY) {
        true => Err(refused(Errno::ROFS.into())),
        false => Ok(tree),
    }
}
