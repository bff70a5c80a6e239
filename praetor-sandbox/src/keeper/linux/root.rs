//! The file tree of level `full`: an empty root, the system, and the policy's mounts.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::FileType;
use rustix::mount::{self, MountAttrFlags, MountPropagationFlags, UnmountFlags};
use rustix::process;

use super::mount_point::{Tree, attach};
use super::source::{self, DEVICE, READ_ONLY, WRITABLE};
use crate::protocol::{Access, Failure, Grant, Plan, SetupContext};
use crate::system;

const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/etc/mtab", "/proc/self/mounts"),
    ("/var/lock", "/run/lock"),
    ("/var/log/postgresql", "/run/postgresql"),
    ("/var/run", "/run"),
    ("/var/tmp", "/tmp"),
];

/// The parts of `/sys` that describe the network's interfaces.
const INTERFACES: &[&str] = &["/sys/class/net", "/sys/devices/virtual/net"];

/// Where programs put locks and sockets unless they are told otherwise.
const RUNTIME_FOLDERS: &[&str] = &["/run/lock", "/run/postgresql"];
const RUNTIME_FOLDER_SIZE: &str = "16m";

/// Files about the host's kernel that the host's root can read as their owner, with no capability.
const ROOT_ONLY: &[&str] = &[
    "/proc/kpagecgroup",
    "/proc/kpagecount",
    "/proc/kpageflags",
    "/proc/pagetypeinfo",
    "/proc/slabinfo",
    "/proc/timer_list",
    "/proc/vmallocinfo",
];

enum Entry {
    Mount(OwnedFd),
    Symlink(PathBuf),
}

/// Builds the tree and moves into it. Returns the mounts that commands may write to.
pub(super) fn build(plan: &Plan) -> Result<Vec<OwnedFd>, Failure> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make the mounts private")?;

    // Everything is taken from the host first, because the new root covers part of it.
    let mut entries = system_entries(plan).step("mount the system's folders")?;
    entries.extend(proc_entries(plan).step("mount a new /proc")?);
    let mut granted = Vec::new();
    for (index, grant) in plan.grants.iter().enumerate() {
        match detached_mount(grant, index, plan) {
            Err(_) if grant.optional && grant.access == Access::Overlay => {}
            mount => granted.push((grant, mount.mounting(&grant.source)?)),
        }
    }
    // The kernel refuses a new `/sys` in a container that hides parts of its own.
    entries.extend(interface_entries().unwrap_or_default());

    let mut tree = Tree::new().step("mount a new root")?;
    let mut writable = populate(&mut tree, entries, plan).step("fill the new root")?;
    for (grant, mount) in granted {
        tree.mount(&mount, Path::new(&grant.target)).mounting(&grant.source)?;
        if grant.access != Access::ReadOnly {
            writable.push(mount);
        }
    }
    tree.seal().step("make the new root read-only")?;

    // With "." twice, the old root lands on top of the new one, from where it can be detached.
    process::fchdir(&tree.root)
        .and_then(|()| process::pivot_root(".", "."))
        .and_then(|()| mount::unmount(".", UnmountFlags::DETACH))
        .and_then(|()| process::chdir("/"))
        .step("move into the new root")?;
    Ok(writable)
}

fn system_entries(plan: &Plan) -> io::Result<Vec<(PathBuf, Entry)>> {
    let mut entries = Vec::new();
    let is_written = |path: &Path| plan.files.iter().any(|(written, _)| path == Path::new(written));
    for path in system::readable().into_iter().filter(|path| !is_written(path)) {
        let Ok(handle) = source::open_path(&path) else { continue };
        // Links stay links where they can: programs read the time zone's name from one.
        let destination = path.is_symlink().then(|| fs::canonicalize(&path)).transpose()?;
        let entry = match destination.filter(|destination| system::contains(destination)) {
            Some(destination) => Entry::Symlink(destination),
            None => Entry::Mount(source::bind(handle, READ_ONLY)?),
        };
        entries.push((path, entry));
    }
    for device in system::DEVICES {
        if let Ok(handle) = source::open_path(device) {
            entries.push((device.into(), Entry::Mount(source::bind(handle, DEVICE)?)));
        }
    }
    entries.extend(LINKS.iter().map(|(link, to)| (link.into(), Entry::Symlink(to.into()))));
    Ok(entries)
}

/// The mounts of `/proc`. It is read-only, because root needs no capability to write to
/// `/proc/sys` or `sysrq-trigger`. `hidepid` hides the keeper, which nobody inside may trace.
fn proc_entries(plan: &Plan) -> io::Result<Vec<(PathBuf, Entry)>> {
    let attributes = READ_ONLY | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    let proc = source::create("proc", &["hidepid=ptraceable"], attributes)?;
    let mut entries = vec![("/proc".into(), Entry::Mount(proc))];
    let root_only = if plan.host_is_root { ROOT_ONLY } else { &[] };
    let null = source::open_path("/dev/null")?;
    for file in root_only.iter().chain(&["/proc/keys"]).filter(|file| Path::new(file).exists()) {
        entries.push((file.into(), Entry::Mount(source::bind(&null, DEVICE)?)));
    }
    Ok(entries)
}

/// The sandbox's own interfaces, from a new `/sys` that covers the host's.
fn interface_entries() -> io::Result<Vec<(PathBuf, Entry)>> {
    let sys = source::create("sysfs", &[], READ_ONLY | MountAttrFlags::MOUNT_ATTR_NOEXEC)?;
    attach(&sys, &source::open_path("/sys")?)?;
    let part = |path| source::bind(source::open_path(path)?, READ_ONLY);
    INTERFACES.iter().map(|path| Ok((path.into(), Entry::Mount(part(path)?)))).collect()
}

fn detached_mount(grant: &Grant, index: usize, plan: &Plan) -> io::Result<OwnedFd> {
    let handle = source::open(grant)?;
    match (grant.access, &plan.scratch) {
        (Access::Overlay, Some(scratch)) => {
            source::overlay(&handle, grant, &Path::new(scratch).join(index.to_string()))
        }
        (Access::Writable, _) if source::kind(&handle)? == FileType::CharacterDevice => {
            source::bind(handle, DEVICE)
        }
        (Access::Writable, _) => source::bind(handle, WRITABLE),
        _ => source::bind(handle, READ_ONLY),
    }
}

fn populate(
    tree: &mut Tree,
    entries: Vec<(PathBuf, Entry)>,
    plan: &Plan,
) -> io::Result<Vec<OwnedFd>> {
    let mut writable = Vec::new();
    for (path, entry) in entries {
        match entry {
            Entry::Symlink(destination) => tree.symlink(&path, &destination)?,
            Entry::Mount(mount) => {
                tree.mount(&mount, &path)?;
                if path.starts_with("/dev") {
                    writable.push(mount);
                }
            }
        }
    }
    for (path, text) in &plan.files {
        tree.write(Path::new(path), text)?;
    }

    let options = ["ptmxmode=0666", "mode=0620"];
    let terminals = source::create("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOSUID)?;
    tree.mount(&terminals, Path::new("/dev/pts"))?;
    writable.push(terminals);

    // `/tmp` and `/dev/shm` take memory that no resource limit counts, so they get a size. A size
    // of 0 would mean no limit.
    let size =
        plan.limits.memory.map_or("25%".to_owned(), |bytes| bytes.clamp(1, 1 << 50).to_string());
    writable.push(tree.mount_temporary("/tmp", "1777", &size)?);
    writable.push(tree.mount_temporary("/dev/shm", "1777", &size)?);
    for folder in RUNTIME_FOLDERS.iter().copied().chain([&*plan.ids.runtime_folder()]) {
        writable.push(tree.mount_temporary(folder, "700", RUNTIME_FOLDER_SIZE)?);
    }
    Ok(writable)
}
