//! Finding and ending a sandbox's processes on a system that gives orphans to launchd.
//!
//! A process is ours if it is in the warden's session, if its profile has this sandbox's mark, or
//! if its parent is ours. It can leave the session and lose its parent, but not shed its profile.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::seatbelt;
use crate::keeper::sweep::{self, Seen, Table};

/// On macOS, orphans do not become the keeper's children, so their exit does not wake it.
pub(in crate::keeper) const ADOPTS_ORPHANS: bool = false;

/// How long processes may go on appearing before the search gives up.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(10);

/// Kills every process of the sandbox. Returns false if some may be left.
pub(in crate::keeper) fn kill_all() -> bool {
    // Without a session, no keeper was started.
    let Some(mut processes) = Processes::new() else { return true };
    let began = Instant::now();
    sweep::kill_all(&mut processes, || {
        crate::keeper::reap(|_, _| {});
        std::thread::sleep(Duration::from_millis(1));
        began.elapsed() < SWEEP_TIMEOUT
    })
}

/// Whether any process of the sandbox is left, given whether the caller still has `children`.
pub(in crate::keeper) fn any_left(children: bool) -> bool {
    children || !members().is_empty()
}

/// Signals every process that exists just now.
pub(in crate::keeper) fn signal_all(signal: Signal) {
    for pid in members() {
        let _ = process::kill_process(pid, signal);
    }
}

/// Whether a process group whose leader is gone is still one of ours.
pub(in crate::keeper) fn has_group(group: Pid) -> bool {
    members().into_iter().any(|pid| process::getpgid(Some(pid)) == Ok(group))
}

/// The session's id, if the warden leads it. Any other session would contain the user's own
/// programs.
pub(super) fn own_session() -> Option<Pid> {
    static SESSION: std::sync::OnceLock<Option<Pid>> = std::sync::OnceLock::new();
    // The warden asks first, and the keeper inherits the answer.
    *SESSION.get_or_init(|| process::getsid(None).ok().filter(|id| *id == process::getpid()))
}

/// A Mach service that does not exist, and that only this sandbox's profile allows by name.
pub(super) fn mark(session: Pid) -> String {
    format!("praetor.sandbox.{}", session.as_raw_pid())
}

fn members() -> Vec<Pid> {
    Processes::new().map(|mut processes| sweep::members(&mut processes)).unwrap_or_default()
}

struct Processes {
    session: Pid,
    mark: String,
}

impl Processes {
    fn new() -> Option<Self> {
        own_session().map(|session| Self { session, mark: mark(session) })
    }

    /// Whether a process has this sandbox's profile. One with no profile, or a lax one, may look up
    /// any service, so it must also be refused a second name.
    fn is_marked(&self, pid: Pid) -> bool {
        matches!(seatbelt::allows_service(pid, &self.mark), Ok(true))
            && matches!(seatbelt::allows_service(pid, "praetor.sandbox.none"), Ok(false))
    }
}

impl Table for Processes {
    fn list(&mut self) -> Option<Vec<Pid>> {
        let mut pids = vec![0; 4096];
        loop {
            let bytes = c_int::try_from(size_of_val(&pids[..])).ok()?;
            // SAFETY: the buffer is as large as we say.
            let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
            let count = usize::try_from(count).ok().filter(|count| *count > 0)?;
            if count < pids.len() {
                let all = pids.into_iter().take(count).filter(|pid| *pid > 0);
                let supervisors = [self.session, process::getpid()];
                let all = all.filter_map(Pid::from_raw);
                return Some(all.filter(|pid| !supervisors.contains(pid)).collect());
            }
            pids.resize(2 * count, 0);
        }
    }

    fn inspect(&mut self, pid: Pid) -> Seen {
        // SAFETY: getsid touches no memory. rustix's takes it for granted that the answer is not 0.
        if unsafe { libc::getsid(pid.as_raw_pid()) } == self.session.as_raw_pid() {
            return if is_dead(pid) { Seen::Gone } else { Seen::Ours };
        }
        let is_marked = self.is_marked(pid);
        // This is asked last, so that a process that died during the other checks counts as gone.
        match describe(pid) {
            Ok(info) if info.pbsi_status == libc::SZOMB => Seen::Gone,
            Err(Errno::SRCH) => Seen::Gone,
            _ if is_marked => Seen::Ours,
            Ok(info) => Seen::Child(info.pbsi_ppid.try_into().ok().and_then(Pid::from_raw)),
            Err(_) => Seen::Child(None),
        }
    }

    /// Pids are assigned in sequence, so one that was ours a moment ago has not been reused yet.
    fn kill(&mut self, pid: Pid) {
        // A whole group dies at once, which a process that keeps forking cannot outrun.
        // SAFETY: getpgid touches no memory.
        let group = Some(unsafe { libc::getpgid(pid.as_raw_pid()) }).filter(|group| *group > 1);
        if let Some(group) = group.and_then(Pid::from_raw).filter(|group| *group != self.session) {
            let _ = process::kill_process_group(group, Signal::KILL);
        }
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

fn is_dead(pid: Pid) -> bool {
    describe(pid).map_or_else(|errno| errno == Errno::SRCH, |info| info.pbsi_status == libc::SZOMB)
}

fn describe(pid: Pid) -> Result<libc::proc_bsdshortinfo, Errno> {
    const SIZE: c_int = size_of::<libc::proc_bsdshortinfo>() as c_int;
    let mut info = MaybeUninit::<libc::proc_bsdshortinfo>::uninit();
    let (pid, flavor) = (pid.as_raw_pid(), libc::PROC_PIDT_SHORTBSDINFO);
    // SAFETY: the buffer is as large as we say, and is filled when that size is returned.
    unsafe {
        match libc::proc_pidinfo(pid, flavor, 0, info.as_mut_ptr().cast(), SIZE) {
            SIZE => Ok(info.assume_init()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }
}
