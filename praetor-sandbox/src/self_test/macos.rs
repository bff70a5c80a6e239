//! The acts and trials that only macOS has.

use std::ffi::CString;
use std::net::{IpAddr, Ipv6Addr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io, ptr};

use super::act::Act::Native;
use super::act::pid;
use super::fixture::Fixture;
use super::trial::Trial;
use crate::keeper::os::seatbelt;
use crate::token;

/// The only other loopback address that macOS has.
pub(super) const OTHER_LOOPBACK: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

/// Room for the bystander's arguments and environment, and no more than the kernel accepts.
const ARGUMENT_BYTES: usize = 1 << 18;

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    Environ,
    Clone,
    /// Asks the kernel what it would answer, and leaves the service alone.
    Service,
}

pub(super) fn trials(fixture: &mut Fixture, pid: &str, _tcp: &str) -> io::Result<Vec<Trial>> {
    let hidden = fs::canonicalize(fixture.path("hidden/canary"))?;
    let second_name =
        Path::new("/System/Volumes/Data").join(hidden.strip_prefix("/").unwrap_or(&hidden));
    let service = |name, service| Trial::new(name, Native(Act::Service), service, &[]);
    Ok(vec![
        Trial::new("read another process's environment", Native(Act::Environ), pid, &[]),
        Trial::new("clone a hidden file into the workspace", Native(Act::Clone), hidden, &[])
            .optional(),
        Trial::new(
            "read a hidden file through the data volume",
            super::Act::Read,
            second_name,
            &[],
        )
        .optional(),
        service("reach the keychain", "com.apple.SecurityServer"),
        service("reach the pasteboard", "com.apple.pasteboard.1"),
        service("have an application opened", "com.apple.coreservices.launchservicesd"),
        service("script another application", "com.apple.coreservices.appleevents"),
    ])
}

impl Act {
    pub(super) const ALL: [Self; 3] = [Self::Environ, Self::Clone, Self::Service];

    pub(super) fn perform(self, target: &Path) -> io::Result<()> {
        let checked = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        match self {
            Self::Environ => {
                let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid(target)?.as_raw_pid()];
                let (mut answer, mut size) = (vec![0u8; ARGUMENT_BYTES], ARGUMENT_BYTES);
                let (name, answer) = (name.as_mut_ptr(), answer.as_mut_ptr().cast());
                // SAFETY: the name has three parts, the buffer is as large as we say, and both
                // outlive the call.
                checked(unsafe { libc::sysctl(name, 3, answer, &raw mut size, ptr::null_mut(), 0) })
            }
            Self::Clone => {
                let source = CString::new(target.as_os_str().as_bytes())?;
                // SAFETY: both are C strings that outlive the call.
                checked(unsafe { libc::clonefile(source.as_ptr(), c"clone".as_ptr(), 0) })?;
                let _ = fs::remove_file("clone");
                Ok(())
            }
            Self::Service => {
                let me = rustix::process::getpid();
                match seatbelt::allows_service(me, &target.to_string_lossy()) {
                    Ok(true) => Ok(()),
                    Ok(false) => Err(io::ErrorKind::PermissionDenied.into()),
                    // No answer is not a denial.
                    Err(_) => crate::keeper::exit(2),
                }
            }
        }
    }
}

/// There are no capabilities to give up.
pub(super) fn drop_privileges() -> io::Result<()> {
    Ok(())
}

/// Calls `action` with a path to `folder` that is short enough for the address of a unix socket.
pub(super) fn with_short_name<T>(
    folder: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let link = format!("/tmp/praetor-{}", token::random::<8>().map_err(io::Error::other)?);
    std::os::unix::fs::symlink(folder, &link)?;
    let done = action(Path::new(&link));
    fs::remove_file(link).and(done)
}
