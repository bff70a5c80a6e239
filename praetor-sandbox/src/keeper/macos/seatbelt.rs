//! The calls into Seatbelt. libSystem exports them, though no public header declares them.

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::{io, ptr};

use rustix::process::Pid;

use crate::keeper::profile::Profile;

/// The argument of a check is the name of a Mach service.
const BY_SERVICE_NAME: c_int = 2;

unsafe extern "C" {
    fn sandbox_init_with_parameters(
        profile: *const c_char,
        flags: u64,
        parameters: *const *const c_char,
        error: *mut *mut c_char,
    ) -> c_int;
    fn sandbox_free_error(error: *mut c_char);
    fn sandbox_check(pid: libc::pid_t, operation: *const c_char, filter: c_int, ...) -> c_int;
    safe static SANDBOX_CHECK_NO_REPORT: c_int;
}

/// Confines the calling process and all its descendants, for good.
pub(super) fn enter(profile: &Profile) -> io::Result<()> {
    let text = CString::new(profile.text.as_str())?;
    let mut words = Vec::new();
    for (name, path) in profile.parameters() {
        words.extend([CString::new(name)?, CString::new(path.as_os_str().as_bytes())?]);
    }
    let list: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    let mut error = ptr::null_mut();
    // SAFETY: the text and each word are C strings that outlive the call, and the list of names
    // and values ends in a null.
    if unsafe { sandbox_init_with_parameters(text.as_ptr(), 0, list.as_ptr(), &raw mut error) } == 0
    {
        return Ok(());
    }
    if error.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: after a failure this is a C string of ours, which is copied and then freed once.
    unsafe {
        let message = CStr::from_ptr(error).to_string_lossy().trim().to_owned();
        sandbox_free_error(error);
        Err(io::Error::other(message))
    }
}

/// Whether a process would be allowed to reach a Mach service. The service itself is not asked.
pub(crate) fn allows_service(pid: Pid, service: &str) -> io::Result<bool> {
    let (service, filter) = (CString::new(service)?, BY_SERVICE_NAME | SANDBOX_CHECK_NO_REPORT);
    let operation = c"mach-lookup";
    // SAFETY: this filter takes one C string, and both strings outlive the call.
    match unsafe { sandbox_check(pid.as_raw_pid(), operation.as_ptr(), filter, service.as_ptr()) } {
        ..0 => Err(io::Error::last_os_error()),
        verdict => Ok(verdict == 0),
    }
}
